"""Sees one run through. Without a broker it brings its own scheduler and workers."""

import fcntl
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import TextIO

from datatrans.errors import StoreUnavailableError
from datatrans.model.states import Stop, StopCause
from datatrans.operations import reports
from datatrans.operations.runs import Begin, stop_run
from datatrans.store import Store, processes
from datatrans.store.processes import Process, Role
from datatrans_console.display.progress import ProgressReporter
from datatrans_console.local.signals import count_signals
from datatrans_console.local.worker_group import WorkerGroup

_POLL_EVERY, _SHOW_EVERY = 0.04, 0.25
_ON_SIGNAL = (
    (Stop.FINISH, "Running transfers will finish. Press Ctrl-C again to roll them back."),
    (Stop.ABORT, "Rolling back. Press Ctrl-C again to leave that to the next start."),
)


def launch(store: Store, begin: Begin, degree: int, file: TextIO, owner: str | None = None) -> int:
    """Returns the run's id once it has ended."""
    if store.settings.broker and owner is None:
        return follow(store, begin(None), file)
    from datatrans_scheduler.loop import Loop
    from datatrans_scheduler.pool import Pool
    from datatrans_scheduler.pruning import Pruner
    from datatrans_scheduler.runs.service import RunService

    process = Process(Role.COMMAND, owner) if owner else Process(Role.COMMAND)
    with ExitStack() as stack:
        # One more than the degree, so that a frozen worker cannot keep its successor from starting.
        workers = WorkerGroup(store, process.id, degree + 1, drain=0)
        folder = store.settings.make_folder(store.settings.locate_queue(process.id))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        workers.start()
        stack.callback(workers.kill)
        # After the fork, so that the lock goes when this process does.
        fcntl.flock(stack.enter_context(open(folder / "lock", "w")), fcntl.LOCK_EX)
        with store.write() as db:
            processes.write_heartbeat(db, process, store.settings.lease)
        run_id = begin(process.id)
        service = RunService(store, process, Pool(1, "polling-"))
        service.start()
        stack.callback(service.stop)
        # No scheduler may ever run on this store, and its history must still end somewhere.
        pruning = Loop("pruning", Pruner(store, None).step)
        pruning.start()
        stack.callback(pruning.stop, wait=5)
        return follow(store, run_id, file, workers.keep_alive)


def follow(store: Store, run_id: int, file: TextIO, on_tick: Callable[[], None] = lambda: None) -> int:
    reporter, handled, shown = ProgressReporter(store, file), 0, 0.0
    signals = count_signals(limit=len(_ON_SIGNAL))
    with closing(reporter.display):
        while True:
            with suppress(StoreUnavailableError):
                if handled < len(signals):
                    stop, remark = _ON_SIGNAL[handled]
                    stop_run(store, run_id, stop, StopCause.SIGNAL)
                    reporter.display.report("stopping", remark)
                    handled += 1
                run = reports.get_run(store, run_id)
                if run.state.has_ended or time.monotonic() - shown > _SHOW_EVERY:
                    reporter.update(run)
                    shown = time.monotonic()
                if run.state.has_ended:
                    return run_id
            on_tick()
            time.sleep(_POLL_EVERY)
