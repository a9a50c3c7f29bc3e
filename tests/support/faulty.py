"""`datatrans`, with a fault built in. Run as `python -m tests.support.faulty FAULT ARGUMENTS...`.

SIGKILL or SIGSTOP: a worker sends itself that signal, once, at the boundary that its table is named after.
no-lease-check: a worker's writes to the store no longer ask whether its attempt still has the task.
"""

import os
import signal
import sys
from pathlib import Path

import sqlalchemy as sa

from datatrans.repository import Repository
from datatrans.store import leases
from datatrans.store.schema import tasks
from datatrans_console.main import main
from datatrans_workers.lease import Lease
from datatrans_workers.postgres.target import PostgresTarget
from datatrans_workers.transfer import Transfer

# (class, method, before or after it)
BOUNDARIES = {
    "leased": (Transfer, "run", "before"),
    "claiming": (Lease, "note", "after"),
    "claimed": (Repository, "claim", "after"),
    "streaming": (Lease, "advance", "after"),
    "loaded": (PostgresTarget, "load", "after"),
    "cleared": (PostgresTarget, "commit", "before"),
    "committed": (PostgresTarget, "commit", "after"),
    "recorded": (Repository, "release", "before"),
    "reported": (Repository, "release", "after"),
}
_table = [""]


def strike_at(boundary, number):
    owner, name, when = BOUNDARIES[boundary]
    original = getattr(owner, name)

    def strike():
        mark = Path(os.environ["DATATRANS_HOME"]).parent / f"struck-{_table[0]}"
        if _table[0].endswith(f".{boundary}") and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), number)

    def wrapper(self, *arguments, **keywords):
        if owner is Transfer:
            _table[0] = self._attempt.label
        if when == "before":
            strike()
        result = original(self, *arguments, **keywords)
        if when == "after":
            strike()
        return result

    setattr(owner, name, wrapper)


def remove_lease_check():
    anyone = sa.and_(tasks.c.id == sa.bindparam("task"), sa.bindparam("number", type_=sa.Integer) > 0)
    for name in ("_RENEW", "_RECORD", "_REQUEUE", "_FINISH"):
        statement = getattr(leases, name)._generate()
        statement._where_criteria = (anyone,)
        setattr(leases, name, statement)


if __name__ == "__main__":
    fault = sys.argv.pop(1)
    if fault == "no-lease-check":
        remove_lease_check()
    else:
        for name in BOUNDARIES:
            strike_at(name, signal.Signals[fault])
    main()
