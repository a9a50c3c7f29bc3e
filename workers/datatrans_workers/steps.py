"""A run's tasks before and after its transfers: finding its tables, and completing links between them."""

from functools import partial

from datatrans.errors import BusyError, DatatransError, PassingError, UsageError
from datatrans.redaction import describe_error
from datatrans.repository import COMPLETED, FAILED, RUNNING
from datatrans.states import TaskState
from datatrans.store import Db, links, reports, runs, tasks, watched
from datatrans.store.tasks import NewTransfer
from datatrans_workers.lease import Lease
from datatrans_workers.run_site import RunSite
from datatrans_workers.scope import find_collisions


def prepare_run(lease: Lease, site: RunSite) -> None:
    """Check the job against its databases, and store the tables to watch."""
    run, repository = site.run, site.repository
    try:
        with lease.interruptible(site.interrupt):
            poll = repository.check() if repository else None
            watches, same_database = site.survey()
        if collisions := find_collisions(watches):
            raise UsageError(next(iter(collisions.values())))
    except DatatransError as error:
        site.rollback()
        # Someone who has just typed a command wants to hear at once; a schedule has nobody to tell.
        if isinstance(error, PassingError) and run.schedule and lease.attempt.faults < site.job.retries:
            lease.back_off(message=str(error))
        else:
            fail_run(lease, describe_error(error), refused=True)
        return

    def store_tables(db: Db) -> None:
        again = reports.list_unmended(db, runs.get_run(db, run.retry_of)) if run.retry_of else None
        watched.add_watched(db, run.id, watches)
        links.adopt_links(db, run.id)
        runs.update_run(db, run.id, prepared=True, same_database=same_database)
        if run.until is not None:
            return
        new = []
        for table in watched.list_watched(db, run.id):
            rows = poll.rows.get(table.key, []) if poll else []
            if again is not None and (table.key not in again or any(row.word == COMPLETED for row in rows)):
                watched.pass_over(db, table.id)
            elif not site.job.writes_status:
                new.append(NewTransfer(table))
            elif (
                poll
                and len(rows) == 1
                and rows[0].word != RUNNING
                and (rows[0].word == FAILED or table.key in poll.ready)
            ):
                new.append(NewTransfer(table, rows[0]))
            else:
                new.append(NewTransfer(table, problem="It needs one status row that is FAILED or ready."))
        tasks.queue_transfers(db, run.id, new)

    lease.finish(TaskState.COMPLETED, store_tables)


def fail_run(lease: Lease, error: str, refused: bool = False) -> None:
    """End the task, and have the scheduler end its run with this error."""
    blame = partial(runs.update_run, run_id=lease.attempt.run_id, error=error, refused=refused)
    lease.finish(TaskState.FAILED, blame, message=error)


def complete_links(lease: Lease, site: RunSite) -> None:
    store = lease.store
    for noted in store.insist(lambda db: links.list_links(db, site.run.id, due=True)):
        try:
            with lease.interruptible(site.interrupt):
                completed, error = site.target.complete_link(noted.link.detail), None
        except DatatransError as fault:
            site.rollback()
            completed, error = False, describe_error(fault)
            if isinstance(fault, BusyError):
                return lease.requeue(0.5, message=error)
            if isinstance(fault, PassingError) and lease.attempt.faults < site.job.retries:
                return lease.back_off(message=error)
        if completed:
            store.insist(partial(links.complete_link, noted=noted))
        else:
            store.insist(partial(links.put_off_link, noted=noted, error=error))
    return lease.finish(TaskState.COMPLETED)
