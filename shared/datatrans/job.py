"""A job: what to copy, and how."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
)

from datatrans.connections import Connection, parse_connection
from datatrans.durations import parse_duration
from datatrans.errors import UsageError, did_you_mean
from datatrans.names import Reference, Word, split_outside_quotes
from datatrans.redaction import redact, redact_connections
from datatrans.wording import parse_choice


class TableAction(StrEnum):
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


class Conversion(StrEnum):
    """A change of values that the user accepts, where the target cannot hold them as they are."""

    UTC = "utc"
    STRIP_NUL = "strip_nul"
    CUT_NANOSECONDS = "cut_nanoseconds"
    INFINITY_TO_NULL = "infinity_to_null"
    EMPTY_TO_NULL = "empty_to_null"


class Remap(NamedTuple):
    """OLD:NEW, where each side is one name, or OWNER.TABLE as two."""

    old: tuple[Word, ...]
    new: tuple[Word, ...]

    def __str__(self) -> str:
        return ":".join(".".join(map(str, side)) for side in self)


class RowFilter(NamedTuple):
    table: Reference
    condition: str

    def __str__(self) -> str:
        return f"{self.table}:{self.condition}"


class ParameterError(UsageError):
    """Everything that is wrong with a job's parameters, as (key, message) pairs."""

    def __init__(self, problems: Iterable[tuple[str, str]]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(redact_connections(f"{key}: {message}") for key, message in self.problems))


def _choice(choices: type[StrEnum]) -> Callable[[object], StrEnum]:
    return lambda value: parse_choice(value, choices, "choice here")


def _list_of(parse: Callable[[str], object], *, commas: bool = True) -> PlainValidator:
    def parse_all(value: object) -> tuple[object, ...]:
        if isinstance(value, Mapping):
            items = [f"{left}:{right}" for left, right in value.items()]
        else:
            items = [str(item) for item in (value if isinstance(value, list | tuple | set) else [value])]
        if commas:
            items = [part for item in items for part in split_outside_quotes(item, ",")]
        return tuple(parse(item.strip()) for item in items if item.strip())

    return PlainValidator(parse_all)


def _remap(most_words: int) -> Callable[[str], Remap]:
    def parse(pair: str) -> Remap:
        sides = split_outside_quotes(pair, ":")
        if len(sides) != 2:
            raise UsageError(f"{pair!r} is not of the form OLD:NEW.")
        remap = Remap(*(tuple(map(Word.parse, split_outside_quotes(s, ".", most_words - 1))) for s in sides))
        if any(word.is_wildcard for side in remap for word in side):
            raise UsageError(f"{pair!r} holds a wildcard. Name each side in full.")
        return remap

    return parse


def _row_filter(text: str) -> RowFilter:
    table, *condition = split_outside_quotes(text, ":", 1)
    if not condition or not _statement(condition[0]):
        raise UsageError(f"{text!r} is not of the form OWNER.TABLE:condition.")
    return RowFilter(Reference.parse(table), _statement(condition[0]))


def _statement(sql: object) -> str:
    return str(sql).strip().rstrip("; \t\r\n")


def _connection(role: str) -> PlainValidator:
    return PlainValidator(lambda value: parse_connection(value).with_credentials_of(role))


_AS_WORDS = PlainSerializer(lambda items: [str(item) for item in items])
_AS_DICT = PlainSerializer(lambda connection: connection and connection.to_dict())
_TRIMMED = BeforeValidator(lambda value: str(value).strip())
_Tables = Annotated[tuple[Reference, ...], _list_of(Reference.parse), _AS_WORDS]
_Query = Annotated[str | None, PlainValidator(_statement)]


