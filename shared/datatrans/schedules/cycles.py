"""Finds schedules that would start each other for ever, by events alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from datatrans.actions import ACTIONS, Recovery
from datatrans.job import Job
from datatrans.model.events import EventType, Topic
from datatrans.model.names import Identifier
from datatrans.schedules.schedule import Schedule
from datatrans.triggers.timetable import is_met
from datatrans.triggers.trigger import list_topics

OF_SCHEDULES = (EventType.SCHEDULE_SUCCEEDED, EventType.SCHEDULE_FAILED)
_OF_JOBS = (EventType.JOB_SUCCEEDED, EventType.JOB_FAILED, EventType.DATA_UPDATED)


def find_cycle(schedules: Iterable[Schedule], find_job: Callable[[str], Job | None]) -> list[str]:
    """The names along one cycle, each starting the next, or nothing.

    A cycle that needs a time or an outside event on each round stops by itself, and does not count.
    """
    left = {s.name: s for s in schedules if needs_no_time(s)}
    emitted = {name: set(list_emitted(s, find_job)) for name, s in left.items()}
    wildcards = {topic for s in left.values() for topic in list_topics(s.trigger) if topic.is_wildcard}
    for topics in emitted.values():
        topics |= {wildcard for wildcard in wildcards if any(map(wildcard.matches, topics))}
    sources: dict[Topic, set[str]] = {}
    listeners = defaultdict(list)
    for name, schedule in left.items():
        for topic in emitted[name]:
            sources.setdefault(topic, set()).add(name)
        for topic in list_topics(schedule.trigger):
            listeners[topic].append(name)
    to_check = list(left)
    while to_check:
        name = to_check.pop()
        if name in left and not is_met(left[name].trigger, sources):
            del left[name]
            for topic in emitted[name]:
                sources[topic].remove(name)
                if not sources[topic]:
                    del sources[topic]
                    to_check += listeners[topic]
    if not left:
        return []
    # Each one that is left is started by another that is left, so going backwards must come round.
    path: dict[str, int] = {}
    name = min(left)
    while name not in path:
        path[name] = len(path)
        name = min(source for topic in list_topics(left[name].trigger) for source in sources.get(topic, ()))
    return [name, *reversed(list(path)[path[name] :])]


def may_start_itself(schedule: Schedule, job: Job) -> bool:
    """Whether tables that its job's wildcards or schemas may take in are enough to fire it."""
    if not _always_copies(job):
        return False
    owners = [_remap(job, owner) for owner in job.schemas]
    patterns = [(owner, Identifier("*")) for owner in owners] + [
        (_remap(job, t.owner), t.table) for t in job.tables
    ]

    def is_written(subject: str) -> bool:
        owner, _, table = subject.partition(".")
        return any(_may_overlap(o.text, owner) and _may_overlap(t.text, table or "*") for o, t in patterns)

    tables = (topic for topic in list_topics(schedule.trigger) if topic.type is EventType.TABLE_UPDATED)
    return is_met(schedule.trigger, {topic for topic in tables if is_written(topic.subject)})


def needs_no_time(schedule: Schedule) -> bool:
    return is_met(schedule.trigger, list_topics(schedule.trigger))


def list_emitted(schedule: Schedule, find_job: Callable[[str], Job | None]) -> Iterator[Topic]:
    yield from (Topic(kind, schedule.name.upper()) for kind in OF_SCHEDULES)
    if schedule.job and (job := find_job(schedule.job)):
        yield from (Topic(kind, job.name.upper()) for kind in _OF_JOBS)
        yield from list_tables(job)
        yield from (Topic(EventType.TABLE_FAILED, table.subject) for table in _list_named(job))


def list_tables(job: Job) -> Iterator[Topic]:
    """The updates of tables that every run of the job is sure to make."""
    return _list_named(job) if _always_copies(job) else iter(())


def _list_named(job: Job) -> Iterator[Topic]:
    for table in () if job.exclude_tables or job.remap_table or job.repository else job.tables:
        yield Topic(EventType.TABLE_UPDATED, f"{_remap(job, table.owner).text}.{table.table.text}".upper())


def _always_copies(job: Job) -> bool:
    """Whether each run writes the same tables, under names that its parameters show."""
    repeats = job.table_action and not any(
        ACTIONS[rule.value].recovery is Recovery.ROW_COUNT for rule in job.table_action
    )
    return bool(repeats) and not (job.repository or job.remap_table)


def _remap(job: Job, owner: Identifier) -> Identifier:
    return next((new[0] for old, new in job.remap_schema if old[0].text.upper() == owner.text.upper()), owner)


def _may_overlap(name: str, other: str) -> bool:
    return Identifier(name).matches(other) or Identifier(other).matches(name)
