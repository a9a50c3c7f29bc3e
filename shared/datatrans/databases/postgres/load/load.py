"""One table's load, in one transaction of the target."""

from dataclasses import replace
from functools import partial

from datatrans.actions import Method, Recovery
from datatrans.databases import checks
from datatrans.databases.drift import add_advice
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import PartitionTree, ask_tree, describe
from datatrans.databases.postgres.catalog.search_path import calls_users_code
from datatrans.databases.postgres.copy.parallel import can_split, locate_staging
from datatrans.databases.postgres.ddl.dependencies import (
    ALREADY_EXISTS,
    DependencyPlanner,
    create_shared_objects,
)
from datatrans.databases.postgres.ddl.drift import list_parts
from datatrans.databases.postgres.ddl.partitions import exclude_same_partitions
from datatrans.databases.postgres.load import commits, receipts
from datatrans.databases.postgres.load.apply_changes import ChangeApplier
from datatrans.databases.postgres.load.blanking import blank_column
from datatrans.databases.postgres.load.commits import count_rows
from datatrans.databases.postgres.load.constraints.foreign_keys import (
    KeyChoice,
    explain_violation,
    may_agree_later,
    restore_key,
)
from datatrans.databases.postgres.load.constraints.key_checks import check_keys
from datatrans.databases.postgres.load.hints import Hints
from datatrans.databases.postgres.load.locking import LockedTable, Locker
from datatrans.databases.postgres.load.plan import CHECK_NOW, LoadPlan, plan_load
from datatrans.databases.postgres.load.sync import Sync
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.sequences import SequenceMoves, ask_sequences, list_sequences
from datatrans.databases.postgres.session import (
    Session,
    get_constraint_name,
    has_state,
    lacks_partition,
    qualify,
)
from datatrans.databases.postgres.sync import marks
from datatrans.databases.protocol import Loaded, OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError, PassingError, name_some
from datatrans.job import Verify
from datatrans.model.changes import Changes
from datatrans.model.names import quote
from datatrans.model.parts import Part

# Fewer changes than this share of the rows are left to autovacuum.
_ANALYZE_ABOVE = 0.1
_UNDEFINED = ("42883", "42P01", "42704")
_SET_PATH = "From PostgreSQL 17 on, a function in an index needs a search path of its own: ALTER FUNCTION … SET search_path FROM CURRENT."


