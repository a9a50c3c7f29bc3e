"""Reads target tables and their history for people."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa

from datatrans.model.states import TaskState
from datatrans.results import TransferResult
from datatrans.store.alerts.troubles import LateTable, list_late
from datatrans.store.reports.run_reports import TRANSFERS, to_optional_datetime, to_transfer
from datatrans.store.schema.runs import run_tables, runs, tasks
from datatrans.store.schema.tables import target_tables
from datatrans.store.statements import Db, Row
from datatrans.store.tables.targets import is_target_of


class TableState(StrEnum):
    """How a table's last transfer ended, or else that the table is late. The most urgent comes first."""

    UNKNOWN = "unknown"
    FAILED = "failed"
    LATE = "late"
    LOST = "lost"
    """The source no longer has it."""
    NEVER = "never"
    """No transfer of the table has ended yet."""
    SKIPPED = "skipped"
    COMPLETED = "completed"

    @property
    def is_failure(self) -> bool:
        return self in (TableState.UNKNOWN, TableState.FAILED)


@dataclass(frozen=True)
class TableStatus:
    id: int
    name: str
    database: str
    source: str
    job: str
    state: TableState
    message: str | None
    run_id: int | None
    """The run of the last transfer. It may have been pruned, and so may `loaded_run_id`."""
    failing_since: datetime | None
    loaded_at: datetime | None
    """The end of the last success, to which the next three fields belong too."""
    loaded_run_id: int | None
    rows: int | None
    seconds: float | None
    live_run_id: int | None
    """The run in which the table is queued or loading now."""


@dataclass(frozen=True)
class PastTransfer:
    run_id: int
    job: str
    transfer: TransferResult


_c = target_tables.c
_LIVE_RUN = sa.select(sa.func.min(tasks.c.run_id)).where(is_target_of(tasks), tasks.c.finished_at.is_(None))
_STATE = sa.case((_c.lost_since.is_not(None), TableState.LOST.value), else_=sa.cast(_c.state, sa.Text))
_TABLES = sa.select(
    *(_c.id, _c.name, _c.database, _c.label, _c.job, _STATE, _c.message, _c.run_id),
    *(_c.failing_since, _c.loaded_at, _c.loaded_run_id, _c.rows, _c.seconds),
    _LIVE_RUN.scalar_subquery(),
)


def _to_status(row: Row) -> TableStatus:
    table_id, name, database, label, job, state, message, run_id, failing_since, loaded_at, *_ = row
    failing_since, loaded_at = to_optional_datetime(failing_since), to_optional_datetime(loaded_at)
    state = TableState(state or TableState.NEVER)
    return TableStatus(
        table_id, name, database, label, job, state, message, run_id, failing_since, loaded_at, *row[10:]
    )


def list_late_tables(db: Db) -> list[tuple[LateTable, int | None]]:
    """Each comes with the id of its target table, if it has one."""
    late = list_late(db)
    # The last job to have loaded a table may be another one, so the late run is asked first.
    of_runs = sa.select(run_tables.c.run_id, run_tables.c.label, _c.id).where(
        run_tables.c.run_id.in_({table.run_id for table in late if table.table}), is_target_of(run_tables)
    )
    of_jobs = sa.select(_c.job, _c.label, _c.id).where(_c.job.in_({table.job for table in late}))
    ids = {(owner, label): id_ for query in (of_runs, of_jobs) for owner, label, id_ in db.execute(query)}
    return [(t, ids.get((t.run_id, t.table)) or ids.get((t.job, t.table))) for t in late]


def _read_tables(db: Db, *conditions: sa.ColumnElement[bool]) -> list[TableStatus]:
    return [_to_status(row) for row in db.execute(_TABLES.where(*conditions))]


def _mark_late(db: Db, tables: list[TableStatus]) -> list[TableStatus]:
    """A failure says more than the lateness that follows from it."""
    reasons = {table_id: late.reason for late, table_id in list_late_tables(db)}
    return [
        replace(table, state=TableState.LATE, message=reasons[table.id])
        if table.id in reasons and not table.state.is_failure
        else table
        for table in tables
    ]


def list_tables(db: Db) -> list[TableStatus]:
    return _mark_late(db, _read_tables(db, ~_c.forgotten))


def list_failed_tables(db: Db) -> list[TableStatus]:
    return _read_tables(db, ~_c.forgotten, _c.failing_since.is_not(None))


def list_lost_tables(db: Db) -> list[TableStatus]:
    return _read_tables(db, ~_c.forgotten, _c.lost_since.is_not(None))


def find_table(db: Db, table_id: int) -> TableStatus | None:
    return next(iter(_mark_late(db, _read_tables(db, _c.id == table_id))), None)


def _select_history(table_id: int) -> sa.ColumnElement[bool]:
    """With subqueries in place of a join, both stores read the transfers in the order of their index."""
    target_key, label = (
        sa.select(column).where(_c.id == table_id).scalar_subquery() for column in (_c.target_key, _c.label)
    )
    return sa.and_(
        tasks.c.target_key == target_key,
        tasks.c.label == label,
        tasks.c.finished_at.is_not(None),
        tasks.c.state != TaskState.WITHDRAWN,
    )


def count_history(db: Db, table_id: int) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(tasks).where(_select_history(table_id))) or 0


def list_history(
    db: Db, table_id: int, limit: int, offset: int = 0, state: TaskState | None = None
) -> list[PastTransfer]:
    """The table's ended transfers, the latest first."""
    job = sa.select(runs.c.name).where(runs.c.id == tasks.c.run_id).label("job")
    found = TRANSFERS.add_columns(job).where(_select_history(table_id)).order_by(tasks.c.finished_at.desc())
    if state:
        found = found.where(tasks.c.state == state)
    return [
        PastTransfer(row.run_id, row.job, to_transfer(row))
        for row in db.execute(found.limit(limit).offset(offset))
    ]
