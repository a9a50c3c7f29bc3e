"""What the front page says."""

from dataclasses import dataclass

from datatrans.results import RunResult, TransferResult
from datatrans.scheduling.reports import UpcomingFiring
from datatrans.starting import flag_orphan
from datatrans.states import RunState
from datatrans.store import Db, Store, processes, reports, schedule_reports
from datatrans.store.processes import Presence, Role
from datatrans.store.progress import RunProgress, measure_progress

_MOST_RUNS, _MOST_FAILURES, _MOST_FIRINGS = 40, 3, 8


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
    processes: list[Presence]
    missing: list[Role]
    """The roles that schedules or shared runs are waiting for."""


def read_overview(store: Store, db: Db) -> Overview:
    records = reports.list_recent_runs(db, _MOST_RUNS)
    progress = measure_progress(db, records)
    cards = [
        RunCard(
            reports.summarise_run(flag_orphan(store, db, run)),
            progress[run.id],
            reports.list_failed_transfers(db, run.id, _MOST_FAILURES)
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
        schedule_reports.list_upcoming(db, _MOST_FIRINGS),
        processes.list_presences(db),
        processes.find_missing_roles(db) if is_needed else [],
    )
