"""Divides a table into chunks that hold each of its rows exactly once: its partitions, or ranges of an indexed column."""

from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

from datatrans.databases.incremental import write_value
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.partitions import list_partitions
from datatrans.databases.oracle.rows.fetch import OracleRows
from datatrans.databases.oracle.session import Session, qualify, quote_name
from datatrans.databases.portable.table import Column, Kind

# Bounds need not be exact, so a sample of about this many rows gives them.
_SAMPLE_ROWS = 200_000
_KINDS = (Kind.NUMBER, Kind.TIMESTAMP, Kind.BINARY, Kind.TEXT)


@dataclass(frozen=True)
class Chunk:
    partition: str | None = None
    condition: str | None = None


def divide(
    session: Session, table: OracleDefinition, row_count: int, streams: int, wanted: int
) -> list[Chunk]:
    """About `wanted` chunks, or none if the table offers no way. `row_count` is an estimate."""
    partitions = list_partitions(session, table.name) if table.is_partitioned else []
    column = _choose_column(table)
    if len(partitions) >= (2 * streams if column else 2):
        largest_first = sorted(partitions, key=lambda partition: -(partition.get("num_rows") or 0))
        return [Chunk(partition=partition["partition_name"]) for partition in largest_first]
    bounds = _find_bounds(session, table, column, row_count, wanted) if column else []
    if not (column and bounds):
        return []
    name = quote_name(column.name)
    conditions = [
        f"{name} < {bounds[0]}",
        *(f"{name} >= {low} AND {name} < {high}" for low, high in pairwise(bounds)),
        f"{name} >= {bounds[-1]}",
    ]
    # An index has no entry for NULL, so this chunk takes a full scan, and goes first.
    return [
        Chunk(condition=each)
        for each in (conditions if column.not_null else [f"{name} IS NULL", *conditions])
    ]


def _choose_column(table: OracleDefinition) -> Column | None:
    """The first of a key or an index, or else each range would be a scan of the whole table."""
    keys = sorted(table.keys, key=lambda key: not key.is_primary)
    indexes = (
        each.index
        for each in table.all_indexes
        if not (each.expressions or each.index.descending or each.is_bitmap or each.is_invisible)
    )
    unsorted = {each.index.columns for each in table.all_indexes if each.is_reverse}
    names = [each.columns[0] for group in (keys, indexes) for each in group if each.columns not in unsorted]
    columns = {column.name: column for column in table.columns}
    usable = (columns[name] for name in names if not table.details[name].collation)
    return next((column for column in usable if column.type.kind in _KINDS), None)


def _find_bounds(
    session: Session, table: OracleDefinition, column: Column, row_count: int, wanted: int
) -> list[str]:
    """Rising literals, with about the same number of rows between any two."""
    name = quote_name(column.name)
    sample = f" SAMPLE BLOCK ({100 * _SAMPLE_ROWS / row_count:.6f})" if row_count > 2 * _SAMPLE_ROWS else ""
    tiles = f"SELECT {name}, NTILE({wanted}) OVER (ORDER BY {name}) AS datatrans_tile FROM {qualify(table.name)}{sample} WHERE {name} IS NOT NULL"
    starts = f"(SELECT MIN({name}) AS {name}, datatrans_tile FROM ({tiles}) t GROUP BY datatrans_tile) s WHERE datatrans_tile > 1 ORDER BY datatrans_tile"
    with closing(OracleRows(session, starts).read([column])) as batches:
        values = [value for batch in batches for value in batch.columns[0]]
    if sample and not values:
        # The table has shrunk since its statistics were gathered.
        return _find_bounds(session, table, column, 0, wanted)
    return list(dict.fromkeys(filter(None, (_write_bound(column, value) for value in values))))


def _write_bound(column: Column, value: str | bytes) -> str | None:
    """A literal must sort as the value did, or two ranges could overlap. Other text might not, once converted."""
    if isinstance(value, bytes):
        return f"HEXTORAW('{value.hex()}')"
    is_sure = column.type.kind is not Kind.TEXT or (value.isascii() and value.isprintable())
    return write_value(column, value) if is_sure else None
