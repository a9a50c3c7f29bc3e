"""The part of a target table that a `slice` means."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from datatrans.databases.postgres.catalog.relation import PartitionTree, Relation
from datatrans.databases.postgres.catalog.types import find_base
from datatrans.databases.postgres.client.quoting import literal
from datatrans.databases.postgres.client.session import SearchPath, Session
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import slices
from datatrans.databases.rules.reshaping import evaluating
from datatrans.model.names import TableName, quote


def restrict(session: Session, request: LoadRequest, tree: PartitionTree) -> PartitionTree:
    if not request.rules.slice:
        return tree
    session.use_role_search_path()
    tree = replace(tree, slice=request.rules.slice)
    with evaluating("slice", "target"), session.savepoint():
        session.count_rows(f"(SELECT FROM {tree.select_rows()} LIMIT 0) nothing")
    return tree


def find_partition(
    session: Session, request: LoadRequest, tree: PartitionTree, loaded: Collection[str]
) -> Relation | None:
    """The one partition that can hold the slice's rows, if writing to it is the same as writing to its table.

    A primary key holds the partition's, so no row elsewhere can collide with one of these.
    """
    root, names = tree.root, {name.upper() for name in loaded}
    if (
        not (tree.slice and tree.every_partition)
        or request.job.fire_triggers
        or (request.rules.primary_key and not root.primary_key)
    ):
        return None
    if any(column.name.upper() not in names for column in root.columns):
        return None
    plan = session.fetch_value(f"EXPLAIN (FORMAT JSON, VERBOSE, COSTS off) SELECT FROM {tree.select_rows()}")
    scanned = set(_list_scanned(plan[0]["Plan"]))
    found = [partition for partition in tree.members if partition.name in scanned]
    return found[0] if len(found) == 1 and found[0].kind == "r" and found[0].is_owned else None


def _list_scanned(node: dict[str, Any]) -> Iterator[TableName]:
    if "Relation Name" in node:
        yield TableName(node["Schema"], node["Relation Name"])
    for below in node.get("Plans", ()):
        yield from _list_scanned(below)


def narrow(tree: PartitionTree, partition: Relation) -> PartitionTree:
    """A migration may have changed the table's columns and keys since the partition was described."""
    return PartitionTree(
        replace(partition, columns=tree.root.columns, constraints=tree.root.constraints), slice=tree.slice
    )


def check_zones(request: LoadRequest, source: PartitionTree, table: OpenTable, target: Session) -> None:
    if request.rules.slice:
        users = SearchPath(is_roles=True)
        is_one_zone = isinstance(table, PostgresTable) and _is_same_zone(
            table.session.find_zone(users), target.find_zone(users)
        )
        zoned = (column.name for column in source.root.columns if "with time zone" in find_base(column).sql)
        slices.check_zones(request, zoned, is_one_zone)


def _is_same_zone(one: str, other: str) -> bool:
    return one.removeprefix("Etc/") == other.removeprefix("Etc/")


def check_no_other_source(session: Session, request: LoadRequest, tree: PartitionTree) -> None:
    def has_other(column: str, value: str) -> object:
        return session.fetch_value(
            f"SELECT to_json(true) FROM {tree.select_rows([f'{quote(column)} <> {literal(value)}'])} LIMIT 1"
        )

    slices.check_no_other_source(request, (column.name for column in tree.root.columns), has_other)
