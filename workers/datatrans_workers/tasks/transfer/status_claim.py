"""One transfer's claim on its row of the status table. A job without one has nothing to claim."""

from collections.abc import Iterator
from contextlib import contextmanager

from datatrans.errors import OutageError, PassingError, StoreUnavailableError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.model.status_row import COMPLETED, FAILED, StatusRow
from datatrans.repository.status_table import ClaimTag, Repository
from datatrans_workers.tasks.lease import Lease


class StatusClaim:
    def __init__(self, lease: Lease, repository: Repository | None) -> None:
        attempt = lease.attempt
        self._lease, self._repository = lease, repository
        self._mark = ClaimTag(attempt.token, attempt.attempt)
        self.row = StatusRow(*attempt.status_row) if attempt.status_row else None
        """The row as the poll saw it."""
        self.is_held = attempt.claimed

    def take(self) -> bool:
        """Turn the row RUNNING. Returns False if someone else changed it first."""
        if not (self.row and self._repository):
            return True
        with _as_outage():
            self.is_held = self._repository.claim(self.row, self._mark, self.is_held, self._record)
        return self.is_held

    def find_status(self, outcome: TaskOutcome) -> str | None:
        """What the row is to show. None for a task that changed nothing, which puts back what was there."""
        if outcome.state is TaskState.WITHDRAWN:
            return None
        return FAILED if outcome.state is TaskState.FAILED else COMPLETED

    def release(self, outcome: TaskOutcome, is_final: bool) -> None:
        """`is_final` says that no other attempt of this transfer can come to write another status."""
        if self.row and self.is_held and self._repository:
            rows = outcome.rows if outcome.state is TaskState.COMPLETED else None
            message = None if outcome.state is TaskState.WITHDRAWN else outcome.message
            status = self.find_status(outcome)
            with _as_outage():
                self._repository.release(
                    self.row, self._mark, status, rows, message, self._lease.confirm, is_final
                )

    def _record(self) -> None:
        self._lease.record_claim()
        self.is_held = True


@contextmanager
def _as_outage() -> Iterator[None]:
    """No transient error of the repository is the table's fault, and FAILED could not be written either."""
    try:
        yield
    except (OutageError, StoreUnavailableError):
        raise
    except PassingError as error:
        raise OutageError().reword(str(error), "repository") from None
