"""SQL that tells whether two rows differ. Oracle can neither compare nor sort a LOB, so its length and start stand for it."""

from collections.abc import Sequence

from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.types import AS_CLOB, LOBS
from datatrans.databases.oracle.session import quote_name
from datatrans.databases.portable.table import Column, Kind

# This many characters fit a VARCHAR2 in any character set.
_SHORT = 1000


def _to_lob(column: Column, alias: str) -> str | None:
    form = "{}" if column.type.sql in LOBS else AS_CLOB.get(column.type.kind)
    return form and form.format(alias + quote_name(column.name))


def _to_exact(table: OracleDefinition, name: str, alias: str) -> str:
    value = alias + quote_name(name)
    return f"({value} COLLATE BINARY)" if table.details[name].collation else value


def match_keys(table: OracleDefinition, key: Sequence[str], left: str, right: str) -> str:
    """A condition for two rows with the very same key. The target's collation could take two keys for one."""
    return " AND ".join(f"{_to_exact(table, name, f'{left}.')} = {right}.{quote_name(name)}" for name in key)


def list_sort_values(table: OracleDefinition, column: Column, alias: str = "") -> list[str]:
    """Two times are equal if they are the same instant, so their zones are compared too."""
    if lob := _to_lob(column, alias):
        return [f"DBMS_LOB.GETLENGTH({lob})", f"DBMS_LOB.SUBSTR({lob}, {_SHORT}, 1)"]
    value = _to_exact(table, column.name, alias)
    return [value, f"TO_CHAR({value}, 'TZR')"] if column.type.kind is Kind.ZONED else [value]


def find_long_lobs(columns: Sequence[Column], alias: str = "") -> str:
    """A condition for the rows that the sort values do not tell apart, or "" if there can be none."""
    return " OR ".join(
        f"DBMS_LOB.GETLENGTH({lob}) > {_SHORT}" for column in columns if (lob := _to_lob(column, alias))
    )


def find_unequal_lobs(columns: Sequence[Column]) -> str:
    """A condition for the target's row `t` and the staged row `s`."""
    return " OR ".join(
        f"DBMS_LOB.COMPARE({lob}, {_to_lob(column, 's.')}) <> 0"
        for column in columns
        if (lob := _to_lob(column, "t."))
    )


def find_difference(table: OracleDefinition, columns: Sequence[Column], has_long_lobs: bool) -> str:
    """A condition for the target's row `t` and the staged row `s`. Whole LOBs are slow to compare, so only if need be."""
    tests: list[str] = []
    for column in columns:
        values = (list_sort_values(table, column, alias) for alias in ("t.", "s."))
        tests += (
            f"{old} <> {new} OR ({old} IS NULL AND {new} IS NOT NULL) OR ({old} IS NOT NULL AND {new} IS NULL)"
            for old, new in zip(*values, strict=True)
        )
    if has_long_lobs and (unequal := find_unequal_lobs(columns)):
        tests.append(unequal)
    return f"({' OR '.join(tests) or '1 = 0'})"
