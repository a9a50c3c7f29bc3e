"""A job: what its parameters must say together, and what follows from them."""

import datetime
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from datatrans.job.choices import (
    Publish,
    SnapshotScope,
    TableAction,
)
from datatrans.job.column_rules import ColumnRules
from datatrans.job.fields import PER_TABLE, ROLES, WITH_SQL, JobFields
from datatrans.job.pinning import pin_parameters
from datatrans.job.placeholders import fill_in, uses_date
from datatrans.job.table_rules import Rule, TableRules, choose_for_table
from datatrans.job.values import (
    AddedColumn,
    hide_notification_url,
)
from datatrans.model.connections import Connection
from datatrans.model.names import TableName
from datatrans.model.status_row import STATUSES

_INCREMENTAL_ACTIONS = (TableAction.SYNC, TableAction.MERGE)
_NOT_INCREMENTAL: dict[TableAction | None, str] = {
    TableAction.APPEND: "APPEND would add the rows that are read again a second time, and reading none again would "
    "lose late commits. Use table_action=MERGE or SYNC."
}


def refuse_incremental(action: TableAction | None) -> str:
    return _NOT_INCREMENTAL.get(action, "It needs table_action=SYNC or MERGE.")


def _get_sql(item: Any) -> str:
    """A parameter's item is SQL, or a rule, or a tuple that ends with SQL."""
    return str(item if isinstance(item, str) else item.value if isinstance(item, Rule) else item[-1])


def _map_sql(change: Callable[[str], str], item: Any) -> object:
    sql = change(_get_sql(item))
    if isinstance(item, Rule):
        return replace(item, value=sql)
    return sql if isinstance(item, str) else item._make((*item[:-1], sql))


