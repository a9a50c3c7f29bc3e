"""One attempt's hold on its task, and the transitions that it makes."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from datatrans.errors import StoreUnavailableError
from datatrans.model.states import Stop, TaskOutcome
from datatrans.store import Db, Store
from datatrans.store.runs import leases
from datatrans.store.runs.leases import Attempt, LeaseLostError
from datatrans_workers.tasks.fault_policy import Action, Decision, RunStoppedError, WorkerLeavingError


class Lease:
    def __init__(self, store: Store, attempt: Attempt, after_finish: Callable[[Db], None]) -> None:
        self.store, self.attempt = store, attempt
        self.rows = self.bytes = 0
        self._seconds = store.settings.lease
        self._is_aborted = attempt.stop is Stop.ABORT
        self._after_finish = after_finish
        self._is_lost = self._is_leaving = False
        self._interrupt: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def advance(self, rows: int, size: int) -> None:
        with self._lock:
            self.rows += rows
            self.bytes += size
        self.check()

    def check(self) -> None:
        if self._is_lost:
            raise LeaseLostError
        if self._is_aborted:
            raise RunStoppedError
        if self._is_leaving:
            raise WorkerLeavingError

    @contextmanager
    def interruptible(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Within the block, `interrupt` is called from another thread if the attempt is to stop."""
        self._interrupt = interrupt
        try:
            self.check()
            yield
        except Exception:
            # An interruption causes an error, but is itself what the caller needs to know.
            self.check()
            raise
        finally:
            with self._lock:
                self._interrupt = None
        self.check()

    def renew(self, is_leaving: bool) -> None:
        """Another thread calls this regularly. During an outage of the store the work goes on."""
        self._is_leaving = is_leaving
        try:
            with suppress(StoreUnavailableError), self.store.write() as db:
                if self._interrupt:
                    self._heed(leases.record_progress(db, self.attempt, self._seconds, self.rows, self.bytes))
                else:
                    self._heed(leases.renew_lease(db, self.attempt, self._seconds))
        except LeaseLostError:
            self._is_lost = True
        with self._lock:
            if self._interrupt and (self._is_lost or self._is_aborted or is_leaving):
                self._interrupt()

    def confirm(self) -> None:
        """Raise LeaseLostError if another attempt has taken over."""
        self._heed(
            self.store.write_with_retry(lambda db: leases.renew_lease(db, self.attempt, self._seconds))
        )

    def record_claim(self) -> None:
        self._heed(
            self.store.write_with_retry(lambda db: leases.record_claim(db, self.attempt, self._seconds))
        )

    def clear_to_commit(self, rows: int, notes: list[str], also: Callable[[Db], None]) -> None:
        """The last point at which the attempt can be stopped. `also` writes in the same transaction."""

        def write(db: Db) -> None:
            self._heed(leases.clear_to_commit(db, self.attempt, self._seconds, rows, self.bytes, notes))
            self.check()
            also(db)

        self.store.write_with_retry(write)

    def record_rollback(self) -> None:
        self._heed(
            self.store.write_with_retry(lambda db: leases.record_rollback(db, self.attempt, self._seconds))
        )

    def requeue(self, decision: Decision) -> None:
        """Give up the lease and the slot, for another attempt."""

        def write(db: Db) -> None:
            if decision.action is Action.HAND_BACK:
                leases.hand_back_task(db, self.attempt)
            elif decision.action is Action.RETRY:
                leases.retry_task(db, self.attempt, decision.delay, decision.message)
            else:
                # At random, so that two tasks that are in each other's way do not meet again.
                leases.postpone_task(
                    db, self.attempt, decision.delay * random.uniform(0.1, 1), decision.message
                )

        self.store.write_with_retry(write)

    def finish(
        self,
        outcome: TaskOutcome,
        also: Callable[[Db], None] | None = None,
        written_status: str | None = None,
    ) -> None:
        """End the task. `also` writes in the same transaction."""

        def write(db: Db) -> None:
            if also:
                # First, so that the run's row is locked before the task's, as everywhere else.
                also(db)
            if leases.finish_task(db, self.attempt, outcome, written_status) is None:
                self._after_finish(db)

        self.store.write_with_retry(write)

    def _heed(self, stop: Stop | None) -> None:
        self._is_aborted |= stop is Stop.ABORT
