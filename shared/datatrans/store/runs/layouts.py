"""Each source table as its last load found it, where rules for columns or rows have applied."""

import sqlalchemy as sa

from datatrans.job import Job
from datatrans.model.layout import Layout, Remembered
from datatrans.model.names import TableName
from datatrans.model.run_table import Placement
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import layout_members, layouts
from datatrans.store.statements import Db, insert


def _to_route(job: Job) -> str:
    return f"{job.source.address} -> {job.target.address}"


def _list_aliases(name: TableName, identity: int | None) -> list[str]:
    return [str(name)] if identity is None else [str(name), str(identity)]


def has_layouts(db: Db, job: Job) -> bool:
    """Whether any load between the job's two databases has hidden values."""
    return bool(db.scalar(sa.select(sa.exists().where(layouts.c.route == _to_route(job)))))


def find_layouts(db: Db, job: Job, table: Layout) -> list[Remembered]:
    """Those of the tables that this one has been, or been a partition of, by its name or by its identity."""
    keys = sa.select(layout_members.c.key).where(
        layout_members.c.route == _to_route(job),
        layout_members.c.alias.in_(_list_aliases(table.names[0], table.identity)),
    )
    found = (
        sa.select(layouts.c.layout)
        .where(layouts.c.route == _to_route(job), layouts.c.key.in_(keys))
        .order_by(layouts.c.key)
    )
    return [
        Remembered(
            Layout(
                tuple(TableName(*name) for name in stored["names"]),
                stored["columns"],
                stored["identity"],
                hidden=tuple(stored["hidden"]),
                computed=stored.get("computed", {}),
            ),
            TableName(*stored["target"]),
        )
        for stored in db.scalars(found)
    ]


def save_layout(db: Db, job: Job, placement: Placement, layout: Layout) -> None:
    """Its former members stay, since one that has left may be loaded after it, or on a later night."""
    place = {"route": _to_route(job), "key": f"{placement.source} -> {placement.target}"}
    stored = {key: getattr(layout, key) for key in ("names", "columns", "identity", "hidden", "computed")}
    values = {"layout": {**stored, "target": placement.target}, "loaded_at": now()}
    row = insert(db, layouts).values(**place, **values)
    db.execute(row.on_conflict_do_update(index_elements=[*place], set_=values))
    members = {layout.names[0]: layout.identity, **layout.partitions}
    db.execute(
        insert(db, layout_members)
        .values(**place, loaded_at=now())
        .on_conflict_do_update(index_elements=["route", "alias", "key"], set_={"loaded_at": now()}),
        [{"alias": alias} for member in members.items() for alias in _list_aliases(*member)],
    )
