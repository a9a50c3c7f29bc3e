"""Checksums and comparison. Engines share no hash function, so the rows are read and hashed here."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import blake2b
from typing import Any

from datatrans_workers.database import Comparison, Difference
from datatrans_workers.portable.pairing import Pairing
from datatrans_workers.portable.table import Batch, Column, Rows
from datatrans_workers.portable.values import find_spelling

_BUCKETS = 1 << 16
_MOST_SAMPLES = 10
_MOST_LISTED = 50_000
_Row = tuple[Any, ...]
_Side = Callable[[], Iterator[tuple[_Row, _Row]]]
"""Reads all rows again, each with its key."""


def sum_batch(batch: Batch, columns: Sequence[Column]) -> int:
    return sum(map(_hash, _spell_rows(batch.columns, columns)))


def sum_rows(rows: Rows, columns: Sequence[Column]) -> int:
    with closing(rows.read(columns)) as batches:
        return sum(sum_batch(batch, columns) for batch in batches)


def compare(
    source: Rows, target: Rows, pairing: Pairing, keys: tuple[Sequence[str], Sequence[str]]
) -> Comparison:
    """Sum by buckets of the key's hash, then list a few unequal buckets. `keys` are each side's primary key."""
    pairs, targets = pairing.pairs, pairing.targets
    key = [at for at, pair in enumerate(pairs) if pair.source.name in keys[0]] or [
        at for at, pair in enumerate(pairs) if pair.target.name in keys[1]
    ]

    def read(rows: Rows, is_source: bool) -> Iterator[tuple[_Row, _Row]]:
        with closing(rows.read(pairing.sources if is_source else targets)) as batches:
            for values, _ in batches:
                if is_source:
                    values = [
                        pair.adapt_what_fits(column) for pair, column in zip(pairs, values, strict=True)
                    ]
                for row in _spell_rows(values, targets):
                    yield (tuple(row[at] for at in key) or row), row

    sides: list[_Side] = [lambda: read(source, True), lambda: read(target, False)]
    with ThreadPoolExecutor(2) as both:
        (our_count, ours), (their_count, theirs) = both.map(_sum_buckets, sides)
        unequal = [bucket for bucket in range(_BUCKETS) if ours[bucket] != theirs[bucket]][:_MOST_SAMPLES]
        if not unequal:
            return Comparison(our_count, their_count, True)
        bucket_rows = 1 + max(our_count, their_count) // _BUCKETS
        chosen = set(unequal[: 1 + _MOST_LISTED // bucket_rows])
        our_rows, their_rows = both.map(_list_rows, sides, (chosen, chosen))
    return Comparison(our_count, their_count, False, _tell_apart(our_rows, their_rows))


def _spell_rows(values: Sequence[Iterable[Any]], columns: Sequence[Column]) -> Iterator[_Row]:
    spelt = []
    for column, some in zip(columns, values, strict=True):
        spell = find_spelling(column.type)
        spelt.append([None if value is None else spell(value) for value in some] if spell else some)
    return zip(*spelt, strict=True)


def _hash(row: _Row) -> int:
    return int.from_bytes(blake2b(repr(row).encode(), digest_size=12).digest())


def _sum_buckets(side: _Side) -> tuple[int, list[int]]:
    count, sums = 0, [0] * _BUCKETS
    for key, row in side():
        sums[_hash(key) % _BUCKETS] += _hash(row)
        count += 1
    return count, sums


def _list_rows(side: _Side, buckets: set[int]) -> Counter[tuple[str, int]]:
    return Counter((_show(key), _hash(row)) for key, row in side() if _hash(key) % _BUCKETS in buckets)


def _show(key: _Row) -> str:
    parts = (part.hex() if isinstance(part, bytes) else part or "" for part in key)
    return f"({','.join(parts)})"[:200]


def _tell_apart(ours: Counter[tuple[str, int]], theirs: Counter[tuple[str, int]]) -> list[Difference]:
    missing, extra = ({key for key, _ in surplus} for surplus in (ours - theirs, theirs - ours))
    return [
        Difference(key, "extra" if key not in missing else "changed" if key in extra else "missing")
        for key in sorted(missing | extra)[:_MOST_SAMPLES]
    ]
