"""A scheduler's own settings: the file's `scheduler:` mapping."""

from collections.abc import Callable
from typing import Any

from datatrans.durations import parse_duration
from datatrans.errors import UsageError
from datatrans.scheduling.problems import Place, Problems
from datatrans.wording import parse_count, parse_name

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_options(value: object, place: Place, problems: Problems) -> dict[str, Any]:
    """The keywords for a Scheduler."""
    options = {}
    for key, item in problems.read_mapping(value, place, list(_READERS)).items():
        with problems.at(*place, key):
            options[key] = _READERS[key](item)
    return options


def _parse_flag(value: object) -> bool:
    if (word := str(value).strip().lower()) not in _FLAGS:
        raise UsageError("Write true or false.")
    return _FLAGS[word]


_READERS: dict[str, Callable[[object], object]] = {
    "pool_size": lambda value: parse_count(value, "pool_size", 1, 1000),
    "thread_name_prefix": lambda value: parse_name(value, "thread_name_prefix"),
    "await_termination": _parse_flag,
    "await_termination_period": parse_duration,
}
