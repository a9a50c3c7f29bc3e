"""A table's rows on their way to the target. The next batches are read while the last is written."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing

from datatrans.databases.portable.checksum import sum_batch
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import Batch, Kind, Rows, measure

_STOP_TIMEOUT = 1
AHEAD_BYTES = 16 * 1024 * 1024
_OVERHEAD = 80
_UNBOUNDED = (Kind.TEXT, Kind.BINARY, Kind.JSON, Kind.XML, Kind.OTHER)


class Prefetcher:
    """A context manager. Once it is left, no other thread uses the source."""

    def __init__(self, source: Rows, column_mapping: ColumnMapping, with_checksum: bool) -> None:
        self._source, self._column_mapping, self._with_checksum = source, column_mapping, with_checksum
        self.rows = self.checksum = 0
        self._ahead: queue.SimpleQueue[tuple[Batch, int] | Exception | None] = queue.SimpleQueue()
        self._room, self._bytes_ahead = threading.Condition(), 0
        self._is_left = False
        self._reader = threading.Thread(target=self._read, name="reading", daemon=True)

    def __enter__(self) -> Iterator[Batch]:
        self._reader.start()
        return self._take()

    def __exit__(self, *_: object) -> None:
        with self._room:
            self._is_left = True
            self._room.notify()
        while self._reader.is_alive():
            self._reader.join(_STOP_TIMEOUT)
            if self._reader.is_alive():
                self._source.interrupt()

    def _take(self) -> Iterator[Batch]:
        while (read := self._ahead.get()) is not None:
            if isinstance(read, Exception):
                raise read
            with self._room:
                self._bytes_ahead -= read[1]
                self._room.notify()
            batch = self._column_mapping.adapt(read[0])
            self.rows += batch.rows
            if self._with_checksum:
                self.checksum += sum_batch(batch, self._column_mapping.targets)
            yield batch
        self._reader.join()

    def _read(self) -> None:
        try:
            with closing(self._source.read(self._column_mapping.sources)) as batches:
                for batch in batches:
                    size = self._estimate_bytes(batch)
                    with self._room:
                        self._bytes_ahead += size
                        self._ahead.put((batch, size))
                        self._room.wait_for(lambda: self._is_left or self._bytes_ahead < AHEAD_BYTES)
                    if self._is_left:
                        return
        except Exception as error:
            self._ahead.put(error)
        else:
            self._ahead.put(None)

    def _estimate_bytes(self, batch: Batch) -> int:
        """Only values that may be long are measured."""
        columns = zip(self._column_mapping.sources, batch.columns, strict=True)
        long = (values for column, values in columns if column.type.kind in _UNBOUNDED)
        return _OVERHEAD * batch.rows * len(batch.columns) + sum(map(measure, long))
