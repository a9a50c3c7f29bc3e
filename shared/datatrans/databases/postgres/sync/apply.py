"""Applies the staged rows. A key or check is dropped only if these very rows call for it, since that locks out readers."""

from typing import NamedTuple

from datatrans.databases.postgres.catalog.handle import TableHandle
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.load import suspend
from datatrans.databases.postgres.load.constraints.foreign_keys import (
    check_droppable,
    drop_in_mid_load,
    find_peer,
    may_drop,
)
from datatrans.databases.postgres.load.written_rows import RowCounts, WrittenRows
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.session import CHECK_NOW, Session, get_constraint_name, has_state
from datatrans.databases.postgres.sync.statements import ChangeStatements
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, KeyViolationError, PassingError, name_some
from datatrans.model.names import quote

# Without an index on the child, each row that goes costs a scan of it. Past this many pages, one validation is cheaper.
_MAX_SCANNED_PAGES = 500_000
# A hash join that spills to disk yields its rows in no order, and each page would be written again and again.
_MAX_HASHED_ROWS = 200_000
# The rows are written in a subtransaction, whose id only a row shows.
_WRITER = "INSERT INTO {} DEFAULT VALUES RETURNING to_json(xmin::text)"


class Written(NamedTuple):
    deleted: int = 0
    updated: int = 0
    inserted: int = 0
    writer: str = "0"

    @property
    def total(self) -> int:
        return self.deleted + self.updated + self.inserted


class _CascadeError(DatatransError):
    """These keys have acted on rows, or cannot be shown not to have. The statement is rolled back."""

    def __init__(self, keys: list[ForeignKey]) -> None:
        self.keys = keys


