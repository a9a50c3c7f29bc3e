"""From another engine to PostgreSQL, by way of portable rows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy

from datatrans.databases.hashing.fallback import falling_back, plan_hashes
from datatrans.databases.hashing.row_hash import NoHashesError
from datatrans.databases.portable import checksum
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.prefetch import Prefetcher
from datatrans.databases.portable.table import PortableTable
from datatrans.databases.postgres.catalog.dependencies import Dependencies
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.client.pipe import copy_in
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.copy.reader import CopyTarget
from datatrans.databases.postgres.portable.export_table import to_portable_columns
from datatrans.databases.postgres.portable.hashes import write_hash
from datatrans.databases.postgres.portable.import_table import build_tree, list_sequences
from datatrans.databases.postgres.portable.rows import PostgresRows, encode_batch
from datatrans.databases.postgres.scan import Scan
from datatrans.databases.postgres.sequences import TableSequence
from datatrans.databases.protocol import OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.job import Verify
from datatrans.model.inspection import Comparison
from datatrans.model.names import quote


class ConvertingReader:
    def __init__(self, request: LoadRequest, table: OpenTable, target: Session) -> None:
        self._request, self._target, self._portable = request, target, table.to_portable()
        self._table = table
        self.identity, self.keeps_numbers = self._portable.table.identity, self._portable.table.keeps_numbers
        self.tree = build_tree(request, table, self._portable.table)

    def find_dependencies(self) -> Dependencies:
        return list_sequences(self._request, self._portable.table, self.tree)

    def quote(self, column: Column) -> str:
        return self._table.quote(self._portable.table.columns[self.tree.root.columns.index(column)].name)

    def match(self, columns: Sequence[Column], is_new: bool = False) -> "ConvertingCopier":
        return ConvertingCopier(self._request, self._table, self._portable, self._target, columns)


class ConvertingCopier:
    def __init__(
        self,
        request: LoadRequest,
        table: OpenTable,
        source: PortableTable,
        target: Session,
        columns: Sequence[Column],
    ) -> None:
        self.request, self._target, self._checksum = request, target, 0
        self.table, (self._definition, self._rows) = table, source
        self.mapping = ColumnMapping.by_name(
            self._definition.columns,
            to_portable_columns(columns),
            request.scope.naming.translate,
            request.job.convert,
        )
        by_name = {column.name: column for column in columns}
        self.columns = [by_name[column.name] for column in self.mapping.loaded.targets]

    def check_readable(self) -> None:
        self._rows.check_readable(self.mapping.sources)

    def find_lossy_values(self) -> list[str]:
        return self.mapping.loaded.find_lossy_values(self._rows)

    def check_before_copy(self) -> None:
        """The copy checks each batch as it passes."""

    def build_copy_in(self, into: CopyTarget) -> str:
        columns = ", ".join(quote(column.name) for column in self.columns)
        return f"COPY {into.table} ({columns}) FROM STDIN{' (FREEZE)' if into.freeze else ''}"

    def copy_into(self, into: CopyTarget, progress: Progress) -> int:
        loaded = self.mapping.loaded
        with_checksum = self.request.rules.verify is Verify.CHECKSUM or bool(self.list_needing_checksum())
        stream, columns = Prefetcher(self._rows, loaded, with_checksum), loaded.targets
        with stream as batches:
            blocks = ((encode_batch(batch, columns), batch.rows) for batch in batches)
            written = copy_in(self._target, self.build_copy_in(into), blocks, progress)
        checks.check_counts(stream.rows, written)
        self._checksum = stream.checksum
        return written

    def list_needing_checksum(self) -> list[str]:
        return [quote(column.name) for column in self.mapping.loaded.targets if column.type.needs_checksum]

    def list_unrepeatable(self) -> list[str]:
        """The checksum is that of the rows as they passed."""
        return []

    def sum_target(self, rows: str) -> int:
        with self._printing_in_utc():
            return checksum.sum_rows(PostgresRows(self._target, rows), self.mapping.loaded.targets)

    def _printing_in_utc(self) -> AbstractContextManager[None]:
        """A slice must be read in the zone in which it was loaded."""
        return nullcontext() if self.request.rules.slice else self._target.in_zone("UTC")

    def sum_source(self) -> int:
        return self._checksum

    def compare(self, target: PartitionTree) -> Comparison:
        keys = self._definition.primary_key, [column.name for column in target.root.primary_key]
        with self._printing_in_utc():
            with falling_back(self.request, []), self._target.savepoint():
                return self._compare_by_hashes(Scan(self._target, target), keys)
            return checksum.compare(
                self._rows, PostgresRows(self._target, target.select_rows()), self.mapping, keys
            )

    def _compare_by_hashes(self, target: Scan, keys: tuple[Sequence[str], Sequence[str]]) -> Comparison:
        from datatrans.databases.matching import compare

        if not target.tree.has_ctid:
            raise NoHashesError
        of_source, of_target = plan_hashes(self.request, self.mapping)
        hashes = target.read_hashes(write_hash(of_target, self._target))
        with self.table.hash_rows(of_source, None) as source:
            return compare(
                source,
                hashes,
                lambda ctids: PostgresRows(self._target, target.select_rows(target.is_at(ctids))),
                self.mapping,
                keys,
            )

    def reading(self, table: OpenTable, columns: Sequence[Column] = ()) -> "ConvertingCopier":
        other = copy(self)
        other.table, other._rows = table, table.read_rows()
        if columns:
            other.mapping = self.mapping.only([column.name for column in columns])
            other.columns = list(columns)
        return other

    def name_sources(self, columns: Sequence[Column]) -> list[str]:
        return [column.name for column in self.mapping.only([column.name for column in columns]).sources]

    def read_sequences(self) -> dict[str, list[TableSequence]]:
        return {column.name: [] for column in self.columns}
