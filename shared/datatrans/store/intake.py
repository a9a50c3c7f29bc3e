"""How far the stream has been read, and the entries of it that were set aside."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from datatrans.store.database import Db, insert
from datatrans.store.reports import to_datetime
from datatrans.store.schedule_schema import rejects, stream_cursor
from datatrans.store.schema import now
from datatrans.stream import START, STREAM, Malformed


@dataclass(frozen=True)
class RejectReport:
    entry: str
    reason: str
    content: str
    at: datetime


def read_cursor(db: Db) -> str:
    return db.scalar(sa.select(stream_cursor.c.entry).where(stream_cursor.c.stream == STREAM)) or START


def move_cursor(db: Db, old: str, new: str) -> bool:
    """False if another scheduler has moved it first."""
    move = insert(db, stream_cursor).values(stream=STREAM, entry=new)
    move = move.on_conflict_do_update(
        index_elements=["stream"], set_={"entry": new}, where=stream_cursor.c.entry == old
    )
    return db.scalar(move.returning(stream_cursor.c.entry)) is not None


def set_aside(db: Db, entries: Sequence[Malformed]) -> None:
    if entries:
        new = insert(db, rejects).values(at=now()).on_conflict_do_nothing()
        db.execute(new, [entry._asdict() for entry in entries])


def list_rejects(db: Db, most: int) -> list[RejectReport]:
    """The latest first."""
    latest = db.execute(rejects.select().order_by(rejects.c.at.desc(), rejects.c.entry.desc()).limit(most))
    return [RejectReport(entry, reason, content, to_datetime(at)) for entry, reason, content, at in latest]


def prune_rejects(db: Db, age: float, most: int = 5000) -> int:
    old = sa.select(rejects.c.entry).where(rejects.c.at < now() - age).limit(most)
    return db.execute(
        rejects.delete().where(rejects.c.entry.in_(old.with_for_update(skip_locked=True)))
    ).rowcount
