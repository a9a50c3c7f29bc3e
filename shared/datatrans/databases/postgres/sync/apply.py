"""Applies the staged rows of one table or several. A key or check is dropped only if these very rows call for it, since that locks out readers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from datatrans.databases.follow.foreign_keys import add_pending_notes
from datatrans.databases.postgres.catalog.handle import TableHandle
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.client.diagnostics import get_constraint_name, get_table_name, has_state
from datatrans.databases.postgres.client.session import CHECK_NOW, SearchPath, Session
from datatrans.databases.postgres.load.constraints.foreign_keys import (
    check_droppable,
    drop_in_mid_load,
    explain_violation,
    find_peer,
    find_separate_peer,
    may_agree_later,
    may_drop,
)
from datatrans.databases.postgres.load.suspend import Suspension
from datatrans.databases.postgres.load.written_rows import RowCounts, WrittenRows
from datatrans.databases.postgres.locks import Mode, define_lock, lock_tables, try_to_lock
from datatrans.databases.postgres.sync.find import Found
from datatrans.databases.postgres.sync.statements import ChangeStatements, build_change
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import slices
from datatrans.errors import DatatransError, PassingError, TiedError, blaming, name_some
from datatrans.model.names import TableName, quote

# Without an index on the child, each row that goes costs a scan of it. Past this many pages, one validation is cheaper.
_MAX_SCANNED_PAGES = 500_000
# A hash join that spills to disk yields its rows in no order, and each page would be written again and again.
_MAX_HASHED_ROWS = 200_000
# The rows are written in a subtransaction, which holds a lock on its own id.
_WRITER = """
SELECT to_json(transactionid::text) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'transactionid'
  AND mode = 'ExclusiveLock' ORDER BY age(transactionid) LIMIT 1
"""


class Written(NamedTuple):
    deleted: int = 0
    updated: int = 0
    inserted: int = 0
    writer: str = ""

    @property
    def total(self) -> int:
        return self.deleted + self.updated + self.inserted


@dataclass(eq=False)
class StagedTable:
    """One table's staged rows, and what the applier has learnt of them."""

    request: LoadRequest
    sql: ChangeStatements
    found: Found
    source: PartitionTree
    handle: TableHandle
    path: SearchPath
    keys: list[ForeignKey]
    """Those that are in force."""
    unchecked: Suspension
    """These checks are NOT VALID at both ends, and are dropped for a moment if the changes break them."""
    deletes: bool = False
    reinserts: bool = False
    dropped_keys: list[ForeignKey] = field(default_factory=list)
    written: Written = field(default_factory=Written)


_Keys = list[tuple[StagedTable, ForeignKey]]


class _CascadeError(DatatransError):
    """These keys have acted on rows, or cannot be shown not to have. The statement is rolled back."""

    def __init__(self, keys: _Keys) -> None:
        self.keys = keys


