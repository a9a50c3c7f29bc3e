"""Keeps source and target at work at the same time."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")


def call_together(source: Callable[[], _Result], target: Callable[[], _Result]) -> tuple[_Result, _Result]:
    with ThreadPoolExecutor(1, "source") as thread:
        from_source = thread.submit(source)
        from_target = target()
        return from_source.result(), from_target


def run_together(source: Iterable[object], target: Iterable[object]) -> None:
    """Take all steps of both. If one fails, the other stops after its current step."""
    failed = threading.Event()

    def run(steps: Iterable[object]) -> None:
        try:
            for _ in steps:
                if failed.is_set():
                    return
        except BaseException:
            failed.set()
            raise

    call_together(lambda: run(source), lambda: run(target))
