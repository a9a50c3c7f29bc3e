"""Which worker processes have a task in hand."""

import sqlalchemy as sa

from datatrans.states import TaskState
from datatrans.store.database import Db
from datatrans.store.schema import tasks


def list_busy_workers(db: Db) -> list[str]:
    """As HOST:PID."""
    running = sa.select(tasks.c.worker).where(tasks.c.slot.is_not(None), tasks.c.state == TaskState.RUNNING)
    return list(db.scalars(running))
