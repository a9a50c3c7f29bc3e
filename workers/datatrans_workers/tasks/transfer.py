"""One attempt at one table. docs/guarantees.md says why each step is where it is."""

import logging
from contextlib import suppress

from datatrans.databases.loading import load_table
from datatrans.databases.protocol import Loaded
from datatrans.errors import DatatransError, PassingError
from datatrans.model.events import EventType
from datatrans.model.states import STOPPED, TaskOutcome, TaskState
from datatrans.store import Db
from datatrans.store.events import record_events
from datatrans.store.runs import leases, links, run_tables, runs
from datatrans.store.runs.leases import LeaseLostError
from datatrans_workers.tasks import fault_policy
from datatrans_workers.tasks.fault_policy import Action, Decision, RunStoppedError, WorkerLeavingError
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.run_context import RunContext
from datatrans_workers.tasks.status_claim import StatusClaim
from datatrans_workers.tasks.transfer_scope import TransferScope

log = logging.getLogger(__name__)


class _EndedEarly(Exception):
    """A step has found the outcome, so the steps before the report are left out."""

    def __init__(self, outcome: TaskOutcome) -> None:
        self.outcome = outcome


class Transfer:
    def __init__(self, lease: Lease, context: RunContext, serves_run: bool) -> None:
        """A worker that does not serve the run only settles the table, and hands it back."""
        self._lease, self._context, self._serves_run = lease, context, serves_run
        self._attempt, self._store, self._connections = lease.attempt, lease.store, context.connections
        self._scope = TransferScope(lease.store, context, lease.attempt)
        self._claim = StatusClaim(lease, context.connections.repository)
        self._is_in_doubt = lease.attempt.committing is not None

    def run(self) -> TaskOutcome:
        """The five steps of docs/guarantees.md. The state is QUEUED if the table waits for another attempt."""
        try:
            self._take_over_with_lease()
            self._claim_status_row()
            loaded = self._load_table()
            outcome = self._confirm_and_commit(loaded)
        except _EndedEarly as ended:
            outcome = ended.outcome
        except LeaseLostError:
            self._connections.rollback()
            raise
        except Exception as error:
            self._connections.rollback()
            outcome = self._handle(error)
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
            raise _EndedEarly(TaskOutcome(TaskState.FAILED, message=attempt.message))
        if cause := fault_policy.describe_excess_deaths(attempt.deaths, retries):
            raise DatatransError(cause)

    def _claim_status_row(self) -> None:
        """Step 2."""
        if not self._claim.take():
            raise _EndedEarly(
                TaskOutcome(TaskState.WITHDRAWN, message="Someone else changed its status first.")
            )

    def _load_table(self) -> Loaded:
        """Step 3. The target's transaction stays open."""
        connections = self._connections
        with self._lease.interruptible(connections.interrupt):
            if ancestor := self._scope.find_loaded_ancestor():
                loaded = Loaded(skipped=f"Its rows arrived with {ancestor.placement.source}.")
            else:
                self._scope.check_placement()
                loaded = load_table(self._scope.request, connections.source, connections.target, self._lease)
        if loaded.skipped:
            connections.rollback()
            raise _EndedEarly(TaskOutcome(TaskState.SKIPPED, message=loaded.skipped))
        return loaded

    def _confirm_and_commit(self, loaded: Loaded) -> TaskOutcome:
        """Step 4."""
        run_id, key = self._attempt.run_id, self._scope.table.target_key
        self._lease.clear_to_commit(
            loaded.rows, loaded.notes, lambda db: links.save_links(db, run_id, key, loaded.links)
        )
        self._is_in_doubt = True
        self._connections.target.commit()
        return TaskOutcome(TaskState.COMPLETED, loaded.rows)

    def _report(self, outcome: TaskOutcome) -> TaskOutcome:
        """Step 5. Record the outcome with its events, then tell the repository, for as long as that takes."""
        lease, claim = self._lease, self._claim
        if outcome.state is TaskState.QUEUED:
            return outcome
        if not claim.is_held:
            seen = claim.row.normalised if claim.row and outcome.state is TaskState.FAILED else None
            lease.finish(outcome, lambda db: self._record(db, outcome), written_status=seen)
            return outcome
        self._store.write_with_retry(lambda db: self._record(db, outcome))
        try:
            claim.release(outcome)
        except DatatransError as error:
            return self._handle_unwritten_status(outcome, error)
        lease.finish(outcome, written_status=claim.find_status(outcome))
        return outcome

    def _settle_earlier_attempts(self) -> None:
        """End their sessions, and find out whether one of them committed."""
        rows, target = self._attempt.committing, self._connections.target
        try:
            request = self._scope.request
            target.end_attempts(request)
            has_committed = rows is not None and target.has_committed(request, rows)
            target.clean_up(request)
        except DatatransError:
            # An attempt that was never cleared to commit cannot: there is nothing that must be known.
            if self._is_in_doubt:
                raise
            return
        with suppress(DatatransError):
            self._connections.source.end_attempts(request)
        if has_committed:
            raise _EndedEarly(TaskOutcome(TaskState.COMPLETED, rows or 0))
        if self._is_in_doubt:
            self._lease.record_rollback()
            self._is_in_doubt = False

    def _handle(self, error: Exception) -> TaskOutcome:
        decision = fault_policy.decide(
            error, self._attempt.faults, self._context.job.retries, self._is_in_doubt
        )
        if decision.message and not isinstance(error, DatatransError):
            log.error("Unexpected error in the transfer of %s", self._attempt.label, exc_info=error)
        if decision.action is Action.WITHDRAW:
            return STOPPED
        if decision.action is Action.FAIL:
            return TaskOutcome(TaskState.FAILED, message=decision.message)
        if decision.action is Action.HAND_BACK:
            try:
                self._claim.release(STOPPED)
            except DatatransError as unwritten:
                decision = Decision(Action.POSTPONE, str(unwritten), 1)
        self._lease.requeue(decision)
        return TaskOutcome(TaskState.QUEUED, message=decision.message or "Handed back.")

    def _record(self, db: Db, outcome: TaskOutcome) -> None:
        if leases.record_outcome(db, self._attempt, outcome) and outcome.state is TaskState.COMPLETED:
            table = self._scope.request.target
            updated = (EventType.TABLE_UPDATED, f"{table.schema}.{table.name}")
            record_events(db, updated, (EventType.DATA_UPDATED, self._context.run.name))

    def _handle_unwritten_status(self, outcome: TaskOutcome, error: DatatransError) -> TaskOutcome:
        attempt = self._attempt
        if attempt.stop and not isinstance(error, PassingError):
            status = self._claim.find_status(outcome)
            advice = f"The status of {attempt.label} stays RUNNING; set it to {status} by hand. {error}"
            self._lease.finish(outcome, lambda db: runs.add_error(db, attempt.run_id, advice))
            return outcome
        notice = f"Its status is still to be written. {error}"
        self._store.write_with_retry(lambda db: run_tables.set_notice(db, self._scope.table_id, notice))
        self._lease.requeue(
            Decision(Action.RETRY, outcome.message, fault_policy.find_backoff(attempt.faults))
        )
        return TaskOutcome(TaskState.QUEUED, message=notice)
