"""Logging in to a run's databases. A stale password is tried by one worker, not by all, or it could lock the account."""

import time
from collections.abc import Iterable

from datatrans.databases.job_connections import JobConnections
from datatrans.errors import (
    BusyError,
    DatatransError,
    NoSlotError,
    OutageError,
    PassingError,
    StoreUnavailableError,
)
from datatrans.job.fields import ROLES
from datatrans.store import Db, refusals
from datatrans.store.runs import outages
from datatrans.store.runs.outages import Observer
from datatrans.store.runs.records import RunRecord
from datatrans_workers.tasks.fault_policy import KnownOutageError
from datatrans_workers.tasks.lease import Lease


def log_in(lease: Lease, connections: JobConnections, roles: Iterable[str] = ROLES) -> None:
    """Raises OutageError. Connections that are open are taken to work."""
    missing, run_id = connections.list_unconnected(roles), lease.attempt.run_id

    def is_trusted(db: Db) -> bool:
        outage = outages.find_outage(db, run_id, Observer.WORKER)
        if outage and outage.role in missing:
            raise KnownOutageError(outage.message)
        return outages.is_login_trusted(db, run_id)

    while missing and not lease.read(is_trusted):
        if lease.write(lambda db: outages.take_login_turn(db, run_id, lease.store.settings.lease)):
            try:
                connections.connect(missing)
            except NoSlotError:
                lease.write(lambda db: outages.end_login_turn(db, run_id))
                raise
            lease.write(lambda db: outages.record_login(db, run_id))
            return
        time.sleep(0.01)
    connections.connect(missing)


def diagnose(error: Exception, connections: JobConnections) -> Exception:
    """A lost connection is an outage if a new one cannot be made. Returns the error to act on."""
    is_lost = isinstance(error, PassingError) and not isinstance(
        error, BusyError | OutageError | StoreUnavailableError
    )
    if isinstance(error, DatatransError) and is_lost and error.role:
        try:
            connections.check([error.role])
        except NoSlotError:
            pass
        except OutageError as outage:
            outage.is_at_login = False
            return outage
        except DatatransError:
            pass
    return error


def is_being_rotated(lease: Lease, run: RunRecord, error: Exception) -> bool:
    """A password file that has worked is waited for at a run's start too, unless a command has only just started it."""
    if not (isinstance(error, OutageError) and error.has_password_file):
        return False
    is_attended = run.owner is not None and run.read_at - run.created_at < lease.store.settings.lease
    key = (run.connections or {}).get(error.role, "")
    return not is_attended and lease.read(lambda db: refusals.has_worked(db, key))
