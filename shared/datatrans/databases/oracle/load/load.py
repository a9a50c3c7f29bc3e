"""One table's load. Whatever other sessions see of it changes in one commit, or one rename."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from datatrans.actions import Method, Recovery
from datatrans.databases import checks
from datatrans.databases.drift import add_advice
from datatrans.databases.incremental import Increment
from datatrans.databases.oracle.attempts import name_attempt
from datatrans.databases.oracle.catalog.privileges import Privileges
from datatrans.databases.oracle.catalog.tables import ObjectInfo, look_up
from datatrans.databases.oracle.ddl import identities, staging
from datatrans.databases.oracle.ddl.drift import list_parts
from datatrans.databases.oracle.ddl.foreign_keys import build_link, is_within_run
from datatrans.databases.oracle.ddl.journal import DdlJournal
from datatrans.databases.oracle.ddl.steps import gather_statistics, run_steps
from datatrans.databases.oracle.ddl.tables import Definition, OptionalFeature
from datatrans.databases.oracle.load import marks, receipts
from datatrans.databases.oracle.load.blanking import blank_column
from datatrans.databases.oracle.load.grants import NO_QUOTA, create_shared, suggest_remedy
from datatrans.databases.oracle.load.hooks import run_hook
from datatrans.databases.oracle.load.locks import keep_trying, lock_tables
from datatrans.databases.oracle.load.plan import LoadPlan, check_empty, plan_load
from datatrans.databases.oracle.load.stage import Stage
from datatrans.databases.oracle.load.suspend import ConstraintSuspender
from datatrans.databases.oracle.load.upkeep import PostLoad
from datatrans.databases.oracle.rows.fetch import OracleRows
from datatrans.databases.oracle.session import (
    NAME_TAKEN,
    Session,
    find_refusal,
    has_code,
    qualify,
    quote_server,
)
from datatrans.databases.oracle.staged.statements import StagedApply
from datatrans.databases.oracle.staged.write import StagedWriter
from datatrans.databases.portable import checksum
from datatrans.databases.portable.table import ForeignKey, Rows, Table
from datatrans.databases.protocol import Loaded, OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.drivers.oracle import NO_SPACE
from datatrans.errors import BusyError, DatatransError, PassingError
from datatrans.job import Verify
from datatrans.model.changes import Changes, FoundBy

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


class OracleLoad:
    _table: OpenTable
    _definition: Table
    _source: Rows
    _stage: Stage

    def __init__(
        self, session: Session, request: LoadRequest, progress: Progress, refusals: dict[OptionalFeature, str]
    ) -> None:
        """`refusals` outlives the attempt, so that the next one plans without what this one was refused."""
        self._session, self._request, self._progress, self._refusals = session, request, progress, refusals
        self._privileges = Privileges(session)
        self._suspender = ConstraintSuspender(session, request, self._privileges)
        self._needs_receipt = request.recovery is Recovery.RECEIPT
        self._found: ObjectInfo | None = None
        self._unrestored: dict[ForeignKey, str] = {}
        self._plan: LoadPlan | None = None
        self._rows = self._written = 0
        self._found_by = FoundBy.ALL_ROWS
        self._changes: Changes | None = None
        self._notes: list[str] = []
        self._upkeep: PostLoad | None = None
        self._followed: list[str] = []

    def begin(self) -> bool:
        session, request = self._session, self._request
        session.begin(name_attempt(request))
        self._notes += staging.drop_left_over(session, request)
        self._unrestored = DdlJournal(session, request).restore()
        self._found = look_up(session, request.target)
        return self._found is not None

    def lock(self) -> None:
        if self._found:
            checks.check_is_table(self._request.target, self._found.kind == "TABLE")
            lock_tables(self._session, [self._request.target])

    def count_rows(self) -> int:
        return int(self._session.fetch_value(f"SELECT COUNT(*) FROM {qualify(self._request.target)}"))

    def prepare(self, table: OpenTable) -> bool:
        self._table = table
        self._definition, self._source = table.to_portable()
        plan = self._plan_load(Increment.find(self._request, table))
        if plan.shared:
            create_shared(self._session, self._request, plan)
            return False
        if following := [statement for statement in plan.following if statement not in self._followed]:
            self._session.run(*following)
            self._followed += following
            self._notes += plan.notes
            return False
        self._plan = plan
        if plan.definition and self._request.rules.has_hooks:
            self._create_empty()
            return False
        return True

    def _create_empty(self) -> None:
        """Hooks need the rows' transaction, and a table that is built apart and renamed into place has none.

        The table stays if the load fails: no lock outlasts the start of a DROP, so it could drop a successor's rows.
        """
        plan = self._make_room()
        assert plan.definition is not None
        self._finish_new_table(plan, plan.definition)
        for key in plan.definition.links:
            DdlJournal(self._session, self._request).note_missing_key(key)
        self._publish(plan, plan.definition)
        self._plan = None
        self._notes += plan.notes

    def copy_rows(self) -> int:
        session, request = self._session, self._request
        if self._needs_receipt and request.attempt > 1 and receipts.has_receipt(session, request):
            raise PassingError(checks.ALREADY_ADDED)
        plan = self._make_room()
        self._stage = Stage(session, request, plan, self._progress)
        is_direct = plan.into == request.target
        before = self._sum(plan, qualify(plan.into)) if is_direct and request.action.keeps_rows else 0
        try:
            rows = self._stage_increment(plan, plan.increment) if plan.increment else None
            self._rows = self._written = self._stage.add_all(self._source) if rows is None else rows
        except DatatransError as error:
            if (
                plan.extra is OptionalFeature.STAGING
                and error.role == session.role
                and has_code(error, *NO_QUOTA, *NO_SPACE)
            ):
                self._refusals[OptionalFeature.STAGING] = quote_server(error)
                raise BusyError(
                    f"there is no room for a staging table, so the next try does without. {error}"
                ) from None
            raise
        if is_direct or plan.definition:
            self._check_sum(plan, qualify(plan.into), before + self._stage.checksum)
        return self._rows

    def finish(self) -> Loaded:
        session, request, plan = self._session, self._request, self._plan
        assert plan is not None
        if plan.definition:
            self._finish_new_table(plan, plan.definition)
        else:
            if staged := plan.staged_apply:
                session.commit()
                self._retry_suspending(lambda: self._apply_staged(plan, staged))
            self._upkeep = PostLoad(session, self._privileges, plan, self._written)
            self._notes += self._upkeep.notes
        run_hook(session, request, "post_sql")
        if self._needs_receipt:
            receipts.write_receipt(session, request, plan.into if plan.definition else None)
        if plan.increment:
            holder = plan.into if plan.definition else request.target
            marks.write_mark(
                session, request, _digest(request, plan, plan.increment), plan.increment.highest, holder
            )
        if request.action.method is Method.APPLY_CHANGES and not self._changes:
            self._changes = Changes.of_first_load(self._rows)
        # Deferred checks are to fail here rather than at the commit.
        session.run("SET CONSTRAINTS ALL IMMEDIATE")

        keys = [
            *self._suspender.deferred_keys,
            *(key for key in self._unrestored if is_within_run(request, key)),
        ]
        keys += plan.definition.links if plan.definition else ()
        unrestored = (
            f"foreign key {key.name} of {key.child} ({why})"
            for key, why in self._unrestored.items()
            if key not in keys
        )
        return Loaded(
            self._rows,
            notes=list(dict.fromkeys((*plan.notes, *self._stage.notes, *self._notes, *unrestored))),
            links=[build_link(request, key) for key in keys],
            columns=[column.name for column in plan.column_mapping.targets],
            changes=self._changes.with_all_updated() if self._changes and plan.blanked else self._changes,
            blanked=[column.name for column in plan.blanked],
            followed=self._followed,
            parts=list_parts(request, self._definition),
        )

    def commit(self) -> None:
        session, plan = self._session, self._plan
        assert plan is not None
        session.commit()
        if plan.definition:
            self._publish(plan, plan.definition)
        if unrestored := self._retry(lambda: self._suspender.restore(is_committed=True)):
            raise PassingError(unrestored)
        if plan.staged_apply and not plan.definition:
            self._tidy(lambda: self._drop_staging(plan))
        if self._upkeep:
            self._tidy(self._upkeep.run)

    def _publish(self, plan: LoadPlan, definition: Definition) -> None:
        session, request, replaces = self._session, self._request, plan.old is not None
        self._retry(lambda: staging.publish(session, request, plan.into, replaces))
        self._tidy(lambda: staging.discard_old(session, request) if replaces else [])
        for statement in definition.renames:
            with suppress(DatatransError):
                session.run(statement)

    def abandon(self) -> str:
        """Roll back, and undo what a rollback cannot. Returns what could not be undone, in words."""
        session, plan = self._session, self._plan
        session.rollback()
        if plan is None or plan.into == self._request.target:
            return ""
        try:
            session.begin(name_attempt(self._request))
            try:
                staging.drop_left_over(session, self._request, only_own=True)
            finally:
                unrestored = self._suspender.restore(is_committed=False)
        except DatatransError as error:
            return f"The next load of this table will clear up after this one, which could not: {error}"
        return unrestored

    def add_advice(self, error: DatatransError) -> str:
        return add_advice(str(error), self._plan.unfollowed if self._plan else (), partial(has_code, error))

    def suggest_remedy(self, error: DatatransError) -> str:
        plan = self._plan
        return suggest_remedy(error, plan.into.schema) if plan and error.role == self._session.role else ""

    def _plan_load(self, increment: Increment | None) -> LoadPlan:
        return plan_load(
            self._session,
            self._request,
            self._table,
            self._definition,
            increment,
            self._privileges,
            self._refusals,
        )

    def _make_room(self) -> LoadPlan:
        """Create the table that takes the rows, or empty it. Where the server refuses an extra, plan again without."""
        while True:
            plan = self._plan
            assert plan is not None
            run = partial(self._session.run, *plan.before)
            if plan.into == self._request.target:
                self._begin_writing(plan)
            if plan.extra is None:
                run()
            elif refusal := find_refusal(run):
                self._refusals[plan.extra] = refusal
                # Even DDL that fails has ended the transaction, and so its lock.
                self.lock()
                self._plan = self._plan_load(plan.increment)
                continue
            return plan

    def _begin_writing(self, plan: LoadPlan) -> None:
        """The table is locked. What was seen of its rows before this does not count."""
        run_hook(self._session, self._request, "pre_sql")
        if plan.must_be_empty:
            check_empty(self._session, self._request.target)
        for column in plan.blanked:
            blank_column(self._session, self._request.target, column)

    def _stage_increment(self, plan: LoadPlan, increment: Increment) -> int | None:
        """Returns the source's row count, or None if all rows have to be read."""
        request, staged = self._request, plan.staged_apply
        increment.read_highest()
        if not (staged and staged.writes_changes) or request.rules.verify is Verify.CHECKSUM:
            return None
        if increment.witness and not self._stage.witnesses:
            self._notes.append(
                "the speed of incremental (the target computes its column, so all rows are read)"
            )
            return None
        # Staging commits, so it comes before pre_sql, and cannot know which rows that will remove.
        if request.rules.pre_sql:
            self._notes.append("the speed of incremental (on Oracle, a table with pre_sql is read in full)")
            return None
        mark = marks.read_mark(self._session, request, _digest(request, plan, increment))
        rows = increment.stage(self._stage, mark, [column.name for column in self._stage.key_mapping.sources])
        if rows is not None:
            staged.keys, self._found_by = qualify(self._stage.keys), FoundBy.INCREMENTAL
        return rows

    def _retry(self, step: Callable[[], _Result]) -> _Result:
        return keep_trying(self._session, self._request, self._progress, step)

    def _retry_suspending(self, step: Callable[[], object]) -> None:
        """No key stays dropped and no trigger off while the load waits."""

        def attempt() -> None:
            self._suspender.restore(is_committed=False)
            try:
                step()
            except BusyError:
                self._session.rollback()
                self._suspender.restore(is_committed=False)
                raise

        self._retry(attempt)

    def _finish_new_table(self, plan: LoadPlan, definition: Definition) -> None:
        session = self._session
        session.commit()
        steps = list(definition.after)
        for column in (column for column in definition.columns if column.identity):
            steps += identities.plan_move(session, plan.into, column, definition.details[column.name])
        try:
            for step in (*steps, gather_statistics(plan.into)):
                self._notes += self._retry(partial(run_steps, session, [step]))
        except DatatransError as error:
            if has_code(error, *NAME_TAKEN):
                raise BusyError(str(error)) from None
            raise
        if staged := plan.staged_apply:
            self._retry_suspending(lambda: self._suspender.suspend_for_replace(staged))

    def _apply_staged(self, plan: LoadPlan, staged: StagedApply) -> None:
        session, request, target = self._session, self._request, qualify(self._request.target)
        keys = self._suspender.suspend_for_apply(
            staged, lambda: self._begin_writing(plan), bool(plan.blanked)
        )
        staged.check_unique(session, keys)
        before = self._sum(plan, target) if request.action.keeps_rows and not staged.writes_changes else 0
        writer = StagedWriter(session, keys, self._rows)
        if staged.writes_changes:
            counts = writer.write_changes(staged, may_delete_changed=not request.job.fire_triggers)
            self._changes = Changes.of(self._rows, self._found_by, *counts)
        else:
            writer.write_all(staged, plan.shortcut)
        self._check_sum(plan, staged.merged_rows if staged.merges else target, before + self._stage.checksum)
        self._written = writer.written
        self._notes += writer.notes

    def _drop_staging(self, plan: LoadPlan) -> list[str]:
        for table in (plan.into, self._stage.keys) if plan.increment else (plan.into,):
            staging.drop(self._session, table)
        return []

    def _tidy(self, step: Callable[[], list[str]]) -> None:
        """The table has its rows, so nothing here may fail the load."""
        try:
            notes = step()
        except DatatransError as error:
            notes = [str(error)]
        for note in notes:
            log.warning("%s is loaded, but this is left to do: %s", self._request.target, note)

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
