"""Runs a scheduled Python function."""

import asyncio
import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from datatrans.errors import DatatransError, PassingError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans.schedules.functions import Function, load_function
from datatrans.store import Db
from datatrans.store.runs import runs
from datatrans.store.schedules import schedules
from datatrans_workers.environment import restoring_celery_variables
from datatrans_workers.tasks.lease import Lease


class _Interrupted(BaseException):
    """This is not an Exception, so that the function's own handlers let it through."""


def call_function(lease: Lease) -> None:
    def locate(db: Db) -> Function:
        run = runs.get_run(db, lease.attempt.run_id)
        assert run.function is not None
        return Function(run.function, run.schedule and schedules.find_folder(db, run.schedule))

    function = load_function(lease.read(locate))
    try:
        with restoring_celery_variables(), _interruptible(lease):
            _call(function)
    except _Interrupted:
        lease.check()
        raise DatatransError("The function was interrupted.") from None
    # The scheduler looks at a run again only once it is prepared.
    lease.finish(TaskOutcome(TaskState.COMPLETED), lambda db: runs.mark_prepared(db, lease.attempt.run_id))


def _call(function: Callable[[], object]) -> None:
    try:
        if inspect.iscoroutine(result := function()):
            asyncio.run(result)
    except SystemExit as ending:
        # It would otherwise end the pool's process, and be called again as if the worker had died.
        if ending.code:
            raise RuntimeError(f"The function called sys.exit({ending.code!r}).") from None
    except PassingError as error:
        # The function's own calls to datatrans may raise one, and a function that fails is not called again.
        raise DatatransError(str(error)) from None


@contextmanager
def _interruptible(lease: Lease) -> Iterator[None]:
    """A cancel, a lost lease or the end of the drain raises in the function, once, so that it can clean up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    thread, is_armed = threading.get_ident(), True

    def handle(*_: object) -> None:
        nonlocal is_armed
        if is_armed:
            is_armed = False
            raise _Interrupted

    # The handler stays, unarmed: a signal may still be on its way, and by default it would kill the process.
    signal.signal(signal.SIGUSR2, handle)
    with lease.interruptible(lambda: signal.pthread_kill(thread, signal.SIGUSR2)):
        try:
            yield
        finally:
            is_armed = False
