"""What all methods have in common. A method plans its steps once, and they are then either printed or run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from datatrans.actions import Recovery
from datatrans.databases.follow.drift import Drift, Following, Stage
from datatrans.databases.follow.three_way import ThreeWay
from datatrans.databases.incremental import Increment, choose_increment
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.catalog.search_path import calls_users_code
from datatrans.databases.postgres.client.quoting import qualify
from datatrans.databases.postgres.client.session import CHECK_NOW, Session
from datatrans.databases.postgres.copy.parallel import can_split
from datatrans.databases.postgres.copy.reader import CopyTarget, RowCopier, TableReader
from datatrans.databases.postgres.ddl.dependencies import DependencyPlanner
from datatrans.databases.postgres.ddl.extension_rows import plan_extension_rows
from datatrans.databases.postgres.ddl.links import describe_link
from datatrans.databases.postgres.follow.context import FollowContext
from datatrans.databases.postgres.follow.parts import compare_definitions, list_names
from datatrans.databases.postgres.load import receipts, statistics
from datatrans.databases.postgres.load.constraints import key_checks, unchecked
from datatrans.databases.postgres.load.constraints.foreign_keys import describe_restore, may_drop, restore_key
from datatrans.databases.postgres.load.data_checks import check_declared_key, selects_boolean
from datatrans.databases.postgres.load.slices import check_zones
from datatrans.databases.postgres.load.suspend import Suspension
from datatrans.databases.postgres.methods.facts import SchemaFacts, TableFacts
from datatrans.databases.postgres.sequences import SequenceMoves, TableSequence, list_sequences
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.postgres.sync.state import SyncTracker
from datatrans.databases.protocol import Loaded, OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks, slices
from datatrans.databases.rules.data_checks import BOOLEAN_HOOK
from datatrans.databases.rules.reshaping import evaluating
from datatrans.errors import describe_omission
from datatrans.job import Verify
from datatrans.model.changes import Changes


class Call(NamedTuple):
    """A step that has to look at the server's answers."""

    run: Callable[[], object]
    describe: Callable[[], Iterable[str | None]] = tuple
    """The statements that `plan` prints for it."""
    joins_previous: bool = False
    """It catches no error, so the statements before it can travel with its own."""


Step = str | Call


@dataclass(frozen=True)
class Inputs:
    session: Session
    request: LoadRequest
    table: OpenTable
    reader: TableReader
    schema: SchemaFacts
    old: TableFacts | None
    shared: DependencyPlanner
    """What other tables may need too. It is committed first, in a transaction of its own."""
    applied: Sequence[Drift[Column]] = ()
    """What this transaction has followed in earlier stages."""


