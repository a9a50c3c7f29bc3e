"""A table's rows on their way to the target. The next batch is read while the last is written."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing, suppress

from datatrans_workers.portable.digest import sum_batch
from datatrans_workers.portable.pairing import Pairing
from datatrans_workers.portable.table import Batch, Rows

_PATIENCE = 1


class Stream:
    """A context manager. Once it is left, no other thread uses the source."""

    def __init__(self, source: Rows, pairing: Pairing, with_checksum: bool) -> None:
        self._source, self._pairing, self._with_checksum = source, pairing, with_checksum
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
            self._reader.join(_PATIENCE)
            if self._reader.is_alive() and self._ahead.empty():
                self._source.interrupt()

    def _take(self) -> Iterator[Batch]:
        while (batch := self._ahead.get()) is not None:
            if isinstance(batch, Exception):
                raise batch
            batch = self._pairing.adapt(batch)
            self.rows += batch.rows
            if self._with_checksum:
                self.checksum += sum_batch(batch, self._pairing.targets)
            yield batch
        self._reader.join()

    def _read(self) -> None:
        try:
            with closing(self._source.read(self._pairing.sources)) as batches:
                for batch in batches:
                    self._ahead.put(batch)
                    if self._is_left:
                        return
        except Exception as error:
            self._ahead.put(error)
        else:
            self._ahead.put(None)
