"""Decides when a run is over, and how it went."""

import logging
from collections import defaultdict
from typing import NamedTuple

from datatrans.errors import name_some
from datatrans.job import Until
from datatrans.model.limits import ConnectionLimits
from datatrans.model.states import OPEN, RunState, Stop, StopCause, TaskKind, TaskState
from datatrans.operations.runs import catching_up
from datatrans.parsing.durations import format_duration
from datatrans.results import describe_failures
from datatrans.store import Db, Store
from datatrans.store.admission import snapshot_queue
from datatrans.store.alerts import outbox
from datatrans.store.reports import run_reports
from datatrans.store.runs import job_dates, links, run_tables, runs, slots, tasks, unsettled
from datatrans.store.runs.links import StoredLink
from datatrans.store.runs.outages import Outage
from datatrans.store.runs.records import RunRecord
from datatrans.store.tables import misses

log = logging.getLogger(__name__)
_MAX_EXPLAINED = 3
_STOPS: dict[StopCause | None, str] = {
    StopCause.SIGNAL: "was stopped",
    StopCause.CANCEL: "was cancelled",
    StopCause.TIMEOUT: "timed out",
    StopCause.HOURS: "reached the end of a connection's hours",
    StopCause.ERROR: "gave up",
}

# In leases: how long a stopped run may take to settle its tables during an outage, and otherwise.
SETTLING_IN_OUTAGE, _SETTLING = 2, 10


def enforce_limits(store: Store, run: RunRecord, outage: Outage | None) -> bool:
    """Stop a run that is past `timeout` or `outage_timeout`, and end a stopped one that cannot settle its tables.

    Returns whether it did either.
    """
    is_late = bool(run.timeout and run.started_at and run.read_at > run.started_at + run.timeout)
    has_given_up = outage is not None and run.read_at > outage.since + run.outage_timeout
    if run.stop is not Stop.ABORT and is_late:
        _time_out(store, run)
    elif run.stop is not Stop.ABORT and outage and has_given_up:
        abort_run(
            store,
            run.id,
            f"Gave up after {format_duration(run.outage_timeout)} (outage_timeout). {outage.message}",
        )
    elif run.stop and _is_stuck(store, run, outage, is_overdue=is_late or has_given_up):
        force_end(store, run.id)
    else:
        return False
    return True


def enforce_hours(store: Store, run: RunRecord, closed: ConnectionLimits) -> None:
    """Outside a connection's hours, a run neither holds a snapshot for tables to come, nor a turn to take one."""
    snapshot = run.read_snapshot()
    with store.read() as db:
        must_end = snapshot and snapshot.name and run.prepared and slots.has_tables_to_start(db, run.id)
        must_leave = not (run.prepared or snapshot) and snapshot_queue.is_queued(db, run.id)
    if must_end:
        error = (
            f"The hours of {closed.name} ({closed.hours}) have ended, and a run that reads at one instant cannot pause. "
            f"`datatrans retry {run.id}` copies the rest, as of another instant."
        )
        with store.write() as db:
            runs.stop_run(db, run.id, Stop.FINISH, StopCause.HOURS, error)
    elif must_leave:
        with store.write() as db:
            snapshot_queue.leave_queue(db, run.id)


def _is_stuck(store: Store, run: RunRecord, outage: Outage | None, is_overdue: bool) -> bool:
    leases = (run.read_at - (run.stopped_at or run.started_at or 0)) / store.settings.lease
    if leases < (SETTLING_IN_OUTAGE if outage else _SETTLING) or (run.stop is Stop.FINISH and not outage):
        return False
    with store.read() as db:
        if run.stop is Stop.FINISH and tasks.has_running_transfers(db, run.id):
            return False
        # Whoever cancels is there to decide whether to wait for the target's answer.
        return run.stop_cause is not StopCause.CANCEL or is_overdue or not unsettled.has_doubt(db, run.id)


def abort_run(store: Store, run_id: int, error: str) -> None:
    with store.write() as db:
        runs.stop_run(db, run_id, Stop.ABORT, StopCause.ERROR, error)


def force_end(store: Store, run_id: int) -> None:
    """End a stopped run now, whatever its tasks are waiting for. This needs no scheduler and no worker."""
    with store.write() as db:
        if (run := runs.lock_run(db, run_id)).state is RunState.RUNNING:
            tasks.withdraw_unbegun(db, run_id, list(TaskKind))
            unsettled.force_tasks_to_end(db, run_id)
            _end(store, db, run)


