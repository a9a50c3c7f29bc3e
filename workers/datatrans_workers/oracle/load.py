"""One table's load. Whatever other sessions see of it changes in one commit, or one rename."""

from contextlib import suppress

from datatrans.errors import BusyError, DatatransError, PassingError
from datatrans.job import TableAction, Verify
from datatrans_workers import rules
from datatrans_workers.database import Loaded, Order, Progress, Source
from datatrans_workers.oracle import receipts, staging
from datatrans_workers.oracle.aside import Aside
from datatrans_workers.oracle.catalog import look_up
from datatrans_workers.oracle.create import Definition, define_staging, define_table
from datatrans_workers.oracle.insert import Inserter
from datatrans_workers.oracle.keys import build_link, is_within_run
from datatrans_workers.oracle.locks import lock_tables
from datatrans_workers.oracle.plan import LoadPlan, check_empty, plan_load
from datatrans_workers.oracle.refill import Refill
from datatrans_workers.oracle.rows import OracleRows
from datatrans_workers.oracle.session import NAME_TAKEN, NOT_ALLOWED, Session, has_code, qualify
from datatrans_workers.oracle.way import Way
from datatrans_workers.portable import digest
from datatrans_workers.portable.stream import Stream
from datatrans_workers.portable.table import Batch, Rows

_ROWS_A_CALL = 2000
_USER_EXISTS = "ORA-01920"


def name_program(order: Order, attempt: object) -> str:
    return f"datatrans-{order.token}-{attempt}"


class Load:
    def __init__(self, session: Session, order: Order, progress: Progress) -> None:
        self._session, self._order, self._progress = session, order, progress
        self._way = Way(session, order, progress)
        self._plan: LoadPlan | None = None

    def run(self, source: Source) -> Loaded:
        session, order = self._session, self._order
        session.begin(name_program(order, order.attempt))
        staging.sweep(session, order)
        stuck = Aside(session, order).put_back()
        while True:
            found = look_up(session, order.target)
            if found and order.job.table_action is TableAction.SKIP:
                return Loaded(skipped=rules.EXISTS)
            if found:
                rules.check_is_table(order.target, found.kind == "TABLE")
                lock_tables(session, [order.target])
            table, rows = source.open_portable(order)
            plan = plan_load(session, order, table, staging.name_staging(order, order.target.schema))
            if not plan.shared:
                break
            self._create_shared(plan.shared)
        self._plan = plan
        count = self._execute(plan, rows)
        source.rollback()
        awaited = [*self._way.awaited, *(key for key in stuck if is_within_run(order, key))]
        awaited += plan.definition.links if plan.definition else ()
        notes = [
            f"foreign key {key.name} of {key.child} ({why})"
            for key, why in stuck.items()
            if key not in awaited
        ]
        return Loaded(count, notes=plan.notes + notes, links=[build_link(order, key) for key in awaited])

    def commit(self) -> None:
        session, plan = self._session, self._plan
        assert plan is not None
        session.commit()
        if plan.definition:
            staging.publish(session, self._order, plan.into, replaces=plan.old is not None)
            for statement in plan.definition.renames:
                with suppress(DatatransError):
                    session.run(statement)
        elif plan.refill:
            # The rows have landed, and the next load of the table would sweep this away too.
            with suppress(DatatransError):
                staging.drop(session, plan.into)
        if stuck := self._way.put_back(has_landed=True):
            raise PassingError(stuck)

    def abandon(self) -> str:
        """Roll back, and undo what a rollback cannot. Returns what could not be undone, in words."""
        session, plan = self._session, self._plan
        session.rollback()
        if plan is None or plan.into == self._order.target:
            return ""
        try:
            session.begin()
            try:
                staging.sweep(session, self._order, only_own=True)
            finally:
                stuck = self._way.put_back(has_landed=False)
        except DatatransError as error:
            return f"The next load of this table will clear up after this one, which could not: {error}"
        return stuck

    def _create_shared(self, statements: list[str]) -> None:
        try:
            self._session.run(*statements)
        except DatatransError as error:
            if has_code(error, NOT_ALLOWED):
                raise rules.ask_administrator(error, statements) from None
            if has_code(error, _USER_EXISTS, *NAME_TAKEN):
                raise BusyError(str(error)) from None
            raise

    def _execute(self, plan: LoadPlan, rows: Rows) -> int:
        session, order = self._session, self._order
        appends = order.job.table_action is TableAction.APPEND
        rules.check_first_landing(appends and order.attempt > 1 and receipts.has_receipt(session, order))
        stream = Stream(rows, plan.pairing, order.job.verify is Verify.CHECKSUM)
        if plan.definition:
            self._build(plan, plan.definition, stream)
        elif plan.refill:
            self._stage_and_refill(plan, plan.refill, stream)
        else:
            before = self._sum(plan, qualify(order.target)) if appends else 0
            if plan.action == TableAction.TRUNCATE:
                session.run(f"DELETE FROM {qualify(order.target)}")
            self._pour(plan, stream)
            self._check_sum(plan, qualify(order.target), before + stream.checksum)
        if appends:
            receipts.write_receipt(session, order, plan.into if plan.definition else None)
        # Deferred checks are to fail here rather than at the commit.
        session.run("SET CONSTRAINTS ALL IMMEDIATE")
        return stream.rows

    def _build(self, plan: LoadPlan, definition: Definition, stream: Stream) -> None:
        session = self._session
        session.run(define_table(plan.into, definition.columns))
        self._pour(plan, stream)
        self._check_sum(plan, qualify(plan.into), stream.checksum)
        session.commit()
        try:
            session.run(*definition.after)
        except DatatransError as error:
            if has_code(error, *NAME_TAKEN):
                raise BusyError(str(error)) from None
            raise
        if plan.refill:
            self._way.clear_for_replace(plan.refill)

    def _stage_and_refill(self, plan: LoadPlan, refill: Refill, stream: Stream) -> None:
        session, order, target = self._session, self._order, qualify(self._order.target)
        session.run(define_staging(plan.into, plan.pairing.targets))
        self._pour(plan, stream)
        session.commit()
        keys = self._way.clear_for_refill(refill, plan.action)
        check_empty(session, order)
        refill.check_unique(session, keys)
        before = self._sum(plan, target) if plan.action == TableAction.APPEND else 0
        session.run(*refill.list_statements(keys))
        if plan.action == TableAction.TRUNCATE:
            rules.check_counts(stream.rows, session.ask(f"SELECT COUNT(*) FROM {target}"))
        self._check_sum(
            plan, refill.merged_rows if plan.action == TableAction.MERGE else target, before + stream.checksum
        )

    def _pour(self, plan: LoadPlan, stream: Stream) -> None:
        inserter, written = Inserter(self._session, qualify(plan.into), plan.pairing.targets), 0
        with stream as batches:
            for batch in (part for whole in batches for part in whole.split(_ROWS_A_CALL)):
                written += inserter.insert(batch)
                self._progress.advance(batch.rows, _measure(batch))
        rules.check_counts(stream.rows, written)

    def _sum(self, plan: LoadPlan, rows: str) -> int:
        """0 unless the job asks for checksums."""
        if self._order.job.verify is not Verify.CHECKSUM:
            return 0
        return digest.sum_rows(OracleRows(self._session, rows), plan.pairing.targets)

    def _check_sum(self, plan: LoadPlan, rows: str, expected: int) -> None:
        rules.check_sums(expected, self._sum(plan, rows))


def _measure(batch: Batch) -> int:
    return sum(sum(map(len, filter(None, values))) for values in batch.columns)
