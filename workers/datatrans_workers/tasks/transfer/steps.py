"""One attempt at one table. docs/guarantees.md says why each step is where it is."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress

from datatrans.actions import Method
from datatrans.databases.loading import is_equal, load_tables
from datatrans.databases.protocol import Loaded
from datatrans.errors import BusyError, DatatransError, OutageError, PassingError, SnapshotLostError
from datatrans.model.events import EventType
from datatrans.model.states import STOPPED, TaskOutcome, TaskState
from datatrans.store import Db
from datatrans.store.alerts import outbox
from datatrans.store.events import record_events
from datatrans.store.runs import leases, run_tables, runs
from datatrans.store.runs.leases import LeaseLostError
from datatrans.store.runs.unsettled import describe_unknown
from datatrans_workers.tasks import fault_policy
from datatrans_workers.tasks.fault_policy import (
    Decision,
    Limits,
    RunStoppedError,
    Transition,
    WorkerLeavingError,
)
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.login import diagnose, log_in
from datatrans_workers.tasks.run_context import RunContext
from datatrans_workers.tasks.run_snapshot import take_snapshot
from datatrans_workers.tasks.transfer.load_notes import note_commit, note_load
from datatrans_workers.tasks.transfer.scope import TransferScope
from datatrans_workers.tasks.transfer.standby import wait_for_standby
from datatrans_workers.tasks.transfer.status_claim import StatusClaim

log = logging.getLogger(__name__)

_NEW_SNAPSHOTS = 3


class _EndedEarly(Exception):
    """A step has found the outcome, so the steps before the report are left out."""

    def __init__(self, outcome: TaskOutcome) -> None:
        self.outcome = outcome


class Transfer:
    def __init__(self, lease: Lease, context: RunContext, serves_run: bool) -> None:
        """A worker that does not serve the run only settles the table, and hands it back."""
        self._lease, self._context, self._serves_run = lease, context, serves_run
        self._attempt, self._connections = lease.attempt, context.connections
        self._scope = TransferScope(lease, context)
        self._claim = StatusClaim(lease, context.connections.repository)
        self._is_in_doubt = lease.attempt.committing is not None
        self._committed: Loaded | None = None

    def run(self) -> TaskOutcome:
        """The five steps of docs/guarantees.md. The state is QUEUED if the table waits for another attempt."""
        try:
            with self._lease.using(self._connections):
                self._take_over_with_lease()
                self._claim_status_row()
                with ExitStack() as self._stack:
                    loaded = self._load_table()
                    if loaded is None:
                        self._stack.close()
                        return self._finish_unchanged()
                    outcome = self._confirm_and_commit(loaded)
        except _EndedEarly as ended:
            outcome = ended.outcome
        except LeaseLostError:
            self._connections.rollback()
            raise
        except Exception as error:
            self._connections.rollback()
            outcome = self._handle(diagnose(error, self._connections))
        return self._report(outcome)

    def _take_over_with_lease(self) -> None:
        """Step 1. The worker has won the lease. Settle what earlier attempts left, and see whether to go on."""
        attempt, retries = self._attempt, self._context.job.retries
        if attempt.recorded_outcome:
            raise _EndedEarly(attempt.recorded_outcome)
        if attempt.attempt > 1:
            self._settle_earlier_attempts()
        if attempt.stop:
            raise RunStoppedError
        if not self._serves_run:
            raise WorkerLeavingError
        if attempt.faults > retries:
            raise DatatransError(attempt.message)
        if cause := fault_policy.describe_excess_deaths(attempt.deaths, retries):
            raise DatatransError(cause)

    def _claim_status_row(self) -> None:
        """Step 2. The databases must be there first, so that an outage spends no READY row."""
        log_in(self._lease, self._connections)
        if not self._claim.take():
            raise _EndedEarly(
                TaskOutcome(TaskState.WITHDRAWN, message="Someone else changed its status first.")
            )

    def _load_table(self) -> Loaded | None:
        """Step 3. The target's transaction stays open."""
        connections = self._connections
        with self._lease.interruptible(connections.interrupt):
            if ancestor := self._scope.find_loaded_ancestor():
                loaded: Loaded | None = Loaded(skipped=f"Its rows arrived with {ancestor.placement.source}.")
            else:
                self._scope.check_placement()
                wait_for_standby(self._lease, self._context)
                loaded = self._load_in_snapshot()
        if loaded and loaded.skipped:
            connections.rollback()
            raise _EndedEarly(TaskOutcome(TaskState.SKIPPED, message=loaded.skipped))
        return loaded

    def _confirm_and_commit(self, loaded: Loaded) -> TaskOutcome:
        """Step 4. A load that has written nothing needs no clearance, and is noted with its outcome."""
        lease, target = self._lease, self._connections.target
        if not loaded.is_idle:
            lease.clear_to_commit(lambda db: note_load(db, lease, self._scope.request, loaded))
            self._is_in_doubt = True
        with lease.interruptible_after(lease.store.settings.lease / 4, target.interrupt):
            self._transaction.commit()
        self._committed = loaded
        return TaskOutcome(TaskState.COMPLETED, loaded.rows, loaded.message)

    def _report(self, outcome: TaskOutcome) -> TaskOutcome:
        """Step 5. Record the outcome with its events, then tell the repository, for as long as that takes."""
        claim = self._claim
        if outcome.state is TaskState.QUEUED:
            return outcome
        if outcome.state is TaskState.UNKNOWN:
            self._finish(outcome, is_unsettled=True)
            return outcome
        if not claim.is_held:
            seen = claim.row.normalised if claim.row and outcome.state is TaskState.FAILED else None
            self._finish(outcome, lambda db: self._record(db, outcome), written_status=seen)
            return outcome
        is_recorded = self._lease.write(lambda db: self._record(db, outcome))
        try:
            self._release(outcome, is_final=is_recorded and outcome.state is TaskState.COMPLETED)
        except DatatransError as error:
            return self._handle_unwritten_status(outcome, error)
        self._finish(outcome, written_status=claim.find_status(outcome))
        return outcome

    def _load_in_snapshot(self) -> Loaded | None:
        """A lost snapshot is no fault of the table's, unless new ones are lost as quickly as they are taken."""
        lease, scope, source = self._lease, self._scope, self._connections.source
        for _ in range(_NEW_SNAPSHOTS):
            try:
                return self._load()
            except SnapshotLostError as error:
                cause = str(error).rstrip(".")
            self._stack.close()
            self._connections.rollback()
            scope.snapshot, lease.rows = take_snapshot(lease, source, scope.snapshot, cause), 0
        return self._load()

    def _load(self) -> Loaded | None:
        request, source, target = self._scope.request, self._connections.source, self._connections.target
        compares = request.rules.has_hooks or request.action.method is not Method.APPLY_CHANGES
        if request.is_catching_up and compares and is_equal(request, source, target):
            return None
        self._transaction = self._stack.enter_context(target.transaction([request]))
        [loaded] = load_tables([request], source, self._transaction, {request.target: self._lease})
        is_unchanged = loaded.changes and not loaded.changes.written and not loaded.followed
        return None if request.is_catching_up and is_unchanged else loaded

    def _settle_earlier_attempts(self) -> None:
        """End their sessions, and find out whether one of them committed."""
        attempt, target, has_committed = self._attempt, self._connections.target, None
        try:
            log_in(self._lease, self._connections, ["target"])
            request = self._scope.request
            target.end_attempts(request)
            if attempt.committing is not None:
                has_committed = target.has_committed(request, attempt.committing, attempt.commit_mark)
            target.clean_up(request)
        except DatatransError as error:
            # An attempt that was never cleared to commit cannot: there is nothing that must be known.
            if self._is_in_doubt or (isinstance(error, OutageError) and not attempt.stop):
                raise
            return
        if has_committed:
            raise _EndedEarly(TaskOutcome(TaskState.COMPLETED, attempt.committing or 0))
        if has_committed is False:
            self._lease.record_rollback()
            self._is_in_doubt = False
        elif self._is_in_doubt and attempt.stop:
            # Only loading again would tell.
            raise _EndedEarly(TaskOutcome(TaskState.UNKNOWN, message=describe_unknown(attempt.run_id)))
        try:
            log_in(self._lease, self._connections, ["source"])
            self._connections.source.end_attempts(request)
        except DatatransError as error:
            if isinstance(error, OutageError) and not attempt.stop:
                raise

    def _finish_unchanged(self) -> TaskOutcome:
        assert self._scope.snapshot is not None
        self._lease.finish_unchanged(self._scope.snapshot.as_of)
        return TaskOutcome(TaskState.SKIPPED, message="It has not changed since the snapshot that was lost.")

    def _release(self, outcome: TaskOutcome, is_final: bool = False) -> None:
        if self._claim.is_held:
            log_in(self._lease, self._connections, ["repository"])
            self._claim.release(outcome, is_final)

    def _handle(self, error: Exception) -> TaskOutcome:
        attempt, limits = self._attempt, Limits.of(self._context.job)
        decision = fault_policy.decide(error, self._lease.read_history(error, self._is_in_doubt), limits)
        if not isinstance(error, DatatransError | RunStoppedError | WorkerLeavingError):
            log.error("Unexpected error in the transfer of %s", attempt.label, exc_info=error)
        if decision.transition is Transition.WITHDRAW:
            return STOPPED
        if decision.transition is Transition.FAIL:
            return TaskOutcome(TaskState.FAILED, message=decision.message)
        if decision.transition is Transition.GIVE_UP_IN_DOUBT:
            return TaskOutcome(
                TaskState.UNKNOWN, message=f"{describe_unknown(attempt.run_id)} {decision.message}"
            )
        if decision.transition is Transition.HAND_BACK:
            try:
                self._release(STOPPED)
            except DatatransError as unwritten:
                outage = unwritten if isinstance(unwritten, OutageError) else None
                decision = Decision(Transition.POSTPONE, str(unwritten), 1, outage=outage)
        if isinstance(error, BusyError):
            with suppress(DatatransError):
                self._connections.target.end_dead_attempts(
                    lambda attempts: self._lease.read(lambda db: leases.list_dead_attempts(db, attempts))
                )
        if decision.outage:
            self._connections.close()
        self._lease.requeue(decision)
        return TaskOutcome(TaskState.QUEUED, message=decision.message or "Handed back.")

    def _finish(
        self,
        outcome: TaskOutcome,
        also: Callable[[Db], object] = bool,
        written_status: str | None = None,
        is_unsettled: bool = False,
    ) -> None:
        def write(db: Db) -> None:
            also(db)
            outbox.note_transfer(db, self._context.run, self._attempt.label, outcome)
            if outcome.state is TaskState.FAILED:
                table = self._scope.table.placement.target
                record_events(db, (EventType.TABLE_FAILED, f"{table.schema}.{table.name}"))

        self._lease.finish(outcome, write, written_status, is_unsettled)

    def _record(self, db: Db, outcome: TaskOutcome) -> bool:
        """Returns whether this attempt was the one to record it."""
        committed = self._committed
        if committed and committed.is_idle:
            note_load(db, self._lease, self._scope.request, committed)
        is_recorded = leases.record_outcome(db, self._attempt, outcome)
        if is_recorded and outcome.state is TaskState.COMPLETED:
            note_commit(db, self._lease, self._scope.request, committed, self._context.run.name)
        return is_recorded

    def _handle_unwritten_status(self, outcome: TaskOutcome, error: DatatransError) -> TaskOutcome:
        attempt, lease = self._attempt, self._lease
        if attempt.stop and not isinstance(error, PassingError):
            refusal = f"The repository refuses {self._claim.find_status(outcome) or 'its old status'} for {attempt.label}. {error}"
            self._finish(outcome, lambda db: runs.add_error(db, attempt.run_id, refusal), is_unsettled=True)
            return outcome
        notice = f"Its status is still to be written. {error}"
        lease.write(lambda db: run_tables.set_notice(db, self._scope.table_id, notice))
        if isinstance(error, OutageError):
            lease.requeue(Decision(Transition.WAIT_FOR_DATABASE, outcome.message, outage=error))
        else:
            lease.requeue(
                Decision(Transition.RETRY, outcome.message, fault_policy.find_backoff(attempt.faults))
            )
        return TaskOutcome(TaskState.QUEUED, message=notice)
