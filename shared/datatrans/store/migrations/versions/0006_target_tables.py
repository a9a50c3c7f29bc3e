"""Each target table's last transfer and last success, filled in from the history that the store holds."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_LATEST = sa.text("""
    SELECT t.target_key, t.label, t.placement, runs.name AS job
    FROM run_tables t JOIN runs ON runs.id = t.run_id
    WHERE t.id IN (SELECT max(id) FROM run_tables GROUP BY target_key, label)
""").columns(placement=sa.JSON)
_ITS = (
    "t.target_key = target_tables.target_key AND t.label = target_tables.label AND t.finished_at IS NOT NULL"
)
_LAST = "ORDER BY t.finished_at DESC LIMIT 1"
_FILL = (
    f"""UPDATE target_tables SET (loaded_run_id, loaded_at, "rows", seconds) = (
        SELECT t.run_id, t.finished_at, t."rows", t.finished_at - t.started_at
        FROM tasks t WHERE {_ITS} AND t.state = 'completed' {_LAST})""",
    f"""UPDATE target_tables SET failing_since = (
        SELECT min(t.finished_at) FROM tasks t
        WHERE {_ITS} AND t.state IN ('failed', 'unknown') AND t.finished_at > coalesce(loaded_at, 0))""",
    f"""UPDATE target_tables SET (state, run_id, message) = (
        SELECT t.state, t.run_id, t.message FROM tasks t
        WHERE {_ITS} AND t.state <> 'withdrawn' AND (t.state <> 'skipped' OR failing_since IS NULL) {_LAST})""",
    "UPDATE target_tables SET job = coalesce((SELECT runs.name FROM runs WHERE runs.id = run_id), job)",
    # A table that had only ever failed, and was then loaded under another spelling or target.
    """UPDATE target_tables SET forgotten = TRUE WHERE state = 'failed' AND loaded_at IS NULL AND EXISTS (
        SELECT 1 FROM target_tables t WHERE t.job = target_tables.job AND t.loaded_at > target_tables.failing_since
        AND upper(t.label) = upper(target_tables.label))""",
)


def upgrade() -> None:
    target_tables = op.create_table(
        "target_tables",
        sa.Column("id", ID, primary_key=True),
        sa.Column("target_key", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("database", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("forgotten", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("state", sa.String(24)),
        sa.Column("run_id", ID),
        sa.Column("message", sa.Text),
        sa.Column("failing_since", sa.Double),
        sa.Column("loaded_run_id", ID),
        sa.Column("loaded_at", sa.Double),
        sa.Column("rows", sa.BigInteger),
        sa.Column("seconds", sa.Double),
        sa.UniqueConstraint("target_key", "label", name="one_row_per_target_and_source"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "reset_tables",
        sa.Column("run_table_id", ID, sa.ForeignKey("run_tables.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("run_id", ID, nullable=False, index=True),
    )
    ended = sa.text("finished_at IS NOT NULL")
    columns = ["target_key", "label", "finished_at"]
    op.create_index("transfers_by_table", "tasks", columns, sqlite_where=ended, postgresql_where=ended)
    op.bulk_insert(target_tables, [_describe(*row) for row in op.get_bind().execute(_LATEST).all()])
    for statement in _FILL:
        op.execute(statement)


def _describe(target_key: str, label: str, placement: list[list[str]], job: str) -> dict[str, str]:
    parts = ('"' + p.replace('"', '""') + '"' if re.search(r'[.",]', p) else p for p in placement[1])
    name = ".".join(parts)
    address = target_key.removesuffix(f"/{name}".upper())
    database = (address.rpartition("/")[0] if address == target_key else address).lower()
    return {"target_key": target_key, "label": label, "database": database, "name": name, "job": job}
