"""Decides what a load will do to the target, without changing anything. `plan` and the load both use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from datatrans.actions import Facts, Method, Recovery, choose_method
from datatrans.databases.blanking import list_columns_to_blank
from datatrans.databases.follow.drift import Following
from datatrans.databases.follow.policy import sort_drifts
from datatrans.databases.follow.records import record_new_table
from datatrans.databases.incremental import Increment, choose_increment
from datatrans.databases.oracle.catalog.attachments import list_filters
from datatrans.databases.oracle.catalog.constraints import list_foreign_keys
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.privileges import check_sees_children
from datatrans.databases.oracle.catalog.reshaping import with_primary_key
from datatrans.databases.oracle.catalog.tables import complete, describe, look_up
from datatrans.databases.oracle.catalog.types import LONGS
from datatrans.databases.oracle.context import Load, OptionalFeature
from datatrans.databases.oracle.ddl.foreign_keys import is_within_run
from datatrans.databases.oracle.ddl.staging import name_differences, name_staging
from datatrans.databases.oracle.ddl.steps import describe_refusal
from datatrans.databases.oracle.ddl.storage import StagingStorage, plan_staging_storage
from datatrans.databases.oracle.ddl.tables import Builder, Definition, define_schema
from datatrans.databases.oracle.follow.columns import check_unread
from datatrans.databases.oracle.follow.constraints import release_lost_tables
from datatrans.databases.oracle.follow.finder import apply_drifts, find_drifts
from datatrans.databases.oracle.follow.partitions import define_missing_partitions
from datatrans.databases.oracle.follow.parts import compare_definitions, define_source
from datatrans.databases.oracle.load import receipts
from datatrans.databases.oracle.load.data_checks import refuse_unseen_rows
from datatrans.databases.oracle.load.hooks import check_hooks
from datatrans.databases.oracle.load.replace import plan_replace
from datatrans.databases.oracle.load.slices import check_no_other_source, check_zones, select_rows
from datatrans.databases.oracle.load.suspend import list_firing
from datatrans.databases.oracle.load.unchecked import list_unchecked
from datatrans.databases.oracle.session import Session, qualify
from datatrans.databases.oracle.sync import state
from datatrans.databases.oracle.sync.staged import Effect, StagedApply
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import Column, ForeignKey, Kind
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks, slices
from datatrans.errors import DatatransError
from datatrans.model.names import TableName

# Rewriting fewer rows than this costs less than a staging table does.
MIN_ROWS_TO_COMPARE = 1000


@dataclass(frozen=True)
class LoadPlan:
    method: Method
    mapping: ColumnMapping
    into: TableName
    """Where the rows go first: the table itself, or a staging table."""
    notes: Sequence[str]
    old: OracleDefinition | None
    new: Definition | None = None
    create: str = ""
    """The CREATE TABLE of the staging table."""
    optional: OptionalFeature | None = None
    """The feature to drop if Oracle refuses `create`."""
    foreign_keys: Sequence[ForeignKey] = ()
    triggers: Sequence[TableName] = ()
    """Those that will have to be disabled."""
    blanked: Sequence[Column] = ()
    increment: Increment | None = None
    side_tables: Mapping[TableName, str] = field(default_factory=dict)
    """The tables of datatrans that the load writes to, each with its columns."""
    shared: Sequence[str] = ()
    following: Following[Column] = field(default_factory=Following)
    """What brings the table up to the source's definition. The rest of the plan is for after it."""
    partitions: Sequence[str] = ()
    """The statements that add those that the source has gained."""
    slice: str | None = None
    storage: StagingStorage = field(default_factory=StagingStorage)

    @property
    def is_staged(self) -> bool:
        return bool(self.create)

    @property
    def table(self) -> OracleDefinition:
        """The target's table, for a method that needs one."""
        assert self.old is not None
        return self.old

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.mapping.targets]

    def apply(self, effect: Effect) -> StagedApply:
        return StagedApply(
            self.table,
            self.into,
            self.columns,
            effect,
            self.foreign_keys,
            name_differences(self.into),
            slice=self.slice,
        )


