"""What `plan` can tell about a load into PostgreSQL."""

from datatrans.errors import DatatransError, PassingError
from datatrans.job import TableAction
from datatrans.names import quote
from datatrans_workers import rules
from datatrans_workers.database import Forecast, Order, Source
from datatrans_workers.postgres.catalog import Tree, describe
from datatrans_workers.postgres.feed import open_feed
from datatrans_workers.postgres.keys import list_keys
from datatrans_workers.postgres.links import describe_link
from datatrans_workers.postgres.locks import find_handle
from datatrans_workers.postgres.partitions import leave_out_alike
from datatrans_workers.postgres.plan import LoadPlan, choose_keys, plan_load
from datatrans_workers.postgres.session import Session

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


def foresee(session: Session, order: Order, source: Source) -> Forecast:
    session.begin(mode="READ ONLY")
    table = find_handle(session, order.target)
    if table and order.job.table_action is TableAction.SKIP:
        return Forecast("SKIP", notes=[rules.EXISTS])
    forecast = Forecast(order.job.table_action or "LOAD" if table else "CREATE")
    try:
        if table:
            rules.check_is_table(table.name, table.kind in "rp")
        feed = open_feed(order, source, session)
        old = describe(session, order.target)
        old = old and leave_out_alike(order, feed.tree, old)
        plan = plan_load(session, order, feed, old)
        forecast.statements = [
            *plan.shared,
            *plan.before,
            *plan.after,
            *(describe_link(link.detail) for link in plan.links),
        ]
        forecast.notes = [f"Not carried over: {note}" for note in plan.notes]
        forecast.problems += _find_missing_privileges(session, order, plan, old)
        if old and plan.action != TableAction.REPLACE:
            forecast.problems += [
                f"The target's column {quote(column.name)} needs a value, and the source has none for it."
                for column in old.root.columns
                if column.not_null and not (column.default or column.identity or column in plan.columns)
            ]
        feed.check_readable()
        forecast.problems += feed.find_misfits()
        for key in choose_keys(order, list_keys(session, table)) if table else ():
            forecast.notes.append(f"Foreign key {key.name} of {key.child.name} is set aside during the load.")
    except PassingError:
        raise
    except DatatransError as error:
        forecast.problems.append(str(error))
    return forecast


def _find_missing_privileges(session: Session, order: Order, plan: LoadPlan, old: Tree | None) -> list[str]:
    may, missing = session.query(_MAY, order.target.schema), []
    creates = plan.action in ("CREATE", TableAction.REPLACE)
    if may["schema"] is None and not may["database"]:
        missing.append("CREATE on the database")
    if may["schema"] is False and (creates or plan.shared):
        missing.append(f"CREATE on schema {order.target.schema}")
    if plan.merge and not may["temporary"]:
        missing.append("TEMPORARY on the database")
    if old and creates and not old.root.is_owned:
        missing.append(f"ownership of {order.target}")
    if old and not creates:
        oid, columns = old.root.oid, [column.name for column in plan.columns]
        for privilege in ("INSERT", *(("SELECT", "UPDATE") if plan.merge else ())):
            if session.query(_MAY_ON_COLUMNS, oid, privilege, columns) is False:
                missing.append(f"{privilege} on {order.target}")
        if plan.action == TableAction.TRUNCATE and not session.query(_MAY_ON_TABLE, oid, "TRUNCATE"):
            missing.append(f"TRUNCATE on {order.target}")
        if session.query(_HIDES_ROWS, oid):
            missing.append(f"BYPASSRLS, since {order.target} has row-level security")
    return [f"The target's role lacks {privilege}." for privilege in missing]
