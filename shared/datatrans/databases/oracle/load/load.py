"""One table's load. Whatever other sessions see of it changes in one commit, or one rename."""

from contextlib import suppress

from datatrans.databases import checks
from datatrans.databases.incremental import Increment
from datatrans.databases.oracle.catalog.tables import ObjectInfo, look_up
from datatrans.databases.oracle.ddl import staging
from datatrans.databases.oracle.ddl.foreign_keys import build_link, is_within_run
from datatrans.databases.oracle.ddl.journal import DdlJournal
from datatrans.databases.oracle.ddl.tables import Definition
from datatrans.databases.oracle.load import marks, receipts
from datatrans.databases.oracle.load.apply_staged import StagedApply
from datatrans.databases.oracle.load.locks import lock_tables
from datatrans.databases.oracle.load.plan import LoadPlan, check_empty, plan_load
from datatrans.databases.oracle.load.stage import Stage
from datatrans.databases.oracle.load.suspend import ConstraintSuspender
from datatrans.databases.oracle.rows.fetch import OracleRows
from datatrans.databases.oracle.session import NAME_TAKEN, NOT_ALLOWED, Session, has_code, qualify
from datatrans.databases.portable import checksum
from datatrans.databases.portable.table import ForeignKey, Rows
from datatrans.databases.protocol import Loaded, OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError, PassingError
from datatrans.job import Verify
from datatrans.model.changes import Changes, FoundBy
from datatrans.strategies import Recovery

_USER_EXISTS = "ORA-01920"


def name_program(request: LoadRequest, attempt: object) -> str:
    return f"datatrans-{request.token}-{attempt}"