def plan_load(load: Load) -> LoadPlan:
    """`pre_sql` runs after the plan is made, so with it the plan must be right whatever rows the table then has."""
    session, request, action = load.session, load.request, load.request.action
    increment = Increment.find(request, load.table)
    check_hooks(request)
    refuse_unseen_rows(request)
    old = describe(session, request.target)
    kept = None if choose_method(action, Facts(exists=old is not None)) is Method.CREATE else old
    following, partitions = _plan_following(load, old, is_kept=kept is not None), []
    if old:
        check_no_other_source(session, request, old)
    if old and action.needs_empty and not request.rules.pre_sql:
        check_empty(session, request)
    if kept:
        plan = _plan_in_place(load, apply_drifts(load, kept, following.followed))
        if kept.is_partitioned:
            partitions = define_missing_partitions(load.source, complete(session, kept))
    else:
        is_replaced = action.method is Method.CREATE
        plan = _plan_creation(load, complete(session, old) if old and is_replaced else None)
    if request.together and (ddl := _name_ddl(plan, following, partitions)):
        raise DatatransError(
            f"With publish=together the table cannot be loaded, since Oracle would commit at once to {ddl}"
        )
    key = (plan.old or load.source).primary_key
    check_zones(request, load.source)
    slices.check_added_key(request, key, [column.name for column in load.source.columns])
    is_supplied = not old or set(plan.columns).issuperset(key)
    increment, notes = choose_increment(increment, key if is_supplied else (), is_created=not old)
    side_tables = {state.locate_states(request): state.COLUMNS} if increment else {}
    if request.recovery is Recovery.RECEIPT:
        side_tables[receipts.locate_receipts(request)] = receipts.COLUMNS
    return replace(
        plan,
        notes=[*plan.notes, *following.notes, *notes],
        increment=increment,
        side_tables=side_tables,
        shared=list_shared(session, request, side_tables),
        following=following,
        partitions=partitions,
        slice=request.rules.slice,
    )


def _name_ddl(plan: LoadPlan, following: Following[Column], partitions: Sequence[str]) -> str | None:
    """What a load of a group would need DDL for, and what to do."""
    if plan.new:
        return "create it. Load it once without publish=together."
    if following.list_all() or partitions:
        return "follow the source's definition. Load it once without publish=together."
    if plan.triggers:
        return f"turn trigger {plan.triggers[0]} off. Give fire_triggers=true, or disable it."
    return None


def _plan_following(load: Load, old: OracleDefinition | None, is_kept: bool) -> Following[Column]:
    """A migration leaves the record once the target shows it, since a kill may come between any two statements."""
    if not (old and is_kept):
        following = sort_drifts(load.request, release_lost_tables(load, old) if old else ())
        return replace(following, record=record_new_table(load.request, define_source(load), (), {}))
    three_way = compare_definitions(load, old, load.applied)
    return sort_drifts(
        load.request,
        find_drifts(load, old, three_way),
        three_way,
        is_confirmed_later=lambda drift: bool(drift.after),
    )


def list_shared(session: Session, request: LoadRequest, side_tables: Mapping[TableName, str]) -> list[str]:
    """The statements that create what is missing of the things that the loads into one schema share."""
    missing = (table for table in side_tables if look_up(session, table) is None)
    creating = (f"CREATE TABLE {qualify(table)} ({side_tables[table]})" for table in missing)
    return [*define_schema(session, request.target.schema), *creating]


def check_empty(session: Session, request: LoadRequest) -> None:
    if session.has_rows(select_rows(request)):
        raise checks.refuse_rows(request)


def _plan_creation(load: Load, old: OracleDefinition | None) -> LoadPlan:
    into = name_staging(load.request, load.request.target.schema)
    new = Builder(load, into, old).build()
    mapping = _map_columns(load, new.columns)
    if old:
        plan_replace(load, old, new, into)
    return LoadPlan(Method.CREATE, mapping, into, new.notes, old, new, new.create, new.optional)


