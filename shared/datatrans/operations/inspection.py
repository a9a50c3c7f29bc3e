"""`plan` and `verify`, which look at a job's tables without changing anything."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from datatrans.alerts.receivers import check_urls
from datatrans.databases.hiding import check_hiding
from datatrans.databases.job_connections import JobConnections
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks, guards
from datatrans.errors import BusyError, DatatransError, ReadOnlyError, UsageError, name_some
from datatrans.job import Job
from datatrans.job.descriptions import describe_job, describe_rules
from datatrans.job.sql_checks import check_sql
from datatrans.model.inspection import Comparison, GroupPlan, TablePlan, Verification
from datatrans.model.layout import Layout, Remembered
from datatrans.operations.connections import describe_limits, resolve_job
from datatrans.operations.dates import fill_in_date
from datatrans.operations.lost_tables import look_for_losses
from datatrans.operations.slots import holding_job_slots
from datatrans.redaction import redact_sql
from datatrans.scope.lost import describe_stale
from datatrans.scope.scope import Scope, find_collisions
from datatrans.store import Db, Store
from datatrans.store.runs.histories import HistoryReader
from datatrans.store.runs.layouts import find_layouts, has_layouts

_Result = TypeVar("_Result")
_DEFAULT_STALL_TIMEOUT = 12
_ENDS = ("source", "target")


def plan_job(
    job: Job, store: Store | None = None, note: Callable[[str], object] | None = None
) -> Iterator[TablePlan]:
    """`note` is called with what there is to say of the job as a whole."""
    check_urls(job)
    check_sql(job)
    job, clock = fill_in_date(resolve_job(store, job) if store else job, store)
    limits = describe_limits(store, job) if store else []
    with _connect(job, store, "plan") as connections:
        poll = connections.repository.check() if connections.repository else None
        requests, stale = _list_requests(connections, store)
        collisions = find_collisions(request.run_table for request in requests)
        unwritable = _describe_unwritable(connections) + (
            connections.repository.list_refusals() if connections.repository else []
        )
        sequences = connections.carry_sequences(is_dry=True)
        carried = (
            f"Sequences that no table uses are carried too: {name_some(sequences, 5)}." if sequences else None
        )
        shares_snapshot = job.reads_one_instant and len(requests) > 1
        caveat = connections.source.describe_snapshot_caveat() if shares_snapshot else None
        group = connections.target.foresee_group(requests) if job.is_group and requests else GroupPlan()
        for remark in filter(
            None,
            (
                carried,
                connections.left_out,
                stale,
                caveat,
                *group.notes,
                *_describe_unused_checks(job, requests),
                *describe_job(job),
                *limits,
                clock.describe(),
            ),
        ):
            if note:
                note(redact_sql(remark))
        for request, plan in zip(
            requests, connections.map_in_parallel(_plan, requests, job.degree, _ENDS), strict=True
        ):
            collision = collisions.get(request.run_table.key)
            # A filter may be for a row that is still to come.
            key = request.run_table.key
            rows = (
                poll.find_row_problem(job, key)
                if poll and job.writes_status and (key in poll.rows or not job.status_filter)
                else None
            )
            plan.problems = [*unwritable, *group.problems, *plan.problems, *filter(None, (collision, rows))]
            yield plan


def verify_job(job: Job, store: Store | None = None) -> Iterator[Verification]:
    job, _ = fill_in_date(resolve_job(store, job) if store else job, store)
    with _connect(job, store, "verify") as connections:
        requests, _ = _list_requests(connections, store)
        if collisions := find_collisions(request.run_table for request in requests):
            raise UsageError(next(iter(collisions.values())))
        yield from connections.map_in_parallel(_verify, requests, job.degree, _ENDS)


def _plan(connections: JobConnections, request: LoadRequest) -> TablePlan:
    plan = TablePlan(
        str(request.source), str(request.target), request.run_table.size, request.run_table.expected_rows
    )
    try:
        _wait_for_locks(connections, partial(_dry_run, connections, request, plan))
    except DatatransError as error:
        plan.problems.append(str(error))
    connections.rollback()
    for texts in (plan.statements, plan.shared, plan.notes, plan.problems):
        texts[:] = map(redact_sql, texts)
    return plan


def _verify(connections: JobConnections, request: LoadRequest) -> Verification:
    try:
        return Verification(
            str(request.source), _wait_for_locks(connections, partial(_compare, connections, request))
        )
    except DatatransError as error:
        return Verification(str(request.source), None, str(error))
    finally:
        connections.rollback()


def _describe_unused_checks(job: Job, requests: list[LoadRequest]) -> Iterator[str]:
    names = [name for request in requests for name in request.run_table.placement.names]
    for check in job.check:
        if not check.table.matches_any(names):
            yield f"check={check} applies to no table of this run."


def _describe_unwritable(connections: JobConnections) -> list[str]:
    try:
        connections.target.check()
    except ReadOnlyError as error:
        return [str(error)]
    return []


@contextmanager
def _connect(job: Job, store: Store | None, label: str) -> Iterator[JobConnections]:
    stall_timeout = store.settings.lease if store else _DEFAULT_STALL_TIMEOUT
    with (
        holding_job_slots(store, label, job) as held,
        closing(JobConnections(held, stall_timeout)) as connections,
    ):
        yield connections


def _wait_for_locks(connections: JobConnections, look: Callable[[], _Result]) -> _Result:
    """A table that is being reloaded is looked at once that has committed."""
    deadline = time.monotonic() + connections.job.outage_timeout.total_seconds()
    while True:
        try:
            return look()
        except BusyError:
            connections.rollback()
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _compare(connections: JobConnections, request: LoadRequest) -> Comparison:
    _check_found(request)
    with connections.source.open_table(request.read) as table:
        return connections.target.compare(request, table)


def _dry_run(connections: JobConnections, request: LoadRequest, plan: TablePlan) -> None:
    _check_found(request)
    exists, renaming = connections.target.has_table(request.target), []
    if not exists and (former := request.former):
        # It can only be looked at under the name that it still has.
        exists, renaming = True, connections.target.define_rename(former.target, request.target)
        placement, history = replace(request.run_table.placement, target=former.target), request.history
        request = replace(
            request, run_table=replace(request.run_table, placement=placement), find_history=lambda _: history
        )
    plan.action = request.action.name if exists else "CREATE"
    if exists and request.action.method is None:
        plan.notes.append(checks.EXISTS)
        return
    with connections.source.open_table(request.read_for(exists)) as table:
        check_hiding(request, table)
        connections.target.dry_run(request, table, plan)
        plan.statements += renaming
        plan.notes += table.notes
        plan.notes += describe_rules(request.job, request.run_table.placement.names, request.rules)
        if request.rules.min_rows or guards.needs_old_rows(request):
            old_rows = (
                connections.target.count_rows(request) if exists and guards.needs_old_rows(request) else 0
            )
            plan.problems += filter(None, [guards.find_refusal(request, table.count_rows(), old_rows)])
        if (
            exists
            and request.action.deletes
            and not (request.rules.max_shrink or plan.problems or request.action.needs_empty)
        ):
            old_rows = connections.target.count_rows(request)
            plan.problems += filter(
                None, [guards.find_mass_delete(table.count_rows(limit=old_rows), old_rows)]
            )


def _list_requests(connections: JobConnections, store: Store | None) -> tuple[list[LoadRequest], str | None]:
    """Also returns the warning about the tables that the source has lost."""
    job, tables = (
        connections.job,
        sorted(connections.find_tables()[0], key=lambda table: table.placement.source),
    )
    together = frozenset(table.key for table in tables if job.is_group)
    if store is None:
        scope = Scope(tables, connections.naming)
        return [LoadRequest(job, table, scope, together=together) for table in tables], None

    def read(query: Callable[[Db], _Result]) -> _Result:
        with store.read() as db:
            return query(db)

    def list_layouts(table: Layout) -> list[Remembered]:
        return read(lambda db: find_layouts(db, job, table))

    report = look_for_losses(read, connections, tables)
    scope = Scope(tables, connections.naming, report.losses.lost)
    histories = HistoryReader(read, job, lambda: (table.placement for table in tables))
    layouts = list_layouts if read(lambda db: has_layouts(db, job)) else None
    requests = [
        LoadRequest(job, table, scope, find_history=histories, list_layouts=layouts, together=together)
        for table in tables
    ]
    return requests, describe_stale(report.stale)


def _check_found(request: LoadRequest) -> None:
    if problem := request.run_table.placement.problem:
        raise DatatransError(problem)
