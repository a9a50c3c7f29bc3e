"""Slices and queries between two PostgreSQL databases."""

import os
import random
from collections import Counter

import pytest

from datatrans.model.changes import FoundBy
from datatrans.operations.inspection import plan_job
from datatrans.operations.runs.runs import retry_run
from datatrans.store.reports.outlooks import read_outlooks
from datatrans.store.runs import runs
from tests.support.inline import make_job

SEEDS = range(int(os.environ.get("DATATRANS_TEST_SEEDS", "1")))
DAYS = [f"2027-03-0{day}" for day in range(1, 5)]
DAILY = {"tables": "public.t", "slice": "public.t:day = {date}"}
PARTITIONS = "PARTITION BY LIST (day);" + "".join(
    f"CREATE TABLE t{at} PARTITION OF t FOR VALUES IN ('{day}');" for at, day in enumerate(DAYS)
)
FILL = "INSERT INTO t SELECT n, date '2027-03-01' + n % 4, 0 FROM generate_series(1, {}) n"
SHAPES = {
    "key": ("PRIMARY KEY (id)", "PRIMARY KEY (shop, id))"),
    "no key": ("CHECK (true)", "CHECK (true))"),
    "partitions": ("PRIMARY KEY (id)", f"PRIMARY KEY (shop, id, day)) {PARTITIONS}"),
}


def make_days(*databases, partitions=""):
    for database in databases:
        database.run(
            f"CREATE TABLE t (id int, day date, v int, PRIMARY KEY (id, day)) {partitions}; {FILL.format(40)}"
        )


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_random_histories(copy, source, target, shape, seed):
    chance, (in_source, in_target) = random.Random(f"{shape} {seed}"), SHAPES[shape]
    source.run(
        f"CREATE TABLE t (id int, day date, v int, {in_source}); {FILL.format(200)}; CREATE VIEW seen AS TABLE t"
    )
    target.run(f"CREATE TABLE t (id int, day date, v int, shop varchar(255), {in_target}")
    for night in range(60):
        shop, day, some = chance.choice("ab"), chance.choice(DAYS), f"id % 23 = {chance.randrange(23)}"
        steps = [
            (source, f"UPDATE t SET v = {night} WHERE {some}"),
            (source, f"UPDATE t SET v = {night}"),
            (source, f"UPDATE t SET day = '{chance.choice(DAYS)}' WHERE {some}"),
            (source, f"DELETE FROM t WHERE {some} AND id > 100"),
            (source, f"INSERT INTO t VALUES ({1000 + night}, '{day}', NULL)"),
            (source, f"INSERT INTO t SELECT * FROM t WHERE id = {night} AND {shape == 'no key'}"),
            (target, f"UPDATE t SET v = -1 WHERE {some}"),
            (target, f"DELETE FROM t WHERE {some}"),
        ]
        for database, sql in (steps := chance.sample(steps, chance.randrange(4))):
            database.run(sql)
        origin = chance.choice(
            [
                {"tables": "public.t"},
                {"tables": "public.seen", "remap_table": "seen:t"},
                {"tables": None, "source_query": "public.t:TABLE t"},
            ]
        )
        action = chance.choice(["SYNC", "SYNC", "TRUNCATE", *(["MERGE"] if shape != "no key" else [])])
        job = {
            "table_action": action,
            "publish": chance.choice(["table", "together"]),
            "verify": chance.choice(["count", "checksum"]),
            "row_hashes": chance.choice(["auto", "auto", "never"]),
            **origin,
        }
        wanted = source.rows("SELECT id, v FROM t WHERE day = %s", day)
        ids, in_slice = [n for n, _ in wanted], f"shop = '{shop}' AND day = '{day}'"
        is_moved = f"shop = '{shop}' AND id = ANY (%s) AND {shape == 'key'}"
        outside = (
            f"SELECT t::text, xmin::text FROM t WHERE NOT ({in_slice}) AND NOT ({is_moved}) ORDER BY 1, 2"
        )
        before = target.rows(outside, ids)
        kept = target.rows(
            f"SELECT id, v FROM t WHERE {in_slice} AND id <> ALL (%s) AND {action == 'MERGE'}", ids
        )
        copy(**job, date=day, add_columns=f"*.*.shop:'{shop}'", slice=f"shop = '{shop}' AND day = {{date}}")
        assert Counter(target.rows(f"SELECT id, v FROM t WHERE {in_slice}")) == Counter(wanted + kept), (
            night,
            job,
            steps,
        )
        assert target.rows(outside, ids) == before, (night, job, steps)


