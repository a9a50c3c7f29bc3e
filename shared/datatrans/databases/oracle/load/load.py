"""One table's load. Whatever other sessions see of it changes in one commit, or one rename."""

from contextlib import suppress

from datatrans.databases import checks
from datatrans.databases.oracle.catalog.tables import ObjectInfo, look_up
from datatrans.databases.oracle.ddl import staging
from datatrans.databases.oracle.ddl.foreign_keys import build_link, is_within_run
from datatrans.databases.oracle.ddl.journal import DdlJournal
from datatrans.databases.oracle.ddl.tables import Definition
from datatrans.databases.oracle.load import receipts
from datatrans.databases.oracle.load.apply_staged import StagedApply
from datatrans.databases.oracle.load.locks import lock_tables
from datatrans.databases.oracle.load.plan import LoadPlan, check_empty, plan_load
from datatrans.databases.oracle.load.suspend import ConstraintSuspender
from datatrans.databases.oracle.rows.fetch import OracleRows
from datatrans.databases.oracle.rows.insert import Inserter
from datatrans.databases.oracle.session import NAME_TAKEN, NOT_ALLOWED, Session, has_code, qualify
from datatrans.databases.portable import checksum
from datatrans.databases.portable.prefetch import Prefetcher
from datatrans.databases.portable.table import Batch, ForeignKey
from datatrans.databases.protocol import Loaded, OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError, PassingError
from datatrans.job import Verify
from datatrans.strategies import Recovery

_ROWS_PER_CALL = 2000
_USER_EXISTS = "ORA-01920"


def name_program(request: LoadRequest, attempt: object) -> str:
    return f"datatrans-{request.token}-{attempt}"


class OracleLoad:
    _stream: Prefetcher

    def __init__(self, session: Session, request: LoadRequest, progress: Progress) -> None:
        self._session, self._request, self._progress = session, request, progress
        self._suspender = ConstraintSuspender(session, request, progress)
        self._needs_receipt = request.strategy.recovery is Recovery.RECEIPT
        self._found: ObjectInfo | None = None
        self._unrestored: dict[ForeignKey, str] = {}
        self._plan: LoadPlan | None = None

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
        definition, rows = table.to_portable()
        plan = plan_load(self._session, self._request, definition)
        if plan.shared:
            self._create_shared(plan.shared)
            return False
        self._plan = plan
        self._stream = Prefetcher(rows, plan.column_mapping, self._request.job.verify is Verify.CHECKSUM)
        return True

    def copy_rows(self) -> None:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        if self._needs_receipt and request.attempt > 1 and receipts.has_receipt(session, request):
            raise PassingError(checks.ALREADY_ADDED)
        session.run(*plan.before)
        is_direct = plan.into == request.target
        before = self._sum(plan, qualify(plan.into)) if is_direct and request.strategy.keeps_rows else 0
        inserter, written = Inserter(session, qualify(plan.into), plan.column_mapping.targets), 0
        with self._stream as batches:
            for batch in (part for whole in batches for part in whole.split(_ROWS_PER_CALL)):
                written += inserter.insert(batch)
                self._progress.advance(batch.rows, _measure(batch))
        checks.check_counts(self._stream.rows, written)
        if is_direct or plan.definition:
            self._check_sum(plan, qualify(plan.into), before + self._stream.checksum)

    def finish(self) -> Loaded:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        if plan.definition:
            self._finish_new_table(plan, plan.definition)
        elif plan.staged_apply:
            self._apply_staged(plan, plan.staged_apply)
        if self._needs_receipt:
            receipts.write_receipt(session, request, plan.into if plan.definition else None)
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
            self._stream.rows,
            notes=plan.notes + notes,
            links=[build_link(request, key) for key in keys],
            columns=[column.name for column in plan.column_mapping.targets],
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
                staging.drop(session, plan.into)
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
        before = self._sum(plan, target) if request.strategy.keeps_rows and not staged.merges else 0
        session.run(*staged.list_statements(keys))
        if staged.empties:
            checks.check_counts(self._stream.rows, session.fetch_value(f"SELECT COUNT(*) FROM {target}"))
        self._check_sum(plan, staged.merged_rows if staged.merges else target, before + self._stream.checksum)

    def _sum(self, plan: LoadPlan, rows: str) -> int:
        """The rows' checksum, which is 0 unless the job asks for checksums."""
        if self._request.job.verify is not Verify.CHECKSUM:
            return 0
        return checksum.sum_rows(OracleRows(self._session, rows), plan.column_mapping.targets)

    def _check_sum(self, plan: LoadPlan, rows: str, expected: int) -> None:
        checks.check_sums(expected, self._sum(plan, rows))


def _measure(batch: Batch) -> int:
    return sum(sum(map(len, filter(None, values))) for values in batch.columns)
