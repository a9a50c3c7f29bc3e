"""What the methods that keep the target's table have in common: following the source, and clearing the way for rows."""

from collections.abc import Iterator, Sequence
from functools import partial

from datatrans.actions import Method, RowChange
from datatrans.databases.blanking import list_columns_to_blank
from datatrans.databases.follow.drift import Stage
from datatrans.databases.follow.policy import sort_drifts
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.client.session import CHECK_NOW
from datatrans.databases.postgres.ddl import partitions
from datatrans.databases.postgres.follow.finder import apply_drifts, find_drifts
from datatrans.databases.postgres.follow.views import check_unread
from datatrans.databases.postgres.load import slices, suspend
from datatrans.databases.postgres.load.blanking import blank_column, define_blanking
from datatrans.databases.postgres.load.constraints import key_checks, unchecked
from datatrans.databases.postgres.load.suspend import Suspension
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.methods.method import Call, Inputs, PostgresMethod, Step
from datatrans.databases.postgres.sequences import to_sequences
from datatrans.databases.postgres.sync.state import SyncTracker
from datatrans.databases.postgres.sync.statements import plan_changes
from datatrans.databases.rules import checks
from datatrans.model.definition import PartKind


class ExistingTableMethod(PostgresMethod):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        assert inputs.old is not None
        session, request, shared, result = self.session, self.request, inputs.shared, self.result
        self._old, self.source = inputs.old, inputs.reader.tree
        context, three_way = self._compare(inputs.old)
        self._take(
            sort_drifts(
                request, find_drifts(context, three_way.migrations), three_way, context.planner.statements
            )
        )
        followed, result.record = self.following.followed, self.following.record
        self._table = target = apply_drifts(context, followed)
        self._target = slices.narrow(target, self._old.partition) if self._old.partition else target
        self.copier = inputs.reader.match(target.root.columns)
        self._following = Suspension(self.following.list_statements(Stage.LOAD), self._list_after())
        result.parts += (
            PartKind.INDEX.named(name.name)
            for name in (context.builder.chosen if three_way.migrations else ())
        )
        self.followed_first += partitions.define_missing(session, request, self.source, target, result.notes)
        shared.statements += self.followed_first

        unloaded = target.root.list_unloaded(self.copier.columns)
        own = (name for name in unloaded if PartKind.COLUMN.named(name) not in request.history.names)
        result.parts += map(PartKind.OWN_COLUMN.named, own)
        blanked = list_columns_to_blank(request, inputs.table, unloaded)
        result.notes += checks.check_lost_columns(
            request, unloaded, blanked, partial(check_unread, session, target)
        )
        if request.action.keeps_rows or target.left_out:
            result.blanked = [column.name for column in target.root.columns if column.name in blanked]

        changes = request.action.changes | ({RowChange.UPDATE} if result.blanked else set())
        self._triggers = suspend.suspend_triggers(self._target, () if request.job.fire_triggers else changes)
        self._unchecked = unchecked.suspend_checks(session, target, self.source)
        self.changes = None
        if request.action.method is Method.APPLY_CHANGES:
            self.changes = plan_changes(request, self.source, self._target, self.copier.columns)
        self._plan(target.root.primary_key if self.changes is None else self.changes.key)

    def _plan_tracker(self, key: Sequence[Column]) -> SyncTracker | None:
        """A table that is between two primary keys is compared in full, and so is its next load."""
        migrations = (drift.migration for drift in self.following.followed if drift.after and drift.migration)
        return None if any(each.part.is_primary_key for each in migrations) else super()._plan_tracker(key)

    def _lock_for(self, statements: Sequence[str]) -> Iterator[Step]:
        """Readers can go on while an index is built or a comment is set."""
        if self.request.action.keeps_rows and any(sql.startswith("ALTER") for sql in statements):
            yield self._lock_out_readers()

    def _lock_out_readers(self) -> Step:
        wanted = [(self._old.handle, Mode.ACCESS_EXCLUSIVE)]
        return Call(partial(lock_tables, self.session, wanted, self.request.lock_wait))

    @property
    def target(self) -> PartitionTree:
        return self._target

    @property
    def table(self) -> PartitionTree:
        return self._table

    def _clear_way(
        self,
        suspensions: Sequence[Suspension],
        checked: Sequence[ForeignKey] = (),
        locks_out_readers: bool = False,
    ) -> Iterator[Step]:
        """`_restore` undoes this. The `checked` keys stay in place, and do not fire for each row."""
        session, self._checked_keys = self.session, checked
        self._suspensions = [self._triggers, *suspensions, self._domains]
        yield from self._begin()
        if self.request.action.keeps_rows and locks_out_readers:
            yield self._lock_out_readers()
        yield from self._lock_for(self._following.before)
        yield from (key.drop for key in self.dropped_keys)
        for suspension in self._suspensions:
            yield from suspension.before
        if checked:
            yield from key_checks.SUSPENSION.before
        kept_keys = [key for key in self.keys if key not in self.dropped_keys]
        for column in (column for column in self.target.root.columns if column.name in self.result.blanked):
            blanking = [define_blanking(self.target, column)]
            yield Call(
                partial(blank_column, session, self.request, self.target, column, kept_keys), blanking.copy
            )

    def _restore(self, rows: str | None = None) -> Iterator[Step]:
        if self._checked_keys:
            yield from key_checks.SUSPENSION.after
        yield CHECK_NOW
        yield from self._lock_for(self._following.after)
        for suspension in reversed(self._suspensions):
            yield from suspension.after
        adds_columns = any(drift.column for drift in self.following.followed)
        known = None if adds_columns else to_sequences(self.session, self._old.sequences)
        action = self.request.action
        yield from self._move_sequences(known, not action.keeps_rows or action.deletes, rows)
