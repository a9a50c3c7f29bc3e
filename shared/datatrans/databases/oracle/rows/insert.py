"""Writes portable batches with array binds. Each bind's type is declared, since the driver's guesses lose data."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from typing import Any

import oracledb

from datatrans.databases.oracle.session import Session, quote_names
from datatrans.databases.portable.table import TIMES, Batch, Column, Kind, Type
from datatrans.databases.portable.values import DAY, IntervalValue, Timestamp

_TEXT, _NUMBER = oracledb.DB_TYPE_VARCHAR, oracledb.DB_TYPE_NUMBER
_STAMP = "TO_TIMESTAMP({}, 'SYYYY-MM-DD HH24:MI:SS.FF')"
_LONG_TYPES = {
    "CLOB": oracledb.DB_TYPE_LONG,
    "LONG": oracledb.DB_TYPE_LONG,
    "NCLOB": oracledb.DB_TYPE_LONG_NVARCHAR,
    "BLOB": oracledb.DB_TYPE_LONG_RAW,
    "LONG RAW": oracledb.DB_TYPE_LONG_RAW,
}


@dataclass(frozen=True, eq=False)
class BindForm:
    """How a value enters an INSERT: `sql` has a {} for each bind."""

    sql: str
    types: tuple[oracledb.DbType, ...] = ()
    convert: Callable[[Any], tuple[Any, ...]] = lambda value: (value,)

    def bind(self, value: Any) -> tuple[Any, ...]:
        return (None,) * len(self.types) if value is None or not self.types else self.convert(value)


@dataclass(frozen=True)
class BindForms:
    """A column's usual form, and another for the values that this cannot take."""

    usual: BindForm
    other: BindForm | None = None
    is_other: Callable[[Any], bool] = bool


class Inserter:
    def __init__(self, session: Session, table: str, columns: Sequence[Column]) -> None:
        self._session = session
        self._head = f"INSERT INTO {table} ({quote_names(column.name for column in columns)})"
        self._forms = [choose_forms(column.type) for column in columns]

    def insert(self, batch: Batch) -> int:
        """Returns the server's row count."""
        inserted = 0
        for forms, rows in group_rows(self._forms, batch).items():
            numbers = count(1)
            values = (form.sql.format(*(f":{next(numbers)}" for _ in form.types)) for form in forms)
            statement = f"{self._head} VALUES ({', '.join(values)})"
            types = [type_ for form in forms for type_ in form.types]
            with self._session.cursor() as cursor:
                # The sizes of its binds change with each batch, so the driver need not keep the statement.
                cursor.prepare(statement, cache_statement=False)
                if types:
                    cursor.setinputsizes(*(_declare(type_, rows, at) for at, type_ in enumerate(types)))
                cursor.executemany(None, rows if types else len(rows))
                inserted += cursor.rowcount
        return inserted


def group_rows(
    columns: Sequence[BindForms], batch: Batch
) -> dict[tuple[BindForm, ...], list[tuple[Any, ...]]]:
    """The bind values of each row, by the statement that it needs. Nearly always that is one for all."""
    choices, binds = [], []
    for forms, values in zip(columns, batch.columns, strict=True):
        if (other := forms.other) and any(map(forms.is_other, values)):
            chosen = [other if forms.is_other(value) else forms.usual for value in values]
        else:
            chosen = [forms.usual] * batch.rows
        choices.append(chosen)
        binds.append(map(BindForm.bind, chosen, values))
    groups = defaultdict(list)
    for statement, row in zip(zip(*choices, strict=True), zip(*binds, strict=True), strict=True):
        groups[statement].append(sum(row, ()))
    return groups


def _declare(type_: oracledb.DbType, rows: list[tuple[Any, ...]], at: int) -> Any:
    # Text that is declared too long counts as LONG, which no function takes.
    return max(1, *(len(row[at] or "") for row in rows)) if type_ is _TEXT else type_


