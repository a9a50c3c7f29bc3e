"""Where many rows differ, SYNC swaps in a new copy of the table, and nothing but its rows shows that."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from datatrans.databases.postgres import locks
from datatrans.databases.postgres.swap import exchange
from datatrans.databases.postgres.sync.find import Finder
from datatrans.operations.inspection import plan_job
from tests.support.inline import make_job
from tests.support.schemas import dump_schema
from tests.support.swaps import STAGING, join_notes, list_swapped
from tests.support.waiting import wait_for

TABLE = """
CREATE TABLE t (id int PRIMARY KEY, kind varchar(9) CHECK (kind IN ('a', 'b')), n int, pad text);
INSERT INTO t SELECT n, 'a', n, 'x' FROM generate_series(1, {}) n
"""
# What a warehouse's owner adds to the table. {role} is another role.
ADDITIONS = [
    "CREATE VIEW v WITH (security_barrier, check_option = local) AS SELECT * FROM t WHERE kind IN ('a', 'b'); GRANT SELECT ON v TO {role}",
    'CREATE SCHEMA "re ports"; CREATE VIEW "re ports"."a%s" AS SELECT t.id, t.n, to_json(t) AS j FROM t GROUP BY id; '
    'CREATE VIEW above AS TABLE "re ports"."a%s"; COMMENT ON VIEW "re ports"."a%s" IS $$it\'s$$',
    "CREATE VIEW theirs AS SELECT count(*) FROM t; ALTER VIEW theirs OWNER TO {role}",
    "GRANT SELECT, INSERT ON t TO {role} WITH GRANT OPTION; GRANT UPDATE (n) ON t TO PUBLIC; REVOKE TRIGGER ON t FROM postgres",
    "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC; ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO {role}",
    "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY own ON t TO {role} USING (kind IN ('a', 'c')); "
    "CREATE POLICY less ON t AS RESTRICTIVE FOR UPDATE USING (n > 0) WITH CHECK (n IN (SELECT id FROM t)); COMMENT ON POLICY own ON t IS 'p'",
    "CREATE FUNCTION boom() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE $$fired$$; END'; "
    "CREATE TRIGGER a BEFORE INSERT OR UPDATE OF n ON t FOR EACH ROW WHEN (NEW.n > 0) EXECUTE FUNCTION boom('x'); "
    "CREATE TRIGGER b AFTER DELETE ON t REFERENCING OLD TABLE AS o EXECUTE FUNCTION boom(); CREATE TRIGGER c AFTER TRUNCATE ON t EXECUTE FUNCTION boom(); "
    "ALTER TABLE t ENABLE ALWAYS TRIGGER a, DISABLE TRIGGER b; COMMENT ON TRIGGER c ON t IS 'c'",
    "COMMENT ON TABLE t IS E'a\\\\b\\n'; COMMENT ON COLUMN t.n IS 'n'; COMMENT ON CONSTRAINT t_pkey ON t IS 'k'; COMMENT ON INDEX t_pkey IS 'i'; "
    "COMMENT ON CONSTRAINT t_kind_check ON t IS 'c'",
    "CREATE INDEX own ON t (lower(pad) DESC, n) INCLUDE (kind) WITH (fillfactor = 70) WHERE kind IN ('a', 'b'); ALTER INDEX own ALTER 1 SET STATISTICS 7",
    "ALTER TABLE t ADD CONSTRAINT late UNIQUE (n, id) WITH (fillfactor = 80) DEFERRABLE INITIALLY DEFERRED, ADD EXCLUDE (id WITH =) WHERE (n < 0)",
    "ALTER TABLE t CLUSTER ON t_pkey, REPLICA IDENTITY USING INDEX t_pkey",
    "ALTER TABLE t SET (fillfactor = 90, toast.autovacuum_enabled = off), ALTER pad SET STORAGE EXTERNAL, ALTER pad SET COMPRESSION pglz, "
    "ALTER n SET STATISTICS 9, ALTER n SET (n_distinct = -1), ALTER n SET DEFAULT 3",
    "ALTER TABLE t ADD gone int, ADD twice int GENERATED ALWAYS AS (2 * n) STORED, ADD own text NOT NULL DEFAULT 'x'; ALTER TABLE t DROP gone",
    "ALTER TABLE t ALTER id ADD GENERATED ALWAYS AS IDENTITY (START 500 INCREMENT 2 CACHE 3); GRANT USAGE ON t_id_seq TO {role}; "
    "COMMENT ON SEQUENCE t_id_seq IS 's'",
    "CREATE SEQUENCE numbers OWNED BY t.n; CREATE TABLE drawer (n int DEFAULT nextval('numbers'))",
    "CREATE TABLE kinds (kind varchar PRIMARY KEY); INSERT INTO kinds VALUES ('a'), ('b'); "
    "ALTER TABLE t ADD FOREIGN KEY (kind) REFERENCES kinds ON DELETE CASCADE DEFERRABLE, ADD FOREIGN KEY (id) REFERENCES t",
]
OBSTACLES = {
    "CREATE MATERIALIZED VIEW m AS TABLE t": "materialized view public.m depends on it",
    "CREATE TABLE child (id int REFERENCES t)": "foreign key child_id_fkey of public.child points at it",
    "CREATE TABLE holder (whole t)": "column whole of table public.holder depends on it",
    "CREATE FUNCTION f() RETURNS bigint RETURN (SELECT count(*) FROM t)": "function public.f() depends on it",
    "CREATE STATISTICS s ON id, n FROM t": "statistics object public.s depends on it",
    "CREATE PUBLICATION p FOR TABLE t": "in publication p depends on it",
    "CREATE PUBLICATION p FOR ALL TABLES": "a publication takes in all tables",
    "CREATE TABLE other (); CREATE POLICY p ON other USING (EXISTS (TABLE t))": "policy p on table public.other depends on it",
    "CREATE VIEW v AS SELECT 1; CREATE RULE r AS ON DELETE TO v DO INSTEAD DELETE FROM t": "rule r on view public.v depends on it",
    "CREATE TABLE above (); ALTER TABLE t INHERIT above": "inheritance",
    "ALTER TABLE t ADD CHECK (n <> 0) NOT VALID": "a constraint that is not valid",
    "ALTER TABLE t ADD loaded_at timestamptz DEFAULT now()": "own column loaded_at keeps its values",
    "CREATE FUNCTION e() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'; CREATE EVENT TRIGGER e ON sql_drop EXECUTE FUNCTION e()": "event triggers",
}
ROWS = "(SELECT id, kind, n, pad FROM t)"


@pytest.fixture
def sync(source, target, copy):
    """The table has been copied once. Each call is a night on which all its rows have changed."""

    def run(change="UPDATE t SET n = n + 1", **parameters):
        source.run(change)
        result = copy(tables="public.t", **{"table_action": "SYNC", **parameters})
        assert result.error or target.checksum(ROWS) == source.checksum(ROWS)
        assert target.column(STAGING) == []
        return result

    def start(rows=20):
        source.run(TABLE.format(rows))
        copy(tables="public.t", table_action="SYNC")
        return run

    return start


def add_to_table(target, statements):
    role = target.add_role().split("//")[1].split(":")[0]
    for sql in statements:
        target.run(sql.replace("{role}", role))


@pytest.mark.parametrize("seed", range(4))
def test_the_dump_is_the_same_after_a_swap(sync, target, forced_swaps, seed):
    night, chance = sync(), random.Random(seed)
    add_to_table(target, chance.sample(ADDITIONS, len(ADDITIONS) if seed == 0 else 6))
    before, oid = dump_schema(target), target.value("SELECT 't'::regclass::oid")
    for _ in range(2):
        run = night()
        assert list_swapped(run) == ["t"], join_notes(run)
        assert dump_schema(target) == before
    assert target.value("SELECT 't'::regclass::oid") != oid


def test_a_swap_keeps_the_owner_the_tablespaces_and_an_identity_past_the_rows(sync, target, forced_swaps):
    night = sync()
    target.run("SET allow_in_place_tablespaces = on")
    target.run(f"CREATE TABLESPACE {target.name} LOCATION ''")
    add_to_table(
        target,
        [ADDITIONS[13], f"ALTER TABLE t OWNER TO {{role}}; ALTER INDEX t_pkey SET TABLESPACE {target.name}"],
    )
    before = dump_schema(target)
    assert list_swapped(night()) == ["t"]
    assert dump_schema(target) == before
    assert target.value("SELECT nextval('t_id_seq')") == 22
    assert target.column("SELECT relname FROM pg_class WHERE reltablespace > 16383") == ["t_pkey"]


def test_a_plain_owner_swaps(source, target, copy, forced_swaps):
    url = target.add_role("GRANT CREATE ON SCHEMA public TO {role}")
    source.run(TABLE.format(20))
    copy(target=url)
    with target.connect(url) as owner:
        owner.execute("CREATE VIEW v AS TABLE t")
    assert list_swapped(copy(target=url, table_action="SYNC")) == ["t"]
    target.run("CREATE VIEW not_ours AS TABLE t")
    assert "this role cannot replace view public.not_ours" in join_notes(
        copy(target=url, table_action="SYNC")
    )


def test_what_is_not_carried_over_keeps_the_table_in_place(
    sync, source, target, make_database, forced_swaps, copy
):
    sync()
    target.close()
    for number, (sql, cause) in enumerate(OBSTACLES.items()):
        clone = make_database(f"TEMPLATE {target.name}")
        clone.run(sql)
        source.run(f"UPDATE t SET n = {number + 1}")
        [plan] = plan_job(make_job(source=source, target=clone, tables="public.t", table_action="SYNC"))
        run = copy(target=clone, table_action="SYNC")
        assert cause in " ".join(plan.notes)
        assert (list_swapped(run), cause in join_notes(run)) == ([], True), join_notes(run)
        assert clone.checksum(ROWS) == source.checksum(ROWS)


def test_a_swap_that_would_lose_something_is_undone(sync, target, forced_swaps, monkeypatch):
    night = sync()
    add_to_table(target, ADDITIONS[:1])
    before = dump_schema(target)
    monkeypatch.setattr(exchange, "keep_casts", str)
    assert "would not come back exactly as it is" in join_notes(night())
    assert dump_schema(target) == before


@pytest.mark.parametrize(
    ("change", "parameters", "is_swapped"),
    [
        ("UPDATE t SET n = -n WHERE id % 2 = 0", {}, True),
        ("UPDATE t SET n = -n WHERE id % 50 = 0", {}, False),
        ("UPDATE t SET n = n", {}, False),
        ("UPDATE t SET n = -n", {"reset": True, "verify": "checksum"}, True),
        ("UPDATE t SET n = -n", {"swap": "never"}, False),
        ("UPDATE t SET n = -n", {"table_action": "MERGE"}, False),
        ("UPDATE t SET n = -n", {"table_action": "TRUNCATE"}, False),
    ],
)
def test_sync_swaps_where_many_rows_really_differ(sync, change, parameters, is_swapped):
    night = sync(40_000)
    assert bool(list_swapped(night(change, **parameters))) == is_swapped
    if is_swapped:
        [transfer] = night("UPDATE t SET n = 0 WHERE id = 1").transfers
        assert (transfer.changes.written, transfer.changes.found_by) == (1, "row versions")


@pytest.mark.parametrize("is_target_partitioned", [False, True])
def test_partitions_are_sampled_once_and_only_for_a_target_that_can_be_swapped(
    source, target, copy, monkeypatch, is_target_partitioned
):
    table = "CREATE TABLE t (id int PRIMARY KEY, n int)"
    source.run(f"{table} PARTITION BY HASH (id)")
    for n in range(20):
        source.run(f"CREATE TABLE t_{n} PARTITION OF t FOR VALUES WITH (MODULUS 20, REMAINDER {n})")
    source.run("INSERT INTO t SELECT n, n FROM generate_series(1, 40000) n")
    if not is_target_partitioned:
        target.run(table)
    copy(tables="public.t", table_action="SYNC")
    estimates, sample = [], Finder._sample_rows

    def record(*arguments):
        estimates.append(sample(*arguments))
        return estimates[-1]

    monkeypatch.setattr(Finder, "_sample_rows", record)
    source.run("UPDATE t SET n = -n")
    run = copy(tables="public.t", table_action="SYNC")
    assert target.checksum("t") == source.checksum("t")
    if is_target_partitioned:
        assert (estimates, list_swapped(run)) == ([], [])
        assert "partitioned" in join_notes(run)
    else:
        assert (estimates, list_swapped(run)) == ([(1, pytest.approx(40_000, rel=0.5))], ["t"])


@pytest.mark.parametrize("has_key", [True, False])
def test_the_rows_of_a_view_are_swapped_in_frozen(source, target, copy, has_key):
    source.run(f"{TABLE.format(20_000)}; CREATE VIEW v AS TABLE t")
    copy(tables="public.v")
    if has_key:
        target.run("ALTER TABLE v ADD PRIMARY KEY (id)")
    for change, swapped in (("n = -n, pad = E'\\\\\\t'", ["v"]), ("n = 0 WHERE id < 9", [])):
        source.run(f"UPDATE t SET {change}")
        with target.connect() as reader:
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            run = copy(tables="public.v", table_action="SYNC")
            assert reader.execute("SELECT count(*) FROM v").fetchone() == (20_000,)
        assert (list_swapped(run), target.checksum("v")) == (swapped, source.checksum("v"))


def test_the_rows_of_a_view_reach_the_copy_unchanged(source, target, copy):
    source.run(
        """CREATE VIEW v AS SELECT n, '<?xml version="1.0"?><a/>'::xml AS x, n / 7::float8 AS f, t, ARRAY[t] AS a
        FROM generate_series(1, 4000) n, unnest(ARRAY['', NULL, E'\\\\.\\r\\n"']) t"""
    )
    target.run("CREATE TABLE v AS SELECT 0 AS n, NULL::xml AS x, 0::float8 AS f, '' AS t, ARRAY[''] AS a")
    assert list_swapped(copy(tables="public.v", table_action="SYNC", verify="checksum")) == ["v"]
    rows = "(SELECT n, x::text, f, t, a FROM v)"
    assert target.checksum(rows) == source.checksum(rows)


def test_a_copy_that_cannot_be_created_leaves_the_way_in_place(source, target, copy, forced_swaps):
    url = target.add_role("GRANT CREATE ON SCHEMA public TO {role}")
    source.run(TABLE.format(20))
    copy(target=url)
    target.run("SET allow_in_place_tablespaces = on")
    target.run(f"CREATE TABLESPACE {target.name} LOCATION ''")
    target.run(f"ALTER TABLE t SET TABLESPACE {target.name}")
    source.run("UPDATE t SET n = 0")
    assert "permission denied for tablespace" in join_notes(copy(target=url, table_action="SYNC"))
    assert (target.texts("t"), target.column(STAGING)) == (source.texts("t"), [])


def test_a_reader_with_an_older_snapshot_finds_all_rows(sync, target):
    night = sync(40_000)
    target.run("CREATE VIEW v AS TABLE t")
    with target.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        assert list_swapped(night()) == ["t"]
        assert reader.execute("SELECT count(*), (SELECT n FROM t WHERE id = 7) FROM v").fetchone() == (
            40_000,
            8,
        )


@pytest.mark.parametrize("read", ["t", "v", "kinds"])
def test_under_a_long_report_the_staged_rows_are_applied_in_place(
    sync, target, forced_swaps, monkeypatch, read
):
    monkeypatch.setattr(locks, "_TRIES", 2)
    night = sync()
    add_to_table(target, [ADDITIONS[0], ADDITIONS[6], ADDITIONS[15]])
    before = dump_schema(target)
    with target.connect() as report:
        report.execute(f"BEGIN; TABLE {read}")
        run = night("UPDATE t SET n = 0 WHERE id < 4; DELETE FROM t WHERE id = 9")
    assert (
        str(run.transfers[0].changes) == "0 inserted, 3 updated, 1 deleted, 16 unchanged, found by all rows"
    )
    assert "since other sessions kept it, its views or its parents in use" in join_notes(run)
    assert dump_schema(target) == before


def test_a_swap_gets_through_among_readers_that_lock_in_another_order(sync, target, forced_swaps):
    night, is_over = sync(), []
    add_to_table(target, [ADDITIONS[0], ADDITIONS[15]])
    query = "SELECT pg_sleep(0.003) FROM kinds LIMIT 1; SELECT pg_sleep(0.003) FROM t LIMIT 1; SELECT count(*) FROM v"

    def read():
        with target.connect() as reader:
            while not is_over:
                assert reader.execute(query).set_result(2).fetchone() == (20,)

    with ThreadPoolExecutor() as threads:
        readers = [threads.submit(read) for _ in range(2)]
        try:
            wait_for(lambda: list_swapped(night()), "a swap")
        finally:
            is_over.append(True)
    assert [reader.result() for reader in readers] == [None, None]


def test_children_of_one_parent_are_all_swapped(datatrans, source, target):
    source.run("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1)")
    for name, rows in (("a", 30_000), ("b", 30_000), ("c", 200_000)):
        source.run(f"CREATE TABLE {name} AS SELECT generate_series(1, {rows}) AS id, 1 AS parent, 0 AS n")
        source.run(f"ALTER TABLE {name} ADD PRIMARY KEY (id), ADD FOREIGN KEY (parent) REFERENCES parent")
    job = {"source": source, "target": target, "schemas": "public", "table_action": "SYNC"}
    datatrans.run(**job)
    source.run("UPDATE a SET n = 1; UPDATE b SET n = 1; UPDATE c SET n = 1")
    assert datatrans.run(**job).stdout.count("by swapping") == 3


def test_bad_rows_fail_a_swap_in_the_table_s_own_words(sync, source, target, forced_swaps):
    night = sync()
    target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (n < 99), ADD CONSTRAINT once UNIQUE (n)")
    before = target.texts("t")
    for change, cause in (
        ("n = 99", 'relation "t" violates check constraint "small"'),
        ("n = 1", 'unique constraint "once"'),
    ):
        run = night(f"UPDATE t SET {change}", fails=cause, foreseen=False)
        assert ("datatrans_staging" in run.transfers[0].message, target.texts("t")) == (False, before)


def test_columns_that_exchange_names_are_followed_after_a_swap(source, target, copy, forced_swaps):
    job = {"table_action": "SYNC", "schema_changes": "follow"}
    source.run("CREATE TABLE t (gone int, a int, b int); INSERT INTO t VALUES (0, 1, 2)")
    copy(**job)
    for database in (source, target):
        database.run("ALTER TABLE t DROP gone")
    target.run("CREATE VIEW v AS SELECT a FROM t")
    copy(**job)
    assert list_swapped(copy(**job)) == ["t"]
    source.run("ALTER TABLE t RENAME b TO c; ALTER TABLE t RENAME a TO b; ALTER TABLE t RENAME c TO a")
    copy(**job)
    assert (target.rows("SELECT a, b FROM t"), target.column("TABLE v")) == ([(2, 1)], [1])
