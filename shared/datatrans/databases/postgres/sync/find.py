"""Finds and stages the rows that may differ between source and target. Any doubt leads to a more thorough way."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from datatrans.databases.hashing.fallback import MAX_SHARE, falling_back, plan_hashes
from datatrans.databases.hashing.row_hash import NoHashesError
from datatrans.databases.incremental import Increment
from datatrans.databases.postgres.catalog.relation import Column
from datatrans.databases.postgres.client.quoting import literal
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.copy.conversion import INTEGERS
from datatrans.databases.postgres.copy.converting import ConvertingCopier
from datatrans.databases.postgres.copy.native import NativeCopier
from datatrans.databases.postgres.copy.reader import CopyTarget, RowCopier
from datatrans.databases.postgres.portable.hashes import write_hash
from datatrans.databases.postgres.scan import PAGE, Scan
from datatrans.databases.postgres.source import PostgresHashes, PostgresTable
from datatrans.databases.postgres.sync.staging import BytesOnly, Staging
from datatrans.databases.postgres.sync.state import Since
from datatrans.databases.postgres.sync.statements import (
    ChangeStatements,
    define_staging,
    join_by,
    select_nothing,
)
from datatrans.databases.protocol import Progress, SourceHashes
from datatrans.databases.rules import checks
from datatrans.model.changes import FoundBy
from datatrans.model.names import quote

if TYPE_CHECKING:
    from datatrans.databases.hashing.differences import Numbers

# With three indexes, changing a tenth of the rows in place takes about as long as loading them all anew.
_SWAP_SHARE, _MIN_SWAP_ROWS = 0.08, 10_000
_SAMPLED_PAGES, _SAMPLED_ROWS = 256, 2000
_SHARE_OF_PAGE = 0.1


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
    staged_rows: int | None = None
    """None if nothing is staged, and so nothing differs."""


class Estimate(NamedTuple):
    share: float
    """The share of the source's rows that the target lacks."""
    source_rows: float

    @property
    def is_worth_a_swap(self) -> bool:
        return self.share >= _SWAP_SHARE and self.share * self.source_rows >= _MIN_SWAP_ROWS


WillSwap = Callable[[Estimate], bool]


