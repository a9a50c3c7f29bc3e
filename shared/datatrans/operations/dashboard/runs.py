"""Runs as an operator looks at them: beside the usual, and with what has become of their failures."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from datatrans.model.states import RunState, TaskState
from datatrans.operations.dashboard.paging import Page, Paging
from datatrans.operations.dashboard.search import contains_words
from datatrans.operations.runs.notices import add_notice, add_outlook, find_stall
from datatrans.results import GROUP_HELD_BACK, RunProgress, RunResult, TransferResult
from datatrans.store import Db, Store
from datatrans.store.reports import (
    run_history,
    run_reports,
    run_table_reports,
    table_states,
)
from datatrans.store.reports.outlooks import Outlook, read_outlooks
from datatrans.store.reports.progress import measure_progress
from datatrans.store.reports.run_history import RunFilter
from datatrans.store.reports.table_states import TableStatus
from datatrans.store.runs import gathering, runs
from datatrans.store.runs.records import RunRecord
from datatrans.store.tables.misses import Miss, list_of_runs

RunTableStatus = run_table_reports.RunTableStatus
_MAX_FAILURES = 3
_BY_URGENCY = [
    *(TaskState.UNKNOWN, TaskState.FAILED, TaskState.RUNNING, TaskState.SENT, TaskState.QUEUED),
    *(TaskState.WITHDRAWN, TaskState.COMPLETED, TaskState.SKIPPED),
]


@dataclass(frozen=True)
class RunSummary:
    run: RunResult
    usual_seconds: float | None
    """The median duration of the job's last successes before this run."""
    is_stalled: bool
    """The run is live, but its command, every scheduler, every worker or the broker is gone."""
    is_stopping: bool
    is_empty: bool
    """The run succeeded without any table having been ready."""
    is_fixed: bool
    """The tables that the run did not load have all been loaded since."""
    is_in_outage: bool
    retry_of: int | None

    @property
    def is_slow(self) -> bool:
        return run_history.is_slow(self.run.seconds, self.usual_seconds)

    @property
    def is_troubled(self) -> bool:
        return self.run.next_step is not None


@dataclass(frozen=True)
class RunCard(RunSummary):
    progress: RunProgress
    failures: list[TransferResult]
    """The first few that have not been fixed."""
    unfixed_tables: int
    """The tables that it did not load, and that no later run has."""
    late_tables: int


@dataclass(frozen=True)
class RunTable(RunTableStatus):
    miss: Miss | None
    """If the run has not loaded it, what has become of that."""
    status: TableStatus | None
    """The target table's state now, if that needs attention."""

    @property
    def fixed_by(self) -> int | None:
        return self.miss.fixed_by if self.miss else None


@dataclass(frozen=True)
class GroupProgress:
    staged: int
    is_published: bool
    held_by: list[RunTable]
    """The tables whose failure has kept the group from being published."""


@dataclass(frozen=True)
class RunDetail:
    card: RunCard
    tables: list[RunTable]
    """The tables that have a transfer and match the search, the most urgent first."""
    waiting: list[RunTable]
    """Those that wait for READY."""
    transfers: list[TransferResult]
    """Each table's present transfer, and the latest of earlier rounds."""
    group: GroupProgress | None
    migrations: list[RunTable]
    """The tables whose load has followed the source's definition."""


@dataclass(frozen=True)
class RunSearch:
    find: str = ""
    state: RunState | None = None
    before: datetime | None = None

    def to_filter(self, names: list[str] | None) -> RunFilter:
        number = re.fullmatch(r"(?i)(?:run\s*|#)?([0-9]{1,18})", self.find.strip())
        return RunFilter(
            names,
            self.state,
            self.before.timestamp() if self.before else None,
            int(number[1]) if number else None,
        )


def summarise_runs(store: Store, db: Db, records: Sequence[RunRecord]) -> list[RunSummary]:
    return _summarise(store, db, records, read_outlooks(db, records))


def _summarise(
    store: Store, db: Db, records: Sequence[RunRecord], outlooks: dict[int, Outlook]
) -> list[RunSummary]:
    empty = run_history.find_empty_runs(db, [run.id for run in records])
    return [
        RunSummary(
            add_outlook(run_reports.summarise_run(add_notice(store, db, run)), outlooks[run.id]),
            run_history.find_usual_seconds(db, run),
            is_stalled=find_stall(store, db, run) is not None,
            is_stopping=run.stop is not None and not run.state.has_ended,
            is_empty=run.id in empty,
            is_fixed=outlooks[run.id].is_fixed,
            is_in_outage=bool(run.outage),
            retry_of=run.retry_of,
        )
        for run in records
    ]


