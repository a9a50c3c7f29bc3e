"""The store's tables for what is known of the users' tables."""

import sqlalchemy as sa

from datatrans.model.states import TaskState
from datatrans.store.schema.columns import ID, enum_type, flag, metadata, partial_index
from datatrans.store.schema.runs import tasks

# One row for each target table and source table that fills it, so that one source's success does not hide
# another's failure. No column refers to a run, since these rows outlive the history.
target_tables = sa.Table(
    "target_tables",
    metadata,
    sa.Column("id", ID, primary_key=True),
    sa.Column("target_key", sa.Text, nullable=False),
    # The source table, as in `run_tables` and `tasks`.
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("database", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("job", sa.Text, nullable=False),
    # It is left out of lists until its next transfer.
    flag("forgotten"),
    # Its last transfer.
    sa.Column("state", enum_type(TaskState)),
    sa.Column("run_id", ID),
    sa.Column("message", sa.Text),
    sa.Column("failing_since", sa.Double),
    # Its last completed transfer.
    sa.Column("loaded_run_id", ID),
    sa.Column("loaded_at", sa.Double),
    sa.Column("rows", sa.BigInteger),
    sa.Column("seconds", sa.Double),
    # When a run first found that the source no longer has it.
    sa.Column("lost_since", sa.Double),
    sa.UniqueConstraint("target_key", "label", name="one_row_per_target_and_source"),
    sqlite_autoincrement=True,
)

tasks.append_constraint(
    partial_index("transfers_by_table", "target_key", "label", "finished_at", where="finished_at IS NOT NULL")
)

# The tables of a live run that have had a transfer, and whose status row has been set back to wait for the next.
reset_tables = sa.Table(
    "reset_tables",
    metadata,
    sa.Column("run_table_id", ID, sa.ForeignKey("run_tables.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("run_id", ID, nullable=False, index=True),
)
