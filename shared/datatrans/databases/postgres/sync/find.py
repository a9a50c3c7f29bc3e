"""Finds and stages the rows that may differ between source and target. Any doubt leads to a more thorough way."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from datatrans.databases import checks
from datatrans.databases.incremental import Increment
from datatrans.databases.portable.table import Batches
from datatrans.databases.postgres.catalog.relation import Column
from datatrans.databases.postgres.copy.conversion import INTEGERS
from datatrans.databases.postgres.copy.native import NativeCopier
from datatrans.databases.postgres.copy.reader import CopyTarget, RowCopier
from datatrans.databases.postgres.copy.scan import PAGE, Scan
from datatrans.databases.postgres.portable.export_table import to_portable_columns
from datatrans.databases.postgres.portable.rows import PostgresRows
from datatrans.databases.postgres.session import Session
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.postgres.sync.state import Since
from datatrans.databases.postgres.sync.statements import ChangeStatements, define_like, join_by
from datatrans.databases.protocol import OpenTable, Progress
from datatrans.model.changes import FoundBy
from datatrans.model.names import quote

# Past this share of the rows, reading them one by one costs more than the next way.
_MAX_SHARE = 0.3
_SAMPLED_PAGES = 256


@dataclass(frozen=True)
class Found:
    """Apart from the stale and the staged rows, source and target are equal."""

    by: FoundBy
    source_rows: int
    target_rows: int
    stale_condition: str = "true"
    """A condition for the target's rows `t` that the source may lack. Rows whose key is staged need not meet it."""
    is_untouched: bool = False
    """Neither table has been written since the last load."""


