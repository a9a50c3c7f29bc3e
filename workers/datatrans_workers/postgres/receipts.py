"""Receipts make APPEND land once: each is written in the transaction that adds the rows."""

from datatrans.names import TableName
from datatrans_workers.database import RECEIPTS, Order
from datatrans_workers.postgres.session import Session, qualify

_ACCESS = """
SELECT to_json(has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'INSERT')
               AND has_table_privilege(oid, 'UPDATE')) FROM pg_class WHERE oid = to_regclass($1)
"""


def locate_receipts(order: Order) -> str:
    return qualify(TableName(order.target.schema, RECEIPTS))


def define_receipts(order: Order) -> str:
    columns = "target text PRIMARY KEY, transfer text NOT NULL, at timestamptz NOT NULL DEFAULT now()"
    return f"CREATE TABLE {locate_receipts(order)} ({columns})"


def can_use_receipts(session: Session, order: Order) -> bool | None:
    """None if the table is missing."""
    allowed: bool | None = session.query(_ACCESS, locate_receipts(order))
    return allowed


def write_receipt(session: Session, order: Order) -> bool:
    """Waits for any attempt that is writing one. False if this transfer's is there already."""
    return bool(
        session.query(
            f"INSERT INTO {locate_receipts(order)} AS r (target, transfer) VALUES ($1, $2) ON CONFLICT (target) "
            "DO UPDATE SET transfer = $2, at = now() WHERE r.transfer <> $2 RETURNING to_json(true)",
            order.receipt_key,
            order.token,
        )
    )
