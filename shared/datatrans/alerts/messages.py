"""Turns what has happened to a run's tables into one message for each receiver."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from datatrans.errors import UsageError, name_some
from datatrans.job import AlertKind, Job
from datatrans.monitoring.logs import escape_controls
from datatrans.store import Db, Store
from datatrans.store.alerts import outbox
from datatrans.store.alerts.outbox import Group
from datatrans.store.alerts.troubles import WHOLE_JOB
from datatrans.store.processes import take_turn
from datatrans.store.runs import runs
from datatrans.store.schedules import jobs

# In leases: how long a failure waits for others. The default gives 30 s.
_QUIET = 2.5
_MAX_CAUSES, _MAX_NAMES, _MAX_TEXT = 20, 50, 600
_VERBS = {
    AlertKind.FAILURE: "failed",
    AlertKind.LATE: "late",
    AlertKind.RECOVERY: "recovered",
    AlertKind.SUCCESS: "succeeded",
}


def compose_due_messages(store: Store) -> None:
    quiet = _QUIET * store.settings.lease
    with store.read() as db:
        if not outbox.list_due_groups(db, quiet):
            return
    with store.write() as db:
        take_turn(db)
        for group in outbox.list_due_groups(db, quiet):
            texts, job = outbox.take_items(db, group), _find_job(store, db, group)
            if job and job.notify and group.kind in job.notify_on:
                outbox.add_deliveries(
                    db, group, [*map(store.cipher.encrypt, job.notify)], *write_message(group, texts)
                )


def _find_job(store: Store, db: Db, group: Group) -> Job | None:
    with suppress(UsageError):
        if group.run_id is not None:
            return runs.get_run(db, group.run_id).read_job(store.cipher)
    return jobs.find_job(db, group.job, store.cipher)


def write_message(group: Group, texts: Mapping[str, str]) -> tuple[str, str]:
    """Returns its title and its body. Tables with the same cause share a line."""
    kind, tables = AlertKind(group.kind), sorted(label for label in texts if label != WHOLE_JOB)
    subject = f"{group.job}: {name_some(tables, 3)}" if tables else group.job
    by_text = defaultdict(list)
    for table in tables:
        by_text[texts[table]].append(table)
    causes = [f"{name_some(names, _MAX_NAMES)}: {text[:_MAX_TEXT]}" for text, names in by_text.items()]
    others = [name for names in list(by_text.values())[_MAX_CAUSES:] for name in names]
    lines = [
        f"Job {group.job}, " + (f"run {group.run_id}." if group.run_id else "no run."),
        *([texts[WHOLE_JOB]] if WHOLE_JOB in texts else []),
        *causes[:_MAX_CAUSES],
        *([f"Also: {name_some(others, _MAX_NAMES)}."] if others else []),
        *_list_next_steps(kind, group.run_id, bool(tables)),
    ]
    title, *lines = (
        " ".join(escape_controls(line).splitlines())
        for line in (f"datatrans: {subject} {_VERBS[kind]}", *lines)
    )
    return title, "\n".join(lines)


def _list_next_steps(kind: AlertKind, run_id: int | None, names_tables: bool) -> list[str]:
    if kind is AlertKind.FAILURE and names_tables:
        return [
            f"Next: fix the cause, then run `datatrans retry {run_id}`. `datatrans status {run_id}` shows every table."
        ]
    return (
        [f"Next: see `datatrans status {run_id}`."]
        if run_id and kind in (AlertKind.FAILURE, AlertKind.LATE)
        else []
    )
