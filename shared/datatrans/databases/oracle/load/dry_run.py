"""What `plan` can tell about a load into Oracle."""

from collections.abc import Iterator

from datatrans.databases import checks
from datatrans.databases.drift import add_advice, list_problems
from datatrans.databases.incremental import Increment
from datatrans.databases.oracle.catalog.constraints import list_foreign_keys
from datatrans.databases.oracle.catalog.indexes import read_indexes
from datatrans.databases.oracle.catalog.privileges import Privileges
from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.ddl.foreign_keys import define_key, is_within_run
from datatrans.databases.oracle.ddl.staging import define_drop, define_publish
from datatrans.databases.oracle.ddl.steps import gather_statistics
from datatrans.databases.oracle.load.blanking import define_blanking
from datatrans.databases.oracle.load.grants import MissingGrants
from datatrans.databases.oracle.load.plan import LoadPlan, plan_load
from datatrans.databases.oracle.session import Session, qualify
from datatrans.databases.portable.table import ForeignKey
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.errors import name_some
from datatrans.model.inspection import TablePlan


def dry_run(session: Session, request: LoadRequest, table: OpenTable, result: TablePlan) -> None:
    session.begin()
    privileges = Privileges(session)
    missing = MissingGrants(session, request, privileges)

    def report(grants: list[str]) -> None:
        if grants and privileges.are_known:
            result.problems.append(
                f"{session.user} lacks privileges. Have an administrator run: {'; '.join(grants)}"
            )

    if found := look_up(session, request.target):
        checks.check_is_table(request.target, found.kind == "TABLE")
        report(missing.list_for_rows())
    definition, rows = table.to_portable()
    plan = plan_load(session, request, table, definition, Increment.find(request, table), privileges, {})
    report(missing.list_for_plan(plan))
    keys = list_foreign_keys(session, request.target)
    pre_sql, post_sql = checks.list_hooks(request, qualify(request.target))
    result.statements = [
        *plan.shared,
        *plan.following,
        *pre_sql,
        *(define_blanking(request.target, column) for column in plan.blanked),
        *plan.before,
        *_list_finishing(request, plan, keys),
        *post_sql,
    ]
    result.notes = [f"Not carried over: {note}" for note in plan.notes]
    if not privileges.are_known:
        result.notes.append(
            f"The privileges of {session.user} were not checked, since it cannot read SESSION_PRIVS."
        )
    if plan.old and not plan.definition:
        result.notes += _list_side_effects(session, request, plan, keys)
        required = (
            c.name
            for c in plan.old.columns
            if c.not_null and not (c.has_default or c.is_identity or c.is_generated)
        )
        result.problems += checks.list_unfilled_columns(
            required, {c.name for c in plan.column_mapping.targets}
        )
    rows.check_readable(plan.column_mapping.sources)
    result.problems += (
        add_advice(lossy, plan.unfollowed) for lossy in plan.column_mapping.find_lossy_values(rows)
    )
    result.problems += list_problems(table, plan.unfollowed)


def _list_finishing(request: LoadRequest, plan: LoadPlan, keys: list[ForeignKey]) -> list[str]:
    statistics = gather_statistics(plan.into if plan.definition else request.target).sql.removesuffix(";")
    if made := plan.definition:
        publishing = define_publish(request, plan.into, replaces=plan.old is not None)
        finishing = (step.sql for step in made.after)
        return [*finishing, statistics, *publishing, *made.renames, *map(define_key, made.links)]
    if staged := plan.shortcut or plan.staged_apply:
        return [*staged.list_statements(keys), define_drop(plan.into), statistics]
    return [statistics]


def _list_side_effects(
    session: Session, request: LoadRequest, plan: LoadPlan, keys: list[ForeignKey]
) -> Iterator[str]:
    target = request.target
    if plan.shortcut:
        yield "If more than half of the rows differ, all are deleted and inserted instead."
    for name in plan.triggers:
        yield f"Trigger {name} is off for all sessions while the rows are applied."
    if neighbours := sorted({table for key in keys for table in (key.child, key.parent)} - {target}):
        when = "for the whole copy" if plan.into == target else "while the rows are applied"
        yield f"Writes to {name_some(neighbours)} may wait {when}, since foreign keys tie them to this table."
    for key in keys:
        if is_within_run(request, key):
            yield f"Foreign key {key.name} of {key.child} is dropped until both tables are loaded, if their rows disagree."
        deletes = request.action.empties or request.action.deletes
        if deletes and key.parent == target and not _is_indexed(session, key):
            yield f"Each deleted row scans {key.child}, which has no index on ({', '.join(key.columns)})."


def _is_indexed(session: Session, key: ForeignKey) -> bool:
    indexes, _ = read_indexes(session, key.child, key.columns)
    return any(set(each.index.columns[: len(key.columns)]) == set(key.columns) for each in indexes)
