"""The marks of incremental loads. Each is committed with its rows, and is only good for that very table."""

import hashlib

from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.session import Session, qualify
from datatrans.databases.protocol import MARKS
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import TableName


def locate_marks(request: LoadRequest) -> TableName:
    return TableName(request.target.schema, MARKS.upper())


def define_marks(request: LoadRequest) -> str:
    columns = "target VARCHAR2(64) PRIMARY KEY, subject VARCHAR2(100) NOT NULL, highest VARCHAR2(200)"
    return f"CREATE TABLE {qualify(locate_marks(request))} ({columns})"


def read_mark(session: Session, request: LoadRequest, subject: str) -> str | None:
    sql = (
        f"SELECT highest FROM {qualify(locate_marks(request))} WHERE target = :target AND subject = :subject"
    )
    found = session.fetch_value(sql, target=_key(request), subject=_bind(session, subject, request.target))
    return None if request.job.reset else found


def write_mark(
    session: Session, request: LoadRequest, subject: str, highest: str | None, table: TableName
) -> None:
    """`table` is the one that holds the rows, which may still have to be renamed."""
    marks = qualify(locate_marks(request))
    session.run(f"DELETE FROM {marks} WHERE target = :target", target=_key(request))
    session.run(
        f"INSERT INTO {marks} (target, subject, highest) VALUES (:target, :subject, :highest)",
        target=_key(request),
        subject=_bind(session, subject, table),
        highest=highest,
    )


def _bind(session: Session, subject: str, table: TableName) -> str:
    found = look_up(session, table)
    return f"{subject} {found and found.id}"


def _key(request: LoadRequest) -> str:
    return hashlib.sha256(request.target.name.encode()).hexdigest()
