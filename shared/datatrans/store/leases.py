"""Leases. A worker must win one before it acts, and each later write matches its attempt number."""

from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from datatrans.states import Stop, TaskKind, TaskState
from datatrans.store.database import Db
from datatrans.store.schema import now, runs, tasks, watched


class LeaseLostError(Exception):
    """Another attempt has the task now, and this one must change nothing more."""


@dataclass(frozen=True)
class Attempt:
    """A task as it stood when a worker won it."""

    id: int
    attempt: int
    run_id: int
    kind: TaskKind
    token: str
    label: str
    slot: int | None
    faults: int
    deaths: int
    watched_id: int | None
    status_row: list[Any] | None
    claimed: bool
    committing: int | None
    outcome: TaskState | None
    message: str | None
    stop: Stop | None
    owner: str | None


def _of_run(column: str) -> Any:
    # Written out, because SQLite's RETURNING drops table names from columns.
    subquery = f"(SELECT r.{column} FROM runs r WHERE r.id = run_id)"
    return sa.literal_column(subquery, runs.c[column].type)


_LEASE_UNTIL = now() + sa.bindparam("lease", type_=sa.Double)
_WIN = (
    tasks.update()
    .where(tasks.c.id == sa.bindparam("task"), tasks.c.state == TaskState.SENT)
    .values(state=TaskState.RUNNING, begun=True, attempt=tasks.c.attempt + 1, lease_until=_LEASE_UNTIL)
    .values(worker=sa.bindparam("by"), started_at=sa.func.coalesce(tasks.c.started_at, now()))
    .returning(*(tasks.c[field.name] for field in fields(Attempt)[:-2]), _of_run("stop"), _of_run("owner"))
)
_HELD = sa.and_(
    tasks.c.id == sa.bindparam("task"),
    tasks.c.attempt == sa.bindparam("number"),
    tasks.c.state == TaskState.RUNNING,
)
_RENEW = tasks.update().where(_HELD).values(lease_until=_LEASE_UNTIL).returning(_of_run("stop"))
_RECORD = tasks.update().where(_HELD, tasks.c.outcome.is_(None))
_RELEASE = tasks.update().where(_HELD).values(slot=None, borrowed=0, lease_until=None)
_REQUEUE = _RELEASE.values(state=TaskState.QUEUED, not_before=now() + sa.bindparam("delay", type_=sa.Double))
_FINISH = _RELEASE.values(begun=False, finished_at=now()).returning(_of_run("stop"))
_SETTLE = (
    watched.update()
    .where(watched.c.id == sa.bindparam("table"))
    .values(turns=watched.c.turns + sa.bindparam("turn"), settled_at=now(), notice=None)
)


def win_lease(db: Db, task_id: int, worker: str, lease: float) -> Attempt | None:
    row = db.execute(_WIN, {"task": task_id, "by": worker, "lease": lease}).first()
    return Attempt(*row) if row else None


def _fenced(db: Db, statement: sa.Update, attempt: Attempt, values: dict[str, Any]) -> Stop | None:
    row = db.execute(statement, {"task": attempt.id, "number": attempt.attempt, **values}).first()
    if row is None:
        raise LeaseLostError
    stop: Stop | None = row[0]
    return stop


def renew_lease(db: Db, attempt: Attempt, lease: float, **columns: Any) -> Stop | None:
    """Confirm the lease, note the columns, and learn whether the run has been asked to stop."""
    return _fenced(db, _RENEW, attempt, {"lease": lease, **columns})


def record_outcome(db: Db, attempt: Attempt, outcome: TaskState, rows: int, message: str | None) -> bool:
    """False if there is one already, or if the lease is lost, which the next write finds out."""
    values = {
        "task": attempt.id,
        "number": attempt.attempt,
        "outcome": outcome,
        "rows": rows,
        "message": message,
    }
    return bool(db.execute(_RECORD, values).rowcount)


def requeue_task(db: Db, attempt: Attempt, delay: float, **columns: Any) -> None:
    """Give up the lease and the slot, for another attempt after `delay` seconds."""
    _fenced(db, _REQUEUE.returning(tasks.c.id), attempt, {"delay": delay, **columns})


def finish_task(
    db: Db, attempt: Attempt, state: TaskState, written_status: str | None = None, **columns: Any
) -> Stop | None:
    stop = _fenced(db, _FINISH, attempt, {"state": state, **columns})
    if attempt.watched_id is not None:
        turn = int(state is not TaskState.WITHDRAWN)
        status = {"written_status": written_status} if turn else {}
        db.execute(_SETTLE, {"table": attempt.watched_id, "turn": turn, **status})
    return stop


def list_expired(db: Db, owner: str | None) -> list[int]:
    served = sa.and_(runs.c.id == tasks.c.run_id, runs.c.owner.is_not_distinct_from(owner))
    return list(db.scalars(sa.select(tasks.c.id).where(tasks.c.slot.is_not(None), served, _EXPIRED)))


_EXPIRED = sa.and_(tasks.c.state == TaskState.RUNNING, tasks.c.lease_until < now())
_TAKE_BACK = tasks.update().values(state=TaskState.QUEUED, slot=None, borrowed=0, lease_until=None)


def expire_leases(db: Db, task_ids: list[int]) -> None:
    expire = _TAKE_BACK.where(tasks.c.id.in_(task_ids), _EXPIRED)
    db.execute(expire.values(deaths=tasks.c.deaths + 1))


def revoke_leases(db: Db, run_id: int) -> None:
    """Take back all of a run's tasks at once, when its workers are known to be gone."""
    out = tasks.c.state.in_((TaskState.SENT, TaskState.RUNNING))
    db.execute(_TAKE_BACK.where(tasks.c.run_id == run_id, out))
