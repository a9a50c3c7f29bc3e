"""`incremental`: reading only the rows at or past the last load's mark, and those whose keys the target lacks."""

from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import datetime
from decimal import Context, Decimal, InvalidOperation
from itertools import islice
from typing import Any, Protocol

from datatrans.databases.portable.column_mapping import without_zone
from datatrans.databases.portable.table import LOCAL_TIMES, TIMES, Batches, Column, Kind, Table
from datatrans.databases.portable.values import Timestamp
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, did_you_mean
from datatrans.parsing.durations import parse_seconds
from datatrans.parsing.sql import quote_text

# Where the target lacks more rows than this, all are read.
_MAX_MISSING, _KEYS_AT_ONCE = 20_000, 500


class Stage(Protocol):
    """The target's staging tables, one for rows and one for keys."""

    def add_rows(self, table: OpenTable) -> int: ...

    def add_keys(self, table: OpenTable) -> int:
        """The key's columns, and the increment's `witness` if it has one."""

    def read_missing_keys(self) -> Batches:
        """The staged keys that have neither a staged row nor a row in the target that can be trusted.

        A row whose `witness` differs from the staged one cannot.
        """

    def clear_rows(self) -> None: ...


class Increment:
    def __init__(
        self, request: LoadRequest, table: OpenTable, definition: Table, column: Column, is_wildcard: bool
    ) -> None:
        self._table, self._column, self.definition = table, column, definition
        self._is_wildcard = is_wildcard
        self.witness = None if request.action.deletes else column.name
        """MERGE keeps a row that has left the filter or view, and may come back changed. So this column is read with each key."""
        self._is_time = column.type.kind in TIMES
        self._name = table.quote(column.name)
        lookback = request.rules.lookback
        try:
            self._period = parse_seconds(lookback or "1h") if self._is_time else None
            self._distance = Decimal(0 if self._is_time else lookback or 0)
        except InvalidOperation:
            raise DatatransError(
                f'lookback={lookback} is a duration, but column "{column.name}" holds numbers. Give a number.'
            ) from None
        self.highest: str | None = None
        """The next mark, once `read_highest` has been called."""

    @classmethod
    def find(cls, request: LoadRequest, table: OpenTable) -> "Increment | None":
        """A rule with a wildcard passes over the tables that lack its column."""
        if not (rules := request.incremental):
            return None
        definition = table.describe_other(request.source)
        for rule in rules:
            found = [column for column in definition.columns if rule.column.matches(column.name)]
            if len(found) > 1:
                raise DatatransError(
                    f"incremental: {rule.column} matches several columns. Write it in double quotes."
                )
            if found and found[0].type.kind not in (Kind.NUMBER, *TIMES):
                raise DatatransError(
                    f'incremental: Column "{found[0].name}" is {found[0].type.sql}. Name a time or a number.'
                )
            if found:
                return cls(request, table, definition, found[0], rule.table.is_wildcard)
            if not rule.table.is_wildcard:
                hint = did_you_mean(rule.column.text, (column.name for column in definition.columns))
                raise DatatransError(f"incremental: The source's table has no column {rule.column}.{hint}")
        return None

    def for_key(self, key: Sequence[object]) -> "Increment | None":
        """`key` is the target's primary key. A rule with a wildcard passes over a table that has none."""
        if not (key or self._is_wildcard):
            raise DatatransError(
                "incremental needs a primary key on the target, of columns that the source has. Add one."
            )
        return self if key else None

    @property
    def subject(self) -> list[object]:
        """A mark only holds while this stays the same."""
        return [self._column.name, [(column.name, column.type.sql) for column in self.definition.columns]]

    def read_highest(self) -> None:
        """A time in the future is passed over, or it would hide every change until then."""
        name = self._name
        # Oracle fails to give a zone to a time that the clocks skipped, so a column without one is not compared with an instant.
        now = "LOCALTIMESTAMP" if self._column.type.kind in LOCAL_TIMES else "CURRENT_TIMESTAMP"
        known = f"{name} <= {now}" if self._is_time else f"{name} < 1e125"
        rows = self._table.narrow(known).read_rows(f"MAX({name}) AS {name}")
        [self.highest] = [
            value for batch in rows.read([without_zone(self._column)]) for value in batch.columns[0]
        ]

    def stage(self, stage: Stage, mark: str | None, key: Sequence[str]) -> int | None:
        """Returns the source's row count; or None, with no row staged, if all rows have to be read.

        `key` names the source's columns for the target's primary key.
        """
        if (bound := self._find_bound(mark)) is None:
            return None
        stage.add_rows(self._table.narrow(f"{self._name} >= {bound} OR {self._name} IS NULL"))
        rows = stage.add_keys(self._table)
        if missing := _list_missing(stage):
            columns = [column for name in key for column in self.definition.columns if column.name == name]
            tests = [self._match(columns, values) for values in missing]
            if len(tests) <= _MAX_MISSING and all(tests):
                for start in range(0, len(tests), _KEYS_AT_ONCE):
                    stage.add_rows(self._table.narrow(" OR ".join(tests[start : start + _KEYS_AT_ONCE])))
            # A key may read otherwise in the target than in the source.
            if _list_missing(stage):
                stage.clear_rows()
                return None
        return rows

    def _find_bound(self, mark: str | None) -> str | None:
        """There is none if the column has gone back, as after a restore."""
        if mark is None or self.highest is None:
            return None
        with suppress(ValueError, ArithmeticError):
            if self._period is None:
                is_ahead = Decimal(self.highest) >= Decimal(mark) > Decimal("-Infinity")
                return f"{Context(1000).subtract(Decimal(mark), self._distance):f}" if is_ahead else None
            if _read_time(self.highest) >= _read_time(mark):
                return _write_time(self._column, _read_time(mark) - self._period, self._table.zoned_literal)
        return None

    def _match(self, columns: Sequence[Column], values: Sequence[Any]) -> str:
        """A condition for one key, or "" if its values cannot be written in the source's SQL."""
        tests = []
        for column, value in zip(columns, values, strict=True):
            if not (written := write_value(column, value, self._table.zoned_literal)):
                return ""
            tests.append(f"{self._table.quote(column.name)} = {written}")
        return f"({' AND '.join(tests)})"


