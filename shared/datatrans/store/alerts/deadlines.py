"""The deadlines of stored jobs and of runs, and how far a job's tables have got."""

from typing import NamedTuple

import sqlalchemy as sa

from datatrans.model.states import TaskState
from datatrans.store.runs.records import RECORDS, RunRecord
from datatrans.store.schema.runs import run_tables, runs, tasks
from datatrans.store.schema.schedules import jobs
from datatrans.store.statements import Db


class Watch(NamedTuple):
    """A deadline that is still to come: a stored job's, or with `run_id` that of one run."""

    job: str
    run_id: int | None
    deadline: str
    seen_at: float


_WATCHES = sa.union_all(
    sa.select(jobs.c.name, sa.null(), jobs.c.deadline, jobs.c.deadline_seen_at).where(
        jobs.c.deadline.is_not(None)
    ),
    sa.select(
        runs.c.name,
        runs.c.id,
        runs.c.deadline,
        sa.func.coalesce(runs.c.deadline_seen_at, runs.c.started_at, runs.c.created_at),
    ).where(sa.text("deadline IS NOT NULL AND NOT deadline_over")),
)


def list_watches(db: Db) -> list[Watch]:
    return [Watch(*row) for row in db.execute(_WATCHES)]


def mark_seen(db: Db, watch: Watch, at: float, is_over: bool) -> None:
    if watch.run_id is None:
        db.execute(jobs.update().where(jobs.c.key == watch.job.upper()).values(deadline_seen_at=at))
    else:
        db.execute(
            runs.update().where(runs.c.id == watch.run_id).values(deadline_seen_at=at, deadline_over=is_over)
        )


def list_runs_since(db: Db, job: str, since: float, until: float) -> list[RunRecord]:
    """Those that are live or were started in that time, the latest first. Retries are left out."""
    counts = sa.or_(runs.c.finished_at.is_(None), runs.c.created_at > since)
    found = RECORDS.where(runs.c.name == job, runs.c.retry_of.is_(None), counts, runs.c.created_at <= until)
    return [RunRecord(*row) for row in db.execute(found.order_by(runs.c.id.desc()).limit(1000))]


def list_loads(db: Db, run: RunRecord, since: float) -> dict[str, float]:
    """When each of the run's tables was last loaded or skipped by its job, or loaded whole by any, if that was after `since`."""
    own, loader = run_tables.alias("own"), run_tables.c
    is_whole = sa.and_(tasks.c.state == TaskState.COMPLETED, ~loader.is_partial)
    of_job = sa.and_(runs.c.name == run.name, tasks.c.state.in_((TaskState.COMPLETED, TaskState.SKIPPED)))
    found = sa.select(own.c.label, sa.func.max(tasks.c.finished_at)).where(
        own.c.run_id == run.id,
        tasks.c.target_key == own.c.target_key,
        tasks.c.label == own.c.label,
        tasks.c.finished_at > since,
        loader.id == tasks.c.run_table_id,
        runs.c.id == tasks.c.run_id,
        is_whole | of_job,
    )
    return dict(db.execute(found.group_by(own.c.label)).all())


def list_loaded_before(db: Db, run: RunRecord, day_began: float, catching_up: float) -> set[str]:
    """The tables that were never ready in this run, since an earlier run of the job had loaded them that day.

    A load within `catching_up` seconds of the day's start belongs to the day before, unless it was for the same date.
    """
    earlier = sa.select(runs.c.id).where(
        runs.c.name == run.name,
        runs.c.id < run.id,
        runs.c.created_at > day_began,
        sa.or_(
            runs.c.date == run.date, sa.and_(~runs.c.is_dated, runs.c.created_at > day_began + catching_up)
        ),
    )
    loaded = sa.select(run_tables.c.label).where(
        run_tables.c.run_id.in_(earlier), run_tables.c.completed_count + run_tables.c.skipped_count > 0
    )
    had = sa.select(tasks.c.label).where(tasks.c.run_id == run.id, tasks.c.run_table_id.is_not(None))
    return set(db.scalars(loaded)) - set(db.scalars(had))
