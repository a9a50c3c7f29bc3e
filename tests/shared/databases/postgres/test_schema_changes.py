"""`schema_changes`: under `fail` the message has the DDL, and under `follow` the load runs it."""

import pytest

from datatrans.databases.postgres.follow.widening import is_wider
from tests.support.schemas import dump_schema

TABLE = """
    CREATE TYPE hue AS ENUM ('red', 'blue'); CREATE TYPE pair AS (a int);
    CREATE TABLE t (id int PRIMARY KEY, name varchar(5) NOT NULL, n int CONSTRAINT small CHECK (n < 10), price numeric(4, 1),
                    hues hue[], pair pair);
    INSERT INTO t VALUES (1, 'a', 1, 1, '{red}', ROW(1))
"""
CHANGES = {
    "column": (
        "ALTER TABLE t ADD extra text COLLATE \"C\" DEFAULT 'x' NOT NULL; COMMENT ON COLUMN t.extra IS 'new'",
        "SELECT",
    ),
    "required": (
        "ALTER TABLE t ADD extra int; UPDATE t SET extra = 5; ALTER TABLE t ALTER extra SET NOT NULL",
        "SELECT",
    ),
    "new type": (
        "CREATE TYPE size AS ENUM ('s'); ALTER TABLE t ADD size size, ADD number serial",
        "UPDATE t SET size = 's'",
    ),
    "label": (
        "ALTER TYPE hue ADD VALUE 'it''s green' BEFORE 'blue'",
        "UPDATE t SET hues = ARRAY['it''s green'::hue]",
    ),
    "attribute": ("ALTER TYPE pair ADD ATTRIBUTE b text", "UPDATE t SET pair.b = 'x'"),
    "wider": (
        "ALTER TABLE t ALTER name TYPE varchar(9), ALTER price TYPE numeric(8, 3)",
        "UPDATE t SET name = 'nine long', price = 1.234",
    ),
    "bigint": ("ALTER TABLE t ALTER id TYPE bigint", "UPDATE t SET id = 1e10"),
    "null": ("ALTER TABLE t ALTER name DROP NOT NULL", "UPDATE t SET name = NULL"),
    "no check": ("ALTER TABLE t DROP CONSTRAINT small", "UPDATE t SET n = 50"),
    "other check": (
        "ALTER TABLE t DROP CONSTRAINT small, ADD CONSTRAINT small CHECK (n < 99)",
        "UPDATE t SET n = 50",
    ),
}


@pytest.fixture
def loaded(source, copy):
    source.run(TABLE)
    copy()


def dump(database):
    database.run("DROP TABLE IF EXISTS datatrans_marks")
    return dump_schema(database)


