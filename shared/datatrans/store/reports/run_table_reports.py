"""The present state of each table of a run: its open transfer, else its last, unless it waits for a new round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from datatrans.model.states import OPEN, TaskState
from datatrans.results import TransferResult
from datatrans.store.reports import waits
from datatrans.store.reports.run_reports import TRANSFERS, add_wait, is_recent, to_transfer
from datatrans.store.runs.records import RunRecord
from datatrans.store.schema.runs import run_tables, tasks
from datatrans.store.schema.tables import is_target_of, reset_tables, target_tables
from datatrans.store.statements import Db


@dataclass(frozen=True)
class RunTableStatus:
    table: str
    table_id: int | None
    """The id of its target table."""
    notice: str | None
    transfer: TransferResult | None
    """It is None while the table waits for READY."""


def join_present(
    query: sa.Select[*tuple[Any, ...]], runs: Sequence[RunRecord]
) -> sa.Select[*tuple[Any, ...]]:
    """Make the query read the tables that these runs copy, each beside its present transfer in `tasks`, if any."""
    ids, live = [run.id for run in runs], [run.id for run in runs if not run.state.has_ended]
    c = tasks.alias("unfinished").c
    uncounted = (
        sa.select(c.run_table_id, sa.func.max(c.id).label("id"))
        .where(c.run_id.in_(ids), c.state.in_((*OPEN, TaskState.WITHDRAWN)))
        .where(sa.or_(c.state != TaskState.WITHDRAWN, c.stopped))
        .group_by(c.run_table_id)
        .subquery()
    )
    is_reset = run_tables.c.id.in_(
        sa.select(reset_tables.c.run_table_id).where(reset_tables.c.run_id.in_(live))
    )
    present = sa.case(
        (uncounted.c.id > sa.func.coalesce(run_tables.c.last_task_id, 0), uncounted.c.id),
        (~is_reset, run_tables.c.last_task_id),
    )
    joined = run_tables.outerjoin(uncounted, uncounted.c.run_table_id == run_tables.c.id).outerjoin(
        tasks, sa.and_(tasks.c.id == present, tasks.c.run_id.in_(ids))
    )
    # A retry has all its job's tables, and copies only some.
    is_copied = sa.or_(run_tables.c.finished_count == 0, run_tables.c.last_task_id.is_not(None))
    return query.select_from(joined).where(run_tables.c.run_id.in_(ids), is_copied)


def list_present(db: Db, run: RunRecord) -> list[RunTableStatus]:
    found = sa.select(
        *TRANSFERS.selected_columns,
        run_tables.c.label.label("table"),
        run_tables.c.notice,
        sa.select(target_tables.c.id).where(is_target_of(run_tables)).scalar_subquery().label("table_id"),
    )
    reasons = waits.explain_transfers(db, run)
    return [
        RunTableStatus(
            row.table, row.table_id, row.notice, add_wait(to_transfer(row), reasons) if row.id else None
        )
        for row in db.execute(join_present(found, [run]))
    ]


def list_recent_transfers(db: Db, run_id: int) -> list[TransferResult]:
    """The transfers that ended last, of whichever round."""
    return [to_transfer(row) for row in db.execute(TRANSFERS.where(is_recent(run_id)))]


def list_failures(db: Db, run_id: int, labels: Sequence[str]) -> list[TransferResult]:
    """The last transfers of these tables in the run, if they failed."""
    found = TRANSFERS.where(
        run_tables.c.run_id == run_id,
        run_tables.c.label.in_(labels),
        tasks.c.id == run_tables.c.last_task_id,
        tasks.c.state == TaskState.FAILED,
    )
    return [to_transfer(row) for row in db.execute(found.order_by(tasks.c.id))]
