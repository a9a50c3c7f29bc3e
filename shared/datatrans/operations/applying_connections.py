"""The part of `apply` that concerns named connections: their jobs and live runs follow them."""

from collections.abc import Iterator
from functools import partial

from datatrans.config.definitions import Definitions
from datatrans.job import Job
from datatrans.job.demands import describe_no_hours, describe_too_few
from datatrans.model.connections import Connection
from datatrans.model.events import EventType
from datatrans.model.limits import ConnectionLimits
from datatrans.operations.connections import list_users, name_users, resolve_connections
from datatrans.store import Db, Store, named_connections
from datatrans.store.admission.occupancy import Occupancy
from datatrans.store.events import record_events
from datatrans.store.runs import runs
from datatrans.store.schedules import jobs
from datatrans.store.schedules.schedules import Change


def resolve(store: Store, db: Db, definitions: Definitions, connection: Connection) -> Connection:
    """The file's own connections come first. One that has problems has been reported, and stays a name."""
    if connection.name and (key := connection.name.upper()) in definitions.connections:
        given = definitions.connections[key]
        return given[0] if given else connection
    names = [given[1].name for given in definitions.connections.values() if given]
    return named_connections.resolve(db, connection, store.cipher, also_known=names)


def resolve_jobs(store: Store, db: Db, definitions: Definitions) -> None:
    for key, job in definitions.jobs.items():
        if job and job.connection_keys:
            with definitions.problems.at("jobs", job.name):
                definitions.jobs[key] = _resolve_job(store, db, definitions, job)


def _resolve_job(store: Store, db: Db, definitions: Definitions, job: Job) -> Job:
    return job.model_copy(
        update=resolve_connections(job.connections, partial(resolve, store, db, definitions))
    )


def check_new_limits(store: Store, db: Db, definitions: Definitions, at: float, prune: bool) -> None:
    """Each limit must suffice for the file's jobs, for the stored ones that stay, and for the live runs."""
    given = [job for job in definitions.jobs.values() if job and job.connection_keys]
    keys = {*definitions.connections, *(key for job in given for key in job.connection_keys.values())}
    if not keys:
        return
    limits = named_connections.read_limits(db) | {
        key: each[1] for key, each in definitions.connections.items() if each
    }
    stored, live = list_users(store, db, keys)
    started = {name.upper() for name in definitions.job_of.values()}
    staying = [
        job
        for job in stored
        if job.name.upper() not in definitions.jobs and (not prune or job.name.upper() in started)
    ]
    users = [*given, *(_resolve_job(store, db, definitions, job) for job in staying)]
    running, occupancy = [run.read_job(store.cipher) for run in live], Occupancy(db)

    def locate(key: str, job: Job | None, setting: str) -> tuple[str, ...]:
        if key in definitions.connections:
            return "connections", limits[key].name, setting
        return "jobs", (job or next(job for job in given if key in job.connection_keys.values())).name

    for key in sorted(keys & limits.keys()):
        if problem := describe_too_few(limits[key], [*users, *running]):
            definitions.problems.add(locate(key, None, "max_connections"), problem)
        elif key in definitions.connections and 0 < (limits[key].max_connections or 0) < (
            pinned := occupancy.count_pinned(key)
        ):
            definitions.problems.add(
                locate(key, None, "max_connections"),
                f"The runs that hold snapshots now need {pinned} slots to end. Apply a lower limit after they have.",
            )
    for job in users:
        own = {key: limits[key] for key in job.connection_keys.values() if key in limits}
        if problem := describe_no_hours(own.values(), at):
            key = max(own, key=lambda key: job not in given and key in definitions.connections)
            definitions.problems.add(
                ("jobs", job.name) if job in given else locate(key, job, "hours"), problem
            )


def save_connections(
    store: Store, db: Db, definitions: Definitions
) -> Iterator[tuple[Connection, ConnectionLimits, Change, list[str]]]:
    """Yields each with what has become of it, and with warnings."""
    old_limits = named_connections.read_limits(db, definitions.connections)
    for key, given in definitions.connections.items():
        assert given is not None
        old = named_connections.find_connection(db, key, store.cipher)
        change = (
            Change.CREATED
            if not old
            else Change.UNCHANGED
            if (old, old_limits[key]) == given
            else Change.CHANGED
        )
        if change is not Change.UNCHANGED:
            named_connections.save_connection(db, *given, store.cipher)
        warnings = _pass_on(store, db, definitions, given[0], old) if old and change is Change.CHANGED else []
        yield *given, change, warnings


def _pass_on(store: Store, db: Db, definitions: Definitions, new: Connection, old: Connection) -> list[str]:
    assert new.name is not None
    stored, live = list_users(store, db, [new.name.upper()])
    for job in stored:
        if job.name.upper() not in definitions.jobs:
            jobs.redefine_job(db, _resolve_job(store, db, definitions, job), store.cipher)
            if new.key != old.key:
                record_events(db, (EventType.NEW_LOGIC, job.name))
    for run in (runs.lock_run(db, each.id) for each in live):
        job = _resolve_job(store, db, definitions, run.read_job(store.cipher))
        if not runs.give_passwords(db, run, job, store.cipher):
            runs.raise_revision(db, run.id)
    return [f"Run {run.id} is live, and stays with {old.url}." for run in live if new.key != old.key]


def prune_connections(store: Store, db: Db, definitions: Definitions) -> Iterator[str]:
    """Yields the names of those that it has deleted. One that is in use stays."""
    for key, limits in named_connections.read_limits(db).items():
        if key not in definitions.connections and not name_users(store, db, key):
            named_connections.delete_connection(db, key)
            yield limits.name
