"""One connection, spoken to through libpq directly: a small table costs little more than its round trips."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGconn, PGresult

from datatrans.drivers import postgres as driver
from datatrans.errors import DatatransError, PassingError
from datatrans.model.connections import Connection
from datatrans.model.names import TableName, quote

# Pinned for each transaction, so that neither a database's nor a role's own settings can change a value,
# hide a row, or end a long load.
_SETTINGS = {
    "DateStyle": "'ISO, YMD'",
    "IntervalStyle": "postgres",
    "TimeZone": "'UTC'",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "'C'",
    "xmloption": "content",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "quote_all_identifiers": "off",
    "transform_null_equals": "off",
    "row_security": "off",
    "search_path": "''",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": "'3s'",
    "synchronous_commit": "on",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
_MIN_SERVER_VERSION = 14
_FAILED = (pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.BAD_RESPONSE)


def qualify(table: TableName) -> str:
    return f"{quote(table.schema)}.{quote(table.name)}"


def literal(text: str) -> str:
    """Quote a text for a statement that takes no parameters."""
    plain = "'" + text.replace("'", "''") + "'"
    return "E" + plain.replace("\\", "\\\\") if "\\" in text else plain


class Session:
    def __init__(self, connection: Connection, role: str) -> None:
        self.connection, self.role = connection, role
        self._client: psycopg.Connection[Any] | None = None
        self._prepared: dict[str, bytes] = {}
        self._preamble = self._own_path = ""
        self._is_cut = False

    @property
    def pgconn(self) -> PGconn:
        assert self._client is not None
        return self._client.pgconn

    @property
    def encoding(self) -> str:
        return (self.pgconn.parameter_status(b"server_encoding") or b"").decode()

    def begin(self, name: str = "datatrans", mode: str = "READ WRITE", then: str = "") -> None:
        """Open a transaction that shows as `name`. `then` runs before anything has taken a snapshot."""
        if "ISOLATION" not in mode:
            mode += ", ISOLATION LEVEL READ COMMITTED"
        self.rollback()
        was_open = self._client is not None
        if not was_open:
            self._connect()
        try:
            self.run(f"BEGIN {mode}; {self._preamble}; SET LOCAL application_name = {literal(name)}; {then}")
        except PassingError:
            # A connection that died while it was idle is not the fault of this transfer.
            if not was_open or self._is_cut or self.pgconn.status == pq.ConnStatus.OK:
                raise
            self.begin(name, mode, then)

    def open_path(self) -> None:
        """Let users' conditions and functions find unqualified names, as they do in other sessions."""
        self.fetch_prepared("SELECT to_json(set_config('search_path', $1, true))", self._own_path)

    def close_path(self) -> None:
        self.run("SET LOCAL search_path = ''")

    def run(self, *statements: str) -> int:
        """One round trip. Returns the last statement's row count."""
        if not statements:
            return 0
        return self._call(self.pgconn.exec_, "\n;".join(statements).encode()).command_tuples or 0

    def fetch_prepared(self, sql: str, *parameters: object) -> Any:
        """The one JSON value that a constant statement selects. Its plan is kept."""
        name = self._prepared.get(sql)
        if name is None:
            name = f"datatrans_{len(self._prepared)}".encode()
            self._call(self.pgconn.prepare, name, sql.encode())
            self._prepared[sql] = name
        return _read_json(self._call(self.pgconn.exec_prepared, name, _encode(parameters)))

    def fetch_value(self, sql: str, *parameters: object) -> Any:
        """The one JSON value that a statement selects, whose plan is not kept. Several statements are refused."""
        return _read_json(self._call(self.pgconn.exec_params, sql.encode(), _encode(parameters)))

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
        if self._call(self.pgconn.exec_, b"COMMIT").command_status != b"COMMIT":
            raise PassingError(f"The {self.role} rolled the transaction back.")

    def rollback(self) -> None:
        if self._client is None:
            return
        status = self.pgconn.transaction_status
        if not self._is_cut and status in (pq.TransactionStatus.INTRANS, pq.TransactionStatus.INERROR):
            with suppress(DatatransError):
                self.run("ROLLBACK")
        if self._is_cut or self.pgconn.transaction_status != pq.TransactionStatus.IDLE:
            self.close()

    def interrupt(self) -> None:
        """Stop the server's work, then cut the socket, in case the server no longer answers."""
        client, self._is_cut = self._client, True
        if client is not None:
            with suppress(psycopg.Error):
                client.cancel_safe(timeout=2)
            with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(client.pgconn.socket)) as cut:
                cut.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        client, self._client = self._client, None
        self._prepared, self._is_cut = {}, False
        if client is not None:
            client.close()

    def check(self, result: PGresult) -> PGresult:
        if result.status in _FAILED:
            raise self.translate_error(psycopg.errors.error_from_result(result))
        return result

    def translate_error(self, error: psycopg.Error) -> DatatransError:
        lost = self.pgconn.status != pq.ConnStatus.OK
        ours = driver.translate_error(error)
        translated = (PassingError if lost else type(ours))(f"The {self.role} says: {ours}")
        translated.__cause__ = error
        return translated

    def _call(self, method: Any, *arguments: Any) -> PGresult:
        try:
            return self.check(method(*arguments))
        except psycopg.Error as error:
            raise self.translate_error(error) from error

    def _connect(self) -> None:
        self._client = driver.connect(self.connection, self.role)
        version = self.pgconn.server_version // 10000
        if version < _MIN_SERVER_VERSION:
            self.close()
            raise DatatransError(
                f"The {self.role} is PostgreSQL {version}; {_MIN_SERVER_VERSION} or later is needed."
            )
        settings = {**_SETTINGS, **({"transaction_timeout": "0"} if version >= 17 else {})}
        self._preamble = "; ".join(f"SET LOCAL {key} = {value}" for key, value in settings.items())
        path = self._call(self.pgconn.exec_, b"SHOW search_path").get_value(0, 0) or b""
        self._own_path = ", ".join(filter(None, ("pg_catalog", path.decode())))


def has_state(error: DatatransError, *sqlstates: str) -> bool:
    return getattr(error.__cause__, "sqlstate", None) in sqlstates


def _encode(parameters: tuple[object, ...]) -> list[bytes]:
    return [(value if isinstance(value, str) else json.dumps(value)).encode() for value in parameters]


def _read_json(result: PGresult) -> Any:
    value = result.get_value(0, 0) if result.ntuples else None
    return None if value is None else json.loads(value)