@pytest.mark.parametrize("action", ["TRUNCATE", "SYNC"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_fails_the_table_until_it_is_followed(source, target, copy, loaded, change, action):
    before = dump(target), target.texts("t")
    for sql in CHANGES[change]:
        source.run(sql)
    copy(table_action=action, fails="schema_changes=follow")
    assert (dump(target), target.texts("t")) == before
    [transfer] = copy(table_action=action, schema_changes="follow").transfers
    assert "Followed the source: " in transfer.message
    assert (dump(target), target.texts("t")) == (dump(source), source.texts("t"))
    assert copy(table_action=action, schema_changes="follow").transfers[0].message is None


@pytest.mark.parametrize("change", CHANGES)
def test_the_ddl_in_the_message_is_enough(source, target, copy, loaded, change):
    for sql in CHANGES[change]:
        source.run(sql)
    [transfer] = copy(table_action="TRUNCATE", fails="on the target: ").transfers
    before, _, after = transfer.message.rpartition("on the target: ")[2].partition("After the load, run: ")
    target.run(before)
    copy(table_action="TRUNCATE")
    target.run(after)
    assert target.texts("t") == source.texts("t")


def test_no_column_is_dropped_nor_a_rule_of_the_targets_own(source, target, copy, loaded):
    target.run("ALTER TABLE t ADD CONSTRAINT ours CHECK (n > 0), ALTER price SET NOT NULL, ADD own int")
    source.run("ALTER TABLE t DROP name, ALTER n TYPE smallint")
    copy(table_action="TRUNCATE", schema_changes="follow")
    assert target.rows("SELECT name, pg_typeof(n)::text, own FROM t") == [(None, "smallint", None)]
    for value in ("n = -1", "n = 1, price = NULL"):
        source.run(f"UPDATE t SET {value}")
        [transfer] = copy(
            table_action="TRUNCATE", schema_changes="follow", fails="which is the target's own. Fix the rows"
        ).transfers
        assert "follow" not in transfer.message
        assert "DROP" not in transfer.message


def test_a_load_that_fails_takes_its_changes_back(source, target, copy, loaded):
    before = dump(target)
    source.run("ALTER TABLE t ADD extra int, ALTER name TYPE text")
    copy(table_action="SYNC", schema_changes="follow", min_rows=5, fails="min_rows")
    assert dump(target) == before


def test_a_view_takes_a_new_column_and_stands_in_the_way_of_a_new_type(source, target, copy, loaded):
    target.run(
        "CREATE VIEW names AS SELECT name FROM t; CREATE VIEW few WITH (security_barrier) AS TABLE names LIMIT 1"
    )
    target.run(
        "GRANT SELECT, UPDATE (name) ON few TO PUBLIC; COMMENT ON VIEW few IS 'a  b'; COMMENT ON COLUMN few.name IS 'c'"
    )
    source.run("ALTER TABLE t ADD extra int")
    copy(table_action="REPLACE", fails="TRUNCATE with schema_changes=follow")
    copy(table_action="TRUNCATE", schema_changes="follow")
    views = dump_schema(target, "--table=few")
    source.run("ALTER TABLE t ALTER name TYPE text")
    copy(table_action="TRUNCATE")
    [failed] = copy(
        table_action="TRUNCATE", schema_changes="follow", fails="while view public.names, view public.few"
    ).transfers
    assert "\n" not in failed.message
    target.run(failed.message.partition("Run on the target: ")[2])
    source.run("UPDATE t SET name = 'far too long'")
    copy(table_action="TRUNCATE", schema_changes="follow")
    assert (target.column("TABLE few"), dump_schema(target, "--table=few")) == (["far too long"], views)


def test_rows_that_stay_get_a_new_column_without_not_null(source, target, copy, loaded):
    source.run("UPDATE t SET id = 2; " + CHANGES["required"][0])
    copy(table_action="MERGE", schema_changes="follow")
    assert target.rows("SELECT id, extra FROM t ORDER BY 1") == [(1, None), (2, 5)]


@pytest.mark.parametrize("action", ["TRUNCATE", "SYNC", "REPLACE"])
@pytest.mark.parametrize(
    "bound", ["RANGE FROM ('2027-01-0{0}') TO ('2027-01-0{1}')", "LIST IN ('2027-01-0{0}')"]
)
def test_a_source_that_rolls_its_partitions_just_works(source, target, copy, action, bound):
    method, _, values = bound.partition(" ")
    source.run(f"CREATE TABLE t (day date PRIMARY KEY) PARTITION BY {method} (day)")
    for day in range(1, 4):
        source.run(
            f"DROP TABLE IF EXISTS t_now; CREATE TABLE t_now PARTITION OF t FOR VALUES {values.format(day, day + 1)}"
        )
        source.run(f"INSERT INTO t VALUES ('2027-01-0{day}')")
        copy(table_action=action)
        assert target.texts("t") == source.texts("t")


def test_a_target_that_is_partitioned_more_coarsely_stays_so(source, target, copy):
    for database, bounds in ((source, ["MINVALUE", 0, 5, 10, 20]), (target, ["MINVALUE", 10])):
        database.run("CREATE TABLE t (n int) PARTITION BY RANGE (n)")
        for at in range(1, len(bounds)):
            database.run(
                f"CREATE TABLE t{bounds[at]} PARTITION OF t FOR VALUES FROM ({bounds[at - 1]}) TO ({bounds[at]})"
            )
    source.run("INSERT INTO t VALUES (-1), (7), (15)")
    copy(table_action="TRUNCATE")
    assert target.column("SELECT tableoid::regclass::text FROM t ORDER BY n") == ["t10", "t10", "t20"]


@pytest.mark.parametrize(
    "own",
    [
        "ALTER TABLE t ADD own int",
        "CREATE INDEX own ON t (n)",
        "ALTER TABLE t ADD CONSTRAINT own CHECK (n > 0)",
    ],
)
def test_replace_drops_what_loads_have_put_there_and_nothing_else(source, target, copy, own):
    source.run("CREATE TABLE t (n int, old int CHECK (old > 0)); CREATE INDEX ON t (old)")
    copy()
    source.run("ALTER TABLE t DROP old")
    copy(table_action="TRUNCATE", schema_changes="follow")
    copy(table_action="REPLACE")
    target.run(own)
    copy(table_action="REPLACE", fails=" own. Drop that first")


def test_which_types_are_wider():
    chains = [
        ["smallint", "integer", "bigint", "numeric(19,0)", "numeric(21,2)", "numeric"],
        ["character varying(1)", "character varying(20)", "text"],
        ["timestamp(0) with time zone", "timestamp(3) with time zone", "timestamp with time zone"],
        ["real", "double precision"],
        ["timestamp without time zone"],
    ]
    types = [type_ for chain in chains for type_ in chain]
    wider = {(new, old) for chain in chains for at, new in enumerate(chain) for old in chain[:at]}
    assert {(new, old) for new in types for old in types if is_wider(new, old)} == wider
    assert not is_wider("numeric(6,4)", "numeric(5,1)")


@pytest.mark.parametrize("action", ["SYNC", "TRUNCATE"])
def test_a_serial_is_widened_with_its_sequence_and_a_lost_column_takes_null(source, target, copy, action):
    source.run("CREATE TABLE t (id serial PRIMARY KEY, v int NOT NULL); INSERT INTO t (v) VALUES (1)")
    copy(table_action=action)
    source.run(
        "ALTER TABLE t ALTER id TYPE bigint, DROP v; ALTER SEQUENCE t_id_seq AS bigint; SELECT setval('t_id_seq', 3000000000)"
    )
    source.run("INSERT INTO t DEFAULT VALUES")
    copy(table_action=action, fails="no longer has")
    copy(table_action=action, schema_changes="follow")
    assert target.value("INSERT INTO t DEFAULT VALUES RETURNING id") == 3000000002


def test_a_domains_check_is_followed_unless_it_is_the_targets_own(source, target, copy):
    source.run("CREATE DOMAIN d AS int CONSTRAINT low CHECK (VALUE > 0); CREATE TABLE t (n d)")
    copy()
    source.run(
        "ALTER DOMAIN d DROP CONSTRAINT low; ALTER DOMAIN d ADD CONSTRAINT low CHECK (VALUE > -5); INSERT INTO t VALUES (-1)"
    )
    copy(table_action="SYNC", fails="Give schema_changes=follow, or run on the target: ALTER DOMAIN")
    copy(table_action="SYNC", schema_changes="follow")
    target.run("ALTER DOMAIN d ADD CONSTRAINT own CHECK (VALUE <> -20)")
    source.run("ALTER DOMAIN d DROP CONSTRAINT low; INSERT INTO t VALUES (-9)")
    copy(table_action="SYNC", schema_changes="follow")
    assert target.texts("t") == source.texts("t")
    source.run("INSERT INTO t VALUES (-20)")
    [failed] = copy(table_action="SYNC", schema_changes="follow", fails="which is the target's own").transfers
    assert "DROP" not in failed.message


def test_the_advice_says_what_waits_for_the_rows(source, copy):
    source.run("CREATE TABLE t (old int)")
    copy()
    source.run("ALTER TABLE t ADD new int NOT NULL")
    [failed] = copy(table_action="TRUNCATE", fails='The target has no column "new"').transfers
    assert failed.message.endswith('After the load, run: ALTER TABLE "public"."t" ALTER "new" SET NOT NULL;')
