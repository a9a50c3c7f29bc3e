"""A reload keeps all that hangs on a table."""

import random

import pytest

from datatrans.databases.postgres.catalog import keys
from datatrans.operations.inspection import plan_job
from tests.support.databases import Gate
from tests.support.inline import make_job
from tests.support.schemas import dump_schema
from tests.support.waiting import wait_for

SHOP = """
    CREATE TABLE store (id serial PRIMARY KEY, manager int);
    CREATE TABLE staff (id int PRIMARY KEY, store int NOT NULL REFERENCES store ON DELETE CASCADE, name text UNIQUE);
    ALTER TABLE store ADD FOREIGN KEY (manager) REFERENCES staff DEFERRABLE INITIALLY DEFERRED;
    CREATE TABLE sale (id int, day int, staff int REFERENCES staff, pad text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (5); CREATE TABLE sale_2 PARTITION OF sale DEFAULT;
    CREATE INDEX ON sale_1 (pad);
    CREATE TABLE refund (sale int, day int, FOREIGN KEY (sale, day) REFERENCES sale)
"""
TABLES = ["STORE", "STAFF", "SALE", "REFUND"]
INVALID = "SELECT conname FROM pg_constraint WHERE NOT convalidated"


def fill_shop(source, night):
    """No key of one night is there on another."""
    first = night * 100_000
    source.run(f"""
        TRUNCATE store, staff, sale, refund; INSERT INTO store VALUES ({first}, {first});
        INSERT INTO staff VALUES ({first}, {first}, 'Kim');
        INSERT INTO sale SELECT {first} + n, n % 10, {first}, md5(n::text) FROM generate_series(1, 20000) n;
        INSERT INTO refund VALUES ({first + 1}, 1)""")


def test_related_tables_reload_in_any_order(datatrans, source, target, repository):
    source.run(SHOP)
    target.run(SHOP)
    before = dump_schema(target)
    repository.add(*TABLES)
    run = datatrans.start(
        source=source, target=target, repository=repository, table_action="TRUNCATE", polling_frequency=0.05
    )
    order = random.Random(7)
    for night in range(1, 7):
        fill_shop(source, night)
        tables = order.sample(TABLES, len(TABLES))
        for batch in [[table] for table in tables] if night % 3 else [tables]:
            repository.set(*batch)
            repository.wait_for(*batch)
        wait_for(lambda: not target.column(INVALID), lambda: target.column(INVALID))
        assert [target.checksum(table) for table in TABLES] == [source.checksum(table) for table in TABLES]
    run.signal()
    run.wait(0)
    assert dump_schema(target) == before
    assert target.value("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()") == 0


def test_a_kill_loses_no_key_and_the_next_start_validates(datatrans, source, target, repository):
    for database in (source, target):
        database.run(SHOP)
        fill_shop(database, 1)
    fill_shop(source, 2)
    before, gate = dump_schema(target), Gate(source, at=210_000)
    repository.add(*TABLES)
    job = {
        "source": source,
        "target": target,
        "repository": repository,
        "table_action": "TRUNCATE",
        "until": "all",
    }
    job |= {"query": "public.sale:gate(id)", "polling_frequency": 0.05}
    with gate.shut():
        run = datatrans.start(**job)
        repository.set("STORE", "REFUND")
        repository.wait_for("STORE", "REFUND")
        repository.set("SALE")
        gate.wait_for_copies()
        run.kill()
        assert target.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND conparentid = 0") == 4
        assert target.column(INVALID)
    repository.set("STAFF")
    datatrans.run(**job)
    assert dump_schema(target) == before


def test_a_key_that_stays_invalid_fails_the_run_until_a_later_one_fixes_it(source, target, copy):
    source.run("CREATE TABLE parent AS SELECT 1 AS id; CREATE TABLE child AS SELECT 2 AS parent")
    target.run("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (parent int REFERENCES parent)")
    copy(
        table_action="TRUNCATE",
        snapshot="table",
        fails="foreign key child_parent_fkey of public.child is not valid",
        foreseen=False,
    )
    source.run("INSERT INTO parent VALUES (2)")
    copy(table_action="TRUNCATE", tables="public.parent")
    assert target.column(INVALID) == []


