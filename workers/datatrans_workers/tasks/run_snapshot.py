"""Takes a run's snapshot, and holds it in a thread of this process. That needs no slot, and keeps no worker busy."""

import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

from datatrans.databases.protocol import HeldSnapshot, Source
from datatrans.errors import (
    ConnectionLimitError,
    DatatransError,
    NoSlotError,
    SnapshotLostError,
    StoreUnavailableError,
)
from datatrans.model.connections import Connection
from datatrans.model.snapshot import Snapshot
from datatrans.operations.runs import catching_up
from datatrans.store import Db, Store
from datatrans.store.admission import snapshot_queue
from datatrans.store.admission.occupancy import Occupancy
from datatrans.store.runs import outages, runs, snapshots, tasks
from datatrans.store.runs.outages import Observer
from datatrans.store.runs.records import RunRecord
from datatrans_workers.tasks.fault_policy import SnapshotQueuedError
from datatrans_workers.tasks.lease import Lease

_HOLDER = "snapshot"
_FIRST_PAUSE, _MAX_PAUSE = 0.05, 1


def queue_for_snapshot(lease: Lease, source: Source, connection: Connection) -> None:
    """Raises SnapshotQueuedError unless it is the run's turn. It keeps that turn for any later snapshot."""
    run_id, server_limit = lease.attempt.run_id, source.read_snapshot_limit()
    if server_limit is None:
        return

    def join(db: Db) -> bool:
        runs.lock_run(db, run_id)
        limit = urgent_limit = server_limit
        if connection.gate and connection.name:
            limit, urgent_limit = Occupancy(db).limit_snapshots(connection.name.upper(), server_limit)
        if snapshot_queue.join_queue(db, run_id, connection.key, limit, urgent_limit):
            return True
        holders = "1 run holds" if limit == 1 else f"{limit} runs hold"
        notice = (
            f"The run waits for its turn: at most {holders} a snapshot of the source {connection} at once. "
            "A job with snapshot=table needs none."
        )
        snapshot_queue.set_notice(db, run_id, notice)
        outages.end_outage(db, run_id, Observer.WORKER)
        return False

    if not lease.write(join):
        raise SnapshotQueuedError


def take_snapshot(
    lease: Lease, source: Source, lost: Snapshot | None, loss: SnapshotLostError | None = None
) -> Snapshot:
    """Returns the run's snapshot, which is a new one unless another worker has replaced the `lost` one already."""
    run_id = lease.attempt.run_id
    if (current := lease.read(lambda db: runs.get_run(db, run_id)).read_snapshot()) and current != lost:
        return current
    held = None
    try:
        held = source.take_snapshot()
        source.check_spare_connection()
        new, cause = held.snapshot, str(loss or "").rstrip(".")
        if loss and loss.caveat:
            new = replace(new, caveat=loss.caveat)
        current = lease.write_under_locks(lambda db: snapshots.replace_snapshot(db, run_id, lost, new, cause))
    except BaseException as error:
        if held:
            held.close()
        if isinstance(error, ConnectionLimitError) and not isinstance(error, NoSlotError):
            raise error.reword(f"{error} With snapshot=table the run needs one connection fewer.") from None
        raise
    threading.Thread(target=_hold, args=[lease.store, run_id, held], name=_HOLDER, daemon=True).start()
    return current


def is_holding_snapshot() -> bool:
    return any(thread.name == _HOLDER for thread in threading.enumerate())


def _hold(store: Store, run_id: int, held: HeldSnapshot) -> None:
    """While it is held, the source cannot vacuum what it sees. So it goes as soon as the run has no use for it."""
    with suppress(DatatransError):
        with closing(held):
            pause = _FIRST_PAUSE
            while True:
                with suppress(StoreUnavailableError), store.read() as db:
                    run = runs.get_run(db, run_id)
                    current = run.read_snapshot()
                    if current is None or current.name != held.snapshot.name:
                        return
                    if not _needs_snapshot(store, db, run):
                        break
                time.sleep(pause)
                # The next run gets its turn when this one ends, so short runs must not pile their snapshots up.
                pause = min(pause * 1.05, _MAX_PAUSE, store.settings.lease / 4)
                held.keep_alive()
        with store.write() as db:
            snapshot_queue.leave_queue(db, run_id)


def _needs_snapshot(store: Store, db: Db, run: RunRecord) -> bool:
    """Foreign keys, sequences and `final_sql` need none."""
    if run.state.has_ended:
        return False
    return (
        not run.prepared
        or tasks.has_transfers_to_come(db, run.id)
        or bool(catching_up.list_behind(store, db, run))
    )