class Finder:
    def __init__(
        self, session: Session, sql: ChangeStatements, copier: RowCopier, progress: Progress
    ) -> None:
        self._copier, self._sql, self._progress = copier, sql, progress
        self.staging = Staging(session, sql, copier, progress)
        self._target = Scan(session, sql.table, progress=progress)
        self._is_source_key = isinstance(copier, NativeCopier) and _is_source_key(copier, sql.key)
        # A MERGE only needs the stale rows in order to notice a key that the source repeats.
        self._needs_stale = sql.deletes or not self._is_source_key

    def find(self, since: Since | None, increment: Increment | None) -> Found:
        """Each way returns None, with nothing staged, where it cannot serve."""
        copier, found = self._copier, None
        if not self._target.tree.has_ctid:
            return self.read_all()
        if increment:
            found = since and self._find_by_increment(increment, since)
        elif isinstance(copier, NativeCopier) and copier.table.tree.has_ctid:
            found = (since and self._find_by_row_versions(copier, since)) or self._find_by_hashes(copier)
        return self._check_unique(found) if found else self.read_all()

    def read_all(self) -> Found:
        return self._check_unique(Found(FoundBy.ALL_ROWS, self.staging.add_rows(), self._target.count_rows()))

    def _find_by_increment(self, increment: Increment, since: Since) -> Found | None:
        sql, staging, copier = self._sql, self.staging, self._copier
        staging.edited_condition = f"({since.edited_condition} OR {sql.find_off_default()})"
        staging.witnesses = [
            column for column in copier.columns
            if increment.witness and column not in sql.key and copier.name_sources([column]) == [increment.witness]
        ]  # fmt: skip
        row_count = increment.stage(staging, since.highest, copier.name_sources(sql.key))
        if row_count is None:
            return None
        stale_condition = f"NOT EXISTS (SELECT FROM {sql.staging.keys} k WHERE {join_by(sql.key, 'k', 't')})"
        return Found(FoundBy.INCREMENTAL, row_count, self._target.count_rows(), stale_condition)

    def _find_by_row_versions(self, copier: NativeCopier, since: Since) -> Found | None:
        if not (newer := since.newer_condition):
            return None
        source = copier.scan(self._progress)
        edited = f"({since.edited_condition} OR {self._sql.find_off_default()})"
        share = _sample(source, newer) if source.tree.size > _SAMPLED_PAGES * PAGE or source.conditions else 0
        # A filter may let other rows through than last time, with none of them written.
        if not share and not source.conditions:
            counting = source.start_count(newer), self._target.start_count(edited)
            (source_rows, newer_rows), target_counts = (finish() for finish in counting)
            if [source_rows, newer_rows, *target_counts] == [since.source_rows, 0, since.target_rows, 0]:
                return Found(FoundBy.ROW_VERSIONS, source_rows, since.target_rows, "false", is_untouched=True)
            share = newer_rows / max(source_rows, 1)
        if share > _MAX_SHARE or not self._is_source_key:
            return None
        if found := self._compare_bitmaps(copier, newer, edited):
            return found
        source_key, target_key = copier.build_hashes(secrets.randbits(63), self._sql.key)
        source_key += f" # {newer}::int"
        return self._compare_hashes(copier, FoundBy.ROW_VERSIONS, source_key, target_key, edited)

    def _find_by_hashes(self, copier: NativeCopier) -> Found | None:
        hashes = copier.build_hashes(secrets.randbits(63))
        return self._compare_hashes(copier, FoundBy.HASHES, *hashes, self._sql.find_off_default())

    def _compare_bitmaps(self, copier: NativeCopier, newer: str, edited: str) -> Found | None:
        """It takes half the time that hashes of the keys do."""
        from datatrans.databases.postgres.sync.key_bitmaps import KeyBitmaps, KeyedScan

        [pair, *more] = copier.find_pairs(self._sql.key)
        if more or not {pair.source_base.sql, pair.target_base.sql} <= set(INTEGERS):
            return None
        source_key, target_key = quote(pair.source.name), quote(pair.target.name)
        bitmaps = KeyBitmaps.compare(
            KeyedScan(copier.scan(self._progress), source_key, newer),
            KeyedScan(self._target, target_key, edited),
        )
        if bitmaps is None or bitmaps.share > _MAX_SHARE:
            return None
        for keys in bitmaps.list_keys_to_read():
            self.staging.add_rows(_pick(copier.table, f"{source_key} = ANY ({_write_keys(keys)})"))
        for keys in bitmaps.list_keys_gone() if self._needs_stale else ():
            self.staging.add_stale_keys(_write_keys(keys))
        stale_condition = f"t.{target_key} IN (SELECT key FROM {self._sql.staging.stale})"
        return Found(FoundBy.ROW_VERSIONS, bitmaps.source_rows, bitmaps.target_rows, stale_condition)

    def _compare_hashes(
        self, copier: NativeCopier, by: FoundBy, source_hash: str, target_hash: str, in_doubt: str
    ) -> Found | None:
        """A hash bit is flipped in rows that may have changed, so that they match nothing and are always copied."""
        from datatrans.databases.differences import find_differences

        source, target = copier.scan(self._progress), self._target
        target_hash += f" # (2 * ({in_doubt})::int)"
        hashes = source.read_hashes(source_hash), target.read_hashes(target_hash)
        with copier.printing_alike(), find_differences(*hashes) as differences:
            if differences.estimate_share() > _MAX_SHARE:
                return None
            for missing, extra in differences.list_ctids():
                if len(missing):
                    self.staging.add_rows(_pick(copier.table, source.is_at(missing)))
                if len(extra) and self._needs_stale:
                    self.staging.add_stale_ctids(target.select_ctids(extra))
        stale_condition = f"(t.tableoid, t.ctid) IN (SELECT relation, tid FROM {self._sql.staging.stale})"
        return Found(by, differences.source_rows, differences.target_rows, stale_condition)

    def _check_unique(self, found: Found) -> Found:
        sql = self._sql
        if self.staging.is_used and sql.key and not self._is_source_key:
            repeated = sql.select_repeated_key(
                sql.staging.keys if found.by is FoundBy.INCREMENTAL else sql.staging.incoming,
                found.stale_condition if found.by is FoundBy.HASHES else None,
            )
            columns = ", ".join(quote(column.name) for column in sql.key)
            checks.check_unique(columns, self._target.session.fetch_value(repeated))
        return found