def test_a_slice_that_is_one_partition_is_loaded_as_that_partition(copy, source, target):
    make_days(source, target, partitions=PARTITIONS)
    source.run("UPDATE t SET v = 1")
    files = "SELECT pg_relation_filenode(relid) FROM pg_partition_tree('t') WHERE isleaf ORDER BY relid"
    before, job = (
        target.column(files),
        {**DAILY, "table_action": "TRUNCATE", "date": DAYS[1], "check": "public.t:t.v = 1"},
    )
    [plan] = plan_job(make_job(source=source, target=target, **job))
    assert 'TRUNCATE ONLY "public"."t1"' in plan.statements
    with target.connect() as reader:
        reader.execute(f"BEGIN; SELECT FROM t WHERE day = '{DAYS[0]}'")
        copy(**job)
    assert [old == new for old, new in zip(before, target.column(files), strict=True)] == [
        True,
        False,
        True,
        True,
    ]
    assert target.rows("SELECT day::text, sum(v) FROM t WHERE v > 0 GROUP BY 1") == [(DAYS[1], 10)]


def test_a_partition_that_holds_more_than_the_slice_is_not_emptied(copy, source, target):
    make_days(source, target, partitions=PARTITIONS)
    source.run("UPDATE t SET v = 1")
    copy(tables="public.t", table_action="TRUNCATE", slice=f"day = '{DAYS[1]}' AND id < 10")
    assert target.rows("SELECT count(*), sum(v) FROM t") == [(40, 3)]


def test_a_new_day_brings_its_partition(copy, source, target):
    make_days(source, partitions=PARTITIONS)
    copy(**DAILY, date=DAYS[0])
    source.run(
        "CREATE TABLE t9 PARTITION OF t FOR VALUES IN ('2027-03-09'); INSERT INTO t VALUES (1, '2027-03-09', 9)"
    )
    copy(**DAILY, date="2027-03-09")
    assert (target.value("SELECT count(*) FROM t"), target.column("SELECT v FROM t9")) == (11, [9])
    copy(**DAILY, date="2027-03-09", fails="has rows")


def test_a_slice_by_an_instant_needs_one_zone_at_both_ends(copy, source, target):
    for database in (source, target):
        database.run(
            "CREATE TABLE t AS SELECT timestamptz '2027-03-01 00:00+00' + n * interval '1 h' AS at FROM generate_series(0, 71) n"
        )
    source.run(
        f"ALTER DATABASE {source.name} SET timezone = 'Asia/Seoul'; DELETE FROM t WHERE extract(hour FROM at) = 20"
    )
    job = {"tables": "public.t", "table_action": "SYNC", "slice": "at::date = {date}", "date": DAYS[1]}
    copy(**job, fails="Give the job a timezone")
    [done] = copy(**job, timezone="Asia/Seoul").transfers
    assert (done.rows, done.changes.deleted, target.value("SELECT count(*) FROM t")) == (23, 1, 71)


def test_a_migration_keeps_the_values_outside_the_slice(copy, source, target):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, day date, v text); INSERT INTO t VALUES (1, '2027-03-01', 'a'), (2, '2027-03-02', 'b')"
    )
    copy(tables="public.t")
    source.run("ALTER TABLE t ALTER v TYPE int USING 0")
    copy(
        **DAILY,
        date=DAYS[0],
        table_action="SYNC",
        schema_changes="follow",
        fails="how the rows that the target keeps",
    )
    assert target.column("SELECT v FROM t ORDER BY id") == ["a", "b"]


def test_a_column_that_is_now_left_out_is_not_blanked_outside_the_slice(copy, source, target):
    make_days(source)
    copy(tables="public.t")
    job = {**DAILY, "date": DAYS[0], "table_action": "SYNC", "exclude_columns": "public.t.v"}
    copy(**job, fails="rows outside its slice still have values", foreseen=False)
    copy(**job, reset=True)
    assert target.value("SELECT count(v) FROM t") == 30


def test_children_outside_the_slice_keep_their_parents(copy, source, target):
    for database in (source, target):
        database.run(
            f"CREATE TABLE t (id int PRIMARY KEY, day date, v int REFERENCES t ON DELETE CASCADE);"
            f"{FILL.format(8).replace(', 0', ', NULL')}"
        )
        database.run("UPDATE t SET v = 4 WHERE id = 5")
    source.run("DELETE FROM t WHERE id = 4")
    copy(**DAILY, date=DAYS[0], table_action="SYNC", fails="t_v_fkey", foreseen=False)
    assert target.value("SELECT count(*) FROM t") == 8


