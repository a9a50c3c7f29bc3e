"""What a mark must not be trusted past, and what it must not cost the target."""

import pytest

from datatrans.databases.postgres.catalog.versions import Version
from datatrans.databases.postgres.sync.row_versions import write_is_newer


def test_a_key_that_was_not_unique_at_the_mark_pairs_no_rows(sync, source, target):
    source.run(
        "CREATE TABLE t AS SELECT generate_series(1, 20) AS id, 'first' AS v UNION ALL SELECT 1, 'second'"
    )
    sync()
    source.run("DELETE FROM t WHERE id = 1 AND v = 'first'; ALTER TABLE t ADD PRIMARY KEY (id)")
    target.run("DELETE FROM t WHERE v = 'second'; ALTER TABLE t ADD PRIMARY KEY (id)")
    sync()
    assert target.texts("t") == source.texts("t")


@pytest.mark.parametrize("end", ["source", "target"])
def test_a_column_that_is_replaced_in_a_detached_partition_is_noticed(sync, source, target, end, request):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, card text) PARTITION BY RANGE (id); CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (11);
        CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (11) TO (99); INSERT INTO t SELECT n, 'card' || n FROM generate_series(1, 20) n
    """)
    sync()
    request.getfixturevalue(end).run("""
        ALTER TABLE t DETACH PARTITION t1; ALTER TABLE t1 DROP card; ALTER TABLE t1 ADD card text;
        ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (1) TO (11)
    """)
    assert sync().updated == 10
    assert target.texts("t") == source.texts("t")


@pytest.mark.parametrize(
    ("age", "newer_condition"), [(1, True), (-5, True), (-(2**31) + 5, False), (10**6, False)]
)
def test_a_frozen_row_whose_id_has_wrapped_around_is_not_new(source, age, newer_condition):
    with source.connect() as session, session.transaction():
        [(own,)] = session.execute("SELECT pg_current_xact_id()::text::bigint")
        condition = write_is_newer(Version("", f"{own - 10}:{own}:"))
        row = f"(SELECT '{(own - age) % 2**32}'::xid AS xmin) t"
        assert session.execute(f"SELECT {condition} FROM {row}").fetchone() == (newer_condition,)


@pytest.mark.parametrize(
    "read", [{"tables": "public.t", "query": "public.t:id NOT IN (TABLE paused)"}, {"tables": "public.v"}]
)
def test_an_incremental_merge_updates_a_row_that_changed_while_it_was_hidden(sync, source, target, read):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, v text, version int); INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2);
        CREATE TABLE paused (id int); CREATE VIEW v AS SELECT * FROM t WHERE id NOT IN (TABLE paused)
    """)
    target.run(f"CREATE TABLE {read['tables']} (id int PRIMARY KEY, v text, version int)")
    job = {**read, "table_action": "MERGE", "incremental": f"{read['tables']}:version"}
    for change in (
        "SELECT",
        "INSERT INTO paused VALUES (1); UPDATE t SET v = 'b', version = id + 2",
        "DELETE FROM paused",
    ):
        source.run(change)
        changes = sync(**job)
    assert (target.texts(read["tables"]), changes.found_by) == (source.texts("t"), "incremental column")


def test_a_wildcard_cursor_leaves_a_table_without_a_key_to_be_compared_in_full(sync, source, target):
    source.run("CREATE TABLE log AS SELECT 'a' AS v, now() AS u")
    sync(incremental="public.*:u")
    source.run("INSERT INTO log VALUES ('b', '2000-01-01')")
    assert sync(incremental="public.*:u").inserted == 1
    assert target.texts("log") == source.texts("log")


def test_a_published_table_without_a_key_gains_a_row(sync, source, target):
    source.run("CREATE TABLE t AS SELECT generate_series(1, 20) AS n")
    target.run("CREATE PUBLICATION everything FOR ALL TABLES")
    sync()
    source.run("INSERT INTO t VALUES (99)")
    assert sync().inserted == 1
