"""Fires the schedules that are due. Any number of schedulers do this at once, each with the rows that it locks."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from datatrans.errors import DatatransError
from datatrans.redaction import describe_error
from datatrans.schedules.evaluation import Arrival, Evaluator
from datatrans.store import Db, Store
from datatrans.store.schedules import due, firings, schedules
from datatrans.store.schedules.due import ScheduleState
from datatrans.store.schedules.firings import Evaluated
from datatrans_scheduler.schedules.uptime import Uptime

log = logging.getLogger(__name__)
_BUSY_PAUSE, _IDLE_PAUSE = 0.05, 0.5
# One firing often leads to another, so the next rounds come quickly for this long.
_ALERT_SECONDS = 2
# These keep a transaction short: the store ends one that is silent for most of a lease.
_MAX_SCHEDULES, _MAX_INSTANTS = 500, 2500
_BROKEN_PAUSE = 60
_MAX_LOGGED = 20


class FiringClock(NamedTuple):
    at: float
    events_known_until: float
    """The stream's events are in the store up to this time."""
    up_since: float
    """Instants before this were missed."""


class FiringService:
    def __init__(
        self, store: Store, uptime: Uptime, measure_lag: Callable[[], float], wake: Callable[[], None]
    ):
        """`measure_lag` gives the seconds by which the stream's reader is behind. `wake` tells of new runs."""
        self._store, self._uptime, self._measure_lag, self._wake = store, uptime, measure_lag, wake
        self._alert_until = 0.0

    def step(self) -> float:
        """One round. Returns the seconds until the next."""
        with self._store.read() as db:
            next_due = due.read_next_due(db)
        clock = FiringClock(
            next_due.now, next_due.now - self._measure_lag(), self._uptime.renew(next_due.now)
        )
        ahead = _IDLE_PAUSE if next_due.next_at is None else next_due.next_at - next_due.now
        if ahead > 0 and not next_due.has_arrivals and not next_due.has_ends:
            is_alert = next_due.awaits_ends or next_due.now < self._alert_until
            return min(ahead, _BUSY_PAUSE if is_alert else _IDLE_PAUSE)
        if fire_due(self._store, clock):
            self._alert_until = next_due.now + _ALERT_SECONDS
            self._wake()
            return 0
        # What is due is in another scheduler's hands, or waits for the stream.
        return _BUSY_PAUSE


def fire_due(store: Store, clock: FiringClock) -> bool:
    """One transaction: lock what is due, evaluate it, and record its firings with their runs. False if nothing moved."""
    with store.write() as db:
        records = due.lock_due(db, clock.at, clock.events_known_until, _MAX_SCHEDULES)
        if not records:
            return False
        states = due.read_states(db, records)
        clock = clock._replace(
            events_known_until=min(clock.events_known_until, due.read_arrivals(db, states, clock.at))
        )
        evaluated = []
        for schedule in states:
            try:
                evaluated.append(
                    Evaluated(schedule.record, _evaluate(schedule, clock, _MAX_INSTANTS // len(records)))
                )
            except Exception as error:
                _mark_broken(db, schedule.record, error, clock)
        evaluated = _record(db, evaluated, clock)
    _log_firings(evaluated)
    return any(
        j.taken or j.released or (j.evaluated_until, j.origin) != (r.evaluated_until, r.origin)
        for r, j in evaluated
    )


def _evaluate(schedule: ScheduleState, clock: FiringClock, limit: int) -> Evaluator:
    record, evaluator = schedule.record, schedule.make_evaluator(clock.at)
    relevant: list[Arrival] = []
    for arrival in schedule.arrivals:
        (evaluator.taken if record.paused or arrival.at < record.listening_since else relevant).append(
            arrival
        )
    if not record.paused:
        evaluator.advance(
            relevant, clock.events_known_until if record.mixed else clock.at, clock.up_since, limit
        )
    return evaluator


def _record(db: Db, evaluated: list[Evaluated], clock: FiringClock) -> list[Evaluated]:
    """If the store refuses the batch, halve it until the schedule at fault is alone."""
    try:
        with db.begin_nested():
            firings.record_firings(db, evaluated, clock.at)
        return evaluated
    except Exception as error:
        if isinstance(error, sa.exc.OperationalError) or db.invalidated or not evaluated:
            raise
        if len(evaluated) == 1:
            _mark_broken(db, evaluated[0].record, getattr(error, "orig", None) or error, clock)
            return []
    half = len(evaluated) // 2
    return _record(db, evaluated[:half], clock) + _record(db, evaluated[half:], clock)


def _mark_broken(db: Db, record: schedules.ScheduleRecord, error: BaseException, clock: FiringClock) -> None:
    message = describe_error(error)
    is_expected = isinstance(error, DatatransError)
    log.error(
        "Schedule %s is broken, and will be tried again in %ds: %s",
        record.name,
        _BROKEN_PAUSE,
        message,
        exc_info=not is_expected,
    )
    schedules.mark_broken(db, record.id, message, clock.at + _BROKEN_PAUSE)


def _log_firings(evaluated: list[Evaluated]) -> None:
    fired = [(record.name, firing) for record, evaluator in evaluated for firing in evaluator.firings]
    if len(fired) > _MAX_LOGGED:
        tally = Counter(firing.outcome for _, firing in fired)
        log.info("%d firings: %s", len(fired), ", ".join(f"{n} {outcome}" for outcome, n in tally.items()))
        return
    for name, firing in fired:
        run = f", run {firing.run.id}" if firing.run else ""
        reason = f" {firing.reason}" if firing.reason else ""
        log.info("Schedule %s, by %s: %s%s.%s", name, firing.cause, firing.outcome, run, reason)