class ChangeApplier:
    def __init__(
        self, session: Session, tables: Sequence[StagedTable], pending: Mapping[TableName, Mapping[str, str]]
    ) -> None:
        """`pending` has the migrations that each table of the transaction has not followed."""
        self._pending = pending
        self._session, self._tables = session, tables
        self._restoring: list[str] = []

    def apply(self) -> None:
        session = self._session
        session.path = SearchPath.join(table.path for table in self._tables)
        # The table has just been scanned, so its pages are likely in memory. The planner would rather scan it again.
        session.defer("SET LOCAL random_page_cost = 1")
        if any(each.sql.key and (each.found.staged_rows or 0) > _MAX_HASHED_ROWS for each in self._tables):
            session.defer("SET LOCAL enable_hashjoin = off")
        for table in self._tables:
            with blaming(table.request.target):
                self._prepare(table)
        while True:
            for table in self._tables:
                with blaming(table.request.target):
                    for key in [
                        key for key in table.keys if key.is_incoming and self._is_in_the_way(table, key)
                    ]:
                        self._drop(table, key)
            try:
                with session.savepoint():
                    self._write()
                return session.defer(*self._restoring)
            except _CascadeError as cascade:
                for table, key in cascade.keys:
                    with blaming(table.request.target):
                        self._check_droppable(table, key)
                        self._drop(table, key)
            except DatatransError as error:
                self._remove_obstacle(error)

    def _prepare(self, table: StagedTable) -> None:
        session, sql = self._session, table.sql
        added = slices.list_identifying(table.request, [column.name for column in sql.table.root.columns])
        if sql.key and any(added) and (values := session.fetch_value(sql.select_collision(*added))):
            raise slices.refuse_collision([column.name for column in sql.key], values, max(added, key=len))
        has_changed_identity = sql.select_changed_identity()
        table.reinserts = bool(has_changed_identity and session.fetch_value(has_changed_identity))
        # A published table without a key refuses even a DELETE of no rows.
        table.deletes = sql.deletes and bool(
            sql.key or session.count_rows(sql.select_deleted(table.found.stale_condition))
        )

    def _write(self) -> None:
        session, tables = self._session, self._tables
        session.defer(CHECK_NOW)
        written = WrittenRows(
            session, [each.sql.table for each in tables], (key for each in tables for key in each.keys)
        )
        parts = [
            part
            for each in tables
            for part in each.sql.list_parts(each.found.stale_condition, each.deletes, each.reinserts)
        ]
        counts = [
            RowCounts(*each)
            for each in session.fetch_value(build_change([each.sql for each in tables], parts))
        ]
        session.defer("SET LOCAL enable_hashjoin TO DEFAULT")
        self._check_written(written, counts)
        writer = session.fetch_prepared(_WRITER) or ""
        for table, own in zip(tables, counts, strict=True):
            table.written = Written(*own, writer)

    def _check_written(self, written: WrittenRows, counts: Sequence[RowCounts]) -> None:
        """A key can act on rows that no query beforehand has found, such as those that the same statement writes."""
        meant = [
            RowCounts(own.deleted + own.updated, 0, own.inserted + own.updated) if table.reinserts else own
            for table, own in zip(self._tables, counts, strict=True)
        ]
        unmeant = written.list_unmeant(meant)
        acting = [
            (table, key) for table, own in zip(self._tables, meant, strict=True) for key in table.keys
            if key.is_incoming and ((key.acts_on_delete and own.deleted) or (key.acts_on_update and own.updated))
            and (unmeant is None or key.child.root_oid in unmeant)
        ]  # fmt: skip
        if acting:
            raise _CascadeError(acting)
        if unmeant and not self._tables[0].request.job.fire_triggers:
            raise DatatransError(
                f"Writing its rows would also change rows in {name_some(unmeant.values())}, by way of a trigger or a function "
                "on the target. If that is meant, give fire_triggers=true."
            )

    def _is_in_the_way(self, table: StagedTable, key: ForeignKey) -> bool:
        """Whether the key would act on its child's rows, or take too long to check them one by one."""
        session, sql = self._session, table.sql
        leaving = [(sql.select_deleted(table.found.stale_condition), key.acts_on_delete)]
        if table.reinserts:
            leaving.append((sql.select_updated(), key.acts_on_delete))
        else:
            leaving.append((sql.select_updated(key.parent_columns), key.acts_on_update))
        # The same statement may take the children away first. The counts will show whether it has.
        is_written_too = any(
            each.handle.root_oid == key.child.root_oid for each in self._tables if each is not table
        )
        scans = 0
        for rows, acts in leaving:
            acts &= not is_written_too
            values = f"SELECT {', '.join(f't.{quote(name)}' for name in key.parent_columns)} FROM {rows}"
            if acts or key.unindexed_pages:
                # The row locks keep others from adding children between the query and the change.
                scans += session.count_rows(f"({values} FOR UPDATE OF t) r")
            # A role that cannot ask leaves it to the counts.
            children = f"{key.child.only} c WHERE EXISTS (SELECT FROM ({values}) p WHERE {key.condition})"
            if acts and scans and (session.count_rows(children) if key.condition else key.is_droppable):
                self._check_droppable(table, key)
                return True
        if not (key.is_droppable and scans * key.unindexed_pages > _MAX_SCANNED_PAGES):
            return False
        _ask_for_peer(table.request, key)
        # Under a long report, slow is better than never.
        return try_to_lock(session, [define_lock(key.child), define_lock(key.parent)])

    def _check_droppable(self, table: StagedTable, key: ForeignKey) -> None:
        _ask_for_peer(table.request, key)
        _refuse_failed_peer(table.request, key)
        if not key.is_droppable and may_agree_later(table.request, key):
            raise PassingError(
                f"Foreign key {key.name} would act on rows of {key.child.name}. That table must be loaded first, "
                "unless this role owns it."
            )
        check_droppable(table.request, key)

    def _remove_obstacle(self, error: DatatransError) -> None:
        """Clear away what has refused the rows, if it is to be checked later or not at all. Otherwise raise the error."""
        name = get_table_name(error)
        named = [
            each for each in self._tables if any(member.name == name for member in each.sql.table.members)
        ]
        tables = named or self._tables
        if len(tables) == 1:
            error.table = tables[0].request.target
        if has_state(error, "23505", "23P01") and (
            keyed := [t for t in tables if t.sql.key and not t.reinserts]
        ):
            for table in keyed:
                table.reinserts = True
        elif has_state(error, "23514", "23502") and (
            lax := next((t for t in tables if t.unchecked.before), None)
        ):
            lock_tables(self._session, [(lax.handle, Mode.ACCESS_EXCLUSIVE)], lax.request.lock_wait)
            self._session.run(*lax.unchecked.before)
            self._restoring += lax.unchecked.after
            lax.unchecked = Suspension()
        elif has_state(error, "23503") and (keys := [(table, key) for table in tables for key in table.keys]):
            # A key to a partitioned table is reported under another name.
            self._drop_broken(
                error, [pair for pair in keys if pair[1].name == get_constraint_name(error)] or keys
            )
        else:
            raise error

    def _drop_broken(self, error: DatatransError, suspects: _Keys) -> None:
        for table, key in suspects:
            _ask_for_peer(table.request, key)
            _refuse_failed_peer(table.request, key)
        open_keys = [(table, key) for table, key in suspects if find_separate_peer(table.request, key)]
        if droppable := [
            (table, key) for table, key in suspects
            if key.is_droppable and may_drop(table.request, key, table.source.root.list_unchecked())
            and ((table, key) in open_keys or not key.is_valid)
        ]:  # fmt: skip
            for table, key in droppable:
                self._drop(table, key)
            return
        table, key = (open_keys or suspects)[0]
        if not open_keys:
            error = explain_violation(table.request, key, error)
            for child in key.child.names:
                error.args = (add_pending_notes(str(error), self._pending.get(child, {}), key.name),)
        with blaming(table.request.target):
            raise error

    def _drop(self, table: StagedTable, key: ForeignKey) -> None:
        table.dropped_keys += drop_in_mid_load(self._session, table.request, [key])
        for each in self._tables:
            each.keys = [other for other in each.keys if other.identity != key.identity]


def _refuse_failed_peer(request: LoadRequest, key: ForeignKey) -> None:
    """No later load would make the key valid again."""
    if key.is_valid and (peer := find_peer(request, key)) and request.rest_of_run.has_failed_beside(peer):
        with blaming(request.target):
            raise DatatransError(
                f"Its changes need those of {peer.placement.source}, which has failed, to keep foreign key {key.name} valid."
            )


def _ask_for_peer(request: LoadRequest, key: ForeignKey) -> None:
    if (peer := find_separate_peer(request, key)) and request.rest_of_run.may_tie(peer):
        raise TiedError(f"foreign key {key.name} ties it to {peer.placement.source}")
