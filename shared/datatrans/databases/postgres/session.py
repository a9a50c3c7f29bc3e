"""One connection, spoken to through libpq directly: a small table costs little more than its round trips."""

import hashlib
import json
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGconn, PGresult

from datatrans.drivers import postgres as driver
from datatrans.errors import DatatransError, OutageError, PassingError, ReadOnlyError
from datatrans.model.connections import Connection
from datatrans.model.names import TableName, quote

# Pinned for each transaction, so that neither a database's nor a role's own settings can change a value,
# hide a row, or end a long load.
_SETTINGS = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "xmloption": "content",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "quote_all_identifiers": "off",
    "transform_null_equals": "off",
    "row_security": "off",
    "search_path": "",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "synchronous_commit": "on",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
    # The server lets go of our locks within 100 s of the network's failing.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "90000",
}
# These must hold before the first query takes a snapshot. The others are set by that query, which is quicker.
_SET_FIRST = (
    "search_path",
    "lock_timeout",
    "statement_timeout",
    "idle_in_transaction_session_timeout",
    "transaction_timeout",
)
_ABOUT_SERVER = """
SELECT pg_catalog.json_build_array(pg_catalog.current_setting('search_path'), pg_catalog.pg_is_in_recovery(),
    extract(epoch FROM pg_catalog.current_setting('deadlock_timeout')::interval),
    pg_catalog.version() OPERATOR(pg_catalog.~) 'linux')
"""
# A crash resets the statistics, and a failover changes the start time too.
INCARNATION = "concat(pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time())"
_MAX_LOCK_TIMEOUT = 3.0
_MIN_SERVER_VERSION = 14
_FAILED = (pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.BAD_RESPONSE)


def qualify(table: TableName) -> str:
    return f"{quote(table.schema)}.{quote(table.name)}"


def literal(text: str) -> str:
    """Quote a text for a statement that takes no parameters."""
    plain = "'" + text.replace("'", "''") + "'"
    return "E" + plain.replace("\\", "\\\\") if "\\" in text else plain