def choose_increment(
    increment: Increment | None, key: Sequence[object], is_created: bool
) -> tuple[Increment | None, list[str]]:
    """The increment that a table with this primary key can use, and a note if it must go without."""
    if increment and is_created and not key:
        # A key that is added later may not hold for these rows, so they get no mark.
        return None, [checks.NO_INCREMENTAL_KEY]
    return increment and increment.for_key(key), []


def _list_missing(stage: Stage) -> list[tuple[Any, ...]]:
    """Up to one more than can be fetched by key. Every batch is read, so that the connection is free again."""
    keys: list[tuple[Any, ...]] = []
    with closing(stage.read_missing_keys()) as batches:
        for batch in batches:
            keys += islice(zip(*batch.columns, strict=True), _MAX_MISSING + 1 - len(keys))
    return keys


def _read_time(text: str) -> datetime:
    time = Timestamp.parse(text)
    return datetime.fromisoformat(f"{time.year:04d}{time.day} {time.clock}.{time.fraction or 0}")


def _write_time(column: Column, time: datetime, zoned_literal: str) -> str:
    """It means the same in any session's zone. A DATE is compared with a DATE, so that its index can serve."""
    if column.type.kind not in LOCAL_TIMES:
        return f"{zoned_literal} '{time.isoformat(' ')} +00:00'"
    if column.type.sql.upper() == "DATE":
        return f"CAST(TIMESTAMP '{time.isoformat(' ', 'seconds')}' AS DATE)"
    return f"TIMESTAMP '{time.isoformat(' ')}'"


def write_value(column: Column, value: Any, zoned_literal: str = "TIMESTAMP") -> str | None:
    kind = column.type.kind
    if isinstance(value, str):
        with suppress(ValueError, ArithmeticError):
            if kind is Kind.NUMBER:
                return f"{Decimal(value):f}" if Decimal(value).is_finite() else None
            if kind in TIMES:
                return _write_time(column, _read_time(value), zoned_literal)
            if kind in (Kind.TEXT, Kind.UUID):
                return quote_text(value)
    return None
