"""Runs a job through the real store, scheduler and worker code in this process, with no Celery between them.

For tests of what arrives, which would otherwise spend most of their time starting processes.
"""

from contextlib import suppress

from datatrans.job import Job
from datatrans.settings import Settings
from datatrans.starting import start_job
from datatrans.states import TaskKind
from datatrans.store import Store, reports, runs
from datatrans_scheduler.dispatching import Dispatcher
from datatrans_scheduler.pool import Pool
from datatrans_workers.vitals import Vitals
from datatrans_workers.worker import TableFailedError, Worker
from tests.support.waiting import wait_for


def make_job(**parameters):
    return Job(**{key: getattr(value, "url", value) for key, value in parameters.items()})


class Inline:
    def __init__(self, home):
        self.store = Store(Settings.load(home=home))
        self._nudges = []
        self._pool = Pool(1, "polling-")
        self._dispatcher = Dispatcher(self.store, self, self._pool, None, lambda: None)
        self._worker = Worker(self.store, self, None, Vitals())

    def send(self, nudges):
        self._nudges += nudges

    def count_messages(self):
        return len(self._nudges)

    def start(self, **parameters):
        return start_job(self.store, make_job(**parameters), None)[0]

    def step(self, run_id, work=tuple(TaskKind)):
        """One round of the scheduler, and the tasks of these kinds that follow from it. Returns the run."""
        self._dispatcher.step()
        while nudge := next((nudge for nudge in self._nudges if nudge.kind in work), None):
            self._nudges.remove(nudge)
            with suppress(TableFailedError):
                self._worker.serve(nudge.task_id)
        with self.store.read() as db:
            return reports.report_run(db, runs.get_run(db, run_id))

    def finish(self, run_id):
        return wait_for(lambda: (run := self.step(run_id)).state.has_ended and run, lambda: self.step(run_id))

    def close(self):
        """Also the queue's `close`, which the dispatcher calls."""

    def shut_down(self):
        self._pool.close(wait=5)
        self._dispatcher.close()
        self._worker.close()
        self.store.close()
