"""A PostgreSQL table as the parts that the three-way comparison takes."""

from collections.abc import Collection, Iterator

from datatrans.databases.follow.drift import name_parts
from datatrans.databases.follow.migration import Migration
from datatrans.databases.follow.three_way import ThreeWay
from datatrans.databases.postgres.catalog.relation import Column, Constraint, Relation
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID, BaseType, find_base
from datatrans.databases.postgres.copy.reader import TableReader
from datatrans.databases.postgres.ddl.constraints import refer_to
from datatrans.databases.requests import LoadRequest
from datatrans.model.definition import Definition, Part, PartKind
from datatrans.model.names import split_outside_quotes


def compare_definitions(
    request: LoadRequest, reader: TableReader, target: Relation, applied: Collection[Migration] = ()
) -> ThreeWay:
    source, names = define_source(request, reader), [column.name for column in target.columns]
    return ThreeWay(request, source, names, lambda: Definition(tuple(_list_parts(target))), applied)


def define_source(request: LoadRequest, reader: TableReader) -> Definition:
    return Definition(tuple(_list_parts(reader.tree.root, request)), reader.identity, reader.keeps_numbers)


def _list_parts(table: Relation, request: LoadRequest | None = None) -> Iterator[Part]:
    """The source's come with the request, which maps the names of their parents."""
    for column in table.columns:
        yield from _list_column(column)
    if table.comment:
        yield Part(PartKind.COMMENT, "", table.comment)
    for key in table.constraints:
        if key.kind in "cfpux" and not key.is_inherited:
            yield Part(PartKind.CONSTRAINT, key.name, _define(key, request).removesuffix(" NOT VALID"))
    for index in table.indexes:
        if index.is_valid and not table.find_constraint(index):
            yield Part(
                PartKind.INDEX, index.name, f"UNIQUE {index.method}" if index.is_unique else index.method
            )
    bases = (find_base(column) for column in table.columns if column.type_oid >= FIRST_USER_OID)
    for base in {base.element: base for base in bases if base.kind == "e"}.values():
        labels = zip(base.members, base.label_oids, strict=True)
        yield from (Part(PartKind.LABEL, label, base.element, oid) for label, oid in labels)


def _list_column(column: Column) -> Iterator[Part]:
    name = column.name
    yield Part(PartKind.COLUMN, name, define_type(column), column.number)
    if column.default is not None:
        yield Part(PartKind.EXPRESSION if column.generated else PartKind.DEFAULT, name, column.default)
    if column.not_null:
        yield Part(PartKind.NOT_NULL, name, "NOT NULL")
    if column.identity:
        yield Part(PartKind.IDENTITY, name, "ALWAYS" if column.identity == "a" else "BY DEFAULT")
    if column.comment:
        yield Part(PartKind.COMMENT, name, column.comment)


def define_type(column: Column) -> str:
    return f"{column.type} COLLATE {column.collation}" if column.collation else column.type


def _define(key: Constraint, request: LoadRequest | None) -> str:
    if key.kind == "f" and request:
        return refer_to(key, request.scope.naming.map_table(key.other[0], key.other[1:]))
    return key.definition


def list_names(source: Relation) -> list[str]:
    """For the table's history."""
    of_domains = (
        name for c in source.columns if c.type_oid >= FIRST_USER_OID for name in find_base(c).checks
    )
    constraints = (
        *(constraint.name for constraint in source.constraints),
        *map(name_domain_check, of_domains),
    )
    bases = (find_base(column) for column in source.columns if column.type_oid >= FIRST_USER_OID)
    attributes = (PartKind.LABEL.named(name) for base in bases for name in list_attributes(base))
    return [*name_parts(source.columns, constraints), *attributes]


def list_attributes(type_: BaseType) -> list[str]:
    """The names of a composite type's attributes, as SQL."""
    return [split_outside_quotes(member, " ", 1)[0] for member in type_.members if type_.kind == "c"]


def name_domain_check(name: str) -> str:
    return f"{name} of a domain"
