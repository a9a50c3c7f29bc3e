"""Checks on the states of tasks, wildcards in subscriptions, uptime on processes, and plainer names."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_RENAMED_COLUMNS = [
    ("run_tables", "turns", "finished_count"),
    ("tasks", "watched_id", "run_table_id"),
    ("schedules", "rested_at", "last_run_ended_at"),
    ("schedules", "judged_to", "evaluated_until"),
    ("schedules", "wake_below", "recheck_below_running"),
]
_TASK_CHECKS = {
    "ended_tasks_have_an_end": "(finished_at IS NULL) = (state IN ('queued', 'sent', 'running'))",
    "only_active_tasks_have_a_slot": "slot IS NULL OR state IN ('sent', 'running')",
    "running_tasks_have_a_lease": "state <> 'running' OR (begun AND lease_until IS NOT NULL)",
    "ended_tasks_hold_no_table": "finished_at IS NULL OR NOT begun",
}
# SQLite changes constraints by copying the table. Never do that to one that others refer to: it would cascade.
_COPY = {"sqlite_autoincrement": True}


def upgrade() -> None:
    _rename()

    with op.batch_alter_table("tasks", table_kwargs=_COPY) as tasks:
        tasks.add_column(sa.Column("stopped", sa.Boolean, nullable=False, server_default=sa.false()))
        for name, condition in _TASK_CHECKS.items():
            tasks.create_check_constraint(name, condition)
    op.execute("UPDATE tasks SET stopped = true WHERE message = 'The run was stopped.'")

    op.drop_table("shifts")
    op.add_column("processes", sa.Column("firing_since", sa.Double))
    op.add_column("processes", sa.Column("firing_seen_at", sa.Double))

    op.add_column("subscriptions", sa.Column("pattern", sa.Text))
    has_pattern = sa.text("pattern IS NOT NULL")
    op.create_index(
        "subscriptions_with_wildcards",
        "subscriptions",
        ["type"],
        sqlite_where=has_pattern,
        postgresql_where=has_pattern,
    )
    escaped = "replace(replace(replace(subject, '!', '!!'), '%', '!%'), '_', '!_')"
    op.execute(f"UPDATE subscriptions SET pattern = replace({escaped}, '*', '%') WHERE subject LIKE '%*%'")


def _rename() -> None:
    op.rename_table("watched", "run_tables")
    for table, old, new in _RENAMED_COLUMNS:
        op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    with op.batch_alter_table("run_tables", table_kwargs=_COPY) as run_tables:
        run_tables.drop_constraint("one_watch_per_table", type_="unique")
        run_tables.create_unique_constraint("one_row_per_run_and_table", ["run_id", "key"])
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER SEQUENCE watched_id_seq RENAME TO run_tables_id_seq")
        for name in ("pkey", "run_id_fkey"):
            op.execute(f"ALTER TABLE run_tables RENAME CONSTRAINT watched_{name} TO run_tables_{name}")
