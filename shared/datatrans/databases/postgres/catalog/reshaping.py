"""A source table as `source_query`, `add_columns` and `primary_key` define it."""

import zlib
from dataclasses import replace

from datatrans.databases.postgres.catalog.hiding import leave_out, list_names, map_tables
from datatrans.databases.postgres.catalog.relation import (
    FIRST_ADDED,
    Column,
    Constraint,
    Index,
    PartitionTree,
    Relation,
    read_sql,
)
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.requests import ReadRequest
from datatrans.databases.rules import reshaping
from datatrans.errors import describe_omission
from datatrans.model.names import quote

_TYPES = f"""
SELECT json_agg(json_build_array(format_type(atttypid, atttypmod),
    CASE WHEN atttypid >= 10000 THEN ({read_sql("base_type").replace("$1", "a.atttypid")}) END) ORDER BY place)
FROM (SELECT (type ->> 1)::oid, (type ->> 2)::int, place FROM json_array_elements($1) WITH ORDINALITY t(type, place)) a(atttypid, atttypmod, place)
"""


def _describe_columns(session: Session, query: str, parameter: str) -> list[Column]:
    session.use_role_search_path()
    with reshaping.evaluating(parameter, "source"), session.savepoint():
        result = session.describe_result(query)
    types = zip(result, session.fetch_prepared(_TYPES, result) or (), strict=True)
    return [
        Column(at, name, sql, oid, base=base) for at, ((name, oid, _), (sql, base)) in enumerate(types, 1)
    ]


def describe_query(session: Session, request: ReadRequest) -> PartitionTree:
    """It is taken for a view that has no OID."""
    assert request.query is not None
    columns = _describe_columns(session, request.query, "source_query")
    reshaping.check_result_names([column.name for column in columns])
    return PartitionTree(Relation(0, request.table, "v", tuple(columns)), masking=f"{request.query}\n")


def add_columns(session: Session, tree: PartitionTree, request: ReadRequest) -> PartitionTree:
    """The result holds the request's conditions. No expression, and no later condition, can see what the job hides."""
    names = [column.name for column in tree.root.columns]
    added = reshaping.name_added(request, names, str.lower)
    visible = ", ".join([*map(quote, names), *(["tableoid", "ctid"] if tree.has_ctid else ())])
    rows = f"(SELECT {visible} FROM {tree.select_rows(request.conditions)}) {quote(request.table.name)}"
    values = [f"{sql} AS {quote(name)}" for name, sql in added.items()]
    columns = (
        _describe_columns(session, f"SELECT {', '.join(values)} FROM {rows}", "add_columns") if added else []
    )
    # A column's number tells whether it has been renamed, so it must not depend on the others.
    numbered = [
        replace(column, number=FIRST_ADDED + zlib.crc32(column.name.encode()) // 4) for column in columns
    ]
    tests = (
        (name, f"SELECT to_json(true) FROM {rows} WHERE {sql}::text IS DISTINCT FROM {sql}::text LIMIT 1")
        for name, sql in added.items()
    )
    return replace(
        map_tables(tree, lambda table: replace(table, columns=(*table.columns, *numbered))),
        masking=f"SELECT {', '.join(['*', *values])} FROM {rows}",
        mask_tests=(*tree.mask_tests, *tests),
    )


def declare_key(
    session: Session, tree: PartitionTree, request: ReadRequest
) -> tuple[PartitionTree, list[str]]:
    """Also returns what is left out for it. A key that the source does not enforce has no OID."""
    root = tree.root
    dangling = {
        key.oid: key.name
        for table in tree.members
        for key in table.constraints
        if key.kind == "f" and reshaping.is_rekeyed(request, key.other, key.other_columns or ())
    }
    notes = [
        describe_omission(f"foreign key {name}", reshaping.REKEYED) for name in sorted(set(dangling.values()))
    ]
    declared = request.find_key(list_names(session, root))
    names = reshaping.name_key(declared, [column.name for column in root.columns]) if declared else ()
    if not names or names == tuple(column.name for column in root.primary_key):
        return map_tables(tree, lambda table: leave_out(table, (), dangling)), notes
    old = (key.oid for table in (root, *tree.every_partition) for key in table.constraints if key.kind == "p")
    gone = {*dangling, *old}
    tree = map_tables(tree, lambda table: leave_out(table, (), gone))
    return replace(tree, root=with_primary_key(tree.root, names)), notes


def with_primary_key(table: Relation, names: tuple[str, ...]) -> Relation:
    numbers = tuple(column.number for name in names for column in table.columns if column.name == name)
    name = f"{table.name.name.encode()[:58].decode(errors='ignore')}_pkey"
    key = Constraint(0, name, "p", f"PRIMARY KEY ({', '.join(map(quote, names))})", columns=numbers)
    return replace(
        table,
        columns=tuple(
            replace(column, not_null=True) if column.name in names else column for column in table.columns
        ),
        constraints=(*(other for other in table.constraints if other.kind != "p"), key),
        indexes=(*table.indexes, Index(0, name, True, "")),
    )
