"""What needs a person now, each with its cause and the next step. A trouble is listed for as long as it lasts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from datatrans.alerts.lateness import explain_late_job
from datatrans.model.states import RunState
from datatrans.operations.runs.orphans import is_orphan
from datatrans.parsing.durations import format_duration
from datatrans.results import GROUP_HELD_BACK, NextStep
from datatrans.store import Db, Store, processes
from datatrans.store.alerts.troubles import list_late
from datatrans.store.processes import Role
from datatrans.store.reports import outlooks, run_history, stalls, table_states, trouble_reports
from datatrans.store.reports.run_reports import to_datetime, to_optional_datetime
from datatrans.store.reports.table_states import TableState, TableStatus
from datatrans.store.runs import outages, runs
from datatrans.store.runs.records import RunRecord


class TroubleKind(StrEnum):
    DEAD_PROCESS = "dead_process"
    BROKER = "broker"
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


@dataclass(frozen=True)
class Trouble:
    kind: TroubleKind
    subject: str
    """The name of the job, the schedule or the process."""
    since: datetime | None
    next_step: NextStep | None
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
    tables = table_states.list_troubled_tables(db)
    return [
        *_list_dead_processes(db, store.settings.lease),
        *_list_broker(db),
        *(_describe_killed(run) for run in live.values() if is_orphan(store, db, run)),
        *_list_tables(db, TroubleKind.FAILED_TABLES, [table for table in tables if table.state.is_failure]),
        *_list_failed_runs(db),
        *_list_tables(db, TroubleKind.LATE, [table for table in tables if table.state is TableState.LATE]),
        *_list_late_jobs(db),
        *_list_tables(
            db, TroubleKind.LOST_TABLES, [table for table in tables if table.state is TableState.LOST]
        ),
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
            NextStep(f"Read its log, and start it again with `datatrans {process.role}` or `datatrans up`."),
            "Its heartbeat has stopped. It was killed, is frozen, or cannot reach the store.",
        )


def _list_broker(db: Db) -> Iterator[Trouble]:
    if error := processes.find_broker_error(db):
        yield Trouble(TroubleKind.BROKER, "broker", None, NextStep(stalls.BROKER_STEP), error)


def _describe_killed(run: RunRecord) -> Trouble:
    cause, step = stalls.describe_killed(run)
    return Trouble(TroubleKind.KILLED_RUN, run.name, None, step, cause, run.id)


def _list_tables(db: Db, kind: TroubleKind, tables: list[TableStatus]) -> Iterator[Trouble]:
    """The tables of a run that have the same next step make one entry."""
    groups = defaultdict(list)
    for table in tables:
        groups[
            0 if kind is TroubleKind.LOST_TABLES else table.run_id or 0, table.job, table.next_step
        ].append(table)
    kept = {run.id: run for run in run_history.read_runs(db, {run_id for run_id, *_ in groups})}
    sequels = outlooks.read_outlooks(db, list(kept.values())) if kind is TroubleKind.FAILED_TABLES else {}
    for (run_id, job, step), alike in sorted(groups.items(), key=lambda group: -group[0][0]):
        alike.sort(key=lambda table: (GROUP_HELD_BACK in (table.message or ""), table.name))
        times = (table.late_since if kind is TroubleKind.LATE else table.failing_since for table in alike)
        yield Trouble(
            kind,
            job,
            min(filter(None, times), default=None),
            step,
            _explain_run(kept[run_id], sequels[run_id]) if run_id in sequels else None,
            run_id if run_id in kept else None,
            [TroubledTable(table.name, table.id, table.state, table.message or "") for table in alike],
        )


def _explain_run(run: RunRecord, outlook: outlooks.Outlook) -> str | None:
    return outlook.describe_failed_retry() or (run.other_error if run.state is RunState.FAILED else None)


def _list_failed_runs(db: Db) -> Iterator[Trouble]:
    """One whose tables are listed has its error there."""
    found = outlooks.read_outlooks(db, failed := outlooks.list_last_failures(db))
    for run in failed:
        if (outlook := found[run.id]).fault and not outlook.standing:
            cause = " ".join(filter(None, (outlook.fault, outlook.describe_failed_retry())))
            yield Trouble(
                TroubleKind.FAILED_RUN,
                run.name,
                to_optional_datetime(run.finished_at),
                outlook.step,
                cause,
                run.id,
            )


def _list_late_jobs(db: Db) -> Iterator[Trouble]:
    for late in (late for late in list_late(db) if late.table is None):
        run = runs.find_live_run(db, late.job) or next(
            iter(run_history.read_runs(db, [late.run_id or 0])), None
        )
        cause = explain_late_job(db, late.job, run)
        yield Trouble(
            TroubleKind.LATE, late.job, to_datetime(late.since), None, cause, run.id if run else None
        )


def _list_outages(db: Db, live: dict[int, RunRecord]) -> Iterator[Trouble]:
    oldest = {outage.run_id: outage for outage in reversed(outages.list_outages(db))}
    for run_id, outage in sorted(oldest.items()):
        if run := live.get(run_id):
            yield Trouble(
                TroubleKind.OUTAGE,
                run.name,
                to_datetime(outage.since),
                NextStep(f"See to the {outage.role or 'database'}. {_describe_patience(run, outage.since)}"),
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
                NextStep(f"Have the other session commit, or end it. {_describe_patience(run, since)}"),
                run_id=run_id,
                tables=[TroubledTable(t.table, t.table_id, "waiting", t.message) for t in transfers],
            )


def _describe_patience(run: RunRecord, since: float) -> str:
    left = format_duration(max(1, round(since + run.outage_timeout - run.read_at)))
    return f"The run then goes on by itself. It waits for another {left} (outage_timeout)."


def _list_broken_schedules(db: Db) -> Iterator[Trouble]:
    for name, error in trouble_reports.list_broken_schedules(db):
        next_step = NextStep("Correct the schedule in its file, and run `datatrans apply FILE`.")
        yield Trouble(TroubleKind.BROKEN_SCHEDULE, name, None, next_step, error)
