"""Decides what a load will do to the target, without changing anything. `plan` and the load both use it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from datatrans.actions import Method, Recovery, RowChange
from datatrans.databases import checks
from datatrans.databases.blanking import list_columns_to_blank
from datatrans.databases.drift import Drift, sort_drifts
from datatrans.databases.incremental import Increment
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.catalog.search_path import prepare_path
from datatrans.databases.postgres.copy.converting import ConvertingReader
from datatrans.databases.postgres.copy.native import NativeCopier, NativeReader
from datatrans.databases.postgres.copy.reader import CopyTarget, RowCopier, TableReader
from datatrans.databases.postgres.ddl import partitions
from datatrans.databases.postgres.ddl.dependencies import DependencyPlanner
from datatrans.databases.postgres.ddl.drift import DriftFinder, apply_drifts
from datatrans.databases.postgres.ddl.extension_rows import plan_extension_rows
from datatrans.databases.postgres.ddl.tables import TableBuilder
from datatrans.databases.postgres.load import receipts, replace_table, suspend
from datatrans.databases.postgres.load.constraints import key_checks, unchecked
from datatrans.databases.postgres.load.constraints.foreign_keys import KeyChoice, check_droppable, may_drop
from datatrans.databases.postgres.load.neighbours import set_apart
from datatrans.databases.postgres.session import Session, qualify
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.postgres.sync import marks
from datatrans.databases.postgres.sync.staging import INCOMING
from datatrans.databases.postgres.sync.statements import ChangeStatements
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, name_some
from datatrans.model.link import Link

# Below this size, dropping and rebuilding indexes costs more than it saves.
_REBUILD_ABOVE = 1024 * 1024
_ENOUGH_FOR_AUTOVACUUM = 500
_MAY_MAINTAIN = "SELECT to_json(has_table_privilege($1::oid, 'MAINTAIN'))"
# Deferred checks must run before their table can be altered, and fail here rather than at the commit.
CHECK_NOW = "SET CONSTRAINTS ALL IMMEDIATE"


@dataclass
class LoadPlan:
    """The load runs `before`, the COPY, the changes if it writes only those, and `after`. Then the dropped keys come back."""

    source: PartitionTree
    old: PartitionTree | None
    copier: RowCopier
    into: CopyTarget
    shared: DependencyPlanner
    """What other tables may need too. It is committed first, in a transaction of its own."""
    is_new: bool = False
    before: list[str] = field(default_factory=list)
    changes: ChangeStatements | None = None
    increment: Increment | None = None
    keeps_marks: bool = False
    analyze: list[str] = field(default_factory=list)
    locks_out_readers: bool = False
    """A load that could have let readers in goes into an empty table, and builds its indexes afterwards."""
    after: list[str] = field(default_factory=list)
    dropped_keys: list[ForeignKey] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    checked_keys: list[ForeignKey] = field(default_factory=list)
    """The keys that the rows do not set off, and that are checked at the end."""
    has_sequences: bool = False
    """Whether the table that is created may draw from any."""
    followed: list[Drift[Column]] = field(default_factory=list)
    unfollowed: list[Drift[Column]] = field(default_factory=list)
    """They matter only if some row needs them."""
    shared_changes: list[str] = field(default_factory=list)
    """The partitions that are added or detached, as the source has."""
    blanked: list[Column] = field(default_factory=list)
    index_names: list[str] = field(default_factory=list)
    unchecked: suspend.Suspension = field(default_factory=suspend.Suspension)
    """The checks that make way if the changes break them."""
    changes_domains: bool = False
    """Other sessions do not see that, so the rows must come through this one."""

    @property
    def is_small(self) -> bool:
        return not _is_large(self.source)


def _is_large(source: PartitionTree) -> bool:
    return source.size > _REBUILD_ABOVE or source.root.kind == "v"


def open_reader(request: LoadRequest, table: OpenTable, target: Session) -> TableReader:
    if isinstance(table, PostgresTable):
        return NativeReader(request, table, target)
    return ConvertingReader(request, table, target)


def plan_load(
    session: Session,
    request: LoadRequest,
    table: OpenTable,
    old: PartitionTree | None,
    choice: KeyChoice,
) -> LoadPlan:
    increment = Increment.find(request, table)
    reader, shared = open_reader(request, table, session), DependencyPlanner(session, request.scope)
    keys = [key for key in choice.dropped if may_drop(request, key, reader.tree.root.list_unchecked())]
    if old is None:
        plan = _plan_creation(session, request, reader, None, shared)
    else:
        old, detaching = set_apart(session, request, table, old)
        shared.statements += detaching
        old = partitions.exclude_same_partitions(request, reader.tree, old)
        prepare_path(session, old)
        planner = _TablePlanner(session, request, table, reader, old, shared, replace(choice, dropped=keys))
        _plan_action(request, planner)
        plan = planner.plan
        plan.shared_changes[:0] = detaching
    plan.dropped_keys += keys
    plan.before[:0] = (key.drop for key in keys)
    if isinstance(table, PostgresTable):
        _plan_for_types(session, table, plan)
    session.extend_path(shared.operator_schemas)
    plan.after.insert(0, CHECK_NOW)
    if plan.checked_keys:
        plan.before += key_checks.SUSPENSION.before
        plan.after[:0] = key_checks.SUSPENSION.after
    if request.recovery is Recovery.RECEIPT:
        shared.statements += receipts.plan_receipts(session, request)
    if request.keeps_marks:
        _plan_marks(session, request, plan, shared, increment)
    plan.notes += dict.fromkeys(shared.notes)
    for child in reader.tree.root.children:
        if not request.scope.find_by_source(child):
            plan.notes.append(f"the rows of {child}, which inherits from it and is not in this run")
    _plan_statistics(session, request, plan)
    return plan


def _plan_for_types(session: Session, table: PostgresTable, plan: LoadPlan) -> None:
    plan_extension_rows(table.session, session, table.tree.root.columns, plan.shared)
    domains = unchecked.suspend_domain_checks(session, table, plan.copier.columns)
    plan.before += domains.before
    plan.after += domains.after
    plan.changes_domains = bool(domains.before)


def _plan_statistics(session: Session, request: LoadRequest, plan: LoadPlan) -> None:
    """ANALYZE would be a quarter of a small table's load. Autovacuum gets to one within a minute, unless it has few rows."""
    table = plan.old.root if plan.old and not plan.is_new else plan.source.root
    is_watched = session.client.server.has_autovacuum and not any(
        "autovacuum" in option for option in table.options or ()
    )
    is_all_new = plan.is_new or not request.action.keeps_rows
    if (
        plan.is_small
        and is_watched
        and is_all_new
        and table.kind == "r"
        and request.run_table.expected_rows >= _ENOUGH_FOR_AUTOVACUUM
    ):
        return
    version = session.version
    if plan.is_new or table.is_owned or (version >= 17 and session.fetch_prepared(_MAY_MAINTAIN, table.oid)):
        # From 18 on, it would also lock and read the tables that inherit from this one.
        only = "ONLY " if version >= 18 and table.kind != "p" else ""
        plan.analyze.append(f"ANALYZE {only}{qualify(request.target)}")
    else:
        who = "the table's owner, or a role with MAINTAIN," if version >= 17 else "the table's owner"
        plan.notes.append(f"fresh statistics (only {who} can ANALYZE)")


