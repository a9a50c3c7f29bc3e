"""Errors that are told to people: each message names a cause, and a remedy where there is one."""

from collections.abc import Iterable
from difflib import get_close_matches


class DatatransError(Exception):
    """Something that trying again will not mend, such as bad data or a missing privilege."""


class UsageError(DatatransError, ValueError):
    """Wrong parameters or settings."""


class PassingError(DatatransError):
    """A fault that may be gone at the next attempt, such as a lost connection."""


class BusyError(PassingError):
    """Another session is in the way. Waiting for it costs no attempt."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no choice is near."""
    by_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_case, n=1)
    return f" Did you mean {by_case[near[0]]}?" if near else ""


def name_some(names: Iterable[object], most: int = 10) -> str:
    """The first few names, and how many more there are."""
    words = [str(name) for name in names]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