def _time_out(store: Store, run: RunRecord) -> None:
    with store.write() as db:
        report = run_reports.report_run(db, run)
        parts = [f"Timed out after {format_duration(run.timeout or 0)}."]
        if busy := [transfer.table for transfer in report.transfers if transfer.state in OPEN]:
            parts.append(f"Not finished: {name_some(busy)}.")
        if report.waiting:
            parts.append(f"Still waiting for READY: {name_some(table.table for table in report.waiting)}.")
        if not (run.prepared or run.function or report.notice):
            parts.append("It was waiting for a worker to look up its tables.")
        if report.notice:
            parts.append(report.notice)
        runs.stop_run(db, run.id, Stop.ABORT, StopCause.TIMEOUT, " ".join(parts))


def is_over(store: Store, run: RunRecord) -> bool:
    with store.read() as db:
        return _is_over(db, run) or _needs_last_poll(db, run)


def end_if_over(store: Store, run: RunRecord) -> None:
    """End a run that has no open task, unless more are to come."""
    with store.read() as db:
        over, needs_poll = _is_over(db, run), _needs_last_poll(db, run)
    if over:
        with store.write() as db:
            run = runs.lock_run(db, run.id)
            may_end = (
                run.state is RunState.RUNNING and not tasks.has_open_tasks(db, run.id) and _is_over(db, run)
            )
            if may_end and not (
                catching_up.queue_tables_behind(store, db, run) or _queue_final(store, db, run)
            ):
                _end(store, db, run)
    elif needs_poll and run.next_poll_at and run.outage is None:
        with store.write() as db:
            runs.request_poll(db, run.id)


def _needs_last_poll(db: Db, run: RunRecord) -> bool:
    """A table may have turned READY while the last transfers ran."""
    return run.until is Until.IDLE and (run.polled_at or 0) <= tasks.find_last_end(db, run.id)


def _is_over(db: Db, run: RunRecord) -> bool:
    if run.stop is Stop.ABORT or run.error:
        return True
    if links.list_links(db, run.id, due=True):
        return False
    if run.stop or run.until is None or not run_reports.count_run_tables(db, run.id):
        return True
    if run.until is Until.ALL:
        return not run_tables.list_unfinished(db, run.id, 1)
    return run.until is Until.IDLE and not _needs_last_poll(db, run)


class _Ending(NamedTuple):
    state: RunState
    error: str | None
    notice: str | None
    other_error: str | None
    """What went wrong, apart from tables that failed."""


def _queue_final(store: Store, db: Db, run: RunRecord) -> bool:
    """Returns whether the run's last task is still to be done."""
    if (
        run.stop is Stop.ABORT
        or not _owes_final(db, run)
        or _judge(store, db, run).state is not RunState.SUCCEEDED
    ):
        return False
    tasks.queue_run_tasks(db, {run.id: TaskKind.FINAL})
    return True


def _owes_final(db: Db, run: RunRecord) -> bool:
    return run.has_final and run.prepared and not tasks.has_had_final(db, run.id)


def _end(store: Store, db: Db, run: RunRecord) -> None:
    state, error, notice, other_error = _judge(store, db, run)
    runs.end_run(db, run, state, error, other_error, notice)
    if state is not RunState.SUCCEEDED and (undone := run_reports.list_undone(db, run)):
        how = _STOPS.get(run.stop_cause, "ended")
        misses.record_unfinished(db, run.id, undone, f"Run {run.id} {how} before the table was copied.")
    if run.is_dated and run.prepared and run.definition:
        _record_date(db, run, state)
    if run.notifies or run.deadline:
        totals = run_reports.sum_up_run(db, run.id)
        took = format_duration(run.read_at - (run.started_at or run.read_at))
        summary = (
            f"{totals.completed:,} loaded and {totals.skipped:,} skipped; {totals.rows:,} rows in {took}."
        )
        outbox.note_run_end(
            db, run, state is RunState.SUCCEEDED, other_error if state is RunState.FAILED else None, summary
        )
    # A command prints its own run's result.
    if run.owner is None and state is RunState.FAILED:
        log.error("Run %d of %s %s: %s", run.id, run.name, state, error)


