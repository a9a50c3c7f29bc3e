"""Stored jobs."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from datatrans.errors import UsageError, did_you_mean, name_some
from datatrans.job import Job
from datatrans.job.dating import Dating, name_system_zone
from datatrans.parsing.values import parse_name
from datatrans.store.cipher import Cipher
from datatrans.store.runs.records import RunDefinition
from datatrans.store.schema.columns import now
from datatrans.store.schema.schedules import jobs, schedules
from datatrans.store.statements import Db, insert


def _to_key(name: str) -> str:
    return parse_name(name, "job's name").upper()


def list_job_names(db: Db) -> list[str]:
    return list(db.scalars(sa.select(jobs.c.name).order_by(jobs.c.key)))


def find_run_definitions(db: Db, keys: Collection[str]) -> dict[str, RunDefinition]:
    found = sa.select(jobs.c.key, jobs.c.description).where(jobs.c.key.in_(keys))
    return {row.key: RunDefinition(**row.description) for row in db.execute(found)} if keys else {}


def find_datings(db: Db, names: Iterable[str | None] | None = None) -> dict[str, Dating]:
    """By key, for these jobs or for all. One that was stored before there were dates has none."""
    found = sa.select(jobs.c.key, jobs.c.dating).where(jobs.c.dating.is_not(None))
    if names is not None:
        if not (keys := {name.upper() for name in names if name}):
            return {}
        found = found.where(jobs.c.key.in_(keys))
    return {key: Dating(*dating) for key, dating in db.execute(found)}


def find_job(db: Db, name: str, cipher: Cipher) -> Job | None:
    description = db.scalar(sa.select(jobs.c.description).where(jobs.c.key == _to_key(name)))
    return None if description is None else Job.from_dict(cipher.decrypt(description["definition"]))


def get_job(db: Db, name: str, cipher: Cipher) -> Job:
    if (job := find_job(db, name, cipher)) is None:
        raise UsageError(describe_absence(name, list_job_names(db)))
    return job


def describe_absence(name: str, known: Collection[str]) -> str:
    return f"There is no stored job {name!r}. Put it under `jobs:` and apply the file.{did_you_mean(name, known)}"


def save_job(db: Db, job: Job, cipher: Cipher) -> None:
    columns = {
        "name": job.name,
        "description": vars(RunDefinition.of_job(job, cipher)),
        "dating": Dating.of_job(job, name_system_zone()),
    }
    deadline = str(job.deadline) if job.deadline and job.deadline.zone else None
    seen_at = sa.case((jobs.c.deadline == deadline, jobs.c.deadline_seen_at), else_=now())
    new = insert(db, jobs).values(key=job.name.upper(), **columns, deadline=deadline, deadline_seen_at=now())
    db.execute(
        new.on_conflict_do_update(
            index_elements=["key"], set_={**columns, "deadline": deadline, "deadline_seen_at": seen_at}
        )
    )


def delete_job(db: Db, name: str) -> None:
    key = _to_key(name)
    if users := db.scalars(sa.select(schedules.c.name).where(schedules.c.job == key)).all():
        raise UsageError(f"The job {name} is started by {name_some(users)}. Delete those schedules first.")
    if not db.execute(jobs.delete().where(jobs.c.key == key)).rowcount:
        raise UsageError(f"There is no stored job {name!r}.{did_you_mean(name, list_job_names(db))}")


def list_jobs_of(db: Db, connection_keys: Collection[str], cipher: Cipher) -> list[Job]:
    """The stored jobs that name one of these connections."""
    found = db.scalars(sa.select(jobs.c.description).order_by(jobs.c.key)) if connection_keys else ()
    return [
        Job.from_dict(cipher.decrypt(description["definition"]))
        for description in found
        if any(key in connection_keys for key in (description.get("connections") or {}).values())
    ]


def redefine_job(db: Db, job: Job, cipher: Cipher) -> None:
    """Its connections have changed. It keeps the zone in which it was given."""
    description = vars(RunDefinition.of_job(job, cipher))
    db.execute(jobs.update().where(jobs.c.key == job.name.upper()).values(description=description))
