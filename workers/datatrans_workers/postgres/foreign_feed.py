"""From another engine to PostgreSQL, by way of portable rows."""

from collections.abc import Sequence

from datatrans.job import Verify
from datatrans.names import quote
from datatrans_workers import rules
from datatrans_workers.database import Comparison, Order, Progress, Source
from datatrans_workers.portable import digest
from datatrans_workers.portable.pairing import Pairing
from datatrans_workers.portable.stream import Stream
from datatrans_workers.postgres.catalog import Column
from datatrans_workers.postgres.foreign_tree import build_tree
from datatrans_workers.postgres.needs import Needs
from datatrans_workers.postgres.pipe import copy_in
from datatrans_workers.postgres.portable_rows import PostgresRows, encode_batch
from datatrans_workers.postgres.portable_table import to_portable_columns
from datatrans_workers.postgres.sequences import SequenceState
from datatrans_workers.postgres.session import Session


class ForeignFeed:
    def __init__(self, order: Order, source: Source, target: Session) -> None:
        self._order, self._source, self._target = order, source, target
        self._table, self._rows = source.open_portable(order)
        self.tree = build_tree(order, source, self._table)
        self._pairing = Pairing(())
        self._checksum = 0

    def find_needs(self) -> Needs:
        return Needs()

    def match(self, columns: Sequence[Column], is_new: bool = False) -> list[Column]:
        order, targets = self._order, to_portable_columns(self._target, columns)
        self._pairing = Pairing.by_name(
            self._table.columns, targets, order.scope.naming.translate, order.job.convert
        )
        by_name = {column.name: column for column in columns}
        return [by_name[column.name] for column in self._pairing.loaded.targets]

    def check_readable(self) -> None:
        self._rows.check_readable(self._pairing.sources)

    def find_misfits(self) -> list[str]:
        # Only `plan`, which is no attempt, reads the table for this. A load checks each batch as it passes.
        return [] if self._order.attempt else self._pairing.loaded.find_misfits(self._rows)

    def pour(self, into: str, progress: Progress) -> int:
        loaded = self._pairing.loaded
        columns = loaded.targets
        statement = f"COPY {into} ({', '.join(quote(column.name) for column in columns)}) FROM STDIN"
        stream = Stream(
            self._rows, loaded, self._order.job.verify is Verify.CHECKSUM or bool(self.list_opaque())
        )
        with stream as batches:
            blocks = ((encode_batch(batch, columns), batch.rows) for batch in batches)
            written = copy_in(self._target, statement, blocks, progress)
        rules.check_counts(stream.rows, written)
        self._checksum = stream.checksum
        return written

    def list_opaque(self) -> list[str]:
        return [quote(column.name) for column in self._pairing.loaded.targets if column.type.is_opaque]

    def sum_target(self, rows: str) -> int:
        return digest.sum_rows(PostgresRows(self._target, rows), self._pairing.loaded.targets)

    def sum_source(self) -> int:
        return self._checksum

    def compare(self, rows: str, key: Sequence[Column]) -> Comparison:
        keys = self._table.primary_key, [column.name for column in key]
        return digest.compare(self._rows, PostgresRows(self._target, rows), self._pairing, keys)

    def read_sequences(self) -> dict[str, SequenceState]:
        return {}

    def finish(self) -> None:
        self._source.rollback()
