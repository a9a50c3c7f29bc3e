"""Alerts on their way out. An item is written in the transaction that makes it true, so a crash loses none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import sqlalchemy as sa

from datatrans.job import AlertKind
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.store.alerts import troubles
from datatrans.store.alerts.troubles import WHOLE_JOB
from datatrans.store.runs.records import RunRecord
from datatrans.store.schema.alerts import alert_items, deliveries
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import runs
from datatrans.store.statements import Db
from datatrans.store.tables import misses


@dataclass(frozen=True)
class Group:
    """The items that will make one message."""

    job: str
    run_id: int | None
    kind: str


@dataclass(frozen=True)
class Delivery:
    id: int
    job: str
    kind: str
    url: str
    title: str
    body: str
    created_at: float
    attempts: int
    next_at: float


_ITEM = alert_items.c
_QUIET = sa.bindparam("quiet", type_=sa.Double)
_DUE_GROUPS = (
    sa.select(_ITEM.job, _ITEM.run_id, _ITEM.kind)
    .group_by(_ITEM.job, _ITEM.run_id, _ITEM.kind)
    .having(
        sa.or_(
            _ITEM.kind == AlertKind.LATE.value,
            ~sa.exists().where(runs.c.id == _ITEM.run_id, runs.c.finished_at.is_(None)),
            sa.func.max(_ITEM.at) < now() - _QUIET,
            sa.func.min(_ITEM.at) < now() - 10 * _QUIET,
        )
    )
    .order_by(sa.func.min(_ITEM.id))
)
_DUE = sa.select(*(deliveries.c[field.name] for field in fields(Delivery))).where(
    deliveries.c.next_at <= now()
)


def add_items(db: Db, job: str, run_id: int | None, kind: AlertKind, texts: Mapping[str, str]) -> None:
    rows = [
        {"job": job, "run_id": run_id, "kind": kind.value, "label": label, "text": text}
        for label, text in texts.items()
    ]
    if rows:
        db.execute(alert_items.insert().values(at=now()), rows)


def note_transfer(db: Db, run: RunRecord, label: str, outcome: TaskOutcome) -> None:
    if outcome.state in (TaskState.FAILED, TaskState.UNKNOWN):
        _note_failure(db, run, label, outcome.message or "It failed.")
    elif outcome.state is not TaskState.WITHDRAWN:
        _note_fix(
            db,
            run,
            label,
            f"It has been loaded: {outcome.rows:,} rows."
            if outcome.state is TaskState.COMPLETED
            else outcome.message or "",
        )


def note_run_end(db: Db, run: RunRecord, has_succeeded: bool, own_error: str | None, summary: str) -> None:
    """`own_error` is what went wrong apart from the tables that have been reported as they failed."""
    if own_error:
        _note_failure(db, run, WHOLE_JOB, own_error)
    elif has_succeeded:
        _note_fix(db, run, WHOLE_JOB, "The run has succeeded.")
        if run.notifies:
            add_items(db, run.name, run.id, AlertKind.SUCCESS, {WHOLE_JOB: summary})
    if run.deadline and run.prepared:
        troubles.fix(db, run.name, WHOLE_JOB, AlertKind.LATE)


def _note_failure(db: Db, run: RunRecord, label: str, cause: str) -> None:
    if run.notifies:
        troubles.mark_failed(db, run.name, run.id, label, cause)
        add_items(db, run.name, run.id, AlertKind.FAILURE, {label: cause})


def _note_fix(db: Db, run: RunRecord, label: str, text: str) -> None:
    if run.deadline:
        troubles.fix(db, run.name, label, AlertKind.LATE)
    is_recovered = run.notifies and not misses.is_owed(db, run.name, label)
    if is_recovered and troubles.fix(db, run.name, label, AlertKind.FAILURE):
        add_items(db, run.name, run.id, AlertKind.RECOVERY, {label: text})


def list_due_groups(db: Db, quiet: float) -> list[Group]:
    """Items wait for more of their kind until their run has ended, or none has come for `quiet` seconds."""
    return [Group(*row) for row in db.execute(_DUE_GROUPS, {"quiet": quiet})]


def take_items(db: Db, group: Group) -> dict[str, str]:
    """The latest text for each label."""
    found = sa.select(_ITEM.id, _ITEM.label, _ITEM.text).where(
        _ITEM.job == group.job, _ITEM.run_id == group.run_id, _ITEM.kind == group.kind
    )
    rows = db.execute(found.order_by(_ITEM.id)).all()
    if rows:
        db.execute(
            alert_items.delete().where(_ITEM.id == sa.bindparam("item")), [{"item": row.id} for row in rows]
        )
    return {row.label: row.text for row in rows}


def add_deliveries(db: Db, group: Group, urls: Sequence[str], title: str, body: str) -> None:
    new = deliveries.insert().values(
        job=group.job, kind=group.kind, title=title, body=body, created_at=now(), attempts=0, next_at=0
    )
    db.execute(new, [{"url": url} for url in urls])


def list_due_deliveries(db: Db, limit: int) -> list[Delivery]:
    return [
        Delivery(*row)
        for row in db.execute(_DUE.order_by(deliveries.c.next_at, deliveries.c.id).limit(limit))
    ]


def take_delivery(db: Db, delivery: Delivery, seconds: float) -> bool:
    """Win it from other schedulers, which may try after `seconds`."""
    same = deliveries.update().where(
        deliveries.c.id == delivery.id,
        deliveries.c.attempts == delivery.attempts,
        deliveries.c.next_at <= now(),
    )
    return bool(db.execute(same.values(attempts=delivery.attempts + 1, next_at=now() + seconds)).rowcount)


def postpone_deliveries(db: Db, ids: Sequence[int], seconds: float) -> None:
    db.execute(deliveries.update().where(deliveries.c.id.in_(ids)).values(next_at=now() + seconds))


def end_delivery(db: Db, delivery: Delivery) -> None:
    db.execute(deliveries.delete().where(deliveries.c.id == delivery.id))


def count_deliveries(db: Db, job: str | None = None) -> int:
    counted = sa.select(sa.func.count(deliveries.c.id))
    return db.scalar(counted.where(deliveries.c.job == job) if job else counted) or 0
