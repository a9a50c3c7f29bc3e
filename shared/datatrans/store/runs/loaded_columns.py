"""Which columns each table's last load filled, and which parts of its definition have ever come from the source."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from datatrans.job import Job
from datatrans.model.parts import is_part
from datatrans.model.run_table import Placement
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import layout_members, layouts, loaded_columns
from datatrans.store.statements import Db, insert

# A table that is loaded once a year is still remembered.
_KEPT_SECONDS = 400 * 86400
_FIND = sa.select(*loaded_columns.c["key", "names"]).where(
    loaded_columns.c.key.in_(sa.bindparam("keys", expanding=True))
)


def _to_key(job: Job, placement: Placement) -> str:
    return f"{job.source.address}/{placement.source} -> {job.target.address}/{placement.target}"


def find_loaded_columns(db: Db, job: Job, placement: Placement) -> frozenset[str]:
    found = db.execute(_FIND, {"keys": [_to_key(job, placement)]}).first()
    return frozenset(found.names if found else ())


def save_loaded_columns(db: Db, job: Job, loaded: Mapping[Placement, Collection[str]]) -> None:
    """Each table has the names of its columns and parts. Only one transfer at a time has a table, so none can race this."""
    new = {_to_key(job, placement): names for placement, names in loaded.items()}
    old: dict[str, list[str]] = dict(db.execute(_FIND, {"keys": list(new)}).all())
    row = insert(db, loaded_columns).values(loaded_at=now())
    rows = [{"key": key, "names": sorted({*new[key], *filter(is_part, old.get(key, ()))})} for key in new]
    changed = {"names": row.excluded.names, "loaded_at": now()}
    db.execute(row.on_conflict_do_update(index_elements=["key"], set_=changed), rows)


def prune_loaded_columns(db: Db) -> None:
    for table in (loaded_columns, layouts, layout_members):
        db.execute(table.delete().where(table.c.loaded_at < now() - _KEPT_SECONDS))
