"""A table as the parts that the three-way comparison takes, in Oracle's terms."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from datatrans.databases.follow.drift import name_parts
from datatrans.databases.follow.migration import Migration
from datatrans.databases.follow.three_way import ThreeWay
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.tables import complete
from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.ddl.columns import adapt_column
from datatrans.databases.oracle.ddl.tables import to_own_terms
from datatrans.databases.oracle.session import qualify, quote_name, quote_names
from datatrans.databases.portable.table import Column, ForeignKey, Kind, Table
from datatrans.databases.requests import LoadRequest
from datatrans.model.definition import Definition, Part, PartKind
from datatrans.model.names import TableName
from datatrans.scope.naming import follow_rename

_QUOTED_OR_WORD = re.compile(r"""('(?:[^']|'')*'|"[^"]*")|[^\W\d]\w*""")


def compare_definitions(
    load: Load, target: OracleDefinition, applied: Collection[Migration] = ()
) -> ThreeWay:
    def define_target() -> Definition:
        table = complete(load.session, target)
        columns = [replace(column, number=at) for at, column in enumerate(table.columns, 1)]
        return Definition(tuple(_list_parts(table, columns, str, lambda key: key.parent)))

    return ThreeWay(
        load.request, define_source(load), [column.name for column in target.columns], define_target, applied
    )


def define_source(load: Load) -> Definition:
    source, naming = to_own_terms(load.source), load.request.scope.naming
    readable = (column for column in source.columns if column.type.kind is not Kind.UNREADABLE)
    columns = [replace(adapt_column(load, column)[0], number=column.number) for column in readable]
    parts = _list_parts(
        source, columns, naming.translate, lambda key: naming.map_table(key.parent, key.parent_ancestors)
    )
    return Definition(tuple(parts), source.identity, source.keeps_numbers)


def _list_parts(
    table: OracleDefinition, columns: Sequence[Column], translate: Callable[[str], str], find_parent: Callable[[ForeignKey], TableName]
) -> Iterator[Part]:  # fmt: skip
    for column in columns:
        yield Part(PartKind.COLUMN, column.name, column.type.sql, column.number)
        if (detail := table.details.get(column.name)) and detail.expression:
            yield Part(
                PartKind.EXPRESSION if column.is_generated else PartKind.DEFAULT,
                column.name,
                _fold(detail.expression),
            )
        if column.not_null and column.name not in map(translate, table.primary_key):
            yield Part(PartKind.NOT_NULL, column.name, "NOT NULL")
        if column.comment:
            yield Part(PartKind.COMMENT, column.name, column.comment)
    if table.comment:
        yield Part(PartKind.COMMENT, "", table.comment)
    for key in (own.key for own in table.all_keys):
        head = "PRIMARY KEY" if key.is_primary else "UNIQUE"
        yield Part(
            PartKind.CONSTRAINT,
            translate(key.name),
            f"{head} ({quote_names(map(translate, key.columns))}) {key.deferral}".strip(),
        )
    for foreign in table.all_foreign_keys:
        clause = foreign.define(lambda name: quote_name(translate(name)), qualify(find_parent(foreign)), "")
        yield Part(PartKind.CONSTRAINT, translate(foreign.name), clause)
    for check in table.checks:
        yield Part(
            PartKind.CONSTRAINT, check.name or check.label, f"CHECK ({_fold(check.condition.strip())})"
        )
    keyed = {own.key.columns for own in table.all_keys}
    for each in table.all_indexes:
        if (index := each.index).descending or index.columns not in keyed:
            names = (
                (_fold(name) if name in each.expressions else quote_name(translate(name)))
                + (" DESC" if name in index.descending else "")
                for name in index.columns
            )
            yield Part(
                PartKind.INDEX,
                translate(index.name),
                f"{'UNIQUE ' if index.is_unique else ''}({', '.join(names)})",
            )


def _fold(sql: str) -> str:
    """Oracle keeps an expression as it was typed, until it renames one of its columns."""
    return _QUOTED_OR_WORD.sub(lambda token: token[1] or token[0].upper(), sql)


def list_names(request: LoadRequest, source: Table) -> list[str]:
    """For the table's history. An index goes by its columns there."""
    translate, own = request.scope.naming.translate, to_own_terms(source)
    indexed = (
        ",".join(map(translate, each.columns)) for group in (source.indexes, source.keys) for each in group
    )
    table = translate(source.name.name)
    keys = (follow_rename(translate(key.name), table, request.target.name) for key in own.all_foreign_keys)
    constraints = (*(check.name for check in own.checks if check.name), *keys)
    return [*name_parts(source.columns, constraints, translate), *map(PartKind.INDEX.named, indexed)]
