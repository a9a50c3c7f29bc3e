"""What `plan` and `verify` find."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from datatrans.model.names import TableName


@dataclass
class TablePlan:
    """What a load would do to one table."""

    table: str
    target: str
    size: int
    rows: int
    """The source's own estimate, or 0."""
    action: str = ""
    """CREATE, LOAD (into an empty table), or the job's table_action."""
    statements: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)
    """Those of the statements that serve other tables too. Only the first table to need one runs it."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class GroupPlan:
    """What holds for all tables of a run with `publish=together`."""

    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class DifferenceKind(StrEnum):
    CHANGED = "changed"
    MISSING = "missing"
    """The target lacks the row."""
    EXTRA = "extra"


@dataclass(frozen=True)
class Difference:
    key: str
    kind: DifferenceKind


@dataclass(frozen=True)
class Comparison:
    source_rows: int
    target_rows: int
    equal: bool
    samples: Sequence[Difference] = ()
    definitions: Sequence[str] = ()
    """A sentence for each migration that the target has not followed. `equal` is about the rows alone."""


@dataclass(frozen=True)
class Verification:
    table: str
    comparison: Comparison | None
    problem: str | None = None
    """Why the table could not be compared."""

    @property
    def equal(self) -> bool:
        return self.comparison is not None and self.comparison.equal


@dataclass
class SchemaSequences:
    """The sequences of a job's schemas that no table uses."""

    carried: list[TableName] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was not carried over."""
