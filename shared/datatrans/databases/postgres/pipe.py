"""Passes COPY data from one connection to another without decoding it."""

import select
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import psycopg
from psycopg import pq

from datatrans.databases.postgres.session import Session
from datatrans.databases.protocol import Progress

_BLOCK = 256 * 1024
Block = tuple[bytes | bytearray | memoryview, int]
"""COPY data, and the number of rows in it."""


class CopyOut:
    """A COPY TO STDOUT. The server starts on it at once, and `rows` is its own count after the last block."""

    def __init__(self, session: Session, statement: str) -> None:
        self._session = session
        self.rows = 0
        with _translating_errors(session):
            session.pgconn.send_query_params(statement.encode(), None)
            _flush(session)

    def __iter__(self) -> Iterator[Block]:
        session = self._session
        with _translating_errors(session):
            _expect_copy(session)
            read, receive = session.pgconn.get_copy_data, session.pgconn.consume_input
            readable = select.poll()
            readable.register(session.pgconn.socket, select.POLLIN)
            # Each row is copied and let go at once: a list of them would keep the garbage collector busy.
            block, rows = bytearray(), 0
            while True:
                length, row = read(1)
                while 0 < length < _BLOCK:
                    block += row
                    rows += 1
                    length, row = read(1)
                if rows and (length or len(block) >= _BLOCK):
                    yield block, rows
                    block, rows = bytearray(), 0
                if length > 0:
                    yield row, 1
                    del row
                    continue
                if length < 0:
                    break
                readable.poll()
                receive()
            # Only this result shows that the data is complete: a dying session also ends the stream.
            self.rows = _finish(session)


def copy_in(session: Session, statement: str, blocks: Iterable[Block], progress: Progress) -> int:
    """Returns the server's row count. If `blocks` raises, the session is left for rollback to close."""
    pgconn = session.pgconn
    with _translating_errors(session):
        pgconn.send_query(statement.encode())
        _flush(session)
        _expect_copy(session)
        for block, rows in blocks:
            # In pieces, so that libpq's buffer never holds a second copy of a huge value.
            for start in range(0, len(block), 4 * _BLOCK):
                while not pgconn.put_copy_data(memoryview(block)[start : start + 4 * _BLOCK]):
                    _flush(session)
                _flush(session)
            progress.advance(rows, len(block))
        while not pgconn.put_copy_end():
            _flush(session)
        _flush(session)
        return _finish(session)


@contextmanager
def _translating_errors(session: Session) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise session.translate_error(error) from error


def _wait(session: Session, events: int) -> None:
    waiting = select.poll()
    waiting.register(session.pgconn.socket, events)
    if waiting.poll()[0][1] != select.POLLOUT:
        session.pgconn.consume_input()


def _flush(session: Session) -> None:
    while session.pgconn.flush():
        _wait(session, select.POLLIN | select.POLLOUT)


def _next_result(session: Session) -> pq.abc.PGresult | None:
    while session.pgconn.is_busy():
        _wait(session, select.POLLIN)
    return session.pgconn.get_result()


def _expect_copy(session: Session) -> None:
    result = _next_result(session)
    if result is not None and result.status not in (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT):
        _finish(session, result)


def _finish(session: Session, result: pq.abc.PGresult | None = None) -> int:
    result = result or _next_result(session)
    assert result is not None
    try:
        return session.check(result).command_tuples or 0
    finally:
        if (
            session.pgconn.status == pq.ConnStatus.OK
            and result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) != b"FATAL"
        ):
            _next_result(session)
