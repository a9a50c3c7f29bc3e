"""The order of a run's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("run_tables", sa.Column("rank", sa.BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE run_tables SET rank = -size")
    op.create_table(
        "table_parents",
        sa.Column("run_table_id", ID, sa.ForeignKey("run_tables.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("parent_id", ID, primary_key=True),
    )
