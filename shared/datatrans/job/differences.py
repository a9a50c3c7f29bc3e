"""Whether two jobs mean the same work, so that one can resume a killed run of the other."""

from datatrans.job.job import HOOKS, TUNING, Job
from datatrans.job.table_rules import Rule
from datatrans.model.connections import Connection
from datatrans.model.names import Identifier, TableReference, split_outside_quotes

_SAFEGUARDS = ("max_shrink", "min_rows", "notify", "deadline")
_MAY_DIFFER = (*TUNING, *_SAFEGUARDS, *HOOKS)


def list_differences(one: Job, other: Job) -> list[str]:
    """The parameters in which the two mean different work."""
    keys = (key for key in Job.model_fields if key not in _MAY_DIFFER)
    return sorted(key for key in keys if _read_meaning(one, key) != _read_meaning(other, key))


def _read_meaning(job: Job, key: str) -> object:
    value = getattr(job, key)
    if key == "status_table":
        return _normalise(tuple(map(Identifier.parse, split_outside_quotes(value, "."))))
    return value and value.upper() if key == "source_encoding" else _normalise(value)


def _normalise(value: object) -> object:
    """Letter case counts in SQL and in quoted names, but not in other names. Passwords do not count at all."""
    if isinstance(value, Identifier | TableReference | Connection):
        return value.key
    if isinstance(value, Rule):
        return _normalise(value.table), value.value
    return tuple(map(_normalise, value)) if isinstance(value, tuple) else value
