"""One table's SYNC or MERGE: the mark that it starts from, the way that it finds changes, and the mark that it leaves."""

from dataclasses import replace

from datatrans.databases import checks
from datatrans.databases.incremental import Increment
from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.catalog.versions import Version, ask_version, read_version
from datatrans.databases.postgres.copy.native import NativeCopier
from datatrans.databases.postgres.copy.scan import Scan
from datatrans.databases.postgres.load.apply_changes import Applied, ChangeApplier
from datatrans.databases.postgres.load.commits import ASK_MARK
from datatrans.databases.postgres.load.plan import LoadPlan
from datatrans.databases.postgres.session import Session
from datatrans.databases.postgres.sync.find import Finder, Found, Since
from datatrans.databases.postgres.sync.marks import SyncState, read_mark, write_mark
from datatrans.databases.postgres.sync.row_versions import find_newer, is_aging
from datatrans.databases.postgres.sync.staging import INCOMING, KEYS, Staging, join_by
from datatrans.databases.postgres.sync.statements import ChangeStatements
from datatrans.databases.protocol import Progress
from datatrans.databases.requests import LoadRequest
from datatrans.model.changes import Changes, FoundBy
from datatrans.model.names import quote

_TRANSACTION = "SELECT to_json(pg_current_xact_id()::xid::text)"


class Sync:
    def __init__(self, session: Session, request: LoadRequest, plan: LoadPlan, progress: Progress) -> None:
        """It notes where the source stands, so it is made before any row is read."""
        self._session, self._request, self._plan, self._progress = session, request, plan, progress
        self._native = plan.copier if isinstance(plan.copier, NativeCopier) else None
        self._increment: Increment | None = plan.increment if plan.keeps_marks else None
        self._source: Version | None = None
        self._written: tuple[int, str] | None = None
        """The target's row count and the transaction that wrote its changes, unless this is a first load."""
        self._is_mark_fresh = self.is_idle = False
        if self._increment:
            self._increment.read_highest()
        elif plan.keeps_marks and self._native and self._has_row_versions(self._native):
            self._source = self._native.read_version()
        # In another zone, a view or a mask may give other values for rows whose column has not risen.
        cursor = self._increment and (self._increment.subject, self._native and self._native.source_zone)
        self._subject = request.digest([column.name for column in plan.copier.columns], cursor)

    def write_changes(self, applier: ChangeApplier, needs_checksum: bool) -> tuple[int, Changes]:
        """Returns the source's row count too."""
        sql = self._plan.changes
        assert sql is not None
        staging = Staging(self._session, sql.table, self._plan.copier, self._progress)
        # Only a native SYNC can be checked against the source without having read its rows.
        reads_all = needs_checksum and not (self._native and sql.deletes)
        found = (None if reads_all else self._find(sql, staging)) or self._read_all(sql, staging)
        applied = Applied()
        if staging.is_used:
            self._check_keys(sql, found)
            applied = applier.apply(found.stale_condition, staging.rows)
        target_rows = found.target_rows - applied.deleted + applied.inserted
        self._written, self.is_idle = (
            (target_rows, applied.writer),
            found.is_untouched and self._is_mark_fresh,
        )
        if sql.deletes:
            checks.check_counts(found.source_rows, target_rows)
        return found.source_rows, Changes.of(
            found.source_rows, found.by, applied.inserted, applied.updated, applied.deleted
        )

    def leave_mark(self, table: PartitionTree, rows: int) -> None:
        if self.is_idle or not (self._source or self._increment):
            return
        session = self._session
        session.forget_answers()
        session.prefetch(
            ask_version(table.root.name, [part.oid for part in table.left_out]), (_TRANSACTION,), ASK_MARK
        )
        target_rows, writer = self._written or (rows, session.fetch_prepared(_TRANSACTION))
        target = replace(read_version(session, table), rows=target_rows, writer=writer)
        source, highest = (
            self._source and replace(self._source, rows=rows),
            self._increment.highest if self._increment else None,
        )
        write_mark(
            session,
            self._request,
            SyncState(self._subject, target, source, highest, self._list_plain_columns(table)),
        )

    def _list_plain_columns(self, table: PartitionTree) -> list[str] | None:
        plan, columns = self._plan, [column.name for column in self._plan.copier.columns]
        is_plain = table.root.kind == plan.source.root.kind == "r" and len(columns) == len(table.root.columns)
        # What a new table was not given is said only once.
        has_notes = plan.notes and not (plan.is_new and not plan.source.root.children)
        return columns if is_plain and not has_notes and not plan.copier.list_needing_checksum() else None

    def _has_row_versions(self, copier: NativeCopier) -> bool:
        """MERGE keeps a row that has left the filter, and would trust it when it comes back."""
        is_kept_stale = self._request.read.conditions and not self._request.action.deletes
        return copier.scan().tree.has_ctid and copier.has_stable_values and not is_kept_stale

    def _find(self, sql: ChangeStatements, staging: Staging) -> Found | None:
        target = Scan(self._session, sql.table, progress=self._progress)
        if not target.tree.has_ctid:
            return None
        mark, edited_condition = self._read_mark(sql.table)
        if self._increment:
            if not (mark and edited_condition):
                return None
            staging.edited_condition = f"({edited_condition} OR {sql.find_off_default()})"
            copier, witness = self._plan.copier, self._increment.witness
            staging.witnesses = [
                column for column in copier.columns
                if witness and column not in sql.key and copier.name_sources([column]) == [witness]
            ]  # fmt: skip
            rows = self._increment.stage(staging, mark.highest, copier.name_sources(sql.key))
            stale_condition = f"NOT EXISTS (SELECT FROM {KEYS} k WHERE {join_by(sql.key, 'k', 't')})"
            return (
                None
                if rows is None
                else Found(FoundBy.INCREMENTAL, rows, target.count_rows(), stale_condition)
            )
        if not (self._native and (source := self._native.scan(self._progress)).tree.has_ctid):
            return None
        finder = Finder(self._native, source, target, staging, sql)
        if mark and mark.source and self._source and edited_condition:
            newer_condition = find_newer(mark.source, self._source, source.session.is_standby)
            since = newer_condition and Since(
                newer_condition, edited_condition, mark.source.rows, mark.target.rows
            )
            if since and (found := finder.find_by_row_versions(since)):
                return found
        return finder.find_by_hashes()

    def _read_mark(self, table: PartitionTree) -> tuple[SyncState | None, str | None]:
        """Also a condition for the target's rows that have been written since, if that can be told."""
        session = self._session
        if not (self._source or self._increment):
            return None, None
        if not (mark := read_mark(session, self._request, self._subject)):
            return None, None
        now = read_version(session, table)
        if mark.source and self._source:
            is_old = is_aging(mark.target, now) or is_aging(mark.source, self._source)
            self._is_mark_fresh = not is_old and mark.columns == self._list_plain_columns(table)
        return mark, find_newer(mark.target, now)

    def _read_all(self, sql: ChangeStatements, staging: Staging) -> Found:
        return Found(FoundBy.ALL_ROWS, staging.add_rows(), Scan(self._session, sql.table).count_rows())

    def _check_keys(self, sql: ChangeStatements, found: Found) -> None:
        if sql.key and not (self._native and self._native.is_source_key(sql.key)):
            repeated = sql.select_repeated_key(
                KEYS if found.by is FoundBy.INCREMENTAL else INCOMING,
                found.stale_condition if found.by is FoundBy.HASHES else None,
            )
            checks.check_unique(
                ", ".join(quote(column.name) for column in sql.key), self._session.fetch_value(repeated)
            )
