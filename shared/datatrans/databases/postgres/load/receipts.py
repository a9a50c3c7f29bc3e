"""Receipts make APPEND commit once: each is written in the transaction that adds the rows.

They have to survive a crash, so their table is logged. A publication of all tables, or of the schema's, would send it to
subscribers that lack it, and so stop them. There each receipt is the comment of an empty large object, which none sends.
"""

from typing import NamedTuple

from datatrans.databases.postgres.client.quoting import literal, qualify
from datatrans.databases.postgres.client.session import Query, Session
from datatrans.databases.protocol import RECEIPTS
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, PassingError
from datatrans.model.names import TableName

_ACCESS = """
SELECT json_build_array(
    (SELECT has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'INSERT') AND has_table_privilege(oid, 'UPDATE')
     FROM pg_class WHERE oid = to_regclass($1)),
    EXISTS (SELECT FROM pg_publication WHERE puballtables) OR EXISTS (
        SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = (SELECT oid FROM pg_namespace WHERE nspname = $2)
          AND classid = to_regclass('pg_catalog.pg_publication_namespace')))
"""
# Whether the token $1 has a receipt, and the large object for the key $2.
_IN_COMMENTS = """
SELECT json_build_array(bool_or(receipt[1] = $1), min(objoid::bigint) FILTER (WHERE receipt[2] = $2 AND pg_has_role(lomowner, 'USAGE')))
FROM pg_description JOIN pg_largeobject_metadata o ON o.oid = objoid, regexp_match(description, '^datatrans receipt (\\S+) (.*)') receipt
WHERE classoid = 'pg_largeobject'::regclass
"""


class Access(NamedTuple):
    may_use: bool | None
    """None if the schema has no table of receipts."""
    would_be_published: bool


def _locate(schema: str) -> str:
    return qualify(TableName(schema, RECEIPTS))


def access_query(schema: str) -> Query:
    return _ACCESS, _locate(schema), schema


def plan_table(request: LoadRequest, access: Access) -> list[str]:
    """The statement that creates the table, if it is missing and would be in no subscriber's way."""
    receipts = _locate(request.target.schema)
    if access.may_use is False:
        raise DatatransError(f"{request.action.name} needs SELECT, INSERT and UPDATE on {receipts}.")
    columns = "target text PRIMARY KEY, transfer text NOT NULL, at timestamptz NOT NULL DEFAULT now()"
    return [] if access.may_use or access.would_be_published else [f"CREATE TABLE {receipts} ({columns})"]


def write_first_receipt(session: Session, request: LoadRequest, access: Access) -> None:
    if not write_receipt(session, request, access):
        raise PassingError(checks.ALREADY_ADDED)


def write_receipt(session: Session, request: LoadRequest, access: Access) -> bool:
    """Waits for any attempt that is writing one. False if this transfer's is there already, under whatever key."""
    if access.may_use is None:
        return _write_comment(session, request)
    receipts = _locate(request.target.schema)
    return bool(
        session.fetch_prepared(
            f"INSERT INTO {receipts} AS r (target, transfer) SELECT $1::text, $2::text "
            f"WHERE NOT EXISTS (SELECT FROM {receipts} WHERE transfer = $2) ON CONFLICT (target) "
            "DO UPDATE SET transfer = $2, at = now() WHERE r.transfer <> $2 RETURNING to_json(true)",
            request.receipt_key,
            request.token,
        )
    )


def _write_comment(session: Session, request: LoadRequest) -> bool:
    """The table's advisory lock keeps other attempts out."""
    is_written, oid = session.fetch_prepared(_IN_COMMENTS, request.token, request.receipt_key)
    if not is_written:
        oid = oid or session.fetch_prepared("SELECT to_json(lo_create(0)::bigint)")
        receipt = f"datatrans receipt {request.token} {request.receipt_key}"
        session.defer(f"COMMENT ON LARGE OBJECT {oid:d} IS {literal(receipt)}")
    return not is_written
