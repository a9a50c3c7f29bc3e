"""Looking up, showing, checking and deleting named connections."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from datatrans.drivers import load_driver
from datatrans.errors import NoSlotError, UsageError, did_you_mean, name_some
from datatrans.job import Job
from datatrans.job.demands import describe_no_hours, describe_too_few
from datatrans.model.connections import Connection
from datatrans.model.limits import ConnectionLimits
from datatrans.model.slots import Purpose
from datatrans.operations.slots import holding_slots
from datatrans.parsing.problems import ParameterError
from datatrans.store import Db, Store, named_connections
from datatrans.store.admission.slot_holder import SlotHolder
from datatrans.store.processes import take_turn
from datatrans.store.refusals import record_login
from datatrans.store.reports import waits
from datatrans.store.runs import runs
from datatrans.store.runs.records import RunRecord
from datatrans.store.schedules import calendars, jobs
from datatrans.store.statements import read_clock


@dataclass(frozen=True)
class ConnectionReport:
    name: str
    url: str
    """It holds no secret."""
    password_file: str | None
    max_connections: int | None
    max_rate: str | None
    hours: str | None
    is_open: bool
    """Whether it is now within its hours."""
    slots: list[str]
    """Who has each of the slots that are in use. Without `max_connections`, sessions are not counted."""
    jobs: list[str]
    """The stored jobs that name it."""


def resolve_connections(
    connections: Mapping[str, Connection], resolve: Callable[[Connection], Connection]
) -> dict[str, Connection]:
    """Raises ParameterError for each role whose name is not known."""
    found, problems = {}, []
    for role, connection in connections.items():
        try:
            found[role] = resolve(connection)
        except UsageError as error:
            problems.append((role, str(error)))
    if problems:
        raise ParameterError(problems)
    return found


def resolve_job(store: Store, job: Job) -> Job:
    """The job with its named connections as they are stored now."""
    return job.model_copy(update=_look_up(store, job.connections)) if job.connection_keys else job


def open_for_doctor(
    store: Store, connections: Mapping[str, Connection]
) -> AbstractContextManager[dict[str, Connection]]:
    """It looks at each database through a second session."""
    return holding_slots(store, "doctor", _look_up(store, connections), further=1)


def _look_up(store: Store, connections: Mapping[str, Connection]) -> dict[str, Connection]:
    with store.read() as db:
        return resolve_connections(
            connections, lambda each: named_connections.resolve(db, each, store.cipher)
        )


def list_users(store: Store, db: Db, keys: Collection[str]) -> tuple[list[Job], list[RunRecord]]:
    """The stored jobs and the live runs that name one of these connections."""
    live = [run for run in runs.list_live_runs(db) if any(key in keys for key in run.connection_keys)]
    return jobs.list_jobs_of(db, keys, store.cipher), live


def check_limits(store: Store, db: Db, job: Job) -> None:
    """Refuse a job that its connections' limits would keep from ever working, alone or beside their other jobs."""
    limits = named_connections.read_limits(db, job.connection_keys.values()).values()
    problems = [describe_no_hours(limits, time.time())]
    if limited := [each for each in limits if each.max_connections]:
        stored, live = list_users(store, db, [each.key for each in limited])
        users = [
            job,
            *(each for each in stored if each.name != job.name),
            *(run.read_job(store.cipher) for run in live),
        ]
        problems += (describe_too_few(each, users) for each in limited)
    if any(problems):
        raise UsageError(" ".join(filter(None, problems)))


def describe_limits(store: Store, job: Job) -> list[str]:
    """What `plan` says of the job's connections. Raises UsageError where a run would be refused."""
    with store.read() as db:
        check_limits(store, db, job)
        found = named_connections.read_limits(db, job.connection_keys.values()).values()
    given = (
        (each.name, [f"{key}={value}" for key, value in each.to_public().items() if value]) for each in found
    )
    return [f"The connection {name} has {', '.join(settings)}." for name, settings in given if settings]


def list_connections(store: Store) -> list[ConnectionReport]:
    with store.read() as db:
        return _report(store, db, named_connections.read_limits(db).values())


def show_connection(store: Store, name: str) -> ConnectionReport:
    with store.read() as db:
        return _report(store, db, [_get_limits(db, name)])[0]


def check_connection(store: Store, name: str) -> float:
    """Log in from this process, at any hour. Returns the seconds that this took, or raises why it failed."""
    with store.read() as db:
        limits = _get_limits(db, name)
        connection = named_connections.find_connection(db, limits.key, store.cipher)
    assert connection is not None
    gate = SlotHolder(store, "connection check") if limits.max_connections else None
    try:
        seconds = _time_login(replace(connection, gate=gate, purpose=Purpose.CHECK), store.settings.lease)
    except NoSlotError:
        with holding_slots(store, "connection check", {"": connection}) as held:
            seconds = _time_login(held[""], store.settings.lease)
    with store.write() as db:
        record_login(db, limits.key)
    return seconds


def _time_login(connection: Connection, stall_timeout: float) -> float:
    driver, began = load_driver(connection.engine), time.monotonic()
    driver.close(driver.connect(connection, "database", stall_timeout))
    return time.monotonic() - began


def delete_connection(store: Store, name: str) -> None:
    with store.write() as db:
        take_turn(db)
        limits = _get_limits(db, name)
        if users := name_users(store, db, limits.key):
            raise UsageError(
                f"The connection {limits.name} is used by {name_some(users)}. Delete or end those first."
            )
        named_connections.delete_connection(db, limits.key)


def name_users(store: Store, db: Db, key: str) -> list[str]:
    stored, live = list_users(store, db, [key])
    queries: dict[str, Any] = {
        name: store.cipher.decrypt(query) for name, query in calendars.list_queries(db).items()
    }
    return [
        *(f"job {job.name}" for job in stored),
        *(f"run {run.id}" for run in live),
        *(
            f"calendar {name}"
            for name, query in queries.items()
            if query["connection"].get("connection_name", "").upper() == key
        ),
    ]


def _get_limits(db: Db, name: str) -> ConnectionLimits:
    known = named_connections.read_limits(db)
    if found := known.get(name.strip().upper()):
        return found
    hint = did_you_mean(name, (each.name for each in known.values()))
    raise UsageError(f"There is no stored connection {name!r}. `datatrans connection list` shows them.{hint}")


def _report(store: Store, db: Db, found: Iterable[ConnectionLimits]) -> list[ConnectionReport]:
    reports, at, holders = [], read_clock(db), waits.describe_slots(db)
    for limits in found:
        if connection := named_connections.find_connection(db, limits.key, store.cipher):
            users = [job.name for job in jobs.list_jobs_of(db, [limits.key], store.cipher)]
            reports.append(
                ConnectionReport(
                    limits.name,
                    connection.url,
                    connection.password_file,
                    **limits.to_public(),
                    is_open=not limits.is_closed(at),
                    slots=holders[limits.key],
                    jobs=users,
                )
            )
    return reports