def test_indexes_grants_triggers_views_and_replication_settings_stay(source, target, copy):
    source.run(
        "CREATE TABLE t AS SELECT n AS id, n AS a, n AS b, md5(n::text) AS c FROM generate_series(1, 30000) n"
    )
    target.run("""
        CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int CONSTRAINT b UNIQUE DEFERRABLE, c text);
        CREATE VIEW grouped AS SELECT id, c FROM t GROUP BY id; COMMENT ON CONSTRAINT b ON t IS 'b';
        CREATE UNIQUE INDEX identity ON t (a); CREATE INDEX clustered ON t (c); CREATE INDEX plain ON t (c, a) WITH (fillfactor = 50);
        CREATE INDEX tuned ON t (lower(c)); ALTER INDEX tuned ALTER 1 SET STATISTICS 9;
        CREATE INDEX noted ON t (b, a); COMMENT ON INDEX noted IS 'n';
        ALTER TABLE t REPLICA IDENTITY USING INDEX identity, CLUSTER ON clustered; GRANT SELECT (id) ON t TO PUBLIC;
        CREATE PUBLICATION feed FOR TABLE t; CREATE TABLE audit (what text);
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (TG_NAME); RETURN NULL; END';
        CREATE TRIGGER always AFTER INSERT ON t EXECUTE FUNCTION audit(); ALTER TABLE t ENABLE ALWAYS TRIGGER always;
        CREATE TRIGGER off AFTER INSERT ON t EXECUTE FUNCTION audit(); ALTER TABLE t DISABLE TRIGGER off;
        CREATE TRIGGER emptied AFTER TRUNCATE ON t EXECUTE FUNCTION audit()""")
    oids = "SELECT relname, oid FROM pg_class WHERE relkind = 'i' AND relnamespace = 'public'::regnamespace"
    before, old = dump_schema(target), set(target.rows(oids))
    copy(table_action="TRUNCATE")
    assert dump_schema(target) == before
    assert {name for name, _ in old - set(target.rows(oids))} == {"plain", "b"}
    assert target.column("TABLE audit") == []
    assert target.value("SELECT reltuples FROM pg_class WHERE relname = 't'") == 30000
    copy(table_action="TRUNCATE", fire_triggers="TRUE")
    assert target.column("TABLE audit") == ["emptied", "always"]


