"""Inputs that have broken other copiers."""

import pytest


def both(source, target, sql):
    source.run(sql)
    target.run(sql)


def test_a_column_that_the_target_generates_is_not_loaded(source, target, copy):
    both(source, target, "CREATE TABLE box (w int, h int, area int GENERATED ALWAYS AS (w * h) STORED)")
    source.run("INSERT INTO box VALUES (3, 4)")
    copy(verify="checksum")
    assert target.rows("TABLE box") == [(3, 4, 12)]


def test_a_generated_column_is_copied_into_a_plain_one(source, target, copy):
    source.run(
        "CREATE TABLE box (w int, area int GENERATED ALWAYS AS (w * w) STORED); INSERT INTO box VALUES (3)"
    )
    target.run("CREATE TABLE box (w int, area int)")
    copy()
    assert target.rows("TABLE box") == [(3, 9)]


@pytest.mark.parametrize("extra", ["", ", hops int DEFAULT 1"])
def test_columns_are_matched_by_name(source, target, copy, extra):
    source.run("CREATE TABLE leg (origin text, junk int, dest text); ALTER TABLE leg DROP junk")
    source.run("INSERT INTO leg VALUES ('AAA', 'ZZZ')")
    target.run(f"CREATE TABLE leg (dest text, origin text{extra})")
    copy()
    assert target.rows("TABLE leg") == [("ZZZ", "AAA", 1) if extra else ("ZZZ", "AAA")]


@pytest.mark.parametrize("exists", [True, False])
def test_inherited_rows_stay_in_their_own_table(source, target, copy, exists):
    for database in (source, target)[: 1 + exists]:
        database.run("CREATE TABLE tool (n int); CREATE TABLE saw () INHERITS (tool)")
    source.run("INSERT INTO tool VALUES (1); INSERT INTO saw VALUES (2)")
    copy()
    copy(tables="public.tool", table_action="TRUNCATE")
    assert target.column("SELECT n FROM ONLY tool") == [1]
    assert target.column("SELECT n FROM saw") == [2]
    assert target.column("SELECT n FROM tool ORDER BY n") == [1, 2]


HITS = """
    CREATE TABLE hit (z text) PARTITION BY LIST (z);
    CREATE TABLE hit_a PARTITION OF hit FOR VALUES IN ('a'); CREATE TABLE hit_b PARTITION OF hit FOR VALUES IN ('b')
"""


@pytest.mark.parametrize("action", ["", "TRUNCATE", "APPEND"])
def test_a_whole_schema_copies_each_partition_once(source, target, copy, action):
    both(source, target, HITS)
    source.run("INSERT INTO hit VALUES ('a')")
    copy(table_action=action)
    assert target.column("TABLE hit") == ["a"]


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("first", ["HIT", "HIT_A"])
@pytest.mark.parametrize("action", ["", "TRUNCATE", "APPEND"])
def test_a_table_and_its_partition_both_ready_give_each_row_once(
    source, target, repository, inline, action, first, exists
):
    for database in (source, target)[: 1 + exists]:
        database.run(HITS)
    source.run("INSERT INTO hit VALUES ('a'), ('b')")
    repository.add("HIT", "HIT_A")
    repository.set(first)
    run = inline.start(
        source=source,
        target=target,
        repository=repository,
        until="all",
        polling_frequency=0.01,
        table_action=action,
    )
    while repository.statuses()[first] in ("READY", "RUNNING"):
        inline.step(run)
    repository.set(*{"HIT", "HIT_A"} - {first})
    assert inline.finish(run).error is None
    assert target.column("SELECT z FROM hit ORDER BY z") == ["a", "b"]
    assert set(repository.statuses().values()) == {"COMPLETED"}


def test_nulls_and_duplicates_survive_without_a_primary_key(source, target, copy):
    both(source, target, "CREATE TABLE seat (no int UNIQUE)")
    source.run("INSERT INTO seat VALUES (NULL), (NULL), (-2147483648), (0), (2147483647)")
    copy(verify="checksum")
    assert target.texts("seat") == source.texts("seat")


@pytest.mark.parametrize("action", ["TRUNCATE", "REPLACE"])
def test_reloading_a_parent_keeps_the_rows_that_refer_to_it(source, target, copy, action):
    both(source, target, "CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1)")
    target.run(
        "CREATE TABLE jar (shelf_id int REFERENCES shelf ON DELETE CASCADE); INSERT INTO jar VALUES (1)"
    )
    copy(table_action=action)
    source.run("UPDATE shelf SET id = 2")
    copy(table_action=action, fails="jar_shelf_id_fkey", foreseen=False)
    assert target.column("TABLE jar") == target.column("TABLE shelf") == [1]
    key = "SELECT convalidated, confdeltype FROM pg_constraint WHERE contype = 'f'"
    assert target.rows(key) == [(True, "c")]


def test_a_failed_reload_keeps_the_old_rows(source, target, copy):
    source.run("CREATE TABLE rate (n int); INSERT INTO rate VALUES (1), (-1)")
    target.run("CREATE TABLE rate (n int CHECK (n > 0)); INSERT INTO rate VALUES (99)")
    result = copy(table_action="TRUNCATE", fails="rate_n_check")
    assert target.column("TABLE rate") == [99]
    assert result.transfers[0].attempts == 1


def test_rows_hidden_by_a_policy_fail_the_table(source, target, copy):
    both(source, target, "CREATE TABLE memo (n int)")
    source.run("INSERT INTO memo VALUES (1), (2); ALTER TABLE memo ENABLE ROW LEVEL SECURITY")
    source.run("CREATE POLICY p ON memo USING (n = 1)")
    copy(source=source.add_role("GRANT SELECT ON memo TO {role}"), fails="row-level security")
    assert target.column("TABLE memo") == []


