"""Receipts make APPEND commit once: each is committed with the rows, by an attempt that has the table locked."""

import hashlib

from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.session import Session, qualify
from datatrans.databases.protocol import RECEIPTS
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import TableName

COLUMNS = "target VARCHAR2(64) PRIMARY KEY, transfer VARCHAR2(100) NOT NULL"


def locate_receipts(request: LoadRequest) -> TableName:
    return TableName(request.target.schema, RECEIPTS.upper())


def write_receipt(session: Session, request: LoadRequest, staging: TableName | None) -> None:
    """Rows in a `staging` table take effect later, by a rename. Their receipt is only good for that very table."""
    found = staging and look_up(session, staging)
    key = hashlib.sha256(request.receipt_key.encode()).hexdigest()
    values = {"target": key, "transfer": f"{request.token} {found.id}" if found else request.token}
    receipts = qualify(locate_receipts(request))
    if not session.run(f"UPDATE {receipts} SET transfer = :transfer WHERE target = :target", **values):
        session.run(f"INSERT INTO {receipts} (target, transfer) VALUES (:target, :transfer)", **values)


def has_receipt(session: Session, request: LoadRequest) -> bool:
    """A receipt is found by its token, since the transfer's `receipt_key` may have changed since."""
    table = look_up(session, request.target)
    if table is None or look_up(session, locate_receipts(request)) is None:
        return False
    sql = f"SELECT 1 FROM {qualify(locate_receipts(request))} WHERE transfer IN (:token, :renamed)"
    return bool(session.fetch_value(sql, token=request.token, renamed=f"{request.token} {table.id}"))
