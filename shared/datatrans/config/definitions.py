"""Connections, jobs, calendars and schedules on their way to the store, with all that is wrong with them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from datatrans.config.calendars import CalendarDefinition
from datatrans.config.connections import ConnectionDefinition
from datatrans.config.placeholders import Placeholders
from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.job.pinning import pin_parameters
from datatrans.model.connections import NAME, Connection
from datatrans.model.limits import ConnectionLimits
from datatrans.parsing.problems import DefinitionError, Location, Problems, normalise_key
from datatrans.parsing.values import parse_name
from datatrans.schedules.decorator import list_scheduled
from datatrans.schedules.schedule import Schedule, read_schedule


@dataclass
class Definitions:
    """The keys of these mappings are names in upper case."""

    jobs: dict[str, Job | None] = field(default_factory=dict)
    """A job that has problems is None."""
    connections: dict[str, tuple[Connection, ConnectionLimits] | None] = field(default_factory=dict)
    """One that has problems is None."""
    calendars: dict[str, CalendarDefinition | None] = field(default_factory=dict)
    """These keys are as they were written. One that has problems is None."""
    schedules: dict[str, Schedule] = field(default_factory=dict)
    locations: dict[str, Location] = field(default_factory=dict)
    """Where each schedule is in the file."""
    job_of: dict[str, str] = field(default_factory=dict)
    """The job that each schedule names, even one that has problems."""
    scheduler: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments for a Scheduler."""
    problems: Problems = field(default_factory=Problems)
    file: str | None = None
    find_line: Callable[[Location], int] = lambda _: 0
    _marked: set[tuple[str, int, int]] = field(default_factory=set)

    def add_job(self, name: str, parameters: object, location: Location, folder: str | None = None) -> None:
        """`folder` is where the paths of `.sql` files start. Without one, no file is read."""
        with self.problems.at(*location):
            name = parse_name(name, "job's name")
            if name.upper() in self.jobs:
                raise UsageError("Another job has this name; letter case does not count. Rename one.")
            self.jobs[name.upper()] = None
            if not isinstance(parameters, dict):
                raise UsageError("A job is a mapping of parameters, such as source, target and schemas.")
            given = {key: value for key, value in parameters.items() if Job.name_key(key) != "jobname"}
            if any(
                str(parameters[key] or name).strip().upper() != name.upper()
                for key in parameters.keys() - given
            ):
                self.problems.add(
                    (*location, "jobname"), f"A stored job is named by its key, {name}. Remove this."
                )
            inline = pin_parameters(given, Path(folder)) if folder else given
            self.jobs[name.upper()] = Job.from_inline({**inline, "jobname": name})

    def add_connection(self, name: str, mapping: object, folder: str, location: Location) -> None:
        with self.problems.at(*location):
            if not NAME.fullmatch(name := name.strip()):
                raise UsageError("A connection's name is a letter and then up to 62 letters, digits, _ or -.")
            if name.upper() in self.connections:
                raise UsageError("Another connection has this name; letter case does not count. Rename one.")
            self.connections[name.upper()] = None
            definition = ConnectionDefinition(**mapping if isinstance(mapping, dict) else {"url": mapping})
            self.connections[name.upper()] = (
                definition.to_connection(name, folder),
                definition.to_limits(name),
            )

    def add_calendar(self, name: str, mapping: object, location: Location, folder: str | None = None) -> None:
        with self.problems.at(*location):
            name = parse_name(name, "calendar's name")
            if name.upper() in map(str.upper, self.calendars):
                raise UsageError("Another calendar has this name; letter case does not count. Rename one.")
            self.calendars[name] = None
            if not isinstance(mapping, dict):
                raise UsageError("A calendar is a mapping, with keys such as closed, weekends and country.")
            inline = pin_parameters(mapping, Path(folder)) if folder else mapping
            self.calendars[name] = CalendarDefinition(**inline)

    def add_schedule(self, name: str, mapping: object, location: Location) -> None:
        key = name.strip().upper()
        if key in self.locations:
            message = f"Another schedule is named {name}; letter case does not count. Give one another name."
            self.problems.add((*location, "name"), message)
        elif schedule := read_schedule(name, mapping, location, self.problems):
            self.schedules[key] = schedule
        self.locations.setdefault(key, location)
        for written, job in mapping.items() if isinstance(mapping, dict) else ():
            if normalise_key(written) == "job" and job is not None:
                with self.problems.at(*location, "job"):
                    self.job_of[key] = parse_name(job, "name of a stored job")

    def add_functions(self, module: ModuleType, placeholders: Placeholders, location: Location) -> None:
        """The module's @scheduled functions."""
        found = list(list_scheduled(module))
        if not found:
            self.problems.add(location, f"The module {module.__name__} has no @scheduled function.")
        for name, entry in found:
            # One function may have several names, or be imported by another module.
            if (mark := (name, id(entry["function"]), id(entry["trigger"]))) not in self._marked:
                self._marked.add(mark)
                self.add_schedule(
                    name, placeholders.fill(entry, (*location, name), self.problems), (*location, name)
                )

    def raise_problems(self) -> None:
        if locations := sorted(self.problems.found, key=self.find_line):
            raise DefinitionError(
                [self._locate(location) + self.problems.describe(location) for location in locations]
            )

    def _locate(self, location: Location) -> str:
        return f"{self.file}:{self.find_line(location)}: " if self.file else ""
