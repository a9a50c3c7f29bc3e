"""How far runs have got, summed in the store so that the number of their tables does not matter."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from datatrans.model.states import OPEN, TaskState
from datatrans.results import RunProgress
from datatrans.store.reports.run_table_reports import join_present
from datatrans.store.runs.records import RunRecord
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import run_tables, tasks
from datatrans.store.statements import Db

# Even an empty table takes about as long as this many bytes.
_TABLE_WEIGHT = 1_000_000
_DONE = (TaskState.COMPLETED, TaskState.SKIPPED)

_WEIGHT = sa.cast(run_tables.c.size + _TABLE_WEIGHT, sa.Double)
_SHARE_READ = sa.case(
    (tasks.c.rows == 0, 0),
    (tasks.c.rows >= run_tables.c.expected_rows, 0.9),
    else_=0.9 * tasks.c.rows / run_tables.c.expected_rows,
)
_LEFT = _WEIGHT * sa.case((tasks.c.state == TaskState.RUNNING, 1 - _SHARE_READ), else_=1)
_SUMS = sa.select(
    run_tables.c.run_id,
    tasks.c.state,
    sa.func.count().label("tables"),
    sa.func.sum(run_tables.c.total_rows).label("committed_rows"),
    sa.func.sum(tasks.c.rows).label("rows"),
    sa.func.sum(_WEIGHT).label("weight"),
    sa.func.sum(_LEFT).label("left"),
    sa.func.max(_LEFT).label("most_left"),
    # The transfers of a batch share their time.
    sa.func.sum(
        (sa.func.coalesce(tasks.c.finished_at, now()) - tasks.c.started_at) / tasks.c.batch_size
    ).label("seconds"),
).group_by(run_tables.c.run_id, tasks.c.state)


def measure_progress(db: Db, runs: Sequence[RunRecord]) -> dict[int, RunProgress]:
    groups: dict[int, list[Any]] = defaultdict(list)
    for group in db.execute(join_present(_SUMS, runs)):
        groups[group.run_id].append(group)
    return {run.id: _sum_up(run, groups[run.id]) for run in runs}


def _sum_up(run: RunRecord, groups: list[Any]) -> RunProgress:
    """Each group holds the sums over the tables of one state."""
    running = [group for group in groups if group.state is TaskState.RUNNING]
    done = [group for group in groups if group.state in _DONE]
    weight = sum(group.weight for group in groups)
    return RunProgress(
        tables=sum(group.tables for group in groups),
        tables_done=sum(group.tables for group in done),
        not_ready=sum(group.tables for group in groups if group.state is None),
        states={group.state.value: group.tables for group in groups if group.state},
        rows=int(sum(group.committed_rows for group in groups) + sum(group.rows for group in running)),
        fraction=sum(map(_weigh_done, done + running)) / weight if weight else 0,
        seconds_left=_estimate(run, groups),
    )


def _weigh_done(group: Any) -> float:
    return float(group.weight if group.state in _DONE else group.weight - group.left)


def _estimate(run: RunRecord, groups: list[Any]) -> float | None:
    working = [group for group in groups if group.state in (TaskState.COMPLETED, TaskState.RUNNING)]
    still_open = [group for group in groups if group.state in OPEN]
    done = sum(map(_weigh_done, working))
    if not (still_open and done):
        return None
    # However many workers there are, the largest table takes its time.
    left = max(sum(group.left for group in still_open) / run.degree, *(g.most_left for g in still_open))
    return float(left * sum(group.seconds or 0 for group in working) / done)
