"""A job's parameters, each declared once. The reference page, the help and the JSON Schema are made from these."""

from dataclasses import fields
from datetime import timedelta
from enum import StrEnum
from typing import Annotated

from pydantic import (
    BeforeValidator,
    PlainSerializer,
    PlainValidator,
)

from datatrans.job.choices import (
    AlertKind,
    Conversion,
    ForeignKeys,
    Publish,
    RowHashes,
    SchemaChanges,
    SnapshotScope,
    Swap,
    TableAction,
    Until,
    Verify,
)
from datatrans.job.date_rule import DateRule
from datatrans.job.declaration import Trait, declare, list_having
from datatrans.job.table_rules import AS_RULES, Rule, TableRules, rules_of
from datatrans.job.values import (
    AddedColumn,
    ColumnReference,
    Deadline,
    IncrementalColumn,
    KeyColumns,
    Mask,
    Remap,
    RowFilter,
    SourceQuery,
    StatusWord,
    list_of,
    parse_condition,
    parse_incremental_column,
    parse_lookback,
    parse_notification_url,
    parse_remap,
    parse_row_filter,
    parse_share,
    parse_statement,
    to_text,
)
from datatrans.model.connections import Connection, parse_connection_or_name
from datatrans.model.names import Identifier, TableReference
from datatrans.parsing.durations import parse_seconds
from datatrans.parsing.parameters import Parameters, choice_of
from datatrans.parsing.timezones import find_zone
from datatrans.parsing.values import parse_choice, parse_count, parse_name


def _connection(role: str) -> PlainValidator:
    return PlainValidator(lambda value: parse_connection_or_name(value).with_credentials_of(role))


def _choices(choices: type[StrEnum]) -> PlainValidator:
    return rules_of(lambda text: parse_choice(text, choices, "choice"))


def _parse_min_rows(text: str) -> int:
    return parse_count(text, "min_rows", 0, 10**15)


def _parse_rescan(value: object) -> timedelta | None:
    return None if str(value).strip().lower() == "never" else parse_seconds(value)


ROLES = ("source", "target", "repository")
PER_TABLE = tuple(field.name for field in fields(TableRules))
HOOKS = ("pre_sql", "post_sql", "final_sql")
_FROM_DATA_PUMP = {
    **dict.fromkeys(
        ("dumpfile", "directory", "network_link", "userid"), "Rows go straight from source= to target=."
    ),
    "exclude": "Use exclude_tables= or exclude_columns=.",
    "include": "Use tables= or include_columns=.",
    "full": "Use schemas=*.",
    "content": "A missing table is created, and one that exists gets only rows. `plan` prints the DDL.",
    "sqlfile": "`plan` prints the DDL.",
    "remap_tablespace": "Use tablespace= for an Oracle target.",
    **dict.fromkeys(
        ("flashback_time", "flashback_scn", "consistent"),
        "A run without a repository reads one instant already.",
    ),
}
_AS_TEXTS = PlainSerializer(lambda items: [str(item) for item in items])
_AS_DICT = PlainSerializer(lambda connection: connection and connection.to_dict())
_AS_SECONDS = PlainSerializer(lambda limit: None if limit is None else f"{limit.total_seconds():f}s")
_TRIMMED = BeforeValidator(lambda value: to_text(value).strip())
_Tables = Annotated[tuple[TableReference, ...], list_of(TableReference.parse), _AS_TEXTS]
_Hooks = Annotated[
    tuple[Rule[str], ...],
    rules_of(parse_statement, is_sql=True, advice="Join the statements with a semicolon."),
    AS_RULES,
]
_Query = Annotated[str | None, PlainValidator(parse_statement)]


