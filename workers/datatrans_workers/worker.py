"""One worker process: wins leases, does their tasks, and keeps connections open between them."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from datatrans.errors import DatatransError, PassingError
from datatrans.queue import Queue
from datatrans.redaction import describe_error
from datatrans.states import TaskKind, TaskState
from datatrans.store import Db, Store, leases, slots, tasks
from datatrans.store.leases import Attempt, LeaseLostError
from datatrans.store.processes import name_process
from datatrans_workers import steps
from datatrans_workers.lease import Lease, StoppedError
from datatrans_workers.run_site import RunSite
from datatrans_workers.transfer import Transfer
from datatrans_workers.vitals import Vitals

log = logging.getLogger(__name__)
_MOST_SITES = 4
_IDLE_SECONDS = 20
_MOST_DEATHS = 3


class TableFailedError(Exception):
    """Marks the Celery task as failed, for Flower."""


class Worker:
    def __init__(self, store: Store, queue: Queue, owner: str | None, vitals: Vitals) -> None:
        self._store, self._queue, self._owner, self._vitals = store, queue, owner, vitals
        self._name = name_process()
        self._sites: dict[int, RunSite] = {}
        self._lease: Lease | None = None
        self._next: slots.Nudge | None = None
        self._working, self._closed = threading.Lock(), threading.Event()
        self._idle_since = time.monotonic()
        threading.Thread(target=self._tend, name="lease", daemon=True).start()

    def serve(self, task_id: int) -> dict[str, Any]:
        """Act on one message. The result is only for people to read."""
        with self._working:
            try:
                result = self._do(task_id)
                # A command's own workers have one run and no onlookers, so the queue would only add delay.
                while self._owner and self._next:
                    result = self._do(self._next.task_id)
                if self._next:
                    with suppress(PassingError):
                        self._queue.send([self._next])
            finally:
                self._lease, self._idle_since = None, time.monotonic()
        if result.get("state") is TaskState.FAILED:
            raise TableFailedError(result["message"])
        return {
            key: value if isinstance(value, int) else str(value)
            for key, value in result.items()
            if value is not None
        }

    def close(self) -> None:
        self._closed.set()
        self._vitals.show_life(is_working=False)
        self._close_sites()

    def _do(self, task_id: int) -> dict[str, Any]:
        store, self._next = self._store, None
        attempt = store.insist(lambda db: leases.win_lease(db, task_id, self._name, store.settings.lease))
        if attempt is None:
            return {"message": "Nothing to do: this message was a repeat."}
        self._lease = lease = Lease(store, attempt, self._pass_slot_on)
        try:
            if attempt.kind is not TaskKind.TRANSFER:
                return self._do_step(lease)
            site = self._open_site(attempt)
            outcome = Transfer(lease, site, is_ours=attempt.owner == self._owner).run()
        except LeaseLostError:
            self._next = None
            log.warning("%s was taken over by another worker", attempt.label)
            return {"message": "Taken over by another worker."}
        log.info(
            "%s %s: %s, %s",
            site.run.name,
            attempt.label,
            outcome.state,
            outcome.message or f"{outcome.rows} rows",
        )
        return {"job": site.run.name, "table": attempt.label, **vars(outcome)}

    def _do_step(self, lease: Lease) -> dict[str, Any]:
        attempt = lease.attempt
        try:
            lease.check()
            if attempt.deaths > _MOST_DEATHS:
                raise DatatransError(f"{attempt.deaths} workers died or froze on its {attempt.kind} task.")
            if attempt.kind is TaskKind.CALL:
                from datatrans_workers.calling import call_function

                call_function(lease)
            elif attempt.kind is TaskKind.PREPARE:
                steps.prepare_run(lease, self._open_site(attempt))
            else:
                steps.complete_links(lease, self._open_site(attempt))
        except StoppedError:
            self._close_sites()
            if lease.is_aborted:
                lease.finish(TaskState.WITHDRAWN, message=tasks.STOPPED)
            else:
                lease.requeue(0, begun=False)
        except LeaseLostError:
            raise
        except Exception as error:
            self._close_sites()
            log.error("Run %d: %s", attempt.run_id, error, exc_info=not isinstance(error, DatatransError))
            steps.fail_run(lease, describe_error(error))
            return {"state": TaskState.FAILED, "message": describe_error(error)}
        return {}

    def _pass_slot_on(self, db: Db) -> None:
        """Give the slot that has just come free to the run's next task, without waiting for a scheduler."""
        self._next = None
        assert self._lease is not None
        attempt = self._lease.attempt
        site = self._sites.get(attempt.run_id)
        if (
            site
            and attempt.slot is not None
            and attempt.owner == self._owner
            and not self._vitals.is_draining
        ):
            with suppress(sa.exc.IntegrityError), db.begin_nested():
                self._next = slots.fill_slot(db, attempt.run_id, site.run.name, attempt.slot)

    def _open_site(self, attempt: Attempt) -> RunSite:
        site = self._sites.pop(attempt.run_id, None)
        if site is None or not site.run.prepared:
            if site:
                site.close()
            site = self._store.insist(lambda db: RunSite(self._store, db, attempt.run_id))
        self._sites[attempt.run_id] = site
        if len(self._sites) > _MOST_SITES:
            self._sites.pop(next(iter(self._sites))).close()
        return site

    def _close_sites(self) -> None:
        while self._sites:
            self._sites.popitem()[1].close()

    def _tend(self) -> None:
        """Renew the lease while there is one, and close connections that are not being used."""
        pause = min(0.5, self._store.settings.lease / 6)
        while not self._closed.wait(pause):
            self._vitals.show_life(is_working=self._working.locked())
            try:
                if lease := self._lease:
                    lease.renew(is_leaving=self._vitals.is_past_drain)
                elif time.monotonic() - self._idle_since > _IDLE_SECONDS and self._working.acquire(False):
                    try:
                        self._close_sites()
                    finally:
                        self._working.release()
            except Exception:
                log.exception("The lease could not be renewed")
