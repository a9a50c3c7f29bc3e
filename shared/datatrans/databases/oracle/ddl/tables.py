"""Builds the DDL for a table that the target lacks, from the source's definition."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from datatrans.databases.oracle.catalog.types import choose_type, to_own_type
from datatrans.databases.oracle.ddl.foreign_keys import choose_name, define_key, list_holders
from datatrans.databases.oracle.session import Session, qualify, quote_name, quote_names
from datatrans.databases.portable.column_mapping import check_readable
from datatrans.databases.portable.table import Column, ForeignKey, Kind, Table
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError
from datatrans.job import Conversion
from datatrans.model.names import TableName
from datatrans.scope.naming import follow_rename

# An index entry must stay below 6,398 bytes, with the usual blocks of 8 kB.
_INDEX_BYTES = 6000
_MAX_TEXT_BYTES = 4000
_FIXED_BYTES = 24


@dataclass
class Definition:
    columns: list[Column] = field(default_factory=list)
    unique: list[tuple[str, ...]] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    """What is quicker to build once the rows are in."""
    renames: list[str] = field(default_factory=list)
    """The statements that take over names that the replaced table held."""
    links: list[ForeignKey] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def define_table(table: TableName, columns: Iterable[Column]) -> str:
    parts = (
        f"{quote_name(column.name)} {column.type.sql}{' NOT NULL' if column.not_null else ''}"
        for column in columns
    )
    return f"CREATE TABLE {qualify(table)} (\n    " + ",\n    ".join(parts) + "\n)"


def define_staging(table: TableName, columns: Iterable[Column]) -> str:
    """The target's defaults and triggers may still fill in a NULL."""
    return define_table(table, (replace(column, not_null=False) for column in columns))


def define_schema(session: Session, schema: str) -> list[str]:
    """Nothing if it exists. A schema is a user, in this case one who cannot log in."""
    if schema == "PUBLIC":
        raise DatatransError("Oracle can have no schema PUBLIC. Name another with remap_schema=public:NAME.")
    if session.fetch_value("SELECT 1 FROM all_users WHERE username = :name", name=schema):
        return []
    return [
        f"CREATE USER {quote_name(schema)} NO AUTHENTICATION",
        f"GRANT UNLIMITED TABLESPACE TO {quote_name(schema)}",
    ]


