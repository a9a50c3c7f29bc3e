"""Since when schedulers have been firing without a break. An instant from before that was missed."""

import sqlalchemy as sa

from datatrans.store.database import Db, insert
from datatrans.store.schedule_schema import shifts
from datatrans.store.schema import now

RENEWAL = 1
_STILL_THERE = 2.5 * RENEWAL


def renew_shift(db: Db, process_id: str, since: float, at: float) -> float:
    """Returns `since`, or the earlier start of another scheduler that is still there."""
    others = sa.select(sa.func.min(shifts.c.since)).where(shifts.c.seen_at > at - _STILL_THERE)
    columns = {"since": min(since, db.scalar(others) or since), "seen_at": at}
    new = insert(db, shifts).values(process_id=process_id, **columns)
    db.execute(new.on_conflict_do_update(index_elements=["process_id"], set_=columns))
    return columns["since"]


def end_shift(db: Db, process_id: str) -> None:
    db.execute(shifts.delete().where(shifts.c.process_id == process_id))


def prune_shifts(db: Db) -> None:
    db.execute(shifts.delete().where(shifts.c.seen_at < now() - 3600))
