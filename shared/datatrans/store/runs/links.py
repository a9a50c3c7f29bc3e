"""Links between two target tables, such as foreign keys, that wait until neither table is being loaded."""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from datatrans.model.link import Link
from datatrans.model.states import RunState
from datatrans.store.schema.runs import links, run_tables, runs, tasks
from datatrans.store.statements import Db, finds_none, insert


@dataclass(frozen=True)
class StoredLink:
    id: int
    changes: int
    error: str | None
    link: Link


_OF_RUN = links.c.run_id == sa.bindparam("run")
_LINKS = sa.select(links).where(_OF_RUN).order_by(links.c.id)


_LABELS = sa.select(links.c.label).where(links.c.child_key == sa.bindparam("key"))


def is_due() -> sa.ColumnElement[bool]:
    """Changed since it was last tried, and with neither table queued or being loaded."""
    loading = sa.select(tasks.c.id).where(tasks.c.run_id == links.c.run_id, tasks.c.finished_at.is_(None))
    idle = (
        finds_none(loading.where(tasks.c.target_key == key).correlate(links))
        for key in (links.c.child_key, links.c.parent_key)
    )
    return sa.and_(links.c.tried < links.c.changes, *idle)


_DUE = _LINKS.where(is_due())
_KEYS: sa.BindParameter[list[str]] = sa.bindparam("keys", expanding=True)
_TOUCH = (
    links.update()
    .where(_OF_RUN, sa.or_(links.c.child_key.in_(_KEYS), links.c.parent_key.in_(_KEYS)))
    .values(changes=links.c.changes + 1)
)


def save_links(db: Db, run_id: int, target_keys: list[str], new: Iterable[Link]) -> None:
    """Make all links of these tables due again, and note those that their transfers leave."""
    db.execute(_TOUCH, {"run": run_id, "keys": target_keys})
    if rows := [{"run_id": run_id, "changes": 1, **vars(link)} for link in new]:
        row = insert(db, links)
        again = {"run_id": row.excluded.run_id, "detail": row.excluded.detail, "changes": links.c.changes + 1}
        db.execute(row.on_conflict_do_update(index_elements=["child_key", "label"], set_=again), rows)


def adopt_links(db: Db, run_id: int) -> None:
    """Take over what ended runs left incomplete on this run's tables."""
    target_keys = sa.select(run_tables.c.target_key).where(run_tables.c.run_id == run_id)
    live = sa.select(runs.c.id).where(runs.c.state == RunState.RUNNING)
    db.execute(
        links.update()
        .where(
            links.c.run_id.not_in(live),
            sa.or_(links.c.child_key.in_(target_keys), links.c.parent_key.in_(target_keys)),
        )
        .values(run_id=run_id, changes=links.c.changes + 1, error=None)
    )


def list_links(db: Db, run_id: int, *, due: bool = False) -> list[StoredLink]:
    return [
        StoredLink(row.id, row.changes, row.error, Link(row.child_key, row.parent_key, row.label, row.detail))
        for row in db.execute(_DUE if due else _LINKS, {"run": run_id})
    ]


def list_labels(db: Db, child_key: str) -> set[str]:
    return set(db.scalars(_LABELS, {"key": child_key}))


def complete_links(db: Db, completed: Iterable[StoredLink]) -> None:
    """One whose table has been loaded again meanwhile stays."""
    same = links.delete().where(links.c.id == sa.bindparam("link"), links.c.changes == sa.bindparam("seen"))
    db.execute(same, [{"link": stored.id, "seen": stored.changes} for stored in completed])


def defer_link(db: Db, stored: StoredLink, error: str | None) -> None:
    """Leave it until one of its tables is loaded again. Without an error, one of them is missing."""
    same = links.update().where(links.c.id == stored.id, links.c.changes == stored.changes)
    db.execute(same.values(tried=stored.changes, error=error, detail=stored.link.detail))
