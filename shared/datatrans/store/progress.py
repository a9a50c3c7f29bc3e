"""How far runs have got, summed in the store so that the number of their tables does not matter."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from datatrans.states import OPEN, TaskState
from datatrans.store.database import Db
from datatrans.store.runs import RunRecord
from datatrans.store.schema import now, tasks, watched

# Even an empty table takes about as long as this many bytes.
_TABLE_WEIGHT = 1_000_000


@dataclass(frozen=True)
class RunProgress:
    tables: int
    tables_done: int
    not_ready: int
    """Watched tables that have never been queued."""
    states: dict[str, int]
    """Its transfers, counted by state."""
    rows: int
    fraction: float
    """Of the watched tables' size."""
    seconds_left: float | None
    """For what is queued or running, at the pace so far."""


def measure_progress(db: Db, runs: Sequence[RunRecord]) -> dict[int, RunProgress]:
    ids, weight = [run.id for run in runs], sa.cast(watched.c.size + _TABLE_WEIGHT, sa.Double)
    read = sa.case(
        (tasks.c.rows == 0, 0),
        (tasks.c.rows >= watched.c.expected_rows, 0.9),
        else_=0.9 * tasks.c.rows / watched.c.expected_rows,
    )
    done = weight * sa.case(
        (tasks.c.state == TaskState.COMPLETED, 1.0), (tasks.c.state == TaskState.RUNNING, read), else_=0
    )
    transfers = sa.select(
        tasks.c.run_id,
        tasks.c.state,
        sa.func.count().label("number"),
        sa.func.count().filter(watched.c.turns == 0).label("unturned"),
        sa.func.sum(tasks.c.rows).label("rows"),
        sa.func.sum(done).label("done"),
        sa.func.sum(done).filter(watched.c.turns == 0).label("first_done"),
        sa.func.sum(weight - done).label("left"),
        sa.func.max(weight - done).label("most_left"),
        sa.func.sum(sa.func.coalesce(tasks.c.finished_at, now()) - tasks.c.started_at).label("seconds"),
    ).join_from(tasks, watched, tasks.c.watched_id == watched.c.id)
    groups: dict[int, list[Any]] = defaultdict(list)
    for group in db.execute(transfers.where(tasks.c.run_id.in_(ids)).group_by(tasks.c.run_id, tasks.c.state)):
        groups[group.run_id].append(group)
    turned = watched.c.turns > 0
    tables = sa.select(
        watched.c.run_id,
        sa.func.count(),
        sa.func.count().filter(turned),
        sa.func.sum(weight),
        sa.func.sum(weight).filter(turned),
    )
    totals = {
        row[0]: row[1:]
        for row in db.execute(tables.where(watched.c.run_id.in_(ids)).group_by(watched.c.run_id))
    }
    return {run.id: _sum_up(run, groups[run.id], *totals.get(run.id, (0, 0, None, None))) for run in runs}


def _sum_up(
    run: RunRecord,
    groups: list[Any],
    tables: int,
    turned: int,
    weight: float | None,
    turned_weight: float | None,
) -> RunProgress:
    working = [group for group in groups if group.state in (TaskState.COMPLETED, TaskState.RUNNING)]
    still_open = [group for group in groups if group.state in OPEN]
    done, seconds_left = sum(float(group.done) for group in working), None
    if still_open and done:
        # However many workers there are, the largest table takes its time.
        left = max(
            sum(group.left for group in still_open) / run.degree, *(group.most_left for group in still_open)
        )
        seconds_left = left * sum(group.seconds for group in working) / done
    begun = sum(float(group.first_done or 0) for group in still_open)
    return RunProgress(
        tables=tables,
        tables_done=turned,
        not_ready=tables - turned - sum(group.unturned for group in still_open),
        states={group.state.value: group.number for group in groups},
        rows=sum(int(group.rows) for group in working),
        fraction=((turned_weight or 0) + begun) / weight if weight else 0,
        seconds_left=seconds_left,
    )
