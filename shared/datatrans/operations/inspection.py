"""`plan` and `verify`, which look at a job's tables without changing anything."""

from collections.abc import Iterator
from contextlib import closing

from datatrans.databases import checks
from datatrans.databases.job_connections import JobConnections
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, UsageError
from datatrans.job import Job
from datatrans.model.inspection import TablePlan, Verification
from datatrans.scope.scope import Scope, find_collisions

_LEASE = 60


def plan_job(job: Job) -> Iterator[TablePlan]:
    with closing(JobConnections(job, _LEASE)) as connections:
        if connections.repository:
            connections.repository.check()
        requests = _list_requests(connections)
        collisions = find_collisions(request.run_table for request in requests)
        for request in requests:
            table = request.run_table
            plan = TablePlan(str(request.source), str(request.target), table.size, table.expected_rows)
            try:
                _dry_run(connections, request, plan)
            except DatatransError as error:
                plan.problems.append(str(error))
            connections.rollback()
            if table.key in collisions:
                plan.problems.append(collisions[table.key])
            yield plan


def verify_job(job: Job) -> Iterator[Verification]:
    with closing(JobConnections(job, _LEASE)) as connections:
        requests = _list_requests(connections)
        if collisions := find_collisions(request.run_table for request in requests):
            raise UsageError(next(iter(collisions.values())))
        for request in requests:
            try:
                _check_found(request)
                with connections.source.open_table(request.read) as table:
                    verification = Verification(
                        str(request.source), connections.target.compare(request, table)
                    )
            except DatatransError as error:
                verification = Verification(str(request.source), None, str(error))
            connections.rollback()
            yield verification


def _dry_run(connections: JobConnections, request: LoadRequest, plan: TablePlan) -> None:
    _check_found(request)
    exists = connections.target.has_table(request.target)
    plan.action = request.strategy.name if exists else "CREATE"
    if exists and request.strategy.skips_existing:
        plan.notes.append(checks.EXISTS)
        return
    with connections.source.open_table(request.read) as table:
        connections.target.dry_run(request, table, plan)


def _list_requests(connections: JobConnections) -> list[LoadRequest]:
    scope = Scope(connections.find_tables()[0], connections.naming)
    tables = sorted(scope.tables, key=lambda table: table.placement.source)
    return [LoadRequest(connections.job, table, scope) for table in tables]


def _check_found(request: LoadRequest) -> None:
    if problem := request.run_table.placement.problem:
        raise DatatransError(problem)
