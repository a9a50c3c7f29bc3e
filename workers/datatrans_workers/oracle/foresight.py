"""What `plan` can tell about a load into Oracle."""

from datatrans.errors import DatatransError, PassingError
from datatrans.job import TableAction
from datatrans_workers import rules
from datatrans_workers.database import Forecast, Order, Source
from datatrans_workers.oracle.catalog import list_foreign_keys, look_up
from datatrans_workers.oracle.create import define_staging, define_table
from datatrans_workers.oracle.keys import define_key, is_within_run
from datatrans_workers.oracle.plan import LoadPlan, list_firing, plan_load
from datatrans_workers.oracle.session import Session, qualify


def foresee(session: Session, order: Order, source: Source) -> Forecast:
    session.begin()
    found = look_up(session, order.target)
    if found and order.job.table_action is TableAction.SKIP:
        return Forecast("SKIP", notes=[rules.EXISTS])
    forecast = Forecast(order.job.table_action or "LOAD" if found else "CREATE")
    try:
        if found:
            rules.check_is_table(order.target, found.kind == "TABLE")
        table, rows = source.open_portable(order)
        plan = plan_load(session, order, table, order.target)
        forecast.statements = [*plan.shared, *_list_statements(session, order, plan)]
        forecast.notes = [f"Not carried over: {note}" for note in plan.notes]
        if plan.old and not plan.definition:
            forecast.notes += _list_set_aside(session, order, plan)
            loaded = {column.name for column in plan.pairing.targets}
            forecast.problems += [
                f'The target\'s column "{column.name}" needs a value, and the source has none for it.'
                for column in plan.old.columns
                if column.not_null
                and not (
                    column.has_default or column.is_identity or column.is_generated or column.name in loaded
                )
            ]
        rows.check_readable(plan.pairing.sources)
        forecast.problems += plan.pairing.find_misfits(rows)
    except PassingError:
        raise
    except DatatransError as error:
        forecast.problems.append(str(error))
    return forecast


def _list_statements(session: Session, order: Order, plan: LoadPlan) -> list[str]:
    if made := plan.definition:
        dropping = [f"DROP TABLE {qualify(order.target)} PURGE"] * bool(plan.old)
        return [
            *dropping,
            define_table(order.target, made.columns),
            *made.after,
            *map(define_key, made.links),
        ]
    if plan.refill:
        staged = define_staging(plan.into, plan.pairing.targets)
        return [staged, *plan.refill.list_statements(list_foreign_keys(session, order.target))]
    return [f"DELETE FROM {qualify(order.target)}"] * (plan.action == TableAction.TRUNCATE)


def _list_set_aside(session: Session, order: Order, plan: LoadPlan) -> list[str]:
    notes = [
        f"Trigger {name} is off for all sessions while the rows land."
        for name in list_firing(session, order, plan.action)
    ]
    return notes + [
        f"Foreign key {key.name} of {key.child} is set aside until both tables are loaded, if their rows disagree."
        for key in list_foreign_keys(session, order.target)
        if is_within_run(order, key)
    ]
