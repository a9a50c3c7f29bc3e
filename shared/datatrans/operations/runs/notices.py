"""Why a live run is not moving, and what has become of one that left work undone."""

from dataclasses import replace

from datatrans.operations.runs.orphans import is_orphan
from datatrans.results import RunResult
from datatrans.store import Db, Store
from datatrans.store.reports import stalls, waits
from datatrans.store.reports.outlooks import Outlook
from datatrans.store.reports.stalls import Stall
from datatrans.store.runs.records import RunRecord


def find_stall(store: Store, db: Db, run: RunRecord) -> Stall | None:
    """On its own machine, a killed command shows at once."""
    return stalls.describe_killed(run) if is_orphan(store, db, run) else stalls.find_stall(db, run)


def add_notice(store: Store, db: Db, run: RunRecord) -> RunRecord:
    """The run as people should see it."""
    stall = find_stall(store, db, run)
    return replace(run, notice=str(stall)) if stall else add_wait(db, run)


def add_wait(db: Db, run: RunRecord, patience: float = 0) -> RunRecord:
    notice = None if run.outage else waits.explain_run(db, run, patience)
    return replace(run, notice=notice) if notice else run


def add_outlook(result: RunResult, outlook: Outlook) -> RunResult:
    return replace(result, sequel=outlook.describe_sequel(result.id), next_step=outlook.step)
