"""Table locks, which are also how a successor knows that an earlier attempt's transaction is over."""

import logging
import random
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.session import Session, find_refusal, qualify
from datatrans.databases.protocol import Progress
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError, name_some
from datatrans.model.names import TableName
from datatrans.parsing.durations import format_duration

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
# New writers queue behind a waiting load, so it does not stay in the queue for long.
QUEUE_SECONDS = 3
_MAX_PAUSE = 10
_HOLDERS = """
SELECT s.sid, s.serial#, s.inst_id, s.username FROM gv$locked_object l
JOIN gv$session s ON s.inst_id = l.inst_id AND s.sid = l.session_id WHERE l.object_id = :id
"""


def lock_tables(session: Session, tables: Iterable[TableName]) -> None:
    """Begin a transaction that holds all of them. While waiting it holds none, so it cannot deadlock."""
    names, deadline = sorted(set(tables)), time.monotonic() + QUEUE_SECONDS
    while busy := next((name for name in names if not _try_lock(session, name)), None):
        session.rollback()
        if time.monotonic() > deadline:
            raise BusyError(f"{busy} is locked by {_describe_holders(session, busy)}")
        # Overlapping writers would never leave a gap for NOWAIT.
        with suppress(BusyError):
            if not find_refusal(lambda: session.run(define_lock(busy, f"WAIT {QUEUE_SECONDS}"))):
                continue
        time.sleep(random.uniform(0.05, 0.25))


def _try_lock(session: Session, table: TableName) -> bool:
    with suppress(BusyError):
        session.run("SAVEPOINT locking", define_lock(table, "NOWAIT"))
        return True
    return False


def define_lock(table: TableName, wait: str) -> str:
    return f"LOCK TABLE {qualify(table)} IN EXCLUSIVE MODE {wait}"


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
