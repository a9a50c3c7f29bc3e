"""Receipts make APPEND land once: each is committed with the rows, by an attempt that has the table locked."""

import hashlib

from datatrans.names import TableName
from datatrans_workers.database import RECEIPTS, Order
from datatrans_workers.oracle.catalog import look_up
from datatrans_workers.oracle.session import Session, qualify


def locate_receipts(order: Order) -> TableName:
    return TableName(order.target.schema, RECEIPTS.upper())


def define_receipts(order: Order) -> str:
    columns = "target VARCHAR2(64) PRIMARY KEY, transfer VARCHAR2(100) NOT NULL"
    return f"CREATE TABLE {qualify(locate_receipts(order))} ({columns})"


def write_receipt(session: Session, order: Order, staging: TableName | None = None) -> None:
    """Rows in a `staging` table land later, by a rename. Their receipt is only good for that very table."""
    found = staging and look_up(session, staging)
    values = {"target": _key(order), "transfer": f"{order.token} {found.id}" if found else order.token}
    receipts = qualify(locate_receipts(order))
    if not session.run(f"UPDATE {receipts} SET transfer = :transfer WHERE target = :target", **values):
        session.run(f"INSERT INTO {receipts} (target, transfer) VALUES (:target, :transfer)", **values)


def has_receipt(session: Session, order: Order) -> bool:
    table = look_up(session, order.target)
    if table is None or look_up(session, locate_receipts(order)) is None:
        return False
    sql = f"SELECT transfer FROM {qualify(locate_receipts(order))} WHERE target = :target"
    return session.ask(sql, target=_key(order)) in (order.token, f"{order.token} {table.id}")


def _key(order: Order) -> str:
    return hashlib.sha256(order.receipt_key.encode()).hexdigest()
