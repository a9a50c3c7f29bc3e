"""A table as Oracle's dictionary describes it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import oracledb

from datatrans.databases.oracle.catalog.types import to_portable_type
from datatrans.databases.oracle.session import STAGING_TABLES, Record, Session, qualify
from datatrans.databases.portable.table import Column, ForeignKey, Index, Key, Table
from datatrans.model.names import TableName

_OBJECT = """
SELECT object_type, object_id FROM all_objects
WHERE owner = :owner AND object_name = :name AND object_type IN ('TABLE', 'VIEW', 'MATERIALIZED VIEW', 'SYNONYM')
ORDER BY object_type
"""
_COLUMNS = (
    "SELECT * FROM all_tab_cols WHERE owner = :owner AND table_name = :name ORDER BY column_id, column_name"
)
_CONSTRAINTS = (
    "SELECT * FROM all_constraints WHERE owner = :owner AND table_name = :name ORDER BY constraint_name"
)
_INCOMING = """
SELECT * FROM all_constraints WHERE constraint_type = 'R' AND status = 'ENABLED' AND r_owner = :owner
  AND r_constraint_name IN (SELECT constraint_name FROM all_constraints WHERE owner = :owner AND table_name = :name)
ORDER BY owner, constraint_name
"""
_KEY_COLUMNS = """
SELECT table_name, column_name FROM all_cons_columns WHERE owner = :owner AND constraint_name = :name ORDER BY position
"""
_INDEXES = """
SELECT i.owner, i.index_name, i.index_type, i.uniqueness, c.column_name, c.descend
FROM all_indexes i JOIN all_ind_columns c ON c.index_owner = i.owner AND c.index_name = i.index_name
WHERE i.table_owner = :owner AND i.table_name = :name ORDER BY i.index_name, c.column_position
"""
_EXPRESSIONS = """
SELECT column_position, column_expression FROM all_ind_expressions WHERE index_owner = :owner AND index_name = :name
"""
_TRIGGERS = """
SELECT owner, trigger_name, triggering_event, status FROM all_triggers
WHERE table_owner = :owner AND table_name = :name ORDER BY trigger_name
"""
_BY_DRIVER = {
    oracledb.DB_TYPE_BOOLEAN: "BOOLEAN",
    oracledb.DB_TYPE_JSON: "JSON",
    oracledb.DB_TYPE_XMLTYPE: "XMLTYPE",
}
OUR_TABLES = re.compile(f"DATATRANS_(RECEIPTS|MARKS|ASIDE)|{STAGING_TABLES.pattern}")
ON_DELETE = {"CASCADE": "ON DELETE CASCADE", "SET NULL": "ON DELETE SET NULL"}
DEFERRALS = {"IMMEDIATE": "DEFERRABLE", "DEFERRED": "DEFERRABLE INITIALLY DEFERRED"}


class ObjectInfo(NamedTuple):
    kind: str
    id: int
    """It survives a rename."""


class TableTrigger(NamedTuple):
    name: TableName
    events: str
    is_enabled: bool


def bind(table: TableName) -> dict[str, str]:
    return {"owner": table.schema, "name": table.name}


def look_up(session: Session, table: TableName) -> ObjectInfo | None:
    found = session.fetch_rows(_OBJECT, **bind(table))
    return ObjectInfo(*found[0]) if found else None


def describe(session: Session, table: TableName) -> Table | None:
    columns = _list_columns(session, table)
    if not columns:
        return None
    keys, foreign_keys, left_behind = [], [], []
    for record in list(session.read_records(_CONSTRAINTS, **bind(table))):
        kind, name = record["constraint_type"], record["constraint_name"]
        if kind in "PUR" and record["status"] != "ENABLED":
            left_behind.append(f"constraint {name} (it is disabled)")
        elif kind in "PU":
            names = _read_key(session, table.schema, name)[1]
            keys.append(Key(_name_key(record, names), names, kind == "P", _find_deferral(record)))
        elif kind == "R" and (key := _to_foreign_key(session, record)):
            foreign_keys.append(replace(key, name=_name_key(record, key.columns)))
        elif kind == "R":
            left_behind.append(f"foreign key {name} (its parent is not visible to this user)")
        elif kind == "C" and not _is_not_null(record, columns):
            left_behind.append(f"check {name}")
    indexes = []
    for name, index in _list_indexes(session, table, {column.name for column in columns}):
        if index is None:
            left_behind.append(f"index {name} (it is not on plain columns)")
        elif not any(key.columns == index.columns and not index.descending for key in keys):
            indexes.append(index)
    left_behind += (f"trigger {trigger.name.name}" for trigger in list_triggers(session, table))
    return Table(table, tuple(columns), tuple(keys), tuple(indexes), tuple(foreign_keys), tuple(left_behind))


def list_foreign_keys(session: Session, table: TableName) -> list[ForeignKey]:
    """The enabled ones from and to the table, under their true names."""
    records = [
        *session.read_records(_CONSTRAINTS, **bind(table)),
        *session.read_records(_INCOMING, **bind(table)),
    ]
    # The table that a REPLACE is about to drop is nobody's child.
    enabled = (
        r
        for r in records
        if r["constraint_type"] == "R"
        and r["status"] == "ENABLED"
        and not OUR_TABLES.fullmatch(r["table_name"])
    )
    return list(dict.fromkeys(filter(None, (_to_foreign_key(session, record) for record in enabled))))


def list_triggers(session: Session, table: TableName) -> list[TableTrigger]:
    return [
        TableTrigger(TableName(owner, name), events, status == "ENABLED")
        for owner, name, events, status in session.fetch_rows(_TRIGGERS, **bind(table))
    ]


def _list_columns(session: Session, table: TableName) -> list[Column]:
    records = list(filter(_is_user_column, session.read_records(_COLUMNS, **bind(table))))
    if not records:
        return []
    # How values will arrive is the driver's to say. This also fails at once if the table may not be read.
    with session.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {qualify(table)} WHERE 1 = 0")
        fetched = {column.name: column for column in cursor.description or ()}
    columns = []
    for record in records:
        if seen := fetched.get(record["column_name"]):
            record["data_type"] = _BY_DRIVER.get(seen.type_code, record["data_type"])
            if record["data_type"] == "NUMBER" and record["data_precision"]:
                record["data_scale"] = seen.scale
        # An XMLTYPE is listed as virtual, over a hidden column that stores it.
        is_generated = record["virtual_column"] == "YES" and record["data_type"] != "XMLTYPE"
        is_identity = record["identity_column"] == "YES"
        default = (record["data_default"] or "NULL").strip().upper()
        columns.append(
            Column(
                record["column_name"],
                to_portable_type(record, session.character_set),
                not_null=record["nullable"] == "N",
                has_default=default != "NULL" and not (is_generated or is_identity),
                is_identity=is_identity,
                is_generated=is_generated,
            )
        )
    return columns


def _is_user_column(column: Record) -> bool:
    """An invisible column is hidden too, like those that Oracle makes for indexes and unused columns."""
    is_oracles = column.get("user_generated") == "NO" or column["column_name"].startswith("SYS_")
    return column["hidden_column"] == "NO" or not is_oracles


def _is_not_null(check: Record, columns: list[Column]) -> bool:
    return any(c.not_null and check["search_condition"] == f'"{c.name}" IS NOT NULL' for c in columns)


def _read_key(session: Session, owner: str, name: str) -> tuple[str | None, tuple[str, ...]]:
    """The constraint's table and columns."""
    rows = session.fetch_rows(_KEY_COLUMNS, owner=owner, name=name)
    return rows[0][0] if rows else None, tuple(column for _, column in rows)


