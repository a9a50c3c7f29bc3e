"""One table's load, in one transaction of the target."""

import hashlib
from dataclasses import replace

from datatrans.databases import checks
from datatrans.databases.postgres import sequences
from datatrans.databases.postgres.catalog.relation import PartitionTree, describe
from datatrans.databases.postgres.copy.parallel import can_split, locate_staging
from datatrans.databases.postgres.ddl.dependencies import ALREADY_EXISTS, create_shared_objects
from datatrans.databases.postgres.ddl.partitions import exclude_same_partitions
from datatrans.databases.postgres.load import commits, receipts
from datatrans.databases.postgres.load.apply_changes import ChangeApplier
from datatrans.databases.postgres.load.foreign_keys import ForeignKey, choose_keys, list_keys, restore_key
from datatrans.databases.postgres.load.plan import LoadPlan, plan_load
from datatrans.databases.postgres.load.sync import Sync
from datatrans.databases.postgres.locks import Mode, TableHandle, find_handle, lock_tables
from datatrans.databases.postgres.session import Session, has_state, qualify
from datatrans.databases.protocol import Loaded, OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError, PassingError, name_some
from datatrans.job import Verify
from datatrans.model.changes import Changes
from datatrans.model.names import quote
from datatrans.strategies import Recovery

# Fewer changes than this share of the rows are left to autovacuum.
_ANALYZE_ABOVE = 0.1


def begin_with_advisory_lock(session: Session, request: LoadRequest) -> None:
    """Begin once no other load of this table is open. This lock needs no privilege, and no table."""
    number = int.from_bytes(hashlib.sha256(qualify(request.target).encode()).digest()[:7])
    session.begin(request.session_name, then=f"SELECT pg_advisory_xact_lock({number})")


