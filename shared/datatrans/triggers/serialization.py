"""Triggers as mappings: the form of the YAML file, and of the store."""

import json
from functools import lru_cache
from typing import Any

from datatrans.errors import UsageError
from datatrans.parsing.durations import format_exactly
from datatrans.parsing.problems import Location, Problems
from datatrans.parsing.timezones import find_zone
from datatrans.triggers.cron_fields import parse_cron
from datatrans.triggers.trigger import (
    MAX_LEVELS,
    TOO_DEEP,
    And,
    Composite,
    Cron,
    Event,
    FixedDelay,
    FixedRate,
    Interval,
    Or,
    Trigger,
)

_OPTIONS = {
    "cron": ("timezone",),
    "fixed_rate": ("initial_delay", "time_unit"),
    "fixed_delay": ("initial_delay", "time_unit"),
    "event": ("subject",),
    "and": (),
    "or": (),
}
TRIGGER_KEYS = (*_OPTIONS, "timezone", "initial_delay", "time_unit", "subject")


def read_trigger(value: object, location: Location, problems: Problems, level: int = 0) -> Trigger | None:
    """Returns None if a problem kept the trigger from being read."""
    if isinstance(value, Trigger):
        return value
    before = len(problems.found)
    given = problems.read_mapping(value, location, TRIGGER_KEYS)
    kinds = [key for key in given if key in _OPTIONS]
    if len(kinds) != 1:
        if kinds:
            problems.add(location, f"A trigger is of one kind. List {', '.join(kinds)} under `and` or `or`.")
        elif len(problems.found) == before:
            problems.add(location, f"A trigger needs one of {', '.join(_OPTIONS)}, with a value.")
        return None
    kind = kinds[0]
    for key in given.keys() - {kind, *_OPTIONS[kind]}:
        owners = " or ".join(owner for owner, options in _OPTIONS.items() if key in options)
        problems.add((*location, key), f"This key goes with {owners}, not with {kind}.")
    with problems.at(*location, kind):
        if kind in ("and", "or"):
            return _read_composite(kind, given[kind], (*location, kind), problems, level + 1)
        if any(isinstance(item, list | dict) for item in given.values()):
            raise UsageError("Each key of this trigger takes one value. List several triggers under `or`.")
        if kind == "cron":
            return _read_cron(given, location, problems)
        if kind == "event":
            return Event(given[kind], given.get("subject", ""))
        interval = FixedRate if kind == "fixed_rate" else FixedDelay
        return interval(given[kind], given.get("initial_delay", 0), given.get("time_unit"))
    return None


def _read_cron(given: dict[str, Any], location: Location, problems: Problems) -> Cron | None:
    with problems.at(*location, "timezone"):
        zone = find_zone(str(given["timezone"])) if "timezone" in given else None
        with problems.at(*location, "cron"):
            return Cron(given["cron"], zone)
    parse_cron(str(given["cron"]))
    return None


def _read_composite(
    kind: str, items: object, location: Location, problems: Problems, level: int
) -> Trigger | None:
    if level > MAX_LEVELS:
        problems.add(location[:3], TOO_DEEP)
        return None
    listed = items if isinstance(items, list) else []
    parts = [read_trigger(item, (*location, index), problems, level) for index, item in enumerate(listed)]
    whole = [part for part in parts if part is not None]
    return (And if kind == "and" else Or)(*whole) if len(whole) == len(parts) else None


def write_trigger(trigger: Trigger) -> dict[str, Any]:
    if isinstance(trigger, Composite):
        return {trigger.key: [write_trigger(part) for part in trigger.parts]}
    if isinstance(trigger, Interval):
        return {
            trigger.key: format_exactly(trigger.period),
            "initial_delay": format_exactly(trigger.initial_delay),
        }
    if isinstance(trigger, Cron):
        return {"cron": trigger.expression, "timezone": trigger.timezone}
    assert isinstance(trigger, Event)
    return {"event": trigger.topic.type, "subject": trigger.topic.subject}


def dump_trigger(trigger: Trigger) -> str:
    return json.dumps(write_trigger(trigger))


@lru_cache(maxsize=16384)
def load_trigger(text: str) -> Trigger:
    problems = Problems()
    try:
        trigger = read_trigger(json.loads(text), ("trigger",), problems)
    except json.JSONDecodeError:
        raise UsageError("The stored trigger is damaged. Apply the schedule again.") from None
    problems.raise_any()
    assert trigger is not None
    return trigger
