"""A task's claims on its transfers' rows of the status table. A job without one has nothing to claim."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from datatrans.errors import OutageError, PassingError, StoreUnavailableError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.model.status_row import COMPLETED, FAILED
from datatrans.repository.status_table import ClaimTag, Repository
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.transfer.transfer import Transfer


def claim_rows(lease: Lease, repository: Repository, transfers: Sequence[Transfer]) -> list[Transfer]:
    """Turn their rows RUNNING. Returns those whose row someone else changed first."""

    def record(claimed: Sequence[Transfer]) -> None:
        lease.record_claims([transfer.attempt for transfer in claimed])
        for transfer in claimed:
            transfer.is_claimed = True

    with _as_outage():
        updates = {
            each: repository.plan_claim(each.status_row, _tag(each), each.is_claimed)
            for each in transfers
            if each.status_row
        }
        if len(updates) < 2 or not repository.write_together(
            [*updates.values()], partial(record, [*updates])
        ):
            for transfer, update in updates.items():
                transfer.is_claimed = repository.write(update, partial(record, [transfer]))
    return [transfer for transfer in updates if not transfer.is_claimed]


def release_rows(
    lease: Lease, repository: Repository, outcomes: Mapping[Transfer, TaskOutcome], is_final: bool
) -> None:
    """`is_final` says that no other attempt can come to write other statuses. A row that bears our tag then needs no lease."""
    with _as_outage():
        updates = [
            repository.plan_release(
                transfer.status_row,
                _tag(transfer),
                find_status(outcome),
                outcome.rows if outcome.state is TaskState.COMPLETED else None,
                None if outcome.state is TaskState.WITHDRAWN else outcome.message,
            )
            for transfer, outcome in outcomes.items()
            if transfer.status_row and transfer.is_claimed
        ]
        confirm = None if is_final and repository.has_tags else lease.confirm
        if len(updates) < 2 or not repository.write_together(updates, confirm):
            for update in updates:
                repository.write(update, confirm)


def find_status(outcome: TaskOutcome) -> str | None:
    """What the row is to show. None for a transfer that changed nothing, which puts back what was there."""
    if outcome.state is TaskState.WITHDRAWN:
        return None
    return FAILED if outcome.state is TaskState.FAILED else COMPLETED


def _tag(transfer: Transfer) -> ClaimTag:
    return ClaimTag(transfer.attempt.token, transfer.attempt.attempt)


@contextmanager
def _as_outage() -> Iterator[None]:
    """No transient error of the repository is the table's fault, and FAILED could not be written either."""
    try:
        yield
    except (OutageError, StoreUnavailableError):
        raise
    except PassingError as error:
        raise OutageError().reword(str(error), "repository") from None
