"""One worker process: wins leases, does their tasks, and keeps connections open between them."""

import logging
import threading
from contextlib import suppress
from dataclasses import replace

from datatrans.broker.task_queue import Queue
from datatrans.errors import DatatransError, PassingError, StoreUnavailableError, UsageError, name_some
from datatrans.model.states import FAILURES, TaskKind, TaskOutcome, TaskState
from datatrans.operations.runs.ending import abort_run
from datatrans.store import Db, Store
from datatrans.store.admission.admit import admit
from datatrans.store.admission.slot_holder import SlotHolder
from datatrans.store.processes import name_process
from datatrans.store.runs import leases, runs, slots
from datatrans.store.runs.leases import LeaseLostError
from datatrans.store.statements import unless_raced
from datatrans_workers.runtime.contexts import Contexts
from datatrans_workers.runtime.pool_status import PoolStatus
from datatrans_workers.tasks import fault_policy
from datatrans_workers.tasks.admission import enter
from datatrans_workers.tasks.fault_policy import Decision, Limits, Transition
from datatrans_workers.tasks.final import finish_run
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.link import complete_links
from datatrans_workers.tasks.login import diagnose, is_being_rotated
from datatrans_workers.tasks.prepare import prepare_run
from datatrans_workers.tasks.probe import probe_databases
from datatrans_workers.tasks.rescan import rescan_tables
from datatrans_workers.tasks.run_snapshot import is_holding_snapshot
from datatrans_workers.tasks.transfer.choice import run_transfer

log = logging.getLogger(__name__)
_RUN_TASKS = {
    TaskKind.PREPARE: prepare_run,
    TaskKind.LINK: complete_links,
    TaskKind.PROBE: probe_databases,
    TaskKind.RESCAN: rescan_tables,
    TaskKind.FINAL: finish_run,
}
_NOT_ADMITTED = TaskOutcome(TaskState.QUEUED, message="It waits for a connection's slots or hours.")


class TableFailedError(Exception):
    """This error marks the Celery task as failed, for Flower."""


