"""A duty that is done again and again in a thread of its own, whatever goes wrong."""

import logging
import threading
import time
from collections.abc import Callable

from datatrans.errors import DatatransError

log = logging.getLogger(__name__)
_PAUSE_AFTER_FAULT = 0.5


class Loop:
    def __init__(self, name: str, step: Callable[[], float]) -> None:
        """`step` does one round, and returns the seconds until the next."""
        self.name = name
        self._step = step
        self._woken = threading.Event()
        self._stopping = False
        self._last_round = time.monotonic()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    def silence(self) -> float:
        """Seconds since a round last ended, well or not. An outage is waited out, and is not being stuck."""
        return 0 if self._stopping else time.monotonic() - self._last_round

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, wait: float) -> None:
        self._stopping = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(wait)

    def _run(self) -> None:
        last_fault = None
        while not self._stopping:
            self._woken.clear()
            try:
                pause, last_fault = self._step(), None
            except Exception as error:
                if str(error) != last_fault:
                    log.warning("%s", error, exc_info=not isinstance(error, DatatransError))
                pause, last_fault = _PAUSE_AFTER_FAULT, str(error)
            self._last_round = time.monotonic()
            if not self._stopping:
                self._woken.wait(pause)
