"""Starts and retries runs for programs that may send one request several times."""

import hashlib
import json
from collections.abc import Callable

from datatrans.errors import ConflictError, UsageError
from datatrans.job import Job
from datatrans.operations.runs.runs import retry_run, submit_job
from datatrans.store import Store
from datatrans.store.runs.requests import StartRequest, find_request


def start_once(store: Store, job: Job, date: str | int | None, key: str | None) -> tuple[int, bool]:
    """Returns the run's id, and whether this call has started it. A key holds for one job."""
    dated = job if date is None else job.on_date(date)
    request = _make_request(f"job {job.name.upper()}", key, None if date is None else str(dated.date))
    return _once(store, request, lambda: (submit_job(store, dated, job, request), True))


def retry_once(store: Store, run_id: int, accept: bool, key: str | None) -> tuple[int, bool]:
    """Returns the run that copies the failed tables, and whether this call has started it."""
    request = _make_request(f"retry {run_id}", key, accept)

    def retry() -> tuple[int, bool]:
        retried = retry_run(store, run_id, accept=accept, request=request)
        if not (retried.queued or retried.is_new_run):
            raise ConflictError(f"Run {retried.id} has no failed table that could be copied again.")
        return retried.id, retried.is_new_run

    return _once(store, request, retry)


def _make_request(subject: str, key: str | None, body: object) -> StartRequest:
    digest = key and hashlib.sha256(json.dumps([subject, key]).encode()).hexdigest()
    return StartRequest(digest, json.dumps(body))


def _once(store: Store, request: StartRequest, start: Callable[[], tuple[int, bool]]) -> tuple[int, bool]:
    if earlier := _find_earlier(store, request):
        return earlier, False
    try:
        return start()
    except ConflictError:
        # The same request may have been quicker on another connection.
        if earlier := _find_earlier(store, request):
            return earlier, False
        raise


def _find_earlier(store: Store, request: StartRequest) -> int | None:
    with store.read() as db:
        found = find_request(db, request.key) if request.key else None
    if found and found[1] != request.body:
        raise UsageError(
            f"This Idempotency-Key has started run {found[0]}, with another body. Give a new key."
        )
    return found[0] if found else None
