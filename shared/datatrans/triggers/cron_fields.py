"""Reads a cron expression. croniter accepts typing mistakes and misreads `9-9`, so it only gets plain lists."""

import re
from calendar import monthrange
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from datatrans.errors import UsageError, did_you_mean

DayTest = Callable[[date], bool]
_MAX_LENGTH = 1000
_SATURDAY, _SUNDAY = 6, 7
_MACROS = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}


@dataclass(frozen=True)
class CronField:
    name: str
    low: int
    high: int
    words: tuple[str, ...] = ()

    def read_value(self, text: str) -> int:
        if text in self.words:
            return self.low + self.words.index(text)
        if not re.fullmatch(r"[0-9]{1,4}", text) or not self.low <= int(text) <= self.high:
            names = f" or {self.words[0]} to {self.words[-1]}" if self.words else ""
            raise UsageError(f"{text!r} is not a valid {self.name}. Use {self.low} to {self.high}{names}.")
        return int(text)

    def read_item(self, item: str, first: int | None = None) -> range:
        """A value, a range or `*`, with or without a step. `first` is where `*` starts."""
        span, slash, step = item.partition("/")
        if slash and not re.fullmatch(r"0*[1-9][0-9]{0,3}", step):
            raise UsageError(f"The step in the {self.name} {item!r} must be a number from 1.")
        left, dash, right = span.partition("-")
        if span == "*":
            start, end = first or self.low, self.high
        else:
            start = self.read_value(left)
            end = self.read_value(right) if dash else self.high if slash else start
        if self is WEEKDAY and start > end:
            start, end = (0, end) if start == _SUNDAY else (start, end or _SUNDAY)
        if start > end:
            raise UsageError(f"The {self.name} range {span} runs backwards. Write it as two ranges.")
        return range(start, end + 1, int(step or 1))

    def read(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for item in text.split(",") for value in self.read_item(item)}))


SECOND, MINUTE, HOUR = CronField("second", 0, 59), CronField("minute", 0, 59), CronField("hour", 0, 23)
DAY = CronField("day of the month", 1, 31)
MONTH = CronField(
    "month", 1, 12, ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
)
WEEKDAY = CronField("weekday", 0, 7, ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))


@dataclass(frozen=True)
class DayRule:
    """A rule that picks days, with its description."""

    matches: DayTest
    words: str


@dataclass(frozen=True)
class CronFields:
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    months: tuple[int, ...]
    days: tuple[DayRule, ...]
    """The tuple is empty for `*`, as is `weekdays`."""
    weekdays: tuple[DayRule, ...]
    either: bool
    """Whether one of day and weekday is enough."""

    def has_day(self, day: date) -> bool:
        found = (any(rule.matches(day) for rule in rules) for rules in (self.days, self.weekdays) if rules)
        return day.month in self.months and (any(found) if self.either else all(found))


@lru_cache(maxsize=16384)
def parse_cron(expression: str) -> CronFields:
    if len(expression) > _MAX_LENGTH:
        raise UsageError(f"A cron expression has at most {_MAX_LENGTH:,} characters.")
    try:
        return _parse(expression.upper().strip())
    except UsageError as error:
        raise UsageError(f"Cron {expression!r}: {error}") from None


def _parse(text: str) -> CronFields:
    if text.startswith("@") and text not in _MACROS:
        macros = [macro.lower() for macro in _MACROS]
        raise UsageError(f"Use one of {', '.join(macros)}.{did_you_mean(text, macros)}")
    parts = _MACROS.get(text, text).split()
    if len(parts) not in (5, 6):
        raise UsageError(
            f"It has {len(parts)} fields. Write five (minute hour day month weekday), or six with seconds first."
        )
    is_spring = len(parts) == 6
    second, minute, hour, day, month, weekday = parts if is_spring else ["0", *parts]
    days = () if day in ("*", "?") else tuple(map(_read_day, day.split(",")))
    weekdays = () if weekday in ("*", "?") else tuple(_read_weekday(i, is_spring) for i in weekday.split(","))
    either = bool(days and weekdays) and not is_spring
    times = SECOND.read(second), MINUTE.read(minute), HOUR.read(hour)
    return CronFields(*times, MONTH.read(month), days, weekdays, either)


def _read_day(item: str) -> DayRule:
    if item == "L":
        return DayRule(lambda day: day.day == _length(day), "the last day")
    if item == "LW":
        return DayRule(lambda day: _is_nearest_workday(day, _length(day)), "the last workday")
    if item.startswith("L-"):
        back = CronField("number of days before the last", 1, 30).read_value(item[2:])
        return DayRule(lambda day: day.day == _length(day) - back, f"the last day less {back}")
    if item.endswith("W"):
        number = DAY.read_value(item[:-1])
        return DayRule(lambda day: _is_nearest_workday(day, number), f"the workday nearest day {number}")
    numbers = DAY.read_item(item)
    return DayRule(lambda day: day.day in numbers, f"day {name_values(tuple(numbers))}")


def _read_weekday(item: str, is_spring: bool) -> DayRule:
    if "#" in item:
        name, _, place = item.partition("#")
        weekday, week = WEEKDAY.read_value(name) % 7, CronField("week of the month", 1, 5).read_value(place)
        words = f"the {('first', 'second', 'third', 'fourth', 'fifth')[week - 1]} {_name_weekday(weekday)}"
        return DayRule(lambda day: day.isoweekday() % 7 == weekday and (day.day + 6) // 7 == week, words)
    if item != "L" and item.endswith("L"):
        weekday = WEEKDAY.read_value(item[:-1]) % 7
        words = f"the last {_name_weekday(weekday)}"
        return DayRule(lambda day: day.isoweekday() % 7 == weekday and day.day + 7 > _length(day), words)
    # Spring's week starts on Monday, which decides where `*/2` falls.
    numbers = (_SATURDAY,) if item == "L" else tuple(WEEKDAY.read_item(item, 1 if is_spring else None))
    weekdays = {number % 7 for number in numbers}
    return DayRule(lambda day: day.isoweekday() % 7 in weekdays, name_values(numbers, _name_weekday))


def _length(day: date) -> int:
    return monthrange(day.year, day.month)[1]


def _is_nearest_workday(day: date, number: int) -> bool:
    """The nearest one never lies in another month, and a month without that day has none."""
    if number > _length(day):
        return False
    weekday = day.replace(day=number).isoweekday()
    if weekday == _SATURDAY:
        number += 2 if number == 1 else -1
    elif weekday == _SUNDAY:
        number += -2 if number == _length(day) else 1
    return day.day == number


def _name_weekday(number: int) -> str:
    return WEEKDAY.words[number % 7].title()


def name_values(values: tuple[int, ...], name: Callable[[int], str] = str) -> str:
    if len(values) > 2:
        step = values[1] - values[0]
        if values == tuple(range(values[0], values[-1] + 1, step)) and (step == 1 or len(values) > 4):
            return f"{name(values[0])} to {name(values[-1])}{f' in steps of {step}' if step > 1 else ''}"
    return ", ".join(map(name, values))
