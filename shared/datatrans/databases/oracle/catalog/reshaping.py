"""A source table as `source_query`, `add_columns` and `primary_key` define it."""

from collections.abc import Sequence
from dataclasses import replace

import oracledb

from datatrans.databases.oracle.catalog.definition import ColumnDetail, OracleDefinition, OracleKey
from datatrans.databases.oracle.catalog.types import to_portable_type
from datatrans.databases.oracle.session import CARRIED_ROWID, Record, Session, quote_name, quote_names
from datatrans.databases.portable.table import Column, Key
from datatrans.databases.requests import ReadRequest
from datatrans.databases.rules import reshaping
from datatrans.errors import describe_omission

# By the driver's names. What an expression gives may have any number of fractional digits.
_TYPES = {
    "VARCHAR": "VARCHAR2",
    "NVARCHAR": "NVARCHAR2",
    "LONG_RAW": "LONG RAW",
    "TIMESTAMP": "TIMESTAMP(9)",
    "TIMESTAMP_TZ": "TIMESTAMP(9) WITH TIME ZONE",
    "TIMESTAMP_LTZ": "TIMESTAMP(9) WITH LOCAL TIME ZONE",
    "INTERVAL_DS": "INTERVAL DAY(9) TO SECOND(9)",
    "INTERVAL_YM": "INTERVAL YEAR(9) TO MONTH",
}
_MAX_BYTES = 4000
_FLOATING = -127


def _to_record(seen: oracledb.FetchInfo) -> Record:
    """What ALL_TAB_COLS would say of such a column."""
    name = seen.type_code.name.removeprefix("DB_TYPE_")
    is_fixed = name == "NUMBER" and seen.precision and seen.scale != _FLOATING
    precision, scale = (
        (seen.precision, seen.scale) if is_fixed else (None, None) if name == "NUMBER" else (9, 9)
    )
    length = seen.display_size or _MAX_BYTES
    size = max(seen.internal_size or 0, min(4 * length, _MAX_BYTES))
    sizes = {"data_precision": precision, "data_scale": scale, "char_length": length, "char_used": "C"}
    return {
        "data_type": _TYPES.get(name, name),
        "data_length": (seen.internal_size or size) if name == "RAW" else size,
        **sizes,
    }


def _describe_columns(session: Session, query: str, parameter: str) -> list[Column]:
    with reshaping.evaluating(parameter, "source"), session.cursor() as cursor:
        cursor.execute(f"SELECT * FROM ({query}\n) q WHERE 1 = 0")
        described = cursor.description or ()
    return [
        Column(seen.name, to_portable_type(_to_record(seen), session.character_set)) for seen in described
    ]


def describe_query(session: Session, request: ReadRequest) -> OracleDefinition:
    assert request.query is not None
    columns = _describe_columns(session, request.query, "source_query")
    reshaping.check_result_names([column.name for column in columns])
    return OracleDefinition(
        request.table, tuple(columns), details={column.name: ColumnDetail() for column in columns}
    )


def add_columns(
    session: Session, table: OracleDefinition, request: ReadRequest, from_clause: str, carried: Sequence[str]
) -> tuple[OracleDefinition, str]:
    """Also returns a query that stands for the rows. No expression, and no later condition, can see what the job hides."""
    names = [column.name for column in table.columns]
    values = [
        f"{sql} AS {quote_name(name)}"
        for name, sql in reshaping.name_added(request, names, str.upper).items()
    ]
    rows = f"(SELECT {', '.join([quote_names(names), *carried])} FROM {from_clause}) {quote_name(table.name.name)}"
    added = (
        _describe_columns(session, f"SELECT {', '.join(values)} FROM {rows}", "add_columns") if values else []
    )
    details = {**table.details, **{column.name: ColumnDetail() for column in added}}
    query = (
        f"SELECT {', '.join([quote_names(names), *values, *(CARRIED_ROWID for _ in carried)])} FROM {rows}"
    )
    return replace(table, columns=(*table.columns, *added), details=details), query


def declare_key(table: OracleDefinition, request: ReadRequest) -> tuple[OracleDefinition, list[str]]:
    """Also returns what is left out for it."""
    dangling = [
        key
        for key in table.all_foreign_keys
        if reshaping.is_rekeyed(request, [key.parent], key.parent_columns)
    ]
    table = replace(
        table,
        foreign_keys=tuple(key for key in table.foreign_keys if key not in dangling),
        all_foreign_keys=tuple(key for key in table.all_foreign_keys if key not in dangling),
    )
    if declared := request.find_key([table.name]):
        table = with_primary_key(
            table, reshaping.name_key(declared, [column.name for column in table.columns])
        )
    return table, [describe_omission(f"foreign key {key.name}", reshaping.REKEYED) for key in dangling]


def with_primary_key(table: OracleDefinition, names: tuple[str, ...]) -> OracleDefinition:
    """The index of the key that it replaces goes too."""
    if names == table.primary_key:
        return table
    key = Key(f"{table.name.name[:120]}_PKEY", names, is_primary=True)
    indexes = {
        own.index.name
        for own in table.all_indexes
        if own.index.is_unique and own.index.columns == table.primary_key
    }
    return replace(
        table,
        columns=tuple(
            replace(column, not_null=True) if column.name in names else column for column in table.columns
        ),
        keys=(key, *(other for other in table.keys if not (other.is_primary or other.columns == names))),
        all_keys=(
            OracleKey(key),
            *(own for own in table.all_keys if not (own.key.is_primary or own.key.columns == names)),
        ),
        indexes=tuple(index for index in table.indexes if index.name not in indexes),
        all_indexes=tuple(own for own in table.all_indexes if own.index.name not in indexes),
    )