class Finder:
    def __init__(
        self,
        session: Session,
        sql: ChangeStatements,
        copier: RowCopier,
        progress: Progress,
        may_hash: bool,
        notes: list[str],
    ) -> None:
        self._may_hash, self._notes = may_hash, notes
        self._session, self._copier, self._sql, self._progress = session, copier, sql, progress
        self.staging = Staging(session, sql, copier, progress)
        self._target = Scan(session, sql.table, progress=progress)
        self._is_source_key = isinstance(copier, NativeCopier) and _is_source_key(copier, sql.key)
        # A MERGE only needs the stale rows in order to notice a key that the source repeats.
        self._needs_stale = sql.deletes or not self._is_source_key

    def find(self, since: Since | None, increment: Increment | None, will_swap: WillSwap) -> Found | None:
        """Returns None, before the table has been read, if so many rows differ that the load `will_swap`.

        Each way returns None, with nothing staged, where it cannot serve.
        """
        copier, sql = self._copier, self._sql
        found: Found | Estimate | None = None
        if not (self._target.tree.has_ctid and sql.updates):
            return self.read_all()
        if increment:
            found = since and self._find_by_increment(increment, since)
        elif isinstance(copier, ConvertingCopier):
            found = self._find_by_portable_hashes(copier, will_swap) if self._target.has_rows() else None
        elif isinstance(copier, NativeCopier) and _has_only_hashes(copier.table):
            found = self._find_by_hashes(copier, will_swap) if self._target.has_rows() else None
        elif isinstance(copier, NativeCopier) and copier.table.tree.has_ctid:
            newer = self._sample_versions(copier, since)
            # A partitioned target is never swapped, and a look-up in it takes longer with each partition.
            may_swap = sql.key and sql.deletes and sql.table.root.kind == "r" and copier.table.tree.is_large
            if may_swap and newer >= _SWAP_SHARE and will_swap(self._sample_rows(copier)):
                return None
            found = since and self._find_by_row_versions(copier, since, newer)
            found = found or self._find_by_hashes(copier, will_swap)
        if isinstance(found, Estimate):
            return None
        return self._complete(found) if found else self.read_all()

    def read_all(self) -> Found:
        return self.take_all(self.staging.add_rows())

    def take_all(self, row_count: int) -> Found:
        """All of the source's rows have been staged."""
        self.staging.rows = row_count
        target_rows = self._target.count_rows() if self._sql.updates else 0
        return self._complete(Found(FoundBy.ALL_ROWS, row_count, target_rows))

    def estimate_staged(self, found: Found) -> Estimate:
        """For a table whose rows have all been staged."""
        sql, rows = self._sql, max(found.source_rows, 1)
        if sql.key:
            share = self._session.fetch_value(
                sql.select_differing_share(min(100, 100 * _SAMPLED_ROWS / rows))
            )
        else:
            share = self._session.count_rows(f"{sql.staging.unpaired} WHERE staged IS NOT NULL") / rows
        return Estimate(share or 0, found.source_rows)

    def _sample_versions(self, copier: NativeCopier, since: Since | None) -> float:
        """The share of the source's rows that have been written since. It only chooses the way, and has no bearing on the result."""
        table = copier.table
        if not (since and since.newer_condition):
            return 1
        if not (table.tree.is_large or table.request.conditions):
            return 0
        sample = f"SELECT to_json(avg({since.newer_condition}::int)) FROM {_sample_pages(table)[0]}"
        return float(table.session.fetch_value(sample) or 0)

    def _sample_rows(self, copier: NativeCopier) -> Estimate:
        """Rows that were written again as they were do not count, so some are copied and looked up by their key."""
        table, session, name = copier.table, self._session, "pg_temp.datatrans_sample"
        pages, share_of_pages = _sample_pages(table)
        arrays = table.session.fetch_value(
            "SELECT json_build_array(array_agg(tableoid)::text, array_agg(ctid)::text) "
            f"FROM {pages} WHERE random() < {_SHARE_OF_PAGE}"
        )
        oids, tids = (literal(array or "{}") for array in arrays)
        session.defer(define_staging(name, select_nothing(self._sql.table, copier.columns)))
        sample = copier.reading(table.narrow(table.scan().is_among(f"{oids}::oid[]", f"{tids}::tid[]")))
        rows = sample.copy_into(CopyTarget(name), BytesOnly(self._progress))
        share = session.fetch_value(
            self._sql.reading(self._sql.staging._replace(incoming=name)).select_differing_share(100)
        )
        session.defer(f"DROP TABLE {name}")
        return Estimate(share or 0, rows / share_of_pages / _SHARE_OF_PAGE)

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

    def _find_by_row_versions(
        self, copier: NativeCopier, since: Since, share: float
    ) -> Found | Estimate | None:
        if not (newer := since.newer_condition):
            return None
        source = copier.table.scan(self._progress)
        edited = f"({since.edited_condition} OR {self._sql.find_off_default()})"
        # A filter may let other rows through than last time, with none of them written.
        if not share and not source.conditions:
            counting = source.start_count(newer), self._target.start_count(edited)
            (source_rows, newer_rows), target_counts = (finish() for finish in counting)
            if [source_rows, newer_rows, *target_counts] == [since.source_rows, 0, since.target_rows, 0]:
                return Found(FoundBy.ROW_VERSIONS, source_rows, since.target_rows, "false", is_untouched=True)
            share = newer_rows / max(source_rows, 1)
        if share > MAX_SHARE or not self._is_source_key:
            return None
        if found := self._compare_bitmaps(copier, newer, edited):
            return found
        source_key, target_key = copier.build_hashes(secrets.randbits(63), self._sql.key)
        source_key += f" # {newer}::int"
        return self._compare_own_hashes(copier, FoundBy.ROW_VERSIONS, (source_key, target_key), edited)

    def _find_by_hashes(self, copier: NativeCopier, will_swap: WillSwap) -> Found | Estimate | None:
        if not self._may_hash:
            return None
        hashes = copier.build_hashes(secrets.randbits(63))
        return self._compare_own_hashes(
            copier, FoundBy.HASHES, hashes, self._sql.find_off_default(), will_swap
        )

    def _compare_bitmaps(self, copier: NativeCopier, newer: str, edited: str) -> Found | None:
        """It takes half the time that hashes of the keys do."""
        from datatrans.databases.postgres.sync.key_bitmaps import KeyBitmaps, KeyedScan

        [pair, *more] = copier.find_pairs(self._sql.key)
        if more or not {pair.source_base.sql, pair.target_base.sql} <= set(INTEGERS):
            return None
        source_key, target_key = quote(pair.source.name), quote(pair.target.name)
        bitmaps = KeyBitmaps.compare(
            KeyedScan(copier.table.scan(self._progress), source_key, newer),
            KeyedScan(self._target, target_key, edited),
        )
        if bitmaps is None or bitmaps.share > MAX_SHARE:
            return None
        for keys in bitmaps.list_keys_to_read():
            self.staging.add_rows(copier.table.pick(f"{source_key} = ANY ({_write_keys(keys)})"))
        for keys in bitmaps.list_keys_gone() if self._needs_stale else ():
            self.staging.add_stale(f"SELECT unnest({_write_keys(keys)})")
        stale_condition = self.staging.is_stale(f"t.{target_key}")
        return Found(FoundBy.ROW_VERSIONS, bitmaps.source_rows, bitmaps.target_rows, stale_condition)

    def _compare_own_hashes(
        self,
        copier: NativeCopier,
        by: FoundBy,
        hashes: tuple[str, str],
        in_doubt: str,
        will_swap: WillSwap | None = None,
    ) -> Found | Estimate | None:
        source = PostgresHashes(copier.table, hashes[0], self._progress)
        with copier.printing_alike(), suppress(NoHashesError):
            return self._compare_hashes(by, source, hashes[1], in_doubt, will_swap)
        self.staging.clear_rows()
        return None

    def _find_by_portable_hashes(
        self, copier: ConvertingCopier, will_swap: WillSwap
    ) -> Found | Estimate | None:
        with falling_back(copier.request, self._notes), self._session.savepoint():
            of_source, of_target = plan_hashes(copier.request, copier.mapping.loaded)
            target_hash, in_doubt = write_hash(of_target, self._session), self._sql.find_off_default()
            with copier.table.hash_rows(of_source, self._progress) as source:
                return self._compare_hashes(FoundBy.HASHES, source, target_hash, in_doubt, will_swap)
        # The savepoint has taken its tables away.
        self.staging = Staging(self._session, self._sql, copier, self._progress)
        return None

    def _compare_hashes(
        self, by: FoundBy, source: SourceHashes, target_hash: str, in_doubt: str, will_swap: WillSwap | None
    ) -> Found | Estimate:
        """A hash bit is flipped in rows that may have changed, so that they match nothing and are always copied.

        It returns the estimate, with nothing staged, if that leads to a swap. Raises NoHashesError.
        """
        from datatrans.databases.hashing.differences import find_differences
        from datatrans.databases.matching import stage_differences

        staging, target = self.staging, self._target

        def add_stale(ctids: "Numbers") -> None:
            if self._needs_stale:
                staging.add_stale(target.select_ctids(ctids))

        hashes = source.read_hashes(), target.read_hashes(f"{target_hash} # (2 * ({in_doubt})::int)")
        with find_differences(*hashes, may_give_up=not isinstance(self._copier, NativeCopier)) as differences:
            estimate = Estimate(differences.share, differences.source_rows)
            if will_swap and will_swap(estimate):
                return estimate
            stage_differences(differences, source, staging.add_rows, add_stale)
        return Found(
            by, differences.source_rows, differences.target_rows, staging.is_stale("(t.tableoid, t.ctid)")
        )

    def _complete(self, found: Found) -> Found:
        sql = self._sql
        if not self.staging.tables and found.by is not FoundBy.ALL_ROWS:
            return found
        self.staging.complete(found.stale_condition)
        if sql.key and not self._is_source_key:
            repeated = sql.select_repeated_key(
                sql.staging.keys if found.by is FoundBy.INCREMENTAL else sql.staging.incoming,
                found.stale_condition if found.by is FoundBy.HASHES else None,
            )
            columns = ", ".join(quote(column.name) for column in sql.key)
            checks.check_unique(columns, self._session.fetch_value(repeated))
        return replace(found, staged_rows=self.staging.rows)


def _is_source_key(copier: NativeCopier, key: Sequence[Column]) -> bool:
    """Whether this key of the target is loaded from the source's primary key, and is as fine as that."""
    tree, pairs = copier.table.tree, copier.find_pairs(key)
    own = {column.name for column in tree.root.primary_key}
    is_declared = any(key.kind == "p" and not key.oid for key in tree.root.constraints)
    if is_declared or own & tree.masked or not all(pair.keeps_keys_apart for pair in pairs):
        return False
    return bool(key) and len(pairs) == len(key) and {pair.source.name for pair in pairs} == own


def _has_only_hashes(table: PostgresTable) -> bool:
    """A view's rows have no versions, and the last load may have been of another slice."""
    return table.tree.root.kind == "v" or bool(table.request.slice and table.tree.has_ctid)


def _sample_pages(table: PostgresTable) -> tuple[str, float]:
    """What follows FROM, and the share of the pages that it reads."""
    share = min(1, _SAMPLED_PAGES * PAGE / max(table.tree.size, 1))
    return f"{table.tree.root.only} TABLESAMPLE SYSTEM ({100 * share:f})", share


def _write_keys(keys: list[int]) -> str:
    return f"'{{{','.join(map(str, keys))}}}'::bigint[]"
