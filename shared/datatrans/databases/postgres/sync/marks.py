"""What a load notes about a table for the next one. A mark is written in the target, in the transaction of its rows."""

import json
from dataclasses import dataclass
from typing import Any

from datatrans.databases.postgres.catalog.versions import Version
from datatrans.databases.postgres.session import Query, Session, qualify
from datatrans.databases.protocol import MARKS
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import TableName

# The last value is whether a publication of all tables, or of a schema's, has taken the table in, and this role can end that.
_ACCESS = """
SELECT json_build_array(
    (SELECT has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'INSERT') AND has_table_privilege(oid, 'UPDATE')
     FROM pg_class WHERE oid = to_regclass($1)),
    (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $2),
    (SELECT relpersistence = 'p' AND pg_has_role(relowner, 'USAGE') AND EXISTS (SELECT FROM pg_publication)
            AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid) FROM pg_class c WHERE oid = to_regclass($1)))
"""


@dataclass(frozen=True)
class SyncState:
    subject: str
    """A digest of what was asked for. A load that asks for anything else ignores the mark."""
    target: Version
    source: Version | None = None
    highest: str | None = None
    """The highest value of the `incremental` column."""
    columns: list[str] | None = None
    """The loaded columns, if a load that finds no new row version has nothing else to do or to say."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SyncState":
        source = stored["source"] and Version(**stored["source"])
        return cls(
            stored["subject"], Version(**stored["target"]), source, stored["highest"], stored.get("columns")
        )


def locate_marks(request: LoadRequest) -> str:
    return qualify(TableName(request.target.schema, MARKS))


def define_marks(request: LoadRequest) -> str:
    """No publication takes in an unlogged table. A crash empties it, but any restart voids the marks anyway."""
    columns = "target text PRIMARY KEY, mark json NOT NULL, at timestamptz NOT NULL DEFAULT now()"
    return f"CREATE UNLOGGED TABLE {locate_marks(request)} ({columns})"


def ask_access(request: LoadRequest) -> Query:
    return _ACCESS, locate_marks(request), request.target.schema


def ask_mark(request: LoadRequest) -> Query:
    return f"SELECT mark FROM {locate_marks(request)} WHERE target = $1", request.target.name


def plan_marks(session: Session, request: LoadRequest) -> list[str] | None:
    """The statement that creates the table, if it is missing, or keeps it from subscribers. None if this role can keep no marks."""
    may_use, may_create, may_be_published = session.fetch_prepared(*ask_access(request))
    if may_use is None:
        return None if may_create is False else [define_marks(request)]
    if may_be_published:
        return [f"ALTER TABLE {locate_marks(request)} SET UNLOGGED"]
    return [] if may_use else None


def read_mark(session: Session, request: LoadRequest, subject: str) -> SyncState | None:
    found = session.fetch_prepared(*ask_mark(request))
    if request.job.reset or not found or found.get("subject") != subject:
        return None
    return SyncState.from_json(found)


def write_mark(session: Session, request: LoadRequest, mark: SyncState) -> None:
    session.fetch_prepared(
        f"INSERT INTO {locate_marks(request)} (target, mark) VALUES ($1, $2) "
        "ON CONFLICT (target) DO UPDATE SET mark = $2, at = now() RETURNING to_json(true)",
        request.target.name,
        json.dumps(mark, default=vars),
    )
