"""How far runs have got, summed in the store so that the number of their tables does not matter."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from datatrans.model.states import OPEN, TaskState
from datatrans.results import RunProgress
from datatrans.store.reports.run_reports import is_listed
from datatrans.store.runs.runs import RunRecord
from datatrans.store.schema.columns import now
from datatrans.store.schema.runs import run_tables, tasks
from datatrans.store.statements import Db

# Even an empty table takes about as long as this many bytes.
_TABLE_WEIGHT = 1_000_000


def measure_progress(db: Db, runs: Sequence[RunRecord]) -> dict[int, RunProgress]:
    ids, weight = [run.id for run in runs], sa.cast(run_tables.c.size + _TABLE_WEIGHT, sa.Double)
    read = sa.case(
        (tasks.c.rows == 0, 0),
        (tasks.c.rows >= run_tables.c.expected_rows, 0.9),
        else_=0.9 * tasks.c.rows / run_tables.c.expected_rows,
    )
    done = weight * sa.case(
        (tasks.c.state == TaskState.COMPLETED, 1.0), (tasks.c.state == TaskState.RUNNING, read), else_=0
    )
    transfers = sa.select(
        tasks.c.run_id,
        tasks.c.state,
        sa.func.count().label("number"),
        sa.func.count().filter(run_tables.c.finished_count == 0).label("unfinished"),
        sa.func.sum(tasks.c.rows).label("rows"),
        sa.func.sum(done).label("done"),
        sa.func.sum(done).filter(run_tables.c.finished_count == 0).label("first_done"),
        sa.func.sum(weight - done).label("left"),
        sa.func.max(weight - done).label("most_left"),
        sa.func.sum(sa.func.coalesce(tasks.c.finished_at, now()) - tasks.c.started_at).label("seconds"),
    ).join_from(tasks, run_tables, tasks.c.run_table_id == run_tables.c.id)
    groups: dict[int, list[Any]] = defaultdict(list)
    shown = sa.or_(sa.false(), *map(is_listed, ids))
    for group in db.execute(transfers.where(shown).group_by(tasks.c.run_id, tasks.c.state)):
        groups[group.run_id].append(group)
    finished = run_tables.c.finished_count > 0
    tables = sa.select(
        run_tables.c.run_id,
        sa.func.count(),
        sa.func.count().filter(finished),
        sa.func.sum(weight),
        sa.func.sum(weight).filter(finished),
        sa.func.sum(run_tables.c.total_rows),
    )
    totals = {
        row[0]: row[1:]
        for row in db.execute(tables.where(run_tables.c.run_id.in_(ids)).group_by(run_tables.c.run_id))
    }
    return {run.id: _sum_up(run, groups[run.id], *totals.get(run.id, (0, 0, None, None, 0))) for run in runs}


def _sum_up(
    run: RunRecord,
    groups: list[Any],
    tables: int,
    finished: int,
    weight: float | None,
    finished_weight: float | None,
    committed_rows: int,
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
        tables_done=finished,
        not_ready=tables - finished - sum(group.unfinished for group in still_open),
        states={group.state.value: group.number for group in groups},
        rows=int(committed_rows)
        + sum(int(group.rows) for group in working if group.state is TaskState.RUNNING),
        fraction=((finished_weight or 0) + begun) / weight if weight else 0,
        seconds_left=seconds_left,
    )
