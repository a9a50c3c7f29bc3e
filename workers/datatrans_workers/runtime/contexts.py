"""The runs whose connections a worker process keeps open between their tasks."""

import threading
import time
from contextlib import suppress

from datatrans.errors import StoreUnavailableError
from datatrans.store import Store
from datatrans.store.admission.slot_holder import SlotHolder
from datatrans.store.runs import slots
from datatrans.store.runs.records import RunRecord
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.run_context import RunContext

_MAX_IDLE = 4
_IDLE_SECONDS = 20


class Contexts:
    """The task in hand has `current` to itself. Another thread may close the idle ones."""

    def __init__(self, store: Store, slots: SlotHolder) -> None:
        self._store, self._slots, self._lock = store, slots, threading.Lock()
        self.current: RunContext | None = None
        self._idle: dict[int, tuple[RunContext, float]] = {}

    def open(self, lease: Lease) -> RunContext:
        attempt = lease.attempt
        self.put_back()
        with self._lock:
            earlier, _ = self._idle.pop(attempt.run_id, (None, 0))
        context = earlier
        if context is None or not context.run.prepared or context.run.revision != attempt.revision:
            try:
                context = lease.write(lambda db: RunContext(self._store, db, attempt.run_id, self._slots))
                # A table may turn READY much later, and should not be claimed on sessions that have died since.
                if not context.job.repository and (
                    predecessor := self._take_predecessor(context.run, earlier)
                ):
                    context.connections.take_sessions(predecessor.connections)
            finally:
                if earlier:
                    earlier.connections.close()
            if not earlier:
                # A server that is short of connections may need those for this run.
                self.close_unused(keep=_MAX_IDLE - 1)
        self.current = context
        return context

    def _take_predecessor(self, run: RunRecord, earlier: RunContext | None) -> RunContext | None:
        """The context in which the run was prepared, or that of the last date of the same backfill."""
        if earlier:
            return earlier if earlier.run.revision == run.revision else None
        with self._lock:
            for run_id, (other, _) in self._idle.items():
                if run.owner and (other.run.owner, other.run.digest) == (run.owner, run.digest):
                    return self._idle.pop(run_id)[0]
        return None

    def leave(self) -> None:
        """The worker has no further task in hand. Under `max_connections`, no session stays idle."""
        if self.current and self.current.needs:
            self.current.connections.close()
        self._slots.release_unused()
        self.put_back()

    def put_back(self) -> None:
        if self.current:
            with self._lock:
                self._idle[self.current.run.id], self.current = (self.current, time.monotonic()), None

    def close_unused(self, keep: int = _MAX_IDLE) -> None:
        """Close those whose run has ended or has had no task here for a while, and all if a server is full."""
        with self._lock:
            idle = dict(self._idle)
        kept = [run_id for run_id, (_, at) in idle.items() if time.monotonic() - at < _IDLE_SECONDS]
        if kept:
            with suppress(StoreUnavailableError), self._store.read() as db:
                allowed = slots.list_keeping_connections(db, kept)
                kept = [run_id for run_id in kept if run_id in allowed]
        self._close(idle.keys() - kept[-keep:])

    def close_all(self) -> None:
        self.put_back()
        self._close(set(self._idle))

    def _close(self, run_ids: set[int]) -> None:
        with self._lock:
            for run_id in run_ids & self._idle.keys():
                self._idle.pop(run_id)[0].connections.close()
