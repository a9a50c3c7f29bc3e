"""A source table as a job with `exclude_columns` or `remap_data` may see it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from datatrans.databases.postgres.catalog.relation import Column, PartitionTree, Relation, to_names
from datatrans.databases.postgres.catalog.types import find_base
from datatrans.databases.postgres.session import Session
from datatrans.databases.requests import ReadRequest
from datatrans.errors import DatatransError
from datatrans.model.names import quote

_INHERITED = """
WITH RECURSIVE above(oid) AS (SELECT $1::oid UNION SELECT inhparent FROM above JOIN pg_inherits ON inhrelid = above.oid)
SELECT json_agg(json_build_array(nspname, relname)) FROM above JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
"""
# What uses the columns $2 of the tables $1: constraints and indexes by OID, generated columns by name, partition keys.
_USERS = """
WITH hidden AS (SELECT attrelid, attnum FROM pg_attribute WHERE attname IN (SELECT json_array_elements_text($2))
                AND attrelid = ANY (ARRAY(SELECT value::oid FROM json_array_elements_text($1))))
SELECT json_agg(used) FROM hidden, LATERAL (
    SELECT CASE WHEN g.attname IS NULL THEN json_build_array('object', d.objid::bigint) ELSE json_build_array('column', g.attname) END
    FROM pg_depend d
    LEFT JOIN pg_attrdef f ON d.classid = 'pg_attrdef'::regclass AND f.oid = d.objid
    LEFT JOIN pg_attribute g ON g.attrelid = hidden.attrelid AND g.attgenerated <> '' AND g.attnum <> hidden.attnum
         AND (g.attnum = f.adnum OR d.classid = 'pg_class'::regclass AND (d.objid, d.objsubid) = (g.attrelid, g.attnum))
    WHERE d.refclassid = 'pg_class'::regclass AND (d.refobjid, d.refobjsubid) = (hidden.attrelid, hidden.attnum)
    UNION ALL
    SELECT json_build_array('key', true) FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'i'
      AND (objid, objsubid, refobjid) = (hidden.attrelid, hidden.attnum, hidden.attrelid)
) u(used)
"""
# A cast to a type with a length would cut a mask's value short, and these have a length of one unless they are given another.
_UNBOUNDED = {"character": "bpchar", "bit": "bit varying"}


def hide_columns(
    session: Session, tree: PartitionTree, request: ReadRequest
) -> tuple[PartitionTree, list[str], bool]:
    """Also returns what is left out with them, and whether any is hidden. A generated column would give away what it is computed from."""
    root, notes = tree.root, list[str]()
    above = to_names(session.fetch_prepared(_INHERITED, root.oid)) if root.parents else (root.name,)
    hidden = request.column_rules.apply(above, [column.name for column in root.columns])
    if hidden.excluded:
        derived = (
            _find_users(session, tree, hidden.excluded)["column"] - hidden.excluded - hidden.masks.keys()
        )
        users = _find_users(session, tree, gone := hidden.excluded | derived)
        if users["key"]:
            raise DatatransError(
                "exclude_columns names a column that the table is partitioned by. Mask it with remap_data instead."
            )
        notes += (f"generated column {quote(name)}" for name in sorted(derived))
        notes += (
            f"constraint {constraint.name}"
            for constraint in root.constraints
            if constraint.oid in users["object"] and constraint.kind != "n"
        )
        notes += (f"index {index.name}" for index in root.indexes if index.oid in users["object"])
        tree = _map_tables(tree, lambda table: _leave_out(table, gone, users["object"]))
    excludes = request.column_rules.excludes
    if dangling := {
        key.oid: key.name
        for table in tree.members
        for key in table.constraints
        if any(excludes(key.other, name) for name in key.other_columns or ())
    }:
        notes += (f"foreign key {name}" for name in sorted(set(dangling.values())))
        tree = _map_tables(tree, lambda table: _leave_out(table, (), dangling))
    if hidden.masks:
        tree = _mask(session, tree, hidden.masks, request.conditions)
    return tree, [f"{note} (it depends on an excluded column)" for note in notes], bool(hidden)


def _find_users(session: Session, tree: PartitionTree, columns: Collection[str]) -> dict[str, set[Any]]:
    users = defaultdict(set)
    for kind, user in (
        session.fetch_prepared(
            _USERS, [table.oid for table in (tree.root, *tree.every_partition)], [*columns]
        )
        or ()
    ):
        users[kind].add(user)
    return users


def _map_tables(tree: PartitionTree, change: Callable[[Relation], Relation]) -> PartitionTree:
    return replace(tree, root=change(tree.root), every_partition=tuple(map(change, tree.every_partition)))


def _leave_out(table: Relation, columns: Collection[str], oids: Collection[int]) -> Relation:
    """A key and its index go together."""
    pairs = [(index, table.find_constraint(index)) for index in table.indexes]
    gone = {
        *oids,
        *(
            part.oid
            for index, key in pairs
            if key and (key.oid in oids or index.oid in oids)
            for part in (index, key)
        ),
    }
    return replace(
        table,
        columns=tuple(column for column in table.columns if column.name not in columns),
        constraints=tuple(constraint for constraint in table.constraints if constraint.oid not in gone),
        indexes=tuple(index for index in table.indexes if index.oid not in gone),
    )


def _mask(
    session: Session, tree: PartitionTree, masks: dict[str, str], conditions: Sequence[str]
) -> PartitionTree:
    root, derived = tree.root, _find_users(session, tree, masks)["column"] - masks.keys()
    places = ["tableoid", "ctid"] if tree.has_places else []
    stored = [
        f"CAST(({masks[column.name]}\n) AS {find_mask_type(session, column)}) AS {quote(column.name)}"
        if column.name in masks
        else quote(column.name)
        for column in root.columns
        if column.name not in derived
    ]
    masking = f"SELECT {', '.join([*stored, *places])} FROM {tree.select_rows(conditions)}"
    if computed := [
        f"({column.default})::{column.type} AS {quote(column.name)}"
        for column in root.columns
        if column.name in derived
    ]:
        masking = f"SELECT *, {', '.join(computed)} FROM ({masking}) stored"

    def store_masks(table: Relation) -> Relation:
        columns = (
            replace(c, generated="", default=None) if c.generated and c.name in masks else c
            for c in table.columns
        )
        return replace(table, columns=tuple(columns))

    return replace(_map_tables(tree, store_masks), masked=frozenset(masks), masking=masking)


def find_mask_type(session: Session, column: Column) -> str:
    base = find_base(session, column)
    family = _UNBOUNDED.get(base.family, base.family) if base.is_builtin else base.element
    return f"{family}[]" if base.is_array else family
