"""The transfer protocol: one attempt at one table. docs/guarantees.md says why each step is where it is."""

import logging
import random
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from datatrans.errors import BusyError, DatatransError, PassingError
from datatrans.events import EventType
from datatrans.job import TableAction
from datatrans.names import Reference
from datatrans.placement import Watch
from datatrans.redaction import describe_error
from datatrans.repository import COMPLETED, FAILED, Mark, StatusRow
from datatrans.states import TaskState
from datatrans.store import Db, leases, links, runs, slots, tasks, watched
from datatrans.store.events import record_events
from datatrans.store.leases import LeaseLostError
from datatrans_workers.database import Order
from datatrans_workers.lease import Lease, StoppedError
from datatrans_workers.run_site import RunSite

log = logging.getLogger(__name__)
_LEAST_DEATHS = 3


@dataclass(frozen=True)
class Outcome:
    state: TaskState
    rows: int = 0
    message: str | None = None


class Transfer:
    def __init__(self, lease: Lease, site: RunSite, is_ours: bool) -> None:
        """Unless the run `is_ours` to serve, the table is only settled and handed back."""
        self._lease, self._site, self._is_ours = lease, site, is_ours
        self._attempt = attempt = lease.attempt
        self._store, self._job = lease.store, site.job
        assert attempt.watched_id is not None
        self._watched_id = attempt.watched_id
        self._watch = site.watches[attempt.watched_id]
        self._row = StatusRow(*attempt.status_row) if attempt.status_row else None
        self._mark = Mark(attempt.token, attempt.attempt)
        self._claimed = attempt.claimed
        self._in_doubt = attempt.committing is not None

    def run(self) -> Outcome:
        """The lease is won. Each step either ends the attempt with an outcome, or leaves it to the next."""
        attempt = self._attempt
        if attempt.outcome:
            return self._report(Outcome(attempt.outcome, attempt.committing or 0, attempt.message))
        try:
            outcome = self._take_over() or self._stand_down() or self._claim() or self._copy()
        except Exception as error:
            self._site.rollback()
            outcome = self._judge(error)
        return outcome if outcome.state is TaskState.QUEUED else self._report(outcome)

    def _take_over(self) -> Outcome | None:
        """End the earlier attempts, and find out whether one of them committed."""
        attempt, site = self._attempt, self._site
        if attempt.attempt == 1:
            return None
        try:
            site.target.end_attempts(self._order)
            landed = attempt.committing is not None and site.target.has_landed(
                self._order, attempt.committing
            )
            site.target.clear_up(self._order)
        except DatatransError:
            # An attempt that was never cleared to commit cannot: there is nothing that must be known.
            if self._in_doubt:
                raise
            return None
        with suppress(DatatransError):
            site.source.end_attempts(self._order)
        if landed:
            return Outcome(TaskState.COMPLETED, attempt.committing or 0)
        if self._in_doubt:
            self._lease.note(committing=None)
            self._in_doubt = False
        return None

    def _stand_down(self) -> Outcome | None:
        attempt = self._attempt
        if attempt.stop:
            return Outcome(TaskState.WITHDRAWN, message=tasks.STOPPED)
        if not self._is_ours:
            return self._hand_back()
        if attempt.faults > self._job.retries:
            return Outcome(TaskState.FAILED, message=attempt.message)
        if attempt.deaths > max(self._job.retries, _LEAST_DEATHS):
            cause = f"{attempt.deaths} workers died or froze on this table. Look at their logs and memory."
            return Outcome(TaskState.FAILED, message=cause)
        return None

    def _claim(self) -> Outcome | None:
        def note_intent() -> None:
            self._lease.note(claimed=True)
            self._claimed = True

        repository = self._site.repository
        try:
            if not (self._row and repository) or repository.claim(
                self._row, self._mark, self._claimed, note_intent
            ):
                return None
        except PassingError as error:
            # The repository's outage is no fault of this table, and FAILED could not be written anyway.
            self._lease.requeue(1, message=str(error))
            return Outcome(TaskState.QUEUED, message=str(error))
        self._claimed = False
        return Outcome(TaskState.WITHDRAWN, message="Someone else changed its status first.")

    def _copy(self) -> Outcome:
        site, lease = self._site, self._lease
        with lease.interruptible(site.interrupt):
            if covered := self._find_cover():
                return Outcome(
                    TaskState.SKIPPED, message=f"Its rows arrived with {covered.placement.source}."
                )
            loaded = site.target.load(self._checked_order(), site.source, lease)
        if loaded.skipped:
            site.rollback()
            return Outcome(TaskState.SKIPPED, message=loaded.skipped)

        def clear_to_commit(db: Db) -> None:
            lease.confirm(db, committing=loaded.rows, bytes=lease.bytes, notes=loaded.notes or None)
            lease.check()
            links.note_links(db, site.run.id, self._watch.target_key, loaded.links)

        self._store.insist(clear_to_commit)
        self._in_doubt = True
        site.target.commit()
        return Outcome(TaskState.COMPLETED, loaded.rows)

    def _judge(self, error: Exception) -> Outcome:
        """What an error means for the table: another attempt, or the end."""
        if isinstance(error, LeaseLostError):
            raise error
        if isinstance(error, StoppedError):
            if self._lease.is_aborted:
                return Outcome(TaskState.WITHDRAWN, message=tasks.STOPPED)
            return self._hand_back()
        message = describe_error(error)
        if not isinstance(error, DatatransError):
            log.error("Unexpected error in the transfer of %s", self._attempt.label, exc_info=error)
        if isinstance(error, BusyError):
            self._lease.requeue(random.uniform(0.1, 1), message=f"Waiting for another session: {message}")
        elif self._in_doubt or (isinstance(error, PassingError) and self._attempt.faults < self._job.retries):
            self._lease.back_off(message=message)
        else:
            return Outcome(TaskState.FAILED, message=message)
        return Outcome(TaskState.QUEUED, message=message)

    def _hand_back(self) -> Outcome:
        """Leave the table in its run's queue, as if no worker had had it."""
        try:
            self._write_status(self._row and self._row.status, None, None)
        except DatatransError as error:
            self._lease.requeue(1, message=str(error))
        else:
            self._lease.requeue(0, begun=False, claimed=False, rows=0, bytes=0, message=None)
        return Outcome(TaskState.QUEUED, message="Handed back.")

    def _report(self, outcome: Outcome) -> Outcome:
        """Record the outcome with its events, then tell the repository, for as long as that takes."""
        lease, completed = self._lease, outcome.state is TaskState.COMPLETED

        def record(db: Db) -> None:
            if (
                leases.record_outcome(db, self._attempt, outcome.state, outcome.rows, outcome.message)
                and completed
            ):
                table = self._order.target
                updated = (EventType.TABLE_UPDATED, f"{table.schema}.{table.name}")
                record_events(db, updated, (EventType.DATA_UPDATED, self._site.run.name))

        if not (self._row and self._claimed):
            written = self._row.word if self._row and outcome.state is TaskState.FAILED else None
            lease.finish(outcome.state, record, written_status=written)
            return outcome
        self._store.insist(record)
        statuses = {TaskState.WITHDRAWN: self._row.status, TaskState.FAILED: FAILED}
        status = statuses.get(outcome.state, COMPLETED)
        message = None if outcome.state is TaskState.WITHDRAWN else outcome.message
        try:
            self._write_status(status, outcome.rows if completed else None, message)
        except DatatransError as error:
            if self._attempt.stop and not isinstance(error, PassingError):
                stuck = (
                    f"The status of {self._attempt.label} stays RUNNING; set it to {status} by hand. {error}"
                )
                lease.finish(
                    outcome.state,
                    lambda db: runs.add_error(db, self._attempt.run_id, stuck),
                    rows=outcome.rows,
                )
                return outcome
            notice = f"Its status is still to be written. {error}"
            self._store.insist(lambda db: watched.set_notice(db, self._watched_id, notice))
            lease.back_off()
            return Outcome(TaskState.QUEUED, message=notice)
        lease.finish(outcome.state, written_status=status, rows=outcome.rows)
        return outcome

    def _write_status(self, status: str | None, rows: int | None, message: str | None) -> None:
        if self._row and self._claimed and self._site.repository:
            self._site.repository.release(self._row, self._mark, status, rows, message, self._lease.note)

    @cached_property
    def _order(self) -> Order:
        site, watch = self._site, self._watch
        if watch.placement.problem:
            # The table may have been created since the run began.
            found = site.read_catalog().look_up(Reference.parse(watch.key))
            watch = replace(watch, placement=found.placement)
        return Order(
            self._job,
            watch,
            site.scope,
            leave_out=(
                *watch.placement.excluded,
                *(own.placement.source for own in self._list_own_partitions()),
            ),
            token=self._attempt.token,
            attempt=self._attempt.attempt,
            receipt_key=f"{self._store.id} {watch.target_key}",
            is_pending=self._is_pending,
            borrow_slots=lambda: self._store.insist(
                lambda db: slots.borrow_slots(db, site.run.id, self._attempt.id)
            ),
        )

    def _checked_order(self) -> Order:
        order, site = self._order, self._site
        placement = order.watch.placement
        if placement.problem:
            raise DatatransError(placement.problem)
        if self._watch.placement.problem:
            rival = site.scope.find_by_target(placement.target)
            if rival and rival.key != self._watch.key:
                raise DatatransError(f"{rival.key} also lands on {placement.target}.")
            if site.run.same_database:
                site.check_apart([placement])
        return order

    def _is_pending(self, other: Watch) -> bool:
        # A later attempt may be the result of trusting a table that looked done.
        other_id = self._site.get_id(other)
        return self._attempt.attempt > 1 or self._store.insist(
            lambda db: watched.is_pending(db, other_id, self._watched_id)
        )

    def _list_own_partitions(self) -> list[Watch]:
        """The partitions whose rows come by their own transfers, so that they do not arrive twice."""
        source = self._watch.placement.source
        below = [
            other for other in self._site.list_family(self._watch) if source in other.placement.ancestors
        ]
        if self._job.table_action is TableAction.APPEND:
            return below
        return self._keep_completed(below) if self._job.table_action is None else []

    def _find_cover(self) -> Watch | None:
        """The partitioned table that has already filled this partition."""
        if self._job.table_action is not None:
            return None
        ancestors = self._watch.placement.ancestors
        above = [
            other for other in self._site.list_family(self._watch) if other.placement.source in ancestors
        ]
        return next(iter(self._keep_completed(above)), None)

    def _keep_completed(self, watches: list[Watch]) -> list[Watch]:
        if not watches:
            return []
        done = self._store.insist(lambda db: tasks.list_completed(db, self._site.run.id))
        return [watch for watch in watches if self._site.get_id(watch) in done]
