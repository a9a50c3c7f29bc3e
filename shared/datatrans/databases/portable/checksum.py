"""Checksums and comparison. Engines share no hash function, so the rows are read and hashed here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from datatrans.databases import comparison
from datatrans.databases.comparison import HashedRow
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import Batch, Column, Rows
from datatrans.databases.portable.values import find_normaliser
from datatrans.model.inspection import Comparison

_Row = tuple[Any, ...]
_DIGITS_PER_ROUND = 4


def sum_batch(batch: Batch, columns: Sequence[Column]) -> int:
    return sum(map(_hash, _normalise_rows(batch.columns, columns)))


def sum_rows(rows: Rows, columns: Sequence[Column]) -> int:
    with closing(rows.read(columns)) as batches:
        return sum(sum_batch(batch, columns) for batch in batches)


def compare(
    source: Rows, target: Rows, column_mapping: ColumnMapping, keys: tuple[Sequence[str], Sequence[str]]
) -> Comparison:
    """`keys` are each side's primary key."""
    pairs, targets = column_mapping.pairs, column_mapping.targets
    key = [at for at, pair in enumerate(pairs) if pair.source.name in keys[0]] or [
        at for at, pair in enumerate(pairs) if pair.target.name in keys[1]
    ]

    def read(rows: Rows, is_source: bool) -> Iterator[tuple[_Row, _Row]]:
        with closing(rows.read(column_mapping.sources if is_source else targets)) as batches:
            for values, _ in batches:
                if is_source:
                    values = [
                        pair.convert_or_mark(column) for pair, column in zip(pairs, values, strict=True)
                    ]
                for row in _normalise_rows(values, targets):
                    yield (tuple(row[at] for at in key) or row), row

    return comparison.compare(_Side(lambda: read(source, True)), _Side(lambda: read(target, False)))


@dataclass(frozen=True)
class _Side:
    read: Callable[[], Iterator[tuple[_Row, _Row]]]
    """It reads all rows again, each with its key."""

    def sum_buckets(self, prefixes: list[str]) -> dict[str, list[int]]:
        sums: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        digits = len(prefixes[0]) + _DIGITS_PER_ROUND
        for key_hash, _, row in self._read_buckets(prefixes):
            bucket = sums[key_hash[:digits]]
            bucket[0] += 1
            bucket[1] += _hash(row)
        return dict(sums)

    def list_rows(self, prefixes: list[str]) -> list[HashedRow]:
        found = Counter(
            (key_hash, _hash(row), _show(key)) for key_hash, key, row in self._read_buckets(prefixes)
        )
        return [HashedRow(*row, copies) for row, copies in found.items()]

    def _read_buckets(self, prefixes: list[str]) -> Iterator[tuple[str, _Row, _Row]]:
        wanted = tuple(prefixes)
        for key, row in self.read():
            if (key_hash := _digest(key).hex()).startswith(wanted):
                yield key_hash, key, row


def _normalise_rows(values: Sequence[Iterable[Any]], columns: Sequence[Column]) -> Iterator[_Row]:
    normalised = []
    for column, some in zip(columns, values, strict=True):
        normalise = find_normaliser(column.type)
        normalised.append(
            [None if value is None else normalise(value) for value in some] if normalise else some
        )
    return zip(*normalised, strict=True)


def _digest(row: _Row) -> bytes:
    return blake2b(repr(row).encode(), digest_size=12).digest()


def _hash(row: _Row) -> int:
    return int.from_bytes(_digest(row))


def _show(key: _Row) -> str:
    parts = (part.hex() if isinstance(part, bytes) else part or "" for part in key)
    return f"({','.join(parts)})"[:200]
