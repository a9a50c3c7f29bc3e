"""Foreign keys as SQL and as links, and free names for constraints and indexes."""

import hashlib
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from datatrans.errors import DatatransError
from datatrans.names import TableName
from datatrans.store.links import Link
from datatrans_workers.database import Order
from datatrans_workers.oracle.catalog import DEFERRALS, ON_DELETE, bind, list_foreign_keys
from datatrans_workers.oracle.session import Session, qualify, spell, spell_all
from datatrans_workers.portable.table import ForeignKey

_HOLDERS = """
SELECT table_name FROM all_constraints WHERE owner = :owner AND constraint_name = :name
UNION SELECT table_name FROM all_indexes WHERE owner = :owner AND index_name = :name
"""


def define_key(key: ForeignKey) -> str:
    words = (
        f"ALTER TABLE {qualify(key.child)} ADD CONSTRAINT {spell(key.name)} FOREIGN KEY ({spell_all(key.columns)})",
        f"REFERENCES {qualify(key.parent)} ({spell_all(key.parent_columns)})",
        key.on_delete,
        key.deferral,
        "" if key.is_valid else "ENABLE NOVALIDATE",
    )
    return " ".join(filter(None, words))


def has_key(session: Session, key: ForeignKey) -> bool:
    """Under whatever name."""
    return any(
        (other.child, other.columns, other.parent) == (key.child, key.columns, key.parent)
        for other in list_foreign_keys(session, key.child)
    )


def is_within_run(order: Order, key: ForeignKey) -> bool:
    return key.child != key.parent and all(map(order.scope.find_by_target, (key.child, key.parent)))


def build_link(order: Order, key: ForeignKey) -> Link:
    child, parent = map(order.scope.find_by_target, (key.child, key.parent))
    assert child and parent
    return Link(child.target_key, parent.target_key, f"foreign key {key.name} of {key.child}", asdict(key))


def read_key(detail: dict[str, Any]) -> ForeignKey:
    """From JSON that others may have written, so its SQL words are checked."""
    if detail["on_delete"] not in ("", *ON_DELETE.values()) or detail["deferral"] not in (
        "",
        *DEFERRALS.values(),
    ):
        raise DatatransError(f"The noted definition of foreign key {detail['name']} is damaged.")
    return ForeignKey(
        detail["name"],
        TableName(*detail["child"]),
        tuple(detail["columns"]),
        TableName(*detail["parent"]),
        tuple(detail["parent_columns"]),
        detail["on_delete"],
        detail["deferral"],
        detail["is_valid"],
    )


def list_holders(session: Session, name: TableName) -> list[str]:
    """The tables that have a constraint or an index of this name."""
    return [table for (table,) in session.query(_HOLDERS, **bind(name))]


def choose_name(session: Session, table: TableName, wanted: str, chosen: Collection[str] = ()) -> str:
    """`wanted` if that is free in the table's schema, else one like it."""
    name, salt, longest = wanted, 0, session.client.max_identifier_length
    while (
        len(name.encode()) > longest or name in chosen or list_holders(session, TableName(table.schema, name))
    ):
        salt += 1
        suffix = hashlib.sha256(f"{table.name}{wanted}{salt}".encode()).hexdigest()[:6].upper()
        name = f"{wanted.encode()[: longest - 7].decode(errors='ignore')}_{suffix}"
    return name