class Builder:
    def __init__(self, session: Session, request: LoadRequest, source: Table, built_as: TableName) -> None:
        self._session, self._request, self._source, self._built_as = session, request, source, built_as
        self._translate = request.scope.naming.translate
        self._chosen: set[str] = set()
        self._result = Definition(notes=source.describe_losses())

    def build(self) -> Definition:
        result, table = self._result, qualify(self._built_as)
        result.columns = [self._adapt(column) for column in self._source.columns]
        for name in (self._request.target.name, *(column.name for column in result.columns)):
            if len(name.encode()) > 128:
                raise DatatransError(f"The name {name} is longer than Oracle's 128 bytes. Remap it.")
        # Oracle refuses a second key or index on the same columns.
        for key in sorted(self._source.keys, key=lambda key: not key.is_primary):
            if (columns := self._translate_all(key.columns)) not in result.unique:
                result.unique.append(columns)
                name = self._choose_name(key.name, is_constraint=True, is_index=True)
                words = (
                    f"{'PRIMARY KEY' if key.is_primary else 'UNIQUE'} ({quote_names(columns)}) {key.deferral}"
                )
                result.after.append(f"ALTER TABLE {table} ADD CONSTRAINT {quote_name(name)} {words.strip()}")
        indexed = set(map(quote_names, result.unique))
        for index in sorted(self._source.indexes, key=lambda index: not index.is_unique):
            parts = ", ".join(
                quote_name(self._translate(c)) + (" DESC" if c in index.descending else "")
                for c in index.columns
            )
            if parts not in indexed:
                indexed.add(parts)
                index_name = TableName(self._built_as.schema, self._choose_name(index.name, is_index=True))
                result.after.append(
                    f"CREATE {'UNIQUE ' if index.is_unique else ''}INDEX {qualify(index_name)} ON {table} ({parts})"
                )
        for foreign_key in self._source.foreign_keys:
            self._add_foreign_key(foreign_key)
        return result

    def _adapt(self, column: Column) -> Column:
        job, name, character_set = (
            self._request.job,
            self._translate(column.name),
            self._session.character_set,
        )
        check_readable(column)
        if job.source.engine is job.target.engine:
            return Column(name, to_own_type(column.type, character_set), column.not_null)
        type_ = choose_type(column.type, self._find_key_bytes(column), character_set)
        becomes_null = (
            Conversion.EMPTY_TO_NULL in job.convert
            and not type_.holds_empty
            and column.type.kind is not Kind.UUID
        ) or (
            Conversion.INFINITY_TO_NULL in job.convert and column.type.holds_infinity > type_.holds_infinity
        )
        if column.not_null and becomes_null and column.name not in self._source.primary_key:
            self._result.notes.append(f'NOT NULL of column "{column.name}" (convert may make it NULL)')
            return Column(name, type_)
        return Column(name, type_, column.not_null)

    def _find_key_bytes(self, column: Column) -> int | None:
        """The bytes that it may take in the tightest of its indexes. None if it is in none."""
        source = self._source
        widths = {
            c.name: 4 * (c.type.length or _MAX_TEXT_BYTES) if c.type.kind in (Kind.TEXT, Kind.OTHER, Kind.JSON, Kind.BINARY)
            else 4 * 36 if c.type.kind is Kind.UUID else _FIXED_BYTES
            for c in source.columns
        }  # fmt: skip
        groups = [
            part.columns for parts in (source.keys, source.indexes, source.foreign_keys) for part in parts
        ]
        limits = [
            _divide_key_bytes(sorted(widths[name] for name in group))
            for group in groups
            if column.name in group
        ]
        return min(limits, default=None)

    def _translate_all(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self._translate, names))

    def _follow_table(self, name: str) -> str:
        return follow_rename(
            self._translate(name), self._translate(self._source.name.name), self._request.target.name
        )

    def _choose_name(self, name: str, is_constraint: bool = False, is_index: bool = False) -> str:
        target, wanted = self._request.target, self._follow_table(name)
        chosen = choose_name(self._session, target, wanted, self._chosen)
        self._chosen.add(chosen)
        if chosen != wanted and list_holders(self._session, TableName(target.schema, wanted)) == [
            target.name
        ]:
            constraint = f"ALTER TABLE {qualify(target)} RENAME CONSTRAINT {quote_name(chosen)} TO {quote_name(wanted)}"
            index = f"ALTER INDEX {qualify(TableName(target.schema, chosen))} RENAME TO {quote_name(wanted)}"
            if is_constraint:
                self._result.renames.append(constraint)
            if is_index:
                self._result.renames.append(index)
        return chosen

    def _add_foreign_key(self, key: ForeignKey) -> None:
        scope = self._request.scope
        ours = replace(
            key,
            columns=self._translate_all(key.columns),
            parent_columns=self._translate_all(key.parent_columns),
            parent_ancestors=(),
        )
        if key.parent == self._source.name:
            name = self._choose_name(key.name, is_constraint=True)
            self._result.after.append(
                define_key(replace(ours, name=name, child=self._built_as, parent=self._built_as))
            )
        elif peer := scope.find_by_source(key.parent, *key.parent_ancestors):
            name = self._follow_table(key.name)
            self._result.links.append(
                replace(ours, name=name, child=self._request.target, parent=peer.placement.target)
            )
        else:
            self._result.notes.append(f"foreign key {key.name} ({key.parent} is not in this run)")


def _divide_key_bytes(widths: list[int]) -> int:
    """The most that one column of an index gets. `widths` ascend: the narrow ones get theirs in full."""
    left = _INDEX_BYTES
    for count, width in enumerate(widths):
        share = left // (len(widths) - count)
        if width > share:
            return min(share, _MAX_TEXT_BYTES)
        left -= width
    return _MAX_TEXT_BYTES
