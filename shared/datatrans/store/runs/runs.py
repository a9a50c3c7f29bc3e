"""Runs: starting, stopping and ending them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from datatrans.errors import UsageError, did_you_mean
from datatrans.job import Job
from datatrans.model.definition import LostTable
from datatrans.model.events import EventType
from datatrans.model.states import RunState, Stop, StopCause
from datatrans.store.cipher import Cipher
from datatrans.store.events import record_events
from datatrans.store.runs import outages, successes, tasks
from datatrans.store.runs.outages import Observer
from datatrans.store.runs.records import RECORDS, NewRun, RunDefinition, RunRecord
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import runs
from datatrans.store.statements import Db, insert_many

_BY_ID = RECORDS.where(runs.c.id == sa.bindparam("run_id"))


def create_runs(db: Db, new: Sequence[NewRun], at: float) -> list[int]:
    """Insert the runs, queue the first task of those that start, and return their ids in order.

    Raises IntegrityError if a run of one's name is live and neither belongs to a schedule.
    """
    rows = [
        {
            **vars(run.definition),
            **dict(zip(("date", "is_dated", "date_warning"), run.date, strict=True)),
            "schedule": run.schedule,
            "owner": run.owner,
            "retry_of": run.retry_of,
            "accepts": run.accepts,
            "state": run.state,
            "created_at": at,
            "started_at": at if run.state is RunState.RUNNING else None,
        }
        for run in new
    ]
    # The rows come back in no promised order, but those of one schedule, state and date are alike.
    alike = defaultdict(list)
    inserted = insert_many(db, runs, rows, returning=("id", "schedule", "state", "date"))
    for run_id, schedule, state, day in sorted(inserted, reverse=True):
        alike[schedule, state, day].append(run_id)
    ids = [alike[run.schedule, run.state, run.date.day].pop() for run in new]
    started = {i: run for i, run in zip(ids, new, strict=True) if run.state is RunState.RUNNING}
    tasks.queue_run_tasks(db, {i: run.definition.first_task for i, run in started.items()})
    return ids


def start_waiting_runs(db: Db, run_ids: Collection[int], definition: RunDefinition, at: float) -> None:
    """WAITING to RUNNING, for those that have not been cancelled meanwhile."""
    waiting = sa.select(runs.c.id).where(runs.c.id.in_(run_ids), runs.c.state == RunState.WAITING)
    ids = db.scalars(waiting.with_for_update(key_share=True)).all()
    start = runs.update().where(runs.c.id.in_(ids))
    db.execute(start.values(**vars(definition), state=RunState.RUNNING, started_at=at))
    tasks.queue_run_tasks(db, dict.fromkeys(ids, definition.first_task))


def get_run(db: Db, run_id: int) -> RunRecord:
    row = db.execute(_BY_ID, {"run_id": run_id}).first()
    if row is None:
        raise UsageError(f"There is no run {run_id}. `datatrans status` lists the runs.")
    return RunRecord(*row)


def lock_run(db: Db, run_id: int) -> RunRecord:
    """Take turns with whoever else decides about this run. Workers do not wait for this lock."""
    db.execute(sa.select(runs.c.id).where(runs.c.id == run_id).with_for_update(key_share=True))
    return get_run(db, run_id)


def find_run(db: Db, id_or_name: str | int) -> RunRecord:
    """A run by its id, or the latest run of a job."""
    word = str(id_or_name).strip()
    conditions = [runs.c.name == word, sa.func.lower(runs.c.name) == word.lower()]
    if word.isascii() and word.isdigit() and len(word) < 18:
        conditions.insert(0, runs.c.id == int(word))
    for condition in conditions:
        if row := db.execute(RECORDS.where(condition).order_by(runs.c.id.desc()).limit(1)).first():
            return RunRecord(*row)
    hint = did_you_mean(word, db.scalars(sa.select(runs.c.name).distinct()))
    raise UsageError(f"There is no run or job named {word!r}. `datatrans status` lists the runs.{hint}")


def find_live_run(db: Db, name: str) -> RunRecord | None:
    live = RECORDS.where(runs.c.name == name, runs.c.state == RunState.RUNNING)
    row = db.execute(live.order_by(runs.c.schedule.is_not(None)).limit(1)).first()
    return RunRecord(*row) if row else None


def _update(run_id: int) -> sa.Update:
    return runs.update().where(runs.c.id == run_id)


def change_owner(db: Db, run_id: int, owner: str | None) -> None:
    db.execute(_update(run_id).values(owner=owner, next_poll_at=0, polled_at=None))


def resume_run(db: Db, run_id: int, definition: RunDefinition) -> None:
    """Let a killed run go on, with the parameters that may differ, and undo any stop."""
    fresh = _update(run_id).values(stop=None, stop_cause=None, stopped_at=None, error=None, started_at=now())
    db.execute(fresh.values(**vars(definition), revision=runs.c.revision + 1, slot_limit=None))
    outages.end_outage(db, run_id, *Observer)
    tasks.requeue_stopped(db, run_id)


def set_date_warning(db: Db, run_id: int, warning: str) -> None:
    db.execute(_update(run_id).values(date_warning=warning))


def redefine_run(db: Db, run: RunRecord, definition: RunDefinition) -> None:
    """Every attempt of a live run that begins from now on uses this definition."""
    columns = {**vars(definition), "has_final": definition.has_final or run.has_final}
    db.execute(_update(run.id).values(**columns, revision=runs.c.revision + 1))


def give_passwords(db: Db, run: RunRecord, job: Job, cipher: Cipher) -> bool:
    """Let a live run use the job's passwords. Returns whether any was new to it."""
    old = run.read_job(cipher)
    if (new := old.with_passwords_of(job)) == old:
        return False
    db.execute(
        _update(run.id).values(
            definition=cipher.encrypt(new.to_dict()), connections=new.connection_keys or None
        )
    )
    raise_revision(db, run.id)
    outages.retry_now(db, run.id)
    return True