def _plan_marks(
    session: Session,
    request: LoadRequest,
    plan: LoadPlan,
    shared: DependencyPlanner,
    increment: Increment | None,
) -> None:
    if increment and plan.is_new and not plan.source.root.primary_key:
        plan.notes.append(checks.NO_INCREMENTAL_KEY)
    elif increment:
        increment = increment.for_key(
            plan.changes.key if plan.changes else (plan.old or plan.source).root.primary_key
        )
    if not increment and not (isinstance(plan.copier, NativeCopier) and plan.copier.scan().tree.has_ctid):
        return
    plan.increment, statements = increment, marks.plan_marks(session, request)
    plan.keeps_marks = statements is not None
    shared.statements += statements or ()
    if statements is None:
        plan.notes.append(
            f"a mark that would speed up the next load (it needs CREATE on the schema once, or SELECT, INSERT and "
            f"UPDATE on {marks.locate_marks(request)})"
        )


class _TablePlanner:
    """PostgreSQL's statements for what a action asks of an existing table."""

    plan: LoadPlan

    def __init__(
        self, session: Session, request: LoadRequest, table: OpenTable, reader: TableReader, old: PartitionTree,
        shared: DependencyPlanner, keys: KeyChoice,
    ) -> None:  # fmt: skip
        self._session, self._request, self._reader, self._old = session, request, reader, old
        self._table, self._shared, self._keys = table, shared, keys
        # Children that only the target has are where it keeps this table's rows.
        self._has_own_children = bool(old.root.children) and not reader.tree.root.children
        self._emptying: list[str] = []
        self._notes: list[str] = []

    def require_empty(self) -> None:
        if self._has_rows():
            raise DatatransError(checks.NOT_EMPTY)

    def empty(self) -> None:
        old = self._old
        tables = (
            [member.only for member in old.members if member.kind != "p"] if old.left_out else [old.root.only]
        )
        if tables:
            self._emptying.append(f"TRUNCATE {', '.join(tables)}")
        if self._has_own_children:
            self._notes.append(
                f"TRUNCATE of {name_some(old.root.children)}, which inherit from it on the target"
            )

    def insert(self) -> None:
        self._plan_rows()
        self._suspend_checks()
        self.plan.checked_keys = self._keys.checked_later
        if not self._request.action.keeps_rows and not self.plan.is_small:
            self._suspend_indexes()

    def merge(self) -> None:
        self._plan_changes(deletes=False)

    def sync(self) -> None:
        if self._has_own_children:
            raise DatatransError(
                f"The target keeps rows in {name_some(self._old.root.children)}, which inherit from it. Use TRUNCATE."
            )
        self._plan_changes(deletes=True)

    def recreate(self) -> None:
        self.plan = _plan_creation(
            self._session, self._request, self._reader, self._old, self._shared, self._keys.replaced
        )

    def _has_rows(self) -> bool:
        rows = self._old.root.sql if self._has_own_children else self._old.select_rows()
        return bool(self._session.fetch_value(f"SELECT to_json(true) FROM {rows} LIMIT 1"))

    def _plan_changes(self, deletes: bool) -> None:
        self._plan_rows()
        plan, old = self.plan, self._old
        changes = ChangeStatements(old, plan.copier.columns, deletes)
        if deletes and self._request.keeps_marks:
            # A key that the target computes from the loaded columns is supplied with them.
            key = [column.name for column in old.root.primary_key if not column.generated]
            checks.check_key_is_supplied("SYNC", key, {column.name for column in plan.copier.columns})
        # Otherwise rows that refer to others are staged: a key that is in their way would lock its parent for the whole copy.
        checked_keys = self._keys.checked_later if old.root.is_owned else []
        refers = any(key.kind == "f" for member in old.members for key in member.constraints)
        if not plan.is_small and (checked_keys or not refers) and not self._has_rows():
            plan.checked_keys = checked_keys
            self._suspend_checks()
            self._suspend_indexes()
            plan.locks_out_readers |= old.root.is_owned
        else:
            plan.changes, plan.into = changes, CopyTarget(INCOMING)

    def _suspend_checks(self) -> None:
        self.plan.before += self.plan.unchecked.before
        self.plan.after += self.plan.unchecked.after

    def _suspend_indexes(self) -> None:
        indexes = suspend.suspend_indexes(self._session, self._old, [key.oid for key in self._keys.dropped])
        self.plan.before += indexes.before
        self.plan.after[:0] = indexes.after

    def _plan_rows(self) -> None:
        finder = DriftFinder(self._session, self._request, self._reader, self._old, self._shared)
        followed, unfollowed = sort_drifts(self._request, self._table, finder.find(), self._shared.statements)
        self._old = apply_drifts(self._old, followed)
        request, source, old = self._request, self._reader.tree, self._old
        into = CopyTarget(qualify(request.target), freeze=bool(self._emptying) and old.root.kind == "r")
        self.plan = plan = LoadPlan(
            source, old, self._reader.match(old.root.columns), into, self._shared, notes=self._notes
        )
        plan.unchecked = unchecked.suspend_checks(self._session, old, source)
        unloaded = old.root.list_unloaded(plan.copier.columns)
        blanked = list_columns_to_blank(request, self._table, unloaded)
        plan.notes += checks.check_lost_columns(request, unloaded, blanked)
        if request.action.keeps_rows or old.left_out:
            plan.blanked = [column for column in old.root.columns if column.name in blanked]
        if not request.job.fire_triggers:
            changes = request.action.changes | ({RowChange.UPDATE} if plan.blanked else set())
            triggers = suspend.suspend_triggers(old, changes)
            plan.before += triggers.before
            plan.after += triggers.after
        plan.before += self._emptying
        plan.followed, plan.unfollowed = followed, unfollowed
        for drift in followed:
            (self._shared.statements if drift.is_shared else plan.before).extend(drift.statements)
            plan.after += drift.after
            plan.notes += drift.notes
            plan.locks_out_readers |= not drift.is_shared
        plan.shared_changes = partitions.define_missing(self._session, request, source, old)
        self._shared.statements += plan.shared_changes