class PostgresLoad:
    def __init__(self, session: Session, request: LoadRequest, progress: Progress) -> None:
        self._session, self._request, self._progress = session, request, progress
        self._handle: TableHandle | None = None
        self._table: PartitionTree | None = None
        self._keys: list[ForeignKey] = []
        self._keys_to_drop: list[ForeignKey] = []
        self._shared_tried: list[str] = []
        self._plan: LoadPlan | None = None
        self._rows = 0
        self._sync: Sync | None = None
        self._changes: Changes | None = None
        self._sequence_states: dict[str, sequences.SequenceState] = {}
        self.staging: str | None = None
        """A table that may have to be dropped if this load is rolled back."""

    def begin(self) -> bool:
        begin_with_advisory_lock(self._session, self._request)
        self._handle = find_handle(self._session, self._request.target)
        self._table, self._keys, self._keys_to_drop = None, [], []
        return self._handle is not None

    def lock(self) -> None:
        session, strategy, table = self._session, self._request.strategy, self._handle
        if table is None:
            return
        checks.check_is_table(table.name, table.kind in "rp")
        keys = list_keys(session, table)
        dropped = choose_keys(self._request, keys)
        wanted = [(table, Mode.SHARE_ROW_EXCLUSIVE if strategy.keeps_rows else Mode.ACCESS_EXCLUSIVE)]
        for key in keys:
            if key in dropped or strategy.drops_table:
                wanted += [(key.child, Mode.ACCESS_EXCLUSIVE), (key.parent, Mode.ACCESS_EXCLUSIVE)]
            elif strategy.finds_changes and self._request.lock_wait.since and key.find_peer(self._request):
                # It may have met that table's load, with each in the other's way. Now the two take turns.
                wanted += [
                    (key.child, Mode.SHARE_UPDATE_EXCLUSIVE),
                    (key.parent, Mode.SHARE_UPDATE_EXCLUSIVE),
                ]
            elif key.is_outgoing or strategy.finds_changes:
                wanted += [(key.child, Mode.ROW_SHARE), (key.parent, Mode.ROW_SHARE)]
        lock_tables(session, wanted, self._request.lock_wait)

        # While we waited, another transfer may have validated a key, or made it NOT VALID.
        self._keys, self._table = list_keys(session, table), describe(session, table.name)
        if (
            self._table is None
            or self._table.root.oid != table.oid
            or _identify(self._keys) != _identify(keys)
        ):
            raise BusyError("the table or its foreign keys were changed meanwhile")
        self._keys_to_drop = [key for key in self._keys if _identify([key]) <= _identify(dropped)]

    def prepare(self, table: OpenTable) -> bool:
        session, request = self._session, self._request
        plan = plan_load(session, request, table, self._table, self._keys_to_drop)
        if plan.old and request.read.conditions:
            self._check_filter(plan)
        plan.copier.check_before_copy()
        if plan.shared:
            create_shared_objects(
                session, request.session_name, plan.shared, plan.shared != self._shared_tried
            )
            self._shared_tried = plan.shared
            return False
        self._plan, self._table = plan, plan.old
        return True

    def copy_rows(self) -> None:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        if request.strategy.recovery is Recovery.RECEIPT and not receipts.write_receipt(session, request):
            raise PassingError(checks.ALREADY_ADDED)
        if plan.locks_out_readers and self._handle:
            lock_tables(session, [(self._handle, Mode.ACCESS_EXCLUSIVE)], request.lock_wait)
        if plan.uses_functions:
            session.open_path()
        session.run(*plan.before)

        suspects = plan.copier.list_needing_checksum()
        needs_checksum = request.job.verify is Verify.CHECKSUM or bool(suspects)
        if plan.is_new:
            is_needed = needs_checksum or plan.keeps_marks or sequences.has_sequences(plan.source.root)
            new = describe(session, request.target) if is_needed else None
            self._table = new and exclude_same_partitions(request, plan.source, new)
        checked = None
        if self._table and needs_checksum:
            checked = (
                plan.changes.merged_rows
                if plan.changes and not plan.changes.deletes
                else self._table.select_rows()
            )
        has_old_rows = request.strategy.keeps_rows and not (plan.is_new or plan.changes)
        before = self._sum_target(plan, checked) if checked and has_old_rows else 0

        if request.strategy.finds_changes:
            self._sync = Sync(session, request, plan, self._progress)
        if self._sync and plan.changes and self._handle:
            applier = ChangeApplier(session, request, plan, self._handle, self._keys)
            self._rows, self._changes = self._sync.write_changes(applier, needs_checksum)
        else:
            self._rows = plan.copier.copy_into(
                replace(plan.into, may_split=self._allow_split(plan)), self._progress
            )
            self._changes = Changes.of_first_load(self._rows) if self._sync else None
        if checked:
            checks.check_sums(plan.copier.sum_source(), self._sum_target(plan, checked) - before, suspects)
        self._sequence_states = plan.copier.read_sequences()

    def finish(self) -> Loaded:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        is_much = not self._changes or self._changes.written > _ANALYZE_ABOVE * self._rows
        mark = session.run_and_fetch(*plan.after, *(plan.analyze if is_much else ()), commits.MARK)
        links = [link for key in plan.dropped_keys if (link := restore_key(session, request, key))]
        loaded = {column.name for column in plan.copier.columns}
        if table := self._table:
            is_replaced = (plan.is_new or not request.strategy.keeps_rows) and not table.left_out
            plan.notes += sequences.move_sequences(
                session, table.root, loaded, self._sequence_states, is_replaced
            )
            if self._sync:
                self._sync.leave_mark(table, self._rows)
        return Loaded(
            self._rows,
            notes=plan.notes,
            links=[*plan.links, *links],
            columns=sorted(loaded),
            commit_mark=mark,
            changes=self._changes,
        )

    def reclassify(self, error: DatatransError) -> DatatransError:
        """Some errors only mean that another table of the run has to go first."""
        request, plan = self._request, self._plan
        if plan is None:
            return error
        if plan.old is None and has_state(error, *ALREADY_EXISTS) and "pg_class_relname" in str(error):
            return BusyError(str(error))
        if has_state(error, "23503"):
            kept = [
                key
                for key in self._keys
                if key.is_outgoing and key not in plan.dropped_keys and key.find_peer(request)
            ]
            if plan.changes:
                return (
                    PassingError(
                        f"{error} The other table must be loaded first, unless this role owns the child."
                    )
                    if self._keys
                    else error
                )
            if any(key.is_droppable for key in kept):
                return BusyError(str(error))
            if kept:
                return PassingError(f"{error}. Only the table's owner can load it ahead of its parent.")
        if has_state(error, "23514") and "no partition" in str(error):
            return DatatransError(f"{error} Add the partition to the target.")
        if has_state(error, "23514") and (columns := _list_checked_columns(plan, error)):
            return DatatransError(f"{error}, on column {name_some(columns)}")
        if has_state(error, "22P02") and "for enum" in str(error):
            return DatatransError(
                f"{error}. Add the label to the target's type with ALTER TYPE ... ADD VALUE."
            )
        return error

    def _check_filter(self, plan: LoadPlan) -> None:
        """Within one database, a filter that reads the target would wait for this load's own lock for ever."""
        try:
            plan.copier.check_readable()
        except BusyError:
            self._session.rollback()
            plan.copier.check_readable()
            raise DatatransError(
                "Its query= reads a table that this load locks. Use table_action=SYNC, APPEND or MERGE."
            ) from None

    def _allow_split(self, plan: LoadPlan) -> bool:
        # A key of the table to itself is checked after each statement, so its rows must come in one.
        own_keys = [key for key in self._keys if key.is_incoming and key.is_outgoing]
        if can_split(self._request, plan.source, plan.old) and all(
            key in plan.dropped_keys for key in own_keys
        ):
            self.staging = locate_staging(self._request)
        return self.staging is not None

    def _sum_target(self, plan: LoadPlan, rows: str) -> int:
        if not any(column.type.startswith("reg") for column in plan.source.root.columns):
            return plan.copier.sum_target(rows)
        # How these types print depends on the search path.
        self._session.close_path()
        total = plan.copier.sum_target(rows)
        self._session.open_path()
        return total


def _list_checked_columns(plan: LoadPlan, error: DatatransError) -> list[str]:
    """The server names only the check that a row breaks."""
    name = getattr(getattr(error.__cause__, "diag", None), "constraint_name", None)
    for table in (plan.old if plan.old and not plan.is_new else plan.source).members:
        for check in table.constraints:
            if check.name == name:
                return [quote(column.name) for column in table.columns if column.number in check.columns]
    return []


def _identify(keys: list[ForeignKey]) -> set[tuple[int, str]]:
    return {(key.child.oid, key.name) for key in keys}
