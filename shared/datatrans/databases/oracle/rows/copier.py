"""Copies rows from the source into one table of the target."""

from collections import Counter
from collections.abc import Iterable, Iterator

from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.ddl.steps import describe_refusal
from datatrans.databases.oracle.rows.insert import Inserter
from datatrans.databases.oracle.session import qualify
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.prefetch import Prefetcher
from datatrans.databases.portable.table import Batch, Rows, measure
from datatrans.databases.protocol import Progress
from datatrans.databases.rules import checks
from datatrans.job import Verify
from datatrans.model.names import TableName

# The direct path pays off with large calls, each of which is committed.
_STAGED_ROWS, _DIRECT_ROWS = 10_000, 2000
_BYTES_PER_ROW = 200


class RowCopier:
    def __init__(self, load: Load, progress: Progress) -> None:
        self._load, self._progress = load, progress
        self._may_use_direct_path = not load.request.avoids_fast_paths
        self.staged = Counter[TableName]()
        """The number of rows that it has put into each table."""
        self.checksum = 0
        """That of the rows of the last copy."""

    def copy(self, rows: Rows, mapping: ColumnMapping, into: TableName, counts_rows: bool = True) -> int:
        session, request = self._load.session, self._load.request
        stream = Prefetcher(rows, mapping, request.rules.verify is Verify.CHECKSUM)
        is_private, row_count = into != request.target, 0
        inserter = Inserter(session, qualify(into), mapping.targets, is_private and self._may_use_direct_path)
        with stream as batches:
            for batch, size in _regroup(batches, _STAGED_ROWS if is_private else _DIRECT_ROWS):
                row_count += inserter.insert(batch)
                self._progress.advance(batch.rows if counts_rows else 0, size)
        checks.check_counts(stream.rows, row_count)
        self.checksum = stream.checksum
        self.staged[into] += row_count
        if inserter.refusal:
            self._may_use_direct_path = False
            note = describe_refusal("Direct-path inserts were not used", inserter.refusal)
            self._load.result.notes.append(note)
        return row_count


def _regroup(batches: Iterable[Batch], row_count: int) -> Iterator[tuple[Batch, int]]:
    """A batch for each call, with its size. It has about this many rows, or fewer if they are wide."""
    held, count, size = [], 0, 0
    for batch in (piece for whole in batches for piece in whole.split(row_count)):
        held.append(batch)
        count, size = count + batch.rows, size + sum(map(measure, batch.columns))
        if count >= row_count or size >= _BYTES_PER_ROW * row_count:
            yield Batch.join(held), size
            held, count, size = [], 0, 0
    if held:
        yield Batch.join(held), size
