"""A run as it is to be stored, and as it is read back."""

import datetime
from dataclasses import dataclass, fields
from typing import Any, Self

import sqlalchemy as sa

from datatrans.errors import UsageError
from datatrans.job import Job, Until
from datatrans.job.dating import RunDate
from datatrans.job.differences import digest_work
from datatrans.model.snapshot import Snapshot
from datatrans.model.states import RunState, Stop, StopCause, TaskKind
from datatrans.store.cipher import Cipher
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import outages as outage_rows
from datatrans.store.schema.runs import runs


@dataclass(frozen=True)
class RunDefinition:
    """The columns of a run that its job or function decides."""

    name: str
    degree: int = 1
    definition: str | None = None
    """The job, encrypted."""
    function: str | None = None
    until: Until | None = None
    timeout: float | None = None
    outage_timeout: float = 3600
    notifies: bool = False
    deadline: str | None = None
    rescan: float | None = None
    has_final: bool = False
    stored_job: str | None = None
    """The stored job that `definition` was made from, encrypted. A schedule's run has none, since it overrides nothing."""
    digest: str | None = None
    priority: int = 0
    connections: dict[str, str] | None = None

    @classmethod
    def of_job(cls, job: Job, cipher: Cipher, stored: Job | None = None) -> Self:
        until = (job.until or Until.IDLE) if job.repository else None
        timeout = job.timeout.total_seconds() if job.timeout else None
        return cls(
            job.name,
            job.degree,
            cipher.encrypt(job.to_dict()),
            until=until,
            timeout=timeout,
            outage_timeout=job.outage_timeout.total_seconds(),
            notifies=bool(job.notify),
            deadline=str(job.deadline) if job.deadline else None,
            rescan=job.rescan.total_seconds() if job.rescan else None,
            has_final=bool(job.final_sql),
            stored_job=cipher.encrypt(stored.to_dict()) if stored else None,
            digest=digest_work(job),
            priority=job.priority,
            connections=job.connection_keys or None,
        )

    @classmethod
    def of_function(cls, path: str) -> Self:
        return cls(path, function=path)

    @property
    def first_task(self) -> TaskKind:
        return TaskKind.CALL if self.function else TaskKind.PREPARE


@dataclass(frozen=True)
class NewRun:
    definition: RunDefinition
    date: RunDate
    schedule: str | None = None
    owner: str | None = None
    retry_of: int | None = None
    state: RunState = RunState.RUNNING
    accepts: bool = False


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
    stopped_at: float | None
    outage_timeout: float
    revision: int
    slot_limit: int | None
    slot_limit_until: float | None
    unwatched: list[str] | None
    snapshot: dict[str, Any] | None
    notifies: bool
    deadline: str | None
    rescan: float | None
    rescanned_at: float | None
    has_final: bool
    accepts: bool
    left_out: str | None
    stored_job: str | None
    other_error: str | None
    lost_tables: list[Any] | None
    date: datetime.date | None
    is_dated: bool
    date_warning: str | None
    digest: str | None
    priority: int
    connections: dict[str, str] | None
    is_group: bool
    outage: str | None
    """What the run is waiting for, if one of its databases is away."""
    read_at: float
    """The store's clock when this record was read."""

    @property
    def slots(self) -> int:
        return min(self.degree, self.slot_limit or self.degree)

    @property
    def connection_keys(self) -> list[str]:
        """Those of its named connections. One that has two roles is there twice."""
        return list((self.connections or {}).values())

    @property
    def run_date(self) -> RunDate:
        """A run from before there were dates goes by the day on which it was made."""
        day = self.date or datetime.datetime.fromtimestamp(self.created_at, datetime.UTC).date()
        return RunDate(day, self.is_dated, self.date_warning)

    @property
    def event_date(self) -> datetime.date | None:
        return self.date if self.is_dated else None

    def read_filled_job(self, cipher: Cipher) -> Job:
        """Its job with `{date}` and `{run}` filled in, which is what may reach a database."""
        return self.read_job(cipher).for_run(self.run_date.day, self.id)

    def read_snapshot(self) -> Snapshot | None:
        return Snapshot.from_json(self.snapshot)

    def read_job(self, cipher: Cipher) -> Job:
        if self.definition is None:
            raise UsageError(f"Run {self.id} is of the function {self.function}, and has no tables.")
        return Job.from_dict(cipher.decrypt(self.definition))

    def read_stored_job(self, cipher: Cipher) -> Job | None:
        """The stored job as it was when the run took its definition, if that is known."""
        if self.stored_job:
            return Job.from_dict(cipher.decrypt(self.stored_job))
        return self.read_job(cipher) if self.schedule else None


RECORDS: sa.Select[*tuple[Any, ...]] = sa.select(
    *(runs.c[field.name] for field in fields(RunRecord)[:-2]),
    sa.select(sa.func.min(outage_rows.c.message))
    .where(outage_rows.c.run_id == runs.c.id)
    .correlate(runs)
    .scalar_subquery(),
    now(),
)
