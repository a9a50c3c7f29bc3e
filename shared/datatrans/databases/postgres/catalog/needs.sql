-- The pairs of tables of which the first needs the second: for its row type, or since a function that it calls reads it.
-- A function's body is only text, so any word in it that is the name of a table or a function counts.
WITH RECURSIVE reach(root, catalog, oid) AS (
    SELECT owner, refclassid, refobjid FROM pg_depend, LATERAL (SELECT CASE classid
        WHEN 'pg_class'::regclass THEN coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid)
        WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = objid)
        WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = objid) END) o(owner)
    WHERE refclassid IN ('pg_type'::regclass, 'pg_proc'::regclass) AND refobjid >= 16384 AND deptype IN ('n', 'a')
      AND (SELECT relkind FROM pg_class WHERE oid = owner) IN ('r', 'p')
    UNION
    SELECT root, next.catalog, next.oid FROM reach, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend WHERE classid = reach.catalog AND objid = reach.oid
          AND refclassid IN ('pg_type'::regclass, 'pg_proc'::regclass, 'pg_class'::regclass)
        UNION ALL SELECT 'pg_class'::regclass, typrelid FROM pg_type WHERE tableoid = reach.catalog AND oid = reach.oid
        UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE reach.catalog = 'pg_type'::regclass AND contypid = reach.oid
        UNION ALL SELECT tableoid, oid FROM pg_rewrite WHERE reach.catalog = 'pg_class'::regclass AND ev_class = reach.oid
        UNION ALL SELECT named.* FROM pg_proc p,
            LATERAL (SELECT DISTINCT coalesce(replace(found[1], '""', '"'), lower(found[2]))::name COLLATE "C"
                     FROM regexp_matches(prosrc, '"((?:[^"]|"")+)"|(\w+)', 'g') found) w(word),
            LATERAL (SELECT tableoid, oid FROM pg_class WHERE relname = word
                     UNION ALL SELECT tableoid, oid FROM pg_proc WHERE proname = word OFFSET 0) named
        WHERE p.tableoid = reach.catalog AND p.oid = reach.oid AND prolang > 13
    ) next(catalog, oid) WHERE next.oid >= 16384
)
SELECT DISTINCT ARRAY[coalesce(pg_partition_root(root)::oid, root), coalesce(pg_partition_root(oid)::oid, oid)]
FROM reach WHERE catalog = 'pg_class'::regclass AND oid <> root
