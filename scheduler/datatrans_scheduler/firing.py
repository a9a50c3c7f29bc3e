"""Fires the schedules that are due. Any number of schedulers do this at once, each with the rows that it locks."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from datatrans.errors import DatatransError
from datatrans.redaction import describe_error
from datatrans.scheduling.judging import Arrival, Judge
from datatrans.store import Db, Store, due, firings, schedules
from datatrans.store.due import Standing
from datatrans.store.firings import Judged
from datatrans_scheduler.shift import Shift

log = logging.getLogger(__name__)
_BUSY_PAUSE, _IDLE_PAUSE = 0.05, 0.5
# One firing often leads to another, so the next rounds come quickly for this long.
_ALERT_SECONDS = 2
# These keep a transaction short: the store ends one that is silent for most of a lease.
_MOST_SCHEDULES, _MOST_INSTANTS = 500, 2500
_BROKEN_PAUSE = 60
_MOST_LOGGED = 20


class Moment(NamedTuple):
    at: float
    heard_to: float
    """The stream's events are in the store up to this time."""
    attended_since: float
    """Instants before this were missed."""


class Firer:
    def __init__(
        self, store: Store, shift: Shift, measure_lag: Callable[[], float], wake: Callable[[], None]
    ):
        """`measure_lag` gives the seconds by which the stream's reader is behind. `wake` tells of new runs."""
        self._store, self._shift, self._measure_lag, self._wake = store, shift, measure_lag, wake
        self._alert_until = 0.0

    def step(self) -> float:
        """One round. Returns the seconds until the next."""
        with self._store.read() as db:
            outlook = due.read_outlook(db)
        moment = Moment(outlook.now, outlook.now - self._measure_lag(), self._shift.attend(outlook.now))
        ahead = _IDLE_PAUSE if outlook.next_at is None else outlook.next_at - outlook.now
        if ahead > 0 and not outlook.has_arrivals and not outlook.has_ends:
            is_alert = outlook.awaits_ends or outlook.now < self._alert_until
            return min(ahead, _BUSY_PAUSE if is_alert else _IDLE_PAUSE)
        if fire_due(self._store, moment):
            self._alert_until = outlook.now + _ALERT_SECONDS
            self._wake()
            return 0
        # What is due is in another scheduler's hands, or waits for the stream.
        return _BUSY_PAUSE


def fire_due(store: Store, moment: Moment) -> bool:
    """One transaction: lock what is due, judge it, and record its firings with their runs. False if nothing moved."""
    with store.write() as db:
        records = due.lock_due(db, moment.at, moment.heard_to, _MOST_SCHEDULES)
        if not records:
            return False
        standings = due.read_standings(db, records)
        moment = moment._replace(heard_to=min(moment.heard_to, due.read_arrivals(db, standings, moment.at)))
        judged = []
        for standing in standings:
            try:
                judged.append(
                    Judged(standing.record, _judge(standing, moment, _MOST_INSTANTS // len(records)))
                )
            except Exception as error:
                _set_aside(db, standing.record, error, moment)
        judged = _record(db, judged, moment)
    _tell(judged)
    return any(j.taken or j.released or (j.judged_to, j.origin) != (r.judged_to, r.origin) for r, j in judged)


def _judge(standing: Standing, moment: Moment, most: int) -> Judge:
    record, judge = standing.record, standing.make_judge(moment.at)
    heard: list[Arrival] = []
    for arrival in standing.arrivals:
        (judge.taken if record.paused or arrival.at < record.listening_since else heard).append(arrival)
    if not record.paused:
        judge.advance(heard, moment.heard_to if record.mixed else moment.at, moment.attended_since, most)
    return judge


def _record(db: Db, judged: list[Judged], moment: Moment) -> list[Judged]:
    """If the store refuses the batch, halve it until the schedule at fault is alone."""
    try:
        with db.begin_nested():
            firings.record_firings(db, judged, moment.at)
        return judged
    except Exception as error:
        if isinstance(error, sa.exc.OperationalError) or db.invalidated or not judged:
            raise
        if len(judged) == 1:
            _set_aside(db, judged[0].record, getattr(error, "orig", None) or error, moment)
            return []
    half = len(judged) // 2
    return _record(db, judged[:half], moment) + _record(db, judged[half:], moment)


def _set_aside(db: Db, record: schedules.ScheduleRecord, error: BaseException, moment: Moment) -> None:
    message = describe_error(error)
    is_expected = isinstance(error, DatatransError)
    log.error(
        "Schedule %s is set aside for %ds: %s", record.name, _BROKEN_PAUSE, message, exc_info=not is_expected
    )
    schedules.mark_broken(db, record.id, message, moment.at + _BROKEN_PAUSE)


def _tell(judged: list[Judged]) -> None:
    fired = [(record.name, firing) for record, judge in judged for firing in judge.firings]
    if len(fired) > _MOST_LOGGED:
        tally = Counter(firing.outcome for _, firing in fired)
        log.info("%d firings: %s", len(fired), ", ".join(f"{n} {outcome}" for outcome, n in tally.items()))
        return
    for name, firing in fired:
        run = f", run {firing.run.id}" if firing.run else ""
        reason = f" {firing.reason}" if firing.reason else ""
        log.info("Schedule %s, by %s: %s%s.%s", name, firing.cause, firing.outcome, run, reason)
