"""Gives queued tasks their slots: one of their run's, and one for each session at each limited connection."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from datatrans.model.states import TaskState
from datatrans.store import named_connections
from datatrans.store.admission import aging, connection_slots, snapshot_queue
from datatrans.store.admission.occupancy import Occupancy, find_closed
from datatrans.store.runs import slots
from datatrans.store.runs.records import RunRecord
from datatrans.store.runs.run_status import SERVED
from datatrans.store.runs.slots import TaskMessage
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import runs, tasks
from datatrans.store.statements import Db, read_clock

_NEW_RUNS = sa.select(runs.c.id).where(
    SERVED, ~runs.c.prepared, runs.c.stop.is_(None), runs.c.connections.is_(None), ~snapshot_queue.IS_WAITING
)
_FIRST = sa.select(tasks.c.id).where(
    tasks.c.run_id.in_(_NEW_RUNS), tasks.c.state == TaskState.QUEUED, tasks.c.not_before <= now()
)
_SEND_FIRST = slots.send_all(_FIRST, tasks.update().values(state=TaskState.SENT, slot=0))


def admit(db: Db, run: RunRecord, free: Sequence[int], ended_task: int | None = None) -> list[TaskMessage]:
    """Give these free slots of the run to its next tasks, as far as its connections allow.

    A worker that has just ended a task names it. Under `max_connections`, that worker must then do the next one itself,
    with the sessions that it has. Raises IntegrityError if another process was quicker.
    """
    limits = named_connections.read_limits(db, run.connection_keys).values()
    is_closed = bool(limits) and not run.stop and find_closed(limits, read_clock(db)) is not None
    occupancy = None
    if any(each.max_connections for each in limits):
        occupancy = Occupancy.lock(db, ended_task)
        keeps_worker_from_others = ended_task is not None and slots.has_other_unanswered(
            db, run.id, run.owner
        )
        free = free[: 0 if keeps_worker_from_others else occupancy.allotment.tasks.get(run.id, 0)]
    elif limits and not (run.prepared or run.stop) and snapshot_queue.list_ahead(db, run.id):
        return []
    messages = []
    for slot in free:
        if not (message := slots.fill_slot(db, run.id, run.name, slot, is_closed)):
            break
        messages.append(message)
    if occupancy and messages:
        needs = occupancy.find_needs(run.connection_keys)
        for message in messages:
            connection_slots.reserve(db, run.id, message.task_id, needs, occupancy.kept)
        rivals = [
            each.run_id
            for each in occupancy.contenders
            if each.run_id != run.id and needs.keys() & each.needs
        ]
        aging.record_passes(db, run.id, rivals, len(messages))
    return messages


def has_first_tasks(db: Db, owner: str | None) -> bool:
    return db.scalar(_FIRST.limit(1), {"by": owner}) is not None


def admit_first_tasks(db: Db, owner: str | None) -> list[TaskMessage]:
    """`admit` in one statement, for all new runs that name no connection. Thousands may have been fired at once."""
    return sorted(TaskMessage(*row) for row in _SEND_FIRST.execute(db, {"by": owner}, {}))


def list_held_back(db: Db, named: Collection[RunRecord]) -> set[int]:
    """Those of the runs for which `admit` would find no slots of their connections. This takes no lock."""
    occupancy = Occupancy(db)
    limited = (run.id for run in named if occupancy.find_needs(run.connection_keys))
    return {run_id for run_id in limited if not occupancy.allotment.tasks.get(run_id)}


def borrow_slots(db: Db, run: RunRecord, task_id: int) -> int:
    """Take the run's slots that no task waits for, to work in several streams. Returns how many the task now has."""
    limits = [run.degree]
    if run.connections:
        occupancy = Occupancy(db)
        needs = occupancy.find_needs(run.connection_keys)
        limits += (occupancy.allotment.idle[key] // need for key, need in needs.items())
    return slots.borrow_slots(db, run.id, task_id, min(limits))
