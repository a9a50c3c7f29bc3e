"""The tables that a run watches, and how far each has got."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import sqlalchemy as sa

from datatrans.placement import Placement, Watch
from datatrans.store.database import Db
from datatrans.store.schema import tasks, watched


@dataclass(frozen=True)
class WatchedTable:
    id: int
    key: str
    label: str
    target_key: str
    row_key: str | None
    size: int
    turns: int
    """How many of its transfers have ended as completed, failed or skipped."""
    written_status: str | None
    settled_at: float | None
    notice: str | None


_TABLES = sa.select(*(watched.c[field.name] for field in fields(WatchedTable)))


def add_watched(db: Db, run_id: int, watches: Iterable[Watch]) -> None:
    rows = [
        {
            "run_id": run_id,
            "key": watch.key,
            "label": str(watch.placement.source),
            "placement": watch.placement.to_json(),
            "target_key": watch.target_key,
            "row_key": watch.row_key,
            "size": watch.size,
            "expected_rows": watch.expected_rows,
        }
        for watch in watches
    ]
    if rows:
        db.execute(watched.insert(), rows)


def list_watched(db: Db, run_id: int) -> list[WatchedTable]:
    found = db.execute(_TABLES.where(watched.c.run_id == run_id).order_by(watched.c.id))
    return [WatchedTable(*row) for row in found]


def read_watches(db: Db, run_id: int) -> dict[int, Watch]:
    c = watched.c
    found = db.execute(
        sa.select(c.id, c.key, c.placement, c.target_key, c.row_key, c.size, c.expected_rows).where(
            c.run_id == run_id
        )
    )
    return {id_: Watch(key, Placement.from_json(stored), *rest) for id_, key, stored, *rest in found}


def list_unturned(db: Db, run_id: int, most: int | None = None) -> list[str]:
    """The tables that have not had their turn."""
    waiting = sa.select(watched.c.label).where(watched.c.run_id == run_id, watched.c.turns == 0)
    return list(db.scalars(waiting.order_by(watched.c.id).limit(most)))


def is_pending(db: Db, watched_id: int, beside: int) -> bool:
    """Whether a table is still to be loaded in the round that the table `beside` is in."""
    turns = sa.select(watched.c.id, watched.c.turns).where(watched.c.id.in_((watched_id, beside)))
    counts = {row.id: row.turns for row in db.execute(turns)}
    is_open = sa.select(tasks.c.id).where(tasks.c.watched_id == watched_id, tasks.c.finished_at.is_(None))
    return bool(counts[watched_id] <= counts[beside]) or db.scalar(is_open) is not None


def set_notice(db: Db, watched_id: int, notice: str | None) -> None:
    db.execute(watched.update().where(watched.c.id == watched_id).values(notice=notice))


def forget_status(db: Db, watched_id: int) -> None:
    db.execute(watched.update().where(watched.c.id == watched_id).values(written_status=None))


def pass_over(db: Db, watched_id: int) -> None:
    """Count a table as having had its turn, in an earlier run."""
    db.execute(watched.update().where(watched.c.id == watched_id).values(turns=1))
