"""A schedule: a trigger, what it starts, and its policies."""

from dataclasses import dataclass
from typing import Any

from datatrans.errors import UsageError
from datatrans.scheduling.functions import Function, locate_function
from datatrans.scheduling.problems import Place, Problems
from datatrans.scheduling.states import Missed, Overlap
from datatrans.scheduling.trigger_format import read_trigger
from datatrans.triggers import Trigger
from datatrans.wording import parse_choice, parse_count, parse_name

MOST_WAITING = 1000
_KEYS = ("trigger", "job", "function", "overlap", "missed", "max_running", "queue_capacity")


@dataclass(frozen=True)
class Policy:
    overlap: Overlap = Overlap.WAIT
    missed: Missed = Missed.LATEST
    max_running: int = 1
    queue_capacity: int = 1


_LIMITS = {Overlap.WAIT: (1, 1), Overlap.SKIP: (1, 0), Overlap.ALLOW: (10, 100)}


@dataclass(frozen=True)
class Schedule:
    name: str
    trigger: Trigger
    job: str | None = None
    function: Function | None = None
    policy: Policy = Policy()


def read_schedule(name: str, value: object, place: Place, problems: Problems) -> Schedule | None:
    """From the mapping of the YAML file, which the Python API also builds. None if a part is unusable."""
    given = problems.read_mapping(value, place, _KEYS)
    policy, trigger = _read_policy(given, place, problems), None
    if "trigger" in given:
        trigger = read_trigger(given["trigger"], (*place, "trigger"), problems)
    elif isinstance(value, dict):
        problems.add((*place, "trigger"), 'A schedule needs a trigger, such as trigger: {cron: "0 9 * * *"}.')
    with problems.at(*place):
        name = parse_name(name, "schedule's name")
        if ("job" in given) == ("function" in given):
            raise UsageError("A schedule starts either a job or a function. Give one of these keys.")
        with problems.at(*place, "job" if "job" in given else "function"):
            job = parse_name(given["job"], "name of a stored job") if "job" in given else None
            function = None if job else locate_function(given["function"])
            return None if trigger is None else Schedule(name, trigger, job, function, policy)
    return None


def _read_policy(given: dict[str, Any], place: Place, problems: Problems) -> Policy:
    overlap, missed = None, Missed.LATEST
    with problems.at(*place, "overlap"):
        overlap = parse_choice(given.get("overlap", Overlap.WAIT), Overlap, "overlap policy")
    with problems.at(*place, "missed"):
        missed = parse_choice(given.get("missed", missed), Missed, "missed policy")
    limits = list(_LIMITS[overlap or Overlap.WAIT])
    for index, (key, least) in enumerate((("max_running", 1), ("queue_capacity", 0))):
        if key in given:
            with problems.at(*place, key):
                limits[index] = parse_count(given[key], key, least, MOST_WAITING)
                if overlap not in (None, Overlap.ALLOW):
                    raise UsageError(f"{key} only counts with overlap: allow. Add that, or remove this key.")
    return Policy(overlap or Overlap.WAIT, missed, *limits)