class JobFields(Parameters):
    aliases = {"parallel": "degree", "table_exists_action": "table_action", "job_name": "jobname"}  # noqa: RUF012
    advice = _FROM_DATA_PUMP

    source: Annotated[Connection, _connection("source"), _AS_DICT] = declare(
        ...,
        "The [connection](#connections) to copy from: a URL, or the name of a stored one.",
        example="APP@erp.example:1521/ERP",
    )
    target: Annotated[Connection, _connection("target"), _AS_DICT] = declare(
        ..., "The connection to copy to.", example="postgresql://app@dw.example/dw"
    )
    repository: Annotated[Connection | None, _connection("repository"), _AS_DICT] = declare(
        None,
        "The database with the status table. Without it, each table in scope is copied once.",
        example="postgresql://app@erp.example/erp",
    )
    schemas: Annotated[tuple[Identifier, ...], list_of(Identifier.parse), _AS_TEXTS] = declare(
        (), "The schemas in scope. `*` is a wildcard.", example="sales,hr", traits=Trait.NAMES
    )
    tables: _Tables = declare(
        (),
        "The `OWNER.TABLE` names in scope. `*` is a wildcard. A view, materialized or not, a foreign "
        "table or an extension's table is copied only if it is named in full here or by the repository, "
        "and arrives as a table.",
        example="sales.orders,sales.line_*",
        traits=Trait.NAMES,
    )
    exclude_tables: _Tables = declare(
        (),
        "The `OWNER.TABLE` names to leave out, partitions included.",
        example="sales.tmp_*",
        traits=Trait.NAMES,
    )
    completed_target_query: _Query = declare(
        None,
        "The query that lists the tables to watch. It is run once; see [Status-driven "
        "transfer](status-driven-transfer.md).",
        example="SELECT owner, table_name FROM jobs",
        otherwise="every status row",
        traits=Trait.SQL,
    )
    working_target_query: _Query = declare(
        None,
        "The query that lists the tables that may start now. It is polled.",
        example="SELECT owner, table_name FROM jobs WHERE status = 'READY'",
        otherwise="the `READY` rows",
        traits=Trait.SQL,
    )
    polling_frequency: Annotated[float, _TRIMMED] = declare(
        3,
        "The seconds from one poll to the next. 3 to 10 suits most repositories, and fractions are allowed.",
        example="5",
        traits=Trait.TUNING,
        ge=0.01,
        le=86400,
    )
    degree: Annotated[int, _TRIMMED] = declare(
        4,
        "The most transfers of this run at once, across all workers. It is at most 256. Parents go before"
        " their children, and otherwise the largest tables go first.",
        example="8",
        traits=Trait.TUNING,
        ge=1,
        le=256,
    )
    priority: Annotated[int, _TRIMMED] = declare(
        0,
        "A job with a higher one gets a limited connection's [next free slot](connections.md#priority) "
        "first. It goes from -100 to 100.",
        example="10",
        traits=Trait.TUNING,
        ge=-100,
        le=100,
    )
    table_action: Annotated[tuple[Rule[TableAction], ...], _choices(TableAction), AS_RULES] = declare(
        (),
        "What to do with a table that exists: `SYNC`, `TRUNCATE`, `APPEND`, `MERGE`, `REPLACE` or `SKIP`."
        " See [below](#table_action).",
        example="SYNC",
    )
    jobname: Annotated[str | None, _TRIMMED] = declare(
        None,
        "The name of the job. Starting a name whose run was killed resumes that run, and starting one "
        "that is live is refused.",
        example="nightly",
        otherwise="from the connections and scope",
        traits=Trait.TUNING,
        max_length=200,
    )
    until: Annotated[Until | None, choice_of(Until)] = declare(
        None,
        "When a run that polls ends: `stopped`, `idle` or `all`. `stopped` polls until a signal or "
        "`cancel`. `idle` ends when nothing is ready or running. `all` ends when every watched table has "
        "been copied, skipped or has failed once.",
        example="all",
        otherwise="`stopped`; for `submit` and schedules, `idle`",
        traits=Trait.TUNING,
    )
    timeout: Annotated[
        timedelta | None,
        PlainValidator(parse_seconds),
        _AS_SECONDS,
    ] = declare(
        None,
        "The seconds, or the duration, after which the run fails. It rolls back what is running, and "
        "names what it was waiting for. 0 is none.",
        example="90m",
        traits=Trait.TUNING,
    )
    retries: Annotated[int, _TRIMMED] = declare(
        3,
        "The further attempts after a transient error, such as a lost connection. The pauses double from "
        "0.5 s to 30 s. Bad data is not retried, and an outage spends no attempt.",
        example="5",
        traits=Trait.TUNING,
        ge=0,
        le=1000,
    )
    outage_timeout: Annotated[timedelta, PlainValidator(parse_seconds), _AS_SECONDS] = declare(
        timedelta(hours=1),
        "How long a run waits for a database that is [unavailable](guarantees.md#left-alone), and a table"
        " for another session's lock.",
        example="3h",
        traits=Trait.TUNING,
    )
    status_table: Annotated[str, _TRIMMED] = declare(
        "DT_REPO_TABLE_STATUS",
        "The table that statuses are written to, or `none`. With `none` the repository is left untouched,"
        " and each ready table is copied once per run.",
        example="etl.jobs",
        traits=Trait.NAMES,
    )
    status_columns: Annotated[tuple[Identifier, ...], list_of(Identifier.parse), _AS_TEXTS] = declare(
        (Identifier("OWNER"), Identifier("TABLE_NAME"), Identifier("STATUS")),
        "The status table's owner, table and status columns.",
        example="schema_name,name,state",
        traits=Trait.NAMES,
    )
    status_values: Annotated[tuple[StatusWord, ...], list_of(StatusWord.parse), _AS_TEXTS] = declare(
        (),
        "The status table's own words for `READY`, `RUNNING`, `COMPLETED` and `FAILED`.",
        example="RUNNING:SENDING,COMPLETED:SENT",
    )
    status_filter: _Query = declare(
        None,
        "A condition for the status rows that count. Give it where there is one row for each business date.",
        example="load_date = {date}",
        traits=Trait.SQL,
    )
    rescan: Annotated[timedelta | None, PlainValidator(_parse_rescan), _AS_SECONDS] = declare(
        None,
        "How often a live run runs `completed_target_query` again, to watch new tables.",
        example="10m",
        traits=Trait.TUNING,
    )
    remap_schema: Annotated[tuple[Remap, ...], list_of(parse_remap(1)), _AS_TEXTS] = declare(
        (),
        "`OLD:NEW` pairs of schemas. The schema's types and sequences move with its tables.",
        example="sales:erp_sales",
        traits=Trait.NAMES | Trait.REPEATS,
    )
    remap_table: Annotated[tuple[Remap, ...], list_of(parse_remap(2)), _AS_TEXTS] = declare(
        (),
        "`OLD:NEW` pairs of tables, each as `TABLE` or `OWNER.TABLE`. Two tables with one target name is "
        "an error.",
        example="sales.orders:orders_copy",
        traits=Trait.NAMES | Trait.REPEATS,
    )
    query: Annotated[tuple[RowFilter, ...], list_of(parse_row_filter, commas=False), _AS_TEXTS] = declare(
        (),
        "A row filter in the source's SQL, as `OWNER.TABLE:condition`. All that match a table apply. "
        "`SYNC` and `TRUNCATE` remove the target's rows that it leaves out; to keep those, give a "
        "[`slice`](dates.md#slices) instead.",
        example="sales.orders:total > 0",
        traits=Trait.SQL | Trait.REPEATS,
    )
    date: Annotated[DateRule, PlainValidator(DateRule.parse), PlainSerializer(str)] = declare(
        DateRule(),
        "[The run's date](dates.md#the-date), for which `{date}` stands in your SQL. It is a day such as "
        "`2027-03-01`, `today`, `yesterday`, an offset such as `-2`, or `previous_open_day`.",
        example="yesterday",
    )
    calendar: Annotated[str | None, PlainValidator(lambda name: parse_name(name, "calendar's name"))] = (
        declare(
            None,
            "The stored [calendar](dates.md#calendars) for `previous_open_day` and `backfill`.",
            example="korea",
            otherwise="its schedule's",
        )
    )
    slice: Annotated[
        tuple[Rule[str], ...],
        rules_of(parse_condition, is_sql=True, advice="Join the conditions with AND."),
        AS_RULES,
    ] = declare(
        (),
        "A condition for [the only rows that are replaced](dates.md#slices). It is evaluated at both ends.",
        example="sales.facts:biz_date = {date}",
        traits=Trait.SQL,
    )
    add_columns: Annotated[tuple[AddedColumn, ...], list_of(AddedColumn.parse, commas=False), _AS_TEXTS] = (
        declare(
            (),
            "[A column that the source lacks](dates.md#added-columns-and-keys), as "
            "`OWNER.TABLE.COLUMN:expression`. The expression is in the source's SQL.",
            example="pos.sales.shop:'north'",
            subject="OWNER.TABLE.COLUMN",
            traits=Trait.SQL | Trait.REPEATS,
        )
    )
    primary_key: Annotated[
        tuple[Rule[KeyColumns], ...], rules_of(KeyColumns.parse, is_sql=True, has_lists=True), AS_RULES
    ] = declare(
        (),
        "The key of a table that is created. It is also the key to compare by, where the target has none.",
        example="pos.sales:(shop, id)",
        otherwise="the source's",
    )
    source_query: Annotated[tuple[SourceQuery, ...], list_of(SourceQuery.parse, commas=False), _AS_TEXTS] = (
        declare(
            (),
            "[A query whose result is copied](dates.md#a-query-as-the-source), as `OWNER.TABLE:SELECT …`. It "
            "adds that table to the scope.",
            example="reports.totals:SELECT day, sum(total) FROM sales.orders GROUP BY day",
            subject="OWNER.TABLE",
            traits=Trait.SQL | Trait.REPEATS,
        )
    )
    exclude_columns: Annotated[tuple[ColumnReference, ...], list_of(ColumnReference.parse), _AS_TEXTS] = (
        declare(
            (),
            "The `OWNER.TABLE.COLUMN` names that are [never read](nightly.md#columns-that-must-not-leave). "
            "`*` is a wildcard.",
            example="sales.*.password_hash",
            traits=Trait.NAMES | Trait.REPEATS,
        )
    )
    include_columns: Annotated[tuple[ColumnReference, ...], list_of(ColumnReference.parse), _AS_TEXTS] = (
        declare(
            (),
            "The `OWNER.TABLE.COLUMN` names that are [a table's only "
            "columns](nightly.md#columns-that-must-not-leave). Tables that none of them matches get all "
            "theirs. `*` is a wildcard.",
            example="sales.customers.id,sales.customers.country",
            traits=Trait.NAMES | Trait.REPEATS,
        )
    )
    remap_data: Annotated[tuple[Mask, ...], list_of(Mask.parse, commas=False), _AS_TEXTS] = declare(
        (),
        "A mask, as `OWNER.TABLE.COLUMN:expression`. The source computes the expression in place of the "
        "column.",
        example="sales.*.email:md5(email)",
        subject="OWNER.TABLE.COLUMN",
        traits=Trait.SQL | Trait.REPEATS,
    )
    incremental: Annotated[tuple[IncrementalColumn, ...], list_of(parse_incremental_column), _AS_TEXTS] = (
        declare(
            (),
            "A time or number that rises whenever a row changes, as `OWNER.TABLE:column`. `SYNC` and `MERGE` "
            "then [read only the rows past the last mark](actions.md#incremental).",
            example="sales.orders:updated_at",
            traits=Trait.REPEATS,
        )
    )
    lookback: Annotated[tuple[Rule[str], ...], rules_of(parse_lookback), AS_RULES] = declare(
        (),
        "How far before the last mark an `incremental` load starts. For a time, a bare number is seconds.",
        example="6h",
        otherwise="`1h` for times, `0` for numbers",
        traits=Trait.TUNING,
    )
    reset: Annotated[bool, _TRIMMED] = declare(
        False,
        "Whether to forget what earlier loads noted. That is their marks, and the columns that the source"
        " has since lost. What was hidden is not forgotten.",
        example="true",
        traits=Trait.TUNING,
    )
    snapshot: Annotated[SnapshotScope, choice_of(SnapshotScope)] = declare(
        SnapshotScope.RUN,
        "What is read at [one instant](actions.md#one-instant): the whole `run`, or each `table`. A job "
        "with a repository always reads each table at its own, unless it has `publish=together`.",
        example="table",
        traits=Trait.TUNING,
    )
    publish: Annotated[Publish, choice_of(Publish)] = declare(
        Publish.TABLE,
        "Whether each `table` commits by itself, or all `together`. Then [one "
        "commit](publishing.md#groups) publishes all tables of the run, or none.",
        example="together",
    )
    swap: Annotated[tuple[Rule[Swap], ...], _choices(Swap), AS_RULES] = declare(
        (Rule(None, Swap.AUTO),),
        "Whether `SYNC` may [swap in a new copy](postgresql.md#swapping) of a table: `auto` or `never`. "
        "With `auto` it does so where many rows differ.",
        example="never",
        traits=Trait.TUNING,
    )
    row_hashes: Annotated[tuple[Rule[RowHashes], ...], _choices(RowHashes), AS_RULES] = declare(
        (Rule(None, RowHashes.AUTO),),
        "Whether the servers [hash their rows](oracle.md#hashes): `auto` or `never`. With hashes, only "
        "the rows that differ are read.",
        example="never",
        traits=Trait.TUNING,
    )
    tablespace: Annotated[tuple[Rule[Identifier], ...], rules_of(Identifier.parse), AS_RULES] = declare(
        (),
        "[The tablespace](oracle.md#tablespaces) of an Oracle target's new tables, staging tables and "
        "their indexes. It is refused for a PostgreSQL target.",
        example="facts",
        traits=Trait.NAMES,
    )
    check: Annotated[tuple[RowFilter, ...], list_of(parse_row_filter, commas=False), _AS_TEXTS] = declare(
        (),
        "A condition that [every row must meet](publishing.md#checks) before the commit, as "
        "`OWNER.TABLE:condition`. It is in the target's SQL, and all that match a table apply.",
        example="sales.orders:total >= 0",
        traits=Trait.SQL | Trait.REPEATS,
    )
    verify: Annotated[tuple[Rule[Verify], ...], _choices(Verify), AS_RULES] = declare(
        (Rule(None, Verify.COUNT),),
        "What is compared before the commit: `count` or `checksum`. A checksum reads the rows again at "
        "both ends.",
        example="checksum",
        traits=Trait.TUNING,
    )
    schema_changes: Annotated[tuple[Rule[SchemaChanges], ...], _choices(SchemaChanges), AS_RULES] = declare(
        (Rule(None, SchemaChanges.FAIL),),
        "What a load does about the source's [migrations](migrations.md): `fail` or `follow`.",
        example="follow",
        traits=Trait.TUNING,
    )
    foreign_keys: Annotated[ForeignKeys, choice_of(ForeignKeys)] = declare(
        ForeignKeys.COPY,
        "Whether to `copy` the source's foreign keys, or [`none`](migrations.md#no-foreign-keys).",
        example="none",
        traits=Trait.TUNING,
    )
    max_shrink: Annotated[tuple[Rule[str], ...], rules_of(parse_share), AS_RULES] = declare(
        (), "The share of its rows that a table may lose. See [Guards](nightly.md#guards).", example="50%"
    )
    min_rows: Annotated[tuple[Rule[int], ...], rules_of(_parse_min_rows), AS_RULES] = declare(
        (), "The fewest rows that a load may bring.", example="sales.orders:1000"
    )
    pre_sql: _Hooks = declare(
        (),
        "[SQL for the target](nightly.md#your-own-sql), before the rows and in their transaction.",
        example="sales.orders:DELETE FROM {table} WHERE total = 0",
        traits=Trait.SQL,
    )
    post_sql: _Hooks = declare(
        (),
        "SQL for the target, after the rows and in their transaction.",
        example="INSERT INTO audit.loads VALUES ({name}, {run})",
        traits=Trait.SQL,
    )
    final_sql: Annotated[tuple[str, ...], list_of(parse_statement, commas=False), _AS_TEXTS] = declare(
        (),
        "SQL for the target, once the run has succeeded.",
        example="REFRESH MATERIALIZED VIEW reports.revenue",
        traits=Trait.SQL | Trait.REPEATS,
    )
    fire_triggers: Annotated[bool, _TRIMMED] = declare(
        False,
        "Whether the target's triggers fire during the load. Otherwise they are off for the load, and on "
        "again at its commit.",
        example="true",
    )
    convert: Annotated[
        tuple[Conversion, ...], list_of(lambda text: parse_choice(text, Conversion, "conversion")), _AS_TEXTS
    ] = declare(
        (),
        "The changes of values that you accept. With `utc`, a time without a zone is UTC where only one "
        "side's column has a zone. [Oracle](oracle.md#conversions) also has `strip_nul`, "
        "`cut_nanoseconds`, `infinity_to_null` and `empty_to_null`.",
        example="utc",
    )
    timezone: Annotated[str | None, PlainValidator(lambda name: find_zone(str(name)))] = declare(
        None,
        "The zone in which [your SQL and views](nightly.md#time-zones) are evaluated. The run's date goes"
        " by it too.",
        example="Asia/Seoul",
        otherwise="each login's own",
    )
    source_encoding: Annotated[str | None, _TRIMMED] = declare(
        None,
        "The encoding that the bytes in a `SQL_ASCII` source really have.",
        example="EUC_KR",
        otherwise="the target's",
    )
    split_above: Annotated[int, _TRIMMED] = declare(
        256,
        "The megabytes above which a table may be [copied in several "
        "streams](postgresql.md#large-tables). 0 is never.",
        example="64",
        traits=Trait.TUNING,
        ge=0,
    )

    notify: Annotated[tuple[str, ...], list_of(parse_notification_url, commas=False), _AS_TEXTS] = declare(
        (),
        "An Apprise URL to send [alerts](nightly.md#alerts) to.",
        example="jsons://hooks.example/datatrans",
        traits=Trait.REPEATS,
        repr=False,
    )
    notify_on: Annotated[
        tuple[AlertKind, ...], list_of(lambda text: parse_choice(text, AlertKind, "kind of alert")), _AS_TEXTS
    ] = declare(
        (AlertKind.FAILURE, AlertKind.LATE, AlertKind.LOST, AlertKind.RECOVERY),
        "The alerts that are sent, of `failure`, `late`, `lost`, `recovery` and `success`.",
        example="failure,success",
        traits=Trait.TUNING,
    )
    deadline: Annotated[
        Deadline | None, PlainValidator(Deadline.parse), PlainSerializer(lambda time: time and str(time))
    ] = declare(
        None,
        "When tables count as late. It is a time of day with its zone, or a duration from the run's start.",
        example="06:00 Asia/Seoul",
    )


TUNING, WITH_SQL, WITH_NAMES = (
    list_having(JobFields, trait) for trait in (Trait.TUNING, Trait.SQL, Trait.NAMES)
)
REPEATABLE = (*list_having(JobFields, Trait.REPEATS), *PER_TABLE)
WITH_COMMAS = (*WITH_SQL, "primary_key")
"""The parameters whose values have commas and spaces of their own."""
# These have no bearing on which rows are read or where they go, or their default is the safest choice.
JobFields.may_be_empty = frozenset((*TUNING, "table_action", "fire_triggers", "convert"))