def make_cards(store: Store, db: Db, records: Sequence[RunRecord]) -> list[RunCard]:
    measured, outlooks, cards = measure_progress(db, records), read_outlooks(db, records), []
    late = table_states.count_late_tables(db, {record.id for record in records})
    for record, summary in zip(records, _summarise(store, db, records, outlooks), strict=True):
        missed = [
            miss for miss in outlooks[record.id].misses if record.id not in (miss.fixed_by, miss.retried_in)
        ]
        unfixed = [miss.label for miss in missed if not miss.fixed_by]
        progress = replace(measured[record.id], fixed=len(missed) - len(unfixed))
        if summary.is_stalled or record.outage:
            progress = replace(progress, seconds_left=None)
        elif progress.seconds_left is not None:
            progress = _bound_estimate(progress, run_reports.list_begun_transfers(db, record.id))
        failures = run_table_reports.list_failures(db, record.id, unfixed[:_MAX_FAILURES]) if unfixed else []
        cards.append(
            RunCard(
                **vars(summary),
                progress=progress,
                failures=failures,
                unfixed_tables=len(unfixed),
                late_tables=late[record.id],
            )
        )
    return cards


def _bound_estimate(progress: RunProgress, transfers: Iterable[TransferResult]) -> RunProgress:
    """A run takes at least as long as any of its tables."""
    if progress.seconds_left is None:
        return progress
    longest = max((transfer.seconds_left or 0 for transfer in transfers), default=0)
    return replace(progress, seconds_left=max(progress.seconds_left, longest))


def search_runs(store: Store, search: RunSearch, paging: Paging) -> Page[RunCard]:
    with store.read() as db:
        names = None
        if search.find.strip():
            names = [name for name in run_history.list_run_names(db) if contains_words(search.find, name)]
        return read_page(store, db, search.to_filter(names), paging)


def read_page(store: Store, db: Db, wanted: RunFilter, paging: Paging) -> Page[RunCard]:
    records = run_history.list_runs(db, wanted, paging.size, paging.offset)
    return paging.wrap(make_cards(store, db, records), run_history.count_runs(db, wanted))


def read_run(store: Store, run_id: int) -> tuple[RunResult, RunProgress]:
    """The run as `datatrans status` reports it, and its progress."""
    with store.read() as db:
        record = runs.get_run(db, run_id)
        result = add_outlook(
            run_reports.report_run(db, add_notice(store, db, record)), read_outlooks(db, [record])[run_id]
        )
        return result, _bound_estimate(make_cards(store, db, [record])[0].progress, result.transfers)


def read_run_detail(store: Store, run_id: int, find: str) -> RunDetail:
    with store.read() as db:
        record = runs.get_run(db, run_id)
        (card,), tables = make_cards(store, db, [record]), _list_tables(db, record)
        transfers = {
            transfer.id: transfer for transfer in run_table_reports.list_recent_transfers(db, run_id)
        }
        group = _measure_group(db, record, tables) if record.is_group else None
    transfers.update((table.transfer.id, table.transfer) for table in tables if table.transfer)
    found = sorted((table for table in tables if contains_words(find, table.table)), key=_rank)
    return RunDetail(
        replace(card, progress=_bound_estimate(card.progress, transfers.values())),
        [table for table in found if table.transfer],
        [table for table in found if not table.transfer],
        list(transfers.values()),
        group,
        [t for t in found if t.transfer and t.transfer.state is TaskState.COMPLETED and t.transfer.message],
    )


def _list_tables(db: Db, run: RunRecord) -> list[RunTable]:
    missed = {miss.table_id: miss for miss in list_of_runs(db, [run.id]) if miss.fixed_by != run.id}
    troubled = {table.id: table for table in table_states.list_troubled_tables(db)}
    return [
        RunTable(
            **vars(table), miss=missed.get(table.table_id or 0), status=troubled.get(table.table_id or 0)
        )
        for table in run_table_reports.list_present(db, run)
    ]


def _measure_group(db: Db, run: RunRecord, tables: list[RunTable]) -> GroupProgress:
    states = {table.transfer and table.transfer.state for table in tables}
    failed = [table for table in tables if table.transfer and table.transfer.state is TaskState.FAILED]
    blamed = [
        table
        for table in failed
        if table.transfer and not (table.transfer.message or "").startswith(GROUP_HELD_BACK)
    ]
    return GroupProgress(
        gathering.count_staged(db, run.id),
        bool(states) and states <= {TaskState.COMPLETED, TaskState.SKIPPED},
        blamed,
    )


def _rank(table: RunTable) -> tuple[int, bool, float, str]:
    """A running table keeps its place, since all running ones grow older together."""
    if table.transfer is None:
        return 0, not (table.notice or table.status), 0, table.table
    return _BY_URGENCY.index(table.transfer.state), bool(table.fixed_by), -table.transfer.seconds, table.table
