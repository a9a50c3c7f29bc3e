-- The table $1 and its partitions, each after its parent. Objects below OID 16384 come with the server.
SELECT json_agg(json_build_object(
  'oid', c.oid::bigint,
  'name', json_build_array(n.nspname, c.relname),
  'kind', c.relkind,
  'size', CASE WHEN c.relkind IN ('r', 'm') THEN pg_relation_size(c.oid) ELSE 0 END,
  'unlogged', c.relpersistence = 'u',
  'options', CASE WHEN c.relkind = 'r' THEN c.reloptions || ARRAY(
     SELECT 'toast.' || unnest(reloptions) FROM pg_class WHERE oid = c.reltoastrelid) END,
  'comment', described.comments -> '0',
  'partition_key', CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END,
  'bound', CASE WHEN c.relispartition THEN pg_get_expr(c.relpartbound, c.oid) END,
  'parents', (SELECT json_agg(json_build_array(pn.nspname, p.relname) ORDER BY i.inhseqno)
              FROM pg_inherits i JOIN pg_class p ON p.oid = i.inhparent
              JOIN pg_namespace pn ON pn.oid = p.relnamespace WHERE i.inhrelid = c.oid),
  'children', CASE WHEN c.relkind = 'r' AND c.relhassubclass THEN (
     SELECT json_agg(json_build_array(hn.nspname, h.relname)) FROM pg_inherits i JOIN pg_class h ON h.oid = i.inhrelid
     JOIN pg_namespace hn ON hn.oid = h.relnamespace WHERE i.inhparent = c.oid) END,
  'replica_identity', c.relreplident,
  'is_owned', pg_has_role(c.relowner, 'USAGE'),
  'is_readable', has_table_privilege(c.oid, 'SELECT'),
  'has_rules', c.relkind IN ('r', 'p') AND c.relhasrules AND EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid),
  'has_row_security', c.relrowsecurity OR c.relforcerowsecurity,
  'traits', array_remove(ARRAY[
     CASE WHEN c.relacl IS NOT NULL OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attacl IS NOT NULL)
          THEN 'the grants' END,
     CASE WHEN c.reltablespace <> 0 THEN 'the tablespace' END,
     CASE WHEN c.relam > 2 THEN 'the access method' END,
     CASE WHEN c.reloftype <> 0 THEN 'the type of the typed table' END], NULL),
  'attachments', ARRAY(SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
     WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND deptype = 'a'
       AND classid IN ('pg_policy'::regclass, 'pg_statistic_ext'::regclass, 'pg_publication_rel'::regclass) GROUP BY 1),
  'triggers', CASE WHEN c.relhastriggers THEN (
     SELECT json_agg(json_build_array(tgname, tgenabled, tgtype) ORDER BY tgname)
     FROM pg_trigger WHERE tgrelid = c.oid AND tgfoid::regproc::text !~ '^"RI_FKey_|^unique_key_recheck$') END,
  -- Each in the order of the fields of Column.
  'columns', (
     SELECT json_agg(json_build_array(
       a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), a.atttypid::bigint, a.attnotnull,
       CASE WHEN a.attcollation <> t.typcollation THEN a.attcollation::regcollation::text END,
       -- Given a table, pg_get_expr compares all its columns' names with each other. A default needs none.
       CASE WHEN a.atthasdef THEN (SELECT pg_get_expr(adbin, CASE WHEN a.attgenerated = '' THEN 0 ELSE adrelid END)
                                   FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum) END,
       a.attidentity, a.attgenerated, nullif(a.attstorage, t.typstorage), nullif(a.attstattarget, -1),
       described.comments -> a.attnum::text,
       nullif(a.attcompression, ''),
       CASE WHEN a.attoptions IS NOT NULL THEN (SELECT array_agg(o) FROM unnest(a.attoptions) o WHERE o ~ '^n_distinct') END,
       CASE WHEN a.atttypid >= 10000 THEN (BASE_TYPE) END
     ) ORDER BY a.attnum)
     FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
     WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
  'constraints', (
     SELECT json_agg(json_build_object(
       'oid', k.oid::bigint,
       'name', k.conname,
       'kind', k.contype,
       'definition', pg_get_constraintdef(k.oid),
       'is_valid', k.convalidated,
       'is_inherited', k.conparentid <> 0,
       'columns', k.conkey,
       'other', CASE WHEN k.contype = 'f' THEN (
           SELECT json_agg(json_build_array(rn.nspname, r.relname) ORDER BY up.depth)
           FROM (SELECT k.confrelid, 0 UNION ALL
                 SELECT * FROM pg_partition_ancestors(k.confrelid) WITH ORDINALITY a WHERE a.relid <> k.confrelid
                ) up(oid, depth)
           JOIN pg_class r ON r.oid = up.oid JOIN pg_namespace rn ON rn.oid = r.relnamespace) END,
       'other_columns', CASE WHEN k.contype = 'f' THEN ARRAY(
           SELECT attname FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = ANY (k.confkey)) END,
       'other_sql', CASE WHEN k.contype = 'f' THEN k.confrelid::regclass::text END,
       'comment', (SELECT description FROM pg_description
                   WHERE objoid = k.oid AND classoid = 'pg_constraint'::regclass AND objsubid = 0)
     ) ORDER BY k.conname)
     FROM pg_constraint k
     WHERE k.conrelid = c.oid AND k.contype IN ('c', 'f', 'p', 'u', 'x', 'n')
       -- From 18 on, each NOT NULL is a constraint. Most say no more than their column does.
       AND (k.contype <> 'n' OR NOT k.convalidated OR k.connoinherit OR obj_description(k.oid, 'pg_constraint') IS NOT NULL
            OR k.conname <> (SELECT concat(c.relname, '_', attname, '_not_null') FROM pg_attribute
                             WHERE attrelid = c.oid AND attnum = k.conkey[1]))
       -- A key to a partitioned table has one hidden copy for each partition.
       AND (k.conparentid = 0 OR k.conrelid <> (SELECT conrelid FROM pg_constraint WHERE oid = k.conparentid))),
  'indexes', CASE WHEN c.relhasindex THEN (
     SELECT json_agg(json_build_object(
       'oid', x.oid::bigint,
       'name', x.relname,
       'is_unique', i.indisunique,
       'method', substr(pg_get_indexdef(x.oid), 1 + length(format('CREATE %sINDEX %I ON %s%s ',
                   CASE WHEN i.indisunique THEN 'UNIQUE ' END, x.relname,
                   CASE WHEN x.relkind = 'I' THEN 'ONLY ' END, c.oid::regclass))),
       'options', x.reloptions,
       'statistics', CASE WHEN i.indexprs IS NOT NULL THEN (
           SELECT json_object_agg(attnum, attstattarget) FROM pg_attribute WHERE attrelid = x.oid AND attstattarget >= 0) END,
       'is_valid', i.indisvalid,
       'is_clustered', i.indisclustered,
       'is_replica_identity', i.indisreplident,
       'comment', (SELECT description FROM pg_description
                   WHERE objoid = x.oid AND classoid = 'pg_class'::regclass AND objsubid = 0)
     ) ORDER BY x.relname)
     FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid) END
) ORDER BY tree.level, c.oid)
FROM (SELECT to_regclass($1)::oid, -1 UNION ALL
      SELECT relid::oid, level FROM pg_partition_tree(to_regclass($1)) WHERE level > 0) tree(oid, level)
CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid OFFSET 0) c
CROSS JOIN LATERAL (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace OFFSET 0) n
CROSS JOIN LATERAL (SELECT jsonb_object_agg(objsubid, description) AS comments FROM pg_description
                    WHERE objoid = c.oid AND classoid = 'pg_class'::regclass) described
