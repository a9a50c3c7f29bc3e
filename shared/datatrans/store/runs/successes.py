"""When each job last succeeded. That outlives the history of its runs."""

import sqlalchemy as sa

from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import job_successes
from datatrans.store.statements import Db, insert

_KEPT_SECONDS = 400 * 86400


def record_success(db: Db, job: str) -> None:
    new = insert(db, job_successes).values(name=job, at=now())
    db.execute(new.on_conflict_do_update(index_elements=["name"], set_={"at": now()}))


def list_successes(db: Db) -> dict[str, float]:
    return dict(db.execute(sa.select(job_successes.c.name, job_successes.c.at)).all())


def prune_successes(db: Db) -> None:
    db.execute(job_successes.delete().where(job_successes.c.at < now() - _KEPT_SECONDS))
