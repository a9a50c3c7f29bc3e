"""Sees one run through. Without a broker it brings its own scheduler and workers."""

import fcntl
import gc
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, TextIO

from datatrans.errors import StoreUnavailableError
from datatrans.model.states import Stop, StopCause
from datatrans.operations.runs import reports
from datatrans.operations.runs.reports import RunRecord
from datatrans.operations.runs.runs import Begin, stop_run
from datatrans.operations.slots import wait_for_release
from datatrans.store import Store, processes
from datatrans.store.processes import Process, Role
from datatrans_console.display.output import count, say
from datatrans_console.display.progress import ProgressReporter
from datatrans_console.local.signals import count_signals
from datatrans_console.local.worker_group import WorkerGroup
from datatrans_scheduler.loop import Loop
from datatrans_scheduler.pool import Pool

if TYPE_CHECKING:
    from datatrans_scheduler.runs.service import RunService

_POLL_EVERY, _SHOW_EVERY = 0.1, 0.25
_ON_SIGNAL = (
    (Stop.FINISH, "Running transfers will finish. Press Ctrl-C again to roll them back."),
    (Stop.ABORT, "Rolling back. Press Ctrl-C again to leave that to the next start."),
)


def launch(
    store: Store,
    begin: Begin,
    degree: int,
    file: TextIO,
    owner: str | None = None,
    wait_limit: float | None = None,
) -> int:
    """Returns the run's id once it has ended, or after `wait_limit` seconds."""
    with closing(Server(file, owner, wait_limit)) as server:
        return server.launch(store, begin, degree)


class Server:
    """Serves runs one after the other, with the same workers. They start with the first."""

    def __init__(self, file: TextIO, owner: str | None = None, wait_limit: float | None = None) -> None:
        self._file, self._owner, self._wait_limit = file, owner, wait_limit
        self._process = Process(Role.COMMAND, owner) if owner else Process(Role.COMMAND)
        self._stack, self._is_alerting = ExitStack(), False
        self._signals: list[int] | None = None
        self._workers: WorkerGroup | None = None
        self._service: RunService | None = None

    def launch(self, store: Store, begin: Begin, degree: int) -> int:
        if store.settings.broker and self._owner is None:
            return follow(store, begin(None), self._file, self._wait_limit, signals=self._count_signals())
        workers = self._workers = self._workers or self._start_workers(store, degree)
        run_id = begin(self._process.id)
        service = self._service = self._service or self._start_service(store)
        service.wake()
        run = reports.get_run(store, run_id)
        if not self._is_alerting and (run.notifies or run.deadline):
            self._stack.enter_context(_alerting(store, run.name))
            self._is_alerting = True
        follow(
            store,
            run_id,
            self._file,
            self._wait_limit,
            workers.keep_alive,
            lambda: service.store_silence,
            self._count_signals(),
        )
        if run.connections:
            wait_for_release(store, run_id)
        return run_id

    @property
    def is_signalled(self) -> bool:
        return bool(self._signals)

    def _count_signals(self) -> list[int]:
        """Not before the workers have been forked, which would inherit the handlers."""
        if self._signals is None:
            self._signals = count_signals(limit=len(_ON_SIGNAL))
        return self._signals

    def close(self) -> None:
        self._stack.close()

    def _start_workers(self, store: Store, degree: int) -> WorkerGroup:
        process, stack = self._process, self._stack
        # One more than the degree, so that a frozen worker cannot keep its successor from starting.
        workers = WorkerGroup(store, process.id, degree + 1, drain=0)
        folder = store.settings.make_folder(store.settings.locate_queue(process.id))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        workers.start()
        stack.callback(workers.kill)
        # After the fork, so that the lock goes when this process does.
        fcntl.flock(stack.enter_context(open(folder / "lock", "w")), fcntl.LOCK_EX)  # noqa: SIM115
        with store.write() as db:
            processes.write_heartbeat(db, process, store.settings.lease)
        return workers

    def _start_service(self, store: Store) -> "RunService":
        # These load while the workers start.
        from datatrans_scheduler.pruning import Pruner
        from datatrans_scheduler.runs.service import RunService

        service = RunService(store, self._process, Pool(1, "polling-"))
        service.start()
        self._stack.callback(service.stop)
        # No scheduler may ever run on this store, and its history must still end somewhere.
        pruning = Loop("pruning", Pruner(store, None).step)
        pruning.start()
        self._stack.callback(pruning.stop, wait=5)
        return service


@contextmanager
def _alerting(store: Store, job: str) -> Iterator[None]:
    from datatrans_scheduler.alerting import Alerter

    loop = Loop("alerting", (alerter := Alerter(store)).step)
    loop.start()
    try:
        yield
    finally:
        loop.stop(wait=5)
    if left := alerter.flush(job):
        say(
            f"datatrans: {count(left, 'alert')} could not be sent. A scheduler, or this job's next run, will try again.",
            sys.stderr,
        )


def follow(
    store: Store, run_id: int, file: TextIO, wait_limit: float | None,
    on_tick: Callable[[], None] = lambda: None, measure_write_outage: Callable[[], float] = float,
    signals: list[int] | None = None,
) -> int:  # fmt: skip
    gc.freeze()
    gc.enable()  # The `run` command starts without it.
    reporter, handled, shown = ProgressReporter(store, file), 0, 0.0
    signals, began = count_signals(limit=len(_ON_SIGNAL)) if signals is None else signals, time.monotonic()
    run, run_read_at, away_since = None, began, None
    with closing(reporter.display):
        while wait_limit is None or time.monotonic() - began < wait_limit:
            try:
                if handled < len(signals):
                    stop, remark = _ON_SIGNAL[handled]
                    stop_run(store, run_id, stop, StopCause.SIGNAL)
                    reporter.display.report("stopping", remark)
                    handled += 1
                run, run_read_at, away_since = reports.get_run(store, run_id), time.monotonic(), None
                if run.state.has_ended or time.monotonic() - shown > _SHOW_EVERY:
                    reporter.update(run)
                    shown = time.monotonic()
                if run.state.has_ended:
                    break
            except StoreUnavailableError:
                away_since = away_since or time.monotonic()
            outage = max(time.monotonic() - away_since if away_since else 0, measure_write_outage())
            if outage > store.settings.lease and (
                signals or _is_overdue(run, time.monotonic() - run_read_at, outage)
            ):
                raise StoreUnavailableError(
                    f"The store {store.settings.store} is unavailable, so run {run_id} is left as it is. When the "
                    f"store is back, start this command again or run `datatrans cancel {run_id}`."
                )
            on_tick()
            time.sleep(min(_POLL_EVERY, 0.005 + (time.monotonic() - began) / 100))
    return run_id


def _is_overdue(run: RunRecord | None, read_ago: float, outage: float) -> bool:
    """Without a store, nothing else can enforce the run's limits."""
    if run is None:
        return False
    is_late = bool(run.timeout and run.started_at and run.read_at + read_ago > run.started_at + run.timeout)
    return is_late or outage > run.outage_timeout