def _name_key(record: Record, columns: tuple[str, ...]) -> str:
    """A name such as SYS_C0012345 means nothing in another database, or is taken there."""
    if record["generated"] == "USER NAME" and not record["constraint_name"].startswith("BIN$"):
        return str(record["constraint_name"])
    ending = {"P": ["PKEY"], "U": [*columns, "KEY"], "R": [*columns, "FKEY"]}[record["constraint_type"]]
    return "_".join([record["table_name"], *ending])


def _find_deferral(record: Record) -> str:
    return DEFERRALS[record["deferred"]] if record.get("deferrable") == "DEFERRABLE" else ""


def _to_foreign_key(session: Session, record: Record) -> ForeignKey | None:
    parent, parent_columns = _read_key(session, record["r_owner"], record["r_constraint_name"])
    columns = _read_key(session, record["owner"], record["constraint_name"])[1]
    # Each query sees the dictionary anew, so a key may be gone by now.
    if parent is None or not columns:
        return None
    return ForeignKey(
        record["constraint_name"],
        TableName(record["owner"], record["table_name"]),
        columns,
        TableName(record["r_owner"], parent),
        parent_columns,
        ON_DELETE.get(record["delete_rule"], ""),
        _find_deferral(record),
        record["validated"] == "VALIDATED",
    )


def _list_indexes(session: Session, table: TableName, known: set[str]) -> Iterator[tuple[str, Index | None]]:
    parts = defaultdict(list)
    for owner, name, kind, uniqueness, column, direction in session.fetch_rows(_INDEXES, **bind(table)):
        parts[owner, name, kind, uniqueness].append((column, direction == "DESC"))
    for (owner, name, kind, uniqueness), columns in parts.items():
        if "FUNCTION" in kind:
            # A descending column counts as a function, whose expression is its quoted name.
            for position, expression in session.fetch_rows(_EXPRESSIONS, owner=owner, name=name):
                columns[position - 1] = (expression[1:-1], columns[position - 1][1])
        names = tuple(column for column, _ in columns)
        descending = tuple(column for column, descends in columns if descends)
        is_plain = known.issuperset(names) and "DOMAIN" not in kind
        yield name, Index(name, names, descending, uniqueness == "UNIQUE") if is_plain else None
