"""Polls a run's repository, and makes the run's queue agree with what is ready."""

import logging
from functools import cache
from itertools import islice

from datatrans.errors import DatatransError, NoSlotError, OutageError, name_some
from datatrans.job import Job, Until
from datatrans.model.names import TableName, TableReference
from datatrans.model.slots import Purpose
from datatrans.model.states import RunState
from datatrans.model.status_row import COMPLETED, FAILED, RUNNING
from datatrans.repository.status_table import Poll, Repository
from datatrans.store import Db, Store, named_connections
from datatrans.store.admission.slot_holder import SlotHolder
from datatrans.store.runs import outages, run_tables, runs, tasks
from datatrans.store.runs.outages import Observer
from datatrans.store.runs.records import RunRecord
from datatrans.store.runs.run_tables import RunTableRecord
from datatrans.store.runs.tasks import NewTransfer, OpenTransfer
from datatrans.store.runs.unsettled import list_unsettled
from datatrans.store.tables.resets import record_resets

log = logging.getLogger(__name__)

_MAX_UNWATCHED = 50
_SLOT_PAUSE = 0.1
_FOREIGN_RUNNING = (
    "Its row is RUNNING, but no attempt in this store accounts for it. "
    "If no other installation is copying it, set it READY again."
)


class Poller:
    def __init__(self, store: Store, run: RunRecord) -> None:
        self._store, self.revision = store, run.revision
        self._job = run.read_filled_job(store.cipher)
        with store.read() as db:
            limits = named_connections.read_limits(db, run.connection_keys)
        holder = SlotHolder(store, "a scheduler", run.id)
        job = self._job.map_connections(
            lambda each: holder.watch_over(each, limits).for_purpose(Purpose.POLL)
        )
        self._keeps_session = not (job.repository and job.repository.gate)
        self._repository = Repository(job, store.settings.lease)

    def close(self) -> None:
        self._repository.close()

    def poll(self, run: RunRecord) -> None:
        """`run` was read before the poll began, so its `read_at` is no later than the poll's snapshot."""
        job = self._job
        with self._store.write() as db:
            if not runs.take_poll(db, run, job.polling_frequency + self._store.settings.lease):
                return
        try:
            poll = self._repository.poll()
        except NoSlotError:
            with self._store.write() as db:
                runs.postpone_poll(db, run.id, _SLOT_PAUSE)
            return
        except DatatransError as error:
            self._record_failure(run, error)
            return
        finally:
            if not self._keeps_session:
                self.close()
        with self._store.write() as db:
            latest = runs.lock_run(db, run.id)
            if latest.state is RunState.RUNNING and not latest.stop and (latest.polled_at or 0) < run.read_at:
                if latest.outage:
                    outages.end_outage(db, run.id, Observer.POLL)
                _apply(db, run, job, poll)
                runs.record_poll(db, run.id, run.read_at, job.polling_frequency)

    def _record_failure(self, run: RunRecord, error: DatatransError) -> None:
        """A query that keeps failing is waited for like a server that is away, and so not for ever."""
        message = f"The poll failed and will be tried again. {error}"
        outage = (error if isinstance(error, OutageError) else OutageError()).reword(message, "repository")
        with self._store.write() as db:
            latest = runs.lock_run(db, run.id)
            if latest.state is RunState.RUNNING and latest.revision == self.revision:
                pause = outages.record_outage(db, run.id, Observer.POLL, outage, self._store.settings.lease)
                runs.postpone_poll(db, run.id, max(pause, self._job.polling_frequency))
        if run.owner is None:
            log.warning("Run %d: %s", run.id, message)


