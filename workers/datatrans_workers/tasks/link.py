"""The task that completes foreign keys and inheritance between a run's tables, once both are loaded."""

from functools import partial

from datatrans.errors import DatatransError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.store.runs import links
from datatrans_workers.tasks import fault_policy
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.run_context import RunContext


def complete_links(lease: Lease, context: RunContext) -> None:
    """A link that fails is left for the next load of its tables, and the others go on."""
    store, connections = lease.store, context.connections
    for stored in store.write_with_retry(lambda db: links.list_links(db, context.run.id, due=True)):
        try:
            with lease.interruptible(connections.interrupt):
                is_complete, message = connections.target.complete_link(stored.link.detail), None
        except DatatransError as error:
            decision = fault_policy.decide(error, lease.attempt.faults, context.job.retries)
            if decision.action is not fault_policy.Action.FAIL:
                raise
            connections.rollback()
            is_complete, message = False, decision.message
        if is_complete:
            store.write_with_retry(partial(links.complete_link, stored=stored))
        else:
            store.write_with_retry(partial(links.defer_link, stored=stored, error=message))
    lease.finish(TaskOutcome(TaskState.COMPLETED))
