"""Compares two tables by sums of their rows' hashes, and finds a few rows that differ."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from datatrans.model.inspection import Comparison, Difference, DifferenceKind

MAX_LISTED_ROWS = 20_000
_MAX_SAMPLES = 10
_MAX_PREFIX = 12


class HashedRow(NamedTuple):
    key_hash: str
    row_hash: int
    key: str
    """The key as people read it."""
    copies: int


class Side(Protocol):
    """A bucket holds the rows whose key's hash, in hexadecimal, starts with a prefix. "" is all rows."""

    def sum_buckets(self, prefixes: list[str]) -> Mapping[str, Sequence[int]]:
        """Split these buckets by a few more digits. Returns each part's row count and sum of hashes."""

    def list_rows(self, prefixes: list[str]) -> list[HashedRow]: ...


def compare(source: Side, target: Side) -> Comparison:
    """Split a few unequal buckets again and again, until their rows are few enough to list."""
    with ThreadPoolExecutor(2) as pool:

        def sum_both(prefixes: list[str]) -> list[Mapping[str, Sequence[int]]]:
            return list(pool.map(lambda side: side.sum_buckets(prefixes), (source, target)))

        in_source, in_target = sum_both([""])
        source_rows, target_rows = (
            sum(count for count, _ in sums.values()) for sums in (in_source, in_target)
        )
        is_equal = in_source == in_target
        while unequal := sorted(p for p in {*in_source, *in_target} if in_source.get(p) != in_target.get(p))[
            :_MAX_SAMPLES
        ]:
            size = sum(sums.get(prefix, (0,))[0] for sums in (in_source, in_target) for prefix in unequal)
            if size <= MAX_LISTED_ROWS or len(unequal[0]) >= _MAX_PREFIX:
                listed = pool.map(lambda side: side.list_rows(unequal), (source, target))
                return Comparison(source_rows, target_rows, False, _list_differences(*listed))
            in_source, in_target = sum_both(unequal)
    return Comparison(source_rows, target_rows, is_equal)


def _list_differences(source: list[HashedRow], target: list[HashedRow]) -> list[Difference]:
    keys = {row.key_hash: row.key for row in (*target, *source)}
    in_source, in_target = (Counter({row[:2]: row.copies for row in rows}) for rows in (source, target))
    missing, extra = (
        {key_hash for key_hash, _ in surplus} for surplus in (in_source - in_target, in_target - in_source)
    )
    kinds = {
        **dict.fromkeys(missing, DifferenceKind.MISSING),
        **dict.fromkeys(extra, DifferenceKind.EXTRA),
        **dict.fromkeys(missing & extra, DifferenceKind.CHANGED),
    }
    differences = (Difference(keys[key_hash], kind) for key_hash, kind in kinds.items())
    return sorted(differences, key=lambda difference: difference.key)[:_MAX_SAMPLES]