def test_replace_keeps_owner_and_grants_and_refuses_to_lose_more(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS n, 2 AS added")
    target.run(
        "CREATE TABLE t (n text, gone int); GRANT SELECT, UPDATE (n, gone) ON t TO PUBLIC; CREATE POLICY p ON t USING (true)"
    )
    target.add_role(
        "ALTER TABLE t OWNER TO {role}", "ALTER DEFAULT PRIVILEGES GRANT DELETE ON TABLES TO PUBLIC"
    )
    access = "SELECT relowner, relacl::text, attacl::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relname = 't' AND attname = 'n'"
    before = target.rows(access)
    copy(table_action="REPLACE", fails="policy p")
    target.run("DROP POLICY p ON t")
    copy(table_action="REPLACE", fails="column gone")
    target.run("ALTER TABLE t DROP gone")
    copy(table_action="REPLACE")
    assert target.rows("TABLE t") == [(1, 2)]
    assert target.rows(access) == before


@pytest.mark.parametrize(
    ("action", "theirs", "following"), [("TRUNCATE", 900, 51), ("APPEND", 900, 901), ("APPEND", 5, 51)]
)
def test_sequences_end_where_the_sources_stand_but_never_behind_kept_rows(
    source, target, copy, action, theirs, following
):
    source.run("CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES; SELECT setval('t_id_seq', 50)")
    target.run(f"CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY); SELECT setval('t_id_seq', {theirs})")
    copy(table_action=action)
    assert target.value("INSERT INTO t DEFAULT VALUES RETURNING id") == following


def test_a_sequence_that_only_the_target_has_goes_past_the_rows(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 70 AS id")
    target.run("CREATE TABLE t (id serial)")
    copy()
    assert target.value("INSERT INTO t DEFAULT VALUES RETURNING id") == 71


def test_merge_inserts_and_updates_by_primary_key(source, target, copy):
    source.run("CREATE TABLE t (id int, j json); INSERT INTO t VALUES (1, '\"new\"'), (3, NULL)")
    target.run("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, j json, own text DEFAULT 'd')")
    target.run("INSERT INTO t (j, own) VALUES ('\"old\"', 'kept'), ('2', 'kept')")
    copy(table_action="MERGE", fails="primary key")
    target.run("ALTER TABLE t ADD PRIMARY KEY (id)")
    copy(table_action="MERGE", verify="checksum")
    assert target.rows("TABLE t ORDER BY id") == [(1, "new", "kept"), (2, 2, "kept"), (3, None, "d")]
    source.run("INSERT INTO t VALUES (3, '3')")
    copy(table_action="MERGE", fails="more than one row", foreseen=False)


def test_merge_never_cascades_into_another_table(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS id, 'new' AS code")
    target.run("""
        CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE); INSERT INTO t VALUES (1, 'old');
        CREATE TABLE other (code text REFERENCES t (code) ON UPDATE CASCADE); INSERT INTO other VALUES ('old')""")
    copy(table_action="MERGE", fails="other_code_fkey", foreseen=False)
    assert target.column("TABLE other") == target.column("SELECT code FROM t") == ["old"]


def test_the_checksum_catches_what_the_count_cannot(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS n")
    target.run("""
        CREATE TABLE t AS SELECT 7 AS n; CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := 2; RETURN NEW; END';
        CREATE TRIGGER bump BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION bump()""")
    copy(table_action="APPEND", verify="checksum", fire_triggers=True, fails="checksum", foreseen=False)
    copy(table_action="APPEND", verify="checksum")
    assert target.column("TABLE t") == [7, 1]


def test_a_role_with_only_insert_and_truncate_can_reload(source, target, copy):
    source.run("CREATE TABLE t AS SELECT generate_series(1, 40000) AS id")
    target.run("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (0)")
    reader, loader = (
        source.add_role("GRANT SELECT ON t TO {role}"),
        target.add_role("GRANT INSERT, TRUNCATE ON t TO {role}"),
    )
    notes = copy(source=reader, target=loader, table_action="TRUNCATE").transfers[0].notes
    assert target.checksum("t") == source.checksum("t")
    assert ["sequence" in notes[0], "statistics" in notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("sql", "action", "message"),
    [
        ("CREATE TABLE u (id int REFERENCES t)", "TRUNCATE", "only that table's owner"),
        (
            "CREATE TRIGGER q BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "TRUNCATE",
            "fire_triggers=true",
        ),
        (
            "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
            "APPEND",
            'CREATE TABLE "public"."datatrans_receipts"',
        ),
    ],
)
def test_a_role_that_may_not_do_what_is_needed_is_told_the_remedy(source, target, copy, sql, action, message):
    source.run("CREATE TABLE t AS SELECT 1 AS id")
    target.run(f"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0); {sql}")
    copy(target=target.add_role("GRANT INSERT, TRUNCATE ON t TO {role}"), table_action=action, fails=message)
    assert target.column("TABLE t") == [0]


def test_waiting_for_a_lock_spends_no_attempt(source, target, inline):
    source.run("CREATE TABLE t AS SELECT 1 AS n")
    target.run("CREATE TABLE t (n int)")
    with target.connect() as reader:
        reader.execute("BEGIN; TABLE t")
        run = inline.start(source=source, target=target, schemas="public", table_action="TRUNCATE", retries=0)
        wait_for(lambda: any("another session" in (t.message or "") for t in inline.step(run).transfers))
    assert inline.finish(run).succeeded


def test_replace_does_not_take_a_table_out_of_its_parent(source, target, copy):
    for database in (source, target):
        database.run(
            "CREATE TABLE tool (n int); CREATE TABLE saw () INHERITS (tool); INSERT INTO saw VALUES (1)"
        )
    copy(tables="public.saw", table_action="REPLACE", fails="out of public.tool")
    assert target.column("TABLE tool") == [1]


@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE b",
        "ALTER TABLE b RENAME TO old; CREATE TABLE b (n int)",
        "CREATE TABLE child (n int REFERENCES b); INSERT INTO child VALUES (1)",
        "ALTER TABLE b RENAME TO old; CREATE TABLE b (n int) PARTITION BY LIST (n); ALTER TABLE b ATTACH PARTITION old DEFAULT",
    ],
)
def test_a_table_that_changes_after_the_run_has_looked_at_it_is_loaded_as_it_is(source, target, copy, change):
    source.run(
        "CREATE TABLE a AS SELECT generate_series(1, 1000) AS n; CREATE TABLE b AS SELECT generate_series(1, 2) AS n"
    )
    target.run(f"""
        CREATE TABLE a (n int); CREATE TABLE b (n int PRIMARY KEY); INSERT INTO b VALUES (1);
        CREATE FUNCTION change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {change}; RETURN NULL; END';
        CREATE TRIGGER change AFTER INSERT ON a EXECUTE FUNCTION change()""")
    copy(table_action="TRUNCATE", fire_triggers=True, degree=1)
    assert target.texts("b") == source.texts("b")
    assert target.column(INVALID) == []


def test_statistics_are_left_to_autovacuum_only_where_it_will_gather_them(source, target, copy):
    for table, rows, options in (
        ("few", 10, ""),
        ("many", 1000, ""),
        ("off", 1000, "WITH (autovacuum_enabled = off)"),
    ):
        source.run(
            f"CREATE TABLE {table} {options} AS SELECT generate_series(1, {rows}) AS n; ANALYZE {table}"
        )
    plans = plan_job(make_job(source=source, target=target, schemas="public"))
    assert [plan.table for plan in plans if "ANALYZE" in plan.statements[-1]] == ["public.few", "public.off"]


def test_a_key_that_is_dropped_while_it_is_being_listed_costs_no_attempt(source, target, copy, monkeypatch):
    for database in (source, target):
        database.run("CREATE TABLE t (id int PRIMARY KEY, boss int REFERENCES t)")
    source.run("INSERT INTO t VALUES (1, 1)")
    # No lock can hold the query at that point. A sequence is not rolled back, so only its first answer lacks the key.
    target.run("CREATE SEQUENCE answers")
    definition = "pg_get_constraintdef(k.oid)"
    at_first_gone = f"CASE WHEN nextval('public.answers') > 1 THEN {definition} END"
    monkeypatch.setattr(keys, "_KEYS", keys._KEYS.replace(definition, at_first_gone))
    copy(table_action="TRUNCATE", retries=0)
    assert target.column("SELECT boss FROM t") == [1]
    assert target.value("SELECT last_value FROM answers") > 1
