"""Table locks, always taken in one order so that transfers cannot deadlock each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from datatrans.databases.postgres.catalog.relation import to_names
from datatrans.databases.postgres.session import Session, qualify
from datatrans.model.names import TableName


class Mode(IntEnum):
    ROW_SHARE = 1
    SHARE_UPDATE_EXCLUSIVE = 2
    SHARE_ROW_EXCLUSIVE = 3
    ACCESS_EXCLUSIVE = 4


@dataclass(frozen=True)
class TableHandle:
    """What can be known of a table without waiting for any lock on it."""

    oid: int
    root_oid: int
    kind: str
    is_owned: bool
    is_lockable: bool
    is_root_readable: bool
    names: tuple[TableName, ...]
    """The table's own name, then those of the partitioned tables above it."""

    @property
    def name(self) -> TableName:
        return self.names[0]

    @property
    def sql(self) -> str:
        return qualify(self.name)


def select_handle(oid: str) -> str:
    """A subquery for `to_handle`."""
    return f"""(
    SELECT json_build_array(h.oid::bigint, coalesce(pg_partition_root(h.oid)::oid, h.oid)::bigint, h.relkind,
        pg_has_role(h.relowner, 'USAGE'), has_table_privilege(h.oid, 'UPDATE, DELETE, TRUNCATE'),
        has_table_privilege(coalesce(pg_partition_root(h.oid)::oid, h.oid), 'SELECT'),
        (SELECT json_agg((SELECT json_build_array((SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname)
                          FROM pg_class WHERE oid = up.oid) ORDER BY up.depth)
         FROM (SELECT h.oid, 0 UNION ALL
               SELECT * FROM pg_partition_ancestors(h.oid) WITH ORDINALITY a WHERE a.relid <> h.oid) up(oid, depth)))
    FROM pg_class h WHERE h.oid = {oid})"""


def to_handle(found: list[Any]) -> TableHandle:
    oid, root_oid, kind, is_owned, is_lockable, is_root_readable, names = found
    return TableHandle(oid, root_oid, kind, is_owned, is_lockable, is_root_readable, to_names(names))


_HANDLE = f"SELECT {select_handle('to_regclass($1)')}"


def find_handle(session: Session, table: TableName) -> TableHandle | None:
    found = session.fetch_prepared(_HANDLE, qualify(table))
    return to_handle(found) if found else None


def lock_tables(session: Session, wanted: Iterable[tuple[TableHandle, Mode]]) -> None:
    """Tables that this role may not lock by name are locked by the statements that use them."""
    modes: dict[TableHandle, Mode] = {}
    for table, mode in wanted:
        if table.is_lockable:
            modes[table] = max(mode, modes.get(table, mode))
    statements = []
    for table in sorted(modes, key=lambda table: (table.root_oid, len(table.names), table.oid)):
        if len(table.names) > 1 and table.is_root_readable:
            # Work on a partition soon looks at its root, whose own transfer locks that first.
            statements.append(f"LOCK TABLE ONLY {qualify(table.names[-1])} IN ACCESS SHARE MODE")
        mode_sql = modes[table].name.replace("_", " ")
        statements.append(f"LOCK TABLE {'ONLY ' if table.kind == 'r' else ''}{table.sql} IN {mode_sql} MODE")
    session.run(*statements)
