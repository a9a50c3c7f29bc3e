"""The lines of a report."""

from dataclasses import dataclass
from enum import StrEnum

from datatrans.errors import DatatransError

_MAX_SHOWN = 120


class Outcome(StrEnum):
    INFO = "info"
    YES = "yes"
    """The login gets this fast path or safeguard."""
    NO = "no"
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"
    """The server or the login cannot set the probe up, so nothing was tried."""


@dataclass(frozen=True)
class Finding:
    name: str
    outcome: Outcome
    detail: str = ""
    section: str = ""


class NotTriedError(DatatransError):
    """A probe cannot be set up."""


def report_access(name: str, is_given: object, needs: str) -> Finding:
    return Finding(name, Outcome.YES) if is_given else Finding(name, Outcome.NO, f"needs {needs}")


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise DatatransError(f"{what}: expected {wanted!r:.{_MAX_SHOWN}}, found {found!r:.{_MAX_SHOWN}}")
