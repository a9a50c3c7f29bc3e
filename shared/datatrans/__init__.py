"""Copies tables between Oracle and PostgreSQL, now or on cron and event triggers.

Importing this package starts nothing, and loads a name's module only when the name is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datatrans.client import Client, Run
    from datatrans.errors import DatatransError, PassingError, UsageError
    from datatrans.events import EventType
    from datatrans.job import Job
    from datatrans.results import RunResult, TransferResult
    from datatrans.scheduling.decorator import scheduled
    from datatrans.scheduling.problems import DefinitionError
    from datatrans.triggers import And, Cron, Event, FixedDelay, FixedRate, Or, Trigger

__all__ = [
    "And",
    "Client",
    "Cron",
    "DatatransError",
    "DefinitionError",
    "Event",
    "EventType",
    "FixedDelay",
    "FixedRate",
    "Job",
    "Or",
    "PassingError",
    "Run",
    "RunResult",
    "TransferResult",
    "Trigger",
    "UsageError",
    "scheduled",
]
_MODULES = {
    "client": ("Client", "Run"),
    "errors": ("DatatransError", "PassingError", "UsageError"),
    "events": ("EventType",),
    "job": ("Job",),
    "results": ("RunResult", "TransferResult"),
    "scheduling.decorator": ("scheduled",),
    "scheduling.problems": ("DefinitionError",),
    "triggers": ("And", "Cron", "Event", "FixedDelay", "FixedRate", "Or", "Trigger"),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"datatrans.{module}"), name)
        raise AttributeError(f"module 'datatrans' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
