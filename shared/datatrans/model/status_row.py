"""A row of the user's status table."""

from typing import NamedTuple

STATUSES = READY, RUNNING, COMPLETED, FAILED = "READY", "RUNNING", "COMPLETED", "FAILED"


class StatusRow(NamedTuple):
    """The first three values are as stored, padding and all."""

    owner: str
    table: str
    status: str | None
    meaning: str | None = None
    """What the status stands for, where the table has words of its own."""

    @property
    def normalised(self) -> str:
        """The status in our words, without padding, in upper case."""
        return self.meaning or (self.status or "").strip().upper()
