"""Starting a run by hand: a new one, the rest of a killed one, or the failed tables of another."""

import fcntl
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.repository import FAILED
from datatrans.store import Db, Store, leases, processes, reports, runs, tasks, watched
from datatrans.store.processes import Process, Role
from datatrans.store.runs import RunRecord
from datatrans.store.schema import now

# A resumed run may differ from the killed one in these.
_TUNING = {"degree", "polling_frequency", "until", "timeout", "retries", "verify", "split_above", "jobname"}


def start_job(store: Store, job: Job, owner: str | None, retry_of: int | None = None) -> tuple[int, bool]:
    """Returns the run's id, and whether it is a killed run that goes on."""
    description = runs.describe_job(job, store.cipher)
    try:
        with store.write() as db:
            live = runs.find_live_run(db, job.name)
            if live is None:
                polling = {"until": None} if retry_of else {}
                return runs.start_run(db, description, owner=owner, retry_of=retry_of, **polling), False
            live = runs.lock_run(db, live.id)
            if retry_of or not is_orphan(store, db, live):
                raise UsageError(
                    f"Run {live.id} of {job.name} has not ended. Wait for it, stop it with "
                    f"`datatrans cancel {live.id}`, or give another jobname."
                )
            _check_same_job(live, live.read_job(store.cipher), job)
            if live.retry_of:
                del description["until"]
            adopt_run(
                store,
                db,
                live,
                owner,
                **description,
                stop=None,
                stop_cause=None,
                error=None,
                started_at=now(),
            )
            tasks.requeue_stopped(db, live.id)
            return live.id, True
    except sa.exc.IntegrityError:
        raise UsageError(f"A run of {job.name} has just been started by someone else.") from None


def submit_job(store: Store, job: Job) -> int:
    """Start a run and leave it. On one machine with no scheduler or no worker, it gets a process of its own."""
    with store.read() as db:
        is_served = store.settings.broker or not processes.find_missing_roles(db)
    if is_served:
        return start_job(store, job, None)[0]
    server = Process(Role.COMMAND)
    with store.write() as db:
        processes.beat(db, server, store.settings.lease)
    run_id = start_job(store, job, server.id)[0]
    command = [sys.executable, "-m", "datatrans_console", "serve", str(run_id)]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        command,
        env=store.settings.to_environment(),
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return run_id


def adopt_run(store: Store, db: Db, run: RunRecord, owner: str | None, **columns: Any) -> None:
    runs.update_run(db, run.id, owner=owner, next_poll_at=0, polled_at=None, **columns)
    leases.revoke_leases(db, run.id)
    if run.owner:
        processes.leave(db, run.owner)
        shutil.rmtree(store.settings.locate_queue(run.owner), ignore_errors=True)


def is_orphan(store: Store, db: Db, run: RunRecord) -> bool:
    """Whether the command that served this run is gone."""
    if run.owner is None or run.state.has_ended:
        return False
    # A command in this home holds its lock for as long as it lives; of others there is only the heartbeat.
    try:
        with open(store.settings.locate_queue(run.owner) / "lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        return not processes.is_alive(db, run.owner)
    return True


def flag_orphan(store: Store, db: Db, run: RunRecord) -> RunRecord:
    """The run as people should see it."""
    notice = f"Its command was killed. Start it again to go on, or run `datatrans cancel {run.id}`."
    return replace(run, notice=notice) if is_orphan(store, db, run) else run


def _check_same_job(run: RunRecord, killed: Job, job: Job) -> None:
    before, after = killed.to_public(), job.to_public()
    keys = (before.keys() | after.keys()) - _TUNING
    changed = sorted(key for key in keys if str(before.get(key)).upper() != str(after.get(key)).upper())
    if changed:
        raise UsageError(
            f"Run {run.id} of {run.name} was killed, and had another {', '.join(changed)}. Start it again "
            f"as it was to finish it, or end it with `datatrans cancel {run.id}`."
        )


def requeue_failures(store: Store, run: RunRecord) -> bool:
    """Queue a live run's failed tables again. False if it has ended, so that they need a new run."""
    writes_status = run.read_job(store.cipher).writes_status
    with store.write() as db:
        run = runs.lock_run(db, run.id)
        if run.state.has_ended:
            return False
        if run.stop or is_orphan(store, db, run):
            raise UsageError(f"Run {run.id} is stopping or was killed. Let it end, or start it again.")
        failed, rows = set(reports.list_latest_failures(db, run.id)), tasks.find_status_rows(db, run.id)
        again = [
            tasks.NewTransfer(table, rows[table.id]._replace(status=FAILED) if table.id in rows else None)
            for table in watched.list_watched(db, run.id)
            if table.id in failed and (table.id in rows or not writes_status)
        ]
        tasks.queue_transfers(db, run.id, again, by_hand=True)
    return True
