"""The state of each target table, with its cause and the next step. Every page, command, metric and alert reads it here."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cache, partial
from typing import NamedTuple

import sqlalchemy as sa

from datatrans.errors import name_some
from datatrans.model.states import MissKind, TaskState
from datatrans.results import NextStep
from datatrans.store.alerts.troubles import list_late
from datatrans.store.reports import outlooks, run_history, waits
from datatrans.store.reports.run_reports import to_optional_datetime
from datatrans.store.reports.stalls import find_stall
from datatrans.store.runs.runs import list_live_runs
from datatrans.store.schema.runs import run_tables, tasks
from datatrans.store.schema.tables import is_target_of, reset_tables, target_tables
from datatrans.store.statements import Db, Row
from datatrans.store.tables import misses
from datatrans.store.tables.misses import Miss

_LOST_STEP = NextStep("Drop the table in the target, or keep it and run `datatrans table forget NAME`.")
_NOT_READY = "It has not turned READY."
_MAX_LISTED = 1000
_LOADED = (TaskState.COMPLETED, TaskState.SKIPPED)


class TableState(StrEnum):
    """The most urgent comes first."""

    FAILED = "failed"
    STOPPED = "stopped"
    """A guard or a `check` has kept its new rows out."""
    LATE = "late"
    LOST = "lost"
    """The source no longer has it."""
    RUNNING = "running"
    WAITING = "waiting"
    FRESH = "fresh"

    @property
    def is_failure(self) -> bool:
        return self in (TableState.FAILED, TableState.STOPPED)

    @property
    def needs_attention(self) -> bool:
        return self.is_failure or self in (TableState.LATE, TableState.LOST)


@dataclass(frozen=True)
class TableStatus:
    id: int
    name: str
    database: str
    source: str
    job: str
    state: TableState
    message: str | None
    """The cause of its state."""
    next_step: NextStep | None
    run_id: int | None
    """The run that its state comes from. It may have been pruned, and so may `loaded_run_id`."""
    failing_since: datetime | None
    late_since: datetime | None
    """The deadline that it has missed. A table that has failed may be late too."""
    loaded_at: datetime | None
    """The end of the last success, to which the next three fields belong too."""
    loaded_run_id: int | None
    rows: int | None
    seconds: float | None
    live_run_id: int | None
    """The run in which the table is queued or loading now."""


class _Finding(NamedTuple):
    state: TableState
    cause: str | None
    step: NextStep | None
    run_id: int | None


_c = target_tables.c
_TABLES = sa.select(
    *_c["id", "name", "database", "label", "job", "state", "message", "run_id", "lost_since"],
    *_c["loaded_at", "loaded_run_id", "rows", "seconds"],
)


def list_tables(db: Db) -> list[TableStatus]:
    return _Reader(db).read(~_c.forgotten)


def read_tables(db: Db, table_ids: Collection[int]) -> dict[int, TableStatus]:
    if len(table_ids) > _MAX_LISTED:
        return {table.id: table for table in _Reader(db).read() if table.id in table_ids}
    return {table.id: table for table in _Reader(db, table_ids).read(_c.id.in_(table_ids))}


def list_troubled_tables(db: Db) -> list[TableStatus]:
    suspects = {miss.table_id for miss in misses.list_standing(db)}
    suspects.update(late.table_id for late in list_late(db) if late.table_id)
    suspects.update(db.scalars(sa.select(_c.id).where(_c.lost_since.is_not(None), ~_c.forgotten)))
    return (
        [table for table in read_tables(db, suspects).values() if table.state.needs_attention]
        if suspects
        else []
    )


def count_late_tables(db: Db, run_ids: Collection[int]) -> Counter[int | None]:
    """For each run, the tables that missed its deadline, but for those that are listed as failed instead."""
    due = {late.table_id: late.run_id for late in list_late(db) if late.table_id and late.run_id in run_ids}
    tables = read_tables(db, due).values() if due else ()
    return Counter(due[table.id] for table in tables if table.state is TableState.LATE)


class _Reader:
    def __init__(self, db: Db, table_ids: Collection[int] | None = None) -> None:
        self._db, self._live = db, {run.id: run for run in list_live_runs(db)}
        self._late = {late.table_id: late for late in list_late(db)}
        self._misses: dict[int, list[Miss]] = defaultdict(list)
        for miss in misses.list_standing(db):
            self._misses[miss.table_id].append(miss)
        wanted = [] if table_ids is None else [_c.id.in_(table_ids)]
        self._open, self._watched = self._list_open(*wanted), self._list_watched(*wanted)
        self._find_stall = cache(lambda run_id: find_stall(db, self._live[run_id]))
        self._explain_waits = cache(lambda run_id: waits.explain_transfers(db, self._live[run_id]))
        self._find_step = cache(partial(self._read_step, db))

    def _list_open(self, *wanted: sa.ColumnElement[bool]) -> dict[int, Row]:
        """Of several transfers of a table, the one that a worker has begun comes last."""
        found = sa.select(_c.id.label("table_id"), *tasks.c["id", "run_id", "state", "message"]).where(
            tasks.c.run_id.in_(self._live), tasks.c.finished_at.is_(None), is_target_of(tasks), *wanted
        )
        return {
            row.table_id: row for row in self._db.execute(found.order_by(tasks.c.begun, tasks.c.id.desc()))
        }

    def _list_watched(self, *wanted: sa.ColumnElement[bool]) -> dict[int, Row]:
        polling = [run.id for run in self._live.values() if run.until]
        is_awaited = sa.or_(
            run_tables.c.finished_count == 0, run_tables.c.id.in_(sa.select(reset_tables.c.run_table_id))
        )
        found = sa.select(_c.id, *run_tables.c["run_id", "notice"], is_awaited.label("is_awaited")).where(
            run_tables.c.run_id.in_(polling), is_target_of(run_tables), *wanted
        )
        return {row.id: row for row in self._db.execute(found)} if polling else {}

    def read(self, *conditions: sa.ColumnElement[bool]) -> list[TableStatus]:
        return [self._to_status(row) for row in self._db.execute(_TABLES.where(*conditions)).all()]

    def _to_status(self, table: Row) -> TableStatus:
        table_id, name, database, label, job, *_, loaded_at, loaded_run_id, rows, seconds = table
        missed, late, transfer = (
            self._misses.get(table_id, []),
            self._late.get(table_id),
            self._open.get(table_id),
        )
        standing = [miss for miss in missed if not miss.retried_in]
        if table.lost_since:
            found = _Finding(TableState.LOST, table.message, _LOST_STEP, table.run_id)
        elif standing:
            found, job = self._describe_misses(standing), standing[-1].job
        else:
            found = self._describe_transfer(transfer) if transfer else self._describe_rest(table, bool(late))
        # A failure says more than the lateness that follows from it.
        if late and all(miss.kind is MissKind.UNFINISHED for miss in standing):
            cause = found.cause or "It is still being copied."
            found, job = _Finding(TableState.LATE, cause, found.step, found.run_id or late.run_id), late.job
        return TableStatus(
            table_id, name, database, label, job, *found,
            to_optional_datetime(min((miss.since for miss in missed), default=None)), to_optional_datetime(late.since if late else None),
            to_optional_datetime(loaded_at), loaded_run_id, rows, seconds, transfer.run_id if transfer else None,
        )  # fmt: skip

    def _describe_misses(self, standing: list[Miss]) -> _Finding:
        *earlier, miss = standing
        cause = miss.cause
        if miss.date and miss.is_partial:
            cause = f"Its rows for {miss.date} are missing. {cause}"
        if earlier:
            others = name_some(
                f"run {each.run_id}" + (f" for {each.date}" if each.date else "") for each in earlier
            )
            cause += f" The rows of {others} are missing too."
        state = TableState.STOPPED if miss.kind in (MissKind.GUARD, MissKind.CHECK) else TableState.FAILED
        return _Finding(state, cause, self._find_step(miss.run_id, miss.obstacle), miss.run_id)

    def _read_step(self, db: Db, run_id: int, obstacle: str | None) -> NextStep:
        """The tables of a run that one retry would copy share their step."""
        alike = [
            miss
            for each in self._misses.values()
            for miss in each
            if (miss.run_id, miss.obstacle) == (run_id, obstacle)
        ]
        kept = run_history.read_runs(db, [run_id])
        return (
            outlooks.advise_retry(db, kept[0], alike) if kept else outlooks.advise_without_run(db, alike[0])
        )

    def _describe_transfer(self, transfer: Row) -> _Finding:
        if stall := self._find_stall(transfer.run_id):
            return _Finding(TableState.WAITING, *stall, transfer.run_id)
        if transfer.state is TaskState.RUNNING:
            return _Finding(TableState.RUNNING, transfer.message, None, transfer.run_id)
        wait = self._explain_waits(transfer.run_id).get(transfer.id)
        cause = " ".join(
            filter(
                None,
                (wait and f"It waits for {wait}.", transfer.message or self._live[transfer.run_id].outage),
            )
        )
        return _Finding(TableState.WAITING, cause or "It is about to start.", None, transfer.run_id)

    def _describe_rest(self, table: Row, is_late: bool) -> _Finding:
        watch = self._watched.get(table.id)
        if watch and (watch.is_awaited or is_late):
            run = self._live[watch.run_id]
            if stall := self._find_stall(run.id):
                return _Finding(TableState.WAITING, *stall, run.id)
            cause = watch.notice or run.outage
            step = None if cause else NextStep("Look at the job that fills it.")
            return _Finding(TableState.WAITING, cause or _NOT_READY, step, run.id)
        if is_late or not table.state:
            step = NextStep("Start the job again once it is READY.")
            return _Finding(TableState.WAITING, f"{_NOT_READY} Its run has ended.", step, None)
        if table.state not in _LOADED:
            return _Finding(
                TableState.WAITING,
                "Its last load was given up, so it waits for the next.",
                None,
                table.run_id,
            )
        return _Finding(TableState.FRESH, table.message, None, table.run_id)
