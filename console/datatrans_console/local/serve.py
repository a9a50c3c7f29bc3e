"""Runs a scheduler until SIGTERM or SIGINT."""

import logging
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from datatrans.errors import StoreUnavailableError
from datatrans.monitoring.health import Address, serve_health
from datatrans.operations.apply import apply_definitions
from datatrans.store import Store, wait_for_store
from datatrans.store.runs.leases import list_busy_workers
from datatrans_console.display.schedules import reporting_problems
from datatrans_console.local.signals import count_signals
from datatrans_console.local.worker_group import WorkerGroup
from datatrans_scheduler import Scheduler

log = logging.getLogger(__name__)
_POLL_EVERY = 0.2
# After the drain, for the workers to roll back and hand their tasks back.
_HAND_BACK = 10


def make_scheduler(store: Store, file: Path | None) -> Scheduler:
    """The store may go away again just after it has been opened."""
    if file is None:
        return wait_for_store(lambda: Scheduler(store=store))
    from datatrans.config.file import read_file

    with reporting_problems():
        definitions = read_file(file)
        # Made first, so that an interval which starts at once is not missed.
        scheduler = wait_for_store(lambda: Scheduler(**definitions.scheduler, store=store))
        for item in wait_for_store(lambda: apply_definitions(store, definitions)):
            log.info("%s %s %s: %s", item.change.capitalize(), item.kind, item.name, item.words)
            for warning in item.warnings:
                log.warning("%s %s: %s", item.kind.capitalize(), item.name, warning)
    return scheduler


def serve_scheduler(scheduler: Scheduler, health: Address | None) -> None:
    signals = count_signals(limit=1)
    if health:
        from datatrans.monitoring.metrics import Metrics

        serve_health(health, scheduler.find_trouble, Metrics(scheduler.store).render)
    with scheduler:
        log.info("The scheduler is ready")
        while not signals:
            time.sleep(_POLL_EVERY)
    log.info("The scheduler has stopped")


def serve_together(scheduler: Scheduler, workers: WorkerGroup, drain: float) -> None:
    signals = count_signals(limit=2)
    with scheduler:
        log.info("The scheduler is ready")
        while not signals:
            workers.keep_alive()
            time.sleep(_POLL_EVERY)
        log.info("Stopping once the work in hand is done. A second signal leaves it to the next start.")
        workers.drain()
        scheduler.stop_firing()
        # Celery idles for seconds before it exits. It is polled twice, for a task that was taken just before the signal.
        deadline, idle_polls = time.monotonic() + drain + _HAND_BACK, 0
        while idle_polls < 2 and len(signals) < 2 and time.monotonic() < deadline:
            idle_polls = 0 if not workers.has_exited() and _are_busy(scheduler.store) else idle_polls + 1
            time.sleep(_POLL_EVERY)
        workers.kill()
    log.info("The scheduler has stopped")


def _are_busy(store: Store) -> bool:
    """Whether a task is running in a process group that a child of this process leads."""
    try:
        with store.read() as db:
            names = list_busy_workers(db)
    except StoreUnavailableError:
        return True
    for host, _, pid in (name.rpartition(":") for name in names):
        if host == socket.gethostname():
            with suppress(OSError):
                os.waitid(os.P_PID, os.getpgid(int(pid)), os.WEXITED | os.WNOHANG | os.WNOWAIT)
                return True
    return False
