"""What each SYNC or MERGE changed, and the snapshot in which a run reads."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("snapshot", sa.JSON))
    op.add_column("tasks", sa.Column("changes", sa.JSON))
    op.add_column("tasks", sa.Column("as_of", sa.Double))
