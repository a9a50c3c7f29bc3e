"""Where a watched table comes from and where it goes."""

from dataclasses import dataclass
from typing import Any, Self

from datatrans.names import TableName


@dataclass(frozen=True)
class Placement:
    source: TableName
    target: TableName
    ancestors: tuple[TableName, ...] = ()
    """The partitioned tables above it in the source, the root last."""
    excluded: tuple[TableName, ...] = ()
    """Its partitions in the source that the job leaves out."""
    problem: str | None = None
    """Why the source's catalog did not give one table for its name. `source` is then only that name."""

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
class Watch:
    """One table of a run."""

    key: str
    """The table's name as polls will list it."""
    placement: Placement
    target_key: str
    """The same for all tables that must not be loaded at once."""
    row_key: str | None
    size: int = 0
    expected_rows: int = 0
