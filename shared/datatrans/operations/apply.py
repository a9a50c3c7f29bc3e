"""Stores jobs and schedules: all of them, or none."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from time import time

from datatrans.alerts.receivers import check_urls
from datatrans.config.definitions import Definitions
from datatrans.errors import DatatransError, UsageError, did_you_mean
from datatrans.job import Job
from datatrans.job.dating import Dating, name_system_zone
from datatrans.job.descriptions import describe_end
from datatrans.job.sql_checks import check_sql
from datatrans.model.calendar import Calendar
from datatrans.model.connections import Connection
from datatrans.model.events import OF_TABLES, EventType, Topic
from datatrans.model.limits import ConnectionLimits
from datatrans.model.names import matches_wildcards
from datatrans.operations import applying_connections
from datatrans.operations.calendars import read_calendar, save_calendar
from datatrans.parsing.problems import Location
from datatrans.schedules import cycles
from datatrans.schedules.schedule import Schedule
from datatrans.store import Db, Store
from datatrans.store.alerts import troubles
from datatrans.store.events import record_events
from datatrans.store.processes import take_turn
from datatrans.store.runs import runs
from datatrans.store.schedules import calendars, jobs, schedules
from datatrans.store.schedules.schedules import Change
from datatrans.store.statements import read_clock
from datatrans.triggers.timetable import check_instants
from datatrans.triggers.trigger import Trigger, list_topics

_MAX_HINTS = 20
_NOT_IN_FILE = "The file does not have it."


@dataclass(frozen=True)
class Applied:
    kind: str
    """It is `connection`, `job`, `calendar` or `schedule`."""
    name: str
    change: Change
    words: str
    """What a job copies, or when a schedule fires."""
    warnings: tuple[str, ...] = ()


def apply_definitions(
    store: Store,
    definitions: Definitions,
    at: float | None = None,
    *,
    dry_run: bool = False,
    prune: bool = False,
) -> list[Applied]:
    """Store the definitions, or raise DefinitionError with every problem. `at` stands in for the store's clock.

    `prune` deletes the stored connections, jobs, calendars and schedules that they lack. `dry_run` undoes everything again.
    """
    _check_instants(definitions, time() if at is None else at)
    for valid in filter(None, definitions.jobs.values()):
        with definitions.problems.at("jobs", valid.name, "notify"):
            check_urls(valid)
        with definitions.problems.at("jobs", valid.name):
            check_sql(valid)
    days = _read_calendars(store, definitions)
    with store.write() as db:
        now = read_clock(db) if at is None else at
        # One at a time, or two files could each store half of a cycle.
        take_turn(db)
        deleted = _prune_schedules(db, definitions) if prune else []
        find_stored = cache(lambda key: jobs.find_job(db, key, store.cipher))

        def find_job(name: str) -> Job | None:
            return definitions.jobs.get(name.upper()) or find_stored(name.upper())

        applying_connections.resolve_jobs(store, db, definitions)
        applying_connections.check_new_limits(store, db, definitions, now, prune)
        _check_jobs_exist(db, definitions, find_job)
        _check_cycles(db, definitions, find_job)
        _check_calendars(db, definitions, find_job)
        definitions.raise_problems()
        applied = [
            Applied(
                "connection", limits.name, change, _describe_connection(connection, limits), tuple(warnings)
            )
            for connection, limits, change, warnings in applying_connections.save_connections(
                store, db, definitions
            )
        ]
        applied += _save_calendars(store, db, definitions, days, now)
        renewed, live_runs = [], cache(lambda: runs.list_live_runs(db))
        datings = jobs.find_datings(db) if definitions.jobs else {}
        for key, job in definitions.jobs.items():
            assert job is not None
            old = find_stored(key)
            # The zone of the system that gives a job is part of it.
            is_redated = datings.get(key) != Dating.of_job(job, name_system_zone())
            is_same = old and _is_same(old, job) and not (is_redated and job.is_dated)
            change = Change.CREATED if old is None else Change.UNCHANGED if is_same else Change.CHANGED
            if change is not Change.UNCHANGED or is_redated:
                jobs.save_job(db, job, store.cipher)
            if old and old.deadline and not job.deadline:
                troubles.mark_late(db, job.name, None, 0, {})
            if old and _list_logic(old) != _list_logic(job):
                renewed.append((EventType.NEW_LOGIC, job.name))
            given_to = (
                f"Run {run.id} is live, and now uses these passwords. They have not been tried."
                for run in live_runs()
                if run.name.upper() == key
                and runs.give_passwords(db, runs.lock_run(db, run.id), job, store.cipher)
            )
            applied.append(
                Applied(
                    "job",
                    job.name,
                    change,
                    f"{job.source} -> {job.target}. {describe_end(job)}",
                    (*_warn_of_scope(job), *given_to),
                )
            )
        given = list(definitions.schedules.values())
        changes = schedules.save_schedules(db, given, now)
        if renewed:
            record_events(db, *renewed)
        if prune:
            deleted += _prune_jobs(db, definitions) + _prune_calendars(db, definitions)
            gone = applying_connections.prune_connections(store, db, definitions)
            deleted += (Applied("connection", name, Change.DELETED, _NOT_IN_FILE) for name in gone)
        warnings_by_name = _list_warnings(db, given, find_job)
        if dry_run:
            db.rollback()
    for schedule, change in zip(given, changes, strict=True):
        warnings = tuple(warnings_by_name.get(schedule.name, ()))
        applied.append(Applied("schedule", schedule.name, change, str(schedule.trigger), warnings))
    return applied + deleted


def _describe_connection(connection: Connection, limits: ConnectionLimits) -> str:
    settings = {"password_file": connection.password_file, **limits.to_public()}
    return "  ".join([connection.url, *(f"{key}={value}" for key, value in settings.items() if value)])


def _prune_schedules(db: Db, definitions: Definitions) -> list[Applied]:
    gone = [name for name in schedules.list_schedule_names(db) if name.upper() not in definitions.locations]
    for name in gone:
        schedules.delete_schedule(db, name)
    return [Applied("schedule", name, Change.DELETED, _NOT_IN_FILE) for name in gone]


def _prune_jobs(db: Db, definitions: Definitions) -> list[Applied]:
    """A job that one of the file's schedules starts stays."""
    kept = {*definitions.jobs, *(name.upper() for name in definitions.job_of.values())}
    gone = [name for name in jobs.list_job_names(db) if name.upper() not in kept]
    for name in gone:
        jobs.delete_job(db, name)
        troubles.forget_job(db, name)
    return [Applied("job", name, Change.DELETED, _NOT_IN_FILE) for name in gone]