class PostgresLoad:
    def __init__(self, session: Session, request: LoadRequest, progress: Progress, hints: Hints) -> None:
        self._session, self._request, self._progress, self._hints = session, request, progress, hints
        self._locker = Locker(session, request, hints)
        self._locked: LockedTable | None = None
        self._table: PartitionTree | None = None
        self._shared_tried: list[str] = []
        self._plan: LoadPlan | None = None
        self._rows = 0
        self._sync: Sync | None = None
        self._changes: Changes | None = None
        self._moves: SequenceMoves | None = None
        self._commit_mark: str | None = None
        self._has_run_after = False
        self._pre_sql: str | None = None
        self._followed: list[str] = []
        self.staging: str | None = None
        """A table that may have to be dropped if this load is rolled back."""

    @property
    def _keys(self) -> list[ForeignKey]:
        return self._locked.keys if self._locked else []

    def begin(self) -> bool:
        self._pre_sql = self._request.rules.pre_sql
        return self._locker.begin()

    def lock(self) -> None:
        self._locked = self._locker.lock()

    def count_rows(self) -> int:
        return count_rows(self._session, self._request)

    def prepare(self, table: OpenTable) -> bool:
        session, request = self._session, self._request
        if self._locked and self._pre_sql:
            if self._create_own_tables():
                return False
            self._run_pre_sql()
            self._locked = self._locker.lock_again()
        old, keys = (self._locked.tree, self._locked.choice) if self._locked else (None, KeyChoice())
        plan = plan_load(session, request, table, old, keys)
        if plan.old and request.read.conditions:
            self._check_filter(plan)
        self._plan = plan
        plan.copier.check_before_copy()
        if plan.shared.statements:
            self._create_shared(plan.shared)
            self._followed += (
                *(statement for drift in plan.followed if drift.is_shared for statement in drift.statements),
                *plan.shared_changes,
            )
            return False
        if plan.keeps_marks:
            self._hints.schemas_with_marks.add(request.target.schema)
        self._table = plan.old
        return True

    def _create_own_tables(self) -> bool:
        """They are committed first, which would roll back a `pre_sql` that had run. Returns whether any was missing."""
        session, request = self._session, self._request
        own = DependencyPlanner(session, request.scope)
        own.statements += receipts.plan_receipts(session, request)
        if request.keeps_marks:
            own.statements += marks.plan_marks(session, request) or ()
        if own.statements:
            self._create_shared(own)
        return bool(own.statements)

    def _create_shared(self, shared: DependencyPlanner) -> None:
        is_first_try = shared.statements != self._shared_tried
        create_shared_objects(self._session, self._request.session_name, shared, is_first_try)
        self._shared_tried = shared.statements

    def copy_rows(self) -> int:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        suspects = plan.copier.list_needing_checksum()
        needs_checksum = request.rules.verify is Verify.CHECKSUM or bool(suspects)
        self._run_before(plan, needs_checksum)
        checked = None
        if self._table and needs_checksum:
            plan.notes += (
                f"the checksum of column {name} (its mask gives other values at each reading)"
                for name in plan.copier.list_unrepeatable()
            )
            checked = (
                plan.changes.merged_rows
                if plan.changes and not plan.changes.deletes
                else self._table.select_rows()
            )
        has_old_rows = request.action.keeps_rows and not (plan.is_new or plan.changes)
        before = self._sum_target(plan, checked) if checked and has_old_rows else 0
        if request.action.method is Method.APPLY_CHANGES:
            self._sync = Sync(session, request, plan, self._progress)
        if self._sync and plan.changes and self._locked:
            applier = ChangeApplier(session, request, plan, self._locked.handle, self._keys)
            self._rows, self._changes = self._sync.write_changes(applier, needs_checksum)
            self._changes = self._changes.with_all_updated() if plan.blanked else self._changes
        else:
            into = replace(plan.into, may_split=self._allow_split(plan))
            if not (checked or into.may_split or self._may_lack_path(plan)) and plan.is_small:
                into, self._has_run_after = replace(into, then=[*plan.after, *plan.analyze]), True
            self._rows = plan.copier.copy_into(into, self._progress)
            self._changes = Changes.of_first_load(self._rows) if self._sync else None
        if checked:
            checks.check_sums(plan.copier.sum_source(), self._sum_target(plan, checked) - before, suspects)
        return self._rows

    def _run_pre_sql(self) -> None:
        sql, self._pre_sql = self._pre_sql, None
        self._run_hook("pre_sql", sql)

    def _run_hook(self, key: str, sql: str | None) -> None:
        if sql:
            try:
                self._session.run_users_sql(checks.fill_hook(sql, qualify(self._request.target)))
            except DatatransError as error:
                raise error.reword(f"Its {key} failed. {error}") from None

    def _run_before(self, plan: LoadPlan, needs_checksum: bool) -> None:
        """What was prefetched is read first, since running a statement forgets it."""
        session, request = self._session, self._request
        theirs = plan.copier.read_sequences()
        ours = [] if plan.is_new else list_sequences(session, request.target)
        if request.action.method is not Method.APPLY_CHANGES:
            self._commit_mark = session.fetch_prepared(*commits.ASK_MARK)
        if request.recovery is Recovery.RECEIPT and not receipts.write_receipt(session, request):
            raise PassingError(checks.ALREADY_ADDED)
        if plan.locks_out_readers and self._locked:
            lock_tables(session, [(self._locked.handle, Mode.ACCESS_EXCLUSIVE)], request.lock_wait)
        session.open_path()
        session.defer(*plan.before)
        if self._pre_sql:
            self._run_pre_sql()
        for column in plan.blanked:
            assert plan.old is not None
            blank_column(
                session, plan.old, column, [key for key in self._keys if key not in plan.dropped_keys]
            )
        if any(drift.column for drift in plan.followed):
            ours = list_sequences(session, request.target)
        if plan.is_new and (needs_checksum or plan.keeps_marks or plan.has_sequences):
            session.prefetch(ask_tree(request.target), ask_sequences(request.target))
            new, ours = describe(session, request.target), list_sequences(session, request.target)
            self._table = new and exclude_same_partitions(request, plan.source, new)
        if (table := self._table) and ours:
            is_replaced = (
                plan.is_new or not request.action.keeps_rows or request.action.deletes
            ) and not table.left_out
            self._moves = SequenceMoves(table.root.only, is_replaced)
            self._moves.plan(ours, theirs, request.scope.naming.map_schema)
            plan.after += self._moves.statements

    def finish(self) -> Loaded:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        is_idle = (
            self._sync is not None
            and self._sync.is_idle
            and plan.before + plan.after == [CHECK_NOW]
            and not (request.rules.has_hooks or plan.blanked)
        )
        if not (self._has_run_after or is_idle):
            is_much = not self._changes or self._changes.written > _ANALYZE_ABOVE * self._rows
            self._run_after(plan, plan.analyze if is_much else [])
        plan.dropped_keys += check_keys(
            session, request, plan.checked_keys, plan.source.root.list_unchecked()
        )
        links = [link for key in plan.dropped_keys if (link := restore_key(session, request, key))]
        if self._moves:
            self._moves.follow_rows(session)
            plan.notes += self._moves.notes
        if self._sync and self._table:
            self._sync.leave_mark(self._table, self._rows)
        if request.rules.post_sql:
            self._run_hook("post_sql", request.rules.post_sql)
            session.run(CHECK_NOW)
        self._followed += (
            statement
            for drift in plan.followed
            if not drift.is_shared
            for statement in (*drift.statements, *drift.after)
        )
        return Loaded(
            self._rows,
            notes=plan.notes,
            links=[*plan.links, *links],
            columns=sorted(column.name for column in plan.copier.columns),
            commit_mark=self._commit_mark or (None if is_idle else session.fetch_prepared(*commits.ASK_MARK)),
            changes=self._changes,
            is_idle=is_idle,
            blanked=[column.name for column in plan.blanked],
            followed=list(dict.fromkeys(self._followed)),
            parts=[*list_parts(plan.source), *map(Part.INDEX.named, plan.index_names)],
        )

    def _may_lack_path(self, plan: LoadPlan) -> bool:
        """From 17 on, ANALYZE and the building of indexes run users' functions without a search path."""
        return self._session.version >= 17 and calls_users_code(
            plan.old if plan.old and not plan.is_new else plan.source
        )

    def _run_after(self, plan: LoadPlan, analyze: list[str]) -> None:
        if not (analyze and self._may_lack_path(plan)):
            self._session.run(*plan.after, *analyze)
            return
        self._session.run(*plan.after)
        try:
            with self._session.savepoint():
                self._session.run(*analyze)
        except DatatransError as error:
            if not has_state(error, *_UNDEFINED):
                raise
            plan.notes.append(f"fresh statistics ({error}. {_SET_PATH})")

    def reclassify(self, error: DatatransError) -> DatatransError:
        """Some errors only mean that another table of the run has to go first."""
        request, plan = self._request, self._plan
        if plan is None:
            return error
        if plan.old is None and has_state(error, *ALREADY_EXISTS) and "pg_class_relname" in str(error):
            return BusyError(str(error))
        if has_state(error, "23503") and not plan.is_new:
            kept = [
                key
                for key in self._keys
                if key.is_outgoing and key not in plan.dropped_keys and may_agree_later(request, key)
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
            if broken := [key for key in self._keys if key.name == get_constraint_name(error)]:
                return explain_violation(request, broken[0], error)
        if has_state(error, "23514") and lacks_partition(error):
            return DatatransError(f"{error} Add the partition to the target.")
        if has_state(error, *_UNDEFINED) and self._may_lack_path(plan):
            return error.reword(f"{str(error).rstrip('.')}. {_SET_PATH}")
        message = str(error)
        if has_state(error, "23514") and (columns := _list_checked_columns(plan, error)):
            message += f", on column {name_some(columns)}"
        return error.reword(add_advice(message, plan.unfollowed, partial(has_state, error)))

    def _check_filter(self, plan: LoadPlan) -> None:
        """Within one database, a filter that reads the target would wait for this load's own lock for ever."""
        try:
            plan.copier.check_readable()
        except BusyError:
            self._session.rollback()
            plan.copier.check_readable()
            raise DatatransError(checks.FILTER_READS_TARGET) from None

    def _allow_split(self, plan: LoadPlan) -> bool:
        # A key of the table to itself is checked after each statement, so its rows must come in one.
        own_keys = [key for key in self._keys if key.is_incoming and key.is_outgoing]
        if (
            not plan.changes_domains
            and can_split(self._request, plan.source, plan.old)
            and all(key in plan.dropped_keys for key in own_keys)
        ):
            self.staging = locate_staging(self._request)
        return self.staging is not None

    def _sum_target(self, plan: LoadPlan, rows: str) -> int:
        if not any(column.type.startswith("reg") for column in plan.source.root.columns):
            return plan.copier.sum_target(rows)
        # How these types print depends on the search path.
        if not calls_users_code(plan.source):
            self._session.close_path()
        total = plan.copier.sum_target(rows)
        self._session.open_path()
        return total


def _list_checked_columns(plan: LoadPlan, error: DatatransError) -> list[str]:
    """The server names only the check that a row breaks."""
    name = get_constraint_name(error)
    for table in (plan.old if plan.old and not plan.is_new else plan.source).members:
        for check in table.constraints:
            if check.name == name:
                return [quote(column.name) for column in table.columns if column.number in check.columns]
    return []
