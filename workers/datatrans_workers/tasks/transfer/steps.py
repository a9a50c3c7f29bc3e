"""One attempt at one table, or at a batch of small ones. docs/guarantees.md says why each step is where it is."""

import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TypeVar

from datatrans.actions import Method, Recovery
from datatrans.databases.loading import is_equal, load_tables
from datatrans.databases.protocol import Loaded, Transaction
from datatrans.databases.rules.checks import EXISTS
from datatrans.errors import (
    BusyError,
    CheckError,
    DatatransError,
    GuardError,
    OutageError,
    PassingError,
    SnapshotLostError,
    TiedError,
)
from datatrans.model.events import EventType
from datatrans.model.states import STOPPED, TaskOutcome, TaskState
from datatrans.store import Db
from datatrans.store.alerts import outbox
from datatrans.store.events import record_events
from datatrans.store.runs import leases, run_tables, runs
from datatrans.store.runs.leases import Ending, LeaseLostError
from datatrans.store.runs.unsettled import describe_unknown
from datatrans_workers.tasks import fault_policy
from datatrans_workers.tasks.fault_policy import Decision, Limits, RunStoppedError, Transition
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.login import diagnose, log_in
from datatrans_workers.tasks.run_context import RunContext
from datatrans_workers.tasks.run_snapshot import take_snapshot
from datatrans_workers.tasks.transfer.batch import gather_batch, pacing
from datatrans_workers.tasks.transfer.load_notes import note_commits, note_loads
from datatrans_workers.tasks.transfer.standby import wait_for_standby
from datatrans_workers.tasks.transfer.status_claim import claim_rows, find_status, release_rows
from datatrans_workers.tasks.transfer.transfer import Transfer

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_NEW_SNAPSHOTS = 3
_TAKEN = TaskOutcome(TaskState.WITHDRAWN, message="Someone else changed its status first.")
_SKIPPED = TaskOutcome(TaskState.SKIPPED, message=EXISTS)
_UNCHANGED = TaskOutcome(TaskState.SKIPPED, message="It has not changed since the snapshot that was lost.")