def test_types_used_only_inside_others_are_created(source, target, copy):
    source.run("""
        CREATE TYPE hue AS ENUM ('r', 'g'); CREATE DOMAIN pct AS int CHECK (VALUE <= 100);
        CREATE TYPE pt AS (x int, c hue); CREATE TABLE paint (hs hue[], p pct, q pt);
        INSERT INTO paint VALUES ('[0:1]={r,NULL}', 5, '(1,g)')""")
    copy()
    assert target.rows("SELECT hs::text, p, q::text FROM paint") == [("[0:1]={r,NULL}", 5, "(1,g)")]


def test_json_and_intervals_are_never_decoded(source, target, copy):
    both(source, target, "CREATE TABLE doc (j jsonb, i interval DEFAULT '1 month')")
    source.run(
        """INSERT INTO doc VALUES ('[9007199254740993, 0.10000000000000000001]'), ('null'), (NULL), ('"hi"')"""
    )
    copy()
    assert target.texts("doc") == source.texts("doc")
    assert target.value("SELECT count(*) FROM doc WHERE j IS NULL AND i::text = '1 mon'") == 1


@pytest.mark.parametrize("other", ["int", "bigint"], ids=["binary", "text"])
def test_floats_keep_every_bit(source, target, copy, other):
    source.run("CREATE TABLE gauge (v float8 UNIQUE, n int)")
    target.run(f"CREATE TABLE gauge (v float8 UNIQUE, n {other})")
    source.run(
        "INSERT INTO gauge VALUES (0.3), (0.1::float8 + 0.2::float8), ('-1.7976931348623157e308'), ('NaN')"
    )
    source.run(f"ALTER DATABASE {source.name} SET extra_float_digits = 0")
    copy()
    bits = "SELECT float8send(v) FROM gauge ORDER BY 1"
    assert target.column(bits) == source.column(bits)


@pytest.fixture
def legacy(make_database):
    database = make_database("ENCODING 'SQL_ASCII' TEMPLATE template0")
    database.run(
        r"CREATE TABLE legacy (s text); INSERT INTO legacy VALUES (E'\xb0\xa1'), (''), (NULL), ('\.')"
    )
    return database


def test_legacy_bytes_stay_as_they_are_in_a_sql_ascii_target(legacy, make_database, copy):
    target = make_database("ENCODING 'SQL_ASCII' TEMPLATE template0")
    copy(source=legacy, target=target, verify="checksum")
    assert target.column("SELECT convert_to(s, 'SQL_ASCII') FROM legacy") == [b"\xb0\xa1", b"", None, b"\\."]


def test_legacy_bytes_need_a_declared_encoding_for_a_utf8_target(legacy, target, copy):
    copy(source=legacy, fails="invalid byte sequence", foreseen=False)
    assert not target.has_table("legacy")
    copy(source=legacy, source_encoding="EUC_KR", verify="checksum")
    assert target.column("TABLE legacy") == ["가", "", None, "\\."]


ODD_NAMES = """
    CREATE SCHEMA "Ops"; CREATE TABLE "Ops"."a""b.c" ("order" int, "50%" int);
    CREATE TABLE "Ops"."Item" (n int); CREATE TABLE "Ops".item (n int);
    INSERT INTO "Ops"."a""b.c" VALUES (1, 2); INSERT INTO "Ops"."Item" VALUES (1); INSERT INTO "Ops".item VALUES (2)
"""


def test_quoted_and_mixed_case_names_stay_distinct(source, target, copy):
    source.run(ODD_NAMES)
    copy(schemas="Ops")
    assert [target.rows(f'TABLE "Ops".{name}') for name in ('"a""b.c"', '"Item"', "item")] == [
        [(1, 2)],
        [(1,)],
        [(2,)],
    ]


def test_an_ambiguous_repository_name_fails_and_a_quoted_one_picks(source, target, repository, copy):
    source.run(ODD_NAMES)
    repository.add("ITEM", '"Item"', 'A"B.C', owner="OPS", status="READY")
    copy(repository=repository, schemas="OPS", fails='"Ops"."Item", "Ops"."item"')
    assert repository.statuses() == {"ITEM": "FAILED", '"Item"': "COMPLETED", 'A"B.C': "COMPLETED"}
    assert not target.has_table('"Ops".item')


def test_triggers_are_off_while_deferred_keys_are_still_checked(source, target, copy):
    both(
        source,
        target,
        "CREATE TABLE node (id int PRIMARY KEY, up int REFERENCES node DEFERRABLE INITIALLY DEFERRED, tag text)",
    )
    source.run("INSERT INTO node VALUES (1, 2, 'kept'), (2, 1, 'kept')")
    target.run("""
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.tag := 'changed'; RETURN NEW; END$$;
        CREATE TRIGGER stamp BEFORE INSERT ON node FOR EACH ROW EXECUTE FUNCTION stamp()""")
    copy(table_action="APPEND", query="public.node:id = 1", fails="node_up_fkey", foreseen=False)
    copy(table_action="APPEND")
    assert target.column("SELECT tag FROM node") == ["kept", "kept"]
    assert target.value("SELECT tgenabled FROM pg_trigger WHERE tgname = 'stamp'") == "O"


def test_a_view_on_a_reloaded_table_shows_the_new_rows(source, target, copy):
    source.run("CREATE TABLE sale AS SELECT 2 n")
    target.run("CREATE TABLE sale AS SELECT 1 n; CREATE VIEW sale_v AS SELECT n FROM sale")
    copy(table_action="REPLACE", fails="sale_v")
    copy(table_action="TRUNCATE")
    assert target.column("TABLE sale_v") == [2]
