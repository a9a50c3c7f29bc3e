"""The Python API: start and watch runs, publish events, and keep schedules."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date as Date
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Self

from datatrans.broker.event_stream import EventStream
from datatrans.config.definitions import Definitions
from datatrans.config.placeholders import Placeholders
from datatrans.job import Job
from datatrans.model.events import EventType, Topic, parse_event_date, parse_event_id
from datatrans.model.inspection import TablePlan, Verification
from datatrans.operations import connections, events, inspection, schedules
from datatrans.operations.apply import Applied, apply_definitions
from datatrans.operations.connections import ConnectionReport
from datatrans.operations.runs import reports, runs
from datatrans.operations.runs.backfill import Backfill
from datatrans.results import BackfillResult, RunResult
from datatrans.schedules.functions import import_module
from datatrans.schedules.reports import FiringReport, ScheduleReport
from datatrans.settings import Settings
from datatrans.store import Store, wait_for_store
from datatrans.triggers.trigger import Trigger


@dataclass(frozen=True)
class Run:
    """A run that goes on whether or not this program does."""

    id: int
    _store: Store = field(repr=False, compare=False)

    def status(self) -> RunResult:
        return reports.report_run(self._store, self.id)

    def wait(self, timeout: float | None = None) -> RunResult:
        """The result, however the run ended. After `timeout` seconds it raises TimeoutError, and the run goes on."""
        if not reports.wait_for_end(self._store, self.id, timeout):
            raise TimeoutError(f"Run {self.id} has not ended after {timeout:g}s. It goes on.")
        return wait_for_store(self.status)

    def cancel(self, finish: bool = False, force: bool = False) -> None:
        """Ask the run to stop. Running transfers are rolled back, unless they may `finish`.

        With `force` it ends at once, even if a commit is in doubt.
        """
        runs.cancel_run(self._store, self.id, finish, force)

    def retry(self, accept: bool = False) -> "Run":
        """Copy the failed tables again. Returns this run while it lives or if none failed, and else a new one.

        With `accept`, those that `max_shrink`, `min_rows` or an empty slice failed are let through once.
        """
        return Run(runs.retry_run(self._store, self.id, accept=accept).id, self._store)


class Client:
    """Settings that are not given come from the environment. It connects when it is first used."""

    def __init__(
        self,
        *,
        home: str | Path | None = None,
        store: str | None = None,
        broker: str | None = None,
        secret_key: str | None = None,
    ) -> None:
        self.settings = Settings.load(home=home, store=store, broker=broker, secret_key=secret_key)

    @cached_property
    def store(self) -> Store:
        return Store(self.settings)

    @cached_property
    def _stream(self) -> EventStream:
        assert self.settings.broker is not None
        return EventStream(self.settings.broker)

    def close(self) -> None:
        for name in ("store", "_stream"):
            if name in vars(self):
                getattr(self, name).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, job: Job | str, date: Date | str | None = None) -> Run:
        """Start a job, or the stored job of this name. `date` takes the place of its own."""
        stored = self._resolve(job) if isinstance(job, str) else None
        return Run(runs.submit_job(self.store, self._resolve(stored or job, date), stored), self.store)

    def backfill(
        self, name: str, first: Date | str, last: Date | str, calendar: str | None = None, again: bool = False
    ) -> BackfillResult:
        """Run a stored job for each date from `first` to `last`, and wait for that.

        It skips closed days, and unless it is to load them `again` those that are done.
        """
        return Backfill.plan(self.store, name, first, last, calendar, again).run(
            runs.launch_in_background, lambda _: None
        )

    def plan(self, job: Job | str, date: Date | str | None = None) -> list[TablePlan]:
        """What a run would do to each table, and every problem that can be foreseen. This changes nothing."""
        return list(inspection.plan_job(self._resolve(job, date), self.store))

    def verify(self, job: Job | str, date: Date | str | None = None) -> list[Verification]:
        """Compare source and target by content."""
        return list(inspection.verify_job(self._resolve(job, date), self.store))

    def retry(self, run: Run | int | str, accept: bool = False) -> Run:
        """`Run.retry`, for a run, its id, or the latest run of a job."""
        return (run if isinstance(run, Run) else self.find_run(run)).retry(accept)

    def _resolve(self, job: Job | str, date: Date | str | None = None) -> Job:
        found = schedules.get_stored_job(self.store, job) if isinstance(job, str) else job
        return found if date is None else found.on_date(date)

    def find_run(self, id_or_name: int | str) -> Run:
        """A run by its id, or the latest run of a job."""
        return Run(reports.find_run(self.store, id_or_name).id, self.store)

    def publish(
        self, type: EventType | str, subject: str, id: str | None = None, date: Date | str | None = None
    ) -> None:
        """Events with the same type, subject, date and `id` count once, so a call with an id is safe to repeat."""
        event = Topic.parse(type, subject), parse_event_id(id), parse_event_date(date)
        if self.settings.broker:
            self._stream.publish(*event)
        else:
            events.record_event(self.store, *event)

    def apply(self, path: str | Path, dry_run: bool = False, prune: bool = False) -> list[Applied]:
        """Store a YAML file's jobs and schedules. DefinitionError lists all its problems, and nothing is stored."""
        from datatrans.config.file import read_file

        return apply_definitions(self.store, read_file(Path(path)), dry_run=dry_run, prune=prune)

    def save_job(self, name: str, job: Job) -> Applied:
        definitions = Definitions()
        definitions.add_job(name, {**job.to_dict(), "jobname": name}, ())
        return apply_definitions(self.store, definitions)[0]

    def save_connection(self, name: str, **keys: object) -> Applied:
        """It takes the keys that a connection has in the file: url, password_file, max_connections, max_rate and hours."""
        definitions = Definitions()
        definitions.add_connection(name, keys, os.getcwd(), ())
        return apply_definitions(self.store, definitions)[0]

    def list_connections(self) -> list[ConnectionReport]:
        return connections.list_connections(self.store)

    def delete_connection(self, name: str) -> None:
        connections.delete_connection(self.store, name)

    def save_calendar(self, name: str, **keys: object) -> Applied:
        """It takes the keys that a calendar has in the file: closed, weekends, country, until, query and connection."""
        definitions = Definitions()
        definitions.add_calendar(name, keys, (), os.getcwd())
        return apply_definitions(self.store, definitions)[0]

    def schedule(
        self,
        name: str,
        trigger: Trigger,
        *,
        job: Job | str | None = None,
        function: Callable[[], object] | str | None = None,
        overlap: str | None = None,
        missed: str | None = None,
        max_running: int | None = None,
        queue_capacity: int | None = None,
        calendar: str | None = None,
        on_closed: str | None = None,
    ) -> Applied:
        """Store or replace a schedule. A Job is stored with it, under its `jobname` or else under `name`."""
        definitions = Definitions()
        if isinstance(job, Job):
            parameters, job = job.to_dict(), job.jobname or name
            definitions.add_job(job, parameters, ("job",))
        mapping = {"trigger": trigger, "job": job, "function": function, "overlap": overlap, "missed": missed}
        definitions.add_schedule(
            name,
            {
                **mapping,
                "max_running": max_running,
                "queue_capacity": queue_capacity,
                "calendar": calendar,
                "on_closed": on_closed,
            },
            (),
        )
        return apply_definitions(self.store, definitions)[-1]

    def schedule_module(self, module: ModuleType | str) -> list[Applied]:
        """Store the schedules of a module's @scheduled functions."""
        definitions = Definitions()
        found = import_module(module) if isinstance(module, str) else module
        definitions.add_functions(found, Placeholders(os.environ, {}), ())
        return apply_definitions(self.store, definitions)

    def list_schedules(self, most: int = 1000, offset: int = 0) -> list[ScheduleReport]:
        return schedules.list_schedules(self.store, most, offset)

    def explain(self, name: str, instants: int = 5, history: int = 20) -> ScheduleReport:
        """What a schedule holds and awaits, its next instants, and its latest firings."""
        return schedules.explain_schedule(self.store, name, instants, history)

    def pause(self, name: str) -> None:
        """Forget the schedule's held events, and ignore times and events until it is resumed."""
        schedules.pause_schedule(self.store, name)

    def resume(self, name: str) -> None:
        schedules.resume_schedule(self.store, name)

    def run_schedule(self, name: str) -> FiringReport:
        """Fire it now, under its overlap policy. Its held events stay."""
        return schedules.fire_schedule(self.store, name)

    def delete_schedule(self, name: str) -> None:
        schedules.delete_schedule(self.store, name)

    def delete_job(self, name: str) -> None:
        schedules.delete_stored_job(self.store, name)
