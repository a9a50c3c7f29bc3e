"""Writes portable batches with array binds. Each bind's type is declared, since the driver's guesses lose data."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from itertools import count
from typing import Any

import oracledb

from datatrans.databases.oracle.session import Session, find_refusal, quote_names
from datatrans.databases.portable.table import EXTENDED, TIMES, Batch, Column, Kind, Type, Values
from datatrans.databases.portable.values import DAY, IntervalValue, Timestamp
from datatrans.errors import DatatransError

# Each direct-path call starts a new block, which is a waste for few rows.
MIN_DIRECT_PATH_ROWS = 500
MAX_VALUE_BYTES = 2**30 - 1
_TEXT, _NUMBER = oracledb.DB_TYPE_VARCHAR, oracledb.DB_TYPE_NUMBER
_SIZED_TYPES = (_TEXT, oracledb.DB_TYPE_NVARCHAR, oracledb.DB_TYPE_RAW)
# This many characters fit a VARCHAR2 in any character set.
_SHORT = 1000
_STAMP = "TO_TIMESTAMP({}, 'SYYYY-MM-DD HH24:MI:SS.FF')"
_REGION = re.compile(r"[A-Za-z][A-Za-z0-9_/+-]*")
_LONG_TYPES = {
    "CLOB": oracledb.DB_TYPE_LONG,
    "LONG": oracledb.DB_TYPE_LONG,
    "NCLOB": oracledb.DB_TYPE_LONG_NVARCHAR,
    "BLOB": oracledb.DB_TYPE_LONG_RAW,
    "LONG RAW": oracledb.DB_TYPE_LONG_RAW,
}
_Rows = list[tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class BindForm:
    """How a value enters an INSERT: `sql` has a {} for each bind."""

    sql: str
    types: tuple[oracledb.DbType, ...] = ()
    convert: Callable[[Any], Any] | None = None
    """It makes the value of the one bind, or a tuple for several."""

    def bind(self, values: Values) -> list[Values]:
        """A column of values for each bind."""
        convert, width = self.convert, len(self.types)
        if convert is None:
            return [values] if width else []
        null = None if width == 1 else (None,) * width
        converted = [null if value is None else convert(value) for value in values]
        return [converted] if width == 1 else list(zip(*converted, strict=True))


BindForms = BindForm | Callable[[Any], BindForm]
"""A column's one form, or a function that chooses one for each value."""
_NULL = BindForm("NULL")


class Inserter:
    def __init__(
        self, session: Session, table: str, columns: Sequence[Column], is_private: bool = False
    ) -> None:
        """Rows for a private table are committed at once, which lets them take the direct path."""
        self._session, self._is_private = session, is_private
        # No bind that could be long may follow that of a LOB (ORA-24816).
        self._order = sorted(range(len(columns)), key=lambda at: _is_large(columns[at].type))
        self._columns = [columns[at] for at in self._order]
        self._into = f"INTO {table} ({quote_names(column.name for column in self._columns)})"
        self._forms = [choose_forms(column.type) for column in self._columns]
        self.refusal: str | None = None
        """Why the direct path was given up."""

    def insert(self, batch: Batch) -> int:
        """Returns the server's row count."""
        batch = Batch([batch.columns[at] for at in self._order], batch.rows)
        for column, values in zip(self._columns, batch.columns, strict=True):
            if _is_large(column.type):
                _check_size(column, values)
        return sum(self._insert_group(*group) for group in group_rows(self._forms, batch).items())

    def _insert_group(self, forms: tuple[BindForm, ...], rows: _Rows) -> int:
        session, counts = self._session, list[int]()
        if self._is_private and self.refusal is None and len(rows) >= MIN_DIRECT_PATH_ROWS:
            self.refusal = find_refusal(
                lambda: counts.append(self._execute("/*+ APPEND_VALUES */ ", forms, rows))
            )
            if self.refusal:
                session.rollback()
        inserted = counts[0] if counts else self._execute("", forms, rows)
        if self._is_private:
            session.commit()
        return inserted

    def _execute(self, hint: str, forms: tuple[BindForm, ...], rows: _Rows) -> int:
        numbers = count(1)
        values = (form.sql.format(*(f":{next(numbers)}" for _ in form.types)) for form in forms)
        types = [type_ for form in forms for type_ in form.types]
        with self._session.cursor() as cursor:
            # The sizes of its binds change with each batch, so the driver need not keep the statement.
            cursor.prepare(f"INSERT {hint}{self._into} VALUES ({', '.join(values)})", cache_statement=False)
            if types:
                cursor.setinputsizes(*(_declare(cursor, type_, rows, at) for at, type_ in enumerate(types)))
            cursor.executemany(None, rows if types else len(rows))
            return int(cursor.rowcount)


def _is_large(type_: Type) -> bool:
    return type_.sql in _LONG_TYPES or type_.kind in (Kind.XML, Kind.JSON)


def _check_size(column: Column, values: Values) -> None:
    for value in values:
        is_near = value and len(value) > MAX_VALUE_BYTES // 4
        if is_near and len(value if isinstance(value, bytes) else value.encode()) > MAX_VALUE_BYTES:
            raise DatatransError(
                f'Column "{column.name}" has a value of 1 GB or more, which the driver cannot send. '
                "Leave its row out with query=, and copy it by other means."
            )


