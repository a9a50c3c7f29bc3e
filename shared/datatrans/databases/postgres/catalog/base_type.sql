-- What a type is underneath, down through domains and arrays.
WITH RECURSIVE down(oid, typmod, depth, is_array) AS (
    SELECT $1::oid, -1, 0, false
    UNION ALL
    SELECT CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END,
           CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE down.typmod END,
           depth + 1, is_array OR t.typtype <> 'd'
    FROM down JOIN pg_type t ON t.oid = down.oid WHERE t.typtype = 'd' OR t.typcategory = 'A' AND t.typelem <> 0)
SELECT json_build_array(format_type(d.oid, d.typmod), t.typtype, d.oid < 10000, is_array, CASE t.typtype
    WHEN 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
    WHEN 'c' THEN ARRAY(SELECT format('%I %s', attname, format_type(atttypid, atttypmod)) FROM pg_attribute
                        WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) ELSE '{}' END,
    ARRAY(SELECT oid::bigint FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
    ARRAY(SELECT conname::text FROM down JOIN pg_constraint ON contypid = down.oid AND contype = 'c' ORDER BY 1))
FROM down d JOIN pg_type t ON t.oid = d.oid ORDER BY depth DESC LIMIT 1