def _prune_calendars(db: Db, definitions: Definitions) -> list[Applied]:
    """One that a job or schedule names stays."""
    kept = {*map(str.upper, definitions.calendars), *schedules.list_calendars_in_use(db)}
    gone = [name for name in calendars.list_calendar_names(db) if name.upper() not in kept]
    for name in gone:
        calendars.delete_calendar(db, name)
    return [Applied("calendar", name, Change.DELETED, _NOT_IN_FILE) for name in gone]


def _read_calendars(store: Store, definitions: Definitions) -> list[Calendar]:
    days = []
    for name, definition in definitions.calendars.items():
        try:
            if definition and definition.connection:
                with store.read() as db:
                    found = applying_connections.resolve(store, db, definitions, definition.connection)
                days += [] if found.is_reference else [read_calendar(store, name, definition, found)]
            elif definition:
                days.append(definition.to_calendar(name))
        except DatatransError as error:
            definitions.problems.add(("calendars", name, "query"), str(error))
    return days


def _save_calendars(
    store: Store, db: Db, definitions: Definitions, days: list[Calendar], at: float
) -> list[Applied]:
    applied = []
    for calendar, definition in zip(days, filter(None, definitions.calendars.values()), strict=True):
        old = save_calendar(store, db, calendar, definition, at)
        change = Change.CREATED if old is None else Change.UNCHANGED if old == calendar else Change.CHANGED
        warning = calendar.warn_of_end(Dating().find_day(at))
        applied.append(
            Applied("calendar", calendar.name, change, str(calendar), (warning,) if warning else ())
        )
    return applied


def _check_calendars(db: Db, definitions: Definitions, find_job: Callable[[str], Job | None]) -> None:
    known = cache(lambda: [*calendars.list_calendar_names(db), *definitions.calendars])
    named: list[tuple[Location, str | None]] = [
        (("jobs", job.name), job.calendar) for job in definitions.jobs.values() if job
    ]
    named += (
        (definitions.locations[key], schedule.calendar) for key, schedule in definitions.schedules.items()
    )
    for location, name in named:
        if name and name.upper() not in map(str.upper, known()):
            definitions.problems.add((*location, "calendar"), calendars.describe_absence(name, known()))
    needy = {
        key for key, job in definitions.jobs.items() if job and job.date.needs_calendar and not job.calendar
    }
    advice = "date: previous_open_day, which needs a calendar. Give the job or the schedule one."
    for key, schedule in definitions.schedules.items():
        job = find_job(schedule.job) if schedule.job and not schedule.calendar else None
        if job and job.date.needs_calendar and not job.calendar:
            definitions.problems.add((*definitions.locations[key], "job"), f"Its job has {advice}")
    for record in (record for key in needy for record in schedules.list_schedules_of(db, key)):
        if not (record.calendar or record.key in definitions.locations):
            definitions.problems.add(
                ("jobs", record.job or ""), f"Schedule {record.name} starts it, and it has {advice}"
            )