class Worker:
    def __init__(self, store: Store, queue: Queue, owner: str | None, pool_status: PoolStatus) -> None:
        self._store, self._queue, self._owner, self._pool_status = store, queue, owner, pool_status
        self._name = name_process()
        self._slots = SlotHolder(store, "a worker")
        self._contexts = Contexts(store, self._slots)
        self._lease: Lease | None = None
        self._next: slots.TaskMessage | None = None
        self._working, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._renew_leases, name="lease", daemon=True).start()

    def serve(self, task_id: int) -> dict[str, int | str]:
        """Act on one message. The result is only for people to read in Flower."""
        with self._working:
            try:
                outcome, names = self._run_task(task_id)
                # A command's own workers have one run and no onlookers, so the queue would only add delay.
                # Where connections are short, the next task needs those that this process has.
                while self._next and (self._owner or self._holds_slots or self._is_short_of_connections()):
                    outcome, names = self._run_task(self._next.task_id)
                if not self._next and self._is_short_of_connections():
                    self._contexts.close_all()
                if self._next:
                    # A new run's snapshot is not to sit idle while its first table is at the back of the queue.
                    is_first = self._lease is not None and self._lease.attempt.kind is TaskKind.PREPARE
                    with suppress(PassingError):
                        self._queue.send([self._next], at_front=is_first)
            except StoreUnavailableError as error:
                # The worker is leaving. Its lease will run out.
                outcome, names = TaskOutcome(TaskState.QUEUED, message=str(error)), {}
            finally:
                self._lease = None
                self._contexts.leave()
                self._pool_status.write_holding(is_holding_snapshot())
        if outcome.state is TaskState.FAILED:
            raise TableFailedError(outcome.message)
        message = {"message": outcome.message} if outcome.message else {}
        return {**names, "state": outcome.state.value, "rows": outcome.rows, **message}

    def close(self) -> None:
        self._closed.set()
        self._pool_status.write_heartbeat(is_working=False)
        self._contexts.close_all()

    def _run_task(self, task_id: int) -> tuple[TaskOutcome, dict[str, str]]:
        """Returns the outcome, and for a transfer the names of its job and table."""
        store, self._next = self._store, None
        attempt = store.write_with_retry(
            lambda db: leases.win_lease(db, task_id, self._name, store.settings.lease),
            lambda: self._pool_status.is_draining,
        )
        if attempt is None:
            return TaskOutcome(TaskState.SKIPPED, message="Nothing to do: this message was a repeat."), {}
        self._lease = lease = Lease(store, attempt, self._pass_slot_on)
        try:
            if attempt.kind is not TaskKind.TRANSFER:
                return self._run_other_task(lease), {}
            try:
                context = self._contexts.open(lease)
            except UsageError as error:
                return self._refuse_job(lease, error), {}
            if not enter(lease, context, self._slots):
                return _NOT_ADMITTED, {}
            outcomes = run_transfer(lease, context, serves_run=attempt.owner == self._owner)
        except LeaseLostError:
            self._next = None
            log.warning("%s was taken over by another worker", attempt.label)
            return TaskOutcome(TaskState.WITHDRAWN, message="Taken over by another worker."), {}
        for table, outcome in outcomes.items():
            level = logging.ERROR if outcome.state in FAILURES else logging.INFO
            detail = outcome.message or f"{outcome.rows} rows"
            log.log(level, "%s %s: %s, %s", context.run.name, table, outcome.state, detail)
        names = {"job": context.run.name, "table": name_some(outcomes)}
        return replace(outcomes[attempt.label], rows=sum(each.rows for each in outcomes.values())), names

    def _run_other_task(self, lease: Lease) -> TaskOutcome:
        """A task that is not a transfer fails its whole run."""
        attempt, limits, context = lease.attempt, Limits(), None
        try:
            if attempt.kind is not TaskKind.PROBE:
                lease.check()
            if cause := fault_policy.describe_excess_deaths(attempt.deaths, limits.retries):
                raise DatatransError(cause)
            if attempt.kind is TaskKind.CALL:
                from datatrans_workers.tasks.call import call_function

                call_function(lease)
                return TaskOutcome(TaskState.COMPLETED)
            context = self._contexts.open(lease)
            if not enter(lease, context, self._slots):
                return _NOT_ADMITTED
            with lease.using(context.connections):
                _RUN_TASKS[attempt.kind](lease, context)
            return TaskOutcome(TaskState.COMPLETED)
        except LeaseLostError:
            raise
        except Exception as error:
            if context and (
                context.run.prepared
                or context.run.schedule
                or is_being_rotated(lease, context.run, error)
                or not fault_policy.is_refused_at_start(error, has_waited=attempt.waits > 0)
            ):
                limits = Limits.of(context.job)
                context.connections.rollback()
                error = diagnose(error, context.connections)
            self._contexts.close_all()
            return self._handle(lease, error, limits)

    def _handle(self, lease: Lease, error: Exception, limits: Limits) -> TaskOutcome:
        attempt, decision = lease.attempt, lease.decide(error, limits)
        outcome, message = decision.outcome, decision.message or ""
        if outcome.state is TaskState.QUEUED:
            lease.requeue(decision)
        elif outcome.state is TaskState.FAILED:
            is_expected = isinstance(error, DatatransError)
            log.error("Run %d: %s", attempt.run_id, message, exc_info=not is_expected)
            is_refusal = is_expected and attempt.kind is TaskKind.PREPARE
            lease.finish(outcome, lambda db: runs.fail_run(db, attempt.run_id, message, is_refusal))
        else:
            lease.finish(outcome)
        return outcome

    def _pass_slot_on(self, db: Db) -> None:
        """Give the slot that has just come free to the run's next task, without waiting for a scheduler."""
        self._next = None
        assert self._lease is not None
        attempt = self._lease.attempt
        context = self._contexts.current
        if (
            context
            and context.run.id == attempt.run_id
            and attempt.slot is not None
            and attempt.owner == self._owner
            and not self._pool_status.is_draining
        ):
            with unless_raced(db):
                self._next = next(iter(admit(db, context.run, [attempt.slot], attempt.id)), None)

    @property
    def _holds_slots(self) -> bool:
        return bool(self._contexts.current and self._contexts.current.needs)

    def _is_short_of_connections(self) -> bool:
        lease = self._lease
        return lease is not None and lease.read(lambda db: slots.is_limited(db, lease.attempt.run_id))

    def _refuse_job(self, lease: Lease, error: UsageError) -> TaskOutcome:
        attempt = lease.attempt
        message = f"Worker {self._name} cannot read the job, and may be too old. {error}"
        log.error("Run %d: %s", attempt.run_id, message)
        abort_run(self._store, attempt.run_id, message)
        is_untouched = not attempt.claimed and attempt.committing is None
        lease.requeue(Decision(Transition.HAND_BACK if is_untouched else Transition.POSTPONE, message, 5))
        return TaskOutcome(TaskState.FAILED, message=message)

    def _renew_leases(self) -> None:
        """Renew the lease while there is one, and close connections that are not being used."""
        pause = min(0.5, self._store.settings.lease / 6)
        while not self._closed.wait(pause):
            self._pool_status.write_heartbeat(is_working=self._working.locked())
            self._pool_status.write_holding(self._working.locked() or is_holding_snapshot())
            try:
                if lease := self._lease:
                    lease.renew(is_leaving=self._pool_status.is_past_drain)
                self._contexts.close_unused()
            except Exception:
                log.exception("The lease could not be renewed")
