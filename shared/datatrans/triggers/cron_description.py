"""A cron expression in words, so that a misplaced field is seen before it fires."""

from itertools import product

from datatrans.triggers.cron_fields import MONTH, CronFields, name_values


def describe_cron(fields: CronFields) -> str:
    parts = [_describe_times(fields)]
    if days := [", ".join(rule.words for rule in rules) for rules in (fields.days, fields.weekdays) if rules]:
        parts.append("on " + (" or " if fields.either else " if it is ").join(days))
    elif len(fields.hours) < 24:
        parts.append("every day")
    if len(fields.months) < 12:
        parts.append("in " + name_values(fields.months, lambda month: MONTH.words[month - 1].title()))
    return " ".join(parts)


def _describe_times(fields: CronFields) -> str:
    hours, minutes, seconds = fields.hours, fields.minutes, fields.seconds
    if len(hours) * len(minutes) * len(seconds) <= 4:
        times = (f"{h:02}:{m:02}{f':{s:02}' if s else ''}" for h, m, s in product(hours, minutes, seconds))
        return "at " + ", ".join(times)
    units = [("second", seconds, 60), ("minute", minutes, 60), ("hour", hours, 24)]
    parts: list[str] = []
    for unit, values, size in units[seconds == (0,) :]:
        if len(values) < size:
            parts.append(f"{unit} {name_values(values)}")
        elif not parts or not parts[-1].startswith("every"):
            parts.append(f"every {unit}")
    return ("" if parts[0].startswith("every") else "at ") + " of ".join(parts)
