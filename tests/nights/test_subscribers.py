"""Our own tables in a target do not stop its logical replicas."""

from contextlib import closing

import pytest

from tests.support.attempt import Attempt
from tests.support.waiting import wait_for

TABLE = "CREATE TABLE t (id int PRIMARY KEY)"


@pytest.fixture
def replica(source, target, make_database):
    replica = make_database()
    for database in (source, target, replica):
        database.run(TABLE)
    return replica


@pytest.fixture
def subscribe(target, replica):
    def start():
        target.run("SELECT FROM pg_create_logical_replication_slot(%s, 'pgoutput')", replica.name)
        replica.run(
            f"CREATE SUBSCRIPTION {replica.name} CONNECTION '{target.url}' PUBLICATION everything WITH (create_slot = false)"
        )

    yield start
    replica.run(f"DROP SUBSCRIPTION IF EXISTS {replica.name}")


@pytest.mark.parametrize(
    "job",
    [
        {"table_action": "SYNC"},
        {"table_action": "APPEND"},
        {"table_action": "TRUNCATE", "post_sql": "ANALYZE {table}"},
    ],
)
def test_a_replica_of_all_tables_keeps_up(source, target, replica, subscribe, copy, job):
    target.run("CREATE PUBLICATION everything FOR ALL TABLES")
    subscribe()
    for night in (1, 2):
        source.run(f"TRUNCATE t; INSERT INTO t VALUES ({night})")
        copy(**job)
        wait_for(lambda: replica.texts("t") == target.texts("t"))
    assert 2 in replica.column("TABLE t")
    assert target.column("SELECT tablename FROM pg_publication_tables") == ["t"]
    assert target.value("SELECT count(*) FROM pg_largeobject_metadata") == (job["table_action"] != "SYNC")


def test_a_logged_table_of_marks_is_taken_out_of_the_publication(source, target, replica, copy):
    copy(table_action="SYNC")
    target.run("ALTER TABLE datatrans_marks SET LOGGED; CREATE PUBLICATION everything FOR ALL TABLES")
    copy(table_action="SYNC")
    assert target.column("SELECT tablename FROM pg_publication_tables") == ["t"]


@pytest.mark.parametrize("commits", [False, True])
def test_a_receipt_outside_the_table_tells_whether_an_append_has_landed(source, target, replica, commits):
    target.run("CREATE PUBLICATION everything FOR ALL TABLES")
    source.run("INSERT INTO t VALUES (1)")
    first, second = (
        Attempt(source, target, number, table_action="APPEND", schemas="public", remap_schema=None)
        for number in (1, 2)
    )
    with closing(first), closing(second):
        first.load()
        if commits:
            first.commit()
        assert second.take_over(1) == commits
    assert not target.has_table("datatrans_receipts")
