"""Opening the store, and its transactions."""

import fcntl
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from datatrans.drivers import load_driver
from datatrans.errors import PassingError, StoreUnavailableError, UsageError
from datatrans.model.connections import Connection
from datatrans.redaction import redact
from datatrans.settings import Settings
from datatrans.store import upgrade
from datatrans.store.cipher import Cipher
from datatrans.store.statements import Db

_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cipher = Cipher.load(settings)
        self._is_file = isinstance(settings.store, Path)
        if isinstance(settings.store, Path):
            self._engine = _open_sqlite(settings.store)
        else:
            self._engine = _open_postgres(settings.store, settings.lease)
        try:
            self.id = self._open()
        except BaseException as error:
            self.close()
            if isinstance(error, sa.exc.DatabaseError):
                raise UsageError(f"The store {settings.store} cannot be used: {_cause(error)}") from None
            raise

    def close(self) -> None:
        """Close the connections. The store opens new ones if it is used again."""
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Db]:
        try:
            with self._engine.connect() as db:
                yield db
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            outage = isinstance(error, sa.exc.OperationalError | sa.exc.TimeoutError)
            if outage or getattr(error, "connection_invalidated", False):
                raise StoreUnavailableError(f"The store is unavailable: {_cause(error)}") from None
            raise

    @contextmanager
    def write(self) -> Iterator[Db]:
        """One transaction, committed when the block ends well."""
        with self.read() as db:
            if self._is_file:
                # Taking the write lock first; SQLite cannot wait for it once a transaction has read.
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db
            db.commit()

    def write_with_retry(self, change: Callable[[Db], _Result]) -> _Result:
        """Make a change that is safe to repeat, waiting out an outage."""

        def write() -> _Result:
            with self.write() as db:
                return change(db)

        return wait_for_store(write)

    def _open(self) -> str:
        """Returns the installation's id. A store of the current format is only read."""
        with self.read() as db:
            if upgrade.read_revision(db) == upgrade.REVISION:
                return upgrade.read_installation_id(db, self.cipher)
        with open(self.settings.home / "upgrade.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._is_file:
                with self.read() as db:
                    db.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.write() as db:
                upgrade.upgrade(db, self.cipher)
                return upgrade.read_installation_id(db, self.cipher)


def wait_for_store(action: Callable[[], _Result]) -> _Result:
    """Repeat the action for as long as the store is unavailable."""
    pause = 0.1
    while True:
        try:
            return action()
        except StoreUnavailableError as error:
            log.warning("%s", error)
            time.sleep(pause)
            pause = min(pause * 2, 2)


def _cause(error: Exception) -> str:
    return redact(" ".join(str(getattr(error, "orig", error)).split()))


def _open_sqlite(path: Path) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
        return connection

    try:
        # SQLite gives its journal files the mode of the database. Closing a descriptor of an open database
        # would drop this process's locks on it, so only a new file is opened here.
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise UsageError(f"The store {path} cannot be created: {error.strerror}.") from None
    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, max_overflow=-1)


def _open_postgres(connection: Connection, lease: float) -> sa.Engine:
    driver = load_driver(connection.engine)

    def connect() -> Any:
        try:
            session = driver.connect(connection, "store")
        except PassingError as error:
            raise StoreUnavailableError(str(error)) from None
        # A frozen process must lose its row locks before its lease runs out.
        session.execute(
            "SELECT set_config('idle_in_transaction_session_timeout', %s, false), "
            "set_config('statement_timeout', '60s', false), set_config('synchronous_commit', 'on', false), "
            "set_config('default_transaction_isolation', 'read committed', false)",
            [f"{lease * 750:.0f}"],
        )
        session.commit()
        return session

    return sa.create_engine(driver.SQLALCHEMY_URL, creator=connect, pool_size=2, max_overflow=30)
