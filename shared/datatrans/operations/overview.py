"""The whole installation at a glance: its latest runs, next firings and processes."""

from dataclasses import dataclass

from datatrans.model.states import RunState
from datatrans.operations.orphans import flag_orphan
from datatrans.results import RunProgress, RunResult, TransferResult
from datatrans.schedules.reports import UpcomingFiring
from datatrans.store import Db, Store, processes
from datatrans.store.processes import ProcessStatus, Role
from datatrans.store.reports import run_reports, schedule_reports
from datatrans.store.reports.progress import measure_progress

_MAX_RUNS, _MAX_FAILURES, _MAX_FIRINGS = 40, 3, 8


@dataclass(frozen=True)
class RunCard:
    run: RunResult
    progress: RunProgress
    failures: list[TransferResult]

    @property
    def is_troubled(self) -> bool:
        return bool(self.failures) or self.run.state is RunState.FAILED


@dataclass(frozen=True)
class Overview:
    runs: list[RunCard]
    """Failures first, and among those and the rest, live runs first."""
    upcoming: list[UpcomingFiring]
    processes: list[ProcessStatus]
    missing: list[Role]
    """The roles that schedules or shared runs are waiting for."""


def read_overview(store: Store) -> Overview:
    with store.read() as db:
        return _read_overview(store, db)


def _read_overview(store: Store, db: Db) -> Overview:
    records = run_reports.list_recent_runs(db, _MAX_RUNS)
    progress = measure_progress(db, records)
    cards = [
        RunCard(
            run_reports.summarise_run(flag_orphan(store, db, run)),
            progress[run.id],
            run_reports.list_failed_transfers(db, run.id, _MAX_FAILURES)
            if "failed" in progress[run.id].states
            else [],
        )
        for run in records
    ]
    cards.sort(key=lambda card: (not card.is_troubled, card.run.state.has_ended, -card.run.id))
    is_needed = schedule_reports.count_schedules(db) or any(
        not (r.owner or r.state.has_ended) for r in records
    )
    return Overview(
        cards,
        schedule_reports.list_upcoming(db, _MAX_FIRINGS),
        processes.list_processes(db),
        processes.find_missing_roles(db) if is_needed else [],
    )
