"""When a deadline passes, finds the tables that are not done, and why."""

import logging
import math
import shlex
from functools import lru_cache

from datatrans.errors import name_some
from datatrans.job import AlertKind, Until
from datatrans.job.values import Deadline
from datatrans.model.states import RunState, StopCause
from datatrans.store import Db, Store, processes
from datatrans.store.alerts import deadlines, outbox, troubles
from datatrans.store.alerts.deadlines import Watch
from datatrans.store.alerts.troubles import WHOLE_JOB
from datatrans.store.reports import table_states, waits
from datatrans.store.reports.stalls import find_stall
from datatrans.store.runs import runs
from datatrans.store.runs.records import RunRecord
from datatrans.store.schedules.schedules import ScheduleRecord, list_schedules_of, read_open_days
from datatrans.store.statements import read_clock
from datatrans.store.tables.targets import map_target_ids
from datatrans.triggers.cron_times import find_cron_instant
from datatrans.triggers.timetable import NEVER, Timetable
from datatrans.triggers.trigger import Cron, Interval, list_topics

log = logging.getLogger(__name__)

_DAY = 86400
# A late table that is loaded within this time makes up for the day that it missed, and does not count for the next.
_CATCHING_UP = 6 * 3600


@lru_cache(maxsize=10_000)
def _find_next(deadline: str, after: float) -> float:
    length, zone = Deadline.parse(deadline)
    if zone is None:
        return after + length.total_seconds()
    minutes, second = divmod(length.seconds, 60)
    return find_cron_instant(f"{second} {minutes % 60} {minutes // 60} * * *", zone, math.floor(after) + 1)


def raise_deadlines(store: Store, at: float | None = None) -> None:
    """`at` stands in for the store's clock."""
    with store.read() as db:
        watches = deadlines.list_watches(db)
        at = at or (read_clock(db) if watches else 0)
    if any(_find_next(watch.deadline, watch.seen_at) <= at for watch in watches):
        with store.write() as db:
            processes.take_turn(db)
            watches = deadlines.list_watches(db)
            of_jobs = {watch.job for watch in watches if watch.run_id is None}
            for watch in watches:
                if _find_next(watch.deadline, watch.seen_at) <= at:
                    _raise(db, watch, at, watch.job in of_jobs)


def _raise(db: Db, watch: Watch, at: float, job_has_deadline: bool) -> None:
    is_daily = Deadline.parse(watch.deadline).zone is not None
    # Of those that passed while no scheduler ran, the last one counts.
    due = _find_next(watch.deadline, max(watch.seen_at, at - _DAY - 3600) if is_daily else watch.seen_at)
    while is_daily and (following := _find_next(watch.deadline, due)) <= at:
        due = following
    run = runs.get_run(db, watch.run_id) if watch.run_id else None
    deadlines.mark_seen(
        db, watch, due, is_over=not is_daily or bool(run and (run.state.has_ended or job_has_deadline))
    )
    if run is None:
        run, reasons = _check_job(db, watch.job, due)
    elif (
        run.retry_of
        or (is_daily and job_has_deadline)
        or run.stop_cause in (StopCause.SIGNAL, StopCause.CANCEL)
        or at > due + _DAY
    ):
        return
    else:
        reasons = _check_run(db, run, due - _DAY if is_daily else 0)
    run_id = run.id if run else None
    troubles.mark_late(db, watch.job, run_id, due, reasons)
    if reasons:
        reasons |= _explain_late_tables(db, watch.job)
        log.warning(
            "%s has missed its deadline, %s: %s",
            watch.job,
            watch.deadline,
            name_some(label or reasons[label] for label in reasons),
        )
        missed = " ".join(
            filter(None, (f"The deadline, {watch.deadline}, has passed.", reasons.get(WHOLE_JOB)))
        )
        outbox.add_items(db, watch.job, run_id, AlertKind.LATE, {**reasons, WHOLE_JOB: missed})


