"""Ctrl-C and SIGTERM, as something that a loop can look at."""

import os
import signal


def count_signals(limit: int) -> list[int]:
    """The list grows with each signal. One more than `most` ends the process on the spot."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if len(received) == limit:
            os._exit(1)
        received.append(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, note)
    return received
