"""Finds and stages the rows that may differ between source and target. Any doubt leads to a more thorough way."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from datatrans.databases import checks
from datatrans.databases.incremental import Increment
from datatrans.databases.postgres.catalog.relation import Column
from datatrans.databases.postgres.copy.conversion import INTEGERS
from datatrans.databases.postgres.copy.native import NativeCopier
from datatrans.databases.postgres.copy.reader import RowCopier
from datatrans.databases.postgres.copy.scan import PAGE, Scan
from datatrans.databases.postgres.session import Session
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.postgres.sync.staging import Staging, join_by
from datatrans.databases.postgres.sync.state import Since
from datatrans.databases.postgres.sync.statements import ChangeStatements
from datatrans.databases.protocol import Progress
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
        self, session: Session, copier: RowCopier, sql: ChangeStatements, staging: Staging, progress: Progress
    ) -> None:
        self._copier, self._sql, self._staging, self._progress = copier, sql, staging, progress
        self._target = Scan(session, sql.table, progress=progress)
        self._is_source_key = isinstance(copier, NativeCopier) and _is_source_key(copier, sql.key)
        # A MERGE only needs the stale rows in order to notice a key that the source repeats.
        self._needs_stale = sql.deletes or not self._is_source_key

    def find(self, since: Since | None, increment: Increment | None) -> Found:
        """Each way returns None, with nothing staged, where it cannot serve."""
        copier, found = self._copier, None
        if increment:
            found = (
                self._find_by_increment(increment, since) if since and self._target.tree.has_ctid else None
            )
        elif isinstance(copier, NativeCopier) and copier.table.tree.has_ctid and self._target.tree.has_ctid:
            found = (since and self._find_by_row_versions(copier, since)) or self._find_by_hashes(copier)
        return self._check_unique(found) if found else self.read_all()

    def read_all(self) -> Found:
        return self._check_unique(
            Found(FoundBy.ALL_ROWS, self._staging.add_rows(), self._target.count_rows())
        )

    def _find_by_increment(self, increment: Increment, since: Since) -> Found | None:
        sql, staging, copier = self._sql, self._staging, self._copier
        staging.edited_condition = f"({since.edited_condition} OR {sql.find_off_default()})"
        staging.witnesses = [
            column for column in copier.columns
            if increment.witness and column not in sql.key and copier.name_sources([column]) == [increment.witness]
        ]  # fmt: skip
        row_count = increment.stage(staging, since.highest, copier.name_sources(sql.key))
        stale_condition = f"NOT EXISTS (SELECT FROM {sql.staging.keys} k WHERE {join_by(sql.key, 'k', 't')})"
        return (
            None
            if row_count is None
            else Found(FoundBy.INCREMENTAL, row_count, self._target.count_rows(), stale_condition)
        )

    def _find_by_row_versions(self, copier: NativeCopier, since: Since) -> Found | None:
        if not (newer := since.newer_condition):
            return None
        source, edited = (
            copier.scan(self._progress),
            f"({since.edited_condition} OR {self._sql.find_off_default()})",
        )
        share = (
            0
            if source.tree.size <= _SAMPLED_PAGES * PAGE and not source.conditions
            else _sample(source, newer)
        )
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
        return self._compare_hashes(
            copier, FoundBy.ROW_VERSIONS, f"{source_key} # {newer}::int", target_key, edited
        )

    def _find_by_hashes(self, copier: NativeCopier) -> Found | None:
        hashes = copier.build_hashes(secrets.randbits(63))
        return self._compare_hashes(copier, FoundBy.HASHES, *hashes, self._sql.find_off_default())

    def _compare_bitmaps(self, copier: NativeCopier, newer: str, edited: str) -> Found | None:
        from datatrans.databases.postgres.sync.key_bitmaps import KeyBitmaps, KeyedScan

        [pair, *more] = copier.find_pairs(self._sql.key)
        if (
            more
            or not {pair.source_base.sql, pair.target_base.sql} <= set(INTEGERS)
            or os.environ.get("NO_BITMAPS")
        ):
            return None
        source_key, target_key = quote(pair.source.name), quote(pair.target.name)
        bitmaps = KeyBitmaps.compare(
            KeyedScan(copier.scan(self._progress), source_key, newer),
            KeyedScan(self._target, target_key, edited),
        )
        if bitmaps is None or bitmaps.share > _MAX_SHARE:
            return None
        for keys in bitmaps.list_keys_to_read():
            self._staging.add_rows(_pick(copier.table, f"{source_key} = ANY ({_write_keys(keys)})"))
        for keys in bitmaps.list_keys_gone() if self._needs_stale else ():
            self._staging.add_stale_keys(_write_keys(keys))
        stale_condition = f"t.{target_key} IN (SELECT key FROM {self._sql.staging.stale})"
        return Found(FoundBy.ROW_VERSIONS, bitmaps.source_rows, bitmaps.target_rows, stale_condition)

    def _compare_hashes(
        self, copier: NativeCopier, by: FoundBy, source_hash: str, target_hash: str, in_doubt: str
    ) -> Found | None:
        """A hash bit is flipped in rows that may have changed, so that they match nothing and are always copied."""
        from datatrans.databases.differences import find_differences

        source, target = copier.scan(self._progress), self._target
        hashes = (
            source.read_hashes(source_hash),
            target.read_hashes(f"{target_hash} # (2 * ({in_doubt})::int)"),
        )
        with copier.printing_alike(), find_differences(*hashes) as differences:
            if differences.estimate_share() > _MAX_SHARE:
                return None
            for missing, extra in differences.list_ctids():
                if len(missing):
                    self._staging.add_rows(_pick(copier.table, source.is_at(missing)))
                if len(extra) and self._needs_stale:
                    self._staging.add_stale_ctids(target.select_ctids(extra))
        stale_condition = f"(t.tableoid, t.ctid) IN (SELECT relation, tid FROM {self._sql.staging.stale})"
        return Found(by, differences.source_rows, differences.target_rows, stale_condition)

    def _check_unique(self, found: Found) -> Found:
        sql = self._sql
        if self._staging.is_used and sql.key and not self._is_source_key:
            repeated = sql.select_repeated_key(
                sql.staging.keys if found.by is FoundBy.INCREMENTAL else sql.staging.incoming,
                found.stale_condition if found.by is FoundBy.HASHES else None,
            )
            checks.check_unique(
                ", ".join(quote(column.name) for column in sql.key),
                self._target.session.fetch_value(repeated),
            )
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
