"""Runs: starting, stopping and ending them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from datatrans.errors import UsageError, did_you_mean
from datatrans.events import EventType
from datatrans.job import Job, Until
from datatrans.states import RunState, Stop, StopCause, TaskKind
from datatrans.store import tasks
from datatrans.store.cipher import Cipher
from datatrans.store.database import Db
from datatrans.store.events import record_events
from datatrans.store.schema import now, runs


@dataclass(frozen=True)
class RunRecord:
    id: int
    name: str
    schedule: str | None
    definition: str | None
    function: str | None
    retry_of: int | None
    owner: str | None
    state: RunState
    degree: int
    until: Until | None
    timeout: float | None
    stop: Stop | None
    stop_cause: StopCause | None
    next_poll_at: float | None
    polled_at: float | None
    prepared: bool
    same_database: bool
    refused: bool
    notice: str | None
    error: str | None
    created_at: float
    started_at: float | None
    finished_at: float | None
    read_at: float
    """The store's clock when this record was read."""

    def read_job(self, cipher: Cipher) -> Job:
        if self.definition is None:
            raise UsageError(f"Run {self.id} is of the function {self.function}, and has no tables.")
        return Job(**cipher.decrypt(self.definition))


RECORDS: sa.Select[*tuple[Any, ...]] = sa.select(
    *(runs.c[field.name] for field in fields(RunRecord)[:-1]), now()
)
_BY_ID = RECORDS.where(runs.c.id == sa.bindparam("run_id"))


def describe_job(job: Job, cipher: Cipher) -> dict[str, Any]:
    """The columns of a run that its job decides."""
    return {
        "name": job.name,
        "definition": cipher.encrypt(job.to_dict()),
        "degree": job.degree,
        "until": (job.until or Until.IDLE) if job.repository else None,
        "timeout": job.timeout.total_seconds() if job.timeout else None,
    }


def describe_function(path: str) -> dict[str, Any]:
    """The columns of a run that calls `module:function`."""
    return {"name": path, "function": path, "degree": 1}


def start_run(db: Db, description: dict[str, Any], **columns: Any) -> int:
    """Raises IntegrityError if a run of this name is live and neither belongs to a schedule."""
    values = {**description, **columns, "state": RunState.RUNNING, "created_at": now(), "started_at": now()}
    run_id: int = db.execute(runs.insert().values(values).returning(runs.c.id)).scalar_one()
    tasks.queue_steps(db, [run_id], TaskKind.CALL if "function" in description else TaskKind.PREPARE)
    return run_id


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


def update_run(db: Db, run_id: int, **columns: Any) -> None:
    db.execute(runs.update().where(runs.c.id == run_id).values(columns))


def add_error(db: Db, run_id: int, error: str) -> None:
    update_run(db, run_id, error=sa.func.substr(sa.func.coalesce(runs.c.error + " ", "") + error, 1, 4000))


def take_poll(db: Db, run: RunRecord, seconds: float) -> bool:
    """Win the run's due poll from other schedulers. They may try again after `seconds`."""
    due = runs.update().where(runs.c.id == run.id, runs.c.next_poll_at == run.next_poll_at)
    return bool(db.execute(due.values(next_poll_at=now() + seconds)).rowcount)


def stop_run(db: Db, run_id: int, stop: Stop, cause: StopCause, error: str | None = None) -> None:
    """Ask a run to end. Its scheduler ends it once every transfer is settled."""
    run = lock_run(db, run_id)
    if run.state is RunState.WAITING:
        update_run(db, run_id, state=RunState.CANCELLED, stop=stop, stop_cause=cause, finished_at=now())
    elif run.state is RunState.RUNNING and run.stop is not Stop.ABORT:
        update_run(db, run_id, stop=stop, stop_cause=cause, error=error or run.error)


def end_run(db: Db, run: RunRecord, state: RunState, error: str | None, notice: str | None = None) -> None:
    """End a run that the caller has locked, and record the events that this makes true."""
    update_run(db, run.id, state=state, error=error, notice=notice, finished_at=now())
    facts = []
    if state is RunState.SUCCEEDED and run.function is None:
        facts.append((EventType.JOB_SUCCEEDED, run.name))
    if run.schedule and state is not RunState.CANCELLED:
        ending = EventType.SCHEDULE_SUCCEEDED if state is RunState.SUCCEEDED else EventType.SCHEDULE_FAILED
        facts.append((ending, run.schedule))
    if facts:
        record_events(db, *facts)


def prune_runs(db: Db, age: float, most: int = 200) -> int:
    """Delete ended runs older than `age` seconds, with their tables and tasks."""
    old = sa.select(runs.c.id).where(runs.c.finished_at < now() - age).limit(most)
    ids: Sequence[int] = db.scalars(old).all()
    if ids:
        db.execute(runs.delete().where(runs.c.id.in_(ids)))
    return len(ids)
