"""Why a live run cannot move at all: a process or the broker is gone."""

from typing import NamedTuple

from datatrans.results import NextStep
from datatrans.store import processes
from datatrans.store.runs.records import RunRecord
from datatrans.store.statements import Db

BROKER_STEP = "Start Redis, or restore the way to it. Runs then go on by themselves."


class Stall(NamedTuple):
    cause: str
    step: NextStep

    def __str__(self) -> str:
        return f"{self.cause} {self.step.text}"


def describe_killed(run: RunRecord) -> Stall:
    step = f"Start it again to go on, or run `datatrans cancel {run.id}`."
    return Stall("Its command was killed.", NextStep(step))


def find_stall(db: Db, run: RunRecord) -> Stall | None:
    if run.state.has_ended:
        return None
    if run.owner and not processes.is_alive(db, run.owner):
        return describe_killed(run)
    if not run.owner and (missing := processes.find_missing_roles(db)):
        commands = " and ".join(f"`datatrans {role}`" for role in missing)
        return Stall(
            f"No {' and no '.join(missing)} is alive.", NextStep(f"Start {commands}, or `datatrans up`.")
        )
    if error := processes.find_broker_error(db):
        return Stall(f"{error.rstrip('.')}.", NextStep(BROKER_STEP))
    return None
