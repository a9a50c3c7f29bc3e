"""The first format of the store."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
WORD = sa.String(24)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "arrivals",
        sa.Column("id", ID, nullable=False),
        sa.Column("schedule_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.Column("type", WORD, nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("arrivals_by_schedule", "arrivals", ["schedule_id", "at"])
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("fingerprint", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("events_by_time", "events", ["at"])
    op.create_index(
        "repeats_count_once", "events", ["fingerprint"], unique=True, **_where("fingerprint IS NOT NULL")
    )
    op.create_table(
        "installation",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key_check", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "jobs",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "links",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("child_key", sa.Text(), nullable=False),
        sa.Column("parent_key", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.Column("changes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("tried", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("child_key", "label", name="one_link_per_name"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_links_run_id"), "links", ["run_id"])
    op.create_table(
        "processes",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "rejects",
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("entry"),
    )
    op.create_index("rejects_by_time", "rejects", ["at"])
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("schedule", sa.Text()),
        sa.Column("definition", sa.Text()),
        sa.Column("function", sa.Text()),
        sa.Column("retry_of", ID),
        sa.Column("owner", sa.Text()),
        sa.Column("state", WORD, nullable=False),
        sa.Column("degree", sa.Integer(), nullable=False),
        sa.Column("until", WORD),
        sa.Column("timeout", sa.Double()),
        sa.Column("stop", WORD),
        sa.Column("stop_cause", WORD),
        sa.Column("next_poll_at", sa.Double()),
        sa.Column("polled_at", sa.Double()),
        sa.Column("prepared", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("same_database", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("refused", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("notice", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "one_live_run_per_name",
        "runs",
        ["name"],
        unique=True,
        **_where("state = 'running' AND schedule IS NULL"),
    )
    op.create_index("runs_by_end", "runs", ["finished_at"])
    op.create_index("runs_by_name", "runs", ["name", "id"])
    op.create_index("runs_by_schedule", "runs", ["schedule", "state"])
    op.create_index("runs_by_state", "runs", ["state"])
    op.create_table(
        "shifts",
        sa.Column("process_id", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("process_id"),
    )
    op.create_table(
        "stream_cursor",
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("stream"),
    )
    op.create_table(
        "schedules",
        sa.Column("id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("job", sa.Text()),
        sa.Column("function", sa.Text()),
        sa.Column("folder", sa.Text()),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("mixed", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("overlap", WORD, nullable=False),
        sa.Column("missed", WORD, nullable=False),
        sa.Column("max_running", sa.Integer(), nullable=False),
        sa.Column("queue_capacity", sa.Integer(), nullable=False),
        sa.Column("paused", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("listening_since", sa.Double(), nullable=False),
        sa.Column("anchor", sa.Double(), nullable=False),
        sa.Column("rested_at", sa.Double()),
        sa.Column("judged_to", sa.Double(), nullable=False),
        sa.Column("held", sa.Text(), nullable=False),
        sa.Column("next_at", sa.Double()),
        sa.Column("wake_below", sa.Integer()),
        sa.Column("error", sa.Text()),
        sa.Column("retry_at", sa.Double(), server_default="0", nullable=False),
        sa.CheckConstraint("(job IS NULL) <> (function IS NULL)", name="job_or_function"),
        sa.ForeignKeyConstraint(
            ["job"],
            ["jobs.key"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("key", name="one_schedule_per_name"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "schedules_awaiting_an_end", "schedules", ["wake_below"], **_where("wake_below IS NOT NULL")
    )
    op.create_index("schedules_by_instant", "schedules", ["next_at"])
    op.create_table(
        "tasks",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("kind", WORD, nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("state", WORD, nullable=False),
        sa.Column("rank", sa.BigInteger(), nullable=False),
        sa.Column("slot", sa.Integer()),
        sa.Column("borrowed", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("begun", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("attempt", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("faults", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("deaths", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("worker", sa.Text()),
        sa.Column("not_before", sa.Double(), server_default="0", nullable=False),
        sa.Column("sent_at", sa.Double()),
        sa.Column("lease_until", sa.Double()),
        sa.Column("watched_id", ID),
        sa.Column("target_key", sa.Text()),
        sa.Column("row_key", sa.Text()),
        sa.Column("status_row", sa.JSON()),
        sa.Column("by_hand", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("claimed", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("committing", sa.BigInteger()),
        sa.Column("outcome", WORD),
        sa.Column("rows", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("message", sa.Text()),
        sa.Column("notes", sa.JSON()),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("degree_holds", "tasks", ["run_id", "slot"], unique=True, **_where("slot IS NOT NULL"))
    op.create_index(
        "one_live_transfer_per_status_row",
        "tasks",
        ["row_key"],
        unique=True,
        **_where("slot IS NOT NULL OR begun"),
    )
    op.create_index(
        "one_live_transfer_per_target",
        "tasks",
        ["target_key"],
        unique=True,
        **_where("slot IS NOT NULL OR begun"),
    )
    op.create_index(
        "one_open_step_per_run",
        "tasks",
        ["run_id", "kind"],
        unique=True,
        **_where("finished_at IS NULL AND watched_id IS NULL"),
    )
    op.create_index(
        "one_open_transfer_per_table", "tasks", ["watched_id"], unique=True, **_where("finished_at IS NULL")
    )
    op.create_index(
        "open_tasks_by_target", "tasks", ["target_key", "run_id"], **_where("finished_at IS NULL")
    )
    op.create_index("tasks_by_end", "tasks", ["run_id", "finished_at"])
    op.create_index("tasks_in_order", "tasks", ["run_id", "state", "rank", "id"])
    op.create_table(
        "watched",
        sa.Column("id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("placement", sa.JSON(), nullable=False),
        sa.Column("target_key", sa.Text(), nullable=False),
        sa.Column("row_key", sa.Text()),
        sa.Column("size", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("expected_rows", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("turns", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("written_status", sa.Text()),
        sa.Column("settled_at", sa.Double()),
        sa.Column("notice", sa.Text()),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run_id", "key", name="one_watch_per_table"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "firings",
        sa.Column("id", ID, nullable=False),
        sa.Column("schedule_id", ID, nullable=False),
        sa.Column("instant", sa.Double(), nullable=False),
        sa.Column("recorded_at", sa.Double(), nullable=False),
        sa.Column("cause", WORD, nullable=False),
        sa.Column("event_id", ID),
        sa.Column("outcome", WORD, nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("run_id", ID),
        sa.Column("events", sa.JSON()),
        sa.ForeignKeyConstraint(["schedule_id"], ["schedules.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("firings_by_schedule", "firings", ["schedule_id", "id"])
    op.create_index("firings_by_time", "firings", ["recorded_at"])
    op.create_index(
        "one_firing_per_event",
        "firings",
        ["schedule_id", "event_id"],
        unique=True,
        **_where("cause = 'event'"),
    )
    op.create_index(
        "one_firing_per_instant",
        "firings",
        ["schedule_id", "instant"],
        unique=True,
        **_where("cause = 'time'"),
    )
    op.create_table(
        "subscriptions",
        sa.Column("type", WORD, nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("schedule_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["schedule_id"], ["schedules.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("subject", "type", "schedule_id"),
    )
    op.create_index("subscriptions_by_schedule", "subscriptions", ["schedule_id"])
