"""The loops that serve runs. A command starts them for its own run, and a Scheduler for all shared runs."""

from datatrans.broker.task_queue import open_queue
from datatrans.store import Store, processes
from datatrans.store.processes import Process, Role
from datatrans_scheduler.loop import Loop
from datatrans_scheduler.pool import Pool
from datatrans_scheduler.runs.dispatching import Dispatcher


class RunService:
    def __init__(self, store: Store, process: Process, pool: Pool) -> None:
        self._store, self._process = store, process
        owner = process.id if process.role is Role.COMMAND else None
        self._dispatcher = Dispatcher(store, open_queue(store.settings, owner), pool, owner, self.wake)
        self._dispatching = Loop("dispatching", self._dispatcher.step)
        self.loops = [Loop("heartbeat", self._send_heartbeats), self._dispatching]

    def start(self) -> None:
        for loop in self.loops:
            loop.start()

    def wake(self) -> None:
        """Look at the runs now, and not at the next round."""
        self._dispatching.wake()

    def stop(self) -> None:
        for loop in self.loops:
            loop.stop(wait=5)
        self._dispatcher.close()
        with self._store.write() as db:
            processes.deregister(db, self._process.id)

    def _send_heartbeats(self) -> float:
        lease = self._store.settings.lease
        with self._store.write() as db:
            processes.write_heartbeat(db, self._process, lease)
        return lease / 4
