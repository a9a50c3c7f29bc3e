"""Makes the size of a batch independent of the machine's speed, and shows which tables shared one."""

import pytest
import sqlalchemy as sa

from datatrans.store.schema.runs import tasks
from datatrans_workers.tasks.run_context import RunContext
from datatrans_workers.tasks.transfer import batch


def fill_batches(set_attribute=setattr):
    """From a worker's first table on, a batch takes all that it can, and all the time that it needs."""
    set_attribute(RunContext, "batch_bytes", 1e9)
    set_attribute(batch, "_AIM_SECONDS", 600)
    set_attribute(batch, "MAX_SECONDS", 600)


@pytest.fixture
def full_batches(monkeypatch):
    fill_batches(monkeypatch.setattr)


@pytest.fixture
def no_batches(monkeypatch):
    monkeypatch.setattr(batch, "MAX_TABLES", 1)


def list_batched(store, run):
    """The names of the run's tables that ended in a batch, and not by themselves afterwards."""
    found = sa.select(tasks.c.label).where(
        tasks.c.run_id == run.id, tasks.c.batch_size > 1, tasks.c.attempt == 1
    )
    with store.read() as db:
        return sorted(label.partition(".")[2] for label in db.scalars(found))
