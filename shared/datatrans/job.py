"""A job: what to copy, and how."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
)

from datatrans.errors import UsageError
from datatrans.model.connections import Connection, parse_connection
from datatrans.model.names import Identifier, TableName, TableReference, split_outside_quotes
from datatrans.parsing.durations import parse_seconds
from datatrans.parsing.parameters import Parameters, choice_of
from datatrans.parsing.values import parse_choice


class TableAction(StrEnum):
    SYNC = "SYNC"
    TRUNCATE = "TRUNCATE"
    APPEND = "APPEND"
    MERGE = "MERGE"
    REPLACE = "REPLACE"
    SKIP = "SKIP"


class Until(StrEnum):
    STOPPED = "stopped"
    IDLE = "idle"
    ALL = "all"


class Verify(StrEnum):
    COUNT = "count"
    CHECKSUM = "checksum"


class SchemaChanges(StrEnum):
    FAIL = "fail"
    FOLLOW = "follow"


class SnapshotScope(StrEnum):
    RUN = "run"
    TABLE = "table"


class Conversion(StrEnum):
    """A change of values that the user accepts, where the target cannot hold them as they are."""

    UTC = "utc"
    STRIP_NUL = "strip_nul"
    CUT_NANOSECONDS = "cut_nanoseconds"
    INFINITY_TO_NULL = "infinity_to_null"
    EMPTY_TO_NULL = "empty_to_null"


class Remap(NamedTuple):
    """OLD:NEW, where each side is one name, or OWNER.TABLE as two."""

    old: tuple[Identifier, ...]
    new: tuple[Identifier, ...]

    def __str__(self) -> str:
        return ":".join(".".join(map(str, side)) for side in self)


class RowFilter(NamedTuple):
    table: TableReference
    condition: str

    def __str__(self) -> str:
        return f"{self.table}:{self.condition}"


class IncrementalColumn(NamedTuple):
    table: TableReference
    column: Identifier

    def __str__(self) -> str:
        return f"{self.table}:{self.column}"


def _list_of(parse: Callable[[str], object], *, commas: bool = True) -> PlainValidator:
    def parse_all(value: object) -> tuple[object, ...]:
        if isinstance(value, Mapping):
            items = [f"{left}:{'' if right is None else right}" for left, right in value.items()]
        else:
            listed = value if isinstance(value, list | tuple | set) else [value]
            if None in listed:
                raise UsageError("An item of the list has no value.")
            items = [str(item) for item in listed]
        if commas:
            items = [part for item in items for part in split_outside_quotes(item, ",")]
        return tuple(parse(item.strip()) for item in items if item.strip())

    return PlainValidator(parse_all)


def _remap(max_parts: int) -> Callable[[str], Remap]:
    def parse(pair: str) -> Remap:
        sides = split_outside_quotes(pair, ":")
        if len(sides) != 2:
            raise UsageError(f"{pair!r} is not of the form OLD:NEW.")
        remap = Remap(
            *(tuple(map(Identifier.parse, split_outside_quotes(s, ".", max_parts - 1))) for s in sides)
        )
        if any(word.is_wildcard for side in remap for word in side):
            raise UsageError(f"{pair!r} holds a wildcard. Name each side in full.")
        return remap

    return parse


def _row_filter(text: str) -> RowFilter:
    table, *condition = split_outside_quotes(text, ":", 1)
    if not condition or not _statement(condition[0]):
        raise UsageError(f"{text!r} is not of the form OWNER.TABLE:condition.")
    return RowFilter(TableReference.parse(table), _statement(condition[0]))


def _incremental_column(text: str) -> IncrementalColumn:
    table, *column = split_outside_quotes(text, ":", 1)
    if not column or not column[0].strip() or Identifier.parse(column[0]).is_wildcard:
        raise UsageError(f"{text!r} is not of the form OWNER.TABLE:column.")
    return IncrementalColumn(TableReference.parse(table), Identifier.parse(column[0]))


def _lookback(value: object) -> str:
    """It stays text, since only the column tells whether a bare number counts seconds."""
    text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value).strip()
    if not re.fullmatch(r"[0-9]{1,40}(\.[0-9]{1,40})?", text):
        parse_seconds(text)
    return text


def _statement(sql: object) -> str:
    return str(sql).strip().rstrip("; \t\r\n")


def _connection(role: str) -> PlainValidator:
    return PlainValidator(lambda value: parse_connection(value).with_credentials_of(role))


# A resumed run may differ from the killed one in these.
_TUNING = (
    "degree",
    "polling_frequency",
    "until",
    "timeout",
    "retries",
    "outage_timeout",
    "schema_changes",
    "verify",
    "split_above",
    "lookback",
    "reset",
    "snapshot",
    "jobname",
)
_INCREMENTAL_ACTIONS = (TableAction.SYNC, TableAction.MERGE)
_NOT_INCREMENTAL: dict[TableAction | None, str] = {
    TableAction.APPEND: "APPEND would add the rows that are read again a second time, and reading none again would "
    "lose late commits. Use table_action=MERGE or SYNC."
}
_AS_TEXTS = PlainSerializer(lambda items: [str(item) for item in items])
_AS_DICT = PlainSerializer(lambda connection: connection and connection.to_dict())
_AS_SECONDS = PlainSerializer(lambda limit: None if limit is None else f"{limit.total_seconds():f}s")
_TRIMMED = BeforeValidator(lambda value: str(value).strip())
_Tables = Annotated[tuple[TableReference, ...], _list_of(TableReference.parse), _AS_TEXTS]
_Query = Annotated[str | None, PlainValidator(_statement)]


class Job(Parameters):
    """A job takes the parameters of the command line as keywords, with lists and dicts where they fit."""

    # These have no bearing on which rows are read or where they go, or their default is the safest choice.
    may_be_empty = frozenset((*_TUNING, "table_action", "fire_triggers", "convert"))

    source: Annotated[Connection, _connection("source"), _AS_DICT] = Field(
        description="the database to copy from"
    )
    target: Annotated[Connection, _connection("target"), _AS_DICT] = Field(
        description="the database to copy to"
    )
    repository: Annotated[Connection | None, _connection("repository"), _AS_DICT] = Field(
        None, description="the database with the status table; without it, each table is copied once"
    )
    schemas: Annotated[tuple[Identifier, ...], _list_of(Identifier.parse), _AS_TEXTS] = Field(
        (), description="schemas in scope; * is a wildcard"
    )
    tables: _Tables = Field((), description="OWNER.TABLE names in scope; * is a wildcard")
    exclude_tables: _Tables = Field((), description="OWNER.TABLE names to leave out; * is a wildcard")
    completed_target_query: _Query = Field(
        None, description="run once: the tables to watch (every row of the status table)"
    )
    working_target_query: _Query = Field(
        None, description="polled: the tables that may start now (the rows that are READY)"
    )
    polling_frequency: Annotated[float, _TRIMMED] = Field(
        3, ge=0.01, le=86400, description="seconds between polls (3)"
    )
    degree: Annotated[int, _TRIMMED] = Field(4, ge=1, le=256, description="the most transfers at once (4)")
    table_action: Annotated[TableAction | None, choice_of(TableAction)] = Field(
        None, description="SYNC, TRUNCATE, APPEND, MERGE, REPLACE or SKIP (load only an empty table)"
    )
    jobname: Annotated[str | None, _TRIMMED] = Field(
        None, max_length=200, description="names the run; a killed run of this name is resumed (derived)"
    )
    until: Annotated[Until | None, choice_of(Until)] = Field(
        None, description="stopped, idle or all (stopped; idle for submit and schedules)"
    )
    timeout: Annotated[
        timedelta | None,
        PlainValidator(parse_seconds),
        _AS_SECONDS,
    ] = Field(None, description="seconds, or a duration such as 90m, after which the run fails (none)")
    retries: Annotated[int, _TRIMMED] = Field(
        3, ge=0, le=1000, description="further attempts after a transient error (3)"
    )
    outage_timeout: Annotated[timedelta, PlainValidator(parse_seconds), _AS_SECONDS] = Field(
        timedelta(hours=1), description="how long to wait for a database that is away, or for a lock (1h)"
    )
    status_table: Annotated[str, _TRIMMED] = Field(
        "DT_REPO_TABLE_STATUS", description="where statuses are written, or none (DT_REPO_TABLE_STATUS)"
    )
    status_columns: Annotated[tuple[Identifier, ...], _list_of(Identifier.parse), _AS_TEXTS] = Field(
        (Identifier("OWNER"), Identifier("TABLE_NAME"), Identifier("STATUS")),
        description="its owner, table and status columns (OWNER,TABLE_NAME,STATUS)",
    )
    remap_schema: Annotated[tuple[Remap, ...], _list_of(_remap(1)), _AS_TEXTS] = Field(
        (), description="OLD:NEW pairs of schemas"
    )
    remap_table: Annotated[tuple[Remap, ...], _list_of(_remap(2)), _AS_TEXTS] = Field(
        (), description="OLD:NEW pairs; each side is TABLE or OWNER.TABLE"
    )
    query: Annotated[tuple[RowFilter, ...], _list_of(_row_filter, commas=False), _AS_TEXTS] = Field(
        (), description="a row filter, OWNER.TABLE:condition; may repeat"
    )
    incremental: Annotated[tuple[IncrementalColumn, ...], _list_of(_incremental_column), _AS_TEXTS] = Field(
        (),
        description="OWNER.TABLE:column, a time or number that rises whenever a row changes; for SYNC and MERGE",
    )
    lookback: Annotated[str | None, PlainValidator(_lookback)] = Field(
        None,
        description="how far before the last mark an incremental load starts (1h for times, 0 for numbers)",
    )
    reset: Annotated[bool, _TRIMMED] = Field(False, description="forget what earlier loads noted (false)")
    snapshot: Annotated[SnapshotScope, choice_of(SnapshotScope)] = Field(
        SnapshotScope.RUN,
        description="run or table: what is read at one instant (run; table with a repository)",
    )
    verify: Annotated[Verify, choice_of(Verify)] = Field(
        Verify.COUNT, description="count or checksum, checked before the commit (count)"
    )
    schema_changes: Annotated[SchemaChanges, choice_of(SchemaChanges)] = Field(
        SchemaChanges.FAIL,
        description="fail or follow, where the source has lost a column that earlier runs loaded (fail)",
    )
    fire_triggers: Annotated[bool, _TRIMMED] = Field(
        False, description="let the target's triggers run during the load (false)"
    )
    convert: Annotated[
        tuple[Conversion, ...], _list_of(lambda text: parse_choice(text, Conversion, "conversion")), _AS_TEXTS
    ] = Field((), description=f"changes of values to accept: {', '.join(Conversion)} (none)")
    source_encoding: Annotated[str | None, _TRIMMED] = Field(
        None, description="what the text in a SQL_ASCII source really is, such as EUC_KR (the target's)"
    )
    split_above: Annotated[int, _TRIMMED] = Field(
        256, ge=0, description="megabytes above which a table may use several streams; 0 is never (256)"
    )

    if TYPE_CHECKING:
        # Type checkers would otherwise ask for the parsed types.
        def __init__(self, /, **parameters: Any) -> None: ...

    def _list_contradictions(self) -> Iterable[tuple[str, str]]:
        if self.repository is None:
            for key in ("completed_target_query", "working_target_query"):
                if getattr(self, key):
                    yield key, "It needs a repository to run on. Add repository=..."
            if not (self.schemas or self.tables):
                yield "schemas", "Nothing is in scope. Give schemas=, tables= or a repository."
        elif not self.writes_status and not self.working_target_query:
            yield "working_target_query", "With status_table=none, this query must say what is ready."
        elif not (self.writes_status or self.completed_target_query or self.schemas or self.tables):
            yield "completed_target_query", "Nothing is in scope. Give this query, schemas= or tables=."
        elif self.model_fields_set & {"schemas", "tables"} and not (self.schemas or self.tables):
            key = "tables" if "tables" in self.model_fields_set else "schemas"
            yield (
                key,
                f"{key} is empty, and without it every listed table is copied. Name some, or leave it out.",
            )
        if self.incremental and self.table_action not in _INCREMENTAL_ACTIONS:
            yield (
                "incremental",
                _NOT_INCREMENTAL.get(self.table_action, "It needs table_action=SYNC or MERGE."),
            )
        if self.lookback and not self.incremental:
            yield "lookback", "It only applies to an incremental column. Add incremental=OWNER.TABLE:column."
        if self.repository and "snapshot" in self.model_fields_set and self.snapshot is SnapshotScope.RUN:
            yield "snapshot", "With a repository, each table is read as of its READY. Leave snapshot out."
        if len(self.status_columns) != 3:
            yield "status_columns", "Give three columns: the owner, the table and the status."

    @property
    def writes_status(self) -> bool:
        return self.repository is not None and self.status_table.lower() != "none"

    @property
    def reads_one_instant(self) -> bool:
        return self.repository is None and self.snapshot is SnapshotScope.RUN

    def has_in_scope(self, table: TableName) -> bool:
        """Whether the names in the job take the table in. A job without any takes in all that a repository lists."""
        is_named = any(schema.matches(table.schema) for schema in self.schemas) or any(
            t.matches(table) for t in self.tables
        )
        return (is_named or not (self.schemas or self.tables)) and not any(
            t.matches(table) for t in self.exclude_tables
        )

    @property
    def name(self) -> str:
        """`jobname`, or one that is the same whenever the connections and the scope are."""
        if self.jobname:
            return self.jobname
        keys = ("source", "target", "repository", "schemas", "tables", "exclude_tables")
        public = self.to_public()
        parts = [public.get(key) for key in (*keys, "remap_schema", "remap_table", "completed_target_query")]
        return "job_" + hashlib.sha256(json.dumps(parts).upper().encode()).hexdigest()[:10]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Stores of format 0001 hold empty values, which meant absent."""
        return cls(**{key: value for key, value in stored.items() if value not in ("", [])})

    def list_differences(self, other: "Job") -> list[str]:
        """The parameters in which the other job means other work, so that it cannot resume a run of this one."""
        keys = (key for key in type(self).model_fields if key not in _TUNING)
        return sorted(key for key in keys if self._normalise(key) != other._normalise(key))

    def with_passwords_of(self, other: "Job") -> Self:
        """The same job, with the other's passwords and options for each login that the two share."""
        shared = {
            role: theirs
            for role in ("source", "target", "repository")
            if (ours := getattr(self, role)) and (theirs := getattr(other, role)) and ours.key == theirs.key
        }
        return self.model_copy(update=shared)

    def _normalise(self, key: str) -> object:
        value = getattr(self, key)
        if key == "status_table":
            return _normalise(tuple(map(Identifier.parse, split_outside_quotes(value, "."))))
        return value and value.upper() if key == "source_encoding" else _normalise(value)

    def to_dict(self) -> dict[str, Any]:
        """The parameters that were given, passwords included, as JSON can hold them."""
        return self.model_dump(mode="json", exclude_unset=True)

    def to_public(self) -> dict[str, Any]:
        """The parameters that were given, without passwords."""
        return {
            key: str(connection) if isinstance(connection := getattr(self, key), Connection) else value
            for key, value in self.to_dict().items()
        }

    def with_defaults(self, **parameters: Any) -> Self:
        return type(self)(**{**parameters, **self.to_dict()})


def _normalise(value: object) -> object:
    """Letter case counts in SQL and in quoted names, but not in other names. Passwords do not count at all."""
    if isinstance(value, Identifier | TableReference | Connection):
        return value.key
    return tuple(map(_normalise, value)) if isinstance(value, tuple) else value
