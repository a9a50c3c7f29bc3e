"""Reads rows as portable batches.

Left to itself the driver rounds numbers, cuts nanoseconds, drops time zones and parses JSON. So all that
can be is fetched as text.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import oracledb

from datatrans.errors import DatatransError
from datatrans_workers.oracle.session import Session, spell
from datatrans_workers.oracle.types import LOBS, LONGS
from datatrans_workers.portable.table import INTERVALS, TIMES, Batch, Batches, Column, Kind, Values
from datatrans_workers.portable.values import BILLION, Moment, Span

BATCH_BYTES = 16 * 1024 * 1024
_MOST_ROWS = 5000
# A LOB up to this length comes with its row. A longer one is read by itself, through its locator.
_INLINE = 8192
# LONG, XML and JSON have no length that could be asked first.
_UNKNOWN_WIDTH = BATCH_BYTES // 16
_OVERHEAD = 80
_LOCATOR = "L"
_INLINE_TYPES = {
    oracledb.DB_TYPE_CLOB: oracledb.DB_TYPE_LONG,
    oracledb.DB_TYPE_NCLOB: oracledb.DB_TYPE_LONG_NVARCHAR,
    oracledb.DB_TYPE_BLOB: oracledb.DB_TYPE_LONG_RAW,
}


@dataclass(frozen=True)
class Field:
    """How one column is read."""

    selected: tuple[str, ...]
    combine: Callable[..., Any] | None = None
    """Makes a value from what was selected, unless the last of that is NULL."""
    width: int = 0


class OracleRows:
    def __init__(self, session: Session, rows: str) -> None:
        """`rows` is what follows FROM. One statement sees one snapshot, its LOBs included."""
        self._session, self._rows = session, rows

    def read(self, columns: Sequence[Column]) -> Batches:
        decoder = Decoder(columns)
        with self._session.cursor() as cursor:
            cursor.arraysize, cursor.prefetchrows = decoder.rows_a_fetch, 0
            cursor.outputtypehandler = _choose_variable
            try:
                cursor.execute(f"SELECT {decoder.select_list} FROM {self._rows}")
                while rows := cursor.fetchmany():
                    yield from decoder.decode(rows)
            except UnicodeDecodeError:
                texts = ", ".join(column.name for column in columns if column.type.kind is Kind.TEXT)
                raise DatatransError(
                    f"One of the columns {texts} holds bytes that are no text. Mend them."
                ) from None

    def check_readable(self, columns: Sequence[Column]) -> None:
        self._session.finds(self._rows)

    def interrupt(self) -> None:
        self._session.interrupt()


class Decoder:
    """From fetched rows to batches."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._fields = [_choose_field(column) for column in columns]
        selected = [
            (sql, column.type.sql in LOBS and sql == field.selected[-1])
            for column, field in zip(columns, self._fields, strict=True)
            for sql in field.selected
        ]
        self._locators = [at for at, (_, is_locator) in enumerate(selected) if is_locator]
        self.select_list = ", ".join(
            f"{sql} AS {_LOCATOR if is_locator else 'V'}{at}" for at, (sql, is_locator) in enumerate(selected)
        )
        width = sum(field.width + _OVERHEAD for field in self._fields)
        self.rows_a_fetch = max(1, min(_MOST_ROWS, BATCH_BYTES // width))

    def decode(self, rows: list[tuple[Any, ...]]) -> Iterator[Batch]:
        for part in self._read_lobs(rows) if self._locators else [rows]:
            fetched = zip(*part, strict=True)
            yield Batch(
                [
                    _decode_column(column, field, [next(fetched) for _ in field.selected])
                    for column, field in zip(self._columns, self._fields, strict=True)
                ],
                len(part),
            )

    def _read_lobs(self, rows: list[tuple[Any, ...]]) -> Iterator[list[Any]]:
        """Put each LOB's content in its locator's place, and cut the batch whenever it is full."""
        part, size = [], 0
        for row in map(list, rows):
            for at in self._locators:
                # An empty LOB may come inline as NULL. Only its locator tells the two apart.
                if row[at - 1] is None and row[at] is not None:
                    row[at] = row[at].read()
                    size += len(row[at])
                else:
                    row[at] = row[at - 1]
            part.append(row)
            if size >= BATCH_BYTES // 4:
                yield part
                part, size = [], 0
        if part:
            yield part


def _decode_column(column: Column, field: Field, fetched: list[Values]) -> Values:
    if combine := field.combine:
        return [None if parts[-1] is None else combine(*parts) for parts in zip(*fetched, strict=True)]
    values = fetched[-1]
    if column.type.kind is Kind.TEXT and not (text := "".join(filter(None, values))).isascii():
        try:
            # Oracle sends U+FFFD for bytes that mean nothing in the database's character set.
            is_sound = bool(text.encode()) and (
                column.type.encoding.startswith("utf") or "\ufffd" not in text
            )
        except UnicodeEncodeError:
            is_sound = False
        if not is_sound:
            raise DatatransError(
                f'Column "{column.name}" holds bytes that are no text in the database\'s character set. '
                "Mend them, or copy a view that gives them as RAW."
            )
    return values


def _choose_field(column: Column) -> Field:
    name, type_ = spell(column.name), column.type
    if type_.sql in LOBS:
        return Field((f"CASE WHEN LENGTH({name}) <= {_INLINE} THEN {name} END", name), width=4 * _INLINE)
    if type_.kind is Kind.JSON:
        return Field((f"JSON_SERIALIZE({name} RETURNING CLOB)",), width=_UNKNOWN_WIDTH)
    if type_.kind is Kind.XML or type_.sql in LONGS:
        return Field((name,), width=_UNKNOWN_WIDTH)
    if type_.kind in TIMES:
        return _choose_time_field(name, type_.kind, type_.scale)
    if type_.kind in INTERVALS:
        return _choose_interval_field(name, type_.kind)
    if type_.kind is Kind.FLOAT:
        return Field((name,), repr)
    if type_.kind is Kind.BOOLEAN:
        return Field((name,), lambda truth: "true" if truth else "false")
    return Field((name,), width=type_.size or type_.length or 0)


def _choose_time_field(name: str, kind: Kind, scale: int | None) -> Field:
    form = f"'YYYY-MM-DD HH24:MI:SS{f'.FF{scale}' if scale else ''} BC'"
    if kind is Kind.TIMESTAMP:
        return Field((f"TO_CHAR({name}, {form})",))
    instant = f"TO_CHAR(CAST({name} AT TIME ZONE '+00:00' AS TIMESTAMP(9)), {form})"
    if kind is Kind.INSTANT:
        return Field((instant,))
    local = f"TO_CHAR(CAST({name} AS TIMESTAMP(9)), {form})"
    return Field((f"TO_CHAR({name}, 'TZR')", local, instant), _add_zone)


def _add_zone(zone: str, local: str, instant: str) -> str:
    """A region's name if there is one, and else the offset between the two clocks."""
    if zone[0].isalpha():
        return f"{instant}@{zone}"
    here, there = Moment.parse(local), Moment.parse(instant)
    offset = datetime.fromisoformat(f"2000-01-01 {here.clock}") - datetime.fromisoformat(
        f"2000-01-01 {there.clock}"
    )
    minutes = round(offset.total_seconds()) // 60 + 1440 * ((here[:2] > there[:2]) - (here[:2] < there[:2]))
    return f"{instant}@{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02d}:{abs(minutes) % 60:02d}"


def _choose_interval_field(name: str, kind: Kind) -> Field:
    def add_up(**units: int) -> tuple[str]:
        return (" + ".join(f"EXTRACT({unit} FROM {name}) * {factor}" for unit, factor in units.items()),)

    if kind is Kind.MONTHS:
        return Field(add_up(YEAR=12, MONTH=1), "{} mons".format)
    nanoseconds = add_up(DAY=86400 * BILLION, HOUR=3600 * BILLION, MINUTE=60 * BILLION, SECOND=BILLION)
    return Field(nanoseconds, lambda total: str(Span(0, int(total))))


def _choose_variable(cursor: oracledb.Cursor, column: oracledb.FetchInfo) -> Any:
    """Any variable of our own also keeps the driver from parsing a column that has an IS JSON check."""
    type_, rows = column.type_code, cursor.arraysize
    if type_ is oracledb.DB_TYPE_NUMBER:
        return cursor.var(str, 200, rows)
    if type_ in _INLINE_TYPES:
        return cursor.var(type_ if column.name.startswith(_LOCATOR) else _INLINE_TYPES[type_], arraysize=rows)
    if type_ in (oracledb.DB_TYPE_VARCHAR, oracledb.DB_TYPE_CHAR):
        return cursor.var(type_, column.display_size or 1, rows, encoding_errors="surrogateescape")
    return None
