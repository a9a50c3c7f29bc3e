"""What the methods that keep the target's table have in common: following the source, and clearing the way for rows."""

from collections.abc import Iterator, Sequence
from functools import partial

from datatrans.actions import Method, RowChange
from datatrans.databases import checks
from datatrans.databases.blanking import list_columns_to_blank
from datatrans.databases.drift import sort_drifts
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.ddl import partitions
from datatrans.databases.postgres.ddl.drift import DriftFinder, apply_drifts
from datatrans.databases.postgres.load import suspend
from datatrans.databases.postgres.load.blanking import blank_column, define_blanking
from datatrans.databases.postgres.load.constraints import key_checks, unchecked
from datatrans.databases.postgres.load.suspend import Suspension
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.methods.method import Call, Inputs, PostgresMethod, Step
from datatrans.databases.postgres.sequences import to_sequences
from datatrans.databases.postgres.session import CHECK_NOW
from datatrans.databases.postgres.sync.statements import plan_changes


class ExistingTableMethod(PostgresMethod):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        assert inputs.old is not None
        session, request, shared, result = self.session, self.request, inputs.shared, self.result
        self._old, self.source = inputs.old, inputs.reader.tree
        drifts = DriftFinder(session, request, inputs.reader, inputs.old.tree, shared).find()
        self.followed, self.unfollowed = sort_drifts(request, inputs.table, drifts, shared.statements)
        self._target = target = apply_drifts(inputs.old.tree, self.followed)
        self.copier = inputs.reader.match(target.root.columns)

        self._following = Suspension()
        for drift in self.followed:
            (self.followed_first if drift.is_shared else self._following.before).extend(drift.statements)
            self._following.after += drift.after
            result.followed += [] if drift.is_shared else [*drift.statements, *drift.after]
            result.notes += drift.notes
        self.followed_first += partitions.define_missing(session, request, self.source, target)
        shared.statements += self.followed_first

        unloaded = target.root.list_unloaded(self.copier.columns)
        blanked = list_columns_to_blank(request, inputs.table, unloaded)
        result.notes += checks.check_lost_columns(request, unloaded, blanked)
        if request.action.keeps_rows or target.left_out:
            result.blanked = [column.name for column in target.root.columns if column.name in blanked]

        changes = request.action.changes | ({RowChange.UPDATE} if result.blanked else set())
        self._triggers = suspend.suspend_triggers(target, () if request.job.fire_triggers else changes)
        self._unchecked = unchecked.suspend_checks(session, target, self.source)
        self.changes = None
        if request.action.method is Method.APPLY_CHANGES:
            self.changes = plan_changes(request, self.source, target, self.copier.columns)
        self._plan(target.root.primary_key if self.changes is None else self.changes.key)

    @property
    def target(self) -> PartitionTree:
        return self._target

    def _clear_way(
        self,
        suspensions: Sequence[Suspension],
        checked: Sequence[ForeignKey] = (),
        locks_out_readers: bool = False,
    ) -> Iterator[Step]:
        """`_restore` undoes this. The `checked` keys stay in place, and do not fire for each row."""
        session, handle = self.session, self._old.handle
        self._checked_keys = checked
        self._suspensions = [self._triggers, *suspensions, self._domains]
        yield from self._begin()
        if self.request.action.keeps_rows and (locks_out_readers or self._following.before):
            wanted = [(handle, Mode.ACCESS_EXCLUSIVE)]
            yield Call(partial(lock_tables, session, wanted, self.request.lock_wait))
        yield from (key.drop for key in self.dropped_keys)
        for suspension in self._suspensions:
            yield from suspension.before
        if checked:
            yield from key_checks.SUSPENSION.before
        kept_keys = [key for key in self.keys if key not in self.dropped_keys]
        for column in (column for column in self.target.root.columns if column.name in self.result.blanked):
            blanking = [define_blanking(self.target, column)]
            yield Call(partial(blank_column, session, self.target, column, kept_keys), blanking.copy)

    def _restore(self) -> Iterator[Step]:
        if self._checked_keys:
            yield from key_checks.SUSPENSION.after
        yield CHECK_NOW
        for suspension in reversed(self._suspensions):
            yield from suspension.after
        adds_columns = any(drift.column for drift in self.followed)
        known = None if adds_columns else to_sequences(self.session, self._old.sequences)
        action = self.request.action
        yield from self._move_sequences(known, is_replaced=not action.keeps_rows or action.deletes)