def _plan_creation(
    session: Session,
    request: LoadRequest,
    reader: TableReader,
    old: PartitionTree | None,
    shared: DependencyPlanner,
    old_keys: Sequence[ForeignKey] = (),
) -> LoadPlan:
    to_be_dropped = {table.oid for table in (old.root, *old.every_partition)} if old else set()
    source, dependencies = reader.tree.without_hidden_bounds(), reader.find_dependencies()
    made = TableBuilder(request, session, shared, dependencies, to_be_dropped, old_keys).build(source)
    columns = [replace(column, type=shared.rewrite(column.type)) for column in made.columns]
    # Freezing costs one more file, which a small table that has had no readers yet can do without.
    is_worth_freezing = old is not None or _is_large(source)
    into = CopyTarget(qualify(request.target), freeze=is_worth_freezing and source.root.kind != "p")
    plan = LoadPlan(source, old, reader.match(columns, is_new=True), into, shared, is_new=True)
    plan.before, plan.after, plan.links, plan.notes = made.before, made.after, made.links, made.notes
    if source.hides_bounds:
        plan.notes.append("its partitioning (the bounds hold real values of a masked column)")
    plan.has_sequences, plan.index_names = bool(dependencies.by_part), made.index_names
    target_names = partitions.map_partitions(request, source)
    members = [target_names[member.name] for member in source.members]
    if old:
        if left := [parent for parent in old.root.parents if parent not in made.parents]:
            raise DatatransError(f"REPLACE would take the table out of {left[0]}. Use TRUNCATE.")
        replacing = replace_table.plan_replace(session, request, source, old, made)
        plan.before[:0] = replacing.before
        plan.after += replacing.after
        for key in made.kept_keys:
            check_droppable(request, key)
        plan.dropped_keys += made.kept_keys
    adopted = [name for name in members if name in made.adopted]
    if adopted and not (request.action.empties or request.action.method is Method.CREATE):
        raise DatatransError(
            f"Its partition {adopted[0]} exists as a table of its own. Use table_action=TRUNCATE."
        )
    plan.before += [f"TRUNCATE {qualify(name)}" for name in adopted]
    return plan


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
