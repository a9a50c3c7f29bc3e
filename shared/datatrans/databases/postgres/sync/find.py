"""Finds and stages the rows that may differ between two PostgreSQL tables. Any doubt leads to a more thorough way."""

import secrets
from dataclasses import dataclass

from datatrans.databases.postgres.copy.native import NativeCopier
from datatrans.databases.postgres.copy.scan import PAGE, Scan
from datatrans.databases.postgres.sync.staging import STALE, Staging
from datatrans.databases.postgres.sync.statements import ChangeStatements
from datatrans.model.changes import FoundBy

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


@dataclass(frozen=True)
class Since:
    """Conditions for the rows that have been written since the last load, and the row counts of that time."""

    source: str
    target: str
    source_rows: int
    target_rows: int


class Finder:
    """Each way returns None, with nothing staged, where it cannot serve."""

    def __init__(
        self, copier: NativeCopier, source: Scan, target: Scan, staging: Staging, sql: ChangeStatements
    ) -> None:
        self._copier, self._source, self._target, self._staging = copier, source, target, staging
        self._is_off, self._seed = sql.find_off_default(), secrets.randbits(63)
        # A MERGE only needs the stale rows in order to notice a key that the source repeats.
        self._needs_stale = sql.deletes or not copier.is_source_key(sql.key)

    def find_by_row_versions(self, since: Since) -> Found | None:
        edited_condition, is_small = (
            f"({since.target} OR {self._is_off})",
            self._source.tree.size <= _SAMPLED_PAGES * PAGE,
        )
        share = 0 if is_small and not self._source.conditions else self._sample(since.source)
        # A filter may let other rows through than last time, with none of them written.
        if not share and not self._source.conditions:
            counting = self._source.start_count(since.source), self._target.start_count(edited_condition)
            (rows, newer), theirs = (finish() for finish in counting)
            if [rows, newer, *theirs] == [since.source_rows, 0, since.target_rows, 0]:
                return Found(FoundBy.ROW_VERSIONS, rows, since.target_rows, "false", is_untouched=True)
            share = newer / max(rows, 1)
        key = self._target.tree.root.primary_key
        if share > _MAX_SHARE or not self._copier.is_source_key(key):
            return None
        if (names := self._copier.find_integer_key(key)) and (
            found := self._compare_bitmaps(names, since.source, edited_condition)
        ):
            return found
        source_key, target_key = self._copier.build_hashes(self._seed, key)
        return self._compare_hashes(
            FoundBy.ROW_VERSIONS, f"{source_key} # {since.source}::int", target_key, edited_condition
        )

    def find_by_hashes(self) -> Found | None:
        return self._compare_hashes(FoundBy.HASHES, *self._copier.build_hashes(self._seed), self._is_off)

    def _sample(self, newer_condition: str) -> float:
        """It only chooses the way, and has no bearing on the result."""
        tree = self._source.tree
        percent = min(100, 100 * _SAMPLED_PAGES * PAGE / max(tree.size, 1))
        sample = f"SELECT to_json(avg({newer_condition}::int)) FROM {tree.root.only} TABLESAMPLE SYSTEM ({percent:f})"
        return float(self._source.session.fetch_value(sample) or 0)

    def _compare_bitmaps(
        self, names: tuple[str, str], newer_condition: str, edited_condition: str
    ) -> Found | None:
        from datatrans.databases.postgres.sync.key_bitmaps import KeyBitmaps, KeyedScan

        ours, theirs = names
        bitmaps = KeyBitmaps.compare(
            KeyedScan(self._source, ours, newer_condition), KeyedScan(self._target, theirs, edited_condition)
        )
        if bitmaps is None or bitmaps.share > _MAX_SHARE:
            return None
        for keys in bitmaps.list_keys_to_read():
            self._staging.add_rows(self._copier.pick(f"{ours} = ANY ({_write_keys(keys)})"))
        for keys in bitmaps.list_keys_gone() if self._needs_stale else ():
            self._staging.add_stale_keys(_write_keys(keys))
        stale_condition = f"t.{theirs} IN (SELECT key FROM {STALE})"
        return Found(FoundBy.ROW_VERSIONS, bitmaps.source_rows, bitmaps.target_rows, stale_condition)

    def _compare_hashes(self, by: FoundBy, ours: str, theirs: str, is_off: str) -> Found | None:
        """A row in doubt has a bit of its hash turned, so that it matches nothing."""
        from datatrans.databases.differences import find_differences

        hashes = self._source.read_hashes(ours), self._target.read_hashes(f"{theirs} # (2 * ({is_off})::int)")
        with self._copier.printing_alike(), find_differences(*hashes) as differences:
            if differences.estimate_share() > _MAX_SHARE:
                return None
            for missing, extra in differences.list_places():
                if len(missing):
                    self._staging.add_rows(self._copier.pick(self._source.is_at(missing)))
                if len(extra) and self._needs_stale:
                    self._staging.add_stale_places(self._target.select_places(extra))
        stale_condition = f"(t.tableoid, t.ctid) IN (SELECT relation, tid FROM {STALE})"
        return Found(by, differences.source_rows, differences.target_rows, stale_condition)


def _write_keys(keys: list[int]) -> str:
    return f"'{{{','.join(map(str, keys))}}}'::bigint[]"