class OracleLoad:
    _source: Rows
    _stage: Stage

    def __init__(self, session: Session, request: LoadRequest, progress: Progress) -> None:
        self._session, self._request, self._progress = session, request, progress
        self._suspender = ConstraintSuspender(session, request, progress)
        self._needs_receipt = request.strategy.recovery is Recovery.RECEIPT
        self._found: ObjectInfo | None = None
        self._unrestored: dict[ForeignKey, str] = {}
        self._plan: LoadPlan | None = None
        self._rows, self._found_by = 0, FoundBy.ALL_ROWS
        self._changes: Changes | None = None

    def begin(self) -> bool:
        session, request = self._session, self._request
        session.begin(name_program(request, request.attempt))
        staging.drop_left_over(session, request)
        self._unrestored = DdlJournal(session, request).restore()
        self._found = look_up(session, request.target)
        return self._found is not None

    def lock(self) -> None:
        if self._found:
            checks.check_is_table(self._request.target, self._found.kind == "TABLE")
            lock_tables(self._session, [self._request.target])

    def prepare(self, table: OpenTable) -> bool:
        definition, self._source = table.to_portable()
        plan = plan_load(self._session, self._request, definition, Increment.find(self._request, table))
        if plan.shared:
            self._create_shared(plan.shared)
            return False
        self._plan = plan
        self._stage = Stage(self._session, self._request, plan, self._progress)
        return True

    def copy_rows(self) -> None:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        if self._needs_receipt and request.attempt > 1 and receipts.has_receipt(session, request):
            raise PassingError(checks.ALREADY_ADDED)
        session.run(*plan.before)
        is_direct = plan.into == request.target
        before = self._sum(plan, qualify(plan.into)) if is_direct and request.strategy.keeps_rows else 0
        rows = self._stage_increment(plan, plan.increment) if plan.increment else None
        self._rows = self._stage.add_all(self._source) if rows is None else rows
        if is_direct or plan.definition:
            self._check_sum(plan, qualify(plan.into), before + self._stage.checksum)

    def finish(self) -> Loaded:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        if plan.definition:
            self._finish_new_table(plan, plan.definition)
        elif plan.staged_apply:
            self._apply_staged(plan, plan.staged_apply)
        if self._needs_receipt:
            receipts.write_receipt(session, request, plan.into if plan.definition else None)
        if plan.increment:
            holder = plan.into if plan.definition else request.target
            marks.write_mark(
                session, request, _digest(request, plan, plan.increment), plan.increment.highest, holder
            )
        if request.strategy.finds_changes and not self._changes:
            self._changes = Changes.of_first_load(self._rows)
        # Deferred checks are to fail here rather than at the commit.
        session.run("SET CONSTRAINTS ALL IMMEDIATE")

        keys = [
            *self._suspender.deferred_keys,
            *(key for key in self._unrestored if is_within_run(request, key)),
        ]
        keys += plan.definition.links if plan.definition else ()
        notes = [
            f"foreign key {key.name} of {key.child} ({why})"
            for key, why in self._unrestored.items()
            if key not in keys
        ]
        return Loaded(
            self._rows,
            notes=plan.notes + notes,
            links=[build_link(request, key) for key in keys],
            columns=[column.name for column in plan.column_mapping.targets],
            changes=self._changes,
        )

    def commit(self) -> None:
        session, plan = self._session, self._plan
        assert plan is not None
        session.commit()
        if plan.definition:
            staging.publish(session, self._request, plan.into, replaces=plan.old is not None)
            for statement in plan.definition.renames:
                with suppress(DatatransError):
                    session.run(statement)
        elif plan.staged_apply:
            # The rows are committed, and the next load of the table would drop this too.
            with suppress(DatatransError):
                for table in (plan.into, *[self._stage.keys] * bool(plan.increment)):
                    staging.drop(session, table)
        if unrestored := self._suspender.restore(is_committed=True):
            raise PassingError(unrestored)

    def abandon(self) -> str:
        """Roll back, and undo what a rollback cannot. Returns what could not be undone, in words."""
        session, plan = self._session, self._plan
        session.rollback()
        if plan is None or plan.into == self._request.target:
            return ""
        try:
            session.begin()
            try:
                staging.drop_left_over(session, self._request, only_own=True)
            finally:
                unrestored = self._suspender.restore(is_committed=False)
        except DatatransError as error:
            return f"The next load of this table will clear up after this one, which could not: {error}"
        return unrestored

    def _create_shared(self, statements: list[str]) -> None:
        try:
            self._session.run(*statements)
        except DatatransError as error:
            if has_code(error, NOT_ALLOWED):
                raise checks.ask_administrator(error, statements) from None
            if has_code(error, _USER_EXISTS, *NAME_TAKEN):
                raise BusyError(str(error)) from None
            raise

    def _stage_increment(self, plan: LoadPlan, increment: Increment) -> int | None:
        """Returns the source's row count, or None if all rows have to be read."""
        request, staged = self._request, plan.staged_apply
        increment.read_highest()
        if not (staged and staged.writes_changes) or request.rules.verify is Verify.CHECKSUM:
            return None
        mark = marks.read_mark(self._session, request, _digest(request, plan, increment))
        rows = increment.stage(self._stage, mark, [column.name for column in self._stage.key_mapping.sources])
        if rows is not None:
            staged.keys, self._found_by = qualify(self._stage.keys), FoundBy.INCREMENTAL
        return rows

    def _finish_new_table(self, plan: LoadPlan, definition: Definition) -> None:
        self._session.commit()
        try:
            self._session.run(*definition.after)
        except DatatransError as error:
            if has_code(error, *NAME_TAKEN):
                raise BusyError(str(error)) from None
            raise
        if plan.staged_apply:
            self._suspender.suspend_for_replace(plan.staged_apply)

    def _apply_staged(self, plan: LoadPlan, staged: StagedApply) -> None:
        session, request, target = self._session, self._request, qualify(self._request.target)
        session.commit()
        keys = self._suspender.suspend_for_apply(staged)
        # The commit of the staged rows released the table's lock for a while.
        if plan.must_be_empty:
            check_empty(session, request.target)
        staged.check_unique(session, keys)
        before = self._sum(plan, target) if request.strategy.keeps_rows and not staged.writes_changes else 0
        if staged.writes_changes:
            self._changes = Changes.of(self._rows, self._found_by, *staged.count_changes(session, keys))
        session.run(*staged.list_statements(keys))
        if staged.empties:
            checks.check_counts(self._rows, session.fetch_value(f"SELECT COUNT(*) FROM {target}"))
        self._check_sum(plan, staged.merged_rows if staged.merges else target, before + self._stage.checksum)

    def _sum(self, plan: LoadPlan, rows: str) -> int:
        """The rows' checksum, which is 0 unless the job asks for checksums."""
        if self._request.rules.verify is not Verify.CHECKSUM:
            return 0
        return checksum.sum_rows(OracleRows(self._session, rows), plan.column_mapping.targets)

    def _check_sum(self, plan: LoadPlan, rows: str, expected: int) -> None:
        checks.check_sums(expected, self._sum(plan, rows))


def _digest(request: LoadRequest, plan: LoadPlan, increment: Increment) -> str:
    return request.digest(
        [(column.name, column.type.sql) for column in plan.column_mapping.targets], increment.subject
    )
