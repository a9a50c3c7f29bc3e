"""This scheduler's part in the record of when schedulers were running."""

from datatrans.store import Store, schedules, shifts


class Shift:
    def __init__(self, store: Store, process_id: str) -> None:
        """It counts from now, so what is stored between here and the first round misses nothing."""
        self._store, self._process_id = store, process_id
        with store.read() as db:
            self._since = self._seen_at = schedules.read_clock(db)
        self._renewed_at = 0.0

    def attend(self, at: float) -> float:
        """Returns since when some scheduler has been there. Being frozen or cut off for a lease is a break."""
        if at - self._seen_at > self._store.settings.lease:
            self._since, self._renewed_at = at, 0
        if abs(at - self._renewed_at) >= shifts.RENEWAL:
            with self._store.write() as db:
                self._since = shifts.renew_shift(db, self._process_id, self._since, at)
            self._renewed_at = at
        self._seen_at = at
        return self._since

    def end(self) -> None:
        with self._store.write() as db:
            shifts.end_shift(db, self._process_id)