def _check_job(db: Db, job: str, due: float) -> tuple[RunRecord | None, dict[str, str]]:
    recent = deadlines.list_runs_since(db, job, due - _DAY, due)
    # A run that waits for its turn has no tables yet. The one that it waits for does.
    if run := next((run for run in recent if run.state is not RunState.WAITING), next(iter(recent), None)):
        return run, _check_run(db, run, due - _DAY)
    expecting = [record for record in list_schedules_of(db, job) if _expects_run(db, record, due)]
    return None, {WHOLE_JOB: _explain_no_run(expecting[0])} if expecting else {}


def _expects_run(db: Db, record: ScheduleRecord, due: float) -> bool:
    """One that has times expects a run on the days that have one. One that only awaits events does so each open day."""
    trigger, open_days = record.read_schedule().trigger, read_open_days(db, record)
    if not any(isinstance(part, Cron | Interval) for part in trigger.walk()):
        return not (open_days and open_days.describe_closed(open_days.to_day(due)))
    return (
        Timetable(trigger, record.origin, list_topics(trigger), open_days).find_next(
            max(due - _DAY, record.listening_since), due
        )
        != NEVER
    )


def _explain_no_run(record: ScheduleRecord) -> str:
    name = shlex.quote(record.name)
    if record.paused:
        return f"No run has started, since its schedule is paused. Run `datatrans schedule resume {name}`."
    return f"No run has started. `datatrans schedule explain {name}` says what it waits for, and `datatrans schedule run {name}` starts one."


def _check_run(db: Db, run: RunRecord, day_began: float) -> dict[str, str]:
    """What is late: the job with its reason, or tables, whose states give theirs."""
    owed = _list_owed(db, run, day_began) if run.prepared else []
    if owed or (run.prepared and (run.state.has_ended or run.until is Until.STOPPED)):
        return dict.fromkeys(owed, "")
    return {WHOLE_JOB: explain_late_job(db, run.name, run)}


def _list_owed(db: Db, run: RunRecord, day_began: float) -> list[str]:
    """A run that goes on until it is stopped owes each table every day. Any other owes it once."""
    is_long_lived = run.until is Until.STOPPED and day_began > run.created_at
    loads = deadlines.list_loads(db, run, day_began if is_long_lived else run.created_at)
    caught_up = troubles.list_caught_up(db, run.name, _CATCHING_UP) if is_long_lived else {}
    # The two times are written a moment apart.
    owed = [
        label for label in map_target_ids(db, run.id) if loads.get(label, 0) <= caught_up.get(label, -1) + 1
    ]
    # A run that still waits for all its tables cannot end without them, whatever earlier runs have loaded.
    awaits_all = run.until is Until.ALL and not run.state.has_ended
    if day_began and run.until and not (is_long_lived or awaits_all):
        loaded = deadlines.list_loaded_before(db, run, day_began, _CATCHING_UP)
        owed = [label for label in owed if label not in loaded]
    return owed


def _explain_late_tables(db: Db, job: str) -> dict[str, str]:
    """An alert has one next step for all failures, so only the other tables get theirs."""
    ids = {late.table_id for late in troubles.list_late(db) if late.job == job and late.table_id}
    return {
        table.source: f"It failed. {table.message}"
        if table.state.is_failure
        else f"{table.message} {table.next_step.text if table.next_step else ''}".rstrip()
        for table in table_states.read_tables(db, ids).values()
    }


def explain_late_job(db: Db, job: str, run: RunRecord | None) -> str:
    """Why a job is late as a whole, as things stand."""
    if run is None:
        schedules = list_schedules_of(db, job)
        return _explain_no_run(schedules[0]) if schedules else "No run has started. Start the job."
    if run.prepared:
        return "Its tables are loaded, but their keys are still being checked, or final_sql is still running."
    if run.state.has_ended:
        return " ".join(filter(None, ("Its run has not begun to copy.", run.error, "Start the job again.")))
    if run.state is RunState.WAITING:
        wait = "It waits for the schedule's earlier run to end."
    else:
        wait = str(
            find_stall(db, run)
            or run.error
            or run.outage
            or waits.explain_run(db, run)
            or "It waits for a free worker."
        )
    return f"Its run has not begun to copy. {wait}"
