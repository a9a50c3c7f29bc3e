"""Starting, cancelling and retrying runs.

A run needs a scheduler and workers. Each operation that may leave one without takes a `Launcher`: the command
line serves the run itself, and a program has it served in the background.
"""

import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import sqlalchemy as sa

from datatrans.alerts.receivers import check_urls
from datatrans.errors import ConflictError, ConnectionLimitError, UsageError
from datatrans.job import Job
from datatrans.job.dating import RunDate
from datatrans.job.differences import list_differences, list_fixed_differences
from datatrans.job.overriding import rebase
from datatrans.job.sql_checks import check_sql
from datatrans.model.states import Stop, StopCause
from datatrans.model.status_row import FAILED
from datatrans.operations.connections import check_limits, resolve_job
from datatrans.operations.dates import read_job_clock
from datatrans.operations.runs import catching_up
from datatrans.operations.runs.ending import force_end
from datatrans.operations.runs.orphans import adopt_run, is_orphan, match_unpinned_orphan
from datatrans.operations.slots import holding_job_slots
from datatrans.store import Db, Store, processes
from datatrans.store.processes import Process, Role
from datatrans.store.reports import outlooks, run_reports
from datatrans.store.runs import links, run_tables, runs, tasks
from datatrans.store.runs.records import NewRun, RunDefinition, RunRecord
from datatrans.store.runs.requests import StartRequest, record_request
from datatrans.store.runs.unsettled import list_unsettled
from datatrans.store.schedules import jobs
from datatrans.store.statements import read_clock, unless_raced
from datatrans.store.tables import misses

Begin = Callable[[str | None], int]
"""It starts or adopts a run for an owner (None for the shared scheduler and workers), and returns its id."""


Launcher = Callable[[Store, Begin, int], int]
"""It sees to it that a run of the given degree is served, and returns its id."""


@dataclass(frozen=True)
class Started:
    id: int
    is_resumed: bool
    """Whether it is a killed run that goes on."""
    date: RunDate


@dataclass(frozen=True)
class Retried:
    id: int
    """The run that copies the tables again."""
    queued: int
    is_new_run: bool = False
    checks_keys: bool = False
    """Whether it checks foreign keys that the run left invalid."""
    left_out: tuple[str, ...] = ()
    """The failed tables that a live run cannot queue, since it has no single status row for them."""