class Job(JobFields):
    """A job takes the parameters of the command line as keywords, with lists and dicts where they fit."""

    def __init__(self, /, **parameters: Any) -> None:
        """It reads the `.sql` files and variables that the parameters rest on, so it is only for a job that a user is giving."""
        super().__init__(**pin_parameters(parameters, Path()))

    @classmethod
    def from_inline(cls, parameters: Mapping[str, Any]) -> Self:
        """It opens no file: the SQL is inline, as a stored job's is. `check_sql` refuses a file's name."""
        job = cls.__new__(cls)
        JobFields.__init__(job, **parameters)
        return job

    def _list_contradictions(self) -> Iterable[tuple[str, str]]:
        if self.repository is None:
            for key in ("completed_target_query", "working_target_query"):
                if getattr(self, key):
                    yield key, "It needs a repository to run on. Add repository=..."
            if not self.has_scope:
                yield "schemas", "Nothing is in scope. Give schemas=, tables=, source_query= or a repository."
        elif not self.writes_status and not self.working_target_query:
            yield "working_target_query", "With status_table=none, this query must say what is ready."
        elif not (self.writes_status or self.completed_target_query or self.has_scope):
            yield "completed_target_query", "Nothing is in scope. Give this query, schemas= or tables=."
        elif self.model_fields_set & {"schemas", "tables"} and not self.has_scope:
            key = "tables" if "tables" in self.model_fields_set else "schemas"
            yield (
                key,
                f"{key} is empty, and without it every listed table is copied. Name some, or leave it out.",
            )
        actions = [rule.value for rule in self.table_action]
        if self.incremental and not any(action in _INCREMENTAL_ACTIONS for action in actions):
            yield "incremental", refuse_incremental(next(iter(actions), None))
        if self.is_group and TableAction.REPLACE in actions:
            yield (
                "publish",
                "REPLACE drops a table, so readers could see two nights. Use table_action=SYNC with schema_changes=follow.",
            )
        for table, number in Counter(query.table.key for query in self.source_query).items():
            if number > 1:
                yield "source_query", f"There are two queries for {table}. Give one."
        for key in ("status_values", "status_filter"):
            if getattr(self, key) and not self.writes_status:
                yield key, "It needs a repository with a status table."
        words = self.status_words.values()
        if len({word.upper() for word in words}) < len(words) or len(dict(self.status_values)) < len(
            self.status_values
        ):
            yield "status_values", "Give each status one word, and no two the same."
        if self.rescan and not self.repository:
            yield "rescan", "It needs a repository. Without one, each run looks for its tables anew."
        if "notify_on" in self.model_fields_set and self.notify_on and not self.notify:
            yield "notify_on", "It needs somewhere to send alerts. Add notify=URL."
        if self.lookback and not self.incremental:
            yield "lookback", "It only applies to an incremental column. Add incremental=OWNER.TABLE:column."
        if self.repository and "snapshot" in self.model_fields_set and self.snapshot is SnapshotScope.RUN:
            yield "snapshot", "With a repository, each table is read as of its READY. Leave snapshot out."
        if len(self.status_columns) != 3:
            yield "status_columns", "Give three columns: the owner, the table and the status."

    @property
    def has_scope(self) -> bool:
        return bool(self.schemas or self.tables or self.source_query)

    @property
    def is_dated(self) -> bool:
        return "date" in self.model_fields_set or any(uses_date(sql) for _, sql in self.list_sql())

    def list_sql(self) -> Iterator[tuple[str, str]]:
        """Each piece of users' SQL, after the name of its parameter."""
        for key in WITH_SQL:
            given = getattr(self, key) or ()
            for item in [given] if isinstance(given, str) else given:
                yield key, _get_sql(item)

    def for_run(self, day: datetime.date, run_id: int) -> Self:
        """The job as one run does it, with `{date}` and `{run}` filled in."""
        fill, filled = partial(fill_in, values={"date": day, "run": run_id}), dict[str, object]()
        for key in {key for key, sql in self.list_sql() if "{" in sql}:
            given = getattr(self, key)
            filled[key] = (
                fill(given) if isinstance(given, str) else tuple(_map_sql(fill, item) for item in given)
            )
        return self.model_copy(update={**filled, "jobname": self.name}) if filled else self

    @property
    def writes_status(self) -> bool:
        return self.repository is not None and self.status_table.lower() != "none"

    @property
    def status_words(self) -> dict[str, str]:
        """What the status table calls each status."""
        return {status: status for status in STATUSES} | dict(self.status_values)

    @property
    def column_rules(self) -> ColumnRules:
        return ColumnRules(self.exclude_columns, self.remap_data, self.include_columns)

    @property
    def hides_values(self) -> bool:
        """Whether it keeps some columns or rows from leaving the source."""
        return bool(self.column_rules or self.query)

    def choose_rules(self, names: Sequence[TableName]) -> TableRules:
        """`names` are a table's own in the source, then those of the partitioned tables above it."""
        chosen = (
            (key, choose_for_table(key, rules, names)) for key in PER_TABLE if (rules := getattr(self, key))
        )
        return TableRules(**{key: value for key, value in chosen if value is not None})

    def find_source_query(self, table: TableName) -> str | None:
        return next((query.sql for query in self.source_query if query.table.matches(table)), None)

    def list_added_columns(self, names: Sequence[TableName]) -> tuple[AddedColumn, ...]:
        """Of several rules for one column, the most specific wins."""
        by_name: dict[str, list[Rule[AddedColumn]]] = {}
        for added in self.add_columns:
            by_name.setdefault(added.name.key, []).append(Rule(added.table, added))
        return tuple(
            filter(None, (choose_for_table("add_columns", rules, names) for rules in by_name.values()))
        )

    @property
    def reads_one_instant(self) -> bool:
        return self.repository is None and self.snapshot is SnapshotScope.RUN

    @property
    def is_group(self) -> bool:
        return self.publish is Publish.TOGETHER

    @property
    def shares_snapshot(self) -> bool:
        """With a repository, a group takes one each time that all its tables are ready."""
        return self.reads_one_instant or (self.is_group and self.snapshot is SnapshotScope.RUN)

    def has_in_scope(self, table: TableName) -> bool:
        """Whether the names in the job take the table in. A job without any takes in all that a repository lists."""
        is_named = any(schema.matches(table.schema) for schema in self.schemas) or any(
            t.matches(table) for t in (*self.tables, *(query.table for query in self.source_query))
        )
        return (is_named or not self.has_scope) and not any(t.matches(table) for t in self.exclude_tables)

    @property
    def name(self) -> str:
        """`jobname`, or one that is the same whenever the connections and the scope are."""
        if self.jobname:
            return self.jobname
        keys = ("source", "target", "repository", "schemas", "tables", "exclude_tables")
        public = self.to_public()
        parts = [public.get(key) for key in (*keys, "remap_schema", "remap_table", "completed_target_query")]
        # Two jobs may fill one table at once, each its own slice.
        parts += (public[key] for key in ("source_query", "slice", "add_columns") if key in public)
        return "job_" + hashlib.sha256(json.dumps(parts).upper().encode()).hexdigest()[:10]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Stores of format 0001 hold empty values, which meant absent."""
        return cls.from_inline({key: value for key, value in stored.items() if value not in ("", [])})

    def with_passwords_of(self, other: "Job") -> Self:
        """The same job, with the other's passwords and options for each login that the two share, and its URLs for alerts."""
        shared = {
            role: theirs
            for role in ROLES
            if (ours := getattr(self, role)) and (theirs := getattr(other, role)) and ours.key == theirs.key
        }
        return self.model_copy(
            update={**shared, **({"notify": other.notify} if self.notify and other.notify else {})}
        )

    @property
    def connections(self) -> dict[str, Connection]:
        return {role: connection for role in ROLES if (connection := getattr(self, role))}

    @property
    def connection_keys(self) -> dict[str, str]:
        """The names of its named connections in upper case, by role."""
        return {role: each.name.upper() for role, each in self.connections.items() if each.name}

    def map_connections(self, change: Callable[[Connection], Connection]) -> Self:
        return self.model_copy(update={role: change(each) for role, each in self.connections.items()})

    def to_dict(self) -> dict[str, Any]:
        """The parameters that were given, passwords included, as JSON can hold them."""
        return self.model_dump(mode="json", exclude_unset=True)

    def to_public(self) -> dict[str, Any]:
        """The parameters that were given, without passwords and other secrets."""
        public = self.to_dict() | {role: each.name or each.url for role, each in self.connections.items()}
        return public | ({"notify": [*map(hide_notification_url, self.notify)]} if self.notify else {})

    def with_defaults(self, **parameters: Any) -> Self:
        return self.from_inline({**parameters, **self.to_dict()})

    def on_date(self, date: object) -> Self:
        """The same job with another `date`."""
        return self.from_inline({**self.to_dict(), "date": date})
