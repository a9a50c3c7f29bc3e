"""SQL that tells whether a staged row `s` differs from the target's row `t`."""

from collections.abc import Sequence

from datatrans.databases.oracle.catalog.types import LOBS
from datatrans.databases.oracle.session import quote_name
from datatrans.databases.portable.table import Column, Kind

_AS_LOB = {Kind.XML: "XMLSERIALIZE(CONTENT {} AS CLOB)", Kind.JSON: "JSON_SERIALIZE({} RETURNING CLOB)"}


def is_lob(column: Column) -> bool:
    """Oracle can neither compare nor sort such a column."""
    return column.type.sql in LOBS or column.type.kind in _AS_LOB


def list_sort_values(column: Column, alias: str = "") -> list[str]:
    """Two times are equal if they are the same instant, whatever their zones."""
    value = alias + quote_name(column.name)
    return [value, f"TO_CHAR({value}, 'TZR')"] if column.type.kind is Kind.ZONED else [value]


def find_difference(columns: Sequence[Column]) -> str:
    tests = []
    for column in columns:
        for ours, theirs in zip(list_sort_values(column, "t."), list_sort_values(column, "s."), strict=True):
            differs = f"{ours} <> {theirs}"
            if is_lob(column):
                form = "{}" if column.type.sql in LOBS else _AS_LOB[column.type.kind]
                differs = f"DBMS_LOB.COMPARE({form.format(ours)}, {form.format(theirs)}) <> 0"
            tests.append(
                f"{differs} OR ({ours} IS NULL AND {theirs} IS NOT NULL) OR ({ours} IS NOT NULL AND {theirs} IS NULL)"
            )
    return f"({' OR '.join(tests) or '1 = 0'})"
