"""Jobs and schedules on their way to the store, with all that is wrong with them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.scheduling.decorator import list_scheduled
from datatrans.scheduling.placeholders import Placeholders
from datatrans.scheduling.problems import DefinitionError, Place, Problems, normalise_key
from datatrans.scheduling.schedule import Schedule, read_schedule
from datatrans.wording import parse_name


@dataclass
class Definitions:
    """Its mappings are by name in upper case."""

    jobs: dict[str, Job | None] = field(default_factory=dict)
    """None for one that has problems."""
    schedules: dict[str, Schedule] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    """Of each schedule."""
    job_of: dict[str, str] = field(default_factory=dict)
    """The job that each schedule names, even one that has problems."""
    scheduler: dict[str, Any] = field(default_factory=dict)
    """Keywords for a Scheduler."""
    problems: Problems = field(default_factory=Problems)
    file: str | None = None
    find_line: Callable[[Place], int] = lambda _: 0
    _marked: set[tuple[str, int, int]] = field(default_factory=set)

    def add_job(self, name: str, parameters: object, place: Place) -> None:
        with self.problems.at(*place):
            name = parse_name(name, "job's name")
            if name.upper() in self.jobs:
                raise UsageError("Another job has this name; letter case does not count. Rename one.")
            self.jobs[name.upper()] = None
            if not isinstance(parameters, dict):
                raise UsageError("A job is a mapping of parameters, such as source, target and schemas.")
            given = {normalise_key(key): value for key, value in parameters.items()}
            if len(given) < len(parameters):
                raise UsageError("A parameter is given twice, in two spellings. Give it once.")
            if str(given.get("jobname") or name).strip().upper() != name.upper():
                self.problems.add(
                    (*place, "jobname"), f"A stored job is named by its key, {name}. Remove this."
                )
            self.jobs[name.upper()] = Job(**{**given, "jobname": name})

    def add_schedule(self, name: str, mapping: object, place: Place) -> None:
        key = name.strip().upper()
        if key in self.places:
            message = f"Another schedule is named {name}; letter case does not count. Give one another name."
            self.problems.add((*place, "name"), message)
        elif schedule := read_schedule(name, mapping, place, self.problems):
            self.schedules[key] = schedule
        self.places.setdefault(key, place)
        for written, job in mapping.items() if isinstance(mapping, dict) else ():
            if normalise_key(written) == "job" and job is not None:
                with self.problems.at(*place, "job"):
                    self.job_of[key] = parse_name(job, "name of a stored job")

    def add_functions(self, module: ModuleType, placeholders: Placeholders, place: Place) -> None:
        """The module's @scheduled functions."""
        found = list(list_scheduled(module))
        if not found:
            self.problems.add(place, f"The module {module.__name__} has no @scheduled function.")
        for name, entry in found:
            # One function may have several names, or be imported by another module.
            if (mark := (name, id(entry["function"]), id(entry["trigger"]))) not in self._marked:
                self._marked.add(mark)
                self.add_schedule(
                    name, placeholders.fill(entry, (*place, name), self.problems), (*place, name)
                )

    def raise_problems(self) -> None:
        if places := sorted(self.problems.found, key=self.find_line):
            raise DefinitionError([self._locate(place) + self.problems.describe(place) for place in places])

    def _locate(self, place: Place) -> str:
        return f"{self.file}:{self.find_line(place)}: " if self.file else ""
