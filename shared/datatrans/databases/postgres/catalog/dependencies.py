"""The objects that a source table's definition uses: types, collations, sequences, functions, extensions."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from datatrans.databases.postgres.catalog.relation import PartitionTree, read_sql
from datatrans.databases.postgres.session import Query, Session, qualify
from datatrans.model.names import TableName

_USES = """
SELECT json_agg(json_build_array(part, owner::bigint, number, catalog::regclass, oid::bigint))
FROM (SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_tree(to_regclass($1))) member(relation), LATERAL (
    SELECT CASE WHEN refclassid IN ('pg_type'::regclass, 'pg_collation'::regclass) THEN 'column' ELSE 'default' END,
           objid, objsubid, refclassid, refobjid
    FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = relation::oid AND deptype = 'n'
    UNION ALL
    SELECT 'default', adrelid, adnum, refclassid, refobjid FROM pg_attrdef f, LATERAL (SELECT * FROM pg_depend
        WHERE classid = 'pg_attrdef'::regclass AND objid = f.oid AND deptype = 'n' OFFSET 0) d WHERE adrelid = relation::oid
    UNION ALL
    SELECT 'constraint', k.oid, 0, refclassid, refobjid FROM pg_constraint k, LATERAL (SELECT * FROM pg_depend
        WHERE classid = 'pg_constraint'::regclass AND objid = k.oid AND deptype = 'n' OFFSET 0) d WHERE conrelid = relation::oid
    UNION ALL
    SELECT 'index', indexrelid, 0, refclassid, refobjid FROM pg_index, LATERAL (SELECT * FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND deptype = 'n' OFFSET 0) d WHERE indrelid = relation::oid
    UNION ALL
    SELECT CASE deptype WHEN 'i' THEN 'identity' ELSE 'serial' END, refobjid, refobjsubid, classid, objid
    FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = relation::oid AND refobjsubid > 0
      AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')
) used(part, owner, number, catalog, oid)
WHERE oid >= 16384 AND catalog <> 'pg_namespace'::regclass
  AND (catalog <> 'pg_class'::regclass OR (SELECT true FROM pg_sequence WHERE seqrelid = used.oid))
"""

Part = tuple[str, int, int]
"""Which piece of a definition: its kind, the OID of its table, constraint or index, and a column number."""


@dataclass(frozen=True)
class Dependency:
    catalog: str
    kind: str
    sql: str
    """The object's name as it stands in the source's definitions."""
    name: TableName | None = None
    extension: TableName | None = None
    definition: str | None = None
    """The SQL that follows its name in CREATE. It is None for what datatrans does not create, such as a function."""
    comment: str | None = None
    is_domain: bool = False
    dependencies: tuple["Dependency", ...] = ()
    checks: tuple[tuple[str, str, tuple["Dependency", ...]], ...] = ()
    made_of: "Dependency | None" = None


@dataclass(frozen=True)
class Dependencies:
    by_part: dict[Part, list[Dependency]] = field(default_factory=dict)

    def of(self, kind: str, oid: int, number: int = 0) -> list[Dependency]:
        return self.by_part.get((kind, oid, number), [])


def ask_dependencies(table: TableName) -> Query:
    return _USES, qualify(table)


def read_dependencies(session: Session, tree: PartitionTree) -> Dependencies:
    known: dict[tuple[str, int], Dependency] = {}

    def read_all(pairs: list[list[Any]]) -> tuple[Dependency, ...]:
        return tuple(read(catalog, oid) for catalog, oid in pairs)

    def read(catalog: str, oid: int) -> Dependency:
        if (catalog, oid) not in known:
            found = session.fetch_prepared(read_sql("dependency"), catalog, oid)
            is_plain = found["definition"] and not found["extension"]
            known[catalog, oid] = Dependency(
                catalog,
                found["kind"],
                found["sql"],
                found["name"] and TableName(*found["name"]),
                found["extension"] and TableName(*found["extension"]),
                found["definition"],
                found["comment"],
                found["is_domain"],
                read_all(found["needs"]) if is_plain else (),
                tuple((name, sql, read_all(pairs)) for name, sql, pairs in found["checks"] or () if is_plain),
                read("pg_type", found["made_of"]) if found["made_of"] else None,
            )
        return known[catalog, oid]

    by_part = defaultdict(list)
    for kind, owner, number, catalog, oid in session.fetch_prepared(*ask_dependencies(tree.root.name)) or ():
        by_part[kind, owner, number].append(read(catalog, oid))
    return Dependencies(by_part)
