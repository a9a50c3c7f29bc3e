-- One object that a table's definition uses: catalog $1, OID $2. Its own needs are [catalog, OID] pairs.
-- With $3, those include the built-in functions that it calls. CALLED(expression) stands for a query for them.
WITH o AS (SELECT $1::regclass AS catalog, $2::oid AS oid)
SELECT json_build_object(
  'kind', i.type,
  'sql', i.identity,
  'name', (SELECT json_build_array(object_names[1], object_names[2])
           FROM pg_identify_object_as_address(o.catalog, o.oid, 0) WHERE o.catalog::text IN ('pg_class', 'pg_collation')
           UNION ALL SELECT json_build_array(n.nspname, t.typname) FROM pg_namespace n WHERE n.oid = t.typnamespace),
  'extension', (SELECT json_build_array(n.nspname, e.extname) FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
                JOIN pg_namespace n ON n.oid = e.extnamespace
                WHERE d.classid = o.catalog AND d.objid = o.oid AND d.deptype = 'e'),
  'comment', obj_description(o.oid, o.catalog::text),
  -- Arrays and multiranges come with the type that they are made of.
  'made_of', coalesce(CASE WHEN t.typcategory = 'A' AND t.typtype = 'b' THEN t.typelem END,
                      (SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid))::bigint,
  'multirange', (SELECT json_build_array(nspname, typname) FROM pg_range JOIN pg_type m ON m.oid = rngmultitypid
                 JOIN pg_namespace n ON n.oid = m.typnamespace WHERE rngtypid = t.oid),
  'table', (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = t.typrelid),
  'is_unlogged', o.catalog = 'pg_class'::regclass AND (SELECT relpersistence = 'u' FROM pg_class WHERE oid = o.oid),
  'traits', array_remove(ARRAY[
     (SELECT 'the subtype_diff' FROM pg_range WHERE rngtypid = t.oid AND rngsubdiff::oid >= 16384),
     CASE WHEN t.typacl IS NOT NULL THEN 'the grants' END], NULL),
  'attribute_comments', ARRAY(SELECT json_build_array(attname, description) FROM pg_description JOIN pg_attribute
     ON attrelid = objoid AND attnum = objsubid WHERE objoid = t.typrelid AND classoid = 'pg_class'::regclass),
  'definition', CASE
    WHEN o.oid < 16384 THEN NULL
    WHEN t.typtype = 'e' THEN (
      SELECT format('AS ENUM (%s)', string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder))
      FROM pg_enum WHERE enumtypid = t.oid)
    WHEN t.typtype = 'd' THEN concat_ws(' ', 'AS', format_type(t.typbasetype, t.typtypmod),
      (SELECT 'COLLATE ' || t.typcollation::regcollation FROM pg_type b
       WHERE b.oid = t.typbasetype AND b.typcollation <> t.typcollation),
      'DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), CASE WHEN t.typnotnull THEN concat(
        (SELECT format('CONSTRAINT %I ', conname) FROM pg_constraint WHERE contypid = t.oid AND contype = 'n'), 'NOT NULL') END)
    WHEN (SELECT relkind FROM pg_class WHERE oid = t.typrelid) = 'c' THEN (
      SELECT format('AS (%s)', string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
               CASE WHEN attcollation <> f.typcollation THEN 'COLLATE ' || attcollation::regcollation END), ', ' ORDER BY attnum))
      FROM pg_attribute JOIN pg_type f ON f.oid = atttypid WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
    WHEN t.typtype = 'r' THEN (
      SELECT format('AS RANGE (%s)', concat_ws(', ', 'subtype = ' || format_type(rngsubtype, NULL),
               (SELECT format('subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname)
                FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
               CASE WHEN rngcollation <> 0 THEN 'collation = ' || rngcollation::regcollation END,
               CASE WHEN rngsubdiff::oid BETWEEN 1 AND 9999 THEN 'subtype_diff = ' || rngsubdiff END))
      FROM pg_range WHERE rngtypid = t.oid AND rngcanonical::oid = 0)
    WHEN o.catalog = 'pg_collation'::regclass THEN (
      SELECT format('(provider = %s, deterministic = %s, %s%s)',
               CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END, collisdeterministic::text,
               coalesce('locale = ' || quote_literal(coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale',
                                                             CASE WHEN collprovider = 'i' THEN collcollate END)),
                        format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)),
               ', rules = ' || quote_literal(to_jsonb(c) ->> 'collicurules'))
      FROM pg_collation c WHERE c.oid = o.oid)
    WHEN o.catalog = 'pg_class'::regclass THEN (
      SELECT format('AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', format_type(seqtypid, NULL),
               seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END)
      FROM pg_sequence WHERE seqrelid = o.oid)
    END,
  'is_domain', t.typtype IS NOT DISTINCT FROM 'd',
  'checks', (SELECT json_agg(json_build_array(conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'), ARRAY(
               SELECT jsonb_build_array(refclassid::regclass, refobjid::bigint) FROM pg_depend
               WHERE classid = 'pg_constraint'::regclass AND objid = k.oid AND deptype = 'n' AND refobjid >= 16384
                 AND refobjid <> t.oid
               UNION CALLED(k.conbin))) ORDER BY conname)
             FROM pg_constraint k WHERE contypid = t.oid AND contype = 'c'),
  'needs', ARRAY(
     SELECT DISTINCT jsonb_build_array(refclassid::regclass, refobjid::bigint) FROM pg_depend
     WHERE (classid = 'pg_type'::regclass AND objid = t.oid OR classid = 'pg_class'::regclass AND objid = t.typrelid)
       AND deptype = 'n' AND refobjid >= 16384 AND refclassid <> 'pg_namespace'::regclass
       AND (refclassid <> 'pg_proc'::regclass OR t.typtype = 'd' AND refobjid NOT IN (t.typoutput, t.typsend))
     UNION CALLED(t.typdefaultbin))
)
FROM o CROSS JOIN pg_identify_object(o.catalog, o.oid, 0) i
LEFT JOIN pg_type t ON o.catalog = 'pg_type'::regclass AND t.oid = o.oid
