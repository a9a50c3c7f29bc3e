"""One attempt's hold on its task."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from datatrans.states import Stop, TaskState
from datatrans.store import Db, Store, StoreUnavailableError, leases
from datatrans.store.leases import Attempt, LeaseLostError

_LONGEST_BACKOFF = 30


class StoppedError(Exception):
    """The run was aborted, or this worker is leaving."""


class Lease:
    def __init__(self, store: Store, attempt: Attempt, after_finish: Callable[[Db], None]) -> None:
        self.store, self.attempt = store, attempt
        self.rows = self.bytes = 0
        self.is_aborted = attempt.stop is Stop.ABORT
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
        if self.is_aborted or self._is_leaving:
            raise StoppedError

    @contextmanager
    def interruptible(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Within the block, `interrupt` is called from another thread if the attempt is to stop."""
        self._interrupt = interrupt
        try:
            self.check()
            yield
        except Exception:
            # The error that an interruption causes is not the news.
            self.check()
            raise
        finally:
            with self._lock:
                self._interrupt = None
        self.check()

    def renew(self, is_leaving: bool) -> None:
        """Called regularly from another thread. During an outage of the store the work goes on."""
        self._is_leaving = is_leaving
        progress = {"rows": self.rows, "bytes": self.bytes} if self._interrupt else {}
        try:
            with suppress(StoreUnavailableError), self.store.write() as db:
                self.confirm(db, **progress)
        except LeaseLostError:
            self._is_lost = True
        with self._lock:
            if self._interrupt and (self._is_lost or self.is_aborted or is_leaving):
                self._interrupt()

    def confirm(self, db: Db, **columns: Any) -> None:
        """Raises LeaseLostError if another attempt has taken over."""
        if leases.renew_lease(db, self.attempt, self.store.settings.lease, **columns) is Stop.ABORT:
            self.is_aborted = True

    def note(self, **columns: Any) -> None:
        self.store.insist(lambda db: self.confirm(db, **columns))

    def requeue(self, delay: float, **columns: Any) -> None:
        self.store.insist(lambda db: leases.requeue_task(db, self.attempt, delay, **columns))

    def back_off(self, **columns: Any) -> None:
        """Count a fault, and let the next attempt come later with each."""
        faults = self.attempt.faults
        self.requeue(min(0.5 * 2 ** min(faults, 10), _LONGEST_BACKOFF), faults=faults + 1, **columns)

    def finish(self, state: TaskState, also: Callable[[Db], None] | None = None, **columns: Any) -> None:
        """End the task. `also` writes in the same transaction."""

        def write(db: Db) -> None:
            if also:
                # First, so that the run's row is locked before the task's, as everywhere else.
                also(db)
            if leases.finish_task(db, self.attempt, state, **columns) is None:
                self._after_finish(db)

        self.store.insist(write)