class Job(BaseModel):
    """Takes the parameters of the command line as keywords, with lists and dicts where they fit."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    source: Annotated[Connection, _connection("source"), _AS_DICT] = Field(
        description="the database to copy from"
    )
    target: Annotated[Connection, _connection("target"), _AS_DICT] = Field(
        description="the database to copy to"
    )
    repository: Annotated[Connection | None, _connection("repository"), _AS_DICT] = Field(
        None, description="the database with the status table; without it, each table is copied once"
    )
    schemas: Annotated[tuple[Word, ...], _list_of(Word.parse), _AS_WORDS] = Field(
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
    table_action: Annotated[TableAction | None, BeforeValidator(_choice(TableAction))] = Field(
        None, description="TRUNCATE, APPEND, MERGE, REPLACE or SKIP (load only an empty table)"
    )
    jobname: Annotated[str | None, _TRIMMED] = Field(
        None, max_length=200, description="names the run; a killed run of this name is resumed (derived)"
    )
    until: Annotated[Until | None, BeforeValidator(_choice(Until))] = Field(
        None, description="stopped, idle or all (stopped; idle for submit and schedules)"
    )
    timeout: Annotated[
        timedelta | None,
        PlainValidator(lambda value: parse_duration(value)),
        PlainSerializer(lambda limit: limit and f"{limit.total_seconds():f}s"),
    ] = Field(None, description="a duration such as 90m, after which the run fails (none)")
    retries: Annotated[int, _TRIMMED] = Field(
        3, ge=0, le=1000, description="further attempts after a passing fault (3)"
    )
    status_table: Annotated[str, _TRIMMED] = Field(
        "DT_REPO_TABLE_STATUS", description="where statuses are written, or none (DT_REPO_TABLE_STATUS)"
    )
    status_columns: Annotated[tuple[Word, ...], _list_of(Word.parse), _AS_WORDS] = Field(
        (Word("OWNER"), Word("TABLE_NAME"), Word("STATUS")),
        description="its owner, table and status columns (OWNER,TABLE_NAME,STATUS)",
    )
    remap_schema: Annotated[tuple[Remap, ...], _list_of(_remap(1)), _AS_WORDS] = Field(
        (), description="OLD:NEW pairs of schemas"
    )
    remap_table: Annotated[tuple[Remap, ...], _list_of(_remap(2)), _AS_WORDS] = Field(
        (), description="OLD:NEW pairs; each side is TABLE or OWNER.TABLE"
    )
    query: Annotated[tuple[RowFilter, ...], _list_of(_row_filter, commas=False), _AS_WORDS] = Field(
        (), description="a row filter, OWNER.TABLE:condition; may repeat"
    )
    verify: Annotated[Verify, BeforeValidator(_choice(Verify))] = Field(
        Verify.COUNT, description="count or checksum, checked before the commit (count)"
    )
    fire_triggers: Annotated[bool, _TRIMMED] = Field(
        False, description="let the target's triggers run during the load (false)"
    )
    convert: Annotated[tuple[Conversion, ...], _list_of(_choice(Conversion)), _AS_WORDS] = Field(
        (), description=f"changes of values to accept: {', '.join(Conversion)} (none)"
    )
    source_encoding: Annotated[str | None, _TRIMMED] = Field(
        None, description="what the text in a SQL_ASCII source really is, such as EUC_KR (the target's)"
    )
    split_above: Annotated[int, _TRIMMED] = Field(
        256, ge=0, description="megabytes above which a table may use several streams; 0 is never (256)"
    )

    def __init__(self, **parameters: Any) -> None:
        known = type(self).model_fields
        given = {key.strip().lower(): value for key, value in parameters.items()}
        problems = [
            (redact(key), f"No such parameter.{did_you_mean(key, known)}")
            for key in given
            if key not in known
        ]
        try:
            super().__init__(**{k: v for k, v in given.items() if k in known and v is not None and v != ""})
            problems = problems or list(self._contradictions())
        except ValidationError as error:
            misspelt = " ".join(message for _, message in problems)
            for found in error.errors(include_input=False):
                key, message = str(found["loc"][0]), found["msg"].removeprefix("Value error, ")
                if found["type"] != "missing":
                    problems.append((key, message.rstrip(".") + "." * (not message.endswith("?"))))
                elif key not in misspelt:
                    problems.append((key, "This parameter is required."))
        if problems:
            raise ParameterError(problems)

    def _contradictions(self) -> Iterable[tuple[str, str]]:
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
        if len(self.status_columns) != 3:
            yield "status_columns", "Give three columns: the owner, the table and the status."

    @property
    def writes_status(self) -> bool:
        return self.repository is not None and self.status_table.lower() != "none"

    @property
    def name(self) -> str:
        """`jobname`, or one that is the same whenever the connections and the scope are."""
        if self.jobname:
            return self.jobname
        keys = ("source", "target", "repository", "schemas", "tables", "exclude_tables")
        public = self.to_public()
        parts = [public.get(key) for key in (*keys, "remap_schema", "remap_table", "completed_target_query")]
        return "job_" + hashlib.sha256(json.dumps(parts).upper().encode()).hexdigest()[:10]

    def to_dict(self) -> dict[str, Any]:
        """The parameters that were given, passwords included, as JSON can hold them."""
        return self.model_dump(mode="json", exclude_unset=True)

    def to_public(self) -> dict[str, Any]:
        """The same without passwords."""
        return {
            key: str(connection) if isinstance(connection := getattr(self, key), Connection) else value
            for key, value in self.to_dict().items()
        }

    def with_defaults(self, **parameters: Any) -> Self:
        return type(self)(**{**parameters, **self.to_dict()})
