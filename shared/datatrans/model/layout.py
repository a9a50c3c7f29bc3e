"""What a job's rules for columns and rows were applied to, which is remembered from one load to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from datatrans.model.names import TableName


@dataclass(frozen=True)
class Layout:
    """A source table with all its columns, the hidden ones too."""

    names: tuple[TableName, ...]
    """Its own name, then those of the tables that it is a partition of or inherits from."""
    columns: Mapping[str, int]
    """Each has a number that a rename does not change, for as long as `identity` is the same."""
    identity: int | None = None
    """A number that stays with the table when it is renamed, moved or detached."""
    partitions: Mapping[TableName, int] = field(default_factory=dict)
    """Each has its identity."""
    hidden: tuple[str, ...] = ()
    """The columns that were masked or excluded. One that has gone stays here until another has taken its place."""
    computed: Mapping[str, bool] = field(default_factory=dict)
    """For each generated column, whether it is computed from a hidden one."""


class Remembered(NamedTuple):
    """A table as its last load found it."""

    layout: Layout
    target: TableName


class Referenced(NamedTuple):
    """A column that holds the values of another, by way of foreign keys."""

    column: str
    other_names: tuple[TableName, ...]
    other_column: str
