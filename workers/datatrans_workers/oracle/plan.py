"""Decides what a load will do to the target, without changing anything. `plan` and the load both use it."""

from dataclasses import dataclass, field

from datatrans.errors import DatatransError
from datatrans.job import TableAction
from datatrans.names import TableName
from datatrans_workers import rules
from datatrans_workers.database import Order
from datatrans_workers.oracle import privileges, receipts
from datatrans_workers.oracle.catalog import bind, describe, list_foreign_keys, list_triggers, look_up
from datatrans_workers.oracle.create import Builder, Definition, define_schema
from datatrans_workers.oracle.keys import is_within_run
from datatrans_workers.oracle.refill import Refill
from datatrans_workers.oracle.session import Session, qualify
from datatrans_workers.oracle.staging import name_staging
from datatrans_workers.oracle.types import LONGS
from datatrans_workers.portable.pairing import Pairing
from datatrans_workers.portable.table import Table

_ALWAYS_GENERATED = """
SELECT column_name FROM all_tab_identity_cols WHERE owner = :owner AND table_name = :name AND generation_type = 'ALWAYS'
"""


@dataclass
class LoadPlan:
    action: str
    """CREATE, LOAD (into an empty table), or the job's table_action."""
    pairing: Pairing
    into: TableName
    """Where the rows go first: the table itself, or a staging table."""
    old: Table | None = None
    definition: Definition | None = None
    refill: Refill | None = None
    """For a staged load of a table that exists."""
    shared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_load(session: Session, order: Order, source: Table, built_as: TableName) -> LoadPlan:
    """A new table is `built_as` this name."""
    action, shared = order.job.table_action, define_schema(session, order.target.schema)
    old = describe(session, order.target)
    if old is None or action is TableAction.REPLACE:
        plan = _plan_creation(session, order, source, old, built_as)
    else:
        plan = _plan_reload(session, order, source, old)
    plan.shared = shared
    if action is TableAction.APPEND and look_up(session, receipts.locate_receipts(order)) is None:
        plan.shared.append(receipts.define_receipts(order))
    return plan


def list_firing(session: Session, order: Order, action: str) -> list[TableName]:
    """The triggers that the load would set off against the job's wish."""
    events = {"MERGE": ("INSERT", "UPDATE"), "TRUNCATE": ("INSERT", "UPDATE", "DELETE")}.get(
        action, ("INSERT",)
    )
    return [
        trigger.name
        for trigger in ([] if order.job.fire_triggers else list_triggers(session, order.target))
        if trigger.is_enabled and any(event in trigger.events for event in events)
    ]


def check_empty(session: Session, order: Order) -> None:
    rules.check_empty(order.job.table_action is None and session.finds(qualify(order.target)))


def _plan_creation(
    session: Session, order: Order, source: Table, old: Table | None, built_as: TableName
) -> LoadPlan:
    made = Builder(session, order, source, built_as).build()
    pairing = Pairing.by_name(source.columns, made.columns, order.scope.naming.translate, order.job.convert)
    if old is None:
        return LoadPlan("CREATE", pairing, built_as, definition=made, notes=made.notes)
    lost = [f"trigger {trigger.name.name}" for trigger in list_triggers(session, old.name)]
    lost += (
        f"foreign key {key.name} of {key.child}"
        for key in list_foreign_keys(session, old.name)
        if key.child != old.name and key.parent_columns not in made.unique
    )
    rules.check_replaceable(lost)
    names = [column.name for column in made.columns]
    grants, is_complete = privileges.copy_grants(session, old.name, built_as, names)
    made.after += grants
    if not is_complete:
        made.notes.append(f"any grants on the old table that {session.user} cannot see")
    refill = Refill(old, built_as, names, TableAction.REPLACE)
    return LoadPlan(TableAction.REPLACE, pairing, built_as, old, made, refill, notes=made.notes)


def _plan_reload(session: Session, order: Order, source: Table, old: Table) -> LoadPlan:
    action = order.job.table_action or "LOAD"
    pairing = Pairing.by_name(
        source.columns, old.columns, order.scope.naming.translate, order.job.convert
    ).loaded
    plan = LoadPlan(action, pairing, old.name, old)
    check_empty(session, order)
    if action == TableAction.TRUNCATE and old.keys:
        privileges.check_sees_children(session, old.name)
    for column in (column for column in pairing.targets if column.is_identity):
        if (column.name,) in session.query(_ALWAYS_GENERATED, **bind(old.name)):
            raise DatatransError(
                f'The target\'s column "{column.name}" is GENERATED ALWAYS, and takes no values. Make it BY DEFAULT.'
            )
        plan.notes.append(f'the position of identity column "{column.name}"')
    # Keys and triggers are set aside only where the rows call for it, and only for the moment of the refill.
    has_keys = any(
        key.child == key.parent
        or (is_within_run(order, key) if key.child == old.name else action == TableAction.TRUNCATE)
        for key in list_foreign_keys(session, old.name)
    )
    if action == TableAction.MERGE or has_keys or list_firing(session, order, action):
        if long := [column.name for column in pairing.targets if column.type.sql in LONGS]:
            raise DatatransError(
                f'This load needs a staging table, and Oracle cannot copy the LONG column "{long[0]}" from one. '
                "Make it a LOB, or use table_action=REPLACE."
            )
        plan.into = name_staging(order, session.user)
        plan.refill = Refill(old, plan.into, [column.name for column in pairing.targets], action)
    return plan