def choose_forms(type_: Type) -> BindForms:
    kind = type_.kind
    if type_.sql in _LONG_TYPES:
        # A bound empty string is NULL.
        empty = BindForm("EMPTY_BLOB()" if kind is Kind.BINARY else "EMPTY_CLOB()")
        return BindForms(BindForm("{}", (_LONG_TYPES[type_.sql],)), empty, lambda value: value in ("", b""))
    if kind in (Kind.XML, Kind.JSON):
        document = BindForm("XMLTYPE({})" if kind is Kind.XML else "{}", (oracledb.DB_TYPE_CLOB,))
        return BindForms(document, BindForm("NULL"), lambda value: value is None)
    if kind is Kind.ZONED:
        # The instant is given in UTC, since a region's clock shows some times twice.
        region = BindForm(f"FROM_TZ({_STAMP}, '+00:00') AT TIME ZONE {{}}", (_TEXT, _TEXT), _bind_region)
        offset = BindForm(
            f"FROM_TZ({_STAMP} + NUMTODSINTERVAL({{}}, 'MINUTE'), {{}})",
            (_TEXT, _NUMBER, _TEXT),
            _bind_offset,
        )
        return BindForms(offset, region, lambda value: bool(value) and value.rpartition("@")[2][0].isalpha())
    return BindForms(_choose_time_form(type_) if kind in TIMES else _choose_plain_form(type_))


def _choose_time_form(type_: Type) -> BindForm:
    if type_.sql == "DATE":
        return BindForm("TO_DATE({}, 'SYYYY-MM-DD HH24:MI:SS')", (_TEXT,), lambda text: (_stamp(text)[:-2],))
    sql = _STAMP if type_.kind is Kind.TIMESTAMP else f"FROM_TZ({_STAMP}, '+00:00')"
    return BindForm(sql, (_TEXT,), lambda text: (_stamp(text),))


def _choose_plain_form(type_: Type) -> BindForm:
    match type_.kind:
        case Kind.NUMBER:
            return BindForm("{}", (_NUMBER,), lambda text: (Decimal(text),))
        case Kind.FLOAT:
            binary = (
                oracledb.DB_TYPE_BINARY_FLOAT if type_.precision == 32 else oracledb.DB_TYPE_BINARY_DOUBLE
            )
            return BindForm("{}", (binary,), lambda text: (float(text),))
        case Kind.BOOLEAN:
            return BindForm("{}", (oracledb.DB_TYPE_BOOLEAN,), lambda text: (text == "true",))
        case Kind.BINARY:
            return BindForm("{}", (oracledb.DB_TYPE_RAW,))
        case Kind.MONTHS:
            return BindForm(
                "NUMTOYMINTERVAL({}, 'YEAR') + NUMTOYMINTERVAL({}, 'MONTH')", (_NUMBER, _NUMBER), _bind_months
            )
        case Kind.DURATION:
            return BindForm(
                "NUMTODSINTERVAL({}, 'DAY') + NUMTODSINTERVAL({}, 'SECOND')", (_NUMBER, _NUMBER), _bind_days
            )
    return BindForm("{}", (oracledb.DB_TYPE_NVARCHAR if type_.sql.startswith("N") else _TEXT,))


def _stamp(text: str) -> str:
    year, day, clock, fraction, _ = Timestamp.parse(text)
    return f"{'-' if year < 0 else ''}{abs(year):04d}{day} {clock}.{fraction or 0}"


def _bind_region(text: str) -> tuple[str, str]:
    return _stamp(text), text.rpartition("@")[2]


def _bind_offset(text: str) -> tuple[str, int, str]:
    offset = text.rpartition("@")[2]
    minutes = int(offset[1:3]) * 60 + int(offset[4:])
    return _stamp(text), -minutes if offset[0] == "-" else minutes, offset


def _bind_months(text: str) -> tuple[int, int]:
    return _divide(IntervalValue.parse(text).months, 12)


def _bind_days(text: str) -> tuple[int, Decimal]:
    days, nanoseconds = _divide(IntervalValue.parse(text).nanoseconds, DAY)
    return days, Decimal(nanoseconds).scaleb(-9)


def _divide(total: int, unit: int) -> tuple[int, int]:
    """Split a total into two parts of one sign, since Oracle takes no count of seconds or months beyond 2**31."""
    whole, rest = divmod(abs(total), unit)
    return (-whole, -rest) if total < 0 else (whole, rest)
