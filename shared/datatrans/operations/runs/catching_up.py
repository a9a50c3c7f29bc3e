"""After a run has lost its snapshot, the tables that it had finished are brought up to the new one."""

from collections import defaultdict

from datatrans.actions import choose_action
from datatrans.errors import name_some
from datatrans.store import Db, Store
from datatrans.store.reports.run_reports import to_datetime
from datatrans.store.runs import run_tables, snapshots, tasks
from datatrans.store.runs.records import RunRecord

# A source whose tables are rewritten again and again would keep the run going for ever.
_MAX_LOSSES = 5
_NO_SNAPSHOT = (
    "Each table was read at its own instant, since the source's login cannot read the current SCN. "
    "Grant it SELECT on V_$DATABASE and FLASHBACK on the tables, or give snapshot=table."
)


def list_behind(store: Store, db: Db, run: RunRecord) -> set[int]:
    """The tables that were loaded in a lost snapshot, and whose action lets them be loaded again."""
    snapshot = run.read_snapshot()
    if not snapshot or snapshot.number == 1:
        return set()
    job, tables = run.read_job(store.cipher), run_tables.read_run_tables(db, run.id)
    return {
        table_id
        for table_id, _, as_of in snapshots.list_instants(db, run.id)
        if as_of < snapshot.as_of
        and choose_action(job.choose_rules(tables[table_id].placement.names).table_action).catch_up()
    }


def queue_tables_behind(store: Store, db: Db, run: RunRecord) -> bool:
    """Returns whether there were any."""
    snapshot = run.read_snapshot()
    if (
        not snapshot
        # A source that ends snapshots by itself would end the next one too.
        or snapshot.number > (2 if snapshot.caveat else 1 + _MAX_LOSSES)
        or run.stop
        or run.error
        or not (behind := list_behind(store, db, run))
    ):
        return False
    tables = (table for table in run_tables.list_run_tables(db, run.id) if table.id in behind)
    tasks.queue_transfers(db, run.id, map(tasks.NewTransfer, tables))
    return True


def describe_instants(db: Db, run: RunRecord) -> str | None:
    """Which tables are from which instant, if that is not the same for all."""
    if not (snapshot := run.read_snapshot()):
        return None
    if snapshot.name is None:
        return snapshot.caveat or _NO_SNAPSHOT
    by_instant = defaultdict(list)
    for _, label, as_of in snapshots.list_instants(db, run.id) if snapshot.number > 1 else ():
        by_instant[as_of].append(label)
    if len(by_instant) < 2:
        return None
    parts = (
        f"{name_some(sorted(labels))} as of {to_datetime(at):%Y-%m-%d %H:%M:%S} UTC"
        for at, labels in sorted(by_instant.items())
    )
    return f"The source's snapshot was lost, so the tables are from {len(by_instant)} instants: {'; '.join(parts)}."


def advise_on_losses(run: RunRecord) -> str:
    """For a run that has given up catching up."""
    snapshot = run.read_snapshot()
    advice = "Run the job again when the source is quieter, or give snapshot=table to read each table at its own instant."
    return (snapshot and snapshot.caveat) or advice
