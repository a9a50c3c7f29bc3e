"""The store's tables for stored jobs, schedules and events."""

import sqlalchemy as sa

from datatrans.store.schema import ID, metadata

__all__ = ["events", "metadata"]

events = sa.Table(
    "events",
    metadata,
    sa.Column("id", ID, primary_key=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)
