"""Threads for slow work, such as polls, which must never hold up the scheduler's loops."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from queue import SimpleQueue

from datatrans.errors import DatatransError

log = logging.getLogger(__name__)


class Pool:
    """Unlike an executor's, its threads do not keep a process from ending while a query hangs."""

    def __init__(self, size: int, name_prefix: str) -> None:
        self._size, self._name_prefix = size, name_prefix
        self._work: SimpleQueue[tuple[Hashable, Callable[[], None]] | None] = SimpleQueue()
        self._in_hand: set[Hashable] = set()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    def is_busy_with(self, key: Hashable) -> bool:
        return key in self._in_hand

    def submit(self, key: Hashable, work: Callable[[], None]) -> None:
        """Do nothing if work under this key is still in hand."""
        with self._lock:
            if key in self._in_hand:
                return
            self._in_hand.add(key)
            self._work.put((key, work))
            if len(self._threads) < min(self._size, len(self._in_hand)):
                name = f"{self._name_prefix}{len(self._threads) + 1}"
                self._threads.append(threading.Thread(target=self._serve, name=name, daemon=True))
                self._threads[-1].start()

    def close(self, wait: float) -> None:
        deadline = time.monotonic() + wait
        for _ in self._threads:
            self._work.put(None)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _serve(self) -> None:
        while item := self._work.get():
            key, work = item
            try:
                work()
            except DatatransError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("Unexpected error in %s", key)
            finally:
                self._in_hand.discard(key)
