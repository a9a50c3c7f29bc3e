"""Runs whose command was killed. Nothing serves them until another command adopts them."""

import fcntl
import shutil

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
