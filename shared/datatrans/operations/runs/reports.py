"""Reading runs."""

import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from datatrans.errors import StoreUnavailableError
from datatrans.operations.runs.notices import add_notice, add_outlook, add_wait
from datatrans.results import RunResult, TransferResult, WaitingTable
from datatrans.store import Store, processes
from datatrans.store.processes import Role
from datatrans.store.reports import run_reports
from datatrans.store.reports.outlooks import read_outlooks
from datatrans.store.runs import records, runs

RunRecord = records.RunRecord
# Runs that take turns wait for a slot all the time. Whoever follows one hears only of waits that last so many seconds.
_PATIENCE = 3


@dataclass(frozen=True)
class RunUpdate:
    """What has happened in a run lately, for someone who follows it."""

    tables: int
    begun: list[TransferResult]
    """The transfers that run now, or wait for another attempt."""
    ended: list[TransferResult]
    notices: list[WaitingTable]
    missing_roles: list[Role]
    summary: RunResult


def find_run(store: Store, id_or_name: int | str) -> RunRecord:
    """A run by its id, or the latest run of a job."""
    with store.read() as db:
        return runs.find_run(db, id_or_name)


def get_run(store: Store, run_id: int) -> RunRecord:
    with store.read() as db:
        return runs.get_run(db, run_id)


def report_run(store: Store, run_id: int) -> RunResult:
    with store.read() as db:
        run = runs.get_run(db, run_id)
        return add_outlook(
            run_reports.report_run(db, add_notice(store, db, run)), read_outlooks(db, [run])[run_id]
        )


def list_runs(store: Store, limit: int) -> list[RunResult]:
    """The live runs and then the latest, without their tables."""
    with store.read() as db:
        outlooks = read_outlooks(db, records := run_reports.list_recent_runs(db, limit))
        return [
            add_outlook(run_reports.summarise_run(add_notice(store, db, run)), outlooks[run.id])
            for run in records
        ]


def read_update(store: Store, run: RunRecord, since: float, known: Container[object]) -> RunUpdate:
    """The ended transfers are those from `since` on whose ids are not `known`."""
    with store.read() as db:
        return RunUpdate(
            run_reports.count_tables_to_copy(db, run.id),
            run_reports.list_begun_transfers(db, run.id),
            run_reports.list_ended_transfers(db, run.id, since, known),
            run_reports.list_notices(db, run.id),
            processes.find_missing_roles(db) if run.owner is None else [],
            run_reports.summarise_run(add_wait(db, run, _PATIENCE) if run.connections else run),
        )


def wait_for_end(store: Store, run_id: int, timeout: float | None) -> bool:
    """Returns whether the run has ended in time. Outages of the store are waited out."""
    start = time.monotonic()
    while True:
        with suppress(StoreUnavailableError):
            if get_run(store, run_id).state.has_ended:
                return True
        waited = time.monotonic() - start
        if timeout is not None and waited >= timeout:
            return False
        time.sleep(0.05 if waited < 10 else 0.25)


def list_missing_roles(store: Store) -> list[Role]:
    """What schedules and submitted runs need, and no live process does."""
    with store.read() as db:
        return processes.find_missing_roles(db)