class TransferTask:
    _is_unit = False
    """Its tables are published as one. Otherwise several are a batch."""

    def __init__(self, lease: Lease, context: RunContext, lead: Transfer, serves_run: bool) -> None:
        """A worker that does not serve the run only settles the table, and hands it back."""
        self._lease, self._context, self._serves_run = lease, context, serves_run
        self._attempt, self._connections = lease.attempt, context.connections
        self._lead, self._transfers = lead, [lead]
        self._outcomes: dict[Transfer, TaskOutcome] = {}
        self._is_in_doubt = lease.attempt.committing is not None

    def run(self) -> dict[str, TaskOutcome]:
        """The five steps of docs/guarantees.md. Returns each table's outcome, which is QUEUED if it waits for another attempt."""
        try:
            with self._lease.using(self._connections):
                self._take_steps()
        except LeaseLostError:
            self._connections.rollback()
            raise
        except Exception as error:
            self._connections.rollback()
            if isinstance(error, TiedError) and not self._is_batch:
                raise
            self._handle(diagnose(error, self._connections))
        self._report()
        return {transfer.attempt.label: self._outcomes[transfer] for transfer in self._transfers}

    def _take_steps(self) -> None:
        self._take_over_with_lease()
        if self._list_open():
            self._claim_status_rows()
        if self._list_open():
            self._load_and_commit()

    @property
    def _is_batch(self) -> bool:
        return len(self._transfers) > 1 and not self._is_unit

    def _list_open(self) -> list[Transfer]:
        return [transfer for transfer in self._transfers if transfer not in self._outcomes]

    def _take_over_with_lease(self) -> None:
        """Step 1. The worker has won the lease. Settle what earlier attempts left, and see whether to go on."""
        attempt, retries = self._attempt, self._context.job.retries
        self._outcomes |= {
            each: outcome for each in self._transfers if (outcome := each.attempt.recorded_outcome)
        }
        if self._list_open() and any(each.attempt.attempt > 1 for each in self._transfers):
            self._settle_earlier_attempts()
        if not self._list_open():
            return
        if attempt.stop:
            raise RunStoppedError
        if not self._serves_run:
            raise fault_policy.WorkerLeavingError
        if attempt.faults > retries:
            raise DatatransError(attempt.message)
        if cause := fault_policy.describe_excess_deaths(attempt.deaths, retries):
            raise DatatransError(cause)

    def _claim_status_rows(self) -> None:
        """Step 2. The databases must be there first, so that an outage spends no READY row."""
        log_in(self._lease, self._connections)
        self._transfers = gather_batch(self._lease, self._context, self._lead)
        self._claim(self._transfers)

    def _claim(self, transfers: list[Transfer]) -> None:
        if (repository := self._connections.repository) and transfers:
            self._outcomes |= dict.fromkeys(claim_rows(self._lease, repository, transfers), _TAKEN)

    def _load_and_commit(self) -> None:
        """Steps 3 and 4."""
        lease, lead, connections = self._lease, self._lead, self._connections
        with lease.interruptible(connections.interrupt):
            if ancestor := lead.find_loaded_ancestor():
                message = f"Its rows arrived with {ancestor.placement.source}."
                self._outcomes[lead] = TaskOutcome(TaskState.SKIPPED, message=message)
                return
            lead.check_placement()
            wait_for_standby(lease, self._context)
        self._outlast_snapshots(lambda: self._load_in_snapshot(self._list_open()))

    def _outlast_snapshots(self, read: Callable[[], _Result]) -> _Result:
        """A lost snapshot is no fault of the table's, unless new ones are lost as quickly as they are taken."""
        lease, connections, losses = self._lease, self._connections, 0
        while True:
            try:
                return read()
            except SnapshotLostError as error:
                if losses == _NEW_SNAPSHOTS or self._is_batch:
                    raise
                loss, losses = error, losses + 1
            connections.rollback()
            with lease.interruptible(connections.interrupt):
                snapshot = take_snapshot(lease, connections.source, self._lead.snapshot, loss)
            for transfer in self._transfers:
                transfer.snapshot, transfer.counter.rows = snapshot, 0

    def _load_in_snapshot(self, transfers: list[Transfer]) -> None:
        """Step 3. The tables share the target's transaction."""
        lease, connections = self._lease, self._connections
        requests = [transfer.request for transfer in transfers]
        source, target, first = connections.source, connections.target, requests[0]
        # A table that the run has loaded in a snapshot since lost is compared first. Hooks belong to a load that writes.
        compares_anyway = first.action.method is Method.APPLY_CHANGES and not first.rules.has_hooks
        if first.is_catching_up and not (compares_anyway or self._is_unit):
            with lease.interruptible(connections.interrupt):
                if is_equal(first, source, target):
                    self._outcomes[self._lead] = _UNCHANGED
                    return
        progress = {transfer.request.target: transfer.counter for transfer in transfers}
        with target.transaction(requests) as transaction:
            with nullcontext() if self._is_unit else pacing(self._context, transfers) as on_locked:
                with lease.interruptible(connections.interrupt):
                    results = load_tables(requests, source, transaction, progress, on_locked)
                loads = self._confirm(dict(zip(transfers, results, strict=True)))
            if loads:
                self._commit(transaction, loads)

    def _confirm(self, results: Mapping[Transfer, Loaded]) -> dict[Transfer, Loaded]:
        """Step 4 begins. A load that has written nothing needs no clearance, and is noted with its outcome."""
        for transfer, loaded in results.items():
            is_same = loaded.changes and not (loaded.changes.written or loaded.followed)
            if loaded.skipped:
                self._outcomes[transfer] = TaskOutcome(TaskState.SKIPPED, message=loaded.skipped)
            elif transfer.is_catching_up and is_same and not self._is_unit:
                self._outcomes[transfer] = _UNCHANGED
        loads = {transfer: results[transfer] for transfer in self._list_open()}
        if written := {transfer: loaded for transfer, loaded in loads.items() if not loaded.is_idle}:
            self._lease.clear_to_commit(lambda db: note_loads(db, self._lease, self._context, written))
            self._is_in_doubt = True
        return loads

    def _commit(self, transaction: Transaction, loads: Mapping[Transfer, Loaded]) -> None:
        lease = self._lease
        with lease.interruptible_after(lease.store.settings.lease / 4, self._connections.target.interrupt):
            transaction.commit()
        for transfer, loaded in loads.items():
            transfer.committed = loaded
            self._outcomes[transfer] = TaskOutcome(TaskState.COMPLETED, loaded.rows, loaded.message)

    def _report(self) -> None:
        """Step 5. Record the outcomes with their events, then tell the repository, for as long as that takes."""
        lead, outcome = self._lead, self._outcomes[self._lead]
        if outcome.state is TaskState.QUEUED:
            return None
        if outcome is _UNCHANGED and lead.snapshot:
            return self._lease.finish_unchanged(lead.snapshot.as_of)
        if outcome.state is TaskState.UNKNOWN:
            return self._finish(is_unsettled=True)
        if not any(transfer.is_claimed for transfer in self._transfers):
            return self._finish(self._record)
        self._lease.write(self._record)
        try:
            self._release(self._outcomes)
        except DatatransError as error:
            return self._handle_unwritten_status(error)
        return self._finish()

    def _settle_earlier_attempts(self) -> None:
        """End their sessions, and find out whether one of them committed. That may decide the outcomes."""
        attempt, target, has_committed = self._attempt, self._connections.target, None
        transfers = self._list_open()
        # The others of a group have had no sessions, or their worker has closed them.
        worked = [each for each in transfers if each is self._lead or each.attempt.deaths]
        try:
            log_in(self._lease, self._connections, ["target"])
            for transfer in worked:
                target.end_attempts(transfer.request)
            has_committed = self._ask_target(
                [each for each in transfers if each.attempt.committing is not None]
            )
            for transfer in worked:
                target.clean_up(transfer.request)
        except DatatransError as error:
            # An attempt that was never cleared to commit cannot: there is nothing that must be known.
            if self._is_in_doubt or (isinstance(error, OutageError) and not attempt.stop):
                raise
            return
        if has_committed:
            for each in transfers:
                rows = each.attempt.committing
                self._outcomes[each] = _SKIPPED if rows is None else TaskOutcome(TaskState.COMPLETED, rows)
            return
        if has_committed is False:
            self._lease.record_rollback()
            self._is_in_doubt = False
        elif self._is_in_doubt and attempt.stop:
            # Only loading again would tell.
            unknown = TaskOutcome(TaskState.UNKNOWN, message=describe_unknown(attempt.run_id))
            self._outcomes |= dict.fromkeys(transfers, unknown)
            return
        try:
            log_in(self._lease, self._connections, ["source"])
            for transfer in worked:
                self._connections.source.end_attempts(transfer.request)
        except DatatransError as error:
            if isinstance(error, OutageError) and not attempt.stop:
                raise

    def _ask_target(self, cleared: list[Transfer]) -> bool | None:
        """They were cleared for one commit, so what the target shows of any of them holds for all."""
        for each in cleared:
            # An empty table looks the same either way.
            if (
                each.request.recovery is Recovery.ROW_COUNT
                and not each.attempt.committing
                and len(cleared) > 1
            ):
                continue
            rows, xid = each.attempt.committing or 0, each.attempt.commit_xid
            if (answer := self._connections.target.has_committed(each.request, rows, xid)) is not None:
                return answer
        return None

    def _release(self, outcomes: Mapping[Transfer, TaskOutcome]) -> None:
        if (repository := self._connections.repository) and any(transfer.is_claimed for transfer in outcomes):
            log_in(self._lease, self._connections, ["repository"])
            release_rows(self._lease, repository, outcomes)

    def _handle(self, error: Exception) -> None:
        decision = self._decide(error)
        if decision.outcome.state is TaskState.QUEUED:
            self._requeue(error, decision)
        else:
            self._end(error, decision)

    def _end(self, error: Exception, decision: Decision) -> None:
        self._outcomes |= dict.fromkeys(self._list_open(), self._to_outcome(error, decision))

    def _decide(self, error: Exception) -> Decision:
        if not isinstance(error, DatatransError | RunStoppedError | fault_policy.WorkerLeavingError):
            log.error("Unexpected error in the transfer of %s", self._attempt.label, exc_info=error)
        return self._lease.decide(error, Limits.of(self._context.job), self._is_in_doubt, self._is_batch)

    def _to_outcome(self, error: Exception, decision: Decision) -> TaskOutcome:
        outcome = replace(
            decision.outcome,
            failed_guard=isinstance(error, GuardError),
            failed_check=isinstance(error, GuardError | CheckError),
        )
        if outcome.state is TaskState.UNKNOWN:
            return replace(outcome, message=f"{describe_unknown(self._attempt.run_id)} {outcome.message}")
        return outcome

    def _requeue(
        self, error: Exception, decision: Decision, also: Callable[[Db], object] | None = None
    ) -> None:
        if decision.transition is Transition.HAND_BACK:
            try:
                self._release(dict.fromkeys(self._transfers, STOPPED))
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
        self._lease.requeue(decision, also)
        outcome = TaskOutcome(TaskState.QUEUED, message=decision.message or "Handed back.")
        self._outcomes = dict.fromkeys(self._transfers, outcome)

    def _finish(self, also: Callable[[Db], object] | None = None, is_unsettled: bool = False) -> None:
        endings = []
        for transfer in self._transfers:
            outcome, row = self._outcomes[transfer], transfer.status_row
            # A row whose table failed without claiming it still shows what the poll saw.
            seen = row.normalised if row and outcome.state is TaskState.FAILED else None
            status = find_status(outcome) if transfer.is_claimed else seen
            endings.append(Ending(transfer.attempt, outcome, None if is_unsettled else status))

        def write(db: Db) -> None:
            if also:
                also(db)
            for transfer, outcome in self._outcomes.items():
                if outcome.state is TaskState.FAILED:
                    table = transfer.table.placement.target
                    record_events(
                        db,
                        (EventType.TABLE_FAILED, f"{table.schema}.{table.name}"),
                        date=self._context.run.event_date,
                    )

        def alert(db: Db) -> None:
            for transfer, outcome in self._outcomes.items():
                outbox.note_transfer(db, self._context.run, transfer.attempt.label, outcome)

        self._lease.finish_all(endings, write, is_unsettled, alert)

    def _record(self, db: Db) -> None:
        """An earlier attempt may have recorded the outcomes already."""
        outcomes = {each: self._outcomes[each] for each in self._transfers if not each.attempt.outcome}
        if outcomes and leases.record_outcomes(
            db, [(each.attempt, outcome) for each, outcome in outcomes.items()]
        ):
            idle = {each: each.committed for each in outcomes if each.committed and each.committed.is_idle}
            note_loads(db, self._lease, self._context, idle)
            completed = [each for each, outcome in outcomes.items() if outcome.state is TaskState.COMPLETED]
            note_commits(db, self._context, completed)

    def _handle_unwritten_status(self, error: DatatransError) -> None:
        attempt, lease = self._attempt, self._lease
        if attempt.stop and not isinstance(error, PassingError):
            status = find_status(self._outcomes[self._lead]) or "its old status"
            refusal = f"The repository refuses {status} for {attempt.label}. {error}"
            self._finish(lambda db: runs.add_error(db, attempt.run_id, refusal), is_unsettled=True)
            return
        notice = f"Its status is still to be written. {error}"
        lease.write(lambda db: run_tables.set_notice(db, [each.table_id for each in self._transfers], notice))
        if isinstance(error, OutageError):
            lease.requeue(Decision(Transition.WAIT_FOR_DATABASE, outage=error))
        else:
            lease.requeue(Decision(Transition.RETRY, delay=fault_policy.find_backoff(attempt.faults)))
        self._outcomes = dict.fromkeys(self._transfers, TaskOutcome(TaskState.QUEUED, message=notice))
