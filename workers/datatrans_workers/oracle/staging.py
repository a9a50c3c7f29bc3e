"""Staging tables. A new table is filled under another name, and one rename makes it appear whole."""

import hashlib

from datatrans.names import TableName
from datatrans_workers.database import Order
from datatrans_workers.oracle.catalog import look_up
from datatrans_workers.oracle.session import NO_SUCH_TABLE, Session, ignoring, qualify, spell

_LEFT_OVER = """
SELECT owner, table_name FROM all_tables
WHERE owner IN (:owner, :login) AND (table_name LIKE :staging OR table_name = :old)
"""


def name_staging(order: Order, schema: str) -> TableName:
    """Each attempt has its own, so that dropping it stops that attempt from ever publishing."""
    return TableName(schema, f"{_prefix_transfer(order)}{order.attempt}")


def publish(session: Session, order: Order, staging: TableName, replaces: bool) -> None:
    old = _name_old(order)
    if replaces:
        _rename(session, order.target, old)
    _rename(session, staging, order.target)
    if replaces:
        drop(session, old)


def drop(session: Session, table: TableName) -> None:
    with ignoring(NO_SUCH_TABLE):
        session.run(f"DROP TABLE {qualify(table)} PURGE")


def sweep(session: Session, order: Order, only_own: bool = False) -> None:
    """Drop the staging tables of this attempt and, unless `only_own`, those before it. Undo half a REPLACE."""
    old, ours = _name_old(order), _prefix_transfer(order)
    values = {
        "owner": old.schema,
        "login": session.user,
        "staging": f"{_prefix_table(order)}%",
        "old": old.name,
    }
    found = [TableName(*name) for name in session.query(_LEFT_OVER, **values)]
    for table in found:
        attempt = int(table.name.removeprefix(ours)) if table.name.startswith(ours) else -1
        if table.name != old.name and (attempt == order.attempt if only_own else attempt <= order.attempt):
            drop(session, table)
    # Only now, since until its staging table was gone an earlier attempt could still rename.
    if found and look_up(session, old):
        if look_up(session, order.target):
            drop(session, old)
        else:
            _rename(session, old, order.target)


def _rename(session: Session, table: TableName, to: TableName) -> None:
    session.run(f"ALTER TABLE {qualify(table)} RENAME TO {spell(to.name)}")


def _name_old(order: Order) -> TableName:
    return TableName(order.target.schema, f"DATATRANS_O{_digest(order.target)[:12]}")


def _prefix_table(order: Order) -> str:
    return f"DATATRANS_S{_digest(order.target)[:10]}"


def _prefix_transfer(order: Order) -> str:
    return f"{_prefix_table(order)}{_digest(order.token)[:4]}"


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest().upper()
