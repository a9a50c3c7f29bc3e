"""Since when schedulers have been firing without a break. An instant from before that was missed."""

import sqlalchemy as sa

from datatrans.store.database import Db
from datatrans.store.schedule_schema import shifts
from datatrans.store.schema import now

RENEWAL = 1
_STILL_THERE = 2.5 * RENEWAL
_EARLIEST = sa.select(sa.func.min(shifts.c.since)).where(shifts.c.seen_at > sa.bindparam("after"))
_RENEW = shifts.update().where(shifts.c.process_id == sa.bindparam("process"))


def renew_shift(db: Db, process_id: str, since: float, at: float) -> float:
    """Returns `since`, or the earlier start of another scheduler that is still there."""
    since = min(since, db.scalar(_EARLIEST, {"after": at - _STILL_THERE}) or since)
    if not db.execute(_RENEW, {"process": process_id, "since": since, "seen_at": at}).rowcount:
        db.execute(shifts.insert().values(process_id=process_id, since=since, seen_at=at))
    return since


def end_shift(db: Db, process_id: str) -> None:
    db.execute(shifts.delete().where(shifts.c.process_id == process_id))


def prune_shifts(db: Db) -> None:
    db.execute(shifts.delete().where(shifts.c.seen_at < now() - 3600))