def test_another_dates_load_does_not_fix_a_failed_one(copy, inline, source, target):
    def is_fixed():
        with inline.store.read() as db:
            return read_outlooks(db, [runs.get_run(db, failed.id)])[failed.id].is_fixed

    make_days(source, target)
    source.run(f"UPDATE t SET v = -1 WHERE day = '{DAYS[0]}'")
    job = {**DAILY, "table_action": "SYNC", "check": "public.t:v >= 0"}
    failed = copy(**job, date=DAYS[0], fails="is not true", foreseen=False)
    source.run("UPDATE t SET v = 1")
    copy(**job, date=DAYS[1])
    assert not is_fixed()
    assert inline.finish(retry_run(inline.store, failed.id, lambda _, begin, __: begin(None)).id).succeeded
    assert (is_fixed(), target.column("SELECT DISTINCT day::text FROM t WHERE v = 1 ORDER BY 1")) == (
        True,
        DAYS[:2],
    )


def test_replace_is_refused(copy, source):
    make_days(source)
    copy(**DAILY, table_action="REPLACE", fails="would drop the other rows")


@pytest.mark.parametrize(
    "origin", [{"tables": "public.v"}, {"tables": None, "source_query": "public.v:TABLE v"}]
)
def test_sync_of_a_view_or_query_moves_only_the_changed_rows(copy, source, target, origin):
    source.run(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t AS SELECT n AS id, repeat(md5(n::text), 9) AS long FROM generate_series(1, 5000) n;"
        "CREATE VIEW v AS SELECT *, 'ok'::mood AS mood, 1.5::numeric(4, 2) AS price FROM t"
    )
    job = {
        **origin,
        "source": source.add_role("GRANT SELECT ON t, v TO {role}"),
        "table_action": "SYNC",
        "primary_key": "public.v:id",
    }
    [first] = copy(**job).transfers
    source.run(
        "UPDATE t SET long = 'new' WHERE id = 7; DELETE FROM t WHERE id = 8; INSERT INTO t VALUES (0, 'x')"
    )
    [second] = copy(**job).transfers
    changes = second.changes
    assert (changes.found_by, changes.inserted, changes.updated, changes.deleted) == (FoundBy.HASHES, 1, 1, 1)
    assert (target.texts("v"), second.bytes < first.bytes / 8) == (source.texts("v"), True)
    source.run("INSERT INTO t VALUES (9, 'twice')")
    copy(**job, fails="more than one row for the key", foreseen=False)


def test_a_query_that_gives_other_values_each_time_is_read_whole(copy, source, target):
    job = {"tables": None, "table_action": "SYNC"}
    query = "public.q:SELECT n, CASE WHEN n = 1 THEN random() END AS r FROM generate_series(1, 50) n"
    copy(**job, source_query=query)
    [done] = copy(**job, source_query=query).transfers
    assert (done.changes.found_by, target.value("SELECT count(*) FROM q")) == (FoundBy.ALL_ROWS, 50)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT 1 AS a, 2 AS a", "several columns named"),
        ("SELECT 1 + 1", "without a name"),
        ("SELECT * FROM missing", "source_query cannot be evaluated on the source"),
        ("WITH gone AS (DELETE FROM t RETURNING *) TABLE gone", "cannot be evaluated"),
    ],
)
def test_a_bad_query_fails_its_table_and_changes_nothing(copy, source, target, sql, cause):
    make_days(source)
    copy(tables=None, source_query=f"public.q:{sql}", fails=cause)
    assert (source.value("SELECT count(*) FROM t"), target.has_table("q")) == (40, False)


def test_the_rules_for_rows_and_columns_hold_for_a_query(copy, source, target):
    make_days(source)
    job = {"tables": None, "source_query": "public.q:TABLE t", "query": "public.q:id < 3"}
    copy(**job, exclude_columns="public.q.vv", fails="has no column")
    copy(**job, exclude_columns="public.q.v", add_columns="public.q.next:id + 1")
    assert target.texts("q") == ["(1,2027-03-02,2)", "(2,2027-03-03,3)"]
    assert not copy(table_action="SYNC").warnings


def test_a_foreign_key_to_a_key_that_is_replaced_is_left_out(copy, source, target):
    source.run(
        "CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE lines (id int PRIMARY KEY, o int REFERENCES orders)"
    )
    run = copy(add_columns="public.*.shop:'a'", primary_key="(shop, id)")
    assert "another primary key" in str([transfer.notes for transfer in run.transfers])
    assert (
        target.column(
            "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype IN ('p', 'f') AND connamespace = 2200"
        )
        == ["PRIMARY KEY (shop, id)"] * 2
    )
