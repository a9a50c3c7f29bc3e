"""Writes what judging came to: firings, their runs, and each schedule's new state. In bulk, for thousands at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from datatrans.scheduling.instants import NEVER
from datatrans.scheduling.judging import Firing, Judge
from datatrans.scheduling.states import Cause
from datatrans.states import RunState, TaskKind
from datatrans.store import due, jobs, tasks
from datatrans.store.bulk import insert_many
from datatrans.store.database import Db
from datatrans.store.runs import describe_function
from datatrans.store.schedule_schema import arrivals, firings, schedules
from datatrans.store.schedules import ScheduleRecord, dump_held, find_schedule, in_chunks
from datatrans.store.schema import now, runs

_STATE = ("judged_to", "next_at", "held", "rested_at", "wake_below", "error")
_BLANK_RUN = dict.fromkeys(("definition", "function", "until", "timeout"))
_Descriptions = dict[str, dict[str, Any]]
_Started = Iterator[tuple[ScheduleRecord, int]]


class Judged(NamedTuple):
    record: ScheduleRecord
    judge: Judge


def fire_by_hand(db: Db, name: str, at: float) -> Firing:
    """It follows the overlap policy, works while paused, and leaves held events for the trigger."""
    (standing,) = due.read_standings(db, [find_schedule(db, name, lock=True)])
    judge = standing.make_judge(at)
    judge.fire(at, Cause.HAND)
    record_firings(db, [Judged(standing.record, judge)], at)
    return judge.firings[0]


def record_firings(db: Db, judged: Sequence[Judged], at: float) -> None:
    """The caller has locked these schedules."""
    active = [each for each in judged if each.judge.firings or each.judge.released]
    stored = jobs.find_descriptions(db, {record.job for record, _ in active if record.job})
    descriptions = {
        record.name: {
            **_BLANK_RUN,
            **(stored[record.job] if record.job else describe_function(record.function or "")),
        }
        for record, _ in active
    }
    started = [*_release_runs(db, active, descriptions, at), *_insert_runs(db, active, descriptions, at)]
    tasks.queue_first_steps(
        db, {i: TaskKind.PREPARE if record.job else TaskKind.CALL for record, i in started}
    )
    _write_history(db, active)
    _write_states(db, judged)


def _release_runs(db: Db, judged: Sequence[Judged], descriptions: _Descriptions, at: float) -> _Started:
    """They get the job as it is now, since a firing for its new logic may have been merged into them."""
    by_work: dict[object, dict[int | None, ScheduleRecord]] = defaultdict(dict)
    for record, judge in judged:
        for run in judge.released:
            by_work[record.job, record.function][run.id] = record
    for records in by_work.values():
        description = descriptions[next(iter(records.values())).name]
        release = runs.update().where(runs.c.id.in_(records), runs.c.state == RunState.WAITING)
        release = release.values(**description, state=RunState.RUNNING, started_at=at)
        yield from [(records[run_id], run_id) for run_id in db.scalars(release.returning(runs.c.id))]


def _insert_runs(db: Db, judged: Sequence[Judged], descriptions: _Descriptions, at: float) -> _Started:
    new = {f.run: record for record, judge in judged for f in judge.firings if f.run and f.run.is_new}
    rows = [
        {
            **descriptions[record.name],
            "schedule": record.name,
            "state": RunState.WAITING if run.is_waiting else RunState.RUNNING,
            "created_at": at,
            "started_at": None if run.is_waiting else at,
        }
        for run, record in new.items()
    ]
    ids = defaultdict(list)
    # The rows come back in no promised order, but those of one schedule and state are alike.
    inserted = insert_many(db, runs, rows, returning=("id", "schedule", "state"))
    for run_id, name, state in sorted(inserted, reverse=True):
        ids[name, state is RunState.WAITING].append(run_id)
    for run, record in new.items():
        run.id = run_id = ids[record.name, run.is_waiting].pop()
        if not run.is_waiting:
            yield record, run_id


def _write_history(db: Db, judged: Sequence[Judged]) -> None:
    rows = [
        {
            "schedule_id": record.id,
            "instant": firing.instant,
            "cause": firing.cause,
            "event_id": firing.event_id,
            "outcome": firing.outcome,
            "reason": firing.reason,
            "run_id": firing.run and firing.run.id,
            "events": [str(topic) for topic in firing.events] or None,
        }
        for record, judge in judged
        for firing in judge.firings
    ]
    insert_many(db, firings, rows, recorded_at=now())


def _write_states(db: Db, judged: Sequence[Judged]) -> None:
    alike = defaultdict(list)
    for record, judge in judged:
        next_at = None if record.paused or (found := judge.next_at) == NEVER else found
        state = (
            judge.judged_to,
            next_at,
            dump_held(judge.held),
            judge.origin.rested_at,
            judge.wake_below,
            None,
        )
        alike[state].append(record.id)
    single = []
    for state, ids in alike.items():
        columns = dict(zip(_STATE, state, strict=True))
        if len(ids) > 10:
            db.execute(schedules.update().where(schedules.c.id.in_(ids)), columns)
        else:
            single += [{"schedule": schedule_id, **columns} for schedule_id in ids]
    if single:
        db.execute(schedules.update().where(schedules.c.id == sa.bindparam("schedule")), single)
    for taken in in_chunks([arrival.id for _, judge in judged for arrival in judge.taken]):
        db.execute(arrivals.delete().where(arrivals.c.id.in_(taken)))


def prune_firings(db: Db, age: float, most: int = 5000) -> int:
    old = sa.select(firings.c.id).where(firings.c.recorded_at < now() - age).limit(most)
    return db.execute(
        firings.delete().where(firings.c.id.in_(old.with_for_update(skip_locked=True)))
    ).rowcount
