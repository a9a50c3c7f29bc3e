"""What `plan` can tell about a load into Oracle."""

from datatrans.databases import checks
from datatrans.databases.incremental import Increment
from datatrans.databases.oracle.catalog.tables import list_foreign_keys, look_up
from datatrans.databases.oracle.ddl.foreign_keys import define_key, is_within_run
from datatrans.databases.oracle.ddl.staging import define_drop, define_publish
from datatrans.databases.oracle.load.plan import LoadPlan, list_firing, plan_load
from datatrans.databases.oracle.session import Session
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.model.inspection import TablePlan


def dry_run(session: Session, request: LoadRequest, table: OpenTable, result: TablePlan) -> None:
    session.begin()
    if found := look_up(session, request.target):
        checks.check_is_table(request.target, found.kind == "TABLE")
    definition, rows = table.to_portable()
    plan = plan_load(session, request, definition, Increment.find(request, table))
    result.statements = [*plan.shared, *plan.before, *_list_finishing(session, request, plan)]
    result.notes = [f"Not carried over: {note}" for note in plan.notes]
    if plan.old and not plan.definition:
        result.notes += _list_suspended(session, request)
        required = (
            c.name
            for c in plan.old.columns
            if c.not_null and not (c.has_default or c.is_identity or c.is_generated)
        )
        result.problems += checks.list_unfilled_columns(
            required, {c.name for c in plan.column_mapping.targets}
        )
    rows.check_readable(plan.column_mapping.sources)
    result.problems += plan.column_mapping.find_lossy_values(rows)


def _list_finishing(session: Session, request: LoadRequest, plan: LoadPlan) -> list[str]:
    if made := plan.definition:
        publishing = define_publish(request, plan.into, replaces=plan.old is not None)
        return [*made.after, *publishing, *made.renames, *map(define_key, made.links)]
    if plan.staged_apply:
        return [
            *plan.staged_apply.list_statements(list_foreign_keys(session, request.target)),
            define_drop(plan.into),
        ]
    return []


def _list_suspended(session: Session, request: LoadRequest) -> list[str]:
    notes = [
        f"Trigger {name} is off for all sessions while the rows are applied."
        for name in list_firing(session, request)
    ]
    return notes + [
        f"Foreign key {key.name} of {key.child} is dropped until both tables are loaded, if their rows disagree."
        for key in list_foreign_keys(session, request.target)
        if is_within_run(request, key)
    ]