def _warn_of_scope(job: Job) -> tuple[str, ...]:
    """Only the source knows whether a name is a view's, so the refusal has to wait for the run."""
    return tuple(
        f"schemas takes in {table} already. Unless that is a view, each run will be refused as ambiguous."
        for table in job.tables
        if any(schema.matches(table.owner.text) or table.owner.matches(schema.text) for schema in job.schemas)
    )


def _is_same(old: Job, job: Job) -> bool:
    return old.model_dump(mode="json") == job.model_dump(mode="json")


def _list_logic(job: Job) -> dict[str, object]:
    """A new password or alert, or a default that is now written out, is not new logic."""
    return {
        **job.model_dump(mode="json"),
        **job.to_public(),
        **{role: connection.url for role, connection in job.connections.items()},
        **dict.fromkeys(("jobname", "notify", "notify_on", "deadline", "priority")),
    }


def _check_instants(definitions: Definitions, at: float) -> None:
    @cache
    def find_problem(trigger: Trigger) -> str | None:
        try:
            check_instants(trigger, at)
        except UsageError as error:
            return str(error)
        return None

    for key, schedule in definitions.schedules.items():
        if fault := find_problem(schedule.trigger):
            definitions.problems.add((*definitions.locations[key], "trigger"), fault)


def _check_jobs_exist(db: Db, definitions: Definitions, find_job: Callable[[str], Job | None]) -> None:
    known = cache(lambda: [*jobs.list_job_names(db), *(job.name for job in definitions.jobs.values() if job)])
    describe = cache(lambda name: jobs.describe_absence(name, known()))
    for key, name in definitions.job_of.items():
        if name.upper() not in definitions.jobs and find_job(name) is None:
            definitions.problems.add((*definitions.locations[key], "job"), describe(name))


def _check_cycles(db: Db, definitions: Definitions, find_job: Callable[[str], Job | None]) -> None:
    given = definitions.schedules
    stored = _list_downstream(db, definitions, find_job)
    if cycle := cycles.find_cycle([*given.values(), *stored], find_job):
        location = next(
            (definitions.locations[name.upper()] for name in cycle if name.upper() in given), None
        )
        definitions.problems.add(
            (*location, "trigger") if location else ("jobs",),
            f"This cycle of schedules would repeat for ever, driven by events alone: {' -> '.join(cycle)}. "
            "Put a time under `and` in one of its triggers.",
        )


def _list_downstream(
    db: Db, definitions: Definitions, find_job: Callable[[str], Job | None]
) -> list[Schedule]:
    """The stored schedules that the new definitions could set off by events alone. A new cycle is among them."""
    found: list[Schedule] = []
    seen, asked = set(definitions.schedules), set[Topic]()
    topics = {topic for job in definitions.jobs.values() if job for topic in cycles.list_tables(job)}
    sources = list(definitions.schedules.values())
    while sources or topics:
        for schedule in filter(cycles.needs_no_time, sources):
            topics.update(cycles.list_emitted(schedule, find_job))
        sources, topics = [], topics - asked
        for record in schedules.list_listeners(db, topics):
            if record.key not in seen:
                seen.add(record.key)
                # A damaged schedule starts nothing, and must not keep others from being stored.
                with suppress(UsageError):
                    sources.append(record.read_schedule())
        asked |= topics
        found, topics = found + sources, set()
    return found


def _list_warnings(
    db: Db, given: list[Schedule], find_job: Callable[[str], Job | None]
) -> dict[str, list[str]]:
    """What is allowed, but more likely a mistake."""
    known = {
        "job": cache(lambda: {name.upper(): name for name in jobs.list_job_names(db)}),
        "schedule": cache(lambda: {name.upper(): name for name in schedules.list_schedule_names(db)}),
    }
    warnings_by_name: dict[str, list[str]] = defaultdict(list)
    for schedule in given:
        for topic in sorted(list_topics(schedule.trigger)):
            if topic.type in (*OF_TABLES, EventType.MEDIA_SET_UPDATED):
                continue
            noun = "schedule" if topic.type in cycles.OF_SCHEDULES else "job"
            names = known[noun]()
            if topic.subject not in names and not (
                topic.is_wildcard and any(matches_wildcards(topic.subject, name) for name in names)
            ):
                hint = (
                    did_you_mean(topic.subject, names.values()) if len(warnings_by_name) < _MAX_HINTS else ""
                )
                warnings_by_name[schedule.name].append(
                    f"It waits for {topic}, but no such {noun} is stored.{hint}"
                )
        if (
            schedule.calendar
            and not list_topics(schedule.trigger)
            and not schedules.find_schedule(db, schedule.name).may_fire
        ):
            warnings_by_name[schedule.name].append("All its times are on closed days, so it never fires.")
        if schedule.job and (job := find_job(schedule.job)) and cycles.may_start_itself(schedule, job):
            warnings_by_name[schedule.name].append(
                "Its own job may copy the tables that it waits for, and start it again."
            )
    return warnings_by_name
