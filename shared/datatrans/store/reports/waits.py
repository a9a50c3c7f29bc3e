"""What a live run and each of its queued tables wait for, and who holds that."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from datatrans.errors import name_some
from datatrans.model.slots import Purpose
from datatrans.model.states import RunState, TaskKind, TaskState
from datatrans.store.admission import connection_slots, snapshot_queue
from datatrans.store.admission.connection_slots import SlotRecord
from datatrans.store.admission.occupancy import Occupancy
from datatrans.store.runs import slots
from datatrans.store.runs import tasks as task_queue
from datatrans.store.runs.records import RunRecord
from datatrans.store.runs.run_tables import is_past_parents
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import holds_table, runs, tasks
from datatrans.store.statements import Db

_MAX_HOLDERS = 6
_USES = {
    Purpose.STREAM: "a further stream",
    Purpose.SNAPSHOT: "its snapshot",
    Purpose.POLL: "a poll",
    Purpose.CHECK: "a check",
    Purpose.CLOSING: "a session that is ending",
}


def describe_slots(db: Db) -> dict[str, list[str]]:
    """Who has each slot that is in use, by connection."""
    described = defaultdict(list)
    in_use = [slot for slot in connection_slots.list_slots(db) if not (slot.is_awaited or slot.is_expired)]
    for slot, text in zip(in_use, _name_holders(db, in_use), strict=True):
        described[slot.connection].append(text)
    return defaultdict(list, {key: sorted(texts) for key, texts in described.items()})


def explain_run(db: Db, run: RunRecord, patience: float = 0) -> str | None:
    """Why a live run starts nothing, where a connection is the cause. A wait for slots counts after `patience` seconds."""
    if run.state is not RunState.RUNNING or run.stop or not (run.connections or run.notice):
        return None
    occupancy = Occupancy(db)
    if closed := occupancy.find_closed(run.connection_keys):
        return f"No table starts outside the hours of {closed.name} ({closed.hours})."
    if ahead := _name_runs_ahead(db, run):
        return f"{run.notice or 'The run waits to take a snapshot of its source.'} It is the turn of {ahead}."
    if len(slots.find_free_slots(db, run.id, run.degree)) < run.degree:
        return None
    idle_since = max(run.started_at or 0, task_queue.find_last_end(db, run.id))
    wait = (
        _explain_slots(db, run, occupancy, names_uses=False) if run.read_at - idle_since >= patience else None
    )
    return wait and f"The run waits for {wait}."


def explain_transfers(db: Db, run: RunRecord) -> dict[int, str]:
    """By the ids of the run's transfers that are due, and that no worker has."""
    if run.state is not RunState.RUNNING:
        return {}
    due = sa.select(tasks.c.id, tasks.c.state, tasks.c.begun, is_past_parents(tasks)).where(
        tasks.c.run_id == run.id,
        tasks.c.kind == TaskKind.TRANSFER,
        tasks.c.state.in_((TaskState.QUEUED, TaskState.SENT)),
        tasks.c.not_before <= now(),
    )
    if not (found := db.execute(due).all()):
        return {}
    occupancy, blockers = Occupancy(db), _find_blockers(db, run.id)
    closed = None if run.stop else occupancy.find_closed(run.connection_keys)
    usual = _explain_slots(db, run, occupancy, names_uses=True) or _explain_degree(db, run)
    if ahead := _name_runs_ahead(db, run):
        usual = f"a snapshot of its source, for which it is the turn of {ahead}"
    waits = {}
    for task_id, state, is_begun, has_no_parents in found:
        if state is TaskState.SENT:
            waits[task_id] = "a free worker"
        elif closed and not is_begun:
            waits[task_id] = f"the hours of {closed.name} ({closed.hours})"
        elif task_id in blockers:
            waits[task_id] = f"{blockers[task_id]}, which has the same table"
        elif run.outage:
            waits[task_id] = "a database that is away"
        elif wait := usual if has_no_parents else "the tables that it refers to":
            waits[task_id] = wait
    return waits


def _name_runs_ahead(db: Db, run: RunRecord) -> str:
    return name_some((f"run {run_id} ({name})" for run_id, name in snapshot_queue.list_ahead(db, run.id)), 3)


def _explain_slots(db: Db, run: RunRecord, occupancy: Occupancy, names_uses: bool) -> str | None:
    needs = occupancy.find_needs(run.connection_keys)
    if not needs or occupancy.allotment.tasks.get(run.id) != 0:
        return None
    key = min(needs, key=lambda key: occupancy.count_free(key) - needs[key])
    limits, held = occupancy.limits[key], [slot for slot in occupancy.slots if slot.connection == key]
    others = [slot for slot in held if names_uses or slot.run_id != run.id]
    holders = sorted(set(_name_holders(db, others, names_uses)))
    who = f"held by {name_some(holders, _MAX_HOLDERS)}" if holders else ""
    if occupancy.count_pinned(key) > (limits.max_connections or 0):
        who += "; snapshots leave too few, so raise the limit or cancel one of their runs"
    elif occupancy.count_free(key) >= needs[key]:
        first = min((each for each in occupancy.contenders if key in each.needs), key=lambda each: each.rank)
        who = f"kept for run {first.run_id}, which is first in line" if first.run_id != run.id else who
    return ", ".join(
        filter(None, (f"a slot of {limits.name} (max_connections={limits.max_connections})", who))
    )


def _explain_degree(db: Db, run: RunRecord) -> str | None:
    if slots.find_free_slots(db, run.id, run.slots):
        return None
    active = sa.select(tasks.c.label).where(tasks.c.run_id == run.id, tasks.c.slot.is_not(None))
    return f"a slot of its run (degree={run.degree}), held by {name_some(sorted(db.scalars(active)), _MAX_HOLDERS)}"


def _find_blockers(db: Db, run_id: int) -> dict[int, str]:
    if not (blocked := slots.list_blocked(db, run_id)):
        return {}
    holding = sa.select(tasks.c.target_key, tasks.c.row_key, runs.c.id, runs.c.name).where(
        sa.text(f"({holds_table('tasks.')})"), runs.c.id == tasks.c.run_id
    )
    holders = {key: f"run {id} ({name})" for *keys, id, name in db.execute(holding) for key in keys if key}
    queued = sa.select(tasks.c.id, tasks.c.target_key, tasks.c.row_key).where(
        tasks.c.run_id == run_id, tasks.c.state == TaskState.QUEUED
    )
    return {
        task_id: holders.get(target_key) or holders.get(row_key) or "another run"
        for task_id, target_key, row_key in db.execute(queued)
        if task_id in blocked
    }


def _name_holders(db: Db, held: Collection[SlotRecord], names_uses: bool = True) -> list[str]:
    run_names = dict(
        db.execute(sa.select(runs.c.id, runs.c.name).where(runs.c.id.in_({s.run_id for s in held}))).all()
    )
    labels = dict(
        db.execute(
            sa.select(tasks.c.id, tasks.c.label).where(tasks.c.id.in_({s.task_id for s in held}))
        ).all()
    )
    names = []
    for slot in held:
        name = (
            f"run {slot.run_id} ({run_names[slot.run_id]})"
            if slot.run_id in run_names
            else slot.holder or "a run"
        )
        use = (
            "a process that has died"
            if slot.is_expired
            else _USES.get(slot.purpose) or labels.get(slot.task_id)
        )
        names.append(f"{name} for {use}" if use and names_uses else name)
    return names