def _record_date(db: Db, run: RunRecord, state: RunState) -> None:
    """A run with a repository may succeed although some of its tables were never ready."""
    is_done = state is RunState.SUCCEEDED and not run_tables.list_unfinished(db, run.id)
    is_in_doubt = any(task.run_id == run.id for task in unsettled.list_unsettled(db))
    job_dates.record_end(db, run, is_done, is_in_doubt or bool(run_reports.sum_up_run(db, run.id).completed))


def _judge(store: Store, db: Db, run: RunRecord) -> _Ending:
    faults, failures = [run.error] if run.error else [], None
    if failed := set(run_reports.list_latest_failures(db, run.id)):
        failures = describe_failures(
            table.label for table in run_tables.list_run_tables(db, run.id) if table.id in failed
        )
    if run.retry_of and (untried := _describe_untried(db, run)):
        failures = " ".join(filter(None, (failures, untried)))
    faults += [failures] if failures else []
    faults += _describe_unsettled(db, run)
    left = links.list_links(db, run.id)
    faults += _describe_invalid(run, [stored for stored in left if stored.error])
    cut = (
        _describe_cut(db, run)
        if run.stop and run.stop_cause in (StopCause.SIGNAL, StopCause.CANCEL, StopCause.HOURS)
        else None
    )

    notice = None
    if deferred := [stored.link.label for stored in left if not stored.error]:
        notice = f"Left for the next run of these tables: {name_some(deferred)}."
    elif run.prepared and run.definition and not run_reports.count_run_tables(db, run.id):
        where = "both in scope and listed by the repository" if run.until else "in scope"
        notice = f"No table is {where}, so there is nothing to copy."
    if instants := catching_up.describe_instants(db, run):
        if catching_up.list_behind(store, db, run):
            faults.append(f"{instants} {catching_up.advise_on_losses(run)}")
        else:
            notice = " ".join(filter(None, (notice, instants)))

    if (cut and run.stop_cause is not StopCause.HOURS) or run.stop_cause is StopCause.CANCEL:
        state = RunState.CANCELLED
    else:
        state = RunState.FAILED if faults else RunState.SUCCEEDED
    faults += [cut] if cut else []
    other_error = " ".join(fault for fault in faults if fault != failures)
    return _Ending(state, " ".join(faults) or None, notice, other_error or None)


def _describe_untried(db: Db, run: RunRecord) -> str:
    untried = defaultdict(list)
    for miss in misses.list_of_runs(db, [run.id]):
        if miss.obstacle and not miss.fixed_by:
            untried[miss.obstacle].append(miss.label)
    return " ".join(f"Not copied: {name_some(sorted(labels))}. {why}" for why, labels in untried.items())


def _describe_invalid(run: RunRecord, invalid: list[StoredLink]) -> list[str]:
    parts = [f"The {stored.link.label} is not valid: {stored.error}" for stored in invalid[:_MAX_EXPLAINED]]
    if others := [stored.link.label for stored in invalid[_MAX_EXPLAINED:]]:
        parts.append(f"Also not valid: {name_some(others, 5)}.")
    advice = (
        f"Fix the source's rows and run the job again, or the target's and run `datatrans retry {run.id}`."
    )
    return [*parts, advice] if invalid else []


def _describe_unsettled(db: Db, run: RunRecord) -> list[str]:
    left = [task for task in unsettled.list_unsettled(db) if task.run_id == run.id]
    parts = []
    if unknown := [task.label for task in left if task.state is TaskState.UNKNOWN]:
        parts.append(f"Unknown whether loaded: {name_some(unknown)}.")
    if claimed := [task.label for task in left if task.claimed]:
        parts.append(f"The status of {name_some(claimed)} stays RUNNING.")
    return [*parts, f"`datatrans retry {run.id}` settles that."] if left else []


def _describe_cut(db: Db, run: RunRecord) -> str | None:
    """What a stop kept the run from doing. Stopping is how `until=stopped` ends, so that may be nothing."""
    if not run.prepared:
        return None if run.function and run.stop is Stop.FINISH else "Stopped before its work was done."
    if undone := run_reports.list_undone(db, run):
        return f"Stopped before copying {name_some(sorted(undone))}."
    return "Stopped before its last step." if run.stop is Stop.ABORT and _owes_final(db, run) else None
