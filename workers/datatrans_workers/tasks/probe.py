"""The task that finds out whether a run's outage is over."""

from datatrans.errors import DatatransError, OutageError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.store import Db
from datatrans.store.runs import outages, runs
from datatrans.store.runs.outages import Observer
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.run_context import RunContext


def probe_databases(lease: Lease, context: RunContext) -> None:
    """It logs in afresh, since an open connection says nothing about a password."""
    attempt, failure = lease.attempt, None
    context.connections.close()
    try:
        context.connections.check()
    except DatatransError as error:
        failure = error if isinstance(error, OutageError) else OutageError().reword(str(error), error.role)
        context.connections.close()

    def record(db: Db) -> None:
        run = runs.lock_run(db, attempt.run_id)
        if failure is None:
            outages.end_outage(db, run.id, Observer.WORKER)
            outages.record_login(db, run.id)
        elif run.revision == attempt.revision:
            outages.record_outage(db, run.id, Observer.WORKER, failure, lease.store.settings.lease)

    lease.finish(TaskOutcome(TaskState.COMPLETED, message=str(failure) if failure else None), record)
