"""What the planning of every kind of migration needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree, Relation
from datatrans.databases.postgres.client.quoting import qualify
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.copy.reader import TableReader
from datatrans.databases.postgres.ddl.dependencies import DependencyPlanner
from datatrans.databases.postgres.ddl.tables import TableBuilder
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks


@dataclass(frozen=True)
class FollowContext:
    session: Session
    request: LoadRequest
    table: OpenTable
    reader: TableReader
    tree: PartitionTree
    """The target's table."""
    keys: list[ForeignKey]
    planner: DependencyPlanner
    renames: Mapping[str, str]
    """The new name for each of the target's columns that still has its old one."""

    @property
    def source(self) -> Relation:
        return self.reader.tree.root

    @property
    def target(self) -> Relation:
        return self.tree.root

    @property
    def is_native(self) -> bool:
        return self.request.job.source.engine is self.request.job.target.engine

    @property
    def is_partition(self) -> bool:
        return bool(self.target.bound and self.request.run_table.placement.ancestors)

    @property
    def replaces_rows(self) -> bool:
        """Whether the table ends with the source's rows and no others."""
        is_whole = not (self.is_partition or self.tree.left_out or self.tree.slice or self.target.children)
        return is_whole and (self.request.action.deletes or not self.request.action.keeps_rows)

    @property
    def alter(self) -> str:
        return f"ALTER TABLE {self.target.sql}"

    @property
    def root(self) -> str:
        """A partition's columns are those of its partitioned table."""
        ancestors = self.request.run_table.placement.ancestors
        return (
            qualify(self.request.scope.naming.map_table(ancestors[-1]))
            if self.is_partition
            else self.target.sql
        )

    @cached_property
    def builder(self) -> TableBuilder:
        return TableBuilder(self.request, self.session, self.planner, self.reader.find_dependencies(), set())

    def get_source_column(self, name: str) -> Column:
        return next(column for column in self.source.columns if column.name == name)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The target's, by their new names, and as the migrations that have been planned so far leave them."""
        renamed = (
            replace(c, name=self.renames[c.name]) if c.name in self.renames else c
            for c in self.target.columns
        )
        return {column.name: column for column in renamed}

    def find_target_column(self, name: str) -> Column | None:
        [at] = checks.find_columns([name], names := list(self.columns))
        return None if at is None else self.columns[names[at]]

    def find_stored_name(self, column: Column) -> str | None:
        """The name that one of `columns` has before the migrations. None for a new one."""
        return next((other.name for other in self.target.columns if other.number == column.number), None)
