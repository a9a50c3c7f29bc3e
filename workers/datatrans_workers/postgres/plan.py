"""Decides what a load will do to the target, without changing anything. `plan` and the load both use it."""

from dataclasses import dataclass, field, replace

from datatrans.errors import DatatransError, name_some
from datatrans.job import TableAction
from datatrans.store.links import Link
from datatrans_workers import rules
from datatrans_workers.database import Order
from datatrans_workers.postgres import partitions, receipts, reload
from datatrans_workers.postgres.catalog import Column, Tree
from datatrans_workers.postgres.create import Builder
from datatrans_workers.postgres.feed import Feed
from datatrans_workers.postgres.keys import ForeignKey
from datatrans_workers.postgres.merge import Merge
from datatrans_workers.postgres.session import Session, qualify
from datatrans_workers.postgres.supplies import Supplies


@dataclass
class LoadPlan:
    action: str
    """CREATE, LOAD (into an empty table), or the job's table_action."""
    columns: list[Column] = field(default_factory=list)
    """The target's columns that get values."""
    shared: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    merge: Merge | None = None
    uses_functions: bool = True
    """Whether users' code may run during the load, and expect its usual search path."""

    @property
    def starts_empty(self) -> bool:
        return self.action not in (TableAction.APPEND, TableAction.MERGE)


def choose_keys(order: Order, keys: list[ForeignKey]) -> list[ForeignKey]:
    """The foreign keys to drop for the load."""
    action, chosen = order.job.table_action, []
    for key in keys:
        if action is TableAction.REPLACE:
            must = key.is_incoming and not key.is_outgoing
        else:
            emptied = action is TableAction.TRUNCATE and not key.is_outgoing
            must = key.is_incoming and (emptied or (action is TableAction.MERGE and key.follows_updates))
        if must and not key.is_droppable:
            raise DatatransError(
                f"Foreign key {key.name} of {key.child.name} must be set aside for {action}, which only "
                "that table's owner can do. Connect as the owner."
            )
        peer = key.find_peer(order) if key.is_outgoing and action is not TableAction.REPLACE else None
        is_self = key.is_outgoing and key.is_incoming and action in (None, TableAction.TRUNCATE)
        is_unchecked = key.is_outgoing and not key.is_valid and action is not TableAction.REPLACE
        if must or (key.is_droppable and (is_self or is_unchecked or (peer and order.is_pending(peer)))):
            chosen.append(key)
    return chosen


def plan_load(session: Session, order: Order, feed: Feed, old: Tree | None) -> LoadPlan:
    supplies = Supplies(session, order.scope.naming)
    if old is None or order.job.table_action is TableAction.REPLACE:
        plan = _plan_creation(session, order, feed, old, supplies)
    else:
        plan = _plan_reload(session, order, feed, old)
        supplies.statements += partitions.define_missing(order, feed.tree, old)
    if order.job.table_action is TableAction.APPEND:
        allowed = receipts.can_use_receipts(session, order)
        if allowed is None:
            supplies.statements.append(receipts.define_receipts(order))
        elif not allowed:
            raise DatatransError(
                f"APPEND needs SELECT, INSERT and UPDATE on {receipts.locate_receipts(order)}."
            )
    plan.shared = supplies.statements
    plan.notes += supplies.notes
    for child in feed.tree.root.children:
        if not order.scope.find_by_source(child):
            plan.notes.append(f"the rows of {child}, which inherits from it and is not in this run")
    return plan


def _plan_creation(
    session: Session, order: Order, feed: Feed, old: Tree | None, supplies: Supplies
) -> LoadPlan:
    doomed = {table.oid for table in (old.root, *old.every_partition)} if old else set()
    needs = feed.find_needs()
    made = Builder(order, session, supplies, needs, doomed).build(feed.tree)
    columns = [replace(column, type=supplies.rewrite(column.type)) for column in made.columns]
    plan = LoadPlan(
        "CREATE", feed.match(columns, is_new=True), [], made.before, made.after, made.links, made.notes
    )
    plan.uses_functions = bool(needs.by_part)
    places = partitions.place_partitions(order, feed.tree)
    if old:
        kept = {order.target, *(places[member.name] for member in feed.tree.members)}
        if left := [parent for parent in old.root.parents if parent not in made.parents]:
            raise DatatransError(f"REPLACE would take the table out of {left[0]}. Use TRUNCATE.")
        replacing = reload.plan_replace(session, old, kept, [column.name for column in made.columns])
        plan.action, plan.before, plan.after = (
            "REPLACE",
            replacing.before + plan.before,
            plan.after + replacing.after,
        )
    adopted = [places[member.name] for member in feed.tree.members if places[member.name] in made.adopted]
    if adopted and order.job.table_action not in (
        TableAction.TRUNCATE,
        TableAction.REPLACE,
        TableAction.MERGE,
    ):
        raise DatatransError(
            f"Its partition {adopted[0]} exists as a table of its own. Use table_action=TRUNCATE."
        )
    plan.before += [f"TRUNCATE {qualify(name)}" for name in adopted]
    return plan


def _plan_reload(session: Session, order: Order, feed: Feed, old: Tree) -> LoadPlan:
    action, table = order.job.table_action, old.root
    plan = LoadPlan(action or "LOAD", feed.match(table.columns))
    events = reload.INSERT
    # Children that only the target has are where it keeps this table's rows.
    hides_rows = bool(table.children) and not feed.tree.root.children
    rows = table.sql if hides_rows else old.select_rows()
    if hides_rows and action is TableAction.TRUNCATE:
        plan.notes.append(f"the emptying of {name_some(table.children)}, which inherit from it on the target")
    if action is None:
        rules.check_empty(bool(session.ask(f"SELECT to_json(true) FROM {rows} LIMIT 1")))
    if action is TableAction.MERGE:
        plan.merge = Merge(table, plan.columns)
        events |= reload.UPDATE
    if action is TableAction.TRUNCATE:
        events |= reload.TRUNCATE
    if not order.job.fire_triggers:
        aside = reload.set_triggers_aside(old, events)
        plan.before, plan.after = aside.before, aside.after
    checks = reload.set_checks_aside(table, feed.tree.root.list_unchecked())
    plan.before += checks.before
    plan.after += checks.after
    if action is TableAction.TRUNCATE:
        emptied = (
            [member.only for member in old.members if member.kind != "p"] if old.left_out else [table.only]
        )
        plan.before += [f"TRUNCATE {', '.join(emptied)}"] if emptied else []
    return plan
