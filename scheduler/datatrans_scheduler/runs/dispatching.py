"""Moves live runs along: polls, hands tasks to workers, takes them back from dead ones, and ends runs."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from datatrans.broker.task_queue import Queue
from datatrans.errors import DatatransError, PassingError, StoreUnavailableError, UsageError
from datatrans.model.limits import ConnectionLimits
from datatrans.model.states import Stop, TaskKind
from datatrans.operations.runs import ending
from datatrans.operations.slots import reclaim_slots
from datatrans.store import Db, Store, named_connections
from datatrans.store.admission import admit
from datatrans.store.admission.connection_slots import list_slots
from datatrans.store.admission.occupancy import find_closed
from datatrans.store.runs import leases, outages, run_status, runs, slots, tasks
from datatrans.store.runs.outages import Observer, Outage
from datatrans.store.runs.records import RunRecord
from datatrans.store.runs.run_status import RunStatus
from datatrans_scheduler.pool import Pool
from datatrans_scheduler.runs.password_files import PasswordFiles
from datatrans_scheduler.runs.polling import Poller

log = logging.getLogger(__name__)
_BUSY_PAUSE, _IDLE_PAUSE, _RECOVERY_PAUSE = 0.05, 0.25, 1
# A run's first second is all that a small job takes, so pauses count most there.
_YOUNG_SECONDS, _YOUNG_PAUSE = 1, 0.005
# With thousands of runs to end, a round stops after this long so that new ones are not kept waiting.
_MAX_ROUND_SECONDS = 0.5
# A message counts as lost this long after it was sent: soon if the queue is empty, late if it is only short.
_LOST_IF_EMPTY, _LOST_IF_SHORT = 2, 30


class Dispatcher:
    def __init__(self, store: Store, queue: Queue, pool: Pool, owner: str | None, wake: Callable[[], None]):
        self._store, self._queue, self._pool, self._owner, self._wake = store, queue, pool, owner, wake
        self._pollers: dict[int, Poller] = {}
        self._password_files = PasswordFiles(store)
        self._held_back: set[int] = set()
        self._limits: dict[str, ConnectionLimits] = {}
        self._recovered_at, self._last_served = 0.0, 0
        self._connected_since = time.monotonic()

    def step(self) -> float:
        """One round. Returns the seconds until the next."""
        try:
            with self._store.read() as db:
                is_live = run_status.has_live_runs(db, self._owner)
                has_new = is_live and admit.has_first_tasks(db, self._owner)
                statuses = run_status.list_run_statuses(db, self._owner) if is_live else []
                seen = outages.list_outages(db) if any(status.run.outage for status in statuses) else []
                named = [status.run for status in statuses if status.run.connections]
                self._held_back = admit.list_held_back(db, named) if named else set()
                self._limits = named_connections.read_limits(db) if named else {}
            self._forget_ended({status.run.id for status in statuses})
            if has_new:
                self._send(partial(admit.admit_first_tasks, owner=self._owner))
            is_done = self._advance_all(statuses, seen)
            if is_live and time.monotonic() - self._recovered_at > _RECOVERY_PAUSE:
                self._recovered_at = time.monotonic()
                self._recover([status.run.id for status in statuses if status.has_queued or status.run.until])
                if named:
                    self._pool.submit("password files", self._password_files.look)
        except StoreUnavailableError:
            self._connected_since = time.monotonic()
            raise
        is_young = self._owner and any(
            each.run.read_at - (each.run.started_at or 0) < _YOUNG_SECONDS for each in statuses
        )
        return _IDLE_PAUSE if not is_live else 0 if not is_done else _YOUNG_PAUSE if is_young else _BUSY_PAUSE

    def close(self) -> None:
        self._forget_ended(set())
        self._queue.close()

    def _advance_all(self, statuses: list[RunStatus], seen: list[Outage]) -> bool:
        deadline = time.monotonic() + _MAX_ROUND_SECONDS
        for status in sorted(
            statuses, key=lambda status: (status.run.id <= self._last_served, status.run.id)
        ):
            if time.monotonic() > deadline:
                return False
            self._last_served = status.run.id
            try:
                self._advance(status, [outage for outage in seen if outage.run_id == status.run.id])
            except StoreUnavailableError:
                raise
            except DatatransError as error:
                log.warning("Run %d: %s", status.run.id, error)
        return True

    def _advance(self, status: RunStatus, seen: list[Outage]) -> None:
        store, run = self._store, status.run
        if ending.enforce_limits(store, run, next(iter(seen), None)):
            return
        limits = (self._limits[key] for key in run.connection_keys if key in self._limits)
        if not run.stop and (closed := find_closed(limits, run.read_at)):
            ending.enforce_hours(store, run, closed)
        if run.stop and status.is_open:
            kinds = [
                TaskKind.TRANSFER,
                TaskKind.PREPARE,
                TaskKind.RESCAN,
                *([TaskKind.LINK, TaskKind.CALL, TaskKind.FINAL] if run.stop is Stop.ABORT else []),
            ]
            with store.write() as db:
                tasks.withdraw_unbegun(db, run.id, kinds)
        if not run.stop and run.prepared and run.until and (run.next_poll_at or 0) <= run.read_at:
            self._start_poll(run)
        if run.slot_limit and (run.slot_limit_until or 0) < run.read_at and not seen:
            with store.write() as db:
                slots.raise_slot_limit(db, run.id, store.settings.lease / 6)
        wanted = [TaskKind.PROBE] if self._needs_probe(status, seen) else []
        if status.has_due_links and run.stop is not Stop.ABORT and not run.error and not seen:
            wanted.append(TaskKind.LINK)
        if (
            run.rescan
            and run.until
            and run.rescanned_at
            and run.read_at > run.rescanned_at + run.rescan
            and not (run.stop or run.error or seen)
        ):
            # An idle run ends, however often it could look again.
            wanted += [TaskKind.RESCAN] if status.is_open or not ending.is_over(store, run) else []
        if status.has_room and (wanted or (status.has_queued and run.id not in self._held_back)):
            self._send(partial(self._fill_slots, run=run, wanted=wanted))
        elif not status.is_open:
            ending.end_if_over(store, run)

    def _needs_probe(self, status: RunStatus, seen: list[Outage]) -> bool:
        """While polls fail too, a probe would only add failed logins."""
        run = status.run
        relevant = [outage for outage in seen if outage.observer == Observer.WORKER or not run.stop]
        is_due = [
            outage.observer == Observer.WORKER and outage.retry_at <= run.read_at for outage in relevant
        ] == [True]
        return is_due and run.prepared and (status.is_open or not run.stop)

    def _fill_slots(self, db: Db, run: RunRecord, wanted: list[TaskKind]) -> list[slots.TaskMessage]:
        if (run := runs.lock_run(db, run.id)).state.has_ended:
            return []
        for kind in wanted:
            # Another scheduler's probe may have just failed.
            if kind is not TaskKind.PROBE or outages.is_probe_due(db, run.id):
                tasks.queue_run_tasks(db, {run.id: kind})
        return admit.admit(db, run, slots.find_free_slots(db, run.id, run.slots))

    def _send(self, choose: Callable[[Db], list[slots.TaskMessage]]) -> None:
        """The store first. What then fails to reach the broker is sent again, like any lost message."""
        try:
            with self._store.write() as db:
                messages = choose(db)
        except sa.exc.IntegrityError:
            # Another scheduler or a worker was quicker to a slot or a table.
            return
        try:
            self._queue.send(messages)
        except PassingError as error:
            log.warning("%s", error)

    def _start_poll(self, run: RunRecord) -> None:
        if self._pool.is_busy_with(run.id):
            return
        if run.id in self._pollers and self._pollers[run.id].revision != run.revision:
            self._pollers.pop(run.id).close()
        if run.id not in self._pollers:
            try:
                self._pollers[run.id] = Poller(self._store, run)
            except UsageError as error:
                ending.abort_run(
                    self._store, run.id, f"A scheduler cannot read the job, and may be too old. {error}"
                )
                return
        self._pool.submit(run.id, partial(self._poll, self._pollers[run.id], run))

    def _poll(self, poller: Poller, run: RunRecord) -> None:
        poller.poll(run)
        self._wake()

    def _recover(self, waiting_runs: list[int]) -> None:
        store, owner = self._store, self._owner
        with store.read() as db:
            # After an outage, workers get one full lease period to show that they are still there.
            in_grace_period = time.monotonic() - self._connected_since < store.settings.lease
            expired = [] if in_grace_period else leases.list_expired(db, owner)
            abandoned = slots.list_abandoned(db, waiting_runs) if waiting_runs else []
            unanswered = slots.count_unanswered(db, owner)
            has_expired_slots = not in_grace_period and any(slot.is_expired for slot in list_slots(db))
        if has_expired_slots:
            self._pool.submit("slots", partial(reclaim_slots, store))
        age = self._find_age_of_lost(unanswered) if unanswered else None

        def take_back(db: Db) -> list[slots.TaskMessage]:
            leases.expire_leases(db, expired)
            slots.send_abandoned(db, abandoned)
            return abandoned + (slots.send_again(db, owner, age) if age else [])

        if expired or abandoned or age:
            self._send(take_back)
        if expired:
            log.warning("%d lease(s) ran out; other workers will take over", len(expired))

    def _find_age_of_lost(self, unanswered: int) -> float | None:
        with suppress(PassingError):
            if (queued := self._queue.count_messages()) < unanswered:
                return _LOST_IF_SHORT if queued else _LOST_IF_EMPTY
        return None

    def _forget_ended(self, live: set[int]) -> None:
        for run_id in self._pollers.keys() - live:
            if not self._pool.is_busy_with(run_id):
                self._pollers.pop(run_id).close()
