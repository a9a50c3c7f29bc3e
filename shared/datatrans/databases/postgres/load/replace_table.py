"""REPLACE: what it refuses to drop with the old table, and what it gives the new one."""

from datatrans.databases.postgres.catalog.relation import Constraint, PartitionTree
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.ddl.builder import Definition
from datatrans.databases.postgres.ddl.partitions import map_partitions
from datatrans.databases.postgres.load.suspend import Suspension
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.model.definition import PartKind

_DEPENDENTS = """
SELECT json_agg(DISTINCT pg_describe_object(d.classid, d.objid, 0))
FROM pg_class c JOIN pg_depend d ON d.deptype = 'n' AND (d.refclassid, d.refobjid) IN (
    ('pg_class'::regclass, c.oid), ('pg_type'::regclass, c.reltype))
WHERE c.oid IN (SELECT value::oid FROM json_array_elements_text($1))
  AND d.classid NOT IN ('pg_constraint'::regclass, 'pg_attrdef'::regclass, 'pg_trigger'::regclass, 'pg_policy'::regclass)
  AND NOT (d.classid = 'pg_class'::regclass AND d.objid = c.oid)
"""


_ACCESS = """
SELECT json_agg(statement) FROM pg_class c, LATERAL (
    SELECT format('REVOKE ALL ON %s FROM %s', c.oid::regclass, grantee) FROM (
        SELECT DISTINCT CASE WHEN g.grantee = 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END
        FROM pg_default_acl, aclexplode(defaclacl) g WHERE defaclobjtype = 'r' AND g.grantee <> defaclrole) d(grantee)
    UNION ALL
    SELECT format('ALTER TABLE %s OWNER TO %s', c.oid::regclass, c.relowner::regrole)
    WHERE pg_get_userbyid(c.relowner) <> current_user
    UNION ALL
    SELECT format('GRANT %s%s ON %s TO %s%s', privilege_type, ' (' || quote_ident(attname) || ')', c.oid::regclass,
        CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM (SELECT NULL::name, coalesce(c.relacl, acldefault('r', c.relowner)) UNION ALL SELECT attname, attacl FROM pg_attribute
          WHERE attrelid = c.oid AND attname IN (SELECT json_array_elements_text($2))) a(attname, acl), aclexplode(acl)
) granted(statement)
WHERE c.oid IN (SELECT value::oid FROM json_array_elements_text($1))
"""


# The new table's sequences may get other names, so they are looked up when they are there.
_SEQUENCE_ACCESS = """
SELECT json_agg(format('DO %L', format(
    'DECLARE s text := pg_get_serial_sequence(%L, %L); BEGIN IF s IS NOT NULL THEN EXECUTE %L || s || %L; END IF; END',
    a.attrelid::regclass, a.attname, format('GRANT %s ON SEQUENCE ', privilege_type),
    concat(' TO ', CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
           CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END))))
FROM pg_attribute a JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = a.attrelid
  AND d.refobjsubid = a.attnum AND d.classid = 'pg_class'::regclass
JOIN pg_class s ON s.oid = d.objid AND s.relkind = 'S', aclexplode(s.relacl)
WHERE a.attrelid = $1::oid AND a.attname IN (SELECT json_array_elements_text($2))
"""


def plan_replace(
    session: Session, request: LoadRequest, source: PartitionTree, old: PartitionTree, made: Definition
) -> Suspension:
    """Drop the table, and give the new one the same owner and grants."""
    tables = (old.root, *old.every_partition)
    oids, columns = [table.oid for table in tables], [column.name for column in made.columns]
    names = map_partitions(request, source)
    kept_names = {request.target, *(names[member.name] for member in source.members)}
    # A source that is partitioned alike has rolled the others off. Those that the job leaves out are not ours to drop.
    is_rolled = source.root.partition_key == old.root.partition_key
    left_out = {partition.name for partition in old.left_out}
    lost = list(session.fetch_prepared(_DEPENDENTS, oids) or ())
    for table in tables:
        lost += table.list_dependents()
        if table.name in left_out or not (table.name in kept_names or is_rolled):
            lost.append(f"partition {table.name}")
    checks.check_replaceable(lost, request, _list_unmatched(source, old, made))
    return Suspension(
        [f"DROP TABLE {old.root.sql}"],
        [
            *(session.fetch_prepared(_ACCESS, oids, columns) or ()),
            *(session.fetch_prepared(_SEQUENCE_ACCESS, oids[0], columns) or ()),
        ],
    )


def _list_unmatched(
    source: PartitionTree, old: PartitionTree, made: Definition
) -> list[tuple[PartKind, str]]:
    """What the old table has, and the source has under neither that name nor that definition."""
    _, columns = checks.pair_columns(made.columns, old.root.columns)
    unmatched = [(PartKind.COLUMN, column.name) for column in columns]
    indexes = {
        *made.index_names,
        *(text for table in source.members for index in table.indexes for text in (index.name, index.method)),
    }
    constraints = {text for constraint in source.root.constraints for text in _identify(constraint)}
    for table in old.members:
        unmatched += (
            (PartKind.INDEX, index.name)
            for index in table.indexes
            if not {index.name, index.method} & indexes
        )
    own = (
        constraint
        for constraint in old.root.constraints
        if constraint.kind in "cf" and not constraint.is_inherited
    )
    return unmatched + [
        (PartKind.CONSTRAINT, constraint.name)
        for constraint in own
        if not _identify(constraint) & constraints
    ]


def _identify(constraint: Constraint) -> set[str]:
    """A foreign key's other table may have another name on the target."""
    return {constraint.name, constraint.definition.replace(f"REFERENCES {constraint.other_sql}", "")}
