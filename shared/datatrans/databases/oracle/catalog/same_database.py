"""Whether source and target are one database, and whether a table would be copied onto itself."""

from typing import NamedTuple

from datatrans.databases.oracle.catalog.definition import bind
from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.session import Session
from datatrans.model.names import TableName


class _Identity(NamedTuple):
    name: str
    container: str | None
    instance: str
    host: str
    dbid: str | None
    role: str | None


_IDENTITY = "SELECT {} FROM dual".format(
    ", ".join(
        f"SYS_CONTEXT('USERENV', '{name}')"
        for name in ("DB_UNIQUE_NAME", "CON_NAME", "INSTANCE_NAME", "SERVER_HOST", "DBID", "DATABASE_ROLE")
    )
)
_USED = """
SELECT referenced_owner, referenced_name FROM all_dependencies
WHERE owner = :owner AND name = :name AND referenced_type IN ('TABLE', 'VIEW', 'SYNONYM') AND referenced_link_name IS NULL
"""


def is_same_database(source_session: Session, target_session: Session) -> bool:
    """In doubt the answer is yes, which only refuses to copy a table onto its own name."""
    source_session.begin()
    target_session.begin()
    source, target = (_Identity(*each.fetch_rows(_IDENTITY)[0]) for each in (source_session, target_session))
    if source.container != target.container:
        return False
    if source.name != target.name:
        # A standby has a name of its own, but would overwrite its primary's table with a stale copy.
        return source.role == "PHYSICAL STANDBY" and source.dbid == target.dbid
    if source.instance != target.instance:
        # Two instances of one database are a cluster.
        return True
    # A clone has all the same names. Only a session seen from the other side proves it.
    seen = source_session.fetch_if_allowed(
        "SELECT 1 FROM v$session WHERE :name IN (program, module)", name=target_session.program
    )
    return source.host == target.host if seen is None else bool(seen)


def list_read_tables(source: Session, table: TableName) -> set[TableName]:
    """The table itself and, if it is a view, all that is under it."""
    found = look_up(source, table)
    reached, unread = {table}, [table] if found and found.kind == "VIEW" else []
    while unread:
        used = {TableName(*name) for name in source.fetch_rows(_USED, **bind(unread.pop()))}
        unread += used - reached
        reached |= used
    return reached
