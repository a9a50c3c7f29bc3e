"""Since when schedulers have been firing without a break. An instant from before that was missed."""

from datatrans.store import Store, processes
from datatrans.store.processes import Process
from datatrans.store.statements import read_clock


class Uptime:
    def __init__(self, store: Store, process: Process) -> None:
        """Uptime counts from now, so what is stored between here and the first round misses nothing."""
        self._store, self._process = store, process
        with store.read() as db:
            self._since = self._seen_at = read_clock(db)
        self._renewed_at = 0.0

    def renew(self, at: float) -> float:
        """Returns since when some scheduler has been up. Being frozen or cut off for a lease is a break."""
        lease = self._store.settings.lease
        if at - self._seen_at > lease:
            self._since, self._renewed_at = at, 0
        if abs(at - self._renewed_at) >= processes.UPTIME_RENEWAL:
            with self._store.write() as db:
                self._since = processes.renew_uptime(db, self._process, self._since, at, lease)
            self._renewed_at = at
        self._seen_at = at
        return self._since

    def end(self) -> None:
        with self._store.write() as db:
            processes.end_uptime(db, self._process)
