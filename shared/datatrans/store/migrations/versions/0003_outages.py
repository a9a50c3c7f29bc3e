"""Outages, unsettled transfers, sums for each table of a run, and the columns that loads have filled."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _counter(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def upgrade() -> None:
    for column in (
        sa.Column("stopped_at", sa.Double),
        sa.Column("outage_timeout", sa.Double, nullable=False, server_default="3600"),
        _counter("revision"),
        sa.Column("slot_limit", sa.Integer),
        sa.Column("slot_limit_until", sa.Double),
        sa.Column("logged_in_at", sa.Double),
        sa.Column("login_turn_until", sa.Double),
        sa.Column("unwatched", sa.JSON),
    ):
        op.add_column("runs", column)

    for column in (
        _counter("waits"),
        _counter("interruptions"),
        sa.Column("lock_wait", sa.JSON),
        sa.Column("commit_mark", sa.Text),
        sa.Column("unsettled", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("tasks", column)
    unsettled = sa.text("unsettled")
    op.create_index(
        "unsettled_tasks", "tasks", ["target_key"], sqlite_where=unsettled, postgresql_where=unsettled
    )

    op.add_column("run_tables", sa.Column("last_task_id", ID))
    for name in ("completed_count", "failed_count", "skipped_count", "total_rows", "total_bytes"):
        op.add_column("run_tables", _counter(name))
    _sum_up_transfers()

    op.create_table(
        "outages",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        sa.Column("observer", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        _counter("failures"),
        _counter("refusals"),
        sa.Column("retry_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "observer"),
    )
    op.create_table(
        "loaded_columns",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("names", sa.JSON, nullable=False),
        sa.Column("loaded_at", sa.Double, nullable=False),
    )


def _sum_up_transfers() -> None:
    op.create_index("tasks_by_table", "tasks", ["run_table_id"])
    its = "FROM tasks WHERE run_table_id = run_tables.id AND state"
    op.execute(
        f"UPDATE run_tables SET last_task_id = (SELECT max(id) {its} IN ('completed', 'failed', 'skipped')), "
        f"completed_count = (SELECT count(*) {its} = 'completed'), "
        f"failed_count = (SELECT count(*) {its} = 'failed'), "
        f"skipped_count = (SELECT count(*) {its} = 'skipped'), "
        f"total_rows = (SELECT coalesce(sum(tasks.rows), 0) {its} = 'completed'), "
        f"total_bytes = (SELECT coalesce(sum(bytes), 0) {its} = 'completed')"
    )
    op.drop_index("tasks_by_table", "tasks")
