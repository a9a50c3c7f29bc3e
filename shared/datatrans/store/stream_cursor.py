"""How far the stream has been read, and the entries of it that were rejected."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from datatrans.model.events import STREAM, STREAM_START, MalformedEntry
from datatrans.store.schema.columns import now
from datatrans.store.schema.schedules import rejects, stream_cursor
from datatrans.store.statements import Db, insert


@dataclass(frozen=True)
class RejectReport:
    entry: str
    reason: str
    content: str
    at: datetime


def read_cursor(db: Db) -> str:
    return db.scalar(sa.select(stream_cursor.c.entry).where(stream_cursor.c.stream == STREAM)) or STREAM_START


def move_cursor(db: Db, old: str, new: str) -> bool:
    """Returns False if another scheduler has moved the cursor first."""
    move = insert(db, stream_cursor).values(stream=STREAM, entry=new)
    move = move.on_conflict_do_update(
        index_elements=["stream"], set_={"entry": new}, where=stream_cursor.c.entry == old
    )
    return bool(db.execute(move.execution_options(preserve_rowcount=True)).rowcount)


def reject_entries(db: Db, entries: Sequence[MalformedEntry]) -> None:
    if entries:
        new = insert(db, rejects).values(at=now()).on_conflict_do_nothing()
        db.execute(new, [entry._asdict() for entry in entries])


def list_rejects(db: Db, limit: int) -> list[RejectReport]:
    """The latest first."""
    latest = db.execute(rejects.select().order_by(rejects.c.at.desc(), rejects.c.entry.desc()).limit(limit))
    return [
        RejectReport(entry, reason, content, datetime.fromtimestamp(at, UTC))
        for entry, reason, content, at in latest
    ]


def prune_rejects(db: Db, age: float, limit: int = 5000) -> int:
    old = sa.select(rejects.c.entry).where(rejects.c.at < now() - age).limit(limit)
    return db.execute(
        rejects.delete().where(rejects.c.entry.in_(old.with_for_update(skip_locked=True)))
    ).rowcount
