"""The task with which any Celery client starts a stored job."""

import logging

from datatrans.errors import UsageError
from datatrans.operations.runs.runs import start_job
from datatrans.operations.schedules import get_stored_job
from datatrans.store import Store, wait_for_store

log = logging.getLogger(__name__)


def run_stored_job(store: Store, name: str) -> int:
    """Returns the run's id. Nobody sends this message again, so an outage of the store is waited out."""
    try:
        run_id = wait_for_store(lambda: start_job(store, get_stored_job(store, str(name)), None).id)
    except UsageError as error:
        log.warning("datatrans.run_job started nothing: %s", error)
        raise
    log.info("datatrans.run_job started run %d of %s", run_id, name)
    return run_id
