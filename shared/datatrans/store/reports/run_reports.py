"""Reads runs and transfers for people."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from datatrans.job import Until
from datatrans.model.changes import Changes
from datatrans.model.states import RunState, TaskState
from datatrans.results import RunResult, RunTotals, TransferResult, WaitingTable
from datatrans.store.reports import waits
from datatrans.store.runs.records import RECORDS, RunRecord
from datatrans.store.runs.run_tables import list_unfinished
from datatrans.store.runs.tasks import list_stopped
from datatrans.store.runs.unsettled import list_unsettled
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import holds_table, run_tables, runs, tasks
from datatrans.store.statements import Db, Row
from datatrans.store.tables import misses

_MAX_RECENT = 500
TRANSFERS = sa.select(
    *tasks.c["id", "run_id", "label", "state", "rows", "bytes", "attempt", "waits", "worker", "message"],
    *tasks.c["notes", "changes", "queued_at", "started_at", "finished_at", "as_of"],
    *run_tables.c["expected_rows", "size"],
    now().label("read_at"),
).join_from(tasks, run_tables, tasks.c.run_table_id == run_tables.c.id)
_TRANSFERS = TRANSFERS.where(tasks.c.run_id == sa.bindparam("run"))


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def to_optional_datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else to_datetime(seconds)


def to_transfer(row: Row) -> TransferResult:
    return TransferResult(
        id=row.id,
        table=row.label,
        state=row.state,
        rows=row.rows,
        expected_rows=row.expected_rows,
        bytes=row.bytes,
        size=row.size,
        attempts=max(row.attempt - row.waits, min(row.attempt, 1)),
        worker=row.worker,
        message=row.message,
        notes=tuple(row.notes or ()),
        queued_at=to_datetime(row.queued_at),
        started_at=to_optional_datetime(row.started_at),
        finished_at=to_optional_datetime(row.finished_at),
        seconds=(row.finished_at or row.read_at) - row.started_at if row.started_at else 0,
        changes=Changes(**row.changes) if row.changes and row.state is TaskState.COMPLETED else None,
        as_of=to_optional_datetime(row.as_of),
    )


def add_wait(transfer: TransferResult, reasons: Mapping[int, str]) -> TransferResult:
    """The reasons were read a moment earlier, and the transfer may have started since."""
    is_waiting = transfer.id in reasons and transfer.state in (TaskState.QUEUED, TaskState.SENT)
    return replace(transfer, waits_for=reasons[transfer.id]) if is_waiting else transfer


def _read_transfers(db: Db, run_id: int, *conditions: Any) -> list[TransferResult]:
    found = db.execute(_TRANSFERS.where(*conditions), {"run": run_id})
    return sorted(map(to_transfer, found), key=lambda transfer: transfer.id)


def list_begun_transfers(db: Db, run_id: int) -> list[TransferResult]:
    """The transfers that run now, or wait for another attempt."""
    return _read_transfers(db, run_id, sa.text(f"({holds_table('tasks.')})"), tasks.c.begun)


def list_ended_transfers(
    db: Db, run_id: int, since: float = 0, known: Container[object] = ()
) -> list[TransferResult]:
    """The ended transfers in the order of their ends, without those whose ids are `known`."""
    ended = sa.select(tasks.c.id, tasks.c.finished_at).where(
        tasks.c.run_id == run_id, tasks.c.finished_at >= since
    )
    first = min(
        (
            at
            for task_id, at in db.execute(ended.where(tasks.c.run_table_id.is_not(None)))
            if task_id not in known
        ),
        default=None,
    )
    new = [] if first is None else _read_transfers(db, run_id, tasks.c.finished_at >= first)
    return sorted((t for t in new if t.id not in known), key=lambda t: t.finished_at or t.queued_at)


def _list_latest(run_id: int) -> sa.Select[int]:
    """The id of each table's latest transfer that was not withdrawn."""
    return sa.select(run_tables.c.last_task_id).where(run_tables.c.run_id == run_id).correlate(None)


def _is_latest_failure(run_id: int) -> sa.ColumnElement[bool]:
    return sa.and_(tasks.c.id.in_(_list_latest(run_id)), tasks.c.state == TaskState.FAILED)


def _list_recent(run_id: int) -> sa.Select[int]:
    ended = sa.select(tasks.c.id).where(tasks.c.run_id == run_id, tasks.c.finished_at.is_not(None))
    return ended.correlate(None).order_by(tasks.c.finished_at.desc()).limit(_MAX_RECENT).subquery().select()


def is_recent(run_id: int) -> sa.ColumnElement[bool]:
    return tasks.c.id.in_(_list_recent(run_id))


def is_listed(run_id: int) -> sa.ColumnElement[bool]:
    """Whether reports show the task. They stay the same size however long the run has lived."""
    still_open = sa.select(tasks.c.id).where(tasks.c.run_id == run_id, tasks.c.finished_at.is_(None))
    return tasks.c.id.in_(sa.union(still_open.correlate(None), _list_latest(run_id), _list_recent(run_id)))


