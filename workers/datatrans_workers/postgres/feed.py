"""How one source table reaches a PostgreSQL target."""

from collections.abc import Sequence
from typing import Protocol

from datatrans_workers.database import Comparison, Order, Progress, Source
from datatrans_workers.postgres.catalog import Column, Tree
from datatrans_workers.postgres.native_feed import NativeFeed
from datatrans_workers.postgres.needs import Needs
from datatrans_workers.postgres.sequences import SequenceState
from datatrans_workers.postgres.session import Session
from datatrans_workers.postgres.source import PostgresSource


class Feed(Protocol):
    """A source table in an open snapshot. `match` comes before the methods below it."""

    tree: Tree
    """The table in PostgreSQL's terms, under the source's table names."""

    def find_needs(self) -> Needs:
        """The types, sequences and other objects that its definition uses."""

    def match(self, columns: Sequence[Column], is_new: bool = False) -> list[Column]:
        """Pair up with the target's columns, which if new are those of `tree`. Returns the ones to load."""

    def check_readable(self) -> None:
        """Raise what reading the rows would raise at once."""

    def find_misfits(self) -> list[str]:
        """A message for each column with a value that would be changed."""

    def pour(self, into: str, progress: Progress) -> int:
        """COPY the rows into a table that has the loaded columns, and check their number."""

    def list_opaque(self) -> list[str]:
        """The columns of which only a checksum can show that nothing was rounded."""

    def sum_target(self, rows: str) -> int:
        """A checksum of the target's `rows` (what follows FROM). Checksums add up."""

    def sum_source(self) -> int: ...

    def compare(self, rows: str, key: Sequence[Column]) -> Comparison:
        """`key` is the target's primary key, for a source that has none."""

    def read_sequences(self) -> dict[str, SequenceState]:
        """By the target column that each feeds."""

    def finish(self) -> None:
        """End the snapshot."""


def open_feed(order: Order, source: Source, target: Session) -> Feed:
    if isinstance(source, PostgresSource):
        return NativeFeed(order, source, target)
    from datatrans_workers.postgres.foreign_feed import ForeignFeed

    return ForeignFeed(order, source, target)
