"""The task that completes foreign keys and inheritance between a run's tables, once both are loaded."""

import time
from collections import defaultdict
from functools import partial

from datatrans.databases.job_connections import JobConnections
from datatrans.errors import DatatransError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.store.runs import links, slots
from datatrans.store.runs.links import StoredLink
from datatrans_workers.tasks.fault_policy import Decision, Limits, Transition, decide
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.login import diagnose, log_in
from datatrans_workers.tasks.run_context import RunContext

_NOTE_EVERY = 0.2


def complete_links(lease: Lease, context: RunContext) -> None:
    """A link that fails is left for the next load of its tables, and the others go on."""
    connections, attempt = context.connections, lease.attempt
    log_in(lease, connections, ["target"])
    by_child = defaultdict(list)
    for stored in lease.read(lambda db: links.list_links(db, context.run.id, due=True)):
        by_child[stored.link.child_key].append(stored)
    # A link to a table that is itself being linked would wait for that one's lock.
    parents = {stored.link.parent_key for own in by_child.values() for stored in own}
    leaves = [own for key, own in by_child.items() if key not in parents]
    inner = [stored for key, own in by_child.items() if key in parents for stored in own]
    degree = 1 + (
        lease.write(lambda db: slots.borrow_slots(db, attempt.run_id, attempt.id)) if len(leaves) > 1 else 0
    )
    with lease.interruptible(connections.interrupt):
        waits = [_complete_all(lease, connections, inner)]
        waits += connections.map_in_parallel(partial(_complete_all, lease), leaves, degree, ["target"])
    if decision := next(filter(None, waits), None):
        return lease.requeue(decision)
    return lease.finish(TaskOutcome(TaskState.COMPLETED))


def _complete_all(lease: Lease, connections: JobConnections, due: list[StoredLink]) -> Decision | None:
    """Returns why the rest has to wait, if it does. Completing a link again does no harm, so they are noted in batches."""
    completed: list[StoredLink] = []
    decision, noted_at = None, time.monotonic()
    for stored in due:
        lease.check()
        try:
            with lease.using(connections):
                is_complete, message = connections.target.complete_link(stored.link.detail), None
        except DatatransError as error:
            lease.check()
            connections.rollback()
            decision = decide(
                diagnose(error, connections), lease.read_history(error), Limits.of(connections.job)
            )
            if decision.transition is not Transition.FAIL:
                break
            is_complete, message, decision = False, decision.message, None
        if is_complete:
            completed.append(stored)
        else:
            lease.write(partial(links.defer_link, stored=stored, error=message))
        if completed and time.monotonic() - noted_at > _NOTE_EVERY:
            lease.write(partial(links.complete_links, completed=completed))
            completed, noted_at = [], time.monotonic()
    if completed:
        lease.write(partial(links.complete_links, completed=completed))
    return decision
