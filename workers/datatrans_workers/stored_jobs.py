"""The task with which any Celery client starts a stored job."""

import logging
import time

from datatrans.errors import UsageError
from datatrans.starting import start_job
from datatrans.store import Store, StoreUnavailableError, jobs

log = logging.getLogger(__name__)


def run_stored_job(store: Store, name: str) -> int:
    """Returns the run's id. Unlike a nudge, this message is never sent again, so an outage is waited out."""
    while True:
        try:
            with store.read() as db:
                job = jobs.get_job(db, str(name), store.cipher)
            run_id = start_job(store, job, None)[0]
        except StoreUnavailableError as error:
            log.warning("%s", error)
            time.sleep(1)
        except UsageError as error:
            log.warning("datatrans.run_job started nothing: %s", error)
            raise
        else:
            log.info("datatrans.run_job started run %d of %s", run_id, job.name)
            return run_id
