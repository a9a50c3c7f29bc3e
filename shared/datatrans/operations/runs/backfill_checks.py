"""Refuses to backfill a job in which one date's load would erase or double another's."""

from contextlib import closing
from datetime import date
from typing import TYPE_CHECKING

from datatrans.actions import ACTIONS, Method
from datatrans.errors import DatatransError, PassingError, UsageError
from datatrans.job import Job
from datatrans.job.placeholders import fill_in, uses_date
from datatrans.model.calendar import DAY
from datatrans.model.run_table import Placement, RunTable
from datatrans.scope.scope import Scope

if TYPE_CHECKING:
    from datatrans.databases.job_connections import JobConnections

# SQL that is the same for these two stands for a month or a year.
_NEIGHBOURS = date(2000, 1, 1), date(2000, 1, 2)


def check_backfill(job: Job, first: date, stall_timeout: float) -> bool:
    """Returns whether loading a date twice is as good as loading it once."""
    from datatrans.databases.job_connections import JobConnections

    if not any(uses_date(sql) for _, sql in job.list_sql()):
        raise UsageError(
            f"{job.name} does not use {{date}}, so each date would load the same rows. "
            "Give it a slice, as in slice=OWNER.TABLE:day = {date}."
        )
    with closing(JobConnections(job.for_run(first, 0), stall_timeout)) as connections:
        tables = connections.find_tables()[0]
        for table in tables:
            if harm := _find_harm(job, table.placement) or _find_overlap(job, table, first, connections):
                raise UsageError(
                    f"{job.name} cannot be backfilled, since {harm}. Use SYNC, and choose one date's rows by a slice alone, "
                    f"as in slice={table.placement.source}:day = {{date}}."
                )
    actions = (ACTIONS[job.choose_rules(table.placement.names).table_action] for table in tables)
    return not any(action.method is Method.APPEND or action.needs_empty for action in actions)


def _list_filters(job: Job, placement: Placement) -> list[str]:
    return [query.condition for query in job.query if query.table.matches_any(placement.names)]


def _list_values(job: Job, placement: Placement) -> list[str]:
    """The SQL that makes the table's values."""
    return [
        *(added.expression for added in job.list_added_columns(placement.names)),
        *(mask.expression for mask in job.remap_data if mask.column.table.matches_any(placement.names)),
        job.find_source_query(placement.source) or "",
    ]


def _is_daily(sql: str) -> bool:
    return len({fill_in(sql, {"date": day}) for day in _NEIGHBOURS}) > 1


def _find_harm(job: Job, placement: Placement) -> str | None:
    """What the job's SQL alone shows."""
    rules, table = job.choose_rules(placement.names), placement.source
    action, slice_ = ACTIONS[rules.table_action], rules.slice or ""
    reading = [*_list_filters(job, placement), *_list_values(job, placement)]
    if action.method is None:
        return (
            f"SKIP would load only the first date into {table}"
            if any(map(uses_date, (slice_, *reading)))
            else None
        )
    if action.needs_empty and not _is_daily(slice_):
        return f"without a table_action, the second date would find {table} filled"
    if action.method is Method.APPEND and not any(map(_is_daily, (slice_, *reading))):
        return f"under APPEND each date would add all rows of {table} again"
    is_erased = any(map(_is_daily, reading)) if uses_date(slice_) else any(map(uses_date, reading))
    if action.removes_rows and is_erased and not _is_daily(slice_):
        return f"under {action.name} each date would erase the others in {table}"
    return None


def _find_overlap(job: Job, table: RunTable, first: date, connections: "JobConnections") -> str | None:
    """A condition such as `day <= {date}` takes in other dates too. The first date's rows are searched for one of the next."""
    from datatrans.databases.requests import LoadRequest

    placement, rules = table.placement, job.choose_rules(table.placement.names)
    action, has_dated_values = ACTIONS[rules.table_action], any(map(uses_date, _list_values(job, placement)))
    filters = [sql for sql in _list_filters(job, placement) if uses_date(sql)]
    is_read, is_in_slice = (
        " AND ".join(f"({sql}\n)" for sql in filters) or "1 = 1",
        f"({rules.slice or '1 = 1'}\n)",
    )
    if action.method is Method.APPEND and not has_dated_values:
        condition, harm = f"{is_in_slice} AND {is_read}", "add rows again that"
    elif action.removes_rows and rules.slice and (filters or has_dated_values):
        is_lost = "1 = 1" if has_dated_values else f"CASE WHEN {is_read} THEN 1 ELSE 0 END = 0"
        condition, harm = f"{is_in_slice} AND {is_lost}", "erase rows that"
    else:
        return None
    request = LoadRequest(connections.job, table, Scope([table], connections.naming))
    try:
        with connections.source.open_table(request.read) as rows:
            overlaps = rows.narrow(fill_in(condition, {"date": first + DAY})).count_rows(limit=1)
    except PassingError:
        raise
    except DatatransError:
        # A filter may use a column that the job hides. Any other fault is for the first run to report.
        return None
    finally:
        connections.rollback()
    return f"{first + DAY} would {harm} {first} has loaded into {placement.source}" if overlaps else None
