-- The sequences that the columns of the table $1 own or draw from, by way of any table of its partition tree.
WITH below(oid) AS (SELECT to_regclass($1)::oid UNION SELECT relid::oid FROM pg_partition_tree(to_regclass($1))),
used(name, oid) AS (
    SELECT DISTINCT (SELECT attname FROM pg_attribute WHERE attrelid = member.oid AND attnum = found.number), found.oid
    FROM (TABLE below UNION SELECT relid::oid FROM pg_partition_ancestors(to_regclass($1))) member(oid), LATERAL (
        SELECT refobjsubid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = member.oid
          AND refobjsubid > 0 AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')
        UNION ALL
        SELECT adnum, d.refobjid FROM pg_attrdef f, LATERAL (SELECT refobjid FROM pg_depend
            WHERE classid = 'pg_attrdef'::regclass AND objid = f.oid AND refclassid = 'pg_class'::regclass OFFSET 0) d
        WHERE adrelid = member.oid
        UNION ALL
        -- A domain's default.
        SELECT attnum, d.refobjid FROM pg_attribute, LATERAL (SELECT refobjid FROM pg_depend
            WHERE classid = 'pg_type'::regclass AND objid = atttypid AND refclassid = 'pg_class'::regclass OFFSET 0) d
        WHERE attrelid = member.oid AND attnum > 0 AND atttypid >= 16384 AND NOT atthasdef
    ) found(number, oid)
    WHERE (SELECT true FROM pg_sequence WHERE seqrelid = found.oid)
)
SELECT json_agg(json_build_array(
    a.attname, json_build_array((SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname),
    s.seqincrement > 0, s.seqmin, s.seqmax, is_readable, has_sequence_privilege(c.oid, 'UPDATE'),
    pg_has_role(c.relowner, 'USAGE') AND NOT (SELECT relispartition FROM pg_class WHERE oid = a.attrelid) AND NOT EXISTS (
        SELECT FROM pg_depend u WHERE u.refclassid = 'pg_class'::regclass AND u.refobjid = c.oid AND u.deptype = 'n'
          AND (u.classid <> 'pg_attrdef'::regclass OR (SELECT adrelid FROM pg_attrdef WHERE oid = u.objid) NOT IN (TABLE below))),
    (SELECT coalesce(nullif(typbasetype, 0), oid) FROM pg_type WHERE oid = a.atttypid) IN (20, 21, 23, 1700)
        AND has_column_privilege(a.attrelid, a.attnum, 'SELECT'),
    CASE WHEN is_readable THEN pg_sequence_last_value(c.oid) END
) ORDER BY a.attnum, c.relname)
FROM used,
LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = used.oid OFFSET 0) s,
LATERAL (SELECT * FROM pg_class WHERE oid = used.oid OFFSET 0) c,
LATERAL (SELECT * FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = used.name OFFSET 0) a,
-- A standby has no data of an unlogged sequence.
LATERAL (SELECT has_sequence_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE')
         AND NOT (c.relpersistence = 'u' AND pg_is_in_recovery())) r(is_readable)
