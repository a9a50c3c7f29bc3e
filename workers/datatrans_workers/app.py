"""The Celery worker: its tasks, its heartbeat, and how it stops."""

import logging
import mmap
import os
import signal
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from celery import Celery, signals

from datatrans.errors import PassingError
from datatrans.queue import Queue, make_app
from datatrans.states import TaskKind
from datatrans.store import Store, processes
from datatrans.store.processes import Process, Role
from datatrans_workers.worker import TableFailedError, Worker

log = logging.getLogger(__name__)


class _Drain:
    """The time by which tasks must be handed back, in memory that the pool's processes share."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._memory = mmap.mmap(-1, 8)

    def begin(self, **_: Any) -> None:
        if not self.read_deadline():
            struct.pack_into("d", self._memory, 0, time.monotonic() + self._seconds)

    def read_deadline(self) -> float:
        return float(struct.unpack_from("d", self._memory)[0])


def build_app(store: Store, owner: str | None, drain: float) -> Celery:
    app = make_app(store.settings, owner)
    draining = _Drain(drain)
    signals.worker_shutting_down.connect(draining.begin, weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)

    @cache
    def get_worker() -> Worker:
        """Made in the pool's process, after the fork."""
        return Worker(store, Queue(app), owner, draining.read_deadline)

    signals.worker_process_shutdown.connect(lambda **_: get_worker().close(), weak=False)

    def serve(task_id: int) -> dict[str, Any]:
        return get_worker().serve(task_id)

    for kind in TaskKind:
        app.task(name=f"datatrans.{kind}", throws=(TableFailedError,), shared=False)(serve)
    return app


def run_worker(
    store: Store,
    owner: str | None,
    celery_flags: Sequence[str],
    drain: float,
    on_ready: Callable[[Celery], None] | None = None,
) -> None:
    """Serve until SIGTERM: the runs of one command if `owner` names it, else the shared ones."""
    app = build_app(store, owner, drain)
    process = Process(Role.WORKER)
    stopping, forking = threading.Event(), threading.Lock()

    def before_fork() -> None:
        """No connection to the store may cross a fork."""
        forking.acquire()
        store.close()

    os.register_at_fork(before=before_fork, after_in_parent=forking.release, after_in_child=forking.release)

    def beat() -> None:
        while not stopping.is_set():
            with suppress(PassingError), forking, store.write() as db:
                processes.beat(db, process, store.settings.lease)
            stopping.wait(store.settings.lease / 4)

    def ready(**_: Any) -> None:
        if owner is None:
            threading.Thread(target=beat, name="heartbeat", daemon=True).start()
            log.info("Worker %s is ready", process.name)
        if on_ready:
            on_ready(app)

    def leave(**_: Any) -> None:
        stopping.set()
        with suppress(PassingError), forking, store.write() as db:
            processes.leave(db, process.id)

    signals.worker_ready.connect(ready, weak=False)
    signals.worker_shutdown.connect(leave, weak=False)
    # Root is the user's choice, and Celery's warning is about pickle, which is not accepted here.
    os.environ.setdefault("C_FORCE_ROOT", "1")
    flags = ["--without-gossip", "--without-mingle", f"--hostname=datatrans-{os.getpid()}@%h", *celery_flags]
    if not store.settings.broker:
        flags.append("--without-heartbeat")
    app.worker_main(["--quiet", "worker", "--pool=prefork", *flags])


def die_with(parent: int) -> None:
    """Lead a process group of its own, out of the terminal's reach, that ends when `parent` does."""
    os.setsid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, name="parent", daemon=True).start()
