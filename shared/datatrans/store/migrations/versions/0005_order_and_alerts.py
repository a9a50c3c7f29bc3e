"""The order of a run's tables; alerts, deadlines, guards and a run's last task."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    op.add_column("run_tables", sa.Column("rank", sa.BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE run_tables SET rank = -size")
    op.create_table(
        "table_parents",
        sa.Column("run_table_id", ID, sa.ForeignKey("run_tables.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("parent_id", ID, primary_key=True),
    )
    op.add_column("tasks", _flag("accepted"))
    op.add_column("runs", _flag("notifies"))
    for table in ("runs", "jobs"):
        op.add_column(table, sa.Column("deadline", sa.Text))
        op.add_column(table, sa.Column("deadline_seen_at", sa.Double))
    op.add_column("runs", _flag("deadline_over"))
    op.add_column("runs", sa.Column("rescan", sa.Double))
    op.add_column("runs", sa.Column("rescanned_at", sa.Double))
    op.add_column("runs", _flag("has_final"))
    op.add_column("runs", _flag("accepts"))
    op.add_column("runs", sa.Column("left_out", sa.Text))
    where = sa.text("deadline IS NOT NULL AND NOT deadline_over")
    op.create_index("runs_with_deadlines", "runs", ["id"], sqlite_where=where, postgresql_where=where)
    op.create_table(
        "job_successes",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.execute(
        "INSERT INTO job_successes SELECT name, max(finished_at) FROM runs "
        "WHERE state = 'succeeded' AND function IS NULL GROUP BY name"
    )
    op.create_table(
        "alert_items",
        sa.Column("id", ID, primary_key=True),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("run_id", ID),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        sa.Column("id", ID, primary_key=True),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("next_at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "troubles",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("run_id", ID),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("fixed_at", sa.Double),
    )
