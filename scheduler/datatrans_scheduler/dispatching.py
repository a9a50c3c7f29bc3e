"""Moves live runs along: polls, hands tasks to workers, takes them back from dead ones, and ends runs."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from datatrans.errors import DatatransError, PassingError
from datatrans.queue import Queue
from datatrans.states import Stop, TaskKind
from datatrans.store import Store, StoreUnavailableError, leases, links, runs, slots, tasks
from datatrans.store.runs import RunRecord
from datatrans_scheduler import ending
from datatrans_scheduler.polling import Poller
from datatrans_scheduler.pool import Pool

log = logging.getLogger(__name__)
_BUSY_PAUSE, _IDLE_PAUSE = 0.05, 0.25
_RECOVERY_PAUSE = 1
# A message counts as lost this long after it was sent: soon if the queue is empty, late if it may be in it.
_LOST_IF_EMPTY, _LOST_ANYWAY = 2, 60


class Dispatcher:
    def __init__(self, store: Store, queue: Queue, pool: Pool, owner: str | None, wake: Callable[[], None]):
        self._store, self._queue, self._pool, self._owner, self._wake = store, queue, pool, owner, wake
        self._pollers: dict[int, Poller] = {}
        self._recovered_at = 0.0
        self._in_touch_since = time.monotonic()

    def step(self) -> float:
        try:
            with self._store.read() as db:
                live = runs.list_served_runs(db, self._owner)
            nudges = []
            for run in live:
                try:
                    nudges += self._advance(run)
                except StoreUnavailableError:
                    raise
                except DatatransError as error:
                    log.warning("Run %d: %s", run.id, error)
            if live and time.monotonic() - self._recovered_at > _RECOVERY_PAUSE:
                self._recovered_at = time.monotonic()
                nudges += self._recover(live)
        except StoreUnavailableError:
            self._in_touch_since = time.monotonic()
            raise
        self._forget_ended({run.id for run in live})
        if nudges:
            self._queue.send(nudges)
        return _BUSY_PAUSE if live else _IDLE_PAUSE

    def close(self) -> None:
        self._forget_ended(set())
        self._queue.close()

    def _advance(self, run: RunRecord) -> list[slots.Nudge]:
        store = self._store
        if run.timeout and run.started_at and not run.stop and run.read_at > run.started_at + run.timeout:
            ending.time_out(store, run)
            return []
        if run.stop:
            kinds = list(TaskKind) if run.stop is Stop.ABORT else [TaskKind.TRANSFER, TaskKind.PREPARE]
            with store.write() as db:
                tasks.withdraw_unbegun(db, run.id, kinds)
        elif run.prepared and run.until and (run.next_poll_at or 0) <= run.read_at:
            self._start_poll(run)
        with store.read() as db:
            is_open = tasks.has_open_tasks(db, run.id)
            free = slots.find_free_slots(db, run.id, run.degree)
            needs_links = free and run.stop is not Stop.ABORT and links.list_links(db, run.id, due=True)
            can_send = free and is_open and slots.can_send(db, run.id)
        nudges = []
        if needs_links or can_send:
            # The loser of a race with another scheduler, or a worker, just leaves it to the next round.
            with suppress(sa.exc.IntegrityError), store.write() as db:
                if needs_links and not runs.lock_run(db, run.id).state.has_ended:
                    tasks.queue_steps(db, [run.id], TaskKind.LINK)
                filled = [slots.fill_slot(db, run.id, run.name, slot) for slot in free]
                nudges = [nudge for nudge in filled if nudge]
        elif not is_open:
            ending.end_if_over(store, run)
        return nudges

    def _start_poll(self, run: RunRecord) -> None:
        if run.id not in self._pollers:
            self._pollers[run.id] = Poller(self._store, run)
        self._pool.submit(run.id, partial(self._poll, self._pollers[run.id], run))

    def _poll(self, poller: Poller, run: RunRecord) -> None:
        poller.poll(run)
        self._wake()

    def _recover(self, live: list[RunRecord]) -> list[slots.Nudge]:
        store, owner = self._store, self._owner
        with store.read() as db:
            # After an outage, workers get one full lease period to show that they are still there.
            patient = time.monotonic() - self._in_touch_since < store.settings.lease
            expired = [] if patient else leases.list_expired(db, owner)
            lost = slots.list_unanswered(db, owner, _LOST_IF_EMPTY)
            with suppress(PassingError):
                if lost and self._queue.count_messages():
                    lost = slots.list_unanswered(db, owner, _LOST_ANYWAY)
            abandoned = slots.list_abandoned(db, [run.id for run in live if run.prepared])
        if expired or lost or abandoned:
            with store.write() as db:
                leases.expire_leases(db, expired)
                slots.mark_sent(db, lost)
                slots.send_abandoned(db, abandoned)
        if expired:
            log.warning("%d lease(s) ran out; other workers will take over", len(expired))
        return lost + abandoned

    def _forget_ended(self, live: set[int]) -> None:
        for run_id in self._pollers.keys() - live:
            if not self._pool.is_busy_with(run_id):
                self._pollers.pop(run_id).close()