def list_latest_failures(db: Db, run_id: int) -> list[int]:
    """The watched tables whose latest transfer in this run failed."""
    return list(db.scalars(sa.select(tasks.c.run_table_id).where(_is_latest_failure(run_id))))


def list_undone(db: Db, run: RunRecord) -> set[str]:
    """A stopped run owes the tables that it had queued, and unless it only takes what is ready, all the others."""
    undone = set(list_stopped(db, run.id))
    if run.until in (None, Until.ALL):
        undone.update(list_unfinished(db, run.id))
    return undone


def list_to_retry(db: Db, run: RunRecord) -> set[str]:
    """The keys of the tables that the run has missed or left unsettled, unless a later run has loaded them or is about to."""
    owed = {miss.key for miss in misses.list_of_runs(db, [run.id]) if not (miss.fixed_by or miss.retried_in)}
    unsettled = [task.label for task in list_unsettled(db) if task.run_id == run.id]
    to_settle = sa.select(run_tables.c.key).where(
        run_tables.c.run_id == run.id,
        run_tables.c.label.in_(unsettled),
        ~sa.exists().where(
            tasks.c.target_key == run_tables.c.target_key,
            tasks.c.label == run_tables.c.label,
            tasks.c.finished_at.is_(None),
        ),
    )
    return owed | set(db.scalars(to_settle) if unsettled else ())


def list_notices(db: Db, run_id: int) -> list[WaitingTable]:
    stored = sa.select(run_tables.c.label, run_tables.c.notice).where(
        run_tables.c.run_id == run_id, run_tables.c.notice.is_not(None)
    )
    return [WaitingTable(*row) for row in db.execute(stored)]


def count_run_tables(db: Db, run_id: int) -> int:
    return db.scalar(sa.select(sa.func.count()).where(run_tables.c.run_id == run_id)) or 0


def count_tables_to_copy(db: Db, run_id: int) -> int:
    """A retry has all its job's tables, and copies only some."""
    is_ours = sa.or_(run_tables.c.finished_count == 0, run_tables.c.last_task_id.is_not(None))
    return db.scalar(sa.select(sa.func.count()).where(run_tables.c.run_id == run_id, is_ours)) or 0


def _list_warnings(run: RunRecord) -> Iterator[str]:
    if run.slot_limit:
        yield f"A server is short of connections, so the run uses fewer than degree={run.degree}."
    for table in run.unwatched or ():
        then = "the next rescan will find it" if run.rescan else "start the job again or give it rescan="
        yield f"{table} is ready, but this run does not watch it. See that completed_target_query lists it, and {then}."
    if run.left_out:
        yield run.left_out
    if (snapshot := run.read_snapshot()) and snapshot.losses:
        yield (
            f"The run's snapshot was lost: {'; then '.join(snapshot.losses)}. "
            "It took a new one, for the tables still to come and those that had changed since."
        )


def sum_up_run(db: Db, run_id: int) -> RunTotals:
    c = run_tables.c
    sums = map(sa.func.sum, (c.completed_count, c.failed_count, c.skipped_count, c.total_rows, c.total_bytes))
    return RunTotals(
        *(int(total or 0) for total in db.execute(sa.select(*sums).where(c.run_id == run_id)).one())
    )


def summarise_run(run: RunRecord, **details: Any) -> RunResult:
    return RunResult(
        id=run.id,
        name=run.name,
        schedule=run.schedule,
        state=run.state,
        error=run.error,
        other_error=run.other_error if run.state.has_ended else run.error,
        notice=run.notice or (run.outage and f"The run waits. {run.outage}"),
        warnings=(*_list_warnings(run), *filter(None, [run.date_warning])),
        date=run.date,
        refused=run.refused,
        started_at=to_optional_datetime(run.started_at),
        finished_at=to_optional_datetime(run.finished_at),
        seconds=(run.finished_at or run.read_at) - run.started_at if run.started_at else 0,
        **details,
    )


def report_run(db: Db, run: RunRecord) -> RunResult:
    """A run with its transfers and waiting tables."""
    taken = sa.select(tasks.c.run_table_id).where(is_listed(run.id), tasks.c.run_table_id.is_not(None))
    waiting = sa.select(run_tables.c.label, run_tables.c.notice).where(
        run_tables.c.run_id == run.id,
        sa.or_(
            sa.and_(run_tables.c.finished_count == 0, run_tables.c.id.not_in(taken)),
            run_tables.c.notice.is_not(None),
        ),
    )
    reasons = waits.explain_transfers(db, run)
    return summarise_run(
        run,
        totals=sum_up_run(db, run.id),
        transfers=tuple(add_wait(each, reasons) for each in _read_transfers(db, run.id, is_listed(run.id))),
        waiting=tuple(WaitingTable(*row) for row in db.execute(waiting.order_by(run_tables.c.label))),
    )


def list_recent_runs(db: Db, limit: int) -> list[RunRecord]:
    """Live runs first, then the latest."""
    live = runs.c.state.in_((RunState.RUNNING, RunState.WAITING))
    newest = RECORDS.order_by(runs.c.id.desc()).limit(limit)
    return [RunRecord(*row) for where in (live, ~live) for row in db.execute(newest.where(where))][:limit]
