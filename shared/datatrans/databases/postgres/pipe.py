"""Passes COPY data from one connection to another without decoding it."""

import select
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg import pq

from datatrans.databases.postgres.session import Session
from datatrans.databases.protocol import Progress

_BLOCK = 256 * 1024
_READ_AHEAD_EVERY = 15
Block = tuple[bytes | bytearray | memoryview, int]
"""COPY data, and the number of rows in it."""


class CopyOut:
    """A COPY TO STDOUT. The server starts on it at once, and `rows` is its own count after the last block."""

    def __init__(self, session: Session, statement: str) -> None:
        self._session = session
        self.rows, self._read_ahead_at = 0, time.monotonic()
        with _translating_errors(session):
            session.pgconn.send_query_params(statement.encode(), None)
            session.flush()

    def read_ahead(self) -> None:
        """While the target is slow, take a little now and then, or the source's TCP would give up on us."""
        if time.monotonic() - self._read_ahead_at > _READ_AHEAD_EVERY:
            self._read_ahead_at = time.monotonic()
            with suppress(psycopg.Error):
                for _ in range(32):
                    self._session.pgconn.consume_input()

    def __iter__(self) -> Iterator[Block]:
        session = self._session
        with _translating_errors(session):
            _expect_copy(session)
            read = session.pgconn.get_copy_data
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
                session.wait(select.POLLIN)
            # Only this result shows that the data is complete: a dying session also ends the stream.
            self.rows = session.finish().command_tuples or 0


def copy_in(session: Session, statement: str, blocks: Iterable[Block], progress: Progress) -> int:
    """Returns the server's row count. If `blocks` raises, the session is left for rollback to close."""
    pgconn, on_silence = session.pgconn, blocks.read_ahead if isinstance(blocks, CopyOut) else None
    with _translating_errors(session):
        pgconn.send_query(statement.encode())
        session.flush()
        _expect_copy(session)
        for block, rows in blocks:
            # In pieces, so that libpq's buffer never holds a second copy of a huge value.
            for start in range(0, len(block), 4 * _BLOCK):
                while not pgconn.put_copy_data(memoryview(block)[start : start + 4 * _BLOCK]):
                    session.flush(on_silence)
                session.flush(on_silence)
            progress.advance(rows, len(block))
        while not pgconn.put_copy_end():
            session.flush()
        session.flush()
        return session.finish().command_tuples or 0


@contextmanager
def _translating_errors(session: Session) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise session.translate_error(error) from error


def _expect_copy(session: Session) -> None:
    result = session.next_result()
    if result is not None and result.status not in (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT):
        session.finish(result)
