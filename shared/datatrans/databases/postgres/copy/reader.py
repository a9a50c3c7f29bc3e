"""How one source table reaches a PostgreSQL target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from datatrans.databases.postgres.catalog.dependencies import Dependencies
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.sequences import TableSequence
from datatrans.databases.protocol import OpenTable, Progress
from datatrans.model.inspection import Comparison


@dataclass(frozen=True)
class CopyTarget:
    table: str
    freeze: bool = False
    """The table is new or emptied in this transaction. Frozen rows are there even for older snapshots."""
    may_split: bool = False


class RowCopier(Protocol):
    """A source table whose columns are paired with the target's."""

    @property
    def columns(self) -> list[Column]:
        """The target's columns that get values."""

    def check_readable(self) -> None:
        """Raise what reading the rows would raise at once."""

    def find_lossy_values(self) -> list[str]:
        """Scan the source, and return a message for each column with a value that would be changed."""

    def check_before_copy(self) -> None:
        """Raise for lossy values that the copy itself would let through."""

    def build_copy_in(self, into: CopyTarget) -> str: ...

    def copy_into(self, into: CopyTarget, progress: Progress) -> int:
        """COPY the rows into a table that has `columns`, and check their number."""

    def list_needing_checksum(self) -> list[str]:
        """The columns of which only a checksum can show that nothing was rounded."""

    def list_unrepeatable(self) -> list[str]:
        """The columns that checksums leave out, since their masks give other values at each reading."""

    def sum_target(self, rows: str) -> int:
        """A checksum of the target's `rows` (what follows FROM). Checksums add up."""

    def sum_source(self) -> int:
        """A checksum of the rows that were copied."""

    def compare(self, target: PartitionTree) -> Comparison: ...

    def reading(self, table: OpenTable, columns: Sequence[Column] = ()) -> "RowCopier":
        """The same for a narrowed source table, and if `columns` are given, for those of the target alone."""

    def name_sources(self, columns: Sequence[Column]) -> list[str]:
        """The source's names for these columns of the target."""

    def read_sequences(self) -> dict[str, list[TableSequence]]:
        """The source's sequences for each of `columns`."""


class TableReader(Protocol):
    """A source table in PostgreSQL's terms."""

    @property
    def tree(self) -> PartitionTree:
        """The table's definition, under the source's table names."""

    @property
    def identity(self) -> int | None:
        """This and `keeps_numbers` are those of the table's `Definition`."""

    @property
    def keeps_numbers(self) -> bool: ...

    def find_dependencies(self) -> Dependencies:
        """The types, sequences and other objects that its definition uses."""

    def quote(self, column: Column) -> str:
        """Its name in the source's SQL."""

    def match(self, columns: Sequence[Column], is_new: bool = False) -> RowCopier:
        """Pair up with the target's columns, which if new are those of `tree`."""
