"""Table locks, which are also how a successor knows that an earlier attempt's transaction is over."""

import logging
import math
import random
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from datatrans.databases.oracle.catalog.constraints import list_foreign_keys
from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.ddl.foreign_keys import is_within_run
from datatrans.databases.oracle.session import Session, find_refusal, qualify
from datatrans.databases.protocol import Progress
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError, PeerBusyError, name_some
from datatrans.model.names import TableName
from datatrans.parsing.durations import format_duration

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
# New writers queue behind a waiting load, so it does not stay in the queue for long.
QUEUE_SECONDS = 3
_MAX_PAUSE = 10
EXCLUSIVE, SHARED = "EXCLUSIVE", "ROW SHARE"
_HOLDERS = """
SELECT s.sid, s.serial#, s.inst_id, s.username FROM gv$locked_object l
JOIN gv$session s ON s.inst_id = l.inst_id AND s.sid = l.session_id WHERE l.object_id = :id
"""


def lock_tables(session: Session, tables: Iterable[TableName], shared: Iterable[TableName] = ()) -> None:
    """Begin a transaction that holds all of them. While waiting it holds none, so it cannot deadlock.

    The lock on the `shared` tables keeps out only their own loads.
    """
    modes = dict(sorted((dict.fromkeys(shared, SHARED) | dict.fromkeys(tables, EXCLUSIVE)).items()))
    deadline = math.inf
    while busy := next((name for name, mode in modes.items() if not _try_lock(session, name, mode)), None):
        session.rollback()
        if time.monotonic() > deadline:
            raise BusyError(f"{busy} is locked by {_describe_holders(session, busy)}")
        deadline = min(deadline, time.monotonic() + QUEUE_SECONDS)
        # Overlapping writers would never leave a gap for NOWAIT.
        with suppress(BusyError):
            if not find_refusal(partial(session.run, define_lock(busy, modes[busy], QUEUE_SECONDS))):
                continue
        time.sleep(random.uniform(0.05, 0.25))


def lock_target(session: Session, request: LoadRequest, with_neighbours: bool = False) -> None:
    """Its neighbours are the tables of the run that foreign keys tie to it."""
    try:
        lock_tables(session, [request.target], _list_neighbours(session, request) if with_neighbours else ())
    except BusyError as error:
        if _is_behind_neighbour(session, request):
            raise PeerBusyError(str(error)) from None
        raise


def _list_neighbours(session: Session, request: LoadRequest) -> set[TableName]:
    keys = list_foreign_keys(session, request.target)
    return {t for key in keys if is_within_run(request, key) for t in (key.child, key.parent)} - {
        request.target
    }


def _is_behind_neighbour(session: Session, request: LoadRequest) -> bool:
    """A load that is only queueing for its lock gives way within this wait, so two that wait do not excuse each other."""

    def is_held(table: TableName) -> bool:
        is_free = _try_lock(session, table, SHARED, QUEUE_SECONDS + 1)
        session.rollback()
        return not is_free

    peers = filter(None, map(request.scope.find_by_target, _list_neighbours(session, request)))
    loading = (peer.placement.target for peer in peers if request.rest_of_run.is_open(peer))
    return any(map(is_held, loading)) and not is_held(request.target)


def _try_lock(session: Session, table: TableName, mode: str, seconds: int = 0) -> bool:
    with suppress(BusyError):
        session.run("SAVEPOINT locking", define_lock(table, mode, seconds))
        return True
    return False


def define_lock(table: TableName, mode: str, seconds: int) -> str:
    return f"LOCK TABLE {qualify(table)} IN {mode} MODE {f'WAIT {seconds}' if seconds else 'NOWAIT'}"


def _describe_holders(session: Session, table: TableName) -> str:
    found = look_up(session, table)
    holders = session.fetch_if_allowed(_HOLDERS, id=found.id) if found else None
    sessions = (
        f"session '{sid},{serial},@{instance}' of {user}" for sid, serial, instance, user in holders or ()
    )
    return name_some(sessions) or "another session"


def keep_trying(
    session: Session, request: LoadRequest, progress: Progress, step: Callable[[], _Result]
) -> _Result:
    """Repeat a step while other sessions are in its way. Giving up the attempt would mean reading all rows again."""
    began, limit, said = time.monotonic(), request.job.outage_timeout.total_seconds(), ""
    while True:
        try:
            return step()
        except BusyError as error:
            session.rollback()
            if isinstance(error, PeerBusyError):
                began = time.monotonic()
            waited = time.monotonic() - began
            if waited > limit:
                raise DatatransError(
                    f"Gave up after {format_duration(limit)} (outage_timeout): {error}"
                ) from None
            if str(error) != said:
                log.warning("The staged rows of %s wait: %s", request.target, said := str(error))
        resume = time.monotonic() + min(waited / 4, _MAX_PAUSE) * random.uniform(1, 1.3)
        while True:
            progress.advance(0, 0)
            time.sleep(0.05)
            if time.monotonic() > resume:
                break
