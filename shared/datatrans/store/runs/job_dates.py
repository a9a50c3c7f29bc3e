"""Which dates each job has loaded. That outlives the history of its runs."""

import datetime
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from datatrans.store.runs.records import RunRecord
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import job_dates
from datatrans.store.statements import Db, in_chunks, insert

_c = job_dates.c


class JobDate(NamedTuple):
    digest: str
    run_id: int
    is_done: bool
    has_rows: bool
    at: float


def record_end(db: Db, run: RunRecord, is_done: bool, has_rows: bool) -> None:
    ending = {"run_id": run.id, "is_done": is_done, "at": now()}
    new = insert(db, job_dates).values(
        job=run.name.upper(), date=run.date, digest=run.digest or "", has_rows=has_rows, **ending
    )
    changed = {**ending, "has_rows": _c.has_rows | new.excluded.has_rows}
    db.execute(new.on_conflict_do_update(index_elements=["job", "date", "digest"], set_=changed))


def reopen(db: Db, job: str, days: Collection[datetime.date]) -> None:
    """These dates no longer count as done."""
    for some in in_chunks(list(days)):
        db.execute(job_dates.update().where(_c.job == job.upper(), _c.date.in_(some)).values(is_done=False))


def find_job_dates(db: Db, job: str, day: datetime.date) -> list[JobDate]:
    """One for each definition under which the job has run for that date."""
    found = sa.select(*(_c[name] for name in JobDate._fields)).where(_c.job == job.upper(), _c.date == day)
    return [JobDate(*row) for row in db.execute(found.order_by(_c.run_id))]


def map_last_ends(db: Db, job: str) -> dict[datetime.date, JobDate]:
    """How the last run for each date has ended."""
    found = sa.select(_c.date, *(_c[name] for name in JobDate._fields)).where(_c.job == job.upper())
    return {day: JobDate(*rest) for day, *rest in db.execute(found.order_by(_c.run_id))}
