"""The tables that a job's source has lost, as a run or `plan` finds them. Each is reported until it is dropped or forgotten."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from datatrans.databases.job_connections import JobConnections
from datatrans.databases.lost_tables import Losses, find_losses
from datatrans.job import AlertKind, Job
from datatrans.model.definition import LostTable
from datatrans.model.run_table import Placement, RunTable
from datatrans.scope.lost import list_stale
from datatrans.store import Db
from datatrans.store.alerts import outbox
from datatrans.store.runs import histories, runs
from datatrans.store.runs.records import RunRecord
from datatrans.store.tables import targets


class LossReport(NamedTuple):
    losses: Losses
    stale: dict[LostTable, str]
    """What there is to say of those that nobody has had forgotten."""


def look_for_losses(
    read: Callable[[Callable[[Db], Any]], Any], connections: JobConnections, tables: Sequence[RunTable]
) -> LossReport:
    """`read` runs a query in the store."""
    job = connections.job
    losses = find_losses(
        job, connections.source, connections.target, connections.naming, tables, read(lambda db: histories.list_placements(db, job)),
        histories.HistoryReader(read, job, tuple),
    )  # fmt: skip
    stale = list_stale(job, losses.lost)
    copies = {table.placement.source: table.placement.target for table in tables}
    for table in stale:
        if table.successor and table.target.schema == (new := copies[table.successor]).schema:
            statements = "; ".join(connections.target.define_rename(table.target, new))
            stale[table] += f" To keep it instead, drop any new {new} and run: {statements};"
    forgotten = (
        read(lambda db: [t for t in stale if targets.is_forgotten(db, job.target.address, t)])
        if stale
        else ()
    )
    return LossReport(
        losses, {table: sentence for table, sentence in stale.items() if table not in forgotten}
    )


def record_losses(db: Db, run: RunRecord, job: Job, report: LossReport) -> None:
    if report.losses.lost:
        runs.record_lost_tables(db, run.id, report.losses.lost)
    for table, sentence in report.stale.items():
        targets.mark_lost(db, job.target.address, table, sentence)
    for table in report.losses.dropped:
        forget_copy(db, job, table)
    if run.notifies:
        texts = {str(table.source): sentence for table, sentence in report.stale.items()}
        outbox.add_items(db, run.name, run.id, AlertKind.LOST, texts)


def forget_copy(db: Db, job: Job, table: LostTable) -> None:
    """The target no longer has a table of its name."""
    histories.delete_history(db, job, Placement(table.source, table.target))
    targets.forget_copy(db, job.target.address, table)
