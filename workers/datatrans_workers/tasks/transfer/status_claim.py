"""A task's claims on its transfers' rows of the status table. A job without one has nothing to claim."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from datatrans.errors import OutageError, PassingError, StoreUnavailableError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.model.status_row import COMPLETED, FAILED
from datatrans.repository.status_table import ClaimTag, Repository, StatusUpdate
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.transfer.transfer import Transfer


def claim_rows(lease: Lease, repository: Repository, transfers: Sequence[Transfer]) -> list[Transfer]:
    """Turn their rows RUNNING. Returns those whose row someone else changed first."""
    by_tag = {_tag(transfer): transfer for transfer in transfers if transfer.status_row}

    def record(claims: Sequence[StatusUpdate]) -> None:
        lease.record_claims([by_tag[claim.tag].attempt for claim in claims])
        for claim in claims:
            by_tag[claim.tag].is_claimed = True

    with _as_outage():
        claims = [
            repository.plan_claim(t.status_row, _tag(t), t.is_claimed) for t in transfers if t.status_row
        ]
        for transfer, is_written in zip(by_tag.values(), repository.write(claims, record), strict=True):
            transfer.is_claimed = is_written
    return [transfer for transfer in by_tag.values() if not transfer.is_claimed]


def release_rows(lease: Lease, repository: Repository, outcomes: Mapping[Transfer, TaskOutcome]) -> None:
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
        repository.write(updates, lambda _: lease.confirm())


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
