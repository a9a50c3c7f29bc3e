"""Finds the runs, transfers and schedules that need a person."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from datatrans.model.states import LockWait, RunState, TaskState
from datatrans.store.reports.run_table_reports import IS_FIXED
from datatrans.store.runs.runs import RECORDS, RunRecord
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import holds_table, run_tables, runs, tasks
from datatrans.store.schema.schedules import schedules
from datatrans.store.schema.tables import target_tables
from datatrans.store.statements import Db, in_chunks
from datatrans.store.tables.targets import is_target_of


@dataclass(frozen=True)
class BlockedTransfer:
    run_id: int
    table: str
    table_id: int | None
    message: str
    since: float


@dataclass(frozen=True)
class FailedRun:
    run: RunRecord
    error: str
    """The run's error, without the list of its failed tables."""
    is_fixed: bool
    """There is no other error, and those tables have all been loaded since."""


def needs_processes(db: Db) -> bool:
    """Whether a schedule or a submitted run depends on the shared scheduler and workers."""
    is_shared = sa.and_(runs.c.state.in_((RunState.RUNNING, RunState.WAITING)), runs.c.owner.is_(None))
    return bool(db.scalar(sa.select(sa.exists().where(~schedules.c.paused) | sa.exists().where(is_shared))))


def list_blocked_transfers(db: Db, seconds: float) -> list[BlockedTransfer]:
    """The transfers that have waited for a lock for longer than this."""
    found = sa.select(
        tasks.c.run_id,
        tasks.c.label,
        sa.select(target_tables.c.id).where(is_target_of(tasks)).scalar_subquery(),
        tasks.c.message,
        tasks.c.lock_wait,
        now(),
    ).where(
        sa.text(f"({holds_table('tasks.')})"),
        tasks.c.lock_wait.is_not(None),
        # An attempt that has got the lock still has the last one's message.
        sa.or_(tasks.c.state != TaskState.RUNNING, tasks.c.rows == 0),
    )
    return [
        BlockedTransfer(run_id, label, table_id, message, since)
        for run_id, label, table_id, message, lock_wait, at in db.execute(found)
        if (since := LockWait(**lock_wait).since) < at - seconds
    ]


def list_failed_runs(db: Db) -> list[FailedRun]:
    """Each job's last result, if that is a failure of more than its tables."""
    other = runs.alias("other")
    of_same_job = sa.exists().where(other.c.name == runs.c.name)
    is_overtaken = of_same_job.where(
        other.c.id > runs.c.id, other.c.state.in_((RunState.SUCCEEDED, RunState.FAILED))
    )
    # A command that has never worked, and was refused before its user's eyes, is a typing error.
    is_mistyped = sa.and_(runs.c.refused, runs.c.owner.is_not(None), ~of_same_job.where(other.c.prepared))
    found = RECORDS.where(runs.c.state == RunState.FAILED, ~is_overtaken, ~is_mistyped)
    records = [RunRecord(*row) for row in db.execute(found.order_by(runs.c.id.desc()))]
    return [failed for failed in analyse_failures(db, records).values() if failed.error]


def analyse_failures(db: Db, records: Sequence[RunRecord]) -> dict[int, FailedRun]:
    """Tell the failures of tables from other faults, for those of the runs that have failed."""
    failed = [run for run in records if run.state is RunState.FAILED]
    tables: dict[int, dict[str, bool]] = defaultdict(dict)
    last = sa.select(tasks.c.run_id, tasks.c.label, IS_FIXED).where(
        tasks.c.state == TaskState.FAILED,
        run_tables.c.id == tasks.c.run_table_id,
        run_tables.c.last_task_id == tasks.c.id,
    )
    for some in in_chunks([run.id for run in failed]):
        for run_id, label, is_fixed in db.execute(last.where(tasks.c.run_id.in_(some))):
            tables[run_id][label] = is_fixed
    return {
        run.id: FailedRun(run, run.other_error or "", not run.other_error and all(tables[run.id].values()))
        for run in failed
    }


def list_broken_schedules(db: Db) -> list[tuple[str, str]]:
    """The name and the error of each."""
    broken = sa.select(schedules.c.name, schedules.c.error).where(schedules.c.error.is_not(None))
    return [(name, error) for name, error in db.execute(broken.order_by(schedules.c.key))]
