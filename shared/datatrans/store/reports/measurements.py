"""What the metrics read."""

from typing import NamedTuple

import sqlalchemy as sa

from datatrans.model.schedule_states import FiringOutcome
from datatrans.model.states import RunState, TaskState
from datatrans.store.schema.columns import now
from datatrans.store.schema.processes import processes
from datatrans.store.schema.runs import outages, runs, tasks
from datatrans.store.schema.schedules import firings
from datatrans.store.statements import Db


class End(NamedTuple):
    id: int
    state: TaskState
    rows: int
    bytes: int
    delay: float | None


def count_open_tasks(db: Db) -> tuple[int, int]:
    """Count the tasks that wait for a worker, and the tasks that have one."""
    live = sa.select(runs.c.id).where(runs.c.state == "running")
    states = sa.select(tasks.c.state, sa.func.count()).where(
        tasks.c.run_id.in_(live), tasks.c.finished_at.is_(None)
    )
    counts = dict(db.execute(states.group_by(tasks.c.state)).all())
    running = counts.pop(TaskState.RUNNING, 0)
    return sum(counts.values()), running


def count_alive(db: Db) -> dict[str, int]:
    roles = sa.select(processes.c.role, sa.func.count()).where(processes.c.alive_until > now())
    return dict(db.execute(roles.group_by(processes.c.role)).all())


def list_ends(db: Db, since: float) -> list[End]:
    recent = sa.select(runs.c.id).where(sa.or_(runs.c.finished_at.is_(None), runs.c.finished_at >= since))
    c = tasks.c
    ended = sa.select(c.id, c.state, c.rows, c.bytes, c.started_at - c.queued_at).where(
        c.run_id.in_(recent), c.finished_at >= since, c.run_table_id.is_not(None)
    )
    return [End(*row) for row in db.execute(ended)]


def list_lags(db: Db, since: float) -> list[tuple[int, float]]:
    lags = sa.select(firings.c.id, firings.c.recorded_at - firings.c.instant).where(
        firings.c.recorded_at >= since, firings.c.outcome != FiringOutcome.MISSED
    )
    return [(firing_id, max(lag, 0)) for firing_id, lag in db.execute(lags)]


def list_ended_runs(db: Db, since: float) -> list[tuple[int, RunState]]:
    return [
        (run_id, state)
        for run_id, state in db.execute(sa.select(runs.c.id, runs.c.state).where(runs.c.finished_at >= since))
    ]


def count_waiting_runs(db: Db) -> int:
    """The runs that wait for a database."""
    return db.scalar(sa.select(sa.func.count(outages.c.run_id.distinct()))) or 0
