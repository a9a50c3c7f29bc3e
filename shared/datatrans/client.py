"""The Python API: start and watch runs, publish events, and keep schedules."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Self

from datatrans.events import EventType, Topic, parse_event_id
from datatrans.job import Job
from datatrans.results import RunResult
from datatrans.scheduling.applying import Applied, apply_definitions
from datatrans.scheduling.definitions import Definitions
from datatrans.scheduling.functions import import_module
from datatrans.scheduling.placeholders import Placeholders
from datatrans.scheduling.reports import FiringReport, ScheduleReport
from datatrans.settings import Settings
from datatrans.starting import flag_orphan, submit_job
from datatrans.states import Stop, StopCause
from datatrans.store import Store, StoreUnavailableError, events, firings, jobs, reports, runs, schedules
from datatrans.store.schedule_reports import report_schedules
from datatrans.stream import Stream
from datatrans.triggers import Trigger


@dataclass(frozen=True)
class Run:
    """A run that goes on whether or not this program does."""

    id: int
    _store: Store = field(repr=False, compare=False)

    def status(self) -> RunResult:
        with self._store.read() as db:
            return reports.report_run(db, flag_orphan(self._store, db, runs.get_run(db, self.id)))

    def wait(self, timeout: float | None = None) -> RunResult:
        """The result, however the run ended. After `timeout` seconds it raises TimeoutError, and the run goes on."""
        start = time.monotonic()
        while True:
            with suppress(StoreUnavailableError), self._store.read() as db:
                if (run := runs.get_run(db, self.id)).state.has_ended:
                    return reports.report_run(db, run)
            waited = time.monotonic() - start
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"Run {self.id} has not ended after {timeout:g}s. It goes on.")
            time.sleep(0.05 if waited < 10 else 0.25)

    def cancel(self, finish: bool = False) -> None:
        """Ask it to stop. Running transfers are rolled back, unless they may `finish`."""
        with self._store.write() as db:
            runs.stop_run(db, self.id, Stop.FINISH if finish else Stop.ABORT, StopCause.CANCEL)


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
    def _stream(self) -> Stream:
        assert self.settings.broker is not None
        return Stream(self.settings.broker)

    def close(self) -> None:
        for name in ("store", "_stream"):
            if name in vars(self):
                getattr(self, name).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, job: Job | str) -> Run:
        """Start a job, or the stored job of this name."""
        if isinstance(job, str):
            with self.store.read() as db:
                job = jobs.get_job(db, job, self.store.cipher)
        return Run(submit_job(self.store, job), self.store)

    def find_run(self, id_or_name: int | str) -> Run:
        """A run by its id, or the latest run of a job."""
        with self.store.read() as db:
            return Run(runs.find_run(db, id_or_name).id, self.store)

    def publish(self, type: EventType | str, subject: str, id: str | None = None) -> None:
        """Events with the same type, subject and `id` count once, so a call with an id is safe to repeat."""
        topic, event_id = Topic.parse(type, subject), parse_event_id(id)
        if self.settings.broker:
            self._stream.publish(topic, event_id)
        else:
            with self.store.write() as db:
                events.record_published(db, [events.Published(topic, schedules.read_clock(db), event_id)])

    def apply(self, path: str | Path) -> list[Applied]:
        """Store a YAML file's jobs and schedules. DefinitionError lists all its problems, and nothing is stored."""
        from datatrans.scheduling.file import read_file

        return apply_definitions(self.store, read_file(Path(path)))

    def save_job(self, name: str, job: Job) -> Applied:
        definitions = Definitions()
        definitions.add_job(name, {**job.to_dict(), "jobname": name}, ())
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
    ) -> Applied:
        """Store or replace a schedule. A Job is stored with it, under its `jobname` or else under `name`."""
        definitions = Definitions()
        if isinstance(job, Job):
            parameters, job = job.to_dict(), job.jobname or name
            definitions.add_job(job, parameters, ("job",))
        mapping = {"trigger": trigger, "job": job, "function": function, "overlap": overlap, "missed": missed}
        definitions.add_schedule(
            name, {**mapping, "max_running": max_running, "queue_capacity": queue_capacity}, ()
        )
        return apply_definitions(self.store, definitions)[-1]

    def schedule_module(self, module: ModuleType | str) -> list[Applied]:
        """Store the schedules of a module's @scheduled functions."""
        definitions = Definitions()
        found = import_module(module) if isinstance(module, str) else module
        definitions.add_functions(found, Placeholders(os.environ, {}), ())
        return apply_definitions(self.store, definitions)

    def list_schedules(self, most: int = 1000, offset: int = 0) -> list[ScheduleReport]:
        with self.store.read() as db:
            return report_schedules(db, most=most, offset=offset)

    def explain(self, name: str, instants: int = 5, history: int = 20) -> ScheduleReport:
        """What a schedule holds and awaits, its next instants, and its latest firings."""
        with self.store.read() as db:
            return report_schedules(db, name, instants=instants, history=history)[0]

    def pause(self, name: str) -> None:
        """Forget the schedule's held events, and ignore times and events until it is resumed."""
        with self.store.write() as db:
            schedules.pause_schedule(db, name)

    def resume(self, name: str) -> None:
        with self.store.write() as db:
            schedules.resume_schedule(db, name, schedules.read_clock(db))

    def run_schedule(self, name: str) -> FiringReport:
        """Fire it now, under its overlap policy. Its held events stay."""
        with self.store.write() as db:
            firings.fire_by_hand(db, name, schedules.read_clock(db))
            return report_schedules(db, name, instants=0)[0].history[0]

    def delete_schedule(self, name: str) -> None:
        with self.store.write() as db:
            schedules.delete_schedule(db, name)

    def delete_job(self, name: str) -> None:
        with self.store.write() as db:
            jobs.delete_job(db, name)
