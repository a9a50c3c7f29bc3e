"""Runs a scheduled Python function."""

from pkgutil import resolve_name

from datatrans.states import TaskState
from datatrans.store import runs
from datatrans_workers.lease import Lease


def call_function(lease: Lease) -> None:
    run = lease.store.insist(lambda db: runs.get_run(db, lease.attempt.run_id))
    assert run.function is not None
    resolve_name(run.function)()
    lease.finish(TaskState.COMPLETED, lambda db: runs.update_run(db, run.id, prepared=True))
