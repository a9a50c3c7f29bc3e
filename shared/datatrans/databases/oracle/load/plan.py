"""Decides what a load will do to the target, without changing anything. `plan` and the load both use it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from datatrans.databases import checks
from datatrans.databases.incremental import Increment
from datatrans.databases.oracle.catalog import privileges
from datatrans.databases.oracle.catalog.tables import (
    bind,
    describe,
    list_foreign_keys,
    list_triggers,
    look_up,
)
from datatrans.databases.oracle.catalog.types import LONGS
from datatrans.databases.oracle.ddl.foreign_keys import is_within_run
from datatrans.databases.oracle.ddl.staging import name_staging
from datatrans.databases.oracle.ddl.tables import (
    Builder,
    Definition,
    define_schema,
    define_staging,
    define_table,
)
from datatrans.databases.oracle.load import marks, receipts
from datatrans.databases.oracle.load.apply_staged import StagedApply
from datatrans.databases.oracle.session import Session, qualify
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import Column, Table
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError
from datatrans.model.names import TableName
from datatrans.strategies import Recovery, RowChange

_ALWAYS_GENERATED = """
SELECT column_name FROM all_tab_identity_cols WHERE owner = :owner AND table_name = :name AND generation_type = 'ALWAYS'
"""


# Emptying is by DELETE, and by UPDATE for rows that other tables refer to.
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
    old: Table | None = None
    definition: Definition | None = None
    staged_apply: StagedApply | None = None
    """It is there for a staged load of a table that exists."""
    must_be_empty: bool = False
    increment: Increment | None = None
    shared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_load(session: Session, request: LoadRequest, source: Table, increment: Increment | None) -> LoadPlan:
    shared, old = define_schema(session, request.target.schema), describe(session, request.target)
    if old is None:
        plan = _plan_creation(session, request, source)
    else:
        planner = _TablePlanner(session, request, source, old)
        request.strategy.plan(planner)
        plan = planner.plan
    plan.shared, plan.increment = shared, increment
    if increment:
        if old:
            is_loaded = len(plan.column_mapping.only(old.primary_key).pairs) == len(old.primary_key)
            checks.check_incremental_key(old.primary_key if is_loaded else ())
        elif not source.primary_key:
            plan.notes.append(checks.NO_INCREMENTAL_KEY)
        if look_up(session, marks.locate_marks(request)) is None:
            plan.shared.append(marks.define_marks(request))
    if (
        request.strategy.recovery is Recovery.RECEIPT
        and look_up(session, receipts.locate_receipts(request)) is None
    ):
        plan.shared.append(receipts.define_receipts(request))
    return plan


def list_firing(session: Session, request: LoadRequest) -> list[TableName]:
    """The triggers that the load would set off against the job's wish."""
    events = [event for change in request.strategy.changes for event in _TRIGGER_EVENTS[change].split()]
    return [
        trigger.name
        for trigger in ([] if request.job.fire_triggers else list_triggers(session, request.target))
        if trigger.is_enabled and any(event in trigger.events for event in events)
    ]


def check_empty(session: Session, table: TableName) -> None:
    if session.has_rows(qualify(table)):
        raise DatatransError(checks.NOT_EMPTY)


class _TablePlanner:
    """Oracle's statements for what a strategy asks of an existing table."""

    plan: LoadPlan

    def __init__(self, session: Session, request: LoadRequest, source: Table, old: Table) -> None:
        self._session, self._request, self._source, self._old = session, request, source, old
        self._must_be_empty = self._empties = False

    def require_empty(self) -> None:
        check_empty(self._session, self._old.name)
        self._must_be_empty = True

    def empty(self) -> None:
        if self._old.keys:
            privileges.check_sees_children(self._session, self._old.name)
        self._empties = True

    def insert(self) -> None:
        self._plan_rows()
        session, request, table = self._session, self._request, self._old.name
        # Keys and triggers are suspended only where the rows call for it, and only while those are applied.
        has_keys = any(
            key.child == key.parent or (is_within_run(request, key) if key.child == table else self._empties)
            for key in list_foreign_keys(session, table)
        )
        if has_keys or list_firing(session, request):
            self._stage(merges=False)

    def merge(self) -> None:
        self._plan_rows()
        self._stage(merges=True)

    def sync(self) -> None:
        if not self._session.has_rows(qualify(self._old.name)):
            return self.insert()
        self.empty()
        self._plan_rows()
        return self._stage(merges=False, syncs=True)

    def recreate(self) -> None:
        session, old = self._session, self._old
        self.plan = plan = _plan_creation(session, self._request, self._source)
        assert plan.definition is not None
        lost = [f"trigger {trigger.name.name}" for trigger in list_triggers(session, old.name)]
        lost += (
            f"foreign key {key.name} of {key.child}"
            for key in list_foreign_keys(session, old.name)
            if key.child != old.name and key.parent_columns not in plan.definition.unique
        )
        checks.check_replaceable(lost)
        names = [column.name for column in plan.definition.columns]
        grants, is_complete = privileges.copy_grants(session, old.name, plan.into, names)
        plan.definition.after += grants
        if not is_complete:
            plan.notes.append(f"any grants on the old table that {session.user} cannot see")
        plan.old, plan.staged_apply = old, StagedApply(old, plan.into, names, replaces=True)

    def _plan_rows(self) -> None:
        old = self._old
        mapping = _map_columns(self._request, self._source, old.columns).loaded
        emptying = [f"DELETE FROM {qualify(old.name)}"] if self._empties else []
        self.plan = LoadPlan(mapping, old.name, emptying, old, must_be_empty=self._must_be_empty)
        stored = (column.name for column in old.columns if not column.is_generated)
        self.plan.notes += checks.check_lost_columns(
            self._request, stored, {column.name for column in mapping.targets}
        )
        for column in (column for column in mapping.targets if column.is_identity):
            if (column.name,) in self._session.fetch_rows(_ALWAYS_GENERATED, **bind(old.name)):
                raise DatatransError(
                    f'The target\'s column "{column.name}" is GENERATED ALWAYS, and takes no values. Make it BY DEFAULT.'
                )
            self.plan.notes.append(f'the position of identity column "{column.name}"')

    def _stage(self, merges: bool, syncs: bool = False) -> None:
        plan, columns = self.plan, self.plan.column_mapping.targets
        if long := [column.name for column in columns if column.type.sql in LONGS]:
            raise DatatransError(
                f'This load needs a staging table, and Oracle cannot copy the LONG column "{long[0]}" from one. '
                "Make it a LOB, or use table_action=REPLACE."
            )
        plan.into = name_staging(self._request, self._session.user)
        plan.before = [define_staging(plan.into, columns)]
        names = [column.name for column in columns]
        plan.staged_apply = StagedApply(
            self._old, plan.into, names, empties=self._empties, merges=merges, syncs=syncs
        )


def _plan_creation(session: Session, request: LoadRequest, source: Table) -> LoadPlan:
    staging = name_staging(request, request.target.schema)
    made = Builder(session, request, source, staging).build()
    mapping = _map_columns(request, source, made.columns)
    return LoadPlan(
        mapping, staging, [define_table(staging, made.columns)], definition=made, notes=made.notes
    )


def _map_columns(request: LoadRequest, source: Table, columns: Sequence[Column]) -> ColumnMapping:
    return ColumnMapping.by_name(source.columns, columns, request.scope.naming.translate, request.job.convert)
