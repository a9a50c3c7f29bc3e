"""The store's tables for runs. Times are seconds since the epoch, on the store's clock."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from datatrans.job import Until
from datatrans.states import RunState, Stop, StopCause, TaskKind, TaskState

metadata = sa.MetaData()
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class now(FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


@compiles(now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


def words(choices: type[StrEnum]) -> sa.Enum:
    return sa.Enum(
        choices, native_enum=False, length=24, values_callable=lambda enum: [m.value for m in enum]
    )


def flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def counter(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    condition = sa.text(where)
    return sa.Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def _run_id() -> sa.Column[int]:
    return sa.Column("run_id", ID, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False)


installation = sa.Table(
    "installation",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("key_check", sa.Text, nullable=False),
)

processes = sa.Table(
    "processes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("alive_until", sa.Double, nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", ID, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("schedule", sa.Text),
    # One of these two: the job, encrypted, or the path of a scheduled function.
    sa.Column("definition", sa.Text),
    sa.Column("function", sa.Text),
    sa.Column("retry_of", ID),
    # The command whose own workers serve this run. Null for the shared scheduler and workers.
    sa.Column("owner", sa.Text),
    sa.Column("state", words(RunState), nullable=False),
    sa.Column("degree", sa.Integer, nullable=False),
    # Null where there is nothing to poll.
    sa.Column("until", words(Until)),
    sa.Column("timeout", sa.Double),
    sa.Column("stop", words(Stop)),
    sa.Column("stop_cause", words(StopCause)),
    sa.Column("next_poll_at", sa.Double),
    sa.Column("polled_at", sa.Double),
    flag("prepared"),
    flag("same_database"),
    flag("refused"),
    sa.Column("notice", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    partial_index(
        "one_live_run_per_name", "name", unique=True, where="state = 'running' AND schedule IS NULL"
    ),
    sa.Index("runs_by_state", "state"),
    sa.Index("runs_by_end", "finished_at"),
    sa.Index("runs_by_name", "name", "id"),
    sa.Index("runs_by_schedule", "schedule", "state"),
    sqlite_autoincrement=True,
)

watched = sa.Table(
    "watched",
    metadata,
    sa.Column("id", ID, primary_key=True),
    _run_id(),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("placement", sa.JSON, nullable=False),
    sa.Column("target_key", sa.Text, nullable=False),
    sa.Column("row_key", sa.Text),
    counter("size"),
    counter("expected_rows"),
    counter("turns"),
    sa.Column("written_status", sa.Text),
    sa.Column("settled_at", sa.Double),
    sa.Column("notice", sa.Text),
    sa.UniqueConstraint("run_id", "key", name="one_watch_per_table"),
    sqlite_autoincrement=True,
)

_HOLDS = "slot IS NOT NULL OR begun"

tasks = sa.Table(
    "tasks",
    metadata,
    sa.Column("id", ID, primary_key=True),
    _run_id(),
    sa.Column("kind", words(TaskKind), nullable=False),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("state", words(TaskState), nullable=False),
    sa.Column("rank", sa.BigInteger, nullable=False),
    sa.Column("slot", sa.Integer),
    # Idle slots that it has taken besides, to copy one table in several streams.
    counter("borrowed"),
    # A worker has had it, and what that worker did is still to be finished or undone.
    flag("begun"),
    counter("attempt"),
    counter("faults"),
    counter("deaths"),
    sa.Column("worker", sa.Text),
    sa.Column("not_before", sa.Double, nullable=False, server_default="0"),
    sa.Column("sent_at", sa.Double),
    sa.Column("lease_until", sa.Double),
    sa.Column("watched_id", ID),
    sa.Column("target_key", sa.Text),
    sa.Column("row_key", sa.Text),
    sa.Column("status_row", sa.JSON(none_as_null=True)),
    # Queued by `retry`, so it stays in the queue though no poll lists it.
    flag("by_hand"),
    flag("claimed"),
    # The row count of an attempt that was cleared to commit. Whether it did is for the target to say.
    sa.Column("committing", sa.BigInteger),
    # The result, recorded while the repository is still to be told.
    sa.Column("outcome", words(TaskState)),
    counter("rows"),
    counter("bytes"),
    sa.Column("message", sa.Text),
    sa.Column("notes", sa.JSON(none_as_null=True)),
    sa.Column("queued_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    partial_index("degree_holds", "run_id", "slot", unique=True, where="slot IS NOT NULL"),
    partial_index("one_live_transfer_per_target", "target_key", unique=True, where=_HOLDS),
    partial_index("one_live_transfer_per_status_row", "row_key", unique=True, where=_HOLDS),
    partial_index("one_open_transfer_per_table", "watched_id", unique=True, where="finished_at IS NULL"),
    partial_index(
        "one_open_step_per_run",
        "run_id",
        "kind",
        unique=True,
        where="finished_at IS NULL AND watched_id IS NULL",
    ),
    partial_index("open_tasks_by_target", "target_key", "run_id", where="finished_at IS NULL"),
    sa.Index("tasks_in_order", "run_id", "state", "rank", "id"),
    sa.Index("tasks_by_end", "run_id", "finished_at"),
    sqlite_autoincrement=True,
)

links = sa.Table(
    "links",
    metadata,
    sa.Column("id", ID, primary_key=True),
    # No foreign key: a link outlives its run's history, until a later run mends it.
    sa.Column("run_id", ID, nullable=False, index=True),
    sa.Column("child_key", sa.Text, nullable=False),
    sa.Column("parent_key", sa.Text, nullable=False),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("detail", sa.JSON, nullable=False),
    # It is due while `changes`, raised by each transfer of either table, is ahead of `tried`.
    counter("changes"),
    counter("tried"),
    sa.Column("error", sa.Text),
    sa.UniqueConstraint("child_key", "label", name="one_link_per_name"),
    sqlite_autoincrement=True,
)
