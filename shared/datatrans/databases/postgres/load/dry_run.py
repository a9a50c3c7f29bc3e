"""What `plan` can tell about a load into PostgreSQL."""

from datatrans.databases import checks
from datatrans.databases.postgres.catalog.relation import describe
from datatrans.databases.postgres.ddl.links import describe_link
from datatrans.databases.postgres.load.foreign_keys import ForeignKey, choose_keys, define_restore, list_keys
from datatrans.databases.postgres.load.plan import LoadPlan, plan_load
from datatrans.databases.postgres.locks import find_handle
from datatrans.databases.postgres.session import Session
from datatrans.databases.postgres.sync.staging import INCOMING, define_like
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.model.inspection import TablePlan

_MAY = """
SELECT json_build_object(
    'database', has_database_privilege(current_database(), 'CREATE'),
    'temporary', has_database_privilege(current_database(), 'TEMPORARY'),
    'schema', (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1))
"""
_MAY_ON_TABLE = "SELECT to_json(has_table_privilege($1::oid, $2))"
_MAY_ON_COLUMNS = """
SELECT to_json(bool_and(has_column_privilege($1::oid, name, $2))) FROM json_array_elements_text($3) c(name)
"""
_HIDES_ROWS = "SELECT to_json(row_security_active($1::oid))"


def dry_run(session: Session, request: LoadRequest, table: OpenTable, result: TablePlan) -> None:
    session.begin(mode="READ ONLY")
    keys: list[ForeignKey] = []
    if handle := find_handle(session, request.target):
        checks.check_is_table(handle.name, handle.kind in "rp")
        keys = list_keys(session, handle)
    plan = plan_load(session, request, table, describe(session, request.target), choose_keys(request, keys))
    changes = plan.changes
    result.statements = [
        *plan.shared,
        *plan.before,
        *([define_like(INCOMING, changes.table, plan.copier.columns)] if changes else ()),
        plan.copier.build_copy_in(plan.into),
        *([*changes.define_pairing("true"), changes.build_change("true")] if changes else ()),
        *plan.after,
        *plan.analyze,
        *(statement for key in plan.dropped_keys for statement in define_restore(request, key)),
        *(describe_link(link.detail) for link in plan.links),
    ]
    result.notes = [f"Not carried over: {note}" for note in plan.notes]
    if changes:
        result.notes.append(
            "Where the rows that differ can be found beforehand, only those are copied and compared."
        )
        result.notes += (
            f"If the changes break or set off foreign key {key.name}, "
            + (
                "it is dropped and added again."
                if key.is_droppable
                else f"the table fails, since this role does not own {key.child.name}."
            )
            for key in keys
        )
    result.problems += _find_missing_privileges(session, request, plan)
    if plan.old and not plan.is_new:
        required = (c.name for c in plan.old.root.columns if c.not_null and not (c.default or c.identity))
        result.problems += checks.list_unfilled_columns(required, {c.name for c in plan.copier.columns})
    plan.copier.check_readable()
    result.problems += plan.copier.find_lossy_values()


def _find_missing_privileges(session: Session, request: LoadRequest, plan: LoadPlan) -> list[str]:
    may, missing = session.fetch_prepared(_MAY, request.target.schema), []
    old, creates = plan.old, plan.is_new
    if may["schema"] is None and not may["database"]:
        missing.append("CREATE on the database")
    if may["schema"] is False and (creates or plan.shared):
        missing.append(f"CREATE on schema {request.target.schema}")
    if plan.changes and not may["temporary"]:
        missing.append("TEMPORARY on the database")
    if old and creates and not old.root.is_owned:
        missing.append(f"ownership of {request.target}")
    if old and not creates:
        oid, columns = old.root.oid, [column.name for column in plan.copier.columns]
        for privilege in ("INSERT", *(("SELECT", "UPDATE") if plan.changes else ())):
            if session.fetch_prepared(_MAY_ON_COLUMNS, oid, privilege, columns) is False:
                missing.append(f"{privilege} on {request.target}")
        if request.strategy.empties and not session.fetch_prepared(_MAY_ON_TABLE, oid, "TRUNCATE"):
            missing.append(f"TRUNCATE on {request.target}")
        if request.strategy.deletes and not session.fetch_prepared(_MAY_ON_TABLE, oid, "DELETE"):
            missing.append(f"DELETE on {request.target}")
        if session.fetch_prepared(_HIDES_ROWS, oid):
            missing.append(f"BYPASSRLS, since {request.target} has row-level security")
    return [f"The target's role lacks {privilege}." for privilege in missing]