def launch_in_background(store: Store, begin: Begin, degree: int) -> int:
    """On one machine with no scheduler or no worker, the run gets a process of its own."""
    with store.read() as db:
        is_served = store.settings.broker or not processes.find_missing_roles(db)
    if is_served:
        return begin(None)
    server = Process(Role.COMMAND)
    with store.write() as db:
        processes.write_heartbeat(db, server, store.settings.lease)
    run_id = begin(server.id)
    command, quiet = [sys.executable, "-m", "datatrans_console", "serve", str(run_id)], subprocess.DEVNULL
    environment = store.settings.to_environment()
    process = subprocess.Popen(
        command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return run_id


def submit_job(store: Store, job: Job, stored: Job | None = None, request: StartRequest | None = None) -> int:
    """Start a run, and leave it to go on by itself."""
    return launch_in_background(
        store, lambda owner: start_job(store, job, owner, stored, request=request).id, job.degree
    )


def start_job(
    store: Store,
    job: Job,
    owner: str | None,
    stored: Job | None = None,
    retry_of: int | None = None,
    accept: bool = False,
    request: StartRequest | None = None,
) -> Started:
    """Start a new run, or resume a killed one of the same name.

    `stored` is the stored job that `job` was made from by overriding. By default it is the one of the same name.
    """
    job = resolve_job(store, job)
    with store.read() as db:
        job = match_unpinned_orphan(store, db, job)
        stored = stored or jobs.find_job(db, job.name, store.cipher)
        check_limits(store, db, job)
    check_urls(job)
    if not retry_of:
        check_sql(job, stored)
    _check_logins(store, job, owner)
    definition = RunDefinition.of_job(job, store.cipher, stored)
    # A retry copies a fixed set of tables, so it does not poll.
    unpolled = replace(definition, until=None)
    try:
        with store.write() as db:
            live = runs.find_live_run(db, job.name)
            date = (
                runs.get_run(db, retry_of).run_date._replace(warning=None)
                if retry_of
                else read_job_clock(db, job).run_date
            )
            if live is None:
                new = NewRun(
                    unpolled if retry_of else definition, date, owner=owner, retry_of=retry_of, accepts=accept
                )
                [run_id] = runs.create_runs(db, [new], read_clock(db))
                record_request(db, run_id, request)
                return Started(run_id, False, date)
            live = runs.lock_run(db, live.id)
            if retry_of or not is_orphan(store, db, live):
                is_given = not retry_of and runs.give_passwords(db, live, job, store.cipher)
                db.commit()
                if request:
                    raise ConflictError(
                        f"Run {live.id} of {job.name} has not ended. Wait for it, or cancel it."
                    )
                raise ConflictError(
                    f"Run {live.id} of {job.name} has not ended. It has been given these passwords, and goes on."
                    if is_given
                    else f"Run {live.id} of {job.name} has not ended. Wait for it, stop it with "
                    f"`datatrans cancel {live.id}`, or give another jobname."
                )
            changed = list_differences(live.read_job(store.cipher), job)
            has_other_date = date.is_dated and date.day != live.run_date.day
            # A program would take the run's success for that of the date which it has asked for.
            if changed := changed or (["date"] if request and has_other_date else []):
                raise ConflictError(
                    f"Run {live.id} of {live.name} was killed, and had another {', '.join(changed)}. Start it again "
                    f"as it was to finish it, or end it with `datatrans cancel {live.id}`."
                )
            adopt_run(store, db, live, owner)
            runs.resume_run(db, live.id, unpolled if live.retry_of else definition)
            record_request(db, live.id, request)
            if has_other_date:
                warning = f"It was resumed, and keeps its date. Start the job again to load {date.day}."
                runs.set_date_warning(db, live.id, warning)
            return Started(live.id, True, live.run_date)
    except sa.exc.IntegrityError:
        raise ConflictError(f"A run of {job.name} has just been started by someone else.") from None


def _check_logins(store: Store, job: Job, owner: str | None) -> None:
    """A run that is resumed, or given new passwords, would wait for a wrong connection. Its user wants to hear at once."""
    with store.read() as db:
        live = runs.find_live_run(db, job.name)
        if not (live and live.prepared and live.definition):
            return
        is_resumed = bool(owner) and is_orphan(store, db, live)
    old = live.read_job(store.cipher)
    new = old.with_passwords_of(job)
    # A named connection gets its passwords from `apply` or from its file, and not from this start.
    roles = [
        role
        for role, connection in job.connections.items()
        if not connection.name and (is_resumed or getattr(old, role) != getattr(new, role))
    ]
    if roles:
        from datatrans.databases.job_connections import JobConnections

        with closing(JobConnections(job, store.settings.lease)) as connections:
            try:
                connections.check(roles)
            except ConnectionLimitError:
                # A resumed run waits for room. A healthy one is given no password that could not be tried.
                if not is_resumed:
                    raise


def stop_run(store: Store, run_id: int, stop: Stop, cause: StopCause) -> None:
    with store.write() as db:
        runs.stop_run(db, run_id, stop, cause)


def cancel_run(
    store: Store, run_id: int, finish: bool, force: bool, launch: Launcher = launch_in_background
) -> None:
    """Ask a run to end. One that was killed is served again, so that its tables and statuses are settled.

    With `force`, it ends at once, and what is unsettled is left for `retry`.
    """
    if finish and force:
        raise UsageError(
            "A run cannot both finish its transfers and end at once. Give one of finish and force."
        )
    with store.write() as db:
        runs.stop_run(db, run_id, Stop.FINISH if finish else Stop.ABORT, StopCause.CANCEL)
        run = runs.get_run(db, run_id)
        was_killed = is_orphan(store, db, run)

    def adopt(owner: str | None) -> int:
        with store.write() as db:
            if not is_orphan(store, db, latest := runs.lock_run(db, run_id)):
                raise ConflictError(f"Run {run_id} has just been started again. Cancel it once more.")
            adopt_run(store, db, latest, owner)
        return run_id

    if force:
        force_end(store, run_id)
    elif was_killed:
        launch(store, adopt, run.degree)


def retry_run(
    store: Store,
    run_id: int,
    launch: Launcher = launch_in_background,
    accept: bool = False,
    request: StartRequest | None = None,
) -> Retried:
    """Copy a run's failed tables again: within the run while it lives, else in a new one.

    A run of a stored job takes that job's present definition, and keeps its own overrides.
    With `accept`, those that `max_shrink`, `min_rows` or an empty slice failed are let through.
    """
    with store.read() as db:
        run = runs.get_run(db, run_id)
        # A retry that ended before it had any tables leaves the work where it was.
        while run.retry_of and run.state.has_ended and not run.prepared:
            run = runs.get_run(db, run.retry_of)
        if run.definition and run.state.has_ended and not run.prepared:
            raise ConflictError(f"Run {run.id} ended before it had any tables. Start its job again.")
        job, stored = _update_job(store, db, run)
        failures = len(run_reports.list_to_retry(db, run))
        has_invalid_keys = any(link.error for link in links.list_links(db, run.id))
        has_failed_step = run.state.has_ended and (has_invalid_keys or tasks.has_failed_final(db, run.id))
        is_mixed = run.state.has_ended and catching_up.list_behind(store, db, run)
    if is_mixed and not failures:
        raise ConflictError(
            f"Run {run.id} has loaded its tables at several instants, which no retry of some of them can mend. "
            f"{catching_up.advise_on_losses(run)}"
        )
    if not (failures or has_failed_step):
        return Retried(run.id, 0)
    if not run.state.has_ended and (retried := _retry_in_run(store, run, job, stored, accept, request)):
        return retried
    with store.read() as db:
        if (live := runs.find_live_run(db, run.name)) and live.id != run.id:
            step = outlooks.advise_retry(db, runs.get_run(db, run.id), misses.list_of_runs(db, [run.id]))
            raise ConflictError(f"Run {live.id} of {run.name} has not ended. {step.text}")
    job = job.with_defaults(jobname=run.name)
    new_id = launch(
        store, lambda owner: start_job(store, job, owner, stored, run.id, accept, request).id, job.degree
    )
    return Retried(new_id, failures, is_new_run=True, checks_keys=has_invalid_keys)


def _update_job(store: Store, db: Db, run: RunRecord) -> tuple[Job, Job | None]:
    """The run's job with the changes that its stored job has had since, and that stored job."""
    job, then = run.read_job(store.cipher), run.read_stored_job(store.cipher)
    stored = jobs.find_job(db, then.name if then else run.name, store.cipher)
    if stored is None:
        return job, None
    if then is None and list_differences(job, stored):
        # Overrides cannot be told from later changes, so the run takes only passwords and hidden columns.
        job, then = job.with_passwords_of(stored), stored
    return rebase(job, then or job, stored), stored


def _retry_in_run(
    store: Store, run: RunRecord, job: Job, stored: Job | None, accept: bool, request: StartRequest | None
) -> Retried | None:
    """Returns None if the run has ended meanwhile."""
    is_changed = job != run.read_job(store.cipher)
    if is_changed:
        _check_change(store, run, job)
    with store.write() as db:
        run = runs.lock_run(db, run.id)
        if run.state.has_ended:
            return None
        if run.stop or is_orphan(store, db, run):
            raise ConflictError(f"Run {run.id} is stopping or was killed. Let it end, or start it again.")
        if is_changed:
            definition = replace(RunDefinition.of_job(job, store.cipher, stored), name=run.name)
            runs.redefine_run(db, run, replace(definition, until=None) if run.retry_of else definition)
        retried = _requeue_failures(db, run, job, accept)
        with unless_raced(db):
            record_request(db, run.id, request if retried.queued else None)
        return retried


def _check_change(store: Store, run: RunRecord, job: Job) -> None:
    """A live run is past the checks of its start, which refuse a mask for a misspelt column."""
    from datatrans.databases.job_connections import JobConnections

    if changed := list_fixed_differences(run.read_job(store.cipher), job):
        raise ConflictError(
            f"The stored job has another {', '.join(changed)} now, which run {run.id} cannot take while it is live. "
            f"End it with `datatrans cancel --finish {run.id}`, and retry it then."
        )
    with (
        holding_job_slots(store, "retry", job.for_run(run.run_date.day, run.id)) as held,
        closing(JobConnections(held, store.settings.lease)) as connections,
    ):
        connections.find_tables()


def _requeue_failures(db: Db, run: RunRecord, job: Job, accept: bool) -> Retried:
    failed, rows = set(run_reports.list_latest_failures(db, run.id)), tasks.find_status_rows(db, run.id)
    accepted = tasks.list_held_by_guards(db, run.id) if accept else set()
    rows = {key: row._replace(status=job.status_words[FAILED], meaning=FAILED) for key, row in rows.items()}
    unsettled = {task.label: task for task in list_unsettled(db) if task.run_id == run.id}
    again, left_out = [], []
    for table in run_tables.list_run_tables(db, run.id):
        if table.id in failed and (table.id in rows or not job.writes_status):
            again.append(tasks.NewTransfer(table, rows.get(table.id), is_accepted=table.key in accepted))
        elif table.label in unsettled:
            again.append(tasks.NewTransfer(table, predecessor=unsettled[table.label]))
        elif table.id in failed:
            left_out.append(table.label)
    tasks.queue_transfers(db, run.id, again, by_hand=True)
    return Retried(run.id, len(again), left_out=tuple(left_out))
