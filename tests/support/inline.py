"""Runs a job through the real store, scheduler and worker code in this process, with no Celery between them.

For tests of what arrives, which would otherwise spend most of their time starting processes.
"""

from contextlib import suppress

from datatrans.errors import DatatransError
from datatrans.job import Job
from datatrans.model.states import TaskKind
from datatrans.operations.inspection import plan_job
from datatrans.operations.runs.runs import start_job
from datatrans.settings import Settings
from datatrans.store import Store
from datatrans.store.reports import run_reports
from datatrans.store.runs import runs
from datatrans_scheduler.pool import Pool
from datatrans_scheduler.runs.dispatching import Dispatcher
from datatrans_workers.runtime.pool_status import PoolStatus
from datatrans_workers.runtime.worker import TableFailedError, Worker
from tests.support.waiting import wait_for


def make_job(**parameters):
    return Job(**{key: getattr(value, "url", value) for key, value in parameters.items()})


def foresees_problem(store, parameters):
    try:
        return any(plan.problems for plan in list(plan_job(make_job(**parameters), store)))
    except DatatransError:
        return True


class Inline:
    def __init__(self, home, **settings):
        self.store = Store(Settings.load(home=home, **settings))
        self._messages = []
        self._pool = Pool(1, "polling-")
        self._dispatcher = Dispatcher(self.store, self, self._pool, None, lambda: None)
        self._worker = Worker(self.store, self, None, PoolStatus())

    def send(self, messages, at_front=False):
        self._messages += messages

    def count_messages(self):
        return len(self._messages)

    def start(self, **parameters):
        return start_job(self.store, make_job(**parameters), None).id

    def step(self, run_id, work=tuple(TaskKind), limit=-1):
        """One round of the scheduler, and up to `limit` tasks of these kinds that follow from it. Returns the run."""
        self._dispatcher.step()
        while limit and (
            message := next((message for message in self._messages if message.kind in work), None)
        ):
            limit -= 1
            self._messages.remove(message)
            with suppress(TableFailedError):
                self._worker.serve(message.task_id)
        with self.store.read() as db:
            return run_reports.report_run(db, runs.get_run(db, run_id))

    def is_polling(self, run_id):
        return self._pool.is_busy_with(run_id)

    def finish(self, run_id, seconds=180):
        """The work itself counts towards the deadline, and on a busy machine the Mirror can take a minute."""
        return wait_for(
            lambda: (run := self.step(run_id)).state.has_ended and run,
            lambda: self.step(run_id),
            seconds=seconds,
        )

    def close(self):
        """Also the queue's `close`, which the dispatcher calls."""

    def shut_down(self):
        self._pool.close(wait=5)
        self._dispatcher.close()
        self._worker.close()
        self.store.close()
