"""What needs a person now, each with its cause and the next step. A trouble is listed for as long as it lasts."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from datatrans.operations.orphans import is_orphan
from datatrans.parsing.durations import format_duration
from datatrans.store import Db, Store, processes
from datatrans.store.processes import Role
from datatrans.store.reports import run_history, table_reports, trouble_reports
from datatrans.store.reports.run_reports import to_datetime, to_optional_datetime
from datatrans.store.reports.table_reports import TableState, TableStatus
from datatrans.store.runs import outages, runs
from datatrans.store.runs.runs import RunRecord


class TroubleKind(StrEnum):
    DEAD_PROCESS = "dead_process"
    KILLED_RUN = "killed_run"
    FAILED_TABLES = "failed_tables"
    FAILED_RUN = "failed_run"
    LATE = "late"
    LOST_TABLES = "lost_tables"
    OUTAGE = "outage"
    LOCK = "lock"
    BROKEN_SCHEDULE = "broken_schedule"


@dataclass(frozen=True)
class TroubledTable:
    name: str
    table_id: int | None
    state: str
    cause: str
    live_run_id: int | None = None
    """The run that is trying the table again."""


@dataclass(frozen=True)
class Trouble:
    kind: TroubleKind
    subject: str
    """The name of the job, the schedule or the process."""
    since: datetime | None
    next_step: str | None
    """It is None where the cause itself says what to do."""
    cause: str | None = None
    run_id: int | None = None
    tables: Sequence[TroubledTable] = ()


def list_awaited_roles(store: Store) -> list[Role]:
    """The roles that schedules or submitted runs are waiting for."""
    with store.read() as db:
        return processes.find_missing_roles(db) if trouble_reports.needs_processes(db) else []


def list_troubles(store: Store, db: Db) -> list[Trouble]:
    """They come in the order of their kinds."""
    live = {run.id: run for run in runs.list_live_runs(db)}
    failed = table_reports.list_failed_tables(db)
    return [
        *_list_dead_processes(db, store.settings.lease),
        *(_describe_killed(run) for run in live.values() if is_orphan(store, db, run)),
        *_list_failed_tables(db, failed),
        *_list_failed_runs(db),
        *_list_late(db, {table.id for table in failed}),
        *_list_lost_tables(db),
        *_list_outages(db, live),
        *_list_locks(db, live, store.settings.lease),
        *_list_broken_schedules(db),
    ]


def _list_dead_processes(db: Db, lease: float) -> Iterator[Trouble]:
    for process in processes.list_dead(db, lease):
        yield Trouble(
            TroubleKind.DEAD_PROCESS,
            f"{process.role} {process.name}",
            to_datetime(process.last_heartbeat),
            f"Read its log, and start it again with `datatrans {process.role}` or `datatrans up`.",
            "Its heartbeat has stopped. It was killed, is frozen, or cannot reach the store.",
        )


def _describe_killed(run: RunRecord) -> Trouble:
    return Trouble(
        TroubleKind.KILLED_RUN,
        run.name,
        None,
        f"Start the same command again to go on, or end the run with `datatrans cancel {run.id}`.",
        "The command that served this run was killed.",
        run.id,
    )


def _list_failed_tables(db: Db, failed: list[TableStatus]) -> Iterator[Trouble]:
    by_run = defaultdict(list)
    for table in failed:
        by_run[table.run_id or 0].append(table)
    kept = {run.id for run in run_history.read_runs(db, by_run)}
    for run_id, tables in sorted(by_run.items(), reverse=True):
        if run_id in kept:
            next_step = f"Remove the cause, and run `datatrans retry {run_id}`."
        else:
            next_step = (
                "Remove the cause, and start the job again. "
                "For a table that is no longer copied, run `datatrans table forget NAME`."
            )
        tables.sort(key=lambda table: (table.state is TableState.FAILED, table.name))
        yield Trouble(
            TroubleKind.FAILED_TABLES,
            tables[0].job,
            min(table.failing_since for table in tables if table.failing_since),
            next_step,
            run_id=run_id if run_id in kept else None,
            tables=[TroubledTable(t.name, t.id, t.state, t.message or "", t.live_run_id) for t in tables],
        )


def _list_failed_runs(db: Db) -> Iterator[Trouble]:
    for failed in trouble_reports.list_failed_runs(db):
        run = failed.run
        again = (
            f"run `datatrans schedule run {shlex.quote(run.schedule)}`"
            if run.schedule
            else "start the job again"
        )
        yield Trouble(
            TroubleKind.FAILED_RUN,
            run.name,
            to_optional_datetime(run.finished_at),
            f"Remove the cause, and {again}.",
            failed.error,
            run.id,
        )


def _list_late(db: Db, failed_ids: set[int]) -> Iterator[Trouble]:
    """A table that is late because it failed is listed once, as failed."""
    by_job = defaultdict(list)
    for late, table_id in table_reports.list_late_tables(db):
        if table_id not in failed_ids:
            by_job[late.job].append((late, table_id))
    for job, found in by_job.items():
        first, _ = found[0]
        yield Trouble(
            TroubleKind.LATE,
            job,
            to_datetime(first.since),
            None,
            next((late.reason for late, _ in found if late.table is None), None),
            first.run_id,
            [
                TroubledTable(late.table, id_, TableState.LATE, late.reason)
                for late, id_ in found
                if late.table
            ],
        )


def _list_lost_tables(db: Db) -> Iterator[Trouble]:
    by_job = defaultdict(list)
    for table in table_reports.list_lost_tables(db):
        by_job[table.job].append(TroubledTable(table.name, table.id, table.state, table.message or ""))
    for job, tables in by_job.items():
        next_step = "Drop each table in the target, or keep it and run `datatrans table forget NAME`."
        yield Trouble(TroubleKind.LOST_TABLES, job, None, next_step, tables=tables)


def _list_outages(db: Db, live: dict[int, RunRecord]) -> Iterator[Trouble]:
    oldest = {outage.run_id: outage for outage in reversed(outages.list_outages(db))}
    for run_id, outage in sorted(oldest.items()):
        if run := live.get(run_id):
            yield Trouble(
                TroubleKind.OUTAGE,
                run.name,
                to_datetime(outage.since),
                f"See to the {outage.role or 'database'}. {_describe_patience(run, outage.since)}",
                outage.message,
                run_id,
            )


def _list_locks(db: Db, live: dict[int, RunRecord], lease: float) -> Iterator[Trouble]:
    """A wait of less than a lease is part of any night."""
    by_run = defaultdict(list)
    for blocked in trouble_reports.list_blocked_transfers(db, lease):
        by_run[blocked.run_id].append(blocked)
    for run_id, transfers in sorted(by_run.items()):
        if run := live.get(run_id):
            since = min(blocked.since for blocked in transfers)
            yield Trouble(
                TroubleKind.LOCK,
                run.name,
                to_datetime(since),
                f"Have the other session commit, or end it. {_describe_patience(run, since)}",
                run_id=run_id,
                tables=[TroubledTable(t.table, t.table_id, "waiting", t.message) for t in transfers],
            )


def _describe_patience(run: RunRecord, since: float) -> str:
    left = format_duration(max(1, round(since + run.outage_timeout - run.read_at)))
    return f"The run then goes on by itself. It waits for another {left} (outage_timeout)."


def _list_broken_schedules(db: Db) -> Iterator[Trouble]:
    for name, error in trouble_reports.list_broken_schedules(db):
        next_step = "Correct the schedule in its file, and run `datatrans apply FILE`."
        yield Trouble(TroubleKind.BROKEN_SCHEDULE, name, None, next_step, error)
