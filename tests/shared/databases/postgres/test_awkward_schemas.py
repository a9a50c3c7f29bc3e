"""Schemas that have broken other copiers, under each action."""

from typing import NamedTuple

import pytest

from datatrans.operations.inspection import plan_job
from tests.support.inline import make_job
from tests.support.schemas import ACTIONS, check_every_action, dump_schema, read_contents
from tests.support.versions import IS_SYSTEM, SOURCE_VERSION, TARGET_VERSION


class Case(NamedTuple):
    source: str
    both: str = ""
    target: str = ""
    actions: tuple = ACTIONS
    change: str = ""
    """What happens to the source before the last round."""
    check: tuple = ()
    """A query for the target, and its value."""


KEPT = tuple(action for action in ACTIONS if action != "REPLACE")
HELPERS = """
    CREATE FUNCTION public.helper(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN lower($1); END';
    CREATE FUNCTION public.outer_one(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN helper($1); END';
"""
OFF_PATH = "CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION ltree SCHEMA ext;"
PARTS = """
    CREATE TABLE app.t (n int, k int PRIMARY KEY) PARTITION BY LIST (k);
    CREATE TABLE app.t1 PARTITION OF app.t FOR VALUES IN (1); CREATE TABLE app.rest PARTITION OF app.t DEFAULT;
"""
OLD_ROWS = """
    INSERT INTO app.t VALUES (-1, 1), (5, 2); ALTER TABLE app.t ADD CONSTRAINT positive CHECK (n > 0) NOT VALID;
    ALTER TABLE app.rest VALIDATE CONSTRAINT positive; COMMENT ON CONSTRAINT positive ON app.t IS 'since May';
"""
LOOKUP = """
    CREATE TABLE app.z_kinds (k text PRIMARY KEY);
    CREATE FUNCTION app.exists_in(text) RETURNS bool LANGUAGE sql STABLE AS 'SELECT EXISTS (SELECT FROM app.Z_KINDS WHERE k = $1)';
    CREATE FUNCTION app.known(text) RETURNS bool LANGUAGE plpgsql STABLE AS 'BEGIN RETURN app.exists_in($1); END';
"""
MANY = "INSERT INTO app.z_kinds VALUES ('a'); INSERT INTO app.t SELECT generate_series(1, 3000), 'a'"
CASES = {
    "functions without a schema in a check, a domain, a default and a generated column": Case(
        """CREATE DOMAIN app.word AS text CHECK (outer_one(VALUE) <> '');
        CREATE TABLE app.t (id int PRIMARY KEY, w app.word DEFAULT outer_one('D'), s text CHECK (outer_one(s) <> ''),
                            g text GENERATED ALWAYS AS (outer_one(s)) STORED);
        INSERT INTO app.t VALUES (1, 'W', 'S')""",
        both=HELPERS,
        change="INSERT INTO app.t VALUES (2, 'X', 'T')",
    ),
    "a function without a schema in an index": Case(
        "CREATE TABLE app.t (id int PRIMARY KEY, s text); CREATE INDEX ON app.t (outer_one(s)); INSERT INTO app.t VALUES (1, 'S')",
        both=HELPERS,
        change="INSERT INTO app.t VALUES (2, 'T')",
    ),
    "an event trigger without schemas": Case(
        "CREATE TYPE app.hue AS ENUM ('red'); CREATE TABLE app.t (id int PRIMARY KEY, h app.hue);"
        "CREATE TABLE app.c (id int PRIMARY KEY REFERENCES app.t); CREATE SEQUENCE app.alone; INSERT INTO app.t VALUES (1, 'red')",
        target="""CREATE TABLE public.seen (tag text);
        CREATE FUNCTION public.see() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO seen VALUES (tg_tag); END';
        CREATE EVENT TRIGGER see ON ddl_command_end EXECUTE FUNCTION public.see()""",
        change="INSERT INTO app.t VALUES (2)",
    ),
    "equality of a type that is off the path": Case(
        OFF_PATH
        + """SET search_path = ext;
        CREATE DOMAIN app.not_x AS citext CHECK (NULLIF(VALUE, 'x') IS NOT NULL OR VALUE IS NULL);
        CREATE TABLE app.t (id int PRIMARY KEY, a citext, b citext, d app.not_x, CHECK (a IS NOT DISTINCT FROM b),
            moved bool GENERATED ALWAYS AS (a IS DISTINCT FROM b) STORED,
            word text GENERATED ALWAYS AS (CASE a WHEN b THEN 'same' ELSE 'other' END) STORED);
        INSERT INTO app.t VALUES (1, 'Ab', 'aB', 'y'); RESET search_path""",
        check=("SELECT concat(moved, word) FROM app.t", "fsame"),
    ),
    "keys of types that are off the path": Case(
        """CREATE TABLE app.node (path ext.ltree PRIMARY KEY, n int); INSERT INTO app.node VALUES ('a.b', 2), ('a.c', 3);
        CREATE TABLE app.leaf (id int PRIMARY KEY, path ext.ltree REFERENCES app.node ON DELETE CASCADE);
        INSERT INTO app.leaf VALUES (1, 'a.b');
        CREATE TABLE app.person (mail ext.citext PRIMARY KEY); INSERT INTO app.person VALUES ('kim')""",
        both=OFF_PATH,
        actions=(*ACTIONS, "MERGE"),
        change="UPDATE app.node SET n = 9; INSERT INTO app.node VALUES ('x', 1); UPDATE app.person SET mail = 'KIM'",
    ),
    "rows that swap a unique value": Case(
        "CREATE TABLE app.seat (id int PRIMARY KEY, code text UNIQUE); INSERT INTO app.seat VALUES (1, 'A'), (2, 'B')",
        actions=("TRUNCATE", "MERGE"),
        change="TRUNCATE app.seat; INSERT INTO app.seat VALUES (1, 'B'), (2, 'A')",
    ),
    "a NOT VALID check on a partitioned table": Case(PARTS + OLD_ROWS),
    "the same where the target has it": Case("", both=PARTS + OLD_ROWS),
    "an inherited NOT VALID check": Case(
        "",
        both="""CREATE TABLE app.p (id int PRIMARY KEY, n int); CREATE TABLE app.c (PRIMARY KEY (id)) INHERITS (app.p);
        INSERT INTO app.p VALUES (1, -1); INSERT INTO app.c VALUES (2, -2);
        ALTER TABLE app.p ADD CONSTRAINT positive CHECK (n > 0) NOT VALID""",
        actions=KEPT,
    ),
    "a NOT VALID check of a domain": Case(
        """CREATE DOMAIN app.amount AS int; CREATE DOMAIN app.more AS app.amount; CREATE TYPE app.box AS (a app.amount);
        CREATE TABLE app.t (id int PRIMARY KEY, n app.amount); INSERT INTO app.t VALUES (1, -1);
        CREATE TABLE app.u (id int PRIMARY KEY, ns app.more[], b app.box); INSERT INTO app.u VALUES (1, '{-1}', '(-2)');
        ALTER DOMAIN app.amount ADD CONSTRAINT positive CHECK (VALUE > 0) NOT VALID;
        COMMENT ON CONSTRAINT positive ON DOMAIN app.amount IS 'since May'""",
        change="INSERT INTO app.t VALUES (2, 2)",
    ),
    "sequences of a domain, of a function and of nothing": Case(
        """CREATE SEQUENCE app.ids; CREATE DOMAIN app.id AS bigint DEFAULT nextval('app.ids');
        CREATE SEQUENCE app.invoice_no START 7; SELECT setval('app.invoice_no', 500); COMMENT ON SEQUENCE app.invoice_no IS 'Gapless';
        CREATE SEQUENCE app.down INCREMENT -2; SELECT nextval('app.down'); CREATE SEQUENCE app.unused;
        CREATE TABLE app.t (id app.id PRIMARY KEY, v text); INSERT INTO app.t (v) VALUES ('a'), ('b'), ('c')""",
        change="INSERT INTO app.t (v) VALUES ('d'); SELECT nextval('app.invoice_no'), nextval('app.down')",
        check=("SELECT nextval('app.invoice_no')", 502),
    ),
    "a multirange with a name of its own": Case(
        """CREATE TYPE app.shift AS RANGE (subtype = time, multirange_type_name = app.roster);
        CREATE TABLE app.t (id int PRIMARY KEY, r app.roster, rs app.roster[]); INSERT INTO app.t VALUES (1, '{[09:00,12:00)}')"""
    ),
    "a column of another table's row type": Case(
        """CREATE TABLE app.z_item (id int PRIMARY KEY, v text); CREATE DOMAIN app.items AS app.z_item[];
        CREATE TABLE app.log (id int PRIMARY KEY, old app.z_item); CREATE TABLE app.batch (id int PRIMARY KEY, items app.items);
        INSERT INTO app.z_item VALUES (1, 'a'); INSERT INTO app.log SELECT generate_series(1, 3000), (1, 'a')::app.z_item;
        INSERT INTO app.batch SELECT id, ARRAY[old] FROM app.log""",
        actions=KEPT,
    ),
    "a check that reads another table": Case(
        f"CREATE TABLE app.t (id int PRIMARY KEY, k text CHECK (app.known(k))); {MANY}",
        both=LOOKUP,
        change="INSERT INTO app.z_kinds VALUES ('b'); INSERT INTO app.t VALUES (0, 'b')",
    ),
    "a domain that reads another table, where the target has both": Case(
        MANY,
        both=f"{LOOKUP} CREATE DOMAIN app.kind AS text CHECK (app.known(VALUE)); CREATE TABLE app.t (id int PRIMARY KEY, k app.kind)",
    ),
}
if max(SOURCE_VERSION, TARGET_VERSION) < 17:
    # Later servers refuse to create the index.
    CASES["a function that the planner reads"] = Case(
        """CREATE TABLE app.t (id int PRIMARY KEY, s text, la float8, lo float8); CREATE INDEX ON app.t (plain(s));
        INSERT INTO app.t VALUES (1, 'é', 10, 20)""",
        both="CREATE EXTENSION unaccent; CREATE FUNCTION public.plain(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT unaccent($1)'",
        change="INSERT INTO app.t VALUES (2, 'ü')",
    )
