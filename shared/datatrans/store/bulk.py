"""Inserts thousands of rows in one statement."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from datatrans.store.database import Db, insert


def insert_many(
    db: Db,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    returning: Sequence[str] = (),
    skip_repeats: bool = False,
    **computed: sa.ColumnElement[Any],
) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    """All rows have the same keys, and values that JSON can hold. `computed` columns are SQL expressions."""
    if not rows:
        return []
    new, parameters = insert(db, table), None
    if db.dialect.name == "postgresql":
        # One parameter: binding each value takes the driver several times as long as the server takes to store it.
        text = sa.cast(sa.literal(json.dumps(rows, ensure_ascii=False), sa.Text), sa.JSON)
        records = sa.func.json_populate_recordset(sa.literal_column(f"NULL::{table.name}"), text)
        new = new.from_select(
            [*rows[0], *computed], sa.select(*records.table_valued(*rows[0]).c, *computed.values())
        )
    else:
        new, parameters = new.values(computed), rows
    if skip_repeats:
        new = new.on_conflict_do_nothing()
    if returning:
        return db.execute(new.returning(*(table.c[name] for name in returning)), parameters).all()
    db.execute(new, parameters)
    return []