class PostgresMethod(ABC):
    """A subclass sets the attributes below and then calls `_plan`, which freezes the steps that it lists."""

    source: PartitionTree
    copier: RowCopier
    _progress: Progress

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.session, self.request = inputs, inputs.session, inputs.request
        self.result = Loaded()
        self.keys = inputs.old.keys if inputs.old else []
        self._unchecked_names = inputs.reader.tree.root.list_unchecked()
        dropped = inputs.old.choice.dropped if inputs.old else []
        self.dropped_keys = [key for key in dropped if may_drop(self.request, key, self._unchecked_names)]
        """These are added back at the end. The rows may call for more."""
        self.following = Following[Column]()
        self.followed_first: list[str] = []
        """The shared statements that follow the source's definition."""
        self.may_split = False
        self.path = self.session.path

    @property
    @abstractmethod
    def target(self) -> PartitionTree:
        """The table that takes the rows. One that is created can only be asked for once it is there."""

    @property
    def table(self) -> PartitionTree:
        """The same, unless the rows go into one partition of it."""
        return self.target

    @property
    def definition(self) -> PartitionTree:
        """A table that is defined as the target's will be."""
        return self.target

    @abstractmethod
    def _plan_stage(self) -> Iterator[Step]: ...

    @abstractmethod
    def _plan_publish(self) -> Iterator[Step]: ...

    def describe(self) -> list[str]:
        steps = (
            *self.following.list_statements(Stage.RENAME),
            *self.following.list_statements(Stage.DROP),
            *self._stage,
            *self._publish,
            *self._ending,
        )
        return [
            *self.inputs.shared.statements,
            # On a table that exists, it has run before the plan was made.
            *(filter(None, self._hook("pre_sql").describe()) if self.inputs.old else ()),
            *(sql for step in steps for sql in ([step] if isinstance(step, str) else step.describe()) if sql),
            *(describe_link(link.detail) for link in self.result.links),
        ]

    def stage(self, progress: Progress) -> None:
        """Bring the rows over, unseen by others, and do all else that needs the source."""
        self._progress = progress
        self.use_source()
        self._run(self._stage)

    def use_target(self) -> None:
        self.session.path = self.path
        self.session.use_role_search_path()

    def use_source(self) -> None:
        """Give the source's session this table's search path, which another table of a batch may have replaced."""
        if isinstance(table := self.inputs.table, PostgresTable):
            table.session.path = table.path

    def publish(self) -> None:
        """Give the table back its indexes, keys and triggers."""
        if not self.result.is_idle:
            self._run(self._publish)

    def end(self) -> None:
        """Save its sync state, and run its hook."""
        if not self.result.is_idle:
            self._run(self._ending)

    def _run(self, steps: Sequence[Step]) -> None:
        """Statements wait for the next step that needs an answer, so that those of many tables share a round trip."""
        session = self.session
        self.use_target()
        for step in steps:
            if isinstance(step, str):
                session.defer(step)
                continue
            if not step.joins_previous:
                session.run()
            step.run()

    def _compare(self, old: TableFacts) -> tuple[FollowContext, ThreeWay]:
        session, request, inputs = self.session, self.request, self.inputs
        applied = [drift.migration for drift in inputs.applied if drift.migration]
        three_way = compare_definitions(request, inputs.reader, old.tree.root, applied)
        # What a migration needs must not be created unless that is followed.
        planner = inputs.shared if request.follows else DependencyPlanner(session, request.scope)
        return FollowContext(
            session, request, inputs.table, inputs.reader, old.tree, self.keys, planner, three_way.renames
        ), three_way

    def _list_after(self) -> list[str]:
        """What the migrations leave for after the rows."""
        return [sql for drift in (*self.following.followed, *self.inputs.applied) for sql in drift.after]

    def _take(self, following: Following[Column]) -> None:
        """The keys that it drops are no longer the load's concern."""
        self.following, result = following, self.result
        self.followed_first += following.list_statements(Stage.SHARED)
        result.notes += (*(note for drift in self.inputs.applied for note in drift.notes), *following.notes)
        drops = following.list_statements(Stage.DROP)
        self.keys, self.dropped_keys = (
            [key for key in keys if key.drop not in drops] for keys in (self.keys, self.dropped_keys)
        )
        for drift in (*self.inputs.applied, *following.followed):
            result.followed += [] if drift.stage is Stage.SHARED else [*drift.statements, *drift.after]
            result.followed += (sql for _, sql in drift.links)
            result.links += (link for link, _ in drift.links)

    def _plan(self, key: Sequence[Column]) -> None:
        """`key` is what pairs the target's rows with the source's."""
        inputs, request, result, shared = self.inputs, self.request, self.result, self.inputs.shared
        check_zones(request, self.source, inputs.table, self.session)
        slices.check_added_key(
            request, [column.name for column in key], [column.name for column in self.source.root.columns]
        )
        self._suspects, self._domains = self.copier.list_needing_checksum(), Suspension()
        self._needs_checksum = request.rules.verify is Verify.CHECKSUM or bool(self._suspects)
        if isinstance(inputs.table, PostgresTable):
            plan_extension_rows(inputs.table.session, self.session, inputs.table.tree.root.columns, shared)
            self._domains = unchecked.suspend_domain_checks(self.session, inputs.table, self.copier.columns)
        self.path.operator_schemas |= shared.operator_schemas
        self._tracker = self._plan_tracker(key) if request.keeps_marks else None
        shared.statements += inputs.schema.plan_own_tables(request, keeps_state=self._tracker is not None)
        result.notes += dict.fromkeys(shared.notes)
        for child in inputs.reader.tree.root.children:
            if not request.scope.find_by_source(child):
                why = "that table inherits from this one and is not in this run"
                result.notes.append(describe_omission(f"the rows of {child}", why))
        result.columns = sorted(column.name for column in self.copier.columns)
        result.parts += list_names(self.source.root)
        self._stage, self._publish = tuple(self._plan_stage()), tuple(self._plan_publish())
        self._ending = tuple(self._plan_end())

    def _plan_tracker(self, key: Sequence[Column]) -> SyncTracker | None:
        found = Increment.find(self.request, self.inputs.table)
        increment, notes = choose_increment(found, key, is_created=not self.inputs.old)
        self.result.notes += notes
        tracker = SyncTracker(self.session, self.request, self.copier, increment)
        if tracker.is_useful and (obstacle := self.inputs.schema.states.describe_obstacle(self.request)):
            self.result.notes.append(obstacle)
            return None
        return tracker if tracker.is_useful else None

    def _begin(self) -> Iterator[Step]:
        if self.request.recovery is Recovery.RECEIPT:
            access = self.inputs.schema.receipts
            yield Call(partial(receipts.write_first_receipt, self.session, self.request, access))
        if self._tracker:
            yield Call(self._tracker.note_source)

    def _copy(self, freeze: bool = False, adds_rows: bool = False) -> Iterator[Step]:
        """All of the source's rows, straight into the table."""
        request, old = self.request, self.inputs.old
        # A key of the table to itself is checked after each statement, so its rows must come in one.
        has_own_key = any(
            key.is_incoming and key.is_outgoing and key not in self.dropped_keys for key in self.keys
        )
        # Other sessions would not see that a domain's check is dropped.
        self.may_split = can_split(request, self.source, old.tree if old else None) and not (
            has_own_key or self._domains.before
        )
        into = CopyTarget(
            old.partition.sql if old and old.partition else qualify(request.target), freeze, self.may_split
        )

        def copy() -> None:
            before = self._sum_target(self.target.select_rows()) if self._needs_checksum and adds_rows else 0
            self.result.rows = self.copier.copy_into(into, self._progress)
            if request.rules.slice and not adds_rows:
                with evaluating("slice", "target"):
                    rows = replace(self.target, slice=request.rules.slice).select_rows()
                    slices.check_landed(self.result.rows, self.session.count_rows(rows))
            if request.action.updates and not request.action.may_empty:
                self.result.changes = Changes.of_first_load(self.result.rows)
            if self._needs_checksum:
                self._check_sum(self._sum_source() + before, self.target.select_rows())

        yield Call(copy, lambda: [self.copier.build_copy_in(into)], joins_previous=True)

    def _sum_source(self) -> int:
        self.result.notes += (
            f"The load leaves out the checksum of column {name}, since its mask gives other values at each reading."
            for name in self.copier.list_unrepeatable()
        )
        return self.copier.sum_source()

    def _sum_target(self, from_clause: str) -> int:
        # How these types print depends on the search path.
        prints_names = any(column.type.startswith("reg") for column in self.source.root.columns)
        self.path.is_roles = not prints_names or calls_users_code(self.source)
        total = self.copier.sum_target(from_clause)
        self.path.is_roles = True
        return total

    def _check_sum(self, expected: int, from_clause: str) -> None:
        checks.check_sums(expected, self._sum_target(from_clause), self._suspects)

    def _move_sequences(
        self, known: list[TableSequence] | None, is_replaced: bool, rows: str | None = None
    ) -> Iterator[Step]:
        """The target's sequences are not `known` if the load itself may create some. `rows` names a table that stands in for it."""
        if known == []:
            return
        sources = self.copier.read_sequences()

        def plan(targets: list[TableSequence]) -> Iterator[Step]:
            table = self.target
            moves = SequenceMoves(
                rows or table.root.only,
                is_replaced and not (table.left_out or self.request.rules.slice),
                notes=self.result.notes,
            )
            moves.plan(targets, sources, self.request.scope.naming.map_schema)
            yield from moves.statements
            if moves.without_source:
                yield Call(partial(moves.follow_rows, self.session))

        def plan_and_run() -> None:
            self._run(list(plan(list_sequences(self.session, self.request.target))))

        yield from plan(known) if known else [Call(plan_and_run, joins_previous=True)]

    def _analyze(self, is_all_new: bool, is_needed: Callable[[], bool] | None = None) -> Iterator[Step]:
        session, table, notes = self.session, self.definition, self.result.notes
        statement = statistics.plan_analyze(session, self.request, self.source, table, is_all_new, notes)

        def analyze(sql: str) -> None:
            if is_needed is None or is_needed():
                statistics.analyze(session, table, sql, notes)

        if statement and (is_needed or statistics.may_lack_path(session, table)):
            yield Call(partial(analyze, statement), lambda: [statement])
        elif statement:
            yield statement

    def _restore_keys(self, checked: Sequence[ForeignKey] = ()) -> Iterator[Step]:
        """The `checked` keys have stayed in place without firing. One whose parents may yet arrive is dropped after all."""
        session, request, names = self.session, self.request, self._unchecked_names

        def check() -> None:
            self.dropped_keys += key_checks.check_keys(session, request, checked, names)

        def restore() -> None:
            links = (restore_key(session, request, key) for key in self.dropped_keys)
            self.result.links += filter(None, links)

        if checked:
            yield Call(check, lambda: (key_checks.define_check(request, key, names) for key in checked))
        if self.keys:
            yield Call(restore, lambda: chain(*(describe_restore(request, key) for key in self.dropped_keys)))

    def _plan_end(self) -> Iterator[Step]:
        if self.request.rules.primary_key and self.inputs.old:
            yield Call(lambda: check_declared_key(self.session, self.source, self.target))
        if tracker := self._tracker:
            yield Call(lambda: tracker.save(self.target, self.result.rows))
        if self.request.rules.post_sql:
            yield Call(self._point_to_check)
            yield self._hook("post_sql")
            yield CHECK_NOW

    def _point_to_check(self) -> None:
        if selects_boolean(self.session, self.request.rules.post_sql or "", qualify(self.request.target)):
            self.result.notes.append(BOOLEAN_HOOK)

    def _hook(self, key: str) -> Call:
        hook = self.request, key, qualify(self.request.target)
        return Call(
            partial(checks.run_hook, *hook, self.session.run_users_sql), partial(checks.list_hook, *hook)
        )
