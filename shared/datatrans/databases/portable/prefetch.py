"""A table's rows on their way to the target. The next batch is read while the last is written."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing, suppress

from datatrans.databases.portable.checksum import sum_batch
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import Batch, Rows

_STOP_TIMEOUT = 1


class Prefetcher:
    """A context manager. Once it is left, no other thread uses the source."""

    def __init__(self, source: Rows, column_mapping: ColumnMapping, with_checksum: bool) -> None:
        self._source, self._column_mapping, self._with_checksum = source, column_mapping, with_checksum
        self.rows = self.checksum = 0
        self._ahead: queue.Queue[Batch | Exception | None] = queue.Queue(1)
        self._is_left = False
        self._reader = threading.Thread(target=self._read, name="reading", daemon=True)

    def __enter__(self) -> Iterator[Batch]:
        self._reader.start()
        return self._take()

    def __exit__(self, *_: object) -> None:
        self._is_left = True
        while self._reader.is_alive():
            with suppress(queue.Empty):
                self._ahead.get_nowait()
            self._reader.join(_STOP_TIMEOUT)
            if self._reader.is_alive() and self._ahead.empty():
                self._source.interrupt()

    def _take(self) -> Iterator[Batch]:
        while (batch := self._ahead.get()) is not None:
            if isinstance(batch, Exception):
                raise batch
            batch = self._column_mapping.adapt(batch)
            self.rows += batch.rows
            if self._with_checksum:
                self.checksum += sum_batch(batch, self._column_mapping.targets)
            yield batch
        self._reader.join()

    def _read(self) -> None:
        try:
            with closing(self._source.read(self._column_mapping.sources)) as batches:
                for batch in batches:
                    self._ahead.put(batch)
                    if self._is_left:
                        return
        except Exception as error:
            self._ahead.put(error)
        else:
            self._ahead.put(None)
