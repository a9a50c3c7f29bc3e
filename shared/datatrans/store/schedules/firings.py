"""Writes the result of evaluation: firings, their runs, and each schedule's new state. In bulk, for thousands at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from datatrans.model.schedule_states import FiringCause
from datatrans.model.states import RunState
from datatrans.schedules.evaluation import Evaluator, Firing
from datatrans.store.runs import runs
from datatrans.store.runs.records import NewRun, RunDefinition
from datatrans.store.schedules import due, jobs
from datatrans.store.schedules.schedules import ScheduleRecord, find_schedule
from datatrans.store.schema.columns import now
from datatrans.store.schema.schedules import arrivals, firings, schedules
from datatrans.store.statements import Db, in_chunks, insert_many
from datatrans.triggers.timetable import NEVER

_STATE = ("evaluated_until", "next_at", "held", "last_run_ended_at", "recheck_below_running", "error")


class Evaluated(NamedTuple):
    record: ScheduleRecord
    evaluator: Evaluator


def fire_by_hand(db: Db, name: str, at: float) -> Firing:
    """It follows the overlap policy, works while paused, and leaves held events for the trigger."""
    (schedule,) = due.read_states(db, [find_schedule(db, name, lock=True)])
    evaluator = schedule.make_evaluator(at)
    evaluator.fire(at, FiringCause.HAND)
    record_firings(db, [Evaluated(schedule.record, evaluator)], at)
    return evaluator.firings[0]


def record_firings(db: Db, evaluated: Sequence[Evaluated], at: float) -> None:
    """The caller has locked these schedules."""
    active = [each for each in evaluated if each.evaluator.firings or each.evaluator.released]
    stored = jobs.find_run_definitions(db, {record.job for record, _ in active if record.job})
    released: dict[RunDefinition, list[int]] = defaultdict(list)
    new = {}
    for record, evaluator in active:
        definition = stored[record.job] if record.job else RunDefinition.of_function(record.function or "")
        # A waiting run gets the job as it is now, since a firing for its new logic may have been merged into it.
        for run in evaluator.released:
            released[definition] += [run.id] if run.id else []
        for firing in evaluator.firings:
            if firing.run and firing.run.is_new:
                state = RunState.WAITING if firing.run.is_waiting else RunState.RUNNING
                new[firing.run] = NewRun(definition, firing.run.date, record.name, state=state)
    for definition, run_ids in released.items():
        runs.start_waiting_runs(db, run_ids, definition, at)
    for run, run_id in zip(new, runs.create_runs(db, list(new.values()), at), strict=True):
        run.id = run_id
    _write_history(db, active)
    _write_states(db, evaluated)


def _write_history(db: Db, evaluated: Sequence[Evaluated]) -> None:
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
        for record, evaluator in evaluated
        for firing in evaluator.firings
    ]
    insert_many(db, firings, rows, recorded_at=now())


def _write_states(db: Db, evaluated: Sequence[Evaluated]) -> None:
    alike = defaultdict(list)
    for record, evaluator in evaluated:
        next_at = None if record.paused or (found := evaluator.next_at) == NEVER else found
        state = (
            evaluator.evaluated_until,
            next_at,
            evaluator.held.dump(),
            evaluator.origin.last_run_ended_at,
            evaluator.recheck_below_running,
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
    for taken in in_chunks([arrival.id for _, evaluator in evaluated for arrival in evaluator.taken]):
        db.execute(arrivals.delete().where(arrivals.c.id.in_(taken)))


def prune_firings(db: Db, age: float, limit: int = 5000) -> int:
    old = sa.select(firings.c.id).where(firings.c.recorded_at < now() - age).limit(limit)
    return db.execute(
        firings.delete().where(firings.c.id.in_(old.with_for_update(skip_locked=True)))
    ).rowcount
