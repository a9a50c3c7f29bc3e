"""Staging tables. A new table is filled under another name, and one rename makes it appear whole."""

import hashlib

from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.session import NO_SUCH_TABLE, Session, ignoring, qualify, quote_name
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import TableName

_LEFT_OVER = """
SELECT owner, table_name FROM all_tables
WHERE owner IN (:owner, :login) AND (table_name LIKE :staging OR table_name = :old)
"""


def name_staging(request: LoadRequest, schema: str) -> TableName:
    """Each attempt has its own, so that dropping it stops that attempt from ever publishing."""
    return TableName(schema, f"{_prefix_transfer(request)}{request.attempt}")


def name_key_staging(staging: TableName, request: LoadRequest) -> TableName:
    """Its name reads as the same attempt's."""
    return TableName(staging.schema, f"{_prefix_transfer(request)}0{request.attempt}")


def define_publish(request: LoadRequest, staging: TableName, replaces: bool) -> list[str]:
    """The statements that `publish` runs."""
    renames = [_define_rename(old, new) for old, new in _list_renames(request, staging, replaces)]
    return [*renames, define_drop(_name_old(request))] if replaces else renames


def publish(session: Session, request: LoadRequest, staging: TableName, replaces: bool) -> None:
    for old, new in _list_renames(request, staging, replaces):
        _rename(session, old, new)
    if replaces:
        drop(session, _name_old(request))


def _list_renames(
    request: LoadRequest, staging: TableName, replaces: bool
) -> list[tuple[TableName, TableName]]:
    arrival = (staging, request.target)
    return [(request.target, _name_old(request)), arrival] if replaces else [arrival]


def define_drop(table: TableName) -> str:
    return f"DROP TABLE {qualify(table)} PURGE"


def drop(session: Session, table: TableName) -> None:
    with ignoring(NO_SUCH_TABLE):
        session.run(define_drop(table))


def drop_left_over(session: Session, request: LoadRequest, only_own: bool = False) -> None:
    """Drop the staging tables of this attempt and, unless `only_own`, those before it. Undo half a REPLACE."""
    old, ours = _name_old(request), _prefix_transfer(request)
    values = {
        "owner": old.schema,
        "login": session.user,
        "staging": f"{_prefix_table(request)}%",
        "old": old.name,
    }
    found = [TableName(*name) for name in session.fetch_rows(_LEFT_OVER, **values)]
    for table in found:
        attempt = int(table.name.removeprefix(ours)) if table.name.startswith(ours) else -1
        if table.name != old.name and (
            attempt == request.attempt if only_own else attempt <= request.attempt
        ):
            drop(session, table)
    # Only now, since until its staging table was gone an earlier attempt could still rename.
    if found and look_up(session, old):
        if look_up(session, request.target):
            drop(session, old)
        else:
            _rename(session, old, request.target)


def _rename(session: Session, table: TableName, to: TableName) -> None:
    session.run(_define_rename(table, to))


def _define_rename(table: TableName, to: TableName) -> str:
    return f"ALTER TABLE {qualify(table)} RENAME TO {quote_name(to.name)}"


def _name_old(request: LoadRequest) -> TableName:
    return TableName(request.target.schema, f"DATATRANS_O{_digest(request.target)[:12]}")


def _prefix_table(request: LoadRequest) -> str:
    return f"DATATRANS_S{_digest(request.target)[:10]}"


def _prefix_transfer(request: LoadRequest) -> str:
    return f"{_prefix_table(request)}{_digest(request.token)[:4]}"


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest().upper()
