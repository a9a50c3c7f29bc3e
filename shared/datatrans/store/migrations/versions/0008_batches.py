"""Batches of transfers, columns for what could only be read from a message, and notes that stand by themselves."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.execute("ALTER TABLE tasks RENAME COLUMN commit_mark TO commit_xid")
    op.add_column("tasks", sa.Column("failed_guard", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("tasks", sa.Column("batch_id", ID))
    op.add_column("tasks", sa.Column("batch_size", sa.Integer, nullable=False, server_default="1"))
    op.add_column("run_tables", sa.Column("is_small", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("runs", sa.Column("other_error", sa.Text))
    op.execute("UPDATE tasks SET failed_guard = TRUE WHERE message LIKE '%--accept` lets it through once.'")
    db, tasks = op.get_bind(), sa.table("tasks", sa.column("id"), sa.column("notes", sa.JSON))
    for task_id, notes in db.execute(tasks.select().where(tasks.c.notes.is_not(None))).all():
        sentences = [f"This was not carried over: {note}." for note in notes]
        db.execute(tasks.update().where(tasks.c.id == task_id).values(notes=sentences))
    for run_id, error in db.execute(sa.text("SELECT id, error FROM runs WHERE error IS NOT NULL")).all():
        other = re.sub(r"(^|(?<=\. ))Failed: .*?\.( |$)", "", error, count=1).strip() or None
        db.execute(
            sa.text("UPDATE runs SET other_error = :other WHERE id = :id"), {"other": other, "id": run_id}
        )