class ChangeApplier:
    def __init__(
        self, session: Session, request: LoadRequest, sql: ChangeStatements, source: PartitionTree, handle: TableHandle,
        keys: list[ForeignKey], unchecked: suspend.Suspension,
    ) -> None:  # fmt: skip
        """The `unchecked` checks are NOT VALID at both ends, and are dropped for a moment if the changes break them."""
        self._session, self._request, self._sql = session, request, sql
        self._source, self._handle = source, handle
        self._kept, self._checks = list(keys), unchecked
        self._restoring: list[str] = []
        self.dropped_keys: list[ForeignKey] = []

    def apply(self, stale_condition: str, staged_rows: int) -> Written:
        session, sql = self._session, self._sql
        key = ", ".join(quote(column.name) for column in sql.key)
        # The table has just been scanned, so its pages are likely in memory. The planner would rather scan it again.
        session.run(
            "SET LOCAL random_page_cost = 1",
            f"ANALYZE {sql.staging.incoming} {key and f'({key})'}, {sql.staging.stale}",
            *sql.define_pairing(stale_condition),
        )
        if sql.key and staged_rows > _MAX_HASHED_ROWS:
            session.run("SET LOCAL enable_hashjoin = off")
        has_changed_identity = sql.select_changed_identity()
        reinserts = bool(has_changed_identity and session.fetch_value(has_changed_identity))
        # A published table without a key refuses even a DELETE of no rows.
        deletes = sql.deletes and bool(sql.key or session.count_rows(sql.select_deleted(stale_condition)))
        while True:
            incoming = (key for key in self._kept if key.is_incoming)
            self._drop([key for key in incoming if self._is_in_the_way(key, stale_condition, reinserts)])
            try:
                with session.savepoint():
                    session.defer(CHECK_NOW)
                    written = WrittenRows(session, sql.table, self._kept)
                    change = sql.build_change(stale_condition, deletes, reinserts)
                    counts = RowCounts(*session.fetch_value(change))
                    session.defer("SET LOCAL enable_hashjoin TO DEFAULT")
                    self._check_written(written, counts, reinserts)
                    writer = session.fetch_value(_WRITER.format(sql.staging.stale))
                session.defer(*self._restoring)
                return Written(counts.deleted, counts.updated, counts.inserted, writer)
            except _CascadeError as cascade:
                self._drop([self._check_droppable(key) for key in cascade.keys])
            except DatatransError as error:
                if has_state(error, "23505", "23P01") and sql.key and not reinserts:
                    reinserts = True
                else:
                    self._drop_obstacle(error)

    def _check_written(self, written: WrittenRows, counts: RowCounts, reinserts: bool) -> None:
        """A key can act on rows that no query beforehand has found, such as those that the same statement writes."""
        deleted, updated, inserted = counts
        meant = RowCounts(deleted + updated, 0, inserted + updated) if reinserts else counts
        unmeant = written.list_unmeant(meant)
        acting = [
            key for key in self._kept
            if key.is_incoming and ((key.acts_on_delete and meant.deleted) or (key.acts_on_update and meant.updated))
        ]  # fmt: skip
        if unmeant is not None:
            acting = [key for key in acting if key.child.root_oid in unmeant]
        if acting:
            raise _CascadeError(acting)
        if unmeant and not self._request.job.fire_triggers:
            raise DatatransError(
                f"Writing its rows would also change rows in {name_some(unmeant.values())}, by way of a trigger or a function "
                "on the target. If that is meant, give fire_triggers=true."
            )

    def _is_in_the_way(self, key: ForeignKey, stale_condition: str, reinserts: bool) -> bool:
        """Whether the key would act on its child's rows, or take too long to check them one by one."""
        leaving = [(self._sql.select_deleted(stale_condition), key.acts_on_delete)]
        if reinserts:
            leaving.append((self._sql.select_updated(), key.acts_on_delete))
        else:
            leaving.append((self._sql.select_updated(key.parent_columns), key.acts_on_update))
        scans = 0
        for rows, acts in leaving:
            values = f"SELECT {', '.join(f't.{quote(name)}' for name in key.parent_columns)} FROM {rows}"
            if acts or key.unindexed_pages:
                # The row locks keep others from adding children between the query and the change.
                scans += self._session.count_rows(f"({values} FOR UPDATE OF t) r")
            # A role that cannot ask leaves it to the counts.
            children = f"{key.child.only} c WHERE EXISTS (SELECT FROM ({values}) p WHERE {key.condition})"
            if acts and scans and (self._session.count_rows(children) if key.condition else key.is_droppable):
                return bool(self._check_droppable(key))
        return key.is_droppable and scans * key.unindexed_pages > _MAX_SCANNED_PAGES

    def _check_droppable(self, key: ForeignKey) -> ForeignKey:
        if not key.is_droppable and find_peer(self._request, key):
            raise PassingError(
                f"Foreign key {key.name} would act on rows of {key.child.name}. That table must be loaded first, "
                "unless this role owns it."
            )
        check_droppable(self._request, key)
        return key

    def _drop_obstacle(self, error: DatatransError) -> None:
        """Drop what has refused the rows, if it is to be checked later or not at all. Otherwise raise the error."""
        if has_state(error, "23514", "23502") and self._checks.before:
            lock_tables(self._session, [(self._handle, Mode.ACCESS_EXCLUSIVE)], self._request.lock_wait)
            self._session.run(*self._checks.before)
            self._restoring = self._checks.after
            self._checks = suspend.Suspension()
            return
        if not has_state(error, "23503"):
            raise error
        name = get_constraint_name(error)
        # A key to a partitioned table is reported under another name.
        suspects = [key for key in self._kept if key.name == name] or self._kept
        unchecked = self._source.root.list_unchecked()
        droppable = (key for key in suspects if key.is_droppable and may_drop(self._request, key, unchecked))
        if keys := [key for key in droppable if find_peer(self._request, key) or not key.is_valid]:
            self._drop(keys)
        elif any(find_peer(self._request, key) for key in suspects):
            raise error
        else:
            raise KeyViolationError.of(error, "Copy both tables in one run, or fix the rows.")

    def _drop(self, keys: list[ForeignKey]) -> None:
        if keys:
            self.dropped_keys += drop_in_mid_load(self._session, self._request, keys)
            self._kept = [key for key in self._kept if key not in keys]