def group_rows(columns: Sequence[BindForms], batch: Batch) -> dict[tuple[BindForm, ...], _Rows]:
    """The bind values of each row, by the statement that it needs. Nearly always that is one for all."""
    choices = [
        [forms] * batch.rows if isinstance(forms, BindForm) else list(map(forms, values))
        for forms, values in zip(columns, batch.columns, strict=True)
    ]
    if all(chosen.count(chosen[0]) == batch.rows for chosen in choices):
        statement = tuple(chosen[0] for chosen in choices)
        return {statement: _bind_rows(statement, batch)}
    positions = defaultdict(list)
    for at, statement in enumerate(zip(*choices, strict=True)):
        positions[statement].append(at)
    return {
        statement: _bind_rows(
            statement, Batch([[values[at] for at in some] for values in batch.columns], len(some))
        )
        for statement, some in positions.items()
    }


def _bind_rows(forms: Sequence[BindForm], batch: Batch) -> _Rows:
    binds = [bind for form, values in zip(forms, batch.columns, strict=True) for bind in form.bind(values)]
    return list(zip(*binds, strict=True)) if binds else [()] * batch.rows


def _declare(cursor: oracledb.Cursor, type_: oracledb.DbType, rows: _Rows, at: int) -> Any:
    """Left to the driver, these would be declared so long that they count as LONG, which no function takes."""
    if type_ not in _SIZED_TYPES:
        return type_
    return cursor.var(type_, max(1, *(len(row[at] or "") for row in rows)), len(rows))


def choose_forms(type_: Type) -> BindForms:
    kind = type_.kind
    if type_.sql in _LONG_TYPES:
        # A bound empty string is NULL.
        empty = BindForm("EMPTY_BLOB()" if kind is Kind.BINARY else "EMPTY_CLOB()")
        usual = BindForm("{}", (_LONG_TYPES[type_.sql],))
        return lambda value: empty if value in ("", b"") else usual
    if kind is Kind.XML:
        return _choose_document_forms("XMLTYPE({})")
    if kind is Kind.JSON:
        standard = _choose_document_forms("{}")
        extended = _choose_document_forms("JSON({} EXTENDED)", lambda text: text.removeprefix(EXTENDED))
        return lambda value: extended(value) if value and value.startswith(EXTENDED) else standard(value)
    if kind is Kind.ZONED:
        sql = f"FROM_TZ({_STAMP} + NUMTODSINTERVAL({{}}, 'MINUTE'), {{}})"
        return partial(_choose_zone_form, BindForm(sql, (_TEXT, _NUMBER, _TEXT), _bind_offset))
    return _choose_time_form(type_) if kind in TIMES else _choose_plain_form(type_)


def _choose_document_forms(
    sql: str, convert: Callable[[str], str] | None = None
) -> Callable[[Any], BindForm]:
    """Each CLOB bind is a temporary LOB, with round trips of its own."""
    short, long = BindForm(sql, (_TEXT,), convert), BindForm(sql, (oracledb.DB_TYPE_CLOB,), convert)
    return lambda value: _NULL if value is None else short if len(value) <= _SHORT else long


def _choose_zone_form(with_offset: BindForm, text: str | None) -> BindForm:
    zone = text.rpartition("@")[2] if text else "+"
    return _choose_region_form(zone) if zone[0].isalpha() else with_offset


@cache
def _choose_region_form(region: str) -> BindForm:
    """The instant is given in UTC, since a region's clock shows some times twice.

    The region is written out, since a bind in its place has been known to end the session.
    """
    if not _REGION.fullmatch(region):
        raise DatatransError(f"{region!r} is not the name of a time zone.")
    return BindForm(f"FROM_TZ({_STAMP}, '+00:00') AT TIME ZONE '{region}'", (_TEXT,), _stamp)


def _choose_time_form(type_: Type) -> BindForm:
    if type_.sql == "DATE":
        return BindForm(
            "TO_DATE({}, 'SYYYY-MM-DD HH24:MI:SS')", (_TEXT,), lambda text: _stamp(text).partition(".")[0]
        )
    sql = _STAMP if type_.kind is Kind.TIMESTAMP else f"FROM_TZ({_STAMP}, '+00:00')"
    return BindForm(sql, (_TEXT,), _stamp)


def _choose_plain_form(type_: Type) -> BindForm:
    match type_.kind:
        case Kind.NUMBER:
            return BindForm("{}", (_NUMBER,), Decimal)
        case Kind.FLOAT:
            binary = (
                oracledb.DB_TYPE_BINARY_FLOAT if type_.precision == 32 else oracledb.DB_TYPE_BINARY_DOUBLE
            )
            return BindForm("{}", (binary,), float)
        case Kind.BOOLEAN:
            # A client before 23 can bind a boolean only in PL/SQL.
            return BindForm("CASE {} WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END", (_TEXT,))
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
    if text.endswith(" AD"):
        return text[:-3] if "." in text else f"{text[:-3]}.0"
    year, day, clock, fraction, _ = Timestamp.parse(text)
    return f"{'-' if year < 0 else ''}{abs(year):04d}{day} {clock}.{fraction or 0}"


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