def _is_source_key(copier: NativeCopier, key: Sequence[Column]) -> bool:
    """Whether this key of the target is loaded from the source's primary key, and is as fine as that."""
    tree, pairs = copier.table.tree, copier.find_pairs(key)
    own = {column.name for column in tree.root.primary_key}
    if own & tree.masked or not all(pair.keeps_keys_apart for pair in pairs):
        return False
    return bool(key) and len(pairs) == len(key) and {pair.source.name for pair in pairs} == own


def _sample(source: Scan, newer_condition: str) -> float:
    """It only chooses the way, and has no bearing on the result."""
    percent = min(100, 100 * _SAMPLED_PAGES * PAGE / max(source.tree.size, 1))
    sample = f"SELECT to_json(avg({newer_condition}::int)) FROM {source.tree.root.only} TABLESAMPLE SYSTEM ({percent:f})"
    return float(source.session.fetch_value(sample) or 0)


def _pick(table: PostgresTable, condition: str) -> PostgresTable:
    """Rows that a scan has found. They have passed the job's filters already."""
    return replace(table, request=replace(table.request, conditions=(condition,)))


def _write_keys(keys: list[int]) -> str:
    return f"'{{{','.join(map(str, keys))}}}'::bigint[]"


class Staging:
    """The temporary tables that hold the candidates until they are applied. Filling them locks out no reader."""

    def __init__(
        self, session: Session, sql: ChangeStatements, copier: RowCopier, progress: Progress
    ) -> None:
        self._session, self._table, self._copier, self._progress = session, sql.table, copier, progress
        self._names, self.is_used = sql.staging, False
        self.rows = 0
        self.edited_condition = "false"
        """A condition for the target's rows that others have written since the last load."""
        self.witnesses: list[Column] = []
        """The columns outside the key that are staged with each key. A row in which they differ is not trusted."""

    def add_rows(self, table: OpenTable | None = None) -> int:
        """Without a table, all of the source's rows."""
        self._create()
        copier = self._copier.reading(table) if table else self._copier
        self.rows += (rows := copier.copy_into(CopyTarget(self._names.incoming), self._progress))
        return rows

    def clear_rows(self) -> None:
        self._session.run(f"TRUNCATE {self._names.incoming}")
        self.rows = 0

    def add_stale_ctids(self, select: str) -> None:
        self._create()
        self._session.run(f"INSERT INTO {self._names.stale} (relation, tid) {select}")

    def add_stale_keys(self, keys: str) -> None:
        self._create()
        self._session.run(f"INSERT INTO {self._names.stale} (key) SELECT unnest({keys})")

    def add_keys(self, table: OpenTable) -> int:
        key = [*self._table.root.primary_key, *self.witnesses]
        self._session.run(define_like(self._names.keys, self._table, key))
        copier = self._copier.reading(table, key)
        rows = copier.copy_into(CopyTarget(self._names.keys), _BytesOnly(self._progress))
        self._session.run(f"ANALYZE {self._names.keys}, {self._names.incoming}")
        return rows

    def read_missing_keys(self) -> Batches:
        key = self._table.root.primary_key
        names = ", ".join(quote(column.name) for column in (*key, *self.witnesses))
        trusted = f"(SELECT {names} FROM {self._table.select_rows([f'NOT {self.edited_condition}'])})"
        lacks = " AND ".join(
            f"NOT EXISTS (SELECT FROM {rows} t WHERE {join_by(columns, 't', 'k')})"
            for rows, columns in ((trusted, [*key, *self.witnesses]), (self._names.incoming, key))
        )
        missing = PostgresRows(self._session, f"{self._names.keys} k WHERE {lacks}")
        return missing.read(to_portable_columns(key))

    def _create(self) -> None:
        if not self.is_used:
            self.is_used = True
            self._session.run(
                define_like(self._names.incoming, self._table, self._copier.columns),
                f"CREATE TEMP TABLE {self._names.stale} (relation oid, tid tid, key bigint) ON COMMIT DROP",
            )


class _BytesOnly:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def advance(self, rows: int, size: int) -> None:
        self._progress.advance(0, size)
