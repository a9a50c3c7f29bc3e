"""What each live run needs from its scheduler, read for all of them in one query."""

from typing import NamedTuple

import sqlalchemy as sa

from datatrans.model.states import RunState, TaskState
from datatrans.store.runs.links import is_due
from datatrans.store.runs.outages import is_unhindered
from datatrans.store.runs.records import RECORDS, RunRecord
from datatrans.store.runs.run_tables import is_past_parents
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import links, outages, runs, tasks
from datatrans.store.statements import Db


class RunStatus(NamedTuple):
    run: RunRecord
    is_open: bool
    has_queued: bool
    has_room: bool
    has_due_links: bool


SERVED = sa.and_(runs.c.state == RunState.RUNNING, runs.c.owner.is_not_distinct_from(sa.bindparam("by")))
_ITS = tasks.c.run_id == runs.c.id
_LIVE = sa.select(runs.c.id).where(SERVED).limit(1)
_TAKEN = sa.select(sa.func.coalesce(sa.func.sum(1 + tasks.c.borrowed), 0)).where(
    _ITS, tasks.c.slot.is_not(None)
)
_STATUSES = RECORDS.add_columns(
    sa.exists().where(_ITS, tasks.c.finished_at.is_(None)),
    sa.exists().where(
        _ITS,
        tasks.c.state == TaskState.QUEUED,
        tasks.c.not_before <= now(),
        is_unhindered(tasks),
        is_past_parents(tasks),
    ),
    _TAKEN.scalar_subquery() < sa.func.coalesce(runs.c.slot_limit, runs.c.degree),
    sa.exists().where(links.c.run_id == runs.c.id, is_due()),
).where(
    SERVED,
    # A run that is only waiting for its first task to end needs nothing, unless that task is still to be admitted.
    sa.or_(
        runs.c.prepared,
        runs.c.connections.is_not(None),
        runs.c.id.in_(sa.select(outages.c.run_id)),
        runs.c.error.is_not(None),
        runs.c.stop.is_not(None),
        runs.c.started_at + runs.c.timeout < now(),
    ),
)


def has_live_runs(db: Db, owner: str | None) -> bool:
    return db.scalar(_LIVE, {"by": owner}) is not None


def list_run_statuses(db: Db, owner: str | None) -> list[RunStatus]:
    return [RunStatus(RunRecord(*row[:-4]), *row[-4:]) for row in db.execute(_STATUSES, {"by": owner})]
