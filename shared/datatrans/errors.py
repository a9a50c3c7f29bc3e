"""Errors for people to read: each message names a cause, and a remedy where there is one."""

from collections.abc import Iterable
from difflib import get_close_matches


class DatatransError(Exception):
    """An error that trying again will not fix, such as bad data or a missing privilege."""


class UsageError(DatatransError, ValueError):
    """Wrong parameters or settings."""


class PassingError(DatatransError):
    """A transient error, which may be gone at the next attempt, such as a lost connection."""


class BusyError(PassingError):
    """Another session is in the way. Waiting for it costs no attempt."""


class OutageError(PassingError):
    """A server is away. That is not the fault of any table, so waiting for it costs no attempt."""


class StoreUnavailableError(PassingError):
    """The store cannot be used at the moment."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no choice is near."""
    by_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_case, n=1)
    return f" Did you mean {by_case[near[0]]}?" if near else ""


def name_some(names: Iterable[object], limit: int = 10) -> str:
    """The first few names, and how many more there are."""
    words = [str(name) for name in names]
    more = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more
