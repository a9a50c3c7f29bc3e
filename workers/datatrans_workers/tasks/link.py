"""The task that completes foreign keys and inheritance between a run's tables, once both are loaded."""

from functools import partial

from datatrans.errors import DatatransError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.store.runs import links
from datatrans_workers.tasks.fault_policy import Action, History, Limits, decide
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.login import diagnose, log_in
from datatrans_workers.tasks.run_context import RunContext


def complete_links(lease: Lease, context: RunContext) -> None:
    """A link that fails is left for the next load of its tables, and the others go on."""
    connections = context.connections
    log_in(lease, connections, ["target"])
    for stored in lease.read(lambda db: links.list_links(db, context.run.id, due=True)):
        try:
            with lease.interruptible(connections.interrupt):
                is_complete, message = connections.target.complete_link(stored.link.detail), None
        except DatatransError as error:
            connections.rollback()
            decision = decide(diagnose(error, connections), History.of(lease.attempt), Limits.of(context.job))
            if decision.action is not Action.FAIL:
                return lease.requeue(decision)
            is_complete, message = False, decision.message
        if is_complete:
            lease.write(partial(links.complete_link, stored=stored))
        else:
            lease.write(partial(links.defer_link, stored=stored, error=message))
    return lease.finish(TaskOutcome(TaskState.COMPLETED))
