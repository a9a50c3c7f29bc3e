"""Decides what a load will do to the target, without changing anything. `plan` and the load both use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from datatrans.actions import Method, Recovery, RowChange
from datatrans.databases import checks
from datatrans.databases.blanking import list_columns_to_blank
from datatrans.databases.drift import Drift, sort_drifts
from datatrans.databases.incremental import Increment
from datatrans.databases.oracle.catalog.attachments import list_filters, list_triggers
from datatrans.databases.oracle.catalog.constraints import list_foreign_keys
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.privileges import Privileges, check_sees_children, copy_grants
from datatrans.databases.oracle.catalog.tables import complete, describe, look_up
from datatrans.databases.oracle.catalog.types import LONGS
from datatrans.databases.oracle.ddl import drift
from datatrans.databases.oracle.ddl.columns import define_staging
from datatrans.databases.oracle.ddl.foreign_keys import is_within_run
from datatrans.databases.oracle.ddl.staging import name_staging
from datatrans.databases.oracle.ddl.steps import Step, describe_refusal
from datatrans.databases.oracle.ddl.tables import (
    Builder,
    Definition,
    OptionalFeature,
    Refusals,
    define_schema,
)
from datatrans.databases.oracle.load import marks, receipts, replace
from datatrans.databases.oracle.load.hooks import check_hooks
from datatrans.databases.oracle.session import Session, qualify
from datatrans.databases.oracle.staged.statements import StagedApply
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import Column, Kind, Table
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError
from datatrans.model.names import TableName

# Rewriting fewer rows than this costs less than a staging table does.
MIN_ROWS_TO_COMPARE = 1000
# Emptying is by DELETE, and by UPDATE for rows that stay.
_TRIGGER_EVENTS = {
    RowChange.DELETE: "DELETE",
    RowChange.INSERT: "INSERT",
    RowChange.UPDATE: "UPDATE",
    RowChange.EMPTY: "UPDATE DELETE",
}


@dataclass
class LoadPlan:
    """The load runs `before` and the INSERTs. Staged rows are then applied, or a new table is finished and renamed."""

    column_mapping: ColumnMapping
    into: TableName
    """Where the rows go first: the table itself, or a staging table."""
    before: list[str]
    old: OracleDefinition | None = None
    definition: Definition | None = None
    staged_apply: StagedApply | None = None
    """It is there for a staged load of a table that exists."""
    shortcut: StagedApply | None = None
    """It gives the same table as `staged_apply` by writing only the rows that differ."""
    extra: OptionalFeature | None = None
    """What to plan again without, if the server refuses `before`."""
    must_be_empty: bool = False
    triggers: list[TableName] = field(default_factory=list)
    """Those that will have to be turned off."""
    increment: Increment | None = None
    shared: list[str] = field(default_factory=list)
    side_tables: dict[TableName, str] = field(default_factory=dict)
    """Our own tables in the schema that the load writes to, each with its CREATE TABLE."""
    notes: list[str] = field(default_factory=list)
    following: list[str] = field(default_factory=list)
    """The DDL that brings the table up to the source's definition. The rest of the plan is for after it."""
    unfollowed: list[Drift[Column]] = field(default_factory=list)
    blanked: list[Column] = field(default_factory=list)


def plan_load(
    session: Session, request: LoadRequest, table: OpenTable, source: Table, increment: Increment | None,
    privileges: Privileges, refusals: Refusals,
) -> LoadPlan:  # fmt: skip
    check_hooks(request)
    old = describe(session, request.target)
    if old is None:
        plan = _plan_creation(session, request, source, refusals)
    else:
        is_kept = request.action.method is not Method.CREATE
        followed, unfollowed = sort_drifts(
            request, table, drift.find_drifts(session, request, table, source, old) if is_kept else ()
        )
        planner = _TablePlanner(
            session, request, table, source, drift.apply_drifts(old, followed), privileges, refusals
        )
        _plan_action(request, planner)
        plan = planner.plan
        plan.following, plan.unfollowed = (
            [statement for each in followed for statement in each.statements],
            unfollowed,
        )
        plan.notes += (note for each in followed for note in each.notes)
        if is_kept and old.is_partitioned:
            plan.following += drift.define_missing_partitions(source, complete(session, old))
    if increment and old:
        is_loaded = len(plan.column_mapping.only(old.primary_key).pairs) == len(old.primary_key)
        increment = increment.for_key(old.primary_key if is_loaded else ())
    elif increment and not source.primary_key:
        # A key that is added later may not hold for these rows, so they get no mark.
        increment = None
        plan.notes.append(checks.NO_INCREMENTAL_KEY)
    if increment:
        plan.side_tables[marks.locate_marks(request)] = marks.define_marks(request)
    if request.recovery is Recovery.RECEIPT:
        plan.side_tables[receipts.locate_receipts(request)] = receipts.define_receipts(request)
    plan.shared, plan.increment = list_shared(session, request, plan.side_tables), increment
    return plan


