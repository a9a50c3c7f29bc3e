"""What a source's schema or table is called in the target."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

from datatrans.job import Job, Remap
from datatrans.model.names import Identifier, TableName
from datatrans.model.run_table import CatalogTable


class Catalog(Protocol):
    """What a database tells of its names."""

    def list_tables(self) -> list[CatalogTable]:
        """List the tables and views, without the database's own tables, and ours."""

    def list_schemas(self) -> list[str]: ...

    def list_functions(self) -> list[TableName]:
        """Users' own functions and procedures."""

    def list_columns(self, tables: Sequence[TableName]) -> list[tuple[TableName, str]]: ...

    def to_portable_name(self, name: str) -> str:
        """The name as other engines should get it: in lower case, if it is an ordinary one here."""

    def from_portable_name(self, name: str) -> str: ...


def renames(remap: Remap, table: TableName) -> bool:
    """Whether this `remap_table` pair is about the table."""
    return all(word.matches(part) for word, part in zip(reversed(remap.old), reversed(table), strict=False))


class Naming:
    def __init__(self, job: Job, source: Catalog, target: Catalog) -> None:
        self._job, self._source, self._target = job, source, target

    def translate(self, name: str) -> str:
        """The target's form of a name that the job does not remap, such as a column's."""
        if self._job.source.engine is self._job.target.engine:
            return name
        return self._target.from_portable_name(self._source.to_portable_name(name))

    def map_schema(self, schema: str) -> str:
        for remap in self._job.remap_schema:
            if remap.old[0].matches(schema):
                return self._find_name(remap.new[0], self._schemas)
        return self.translate(schema)

    def map_table(self, table: TableName, ancestors: tuple[TableName, ...] = ()) -> TableName:
        schema = self.map_schema(table.schema)
        for remap in self._job.remap_table:
            if renames(remap, table):
                if len(remap.new) == 2:
                    schema = self._find_name(remap.new[0], self._schemas)
                neighbours = [name.name for name in self._tables if name.schema == schema]
                return TableName(schema, self._find_name(remap.new[-1], neighbours))
        if ancestors:
            # Partitions follow their table to its new name and schema.
            old, new = ancestors[0], self.map_table(ancestors[0], ancestors[1:])
            name = follow_rename(self.translate(table.name), self.translate(old.name), new.name)
            return TableName(new.schema if table.schema == old.schema else schema, name)
        return TableName(schema, self.translate(table.name))

    def _find_name(self, word: Identifier, existing: list[str]) -> str:
        if word.quoted:
            return word.text
        matches = [name for name in existing if word.matches(name)]
        return matches[0] if len(matches) == 1 else self._target.from_portable_name(word.text.lower())

    @cached_property
    def _schemas(self) -> list[str]:
        return self._target.list_schemas()

    @cached_property
    def _tables(self) -> list[TableName]:
        return [table.name for table in self._target.list_tables()]

    def read_catalog(self) -> None:
        """Look up what later calls may need, now that the target is not in a transaction."""
        if self._job.remap_schema or self._job.remap_table:
            _ = self._schemas
        if self._job.remap_table:
            _ = self._tables


def follow_rename(name: str, old_table: str, new_table: str) -> str:
    """The name of a table's index, sequence or partition, once the table has another name."""
    if old_table == new_table:
        return name
    return name.replace(old_table, new_table, 1) if old_table in name else f"{new_table}_{name}"


def choose_free_name(
    wanted: str,
    table: str,
    max_bytes: int,
    is_taken: Callable[[str], object],
    fold: Callable[[str], str] = str,
) -> str:
    """`wanted` if it is free and short enough, else one like it that is the same each time."""
    name, salt = wanted, 0
    while len(name.encode()) > max_bytes or is_taken(name):
        salt += 1
        suffix = fold(hashlib.sha256(f"{table}{wanted}{salt}".encode()).hexdigest()[:6])
        name = f"{wanted.encode()[: max_bytes - 7].decode(errors='ignore')}_{suffix}"
    return name
