"""Schedules with their history, and with how the runs in it went."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from datatrans.operations.dashboard.paging import Page, Paging
from datatrans.operations.dashboard.runs import RunSummary, summarise_runs
from datatrans.schedules.reports import FiringReport, ScheduleReport
from datatrans.store import Store
from datatrans.store.reports import firing_history, run_history
from datatrans.store.reports.firing_history import UnmetInstants


@dataclass(frozen=True)
class ScheduleHistory:
    schedule: ScheduleReport
    entries: Page[FiringReport | UnmetInstants]
    runs: dict[int, RunSummary]
    """The runs of those firings by id, unless they have been pruned."""


def read_histories(
    store: Store, schedules: Sequence[ScheduleReport], paging: Paging, before: datetime | None = None
) -> list[ScheduleHistory]:
    until, age = before.timestamp() if before else None, store.settings.history
    with store.read() as db:
        pasts = [
            firing_history.read_history(db, schedule.name, paging.size, paging.offset, until, age)
            for schedule in schedules
        ]
        run_ids = {
            entry.run_id
            for past in pasts
            for entry in past.entries
            if isinstance(entry, FiringReport) and entry.run_id
        }
        runs = {each.run.id: each for each in summarise_runs(store, db, run_history.read_runs(db, run_ids))}
    return [
        ScheduleHistory(schedule, paging.wrap(past.entries, past.firings), runs)
        for schedule, past in zip(schedules, pasts, strict=True)
    ]
