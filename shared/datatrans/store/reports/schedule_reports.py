"""Reads schedules for people."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from itertools import islice
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from datatrans.errors import UsageError
from datatrans.model.events import Topic
from datatrans.schedules.reports import FiringReport, ScheduleReport, TriggerReport, UpcomingFiring
from datatrans.store.schedules import due
from datatrans.store.schedules.schedules import RECORDS, ScheduleRecord, find_schedule
from datatrans.store.schema.runs import runs
from datatrans.store.schema.schedules import arrivals, firings, jobs, schedules
from datatrans.store.statements import Db, Row, in_chunks, read_clock
from datatrans.triggers.serialization import load_trigger, write_trigger
from datatrans.triggers.timetable import NEVER, Origin, Timetable, is_met
from datatrans.triggers.trigger import Composite, Cron, Event, FixedDelay, Trigger, list_topics

_EFFORT = 5000
FIRINGS = sa.select(firings, runs.c.state, runs.c.error).outerjoin_from(
    firings, runs, runs.c.id == firings.c.run_id
)
_HISTORY = (
    FIRINGS.where(firings.c.schedule_id == sa.bindparam("schedule"))
    .order_by(firings.c.id.desc())
    .limit(sa.bindparam("limit"))
)


def report_schedules(
    db: Db, name: str | None = None, *, limit: int = 100, offset: int = 0, instants: int = 1, history: int = 1
) -> list[ScheduleReport]:
    """The schedule of this name, or a page of all by name, each with so many next instants and past firings."""
    if name is None:
        page = RECORDS.order_by(schedules.c.key).limit(limit).offset(offset)
        records = [ScheduleRecord(*row) for row in db.execute(page)]
    else:
        records = [find_schedule(db, name)]
    at, reports = read_clock(db), []
    for chunk in in_chunks(records):
        named = sa.select(jobs.c.key, jobs.c.name).where(jobs.c.key.in_({record.job for record in chunk}))
        job_names = {row.key: row.name for row in db.execute(named)}
        unevaluated = _find_unevaluated(db, [record.id for record in chunk])
        for schedule in due.read_states(db, chunk):
            record = schedule.record
            report = _report(
                schedule, job_names.get(record.job), unevaluated.get(record.id, {}), at, instants
            )
            past = _list_firings(db, record.id, history, ZoneInfo(report.timezone)) if history else ()
            reports.append(replace(report, history=past))
    return reports


def count_schedules(db: Db) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(schedules)) or 0


def list_upcoming(db: Db, limit: int) -> list[UpcomingFiring]:
    """The schedules that a time will fire next, one firing each, straight from an index."""
    soonest = sa.select(schedules.c.name, schedules.c.next_at).where(
        schedules.c.next_at.is_not(None), schedules.c.error.is_(None)
    )
    found = db.execute(soonest.order_by(schedules.c.next_at).limit(limit))
    return [UpcomingFiring(name, datetime.fromtimestamp(at, UTC)) for name, at in found]


def _find_unevaluated(db: Db, ids: list[int]) -> dict[int, dict[Topic, float]]:
    """Events that no scheduler has looked at yet. To a reader they are as good as held."""
    topic = (arrivals.c.schedule_id, arrivals.c.type, arrivals.c.subject)
    first = sa.select(*topic, sa.func.min(arrivals.c.at)).where(arrivals.c.schedule_id.in_(ids))
    found: dict[int, dict[Topic, float]] = {}
    for schedule_id, kind, subject, at in db.execute(first.group_by(*topic)):
        found.setdefault(schedule_id, {})[Topic(kind, subject)] = at
    return found


def _report(
    schedule: due.ScheduleState, job: str | None, unevaluated: dict[Topic, float], at: float, instants: int
) -> ScheduleReport:
    record = schedule.record
    bare = ScheduleReport(
        record.name,
        job,
        record.function,
        record.paused,
        record.error,
        record.policy,
        schedule.running,
        len(schedule.waiting),
    )
    try:
        trigger = load_trigger(record.trigger)
    except UsageError as error:
        return replace(bare, error=str(error))
    zone = ZoneInfo(next((part.timezone for part in trigger.walk() if isinstance(part, Cron)), "UTC"))
    unevaluated = {
        topic: min(times)
        for topic in list_topics(trigger)
        if (times := [at for happened, at in unevaluated.items() if topic.matches(happened)])
    }
    held, origin = {**unevaluated, **record.read_held()}, record.origin
    start = max(at, record.evaluated_until)
    coming = () if record.paused else _iterate(Timetable(trigger, origin, list_topics(trigger)), start)
    fires_at = record.next_at or NEVER
    if unevaluated and not record.paused:
        latest = max(record.evaluated_until, *unevaluated.values())
        timed = Timetable(trigger, origin, held).find_next(latest, effort=_EFFORT)
        fires_at = min(fires_at, latest if is_met(trigger, held) else timed)
    return replace(
        bare,
        timezone=zone.key,
        trigger=_report_trigger(trigger, origin, held, start, zone),
        awaited=tuple(dict.fromkeys(map(str, list_awaited(trigger, held)))),
        fires_at=None if record.error else _to_local(fires_at, zone),
        next_instants=tuple(datetime.fromtimestamp(i, zone) for i in islice(coming, instants)),
    )


def _iterate(timetable: Timetable, after: float) -> Iterator[float]:
    """A fixed delay's instant is the last that can be known: the next depends on how long that run takes."""
    delays = [part for part in timetable.trigger.walk() if isinstance(part, FixedDelay)]
    while (after := timetable.find_next(after, effort=_EFFORT)) != NEVER:
        yield after
        if delays:
            timetable = replace(timetable, origin=replace(timetable.origin, last_run_ended_at=NEVER))