def list_shared(session: Session, request: LoadRequest, side_tables: Mapping[TableName, str]) -> list[str]:
    """The statements that create what is missing of the things that the loads into one schema share."""
    missing = (create for table, create in side_tables.items() if look_up(session, table) is None)
    return [*define_schema(session, request.target.schema), *missing]


def list_firing(
    session: Session, request: LoadRequest, privileges: Privileges, blanks: bool
) -> list[TableName]:
    """The triggers that the load would set off against the job's wish."""
    changes = request.action.changes | ({RowChange.UPDATE} if blanks else set())
    events = [event for change in changes for event in _TRIGGER_EVENTS[change].split()]
    return [
        trigger.name
        for trigger in (
            [] if request.job.fire_triggers else list_triggers(session, privileges, request.target)
        )
        if trigger.is_enabled and any(event in trigger.events for event in events)
    ]


def check_empty(session: Session, table: TableName) -> None:
    if session.has_rows(qualify(table)):
        raise DatatransError(checks.NOT_EMPTY)


class _TablePlanner:
    """Oracle's statements for what a action asks of an existing table.

    `pre_sql` runs after the plan is made, so with it the plan must be right whatever rows the table then has.
    """

    plan: LoadPlan

    def __init__(
        self, session: Session, request: LoadRequest, table: OpenTable, source: Table, old: OracleDefinition,
        privileges: Privileges, refusals: Refusals,
    ) -> None:  # fmt: skip
        self._session, self._request, self._source, self._old = session, request, source, old
        self._table, self._privileges, self._refusals = table, privileges, refusals
        self._must_be_empty = self._empties = False

    def require_empty(self) -> None:
        if not self._request.rules.pre_sql:
            check_empty(self._session, self._old.name)
        self._must_be_empty = True

    def empty(self) -> None:
        if self._old.has_row_archival:
            raise DatatransError(
                f"{self._old.name} has ROW ARCHIVAL, so its archived rows would stay unseen. Use table_action=MERGE, "
                f"or delete them and run: ALTER TABLE {qualify(self._old.name)} NO ROW ARCHIVAL"
            )
        if self._old.keys:
            check_sees_children(self._session, self._privileges, self._old.name)
        self._empties = True

    def insert(self) -> None:
        self._plan_rows()
        session, request, table = self._session, self._request, self._old.name
        keys = list_foreign_keys(session, table)
        # Keys and triggers are suspended only where the rows call for it, and only while those are applied.
        may_suspend = self.plan.triggers or any(
            key.child == key.parent or (is_within_run(request, key) if key.child == table else self._empties)
            for key in keys
        )
        compares = self._is_worth_comparing()
        # A lock on the table also stops writes to its parents and children, so it is better held briefly.
        if may_suspend or ((keys or compares) and self._may_stage()):
            self._stage(merges=False)
            self.plan.extra = None if may_suspend else OptionalFeature.STAGING
            if compares:
                self.plan.shortcut = self._build_apply(merges=False, syncs=True)

    def merge(self) -> None:
        self._plan_rows()
        self._stage(merges=True)

    def sync(self) -> None:
        old = self._old
        if self._request.rules.pre_sql or self._session.has_rows(qualify(old.name)):
            self.empty()
            self._plan_rows()
            self._stage(merges=False, syncs=True)
        else:
            self.insert()
        if self._request.keeps_marks:
            # A key that the target computes from the loaded columns is supplied with them.
            computed = [column for column in old.columns if column.is_generated]
            supplied = {column.name for column in (*self.plan.column_mapping.targets, *computed)}
            checks.check_key_is_supplied("SYNC", old.primary_key, supplied)

    def recreate(self) -> None:
        session, request, old = self._session, self._request, complete(self._session, self._old)
        self.plan = plan = _plan_creation(session, request, self._source, self._refusals, old)
        assert plan.definition is not None
        unseen = replace.check_replaceable(session, self._privileges, old, plan.definition)
        checks.check_replaceable(
            checks.list_own_parts(
                request, replace.list_unmatched(request, old, self._source, plan.definition)
            )
        )
        plan.notes += replace.list_own_parts(request, old, self._source, plan.definition)
        names = [column.name for column in plan.definition.columns]
        grants, is_complete = copy_grants(session, old.name, plan.into, names)
        plan.definition.after += map(Step, grants)
        if not is_complete:
            plan.notes.append(f"any grants on the old table that {session.user} cannot see")
        if grants and unseen:
            plan.notes.append(f"any {' or '.join(unseen)} of the old table ({session.user} cannot see those)")
        plan.old, plan.staged_apply = old, StagedApply(old, plan.into, names, replaces=True)

    def _plan_rows(self) -> None:
        old, privileges = self._old, self._privileges
        on_null = [name for name, detail in old.details.items() if detail.is_on_null]
        mapping = _map_columns(self._request, self._source, old.columns).loaded.refusing_null(on_null)
        emptying = [f"DELETE FROM {qualify(old.name)}"] if self._empties else []
        self.plan = plan = LoadPlan(mapping, old.name, emptying, old, must_be_empty=self._must_be_empty)
        unloaded = mapping.list_unloaded(old.columns)
        blanked = list_columns_to_blank(self._request, self._table, unloaded)
        plan.notes += checks.check_lost_columns(self._request, unloaded, blanked)
        if self._request.action.keeps_rows:
            plan.blanked = [column for column in old.columns if column.name in blanked]
        plan.triggers = list_firing(self._session, self._request, privileges, bool(plan.blanked))
        for column in mapping.targets:
            if column.identity and column.identity.is_always:
                raise DatatransError(
                    f'The target\'s column "{column.name}" is GENERATED ALWAYS, and takes no values. Make it BY DEFAULT.'
                )
        for policy in list_filters(self._session, privileges, old.name) if self._empties else ():
            plan.notes.append(f"the removal of any old rows that the target's {policy} hides")

    def _is_worth_comparing(self) -> bool:
        """Whether a reload could leave the equal rows alone. Without a key, finding them takes two sorts of every row."""
        old, loaded = self._old, {column.name for column in self.plan.column_mapping.targets}
        if not (self._empties and old.primary_key and loaded.issuperset(old.primary_key)):
            return False
        is_refilled = any((c.has_default or c.is_identity) and c.name not in loaded for c in old.columns)
        # Two values of these may count as equal although they differ.
        is_inexact = any(
            c.type.kind in (Kind.XML, Kind.JSON) or old.details[c.name].collation for c in old.columns
        )
        may_cascade = any(key.parent == old.name and key.on_delete for key in old.foreign_keys)
        if self._request.job.fire_triggers or is_refilled or is_inexact or may_cascade:
            return False
        first = f"SELECT 1 AS one FROM {qualify(old.name)} FETCH FIRST {MIN_ROWS_TO_COMPARE} ROWS ONLY"
        return bool(self._session.fetch_value(f"SELECT COUNT(*) FROM ({first}) f") >= MIN_ROWS_TO_COMPARE)

    def _may_stage(self) -> bool:
        if self._list_long_columns():
            return False
        if refusal := self._refusals.get(OptionalFeature.STAGING):
            self.plan.notes.append(describe_refusal(OptionalFeature.STAGING.value, refusal))
            return False
        if missing := self._privileges.list_missing_for_own_tables():
            self.plan.notes.append(f"{OptionalFeature.STAGING.value} (it needs: {'; '.join(missing)})")
        return not missing

    def _list_long_columns(self) -> list[str]:
        return [column.name for column in self.plan.column_mapping.targets if column.type.sql in LONGS]

    def _stage(self, merges: bool, syncs: bool = False) -> None:
        plan = self.plan
        if long := self._list_long_columns():
            raise DatatransError(
                f'This load needs a staging table, and Oracle cannot copy the LONG column "{long[0]}" from one. '
                "Make it a LOB, or use table_action=REPLACE."
            )
        plan.into = name_staging(self._request, self._session.user)
        plan.before = [define_staging(plan.into, plan.column_mapping.targets)]
        plan.staged_apply = self._build_apply(merges, syncs)

    def _build_apply(self, merges: bool, syncs: bool) -> StagedApply:
        names = [column.name for column in self.plan.column_mapping.targets]
        return StagedApply(
            self._old, self.plan.into, names, empties=self._empties, merges=merges, syncs=syncs
        )


def _plan_creation(
    session: Session,
    request: LoadRequest,
    source: Table,
    refusals: Refusals,
    old: OracleDefinition | None = None,
) -> LoadPlan:
    staging = name_staging(request, request.target.schema)
    made = Builder(session, request, source, staging, refusals, old).build()
    mapping = _map_columns(request, source, made.columns).loaded
    return LoadPlan(mapping, staging, [made.create], definition=made, extra=made.extra, notes=made.notes)


def _map_columns(request: LoadRequest, source: Table, columns: Sequence[Column]) -> ColumnMapping:
    return ColumnMapping.by_name(source.columns, columns, request.scope.naming.translate, request.job.convert)


def _plan_action(request: LoadRequest, planner: _TablePlanner) -> None:
    action = request.action
    if action.needs_empty:
        planner.require_empty()
    if action.method is Method.CREATE:
        return planner.recreate()
    if action.method is Method.APPLY_CHANGES:
        return planner.sync() if action.deletes else planner.merge()
    if action.empties:
        planner.empty()
    return planner.insert()
