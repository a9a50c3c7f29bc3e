"""One worker process: wins leases, does their tasks, and keeps connections open between them."""

import logging
import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from datatrans.broker.task_queue import Queue
from datatrans.errors import DatatransError, PassingError
from datatrans.model.states import STOPPED, TaskKind, TaskOutcome, TaskState
from datatrans.store import Db, Store
from datatrans.store.processes import name_process
from datatrans.store.runs import leases, runs, slots
from datatrans.store.runs.leases import Attempt, LeaseLostError
from datatrans_workers.runtime.pool_status import PoolStatus
from datatrans_workers.tasks import fault_policy
from datatrans_workers.tasks.fault_policy import Action
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.link import complete_links
from datatrans_workers.tasks.prepare import prepare_run
from datatrans_workers.tasks.run_context import RunContext
from datatrans_workers.tasks.transfer import Transfer

log = logging.getLogger(__name__)
_MAX_CONTEXTS = 4
_IDLE_SECONDS = 20


class TableFailedError(Exception):
    """This error marks the Celery task as failed, for Flower."""


class Worker:
    def __init__(self, store: Store, queue: Queue, owner: str | None, pool_status: PoolStatus) -> None:
        self._store, self._queue, self._owner, self._pool_status = store, queue, owner, pool_status
        self._name = name_process()
        self._contexts: dict[int, RunContext] = {}
        self._lease: Lease | None = None
        self._next: slots.TaskMessage | None = None
        self._working, self._closed = threading.Lock(), threading.Event()
        self._idle_since = time.monotonic()
        threading.Thread(target=self._renew_leases, name="lease", daemon=True).start()

    def serve(self, task_id: int) -> dict[str, int | str]:
        """Act on one message. The result is only for people to read in Flower."""
        with self._working:
            try:
                outcome, names = self._run_task(task_id)
                # A command's own workers have one run and no onlookers, so the queue would only add delay.
                while self._owner and self._next:
                    outcome, names = self._run_task(self._next.task_id)
                if self._next:
                    with suppress(PassingError):
                        self._queue.send([self._next])
            finally:
                self._lease, self._idle_since = None, time.monotonic()
        if outcome.state is TaskState.FAILED:
            raise TableFailedError(outcome.message)
        message = {"message": outcome.message} if outcome.message else {}
        return {**names, "state": outcome.state.value, "rows": outcome.rows, **message}

    def close(self) -> None:
        self._closed.set()
        self._pool_status.write_heartbeat(is_working=False)
        self._close_contexts()

    def _run_task(self, task_id: int) -> tuple[TaskOutcome, dict[str, str]]:
        """Returns the outcome, and for a transfer the names of its job and table."""
        store, self._next = self._store, None
        attempt = store.write_with_retry(
            lambda db: leases.win_lease(db, task_id, self._name, store.settings.lease)
        )
        if attempt is None:
            return TaskOutcome(TaskState.SKIPPED, message="Nothing to do: this message was a repeat."), {}
        self._lease = lease = Lease(store, attempt, self._pass_slot_on)
        try:
            if attempt.kind is not TaskKind.TRANSFER:
                return self._run_other_task(lease), {}
            context = self._open_context(attempt)
            outcome = Transfer(lease, context, serves_run=attempt.owner == self._owner).run()
        except LeaseLostError:
            self._next = None
            log.warning("%s was taken over by another worker", attempt.label)
            return TaskOutcome(TaskState.WITHDRAWN, message="Taken over by another worker."), {}
        log.info(
            "%s %s: %s, %s",
            context.run.name,
            attempt.label,
            outcome.state,
            outcome.message or f"{outcome.rows} rows",
        )
        return outcome, {"job": context.run.name, "table": attempt.label}

    def _run_other_task(self, lease: Lease) -> TaskOutcome:
        """A task that is not a transfer fails its whole run."""
        attempt, retries = lease.attempt, 0
        try:
            lease.check()
            if cause := fault_policy.describe_excess_deaths(attempt.deaths, retries):
                raise DatatransError(cause)
            if attempt.kind is TaskKind.CALL:
                from datatrans_workers.tasks.call import call_function

                call_function(lease)
                return TaskOutcome(TaskState.COMPLETED)
            context = self._open_context(attempt)
            # Someone who has just typed a command wants to hear at once that its connections are wrong.
            retries = context.job.retries if context.run.prepared or context.run.schedule else 0
            (prepare_run if attempt.kind is TaskKind.PREPARE else complete_links)(lease, context)
            return TaskOutcome(TaskState.COMPLETED)
        except LeaseLostError:
            raise
        except Exception as error:
            self._close_contexts()
            return self._handle(lease, error, retries)

    def _handle(self, lease: Lease, error: Exception, retries: int) -> TaskOutcome:
        attempt = lease.attempt
        decision = fault_policy.decide(error, attempt.faults, retries)
        if decision.action is Action.WITHDRAW:
            lease.finish(STOPPED)
            return STOPPED
        if decision.action is not Action.FAIL:
            lease.requeue(decision)
            return TaskOutcome(TaskState.QUEUED, message=decision.message)
        is_expected, message = isinstance(error, DatatransError), decision.message or ""
        log.error("Run %d: %s", attempt.run_id, message, exc_info=not is_expected)
        is_refusal = is_expected and attempt.kind is TaskKind.PREPARE
        failed = TaskOutcome(TaskState.FAILED, message=message)
        lease.finish(failed, lambda db: runs.fail_run(db, attempt.run_id, message, is_refusal))
        return failed

    def _pass_slot_on(self, db: Db) -> None:
        """Give the slot that has just come free to the run's next task, without waiting for a scheduler."""
        self._next = None
        assert self._lease is not None
        attempt = self._lease.attempt
        context = self._contexts.get(attempt.run_id)
        if (
            context
            and attempt.slot is not None
            and attempt.owner == self._owner
            and not self._pool_status.is_draining
        ):
            with suppress(sa.exc.IntegrityError), db.begin_nested():
                self._next = slots.fill_slot(db, attempt.run_id, context.run.name, attempt.slot)

    def _open_context(self, attempt: Attempt) -> RunContext:
        context = self._contexts.pop(attempt.run_id, None)
        if context is None or not context.run.prepared:
            if context:
                context.connections.close()
            context = self._store.write_with_retry(lambda db: RunContext(self._store, db, attempt.run_id))
        self._contexts[attempt.run_id] = context
        if len(self._contexts) > _MAX_CONTEXTS:
            self._contexts.pop(next(iter(self._contexts))).connections.close()
        return context

    def _close_contexts(self) -> None:
        while self._contexts:
            self._contexts.popitem()[1].connections.close()

    def _renew_leases(self) -> None:
        """Renew the lease while there is one, and close connections that are not being used."""
        pause = min(0.5, self._store.settings.lease / 6)
        while not self._closed.wait(pause):
            self._pool_status.write_heartbeat(is_working=self._working.locked())
            try:
                if lease := self._lease:
                    lease.renew(is_leaving=self._pool_status.is_past_drain)
                elif time.monotonic() - self._idle_since > _IDLE_SECONDS and self._working.acquire(False):
                    try:
                        self._close_contexts()
                    finally:
                        self._working.release()
            except Exception:
                log.exception("The lease could not be renewed")