def _plan_in_place(load: Load, old: OracleDefinition) -> LoadPlan:
    session, request, action = load.session, load.request, load.request.action
    fills = action.deletes and not (
        request.together
        or request.rules.pre_sql
        or request.rules.slice
        or session.has_rows(qualify(old.name))
    )
    removes = action.removes_rows and not fills
    notes = _check_removing(load, old) if removes else []
    on_null = [name for name, detail in old.details.items() if detail.is_on_null]
    mapping = _map_columns(load, old.columns).refusing_null(on_null)
    unloaded = mapping.list_unloaded(old.columns)
    if request.rules.primary_key and not (old.primary_key and set(old.primary_key).isdisjoint(unloaded)):
        old = with_primary_key(old, name_in_target(mapping, load.source.primary_key))
    left_out = list_columns_to_blank(request, load.table, unloaded)
    notes += checks.check_lost_columns(request, unloaded, left_out, partial(check_unread, session, old.name))
    blanked = [column for column in old.columns if column.name in left_out and action.keeps_rows]
    triggers = list_firing(load, bool(blanked))
    keys = list_foreign_keys(session, old.name)
    # Keys and triggers are suspended only where the rows call for it, and only while those are applied.
    may_suspend = bool(triggers) or any(
        key.child == key.parent or (is_within_run(request, key) if key.child == old.name else removes)
        for key in keys
    )
    has_long = any(column.type.sql in LONGS for column in mapping.targets)
    may_suspend |= not has_long and bool(list_unchecked(load, old))
    must_stage = may_suspend or (action.method is Method.APPLY_CHANGES and not fills)
    _check_columns(request, old, mapping.targets, must_stage)
    compares = action.empties and _is_worth_comparing(load, old, mapping.targets)
    # A lock on the table also stops writes to its parents and children, so it is better held briefly.
    storage = plan_staging_storage(load) if must_stage or keys or compares else StagingStorage()
    is_staged = must_stage or (bool(keys or compares) and not has_long and _may_stage(load, storage, notes))
    facts = Facts(exists=True, is_quicker_to_fill=fills, is_quicker_to_compare=compares and is_staged)
    into = name_staging(request, session.user) if is_staged else old.name
    return LoadPlan(
        choose_method(action, facts), mapping, into, notes, old,
        create=storage.define(into, mapping.targets) if is_staged else "", storage=storage,
        optional=OptionalFeature.STAGING if is_staged and not must_stage else None,
        foreign_keys=keys, triggers=triggers, blanked=blanked,
    )  # fmt: skip


def _check_removing(load: Load, old: OracleDefinition) -> list[str]:
    """Refuse a table whose rows cannot safely be deleted. Returns a note for each policy that may hide some."""
    if old.has_row_archival:
        raise DatatransError(
            f"{old.name} has ROW ARCHIVAL, so its archived rows would stay unseen. Use table_action=MERGE, "
            f"or delete them and run: ALTER TABLE {qualify(old.name)} NO ROW ARCHIVAL"
        )
    if old.keys:
        check_sees_children(load.session, load.privileges, old.name)
    policies = list_filters(load.session, load.privileges, old.name)
    return [f"Any old rows that the target's {policy} hides are not removed." for policy in policies]


def _check_columns(
    request: LoadRequest, old: OracleDefinition, loaded: Sequence[Column], must_stage: bool
) -> None:
    for column in loaded:
        if column.identity and column.identity.is_always:
            raise DatatransError(
                f'The target\'s column "{column.name}" is GENERATED ALWAYS, and takes no values. Make it BY DEFAULT.'
            )
        if must_stage and column.type.sql in LONGS:
            raise DatatransError(
                f'This load needs a staging table, and Oracle cannot copy the LONG column "{column.name}" from one. '
                "Make it a LOB, or use table_action=REPLACE."
            )
    computed = [column.name for column in old.columns if column.is_generated]
    checks.check_key(request, old.primary_key, [column.name for column in loaded], computed)


def _is_worth_comparing(load: Load, old: OracleDefinition, loaded: Sequence[Column]) -> bool:
    """Whether a reload could leave the equal rows alone. Without a key, finding them takes two sorts of every row."""
    names = {column.name for column in loaded}
    if not (old.primary_key and names.issuperset(old.primary_key)):
        return False
    is_refilled = any((c.has_default or c.is_identity) and c.name not in names for c in old.columns)
    # Two values of these may count as equal although they differ.
    is_inexact = any(
        c.type.kind in (Kind.XML, Kind.JSON) or old.details[c.name].collation for c in old.columns
    )
    may_cascade = any(key.parent == old.name and key.on_delete for key in old.foreign_keys)
    if load.request.job.fire_triggers or is_refilled or is_inexact or may_cascade:
        return False
    return load.session.count_rows(qualify(old.name), MIN_ROWS_TO_COMPARE) >= MIN_ROWS_TO_COMPARE


def _may_stage(load: Load, storage: StagingStorage, notes: list[str]) -> bool:
    if refusal := load.refusals.get(OptionalFeature.STAGING):
        notes.append(describe_refusal(OptionalFeature.STAGING.value, refusal))
        return False
    if missing := load.privileges.list_missing_for_own_tables(storage.tablespace):
        notes.append(f"{OptionalFeature.STAGING.value}, since staging needs: {'; '.join(missing)}.")
    return not missing


def name_in_target(mapping: ColumnMapping, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(pair.target.name for name in names for pair in mapping.pairs if pair.source.name == name)


def _map_columns(load: Load, columns: Sequence[Column]) -> ColumnMapping:
    translate, convert = load.request.scope.naming.translate, load.request.job.convert
    return ColumnMapping.by_name(load.source.columns, columns, translate, convert).loaded
