"""What happens to a task after an error. Nothing here reads a clock, the store or a database."""

from dataclasses import dataclass
from enum import Enum, auto

from datatrans.errors import BusyError, OutageError, PassingError
from datatrans.redaction import describe_error

_MIN_DEATHS = 3
_FIRST_BACKOFF, _MAX_BACKOFF = 0.5, 30


class RunStoppedError(Exception):
    """The task's run was stopped."""


class WorkerLeavingError(Exception):
    """This worker is shutting down, or does not serve the task's run."""


class Action(Enum):
    WITHDRAW = auto()
    """End the task without a result."""
    HAND_BACK = auto()
    """Queue it as if no worker had had it."""
    POSTPONE = auto()
    """Queue it again, without counting against `retries`."""
    RETRY = auto()
    FAIL = auto()


@dataclass(frozen=True)
class Decision:
    action: Action
    message: str | None = None
    delay: float = 0
    """The seconds until the next attempt."""


def decide(error: Exception, faults: int, retries: int, is_in_doubt: bool = False) -> Decision:
    """`faults` counts the task's earlier transient errors. A task `is_in_doubt` while a commit's outcome is unknown."""
    if isinstance(error, RunStoppedError):
        return Decision(Action.WITHDRAW)
    if isinstance(error, WorkerLeavingError):
        return Decision(Action.HAND_BACK)
    message = describe_error(error)
    if isinstance(error, BusyError):
        return Decision(Action.POSTPONE, f"Waiting for another session: {message}", 1)
    if isinstance(error, OutageError):
        return Decision(Action.POSTPONE, message, 1)
    if is_in_doubt or (isinstance(error, PassingError) and faults < retries):
        return Decision(Action.RETRY, message, find_backoff(faults))
    return Decision(Action.FAIL, message)


def find_backoff(faults: int) -> float:
    return float(min(_FIRST_BACKOFF * 2 ** min(faults, 10), _MAX_BACKOFF))


def describe_excess_deaths(deaths: int, retries: int) -> str | None:
    """Why a task is not tried again after it has killed workers, or None while it may be."""
    if deaths <= max(retries, _MIN_DEATHS):
        return None
    return f"{deaths} workers died or froze on this task. Look at their logs and memory."
