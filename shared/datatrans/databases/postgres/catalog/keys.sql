-- The foreign keys from and to the table $1 and its partitions. HANDLE(oid) stands for a table's handle.
-- pg_partition_tree would wait for locks, so the partitions are found through pg_inherits.
WITH RECURSIVE member(oid) AS (
    SELECT to_regclass($1)::oid
    UNION ALL
    SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid
    WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid)
), touching(oid, parent, outgoing, incoming) AS (
    SELECT k.oid, k.conparentid, k.conrelid = member.oid, k.confrelid = member.oid
    FROM member,
         LATERAL (SELECT DISTINCT objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass
                  AND refobjid = member.oid AND classid = 'pg_constraint'::regclass) d,
         LATERAL (SELECT * FROM pg_constraint WHERE oid = d.objid AND contype = 'f' OFFSET 0) k
    UNION
    SELECT k.oid, k.conparentid, outgoing, incoming
    FROM touching, LATERAL (SELECT * FROM pg_constraint WHERE oid = touching.parent OFFSET 0) k
)
SELECT json_agg(json_build_array(
    k.oid::bigint, HANDLE(k.conrelid), HANDLE(k.confrelid),
    k.conname, pg_get_constraintdef(k.oid),
    (SELECT description FROM pg_description WHERE objoid = k.oid AND classoid = 'pg_constraint'::regclass AND objsubid = 0),
    k.convalidated, outgoing, incoming,
    has_any_column_privilege(k.confrelid, 'REFERENCES'),
    k.confdeltype <> 'a', k.confupdtype <> 'a', pairs.columns, pairs.parent_columns,
    (SELECT greatest(relpages, 0) * (NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = ANY (k.conkey)))::int
     FROM pg_class c WHERE c.oid = k.conrelid),
    k.confmatchtype = 'f',
    CASE WHEN pairs.is_comparable AND NOT row_security_active(k.conrelid) AND NOT row_security_active(k.confrelid)
         THEN pairs.condition END
) ORDER BY k.conrelid, k.conname)
FROM (SELECT oid, bool_or(outgoing) AS outgoing, bool_or(incoming) AS incoming FROM touching
      WHERE parent = 0 GROUP BY oid) top,
LATERAL (SELECT * FROM pg_constraint WHERE oid = top.oid OFFSET 0) k,
LATERAL (
    SELECT array_agg(c.attname ORDER BY place) AS columns, array_agg(p.attname ORDER BY place) AS parent_columns,
        -- The key of a period is no equality.
        bool_and(has_column_privilege(c.attrelid, c.attnum, 'SELECT') AND has_column_privilege(p.attrelid, p.attnum, 'SELECT')
                 AND o.oprcanmerge) AS is_comparable,
        string_agg(format('p.%I::%s OPERATOR(%s.%s) c.%I::%s%s', p.attname, format_type(o.oprleft, -1),
            o.oprnamespace::regnamespace, o.oprname, c.attname, format_type(o.oprright, -1),
            CASE WHEN p.attcollation NOT IN (0, c.attcollation) THEN ' COLLATE ' || p.attcollation::regcollation END),
            ' AND ') AS condition
    FROM unnest(k.conkey, k.confkey, k.conpfeqop) WITH ORDINALITY u(child, parent, operator, place),
         LATERAL (SELECT * FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = u.child OFFSET 0) c,
         LATERAL (SELECT * FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = u.parent OFFSET 0) p,
         LATERAL (SELECT * FROM pg_operator WHERE oid = u.operator OFFSET 0) o
) pairs
