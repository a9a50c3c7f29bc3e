"""Requests and results on one connection, through libpq directly."""

import hashlib
import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from datatrans.databases.rules.checks import withhold
from datatrans.drivers import postgres as driver
from datatrans.errors import DatatransError, OutageError, PassingError, ReadOnlyError

_FAILED = (pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.BAD_RESPONSE)
_COPYING = (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT)


class Statement(NamedTuple):
    sql: str
    parameters: Sequence[bytes] = ()
    is_prepared: bool = False
    """Its plan is kept, except behind a pooler."""
    result_format: pq.Format = pq.Format.TEXT


class Wire:
    """Its methods raise psycopg's errors. Call them within `translating_errors`."""

    def __init__(self, client: driver.PostgresConnection, role: str) -> None:
        self.client, self.pgconn, self._role = client, client.pgconn, role
        self._prepared: dict[str, bytes] = {}
        self.withholds_errors = False
        """An error's text may hold a value that must not leave the source."""
        self._in_flight: list[tuple[str, bytes] | None] = []

    def send_script(self, statements: Sequence[str]) -> None:
        """Send statements that take no parameters as one text. Only this form can go on after a COPY."""
        self.pgconn.send_query("\n;".join(statements).encode())
        self.flush()

    def send_pipeline(self, statements: Sequence[Statement]) -> None:
        """Send them in one round trip. A text that holds several statements is refused."""
        pgconn = self.pgconn
        pgconn.enter_pipeline_mode()
        self._in_flight = []
        preparing: dict[str, bytes] = {}
        for sql, parameters, is_prepared, result_format in statements:
            if is_prepared and not self.client.is_pooled:
                if not (name := self._prepared.get(sql) or preparing.get(sql)):
                    # Named after its text: should a pooler go unnoticed, no other statement can be taken for this one.
                    name = preparing[sql] = (
                        b"datatrans_" + hashlib.sha256(sql.encode()).hexdigest()[:24].encode()
                    )
                    pgconn.send_prepare(name, sql.encode())
                    self._in_flight.append((sql, name))
                pgconn.send_query_prepared(name, parameters)
            else:
                pgconn.send_query_params(sql.encode(), parameters, None, None, result_format)
            self._in_flight.append(None)
        pgconn.pipeline_sync()
        self.flush()

    def receive_pipeline(self) -> list[PGresult]:
        """One result for each statement. Raises the first error."""
        results, failure = [], None
        try:
            for prepared in self._in_flight:
                if (result := self.next_result()) is None:
                    raise psycopg.OperationalError("the connection was closed")
                if result.status in _FAILED:
                    failure = failure or psycopg.errors.error_from_result(result)
                elif prepared is None:
                    results.append(result)
                elif failure is None:
                    self._prepared[prepared[0]] = prepared[1]
                self.next_result()
            self.next_result()
            self.pgconn.exit_pipeline_mode()
        except psycopg.Error:
            # A session that the server has ended sends nothing more.
            if failure is None:
                raise
        if failure:
            raise failure
        return results

    def wait(self, events: int, on_silence: Callable[[], None] | None = None) -> None:
        """Wait until the socket is ready for these poll events, and read what has come."""
        waiting = select.poll()
        waiting.register(self.pgconn.socket, events)
        self.client.watch.note_activity()
        while not (ready := waiting.poll(250)):
            self.client.check_for_stall()
            if on_silence:
                on_silence()
        if ready[0][1] != select.POLLOUT:
            self.pgconn.consume_input()

    def flush(self, on_silence: Callable[[], None] | None = None) -> None:
        while self.pgconn.flush():
            self.wait(select.POLLIN | select.POLLOUT, on_silence)

    def next_result(self, on_silence: Callable[[], None] | None = None) -> PGresult | None:
        while self.pgconn.is_busy():
            self.wait(select.POLLIN, on_silence)
        return self.pgconn.get_result()

    def receive_script(self, on_silence: Callable[[], None] | None = None) -> list[PGresult]:
        """The results up to the script's end, or to the start of a COPY. Raises the first error."""
        results = []
        while (result := self.next_result(on_silence)) is not None and result.status not in _COPYING:
            if result.status in _FAILED:
                with suppress(psycopg.Error):
                    while self.next_result() is not None:
                        pass
                raise psycopg.errors.error_from_result(result)
            results.append(result)
        return results

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            translated = driver.translate_error(error)
            if self.withholds_errors and error.sqlstate:
                translated = translated.reword(withhold(f"{type(error).__name__} ({error.sqlstate})"))
                error.args = ()
            if self.pgconn.status != pq.ConnStatus.OK and not isinstance(translated, OutageError):
                translated = PassingError(str(translated))
            if isinstance(translated, ReadOnlyError) and self._role == "source":
                # It is we who forbid writing there, and a user's filter or view that tries.
                translated = DatatransError(str(translated))
            raise translated.reword(f"The {self._role} says: {translated}", self._role) from error
