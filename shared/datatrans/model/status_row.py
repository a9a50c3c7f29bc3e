"""A row of the user's status table."""

from typing import NamedTuple

READY, RUNNING, COMPLETED, FAILED = "READY", "RUNNING", "COMPLETED", "FAILED"


class StatusRow(NamedTuple):
    """The values are as stored, padding and all."""

    owner: str
    table: str
    status: str | None

    @property
    def normalised(self) -> str:
        """The status without padding, in upper case."""
        return (self.status or "").strip().upper()