def raise_revision(db: Db, run_id: int) -> None:
    """Workers and polls then read the run's job and its connections' limits again."""
    db.execute(_update(run_id).values(revision=runs.c.revision + 1))


def list_live_runs(db: Db) -> list[RunRecord]:
    live = RECORDS.where(runs.c.state == RunState.RUNNING, runs.c.definition.is_not(None))
    return [RunRecord(*row) for row in db.execute(live)]


def count_live_runs(db: Db) -> dict[RunState, int]:
    live = sa.select(runs.c.state, sa.func.count()).where(
        runs.c.state.in_((RunState.WAITING, RunState.RUNNING))
    )
    return dict(db.execute(live.group_by(runs.c.state)).all())


def set_unwatched(db: Db, run_id: int, tables: list[str]) -> None:
    db.execute(_update(run_id).values(unwatched=tables or None))


def mark_prepared(
    db: Db,
    run_id: int,
    same_database: bool = False,
    left_out: str | None = None,
    needs_final: bool = False,
    is_group: bool = False,
) -> None:
    db.execute(
        _update(run_id).values(
            prepared=True,
            has_final=True if needs_final else runs.c.has_final,
            same_database=same_database,
            left_out=left_out,
            is_group=is_group,
            rescanned_at=now(),
        )
    )


def record_lost_tables(db: Db, run_id: int, lost: Sequence[LostTable]) -> None:
    db.execute(_update(run_id).values(lost_tables=lost))


def record_rescan(db: Db, run_id: int, has_new_tables: bool) -> None:
    """Workers read a run's tables again when its revision has changed."""
    db.execute(_update(run_id).values(rescanned_at=now(), revision=runs.c.revision + int(has_new_tables)))


def fail_run(db: Db, run_id: int, error: str, refused: bool) -> None:
    """The run's scheduler ends it once it has no open task."""
    db.execute(_update(run_id).values(error=error, refused=refused))


def add_error(db: Db, run_id: int, error: str) -> None:
    joined = sa.func.coalesce(runs.c.error + " ", "") + error
    db.execute(_update(run_id).values(error=sa.func.substr(joined, 1, 4000)))


def request_poll(db: Db, run_id: int) -> None:
    db.execute(_update(run_id).values(next_poll_at=0))


def record_poll(db: Db, run_id: int, began_at: float, pause: float) -> None:
    db.execute(_update(run_id).values(notice=None, polled_at=began_at, next_poll_at=now() + pause))


def postpone_poll(db: Db, run_id: int, pause: float) -> None:
    db.execute(_update(run_id).values(next_poll_at=now() + pause))


def take_poll(db: Db, run: RunRecord, seconds: float) -> bool:
    """Win the run's due poll from other schedulers. They may try again after `seconds`."""
    due = runs.update().where(runs.c.id == run.id, runs.c.next_poll_at == run.next_poll_at)
    return bool(db.execute(due.values(next_poll_at=now() + seconds)).rowcount)


def stop_run(db: Db, run_id: int, stop: Stop, cause: StopCause, error: str | None = None) -> None:
    """Ask a run to end. Its scheduler ends it once every transfer is settled."""
    run = lock_run(db, run_id)
    if run.state is RunState.WAITING:
        db.execute(
            _update(run_id).values(state=RunState.CANCELLED, stop=stop, stop_cause=cause, finished_at=now())
        )
    elif run.state is RunState.RUNNING and run.stop is not Stop.ABORT:
        db.execute(
            _update(run_id).values(stop=stop, stop_cause=cause, stopped_at=now(), error=error or run.error)
        )


def end_run(
    db: Db, run: RunRecord, state: RunState, error: str | None, other_error: str | None, notice: str | None
) -> None:
    """End a run that the caller has locked, and record the events that this makes true."""
    db.execute(
        _update(run.id).values(
            state=state, error=error, other_error=other_error, notice=notice, finished_at=now()
        )
    )
    outages.end_outage(db, run.id, *Observer)
    facts = []
    if state is RunState.SUCCEEDED and run.function is None:
        facts.append((EventType.JOB_SUCCEEDED, run.name))
        successes.record_success(db, run.name)
    if state is RunState.FAILED and run.function is None:
        facts.append((EventType.JOB_FAILED, run.name))
    if run.schedule and state is not RunState.CANCELLED:
        ending = EventType.SCHEDULE_SUCCEEDED if state is RunState.SUCCEEDED else EventType.SCHEDULE_FAILED
        facts.append((ending, run.schedule))
    if facts:
        record_events(db, *facts, date=run.event_date)


def prune_runs(db: Db, age: float, limit: int = 200) -> int:
    """Delete ended runs older than `age` seconds, with their tables and tasks."""
    old = sa.select(runs.c.id).where(runs.c.finished_at < now() - age).limit(limit)
    ids: Sequence[int] = db.scalars(old).all()
    if ids:
        db.execute(runs.delete().where(runs.c.id.in_(ids)))
    return len(ids)
