"""Runs whose command was killed. Nothing serves them until another command adopts them."""

import fcntl
import shutil
from dataclasses import replace

from datatrans.job import Job
from datatrans.job.differences import list_differences
from datatrans.model.connections import Connection
from datatrans.store import Db, Store, processes
from datatrans.store.runs import leases, runs
from datatrans.store.runs.records import RunRecord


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


def adopt_run(store: Store, db: Db, run: RunRecord, owner: str | None) -> None:
    runs.change_owner(db, run.id, owner)
    leases.revoke_leases(db, run.id)
    if run.owner:
        processes.deregister(db, run.owner)
        shutil.rmtree(store.settings.locate_queue(run.owner), ignore_errors=True)


def match_unpinned_orphan(store: Store, db: Db, job: Job) -> Job:
    """Runs of format 0006, which have no digest, lack what PGHOST and the like supplied. The job that resumes one must too."""
    for run in runs.list_live_runs(db):
        if run.digest is None and is_orphan(store, db, run):
            old = run.read_job(store.cipher)
            pinned = old.map_connections(Connection.with_address_from_environment)
            if pinned.name == job.name and not list_differences(pinned, job):
                unpinned = {role: _unpin(job.connections[role], its) for role, its in old.connections.items()}
                return job.model_copy(update=unpinned)
    return job


def _unpin(connection: Connection, old: Connection) -> Connection:
    supplied = old.with_address_from_environment().parameters.keys() - old.parameters.keys()
    return replace(
        connection, parameters={k: v for k, v in connection.parameters.items() if k not in supplied}
    )
