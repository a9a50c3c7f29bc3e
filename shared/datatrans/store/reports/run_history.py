"""Finds past runs, and compares each with those before it."""

import datetime
import statistics
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from datatrans.job import Until
from datatrans.model.states import RunState
from datatrans.store.runs.records import RECORDS, RunRecord
from datatrans.store.schema.runs import run_tables, runs
from datatrans.store.statements import Db

_USUAL_OF = 10
_SLOW_FACTOR, _SLOW_SECONDS = 1.5, 10


@dataclass(frozen=True)
class RunFilter:
    names: Collection[str] | None = None
    state: RunState | None = None
    before: float | None = None
    """Only runs that were created before this time pass."""
    id: int | None = None
    """This run passes whatever its name."""

    def to_conditions(self) -> list[sa.ColumnElement[bool]]:
        conditions: list[sa.ColumnElement[bool]] = []
        if self.names is not None:
            conditions.append(runs.c.name.in_(self.names) | (runs.c.id == (self.id or 0)))
        if self.state:
            conditions.append(runs.c.state == self.state)
        if self.before is not None:
            conditions.append(runs.c.created_at < self.before)
        return conditions


def list_run_names(db: Db) -> list[str]:
    return list(db.scalars(sa.select(runs.c.name).distinct()))


def find_last_prepared(db: Db, job: str) -> int | None:
    last: int | None = db.scalar(sa.select(sa.func.max(runs.c.id)).where(runs.c.name == job, runs.c.prepared))
    return last


def list_last_runs(db: Db, names: Collection[str]) -> list[RunRecord]:
    last = sa.select(sa.func.max(runs.c.id)).where(runs.c.name.in_(names)).group_by(runs.c.name)
    return read_runs(db, db.scalars(last).all())


def list_live_dates(db: Db, job: str) -> dict[datetime.date, int]:
    live = sa.select(runs.c.date, runs.c.id).where(
        runs.c.name == job, runs.c.is_dated, runs.c.finished_at.is_(None)
    )
    return dict(db.execute(live).all())


def count_runs(db: Db, wanted: RunFilter) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(runs).where(*wanted.to_conditions())) or 0


def list_runs(db: Db, wanted: RunFilter, limit: int, offset: int = 0) -> list[RunRecord]:
    """The latest first."""
    found = RECORDS.where(*wanted.to_conditions()).order_by(runs.c.id.desc()).limit(limit).offset(offset)
    return [RunRecord(*row) for row in db.execute(found)]


def read_runs(db: Db, run_ids: Collection[int]) -> list[RunRecord]:
    """Those that have not been pruned."""
    return [RunRecord(*row) for row in db.execute(RECORDS.where(runs.c.id.in_(run_ids)))]


_IS_EMPTY = sa.and_(
    runs.c.state == RunState.SUCCEEDED,
    runs.c.until.is_not(None),
    ~sa.exists().where(run_tables.c.run_id == runs.c.id, run_tables.c.finished_count > 0),
)
_EARLIER_DURATIONS = (
    sa.select(runs.c.finished_at - runs.c.started_at)
    .where(runs.c.name == sa.bindparam("name"), runs.c.id < sa.bindparam("run"))
    .where(runs.c.state == RunState.SUCCEEDED, runs.c.retry_of.is_(None), ~_IS_EMPTY)
    .order_by(runs.c.id.desc())
    .limit(_USUAL_OF)
)


def find_empty_runs(db: Db, run_ids: Collection[int]) -> set[int]:
    """Those that succeeded without any table having been ready."""
    return set(db.scalars(sa.select(runs.c.id).where(runs.c.id.in_(run_ids), _IS_EMPTY)))


def find_usual_seconds(db: Db, run: RunRecord) -> float | None:
    """The median duration of the job's last successes before this run. A retry has none, nor has a run without an end."""
    if run.retry_of or run.until is Until.STOPPED:
        return None
    durations = db.scalars(_EARLIER_DURATIONS, {"name": run.name, "run": run.id}).all()
    return statistics.median(durations) if durations else None


def is_slow(seconds: float, usual: float | None) -> bool:
    return usual is not None and seconds > max(_SLOW_FACTOR * usual, usual + _SLOW_SECONDS)
