"""Whether source and target are one database, and whether a table would be copied onto itself."""

from datatrans.databases.oracle.catalog.tables import bind, look_up
from datatrans.databases.oracle.session import NO_SUCH_TABLE, NOT_ALLOWED, Session, ignoring
from datatrans.model.names import TableName

_IDENTITY = "SELECT {} FROM dual".format(
    ", ".join(
        f"SYS_CONTEXT('USERENV', '{name}')"
        for name in ("DB_UNIQUE_NAME", "CON_NAME", "INSTANCE_NAME", "SERVER_HOST")
    )
)
_USED = """
SELECT referenced_owner, referenced_name FROM all_dependencies
WHERE owner = :owner AND name = :name AND referenced_type IN ('TABLE', 'VIEW', 'SYNONYM') AND referenced_link_name IS NULL
"""


def is_same_database(source: Session, target: Session) -> bool:
    """In doubt the answer is yes, which only refuses to copy a table onto its own name."""
    source.begin()
    target.begin()
    (*database, instance, host), (*other_database, other_instance, other_host) = (
        session.fetch_rows(_IDENTITY)[0] for session in (source, target)
    )
    if database != other_database or instance != other_instance:
        # Two instances of one database are a cluster.
        return database == other_database
    # A clone has all the same names. Only a session seen from the other side proves it.
    with ignoring(NO_SUCH_TABLE, NOT_ALLOWED):
        return bool(
            source.fetch_value("SELECT 1 FROM v$session WHERE program = :program", program=target.program)
        )
    return bool(host == other_host)


def list_read_tables(source: Session, table: TableName) -> set[TableName]:
    """The table itself and, if it is a view, all that is under it."""
    found = look_up(source, table)
    reached, unread = {table}, [table] if found and found.kind == "VIEW" else []
    while unread:
        used = {TableName(*name) for name in source.fetch_rows(_USED, **bind(unread.pop()))}
        unread += used - reached
        reached |= used
    return reached