CASES["an index on an extension's SQL function"] = Case(
    "INSERT INTO app.t VALUES (1, 10, 20)",
    both="""CREATE EXTENSION earthdistance CASCADE; CREATE TABLE app.t (id int PRIMARY KEY, la float8, lo float8);
    CREATE INDEX ON app.t USING gist (ll_to_earth(la, lo))""",
    change="INSERT INTO app.t VALUES (2, 11, 21)",
)
if IS_SYSTEM:
    CASES["a coordinate system added to PostGIS"] = Case(
        """CREATE EXTENSION postgis;
        INSERT INTO spatial_ref_sys VALUES (910001, 'site', 910001, NULL, '+proj=longlat +ellps=GRS80 +no_defs');
        CREATE TABLE app.t (id int PRIMARY KEY, p geometry); INSERT INTO app.t VALUES (1, 'SRID=910001;POINT(1 2)')""",
        change="""INSERT INTO spatial_ref_sys SELECT 910002, 'it''s', 910002, NULL, proj4text FROM spatial_ref_sys WHERE srid = 910001;
        INSERT INTO app.t VALUES (2, 'SRID=910002;POINT(3 4)')""",
        check=(
            "SELECT string_agg(st_astext(st_transform(p, 4326)), ' ' ORDER BY id) FROM app.t",
            "POINT(1 2) POINT(3 4)",
        ),
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_target_ends_as_the_source(source, target, copy, case):
    source.run(f"CREATE SCHEMA app; {case.both}; {case.source}")
    target.run(f"CREATE SCHEMA app; {case.both}; {case.target}")
    check_every_action(source, target, copy, case.actions, degree=1, min_rows=0, max_shrink="99%")
    if case.change:
        source.run(case.change)
        check_every_action(source, target, copy, case.actions[-1:], degree=1)
    if SOURCE_VERSION == TARGET_VERSION:
        options = "--schema=app", "--exclude-table=*.datatrans_*"
        assert dump_schema(target, *options) == dump_schema(source, *options)
    if case.check:
        assert target.value(case.check[0]) == case.check[1]


def test_a_sequence_of_the_schema_never_moves_back_and_one_that_cannot_be_read_is_listed(
    source, target, copy
):
    source.run(
        "CREATE SCHEMA app; CREATE TABLE app.t (n int); CREATE SEQUENCE app.a; CREATE SEQUENCE app.b; CREATE SEQUENCE app.hidden"
    )
    source.run("CREATE SEQUENCE app.skipped; SELECT setval('app.a', 5), setval('app.b', 5)")
    target.run("CREATE SCHEMA copied; CREATE SEQUENCE copied.a; SELECT setval('copied.a', 9)")
    reader = source.add_role(
        "GRANT USAGE ON SCHEMA app TO {role}", "GRANT SELECT ON app.t, app.a, app.b, app.skipped TO {role}"
    )
    job = {"source": reader, "schemas": "app", "remap_schema": "app:copied", "exclude_tables": "app.skip*"}
    notes = []
    list(plan_job(make_job(**job, target=target), note=notes.append))
    assert "carried too: app.a, app.b" in notes[0] and "sequence app.hidden" in notes[1]
    assert read_contents(target, "copied") == {"copied.a": 9}
    assert "sequence app.hidden" in str(copy(**job))
    assert read_contents(target, "copied") == {"copied.a": 9, "copied.b": 5, "copied.t": []}


def test_a_value_that_breaks_only_the_targets_domain_is_refused(source, target, copy):
    for database in (source, target):
        database.run("CREATE DOMAIN amount AS int; CREATE TABLE t (n amount)")
    source.run("INSERT INTO t VALUES (-1)")
    target.run("ALTER DOMAIN amount ADD CONSTRAINT positive CHECK (VALUE > 0) NOT VALID")
    copy(table_action="TRUNCATE", fails="positive", foreseen=False)


def test_a_schemas_owner_cannot_run_code_in_our_queries(source, target, copy):
    """Each of these would be a better match than the built-in function, if its schema were on the path."""
    trap = "RETURNS {} LANGUAGE plpgsql AS 'BEGIN RAISE ''trapped''; END'"
    for database in (source, target):
        database.run(f"CREATE SCHEMA app; {HELPERS}")
        for signature in (
            "json_agg(json)",
            "json_build_array(name, name)",
            "to_json(oid)",
            "to_regclass(varchar)",
        ):
            database.run(f"CREATE FUNCTION public.{signature} {trap.format('json')}")
        database.run(f"CREATE FUNCTION public.same(oid, regclass) {trap.format('bool')}")
        database.run("CREATE OPERATOR public.= (function = public.same, leftarg = oid, rightarg = regclass)")
    source.run(
        "CREATE TABLE app.p (id serial PRIMARY KEY, s text CHECK (outer_one(s) <> '')); INSERT INTO app.p (s) VALUES ('a')"
    )
    source.run("CREATE TABLE app.c (id int PRIMARY KEY REFERENCES app.p)")
    with pytest.raises(Exception, match="trapped"):
        source.run("SELECT FROM pg_class WHERE oid = 'app.p'::regclass")
    for action in ACTIONS[:4]:
        copy(schemas="app", table_action=action, verify="checksum")
    assert target.texts("app.p") == ["(1,a)"]
