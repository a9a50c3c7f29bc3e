"""The definition that each target table last matched, and the tables that their source has lost."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("loaded_columns", sa.Column("record", sa.JSON(none_as_null=True)))
    op.add_column("loaded_columns", sa.Column("next_record", sa.JSON(none_as_null=True)))
    op.add_column("runs", sa.Column("lost_tables", sa.JSON(none_as_null=True)))
    op.add_column("target_tables", sa.Column("lost_since", sa.Double))