def _report_trigger(
    trigger: Trigger, origin: Origin, held: Mapping[Topic, float], after: float, zone: ZoneInfo
) -> TriggerReport:
    if isinstance(trigger, Composite):
        parts = tuple(_report_trigger(part, origin, held, after, zone) for part in trigger.parts)
        return TriggerReport(trigger.key, str(trigger), is_met(trigger, held), parts=parts)
    if isinstance(trigger, Event):
        since = _to_local(held.get(trigger.topic, NEVER), zone)
        return TriggerReport("event", str(trigger), since is not None, held_since=since)
    own_zone = ZoneInfo(trigger.timezone) if isinstance(trigger, Cron) else zone
    next_at = _to_local(Timetable(trigger, origin, ()).find_next(after), own_zone)
    return TriggerReport(next(iter(write_trigger(trigger))), str(trigger), False, next_at=next_at)


def list_awaited(trigger: Trigger, held: Mapping[Topic, float]) -> list[Topic]:
    if is_met(trigger, held):
        return []
    if isinstance(trigger, Composite):
        return [topic for part in trigger.parts for topic in list_awaited(part, held)]
    return [trigger.topic] if isinstance(trigger, Event) else []


def _list_firings(db: Db, schedule_id: int, limit: int, zone: ZoneInfo) -> tuple[FiringReport, ...]:
    return tuple(
        to_firing(row, zone) for row in db.execute(_HISTORY, {"schedule": schedule_id, "limit": limit})
    )


def to_firing(row: Row, zone: tzinfo) -> FiringReport:
    return FiringReport(
        instant=datetime.fromtimestamp(row.instant, zone),
        recorded_at=datetime.fromtimestamp(row.recorded_at, zone),
        cause=row.cause,
        outcome=row.outcome,
        reason=row.reason,
        events=tuple(row.events or ()),
        run_id=row.run_id,
        run_state=row.state,
        run_error=row.error,
    )


def list_schedules_of(db: Db, job: str) -> list[str]:
    """The names of the schedules that start a stored job."""
    found = sa.select(schedules.c.name).where(schedules.c.job == job.upper())
    return list(db.scalars(found.order_by(schedules.c.key)))


def _to_local(instant: float, zone: ZoneInfo) -> datetime | None:
    return None if instant == NEVER else datetime.fromtimestamp(instant, zone)
