"""Another engine's table as PostgreSQL would define it."""

from collections.abc import Callable, Iterable

from datatrans.databases.portable import table as portable
from datatrans.databases.portable.column_mapping import check_readable
from datatrans.databases.postgres.catalog.relation import Column, Constraint, Index, PartitionTree, Relation
from datatrans.databases.postgres.portable.types import choose_type
from datatrans.databases.postgres.session import qualify
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import quote

_INTEGERS = ("smallint", "integer", "bigint")
_MAX_KEY_CHAIN = 8


def build_tree(request: LoadRequest, source: OpenTable, table: portable.Table) -> PartitionTree:
    translate = request.scope.naming.translate
    numbers = {column.name: number for number, column in enumerate(table.columns, 1)}
    columns = [
        Column(
            numbers[c.name], translate(c.name), _choose_type(request, source, table, c), not_null=c.not_null
        )
        for c in table.columns
    ]
    constraints, indexes = [], []
    for key in table.keys:
        words = f"{'PRIMARY KEY' if key.is_primary else 'UNIQUE'} ({_list(key.columns, translate)}) {key.deferral}"
        covered = tuple(numbers[name] for name in key.columns)
        kind = "p" if key.is_primary else "u"
        constraints.append(Constraint(0, translate(key.name), kind, words.strip(), columns=covered))
        indexes.append(Index(0, translate(key.name), True, ""))
    for index in table.indexes:
        parts = (
            quote(translate(name)) + (" DESC" if name in index.descending else "") for name in index.columns
        )
        indexes.append(Index(0, translate(index.name), index.is_unique, f"USING btree ({', '.join(parts)})"))
    constraints += (_define_foreign_key(key, translate) for key in table.foreign_keys)
    return PartitionTree(
        Relation(
            0,
            table.name,
            "r",
            tuple(columns),
            tuple(constraints),
            tuple(indexes),
            size=request.run_table.size,
            attachments=table.describe_losses(),
        )
    )


def _choose_type(
    request: LoadRequest, source: OpenTable, table: portable.Table, column: portable.Column, depth: int = 0
) -> str:
    """A numeric column cannot refer to an integer one, so it takes its parent's type."""
    check_readable(column)
    own = choose_type(column.type)
    if not own.startswith("numeric") or depth > _MAX_KEY_CHAIN:
        return own
    for key in table.foreign_keys:
        if column.name in key.columns and request.scope.find_by_source(key.parent):
            parent = table if key.parent == table.name else source.describe_other(key.parent)
            name = key.parent_columns[key.columns.index(column.name)]
            referred = next(other for other in parent.columns if other.name == name)
            if (theirs := _choose_type(request, source, parent, referred, depth + 1)) in _INTEGERS:
                return theirs
    return own


def _define_foreign_key(key: portable.ForeignKey, translate: Callable[[str], str]) -> Constraint:
    parent = qualify(key.parent)
    definition = key.define(lambda name: quote(translate(name)), parent, "NOT VALID")
    return Constraint(
        0, translate(key.name), "f", definition, key.is_valid, other=(key.parent,), other_sql=parent
    )


def _list(names: Iterable[str], translate: Callable[[str], str]) -> str:
    return ", ".join(quote(translate(name)) for name in names)
