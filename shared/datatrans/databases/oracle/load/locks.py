"""Table locks, which are also how a successor knows that an earlier attempt's transaction is over."""

import random
import time
from collections.abc import Callable, Iterable

from datatrans.databases.oracle.session import Session, qualify
from datatrans.errors import BusyError
from datatrans.model.names import TableName


def lock_tables(
    session: Session,
    tables: Iterable[TableName],
    seconds: float = 3,
    check: Callable[[], None] = lambda: None,
) -> None:
    """Begin a transaction that holds all of them. While waiting it holds none, so it cannot deadlock."""
    statements = [f"LOCK TABLE {qualify(table)} IN EXCLUSIVE MODE NOWAIT" for table in sorted(set(tables))]
    deadline = time.monotonic() + seconds
    while True:
        try:
            session.run("SAVEPOINT locking", *statements)
            return
        except BusyError:
            session.rollback()
            if time.monotonic() > deadline:
                raise
        check()
        time.sleep(random.uniform(0.05, 0.25))