def _apply(db: Db, run: RunRecord, job: Job, poll: Poll) -> None:
    # In this order, a transfer that ends meanwhile is seen as open or as settled since the poll began.
    claimed = tasks.list_claimed_rows(db)
    open_transfers = {task.run_table_id: task for task in tasks.list_open_transfers(db, run.id)}
    new, stale = [], []
    tables = run_tables.list_run_tables(db, run.id)
    _report_unwatched(db, run, job, poll.ready - {table.key for table in tables})
    left_running = cache(
        lambda: {task.row_key: task for task in list_unsettled(db) if task.claimed and task.run_id != run.id}
    )
    awaits_group = job.is_group and any(table.key not in poll.ready for table in tables)
    for table in tables:
        task = open_transfers.get(table.id)
        if (task and task.begun) or (table.settled_at or 0) >= run.read_at:
            continue
        wanted = _choose_transfer(table, job, poll)
        seen = list(wanted.status_row) if wanted and wanted.status_row else None
        if task and not task.by_hand and (wanted is None or task.status_row != seen):
            stale.append(task.id)
        if wanted and (task is None or task.status_row != seen):
            new.append(wanted)
        if table.written_status not in (None, COMPLETED, FAILED) and table.key not in poll.ready:
            # It failed unclaimed, and has been left alone since. Its next READY is a new one.
            run_tables.forget_status(db, table.id)
        is_running = any(row.normalised == RUNNING for row in poll.rows.get(table.key, ()))
        notice = _FOREIGN_RUNNING if is_running and table.row_key not in claimed else None
        if notice and (predecessor := left_running().get(table.row_key)):
            new.append(NewTransfer(table, predecessor=predecessor))
            notice = None
        if awaits_group and wanted and not task:
            notice = "It is ready, and waits for the rest of its group."
        if notice != table.notice:
            run_tables.set_notice(db, [table.id], notice)
    if job.is_group:
        new, stale = _keep_whole(len(tables), list(open_transfers.values()), new, stale)
    tasks.unqueue(db, stale)
    tasks.queue_transfers(db, run.id, new)
    if run.until is Until.STOPPED:
        record_resets(db, run.id, {table.id for table in tables if _is_reset(table, run, poll)})


def _keep_whole(
    size: int, queued: list[OpenTransfer], new: list[NewTransfer], stale: list[int]
) -> tuple[list[NewTransfer], list[int]]:
    """A group is queued with all its tables or with none, and left alone once a worker has begun it."""
    if any(task.begun or task.by_hand for task in queued):
        return [], []
    table_ids = {
        *(task.run_table_id for task in queued if task.id not in stale),
        *(each.table.id for each in new),
    }
    return (new, stale) if len(table_ids) == size else ([], [task.id for task in queued])


def _is_reset(table: RunTableRecord, run: RunRecord, poll: Poll) -> bool:
    """Whether the status row no longer shows the result of the table's last transfer."""
    has_result = table.finished_count > 0 and (table.settled_at or 0) < run.read_at
    statuses = {row.normalised for row in poll.rows.get(table.key, ())}
    return has_result and table.key not in poll.ready and bool(statuses - {RUNNING, COMPLETED, FAILED})


def _choose_transfer(table: RunTableRecord, job: Job, poll: Poll) -> NewTransfer | None:
    """The transfer that this poll calls for, if any."""
    if table.key not in poll.ready:
        return None
    if not job.writes_status:
        return None if table.finished_count else NewTransfer(table)
    rows = poll.rows.get(table.key, [])
    if problem := poll.find_row_problem(job, table.key):
        return (
            None if table.finished_count and not table.written_status else NewTransfer(table, problem=problem)
        )
    if rows[0].normalised in (RUNNING, table.written_status):
        return None
    return NewTransfer(table, rows[0])


def _report_unwatched(db: Db, run: RunRecord, job: Job, ready: set[str]) -> None:
    """A table outside the job's scope is some other job's."""
    names = ((key, TableReference.parse(key)) for key in sorted(ready))
    in_scope = (key for key, name in names if job.has_in_scope(TableName(name.owner.text, name.table.text)))
    unwatched = list(islice(in_scope, _MAX_UNWATCHED))
    if unwatched != (run.unwatched or []):
        runs.set_unwatched(db, run.id, unwatched)
        if run.owner is None and not run.rescan and (new := set(unwatched).difference(run.unwatched or ())):
            log.warning(
                "Run %d does not watch these ready tables. Start the job again, or give it rescan=: %s",
                run.id,
                name_some(sorted(new)),
            )
