"""What `plan` can tell about a load into Oracle."""

from collections.abc import Iterable, Iterator

from datatrans.actions import Method
from datatrans.databases.follow.advice import list_problems
from datatrans.databases.oracle.catalog.indexes import read_indexes
from datatrans.databases.oracle.catalog.privileges import Privileges
from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.ddl.foreign_keys import is_within_run
from datatrans.databases.oracle.load.data_checks import parse_check
from datatrans.databases.oracle.load.grants import MissingGrants
from datatrans.databases.oracle.load.plan import LoadPlan, plan_load
from datatrans.databases.oracle.session import Session
from datatrans.databases.oracle.transaction import METHODS
from datatrans.databases.portable.table import ForeignKey
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, PassingError, name_some
from datatrans.model.inspection import TablePlan


def dry_run(session: Session, request: LoadRequest, table: OpenTable, result: TablePlan) -> None:
    session.begin()
    privileges = Privileges(session)
    missing = MissingGrants(session, request, privileges)

    def report(needed: Iterable[str]) -> None:
        if (grants := dict.fromkeys(needed)) and privileges.are_known:
            result.problems.append(
                f"{session.user} lacks privileges. Have an administrator run: {'; '.join(grants)}"
            )

    if found := look_up(session, request.target):
        checks.check_is_table(request.target, found.kind == "TABLE")
        report(missing.list_for_rows())
    load = Load(session, request, privileges, table, *table.to_portable())
    plan = plan_load(load)
    report(missing.list_for_plan(plan))
    result.shared = list(plan.shared)
    result.statements = [
        *plan.shared,
        *plan.following.list_all(),
        *plan.partitions,
        *METHODS[plan.method](load, plan).describe(),
    ]
    result.notes = list(dict.fromkeys((*plan.notes, *plan.following.pending.values())))
    if not privileges.are_known:
        result.notes.append(
            f"The privileges of {session.user} were not checked, since it cannot read SESSION_PRIVS."
        )
    if plan.method is not Method.CREATE:
        result.notes += _list_side_effects(session, request, plan)
        required = (
            c.name
            for c in plan.table.columns
            if c.not_null and not (c.has_default or c.is_identity or c.is_generated)
        )
        result.problems += checks.list_unfilled_columns(required, plan.columns)
    for condition in request.checks:
        if plan.new or plan.following.followed:
            result.notes.append(
                "Its checks are not tried, since the load has yet to create or alter the table."
            )
            break
        try:
            parse_check(session, request, condition)
        except PassingError:
            raise
        except DatatransError as error:
            result.problems.append(str(error))
    load.rows.check_readable(plan.mapping.sources)
    result.problems += list_problems(
        request, table, plan.mapping.find_lossy_values(load.rows), plan.following
    )


def _list_side_effects(session: Session, request: LoadRequest, plan: LoadPlan) -> Iterator[str]:
    target, keys = request.target, plan.foreign_keys
    if request.action.empties and plan.method is Method.APPLY_CHANGES:
        yield "If more than half of the rows differ, all are deleted and inserted instead."
    for name in plan.triggers:
        yield f"Trigger {name} is off for all sessions while the rows are applied."
    if neighbours := sorted({table for key in keys for table in (key.child, key.parent)} - {target}):
        when = "for the whole copy" if plan.into == target else "while the rows are applied"
        yield f"Writes to {name_some(neighbours)} may wait {when}, since foreign keys tie them to this table."
    for key in keys:
        if is_within_run(request, key) and not request.together:
            yield f"Foreign key {key.name} of {key.child} is dropped until both tables are loaded, if their rows disagree."
        if request.action.removes_rows and key.parent == target and not _is_indexed(session, key):
            yield f"Each deleted row scans {key.child}, which has no index on ({', '.join(key.columns)})."


def _is_indexed(session: Session, key: ForeignKey) -> bool:
    indexes, _ = read_indexes(session, key.child, key.columns)
    return any(set(each.index.columns[: len(key.columns)]) == set(key.columns) for each in indexes)
