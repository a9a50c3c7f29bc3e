"""The tables of a run: where each comes from, and where it goes."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from datatrans.model.names import TableName

SMALL_TABLE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Placement:
    source: TableName
    target: TableName
    ancestors: tuple[TableName, ...] = ()
    """The partitioned tables above it in the source, the root last."""
    excluded: tuple[TableName, ...] = ()
    """The table's partitions in the source that the job leaves out."""
    problem: str | None = None
    """Why the source's catalog did not give one table for its name. `source` is then only that name."""

    @property
    def names(self) -> tuple[TableName, ...]:
        """The names by which a job's rules may mean it."""
        return self.source, *self.ancestors

    def to_json(self) -> list[Any]:
        return [self.source, self.target, self.ancestors, self.excluded, self.problem]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        source, target, ancestors, excluded, problem = stored
        return cls(
            TableName(*source),
            TableName(*target),
            tuple(TableName(*name) for name in ancestors),
            tuple(TableName(*name) for name in excluded),
            problem,
        )


@dataclass(frozen=True)
class RunTable:
    """One table of a run."""

    key: str
    """The table's name as polls will list it."""
    placement: Placement
    target_key: str
    """A key that is the same for all tables that must not be loaded at once."""
    row_key: str | None
    size: int = 0
    expected_rows: int = 0
    is_small: bool = False
    """It is one plain table, and so small that it is best loaded together with others."""
    parents: tuple[str, ...] = ()
    """The keys of the tables that go first, if they are queued too."""
    rank: int = 0
    """Tables start in the order of their ranks."""


@dataclass(frozen=True)
class CatalogTable:
    """A table or view in a catalog."""

    name: TableName
    is_view: bool = False
    ancestors: tuple[TableName, ...] = ()
    """The partitioned tables above it, the root last."""
    size: int = 0
    rows: int = 0
    is_system: bool = False
    """It belongs to an extension."""


class Reference(NamedTuple):
    """The child refers to the parent, which should therefore be loaded first."""

    child: TableName
    parent: TableName
