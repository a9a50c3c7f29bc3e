"""A run has `degree` slots. A task needs one before it is sent to a worker, so the degree holds anywhere."""

from typing import NamedTuple

import sqlalchemy as sa

from datatrans.states import TaskKind, TaskState
from datatrans.store.agenda import SERVED
from datatrans.store.database import Db
from datatrans.store.processes import ALIVE
from datatrans.store.schema import now, runs, tasks, watched


class Nudge(NamedTuple):
    """All that a message carries. The names are only there for people to read in Flower."""

    task_id: int
    kind: TaskKind
    attempt: int
    label: str
    run_name: str


_NUDGE = (tasks.c.id, tasks.c.kind, tasks.c.attempt, tasks.c.label)
_other, _next = tasks.alias("other"), tasks.alias("next")
# Spelt as in the partial indexes, or SQLite would not use them.
_OTHER_HOLDS = sa.text("(other.slot IS NOT NULL OR other.begun)")
_FREE = [
    ~sa.exists().where(_other.c[key] == _next.c[key], _other.c.id != _next.c.id, _OTHER_HOLDS)
    for key in ("target_key", "row_key")
]
_NEXT = (
    sa.select(_next.c.id)
    .where(_next.c.run_id == sa.bindparam("run"), _next.c.state == TaskState.QUEUED)
    .where(_next.c.not_before <= now(), *_FREE)
    .order_by(_next.c.rank, _next.c.id)
    .limit(1)
)
_SEND = (
    tasks.update()
    .where(tasks.c.id == _NEXT.with_for_update(skip_locked=True, of=_next).scalar_subquery())
    .values(state=TaskState.SENT, slot=sa.bindparam("free"), sent_at=now())
    .returning(*_NUDGE)
)
_TAKEN = sa.select(tasks.c.slot, tasks.c.borrowed).where(
    tasks.c.run_id == sa.bindparam("run"), tasks.c.slot.is_not(None)
)


def find_free_slots(db: Db, run_id: int, degree: int) -> list[int]:
    taken = {row.slot: 1 + row.borrowed for row in db.execute(_TAKEN, {"run": run_id})}
    return [slot for slot in range(degree) if slot not in taken][: max(0, degree - sum(taken.values()))]


def borrow_slots(db: Db, run_id: int, task_id: int) -> int:
    """Take the slots that no other task of the run is waiting for. Returns how many it now has."""
    degree = db.scalar(sa.select(runs.c.degree).where(runs.c.id == run_id).with_for_update(key_share=True))
    idle = 0 if can_send(db, run_id) else len(find_free_slots(db, run_id, degree or 0))
    take = tasks.update().where(tasks.c.id == task_id, tasks.c.state == TaskState.RUNNING)
    return db.scalar(take.values(borrowed=tasks.c.borrowed + idle).returning(tasks.c.borrowed)) or 0


def can_send(db: Db, run_id: int) -> bool:
    return db.scalar(_NEXT, {"run": run_id}) is not None


def fill_slot(db: Db, run_id: int, run_name: str, slot: int) -> Nudge | None:
    """Give the slot to the run's next task. Raises IntegrityError if another process was quicker."""
    row = db.execute(_SEND, {"run": run_id, "free": slot}).first()
    return Nudge(row.id, row.kind, row.attempt, row.label, run_name) if row else None


_SERVED_RUNS = sa.select(runs.c.id).where(SERVED)
# Written out, because SQLite's RETURNING drops table names from columns.
_RUN_NAME = sa.literal_column("(SELECT r.name FROM runs r WHERE r.id = run_id)", sa.Text)
_FIRST = sa.select(tasks.c.id).where(
    tasks.c.run_id.in_(_SERVED_RUNS.where(~runs.c.prepared, runs.c.stop.is_(None))),
    tasks.c.state == TaskState.QUEUED,
    tasks.c.not_before <= now(),
)
_UNANSWERED = sa.select(tasks.c.id).where(tasks.c.run_id.in_(_SERVED_RUNS), tasks.c.state == TaskState.SENT)


def _send_all(db: Db, chosen: sa.Select[int], owner: str | None, **columns: object) -> list[Nudge]:
    free = chosen.with_for_update(skip_locked=True, of=tasks).correlate(None)
    send = tasks.update().where(tasks.c.id.in_(free)).values(sent_at=now(), **columns)
    return sorted(Nudge(*row) for row in db.execute(send.returning(*_NUDGE, _RUN_NAME), {"by": owner}))


def has_first_tasks(db: Db, owner: str | None) -> bool:
    return db.scalar(_FIRST.limit(1), {"by": owner}) is not None


def send_first_tasks(db: Db, owner: str | None) -> list[Nudge]:
    """For all new runs at once. A run's first task is its only one, so the first slot is free."""
    return _send_all(db, _FIRST, owner, state=TaskState.SENT, slot=0)


def count_unanswered(db: Db, owner: str | None) -> int:
    return db.scalar(_UNANSWERED.with_only_columns(sa.func.count(tasks.c.id)), {"by": owner}) or 0


def send_again(db: Db, owner: str | None, age: float) -> list[Nudge]:
    """The tasks whose message no worker has acted on for `age` seconds."""
    return _send_all(db, _UNANSWERED.where(tasks.c.sent_at < now() - age), owner)


def list_abandoned(db: Db, run_ids: list[int]) -> list[Nudge]:
    """Transfers with which a killed command still holds tables of these runs."""
    found = sa.select(*_NUDGE, runs.c.name).where(
        sa.text("(tasks.slot IS NOT NULL OR tasks.begun)"),
        runs.c.id == tasks.c.run_id,
        runs.c.id.not_in(run_ids),
        runs.c.owner.is_not(None),
        runs.c.owner.not_in(ALIVE),
        tasks.c.target_key.in_(sa.select(watched.c.target_key).where(watched.c.run_id.in_(run_ids))),
        sa.func.coalesce(tasks.c.lease_until, 0) < now(),
        tasks.c.not_before <= now(),
    )
    return [Nudge(*row) for row in db.execute(found)]


def send_abandoned(db: Db, nudges: list[Nudge]) -> None:
    """A worker that does not serve their run will only settle them and hand them back."""
    for nudge in nudges:
        same = tasks.update().where(
            tasks.c.id == nudge.task_id, tasks.c.attempt == nudge.attempt, tasks.c.finished_at.is_(None)
        )
        db.execute(same.values(state=TaskState.SENT, not_before=now() + 5))