class Session:
    def __init__(self, connection: Connection, role: str, patience: float) -> None:
        """After `patience` seconds of silence, the connection is checked for a stall."""
        self.connection, self.role, self.patience = connection, role, patience
        self.is_standby = False
        self.lock_timeout = _MAX_LOCK_TIMEOUT
        """The seconds for which a statement waits for a lock."""
        self._client: driver.Client | None = None
        self._prepared: dict[str, bytes] = {}
        self._preamble = self._set_others = self._own_path = ""
        self._is_cut = self.has_open_path = False

    @property
    def client(self) -> driver.Client:
        assert self._client is not None
        return self._client

    @property
    def pgconn(self) -> PGconn:
        return self.client.pgconn

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    @property
    def encoding(self) -> str:
        return (self.pgconn.parameter_status(b"server_encoding") or b"").decode()

    def begin(self, name: str = "datatrans", mode: str = "", then: str = "") -> None:
        """Open a transaction that shows as `name`. `then` runs before anything has taken a snapshot.

        Unless `mode` says READ ONLY, a database that is read-only is an outage.
        """
        self.rollback()
        was_open, self.has_open_path = self._client is not None, False
        if not was_open:
            self._connect()
        isolation = "" if "ISOLATION" in mode else "ISOLATION LEVEL READ COMMITTED"
        try:
            pid, began, is_read_only = self.run_and_fetch(
                f"BEGIN {mode} {isolation}; {self._preamble}; SET LOCAL application_name = {literal(name)}",
                then,
                f"SELECT json_build_array({driver.BACKEND}, current_setting('transaction_read_only')::bool), {self._set_others}",
            )
        except PassingError:
            # A connection that died while it was idle is not the fault of this transfer.
            if not was_open or self._is_cut or self.pgconn.status == pq.ConnStatus.OK:
                raise
            self.close()
            return self.begin(name, mode, then)
        if self.client.is_pooled:
            self.client.backend = pid, began
        if is_read_only and "READ ONLY" not in mode:
            # After a failover, a new connection may reach the new primary.
            self.close()
            cause = "it is a standby" if self.is_standby else "default_transaction_read_only is on"
            raise ReadOnlyError().reword(
                f"The {self.role} {self.connection} is read-only: {cause}.", self.role
            )
        return None

    def open_path(self) -> None:
        """Let users' conditions and functions find unqualified names, as they do in other sessions."""
        self.fetch_prepared("SELECT to_json(set_config('search_path', $1, true))", self._own_path)
        self.has_open_path = True

    def close_path(self) -> None:
        if self.has_open_path:
            self.run("SET LOCAL search_path = ''")
        self.has_open_path = False

    def run(self, *statements: str) -> int:
        """One round trip. Returns the last statement's row count."""
        if not statements:
            return 0
        return self._call(self.pgconn.send_query, "\n;".join(statements).encode()).command_tuples or 0

    def run_and_fetch(self, *statements: str) -> Any:
        """One round trip. Returns the one JSON value that the last statement selects."""
        return _read_json(self._call(self.pgconn.send_query, "\n;".join(statements).encode()))

    def fetch_prepared(self, sql: str, *parameters: object) -> Any:
        """The one JSON value that a constant statement selects. Its plan is kept, except behind a pooler."""
        if self.client.is_pooled:
            return self.fetch_value(sql, *parameters)
        name = self._prepared.get(sql)
        if name is None:
            # Named after its text: should a pooler go unnoticed, no other statement can be taken for this one.
            name = b"datatrans_" + hashlib.sha256(sql.encode()).hexdigest()[:24].encode()
            self._call(self.pgconn.send_prepare, name, sql.encode())
            self._prepared[sql] = name
        return _read_json(self._call(self.pgconn.send_query_prepared, name, _encode(parameters)))

    def fetch_value(self, sql: str, *parameters: object) -> Any:
        """The one JSON value that a statement selects, whose plan is not kept. Several statements are refused."""
        return _read_json(self._call(self.pgconn.send_query_params, sql.encode(), _encode(parameters)))

    def fetch_binary(self, sql: str) -> list[list[bytes]]:
        """Every value in its binary form, with NULL as no bytes."""
        found = self._call(self.pgconn.send_query_params, sql.encode(), None, None, None, pq.Format.BINARY)
        return [
            [found.get_value(row, column) or b"" for column in range(found.nfields)]
            for row in range(found.ntuples)
        ]

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """An error in the block leaves the transaction usable."""
        self.run("SAVEPOINT datatrans")
        try:
            yield
        except DatatransError:
            if self.pgconn.transaction_status == pq.TransactionStatus.INERROR:
                self.run("ROLLBACK TO datatrans", "RELEASE datatrans")
            raise
        self.run("RELEASE datatrans")

    def commit(self) -> None:
        if self._call(self.pgconn.send_query, b"COMMIT").command_status != b"COMMIT":
            raise PassingError(f"The {self.role} rolled the transaction back.")

    def rollback(self) -> None:
        client = self._client
        if client is None:
            self._is_cut = False
            return
        status = self.pgconn.transaction_status
        if not self._is_cut and status in (pq.TransactionStatus.INTRANS, pq.TransactionStatus.INERROR):
            with suppress(DatatransError):
                self.run("ROLLBACK")
        is_idle = self.pgconn.transaction_status == pq.TransactionStatus.IDLE
        if self._is_cut or not is_idle:
            self.close()
        if not is_idle:
            client.end_backend()

    def interrupt(self) -> None:
        """Cut the socket. `rollback` then ends the server's work."""
        client, self._is_cut = self._client, True
        if client is not None:
            client.cut()

    def close(self) -> None:
        client, self._client = self._client, None
        self._prepared, self._is_cut = {}, False
        if client is not None:
            client.close()

    def wait(self, events: int, on_silence: Callable[[], None] | None = None) -> None:
        """Wait until the socket is ready for these poll events, and read what has come."""
        client, waiting = self.client, select.poll()
        waiting.register(client.pgconn.socket, events)
        client.watch.note_activity()
        while not (ready := waiting.poll(250)):
            client.check_for_stall()
            if on_silence:
                on_silence()
        if ready[0][1] != select.POLLOUT:
            client.pgconn.consume_input()

    def flush(self, on_silence: Callable[[], None] | None = None) -> None:
        while self.pgconn.flush():
            self.wait(select.POLLIN | select.POLLOUT, on_silence)

    def next_result(self) -> PGresult | None:
        while self.pgconn.is_busy():
            self.wait(select.POLLIN)
        return self.pgconn.get_result()

    def finish(self, result: PGresult | None = None) -> PGresult:
        """Read the remaining results of what was sent. Returns the last, or raises the first error."""
        while result is None or result.status not in _FAILED:
            if (following := self.next_result()) is None:
                assert result is not None
                return result
            result = following
        # A session that the server has ended sends nothing more.
        with suppress(psycopg.Error):
            while self.next_result() is not None:
                pass
        raise self.translate_error(psycopg.errors.error_from_result(result))

    def translate_error(self, error: psycopg.Error) -> DatatransError:
        ours = driver.translate_error(error)
        if self.pgconn.status != pq.ConnStatus.OK and not isinstance(ours, OutageError):
            ours = PassingError(str(ours))
        if isinstance(ours, ReadOnlyError) and self.role == "source":
            # It is we who forbid writing there, and a user's filter or view that tries.
            ours = DatatransError(str(ours))
        translated = ours.reword(f"The {self.role} says: {ours}", self.role)
        translated.__cause__ = error
        return translated

    def _call(self, send: Callable[..., None], *arguments: Any) -> PGresult:
        try:
            send(*arguments)
            self.flush()
            return self.finish()
        except psycopg.Error as error:
            raise self.translate_error(error) from error

    def _connect(self) -> None:
        self._client = driver.connect(self.connection, self.role, self.patience)
        version = self.pgconn.server_version // 10000
        try:
            if version < _MIN_SERVER_VERSION:
                raise DatatransError(
                    f"The {self.role} is PostgreSQL {version}; {_MIN_SERVER_VERSION} or later is needed."
                )
            path, self.is_standby, deadlock_timeout, is_linux = self.run_and_fetch(_ABOUT_SERVER)
        except DatatransError:
            self.close()
            raise
        self._own_path = ", ".join(filter(None, ("pg_catalog", path)))
        # We give up before the server would look for a deadlock, and pick the other session as its victim.
        self.lock_timeout = min(_MAX_LOCK_TIMEOUT, max(0.05, 0.8 * deadlock_timeout))
        settings = {**_SETTINGS, "lock_timeout": f"{self.lock_timeout * 1000:.0f}"}
        if version >= 17:
            settings["transaction_timeout"] = "0"
        if is_linux:
            settings["client_connection_check_interval"] = "10s"
        first = {key: settings.pop(key) for key in _SET_FIRST if key in settings}
        self._preamble = "; ".join(f"SET LOCAL {key} = {literal(value)}" for key, value in first.items())
        self._set_others = ", ".join(
            f"set_config('{key}', {literal(value)}, true)" for key, value in settings.items()
        )


def has_state(error: DatatransError, *sqlstates: str) -> bool:
    return getattr(error.__cause__, "sqlstate", None) in sqlstates


def _encode(parameters: tuple[object, ...]) -> list[bytes]:
    return [(value if isinstance(value, str) else json.dumps(value)).encode() for value in parameters]


def _read_json(result: PGresult) -> Any:
    value = result.get_value(0, 0) if result.ntuples else None
    return None if value is None else json.loads(value)
