"""A load changes what it meant to, and nothing else."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from datatrans.operations.inspection import plan_job
from tests.support.inline import make_job
from tests.support.waiting import wait_for

SWAP_DESKS = "UPDATE t SET desk = 0 WHERE id = 1; UPDATE t SET desk = 1 WHERE id = 2; UPDATE t SET desk = 2 WHERE id = 1"
SELF_REFERENCES = {
    **{
        f"a swap under {action}": (
            "SYNC",
            f"CREATE TABLE t (id int PRIMARY KEY, desk int UNIQUE, boss int REFERENCES t ON DELETE {action})",
            f"{SWAP_DESKS}; INSERT INTO t VALUES (21, 21, 1)",
        )
        for action in ("SET NULL", "CASCADE")
    },
    "a code that is used again": (
        "MERGE",
        "CREATE TABLE t (id int PRIMARY KEY, desk int UNIQUE, boss int REFERENCES t (desk) ON UPDATE CASCADE)",
        "UPDATE t SET desk = -1 WHERE id = 1; INSERT INTO t VALUES (21, 1, NULL), (22, 22, 1)",
    ),
    "no primary key": (
        "SYNC",
        "CREATE TABLE t (id int UNIQUE, desk int, boss int REFERENCES t (id) ON DELETE CASCADE)",
        "UPDATE t SET desk = 0 WHERE id = 1; INSERT INTO t VALUES (21, 21, 1)",
    ),
}


@pytest.mark.parametrize("setting", ["track_counts = on", "track_counts = off"])
@pytest.mark.parametrize("fire_triggers", [False, True])
@pytest.mark.parametrize("case", SELF_REFERENCES)
def test_a_key_to_itself_does_not_act_on_the_rows_just_written(
    source, target, copy, case, fire_triggers, setting
):
    action, table, change = SELF_REFERENCES[case]
    target.run(f"ALTER DATABASE {target.name} SET {setting}")
    source.run(f"{table}; INSERT INTO t SELECT n, n FROM generate_series(1, 20) n")
    copy(table_action=action)
    source.run(change)
    copy(table_action=action, fire_triggers=fire_triggers)
    assert target.texts("t") == source.texts("t")
    assert target.column("SELECT convalidated FROM pg_constraint WHERE contype = 'f'") == [True]


def make_codes(source, copy, type_):
    source.run(
        f"CREATE TABLE t (code {type_} PRIMARY KEY); INSERT INTO t SELECT 'k' || n FROM generate_series(1, 20) n"
    )
    copy(table_action="SYNC")
    source.run("DELETE FROM t WHERE code = 'k1'")


def test_a_cascade_by_the_keys_own_equality_deletes_no_row_outside_the_run(source, target, copy):
    make_codes(source, copy, "char(4)")
    target.run(
        "CREATE TABLE notes (code text REFERENCES t ON DELETE CASCADE); INSERT INTO notes VALUES ('k1  ')"
    )
    copy(table_action="SYNC", fails="notes_code_fkey", foreseen=False)
    assert target.rows("SELECT (SELECT count(*) FROM t), count(*) FROM notes") == [(20, 1)]


def test_a_child_that_the_role_cannot_read_loses_no_row(source, target, copy):
    make_codes(source, copy, "text")
    target.run(
        "CREATE TABLE notes (code text REFERENCES t ON DELETE CASCADE); INSERT INTO notes VALUES ('k1')"
    )
    role = target.add_role("GRANT ALL ON t, datatrans_marks TO {role}")
    copy(target=role, table_action="SYNC", fails="notes_code_fkey", foreseen=False)
    assert target.value("SELECT count(*) FROM notes") == 1
    target.run("UPDATE notes SET code = 'k2'")
    copy(target=role, table_action="SYNC")
    assert target.rows("SELECT (SELECT count(*) FROM t), count(*) FROM notes") == [(19, 1)]


def test_two_collations_do_not_fail_a_harmless_delete(source, target, copy):
    make_codes(source, copy, 'text COLLATE "C"')
    target.run(
        """CREATE TABLE notes (code text COLLATE "POSIX" REFERENCES t ON DELETE CASCADE); INSERT INTO notes VALUES ('k2')"""
    )
    copy(table_action="SYNC")
    assert target.rows("SELECT (SELECT count(*) FROM t), count(*) FROM notes") == [(19, 1)]


def test_a_function_of_the_target_writes_no_other_table_unless_triggers_may_fire(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS id")
    target.run("""
        CREATE TABLE counter AS SELECT 0 AS n;
        CREATE FUNCTION draw() RETURNS int LANGUAGE sql AS 'UPDATE counter SET n = n + 1 RETURNING n';
        CREATE TABLE t (id int PRIMARY KEY, number int DEFAULT draw())
    """)
    copy(table_action="MERGE", fails="also change rows in public.counter", foreseen=False)
    assert target.column("TABLE counter") == [0]
    copy(table_action="MERGE", fire_triggers=True, post_sql="UPDATE counter SET n = n + 10")
    assert target.column("TABLE counter") == [11]


def test_a_role_that_owns_nothing_deletes_a_parent_after_its_child(source, target, copy):
    for database in (source, target):
        database.run(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE)"
        )
    source.run("INSERT INTO t VALUES (1), (2); INSERT INTO c VALUES (1, 1), (2, 2)")
    role = target.add_role("GRANT SELECT, INSERT, UPDATE, DELETE ON t, c TO {role}")
    copy(target=role, table_action="SYNC")
    source.run("DELETE FROM t WHERE id = 2")
    copy(target=role, table_action="SYNC")
    assert (target.texts("t"), target.texts("c")) == (["(1)"], ["(1,1)"])


def test_sync_refuses_a_key_with_a_column_that_the_source_does_not_supply(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS id")
    target.run(
        "CREATE TABLE t (shop int DEFAULT 1, id int, PRIMARY KEY (shop, id)); INSERT INTO t VALUES (2, 1)"
    )
    copy(table_action="SYNC", fails="SYNC needs the key column shop from the source")
    assert target.texts("t") == ["(2,1)"]


def test_plan_says_when_sync_would_delete_most_of_a_table(source, target, copy):
    source.run("CREATE TABLE t AS SELECT n, n % 31 AS day FROM generate_series(1, 3100) n")
    copy(table_action="SYNC")

    def list_problems(**more):
        [plan] = plan_job(
            make_job(source=source, target=target, tables="public.t", table_action="SYNC", **more)
        )
        return plan.problems

    assert (
        "would delete at least 3,000 of the target's 3,100 rows" in list_problems(query="public.t:day = 0")[0]
    )
    assert (
        list_problems(query="public.t:day > 0")
        == list_problems(query="public.t:day = 0", max_shrink="100%")
        == []
    )


@pytest.mark.parametrize(("type_", "second"), [("citext", "U1"), ("char(9)", "u1 "), ("blind", "U1")])
def test_merge_does_not_fold_two_keys_of_the_source_into_one(source, target, copy, type_, second):
    source.run(
        "CREATE TABLE t (email text PRIMARY KEY, v int); INSERT INTO t SELECT 'u' || n, n FROM generate_series(1, 20) n"
    )
    target.run("CREATE EXTENSION citext; CREATE DOMAIN blind AS citext")
    target.run(f"CREATE TABLE t (email {type_} PRIMARY KEY, v int)")
    copy(table_action="MERGE")
    source.run("INSERT INTO t VALUES (%s, 999)", second)
    copy(
        table_action="MERGE",
        fails="does not fit" if " " in second else "more than one row for the key",
        foreseen=False,
    )
    assert target.value("SELECT v FROM t WHERE email = 'u1'") == 1


def test_an_incremental_merge_notices_that_the_sources_key_has_widened(source, target, copy):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, tenant int DEFAULT 1, v text, u timestamptz);
        INSERT INTO t SELECT n, 1, 'old', timestamptz '2024-01-01' + n * interval '1 day' FROM generate_series(1, 20) n
    """)
    job = {"table_action": "MERGE", "incremental": "public.t:u"}
    copy(**job)
    source.run(
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (tenant, id); INSERT INTO t VALUES (1, 2, 'other', now())"
    )
    copy(**job, fails="to PRIMARY KEY (tenant, id). Give schema_changes=follow", foreseen=False)
    assert target.rows("SELECT tenant, v FROM t WHERE id = 1") == [(1, "old")]


FAMILY = "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2); CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p)"
ORPHANS = "SELECT count(*) FROM c WHERE p NOT IN (TABLE p)"


def test_a_role_that_cannot_lock_the_child_leaves_no_orphan_of_a_parent_deleted_meanwhile(
    inline, source, target
):
    source.run(f"{FAMILY}; INSERT INTO c VALUES (1, 1), (2, 2)")
    target.run(FAMILY)
    may_suspend = (
        ["GRANT SET ON PARAMETER session_replication_role TO {role}"]
        if target.run("SELECT").connection.info.server_version >= 150000
        else []
    )
    role = target.add_role("GRANT INSERT, SELECT ON c TO {role}; GRANT SELECT ON p TO {role}", *may_suspend)
    with closing(target.connect()) as deleter, ThreadPoolExecutor() as thread:
        deleter.execute("BEGIN; DELETE FROM p WHERE id = 1")
        finishing = thread.submit(inline.finish, inline.start(source=source, target=role, tables="public.c"))
        wait_for(
            lambda: (
                finishing.done()
                or target.value(
                    "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
                )
            )
        )
        deleter.execute("COMMIT")
    assert not finishing.result().succeeded
    assert target.value(ORPHANS) == 0


@pytest.mark.parametrize("action", ["SYNC", "APPEND", "TRUNCATE"])
@pytest.mark.parametrize("rights", ["SUPERUSER", "NOSUPERUSER"])
def test_a_login_that_is_a_replica_by_default_leaves_no_orphan(source, target, copy, action, rights):
    source.run(f"{FAMILY}; INSERT INTO p VALUES (3); INSERT INTO c VALUES (1, 1), (3, 3)")
    target.run(FAMILY)
    role = target.add_role(
        f"ALTER ROLE {{role}} {rights}; ALTER ROLE {{role}} SET session_replication_role = replica; GRANT ALL ON p, c TO {{role}}"
    )
    cause = "c_p_fkey" if rights == "SUPERUSER" else "SET session_replication_role = origin"
    copy(target=role, tables="public.c", table_action=action, fails=cause, foreseen=False)
    assert target.value(ORPHANS) == 0


PARTITIONS = """
    CREATE TABLE t (id int PRIMARY KEY, email text) PARTITION BY RANGE (id);
    CREATE TABLE t_old PARTITION OF t FOR VALUES FROM (0) TO (1000); CREATE TABLE t_new PARTITION OF t FOR VALUES FROM (1000) TO (9000);
    INSERT INTO t SELECT generate_series({}, {}), 'real'
"""


@pytest.mark.parametrize("action", ["SYNC", "TRUNCATE", "REPLACE", "MERGE"])
@pytest.mark.parametrize(
    "ids", [(1, 1000), (999, 3000)], ids=["the partition loads first", "the table loads first"]
)
def test_a_partition_that_the_source_has_detached_is_detached_or_refused(source, target, copy, action, ids):
    source.run(PARTITIONS.format(*ids))
    copy(table_action=action)
    before = target.texts("t")
    source.run("ALTER TABLE t DETACH PARTITION t_old")
    failed = copy(table_action=action, fails='ALTER TABLE "public"."t" DETACH PARTITION "public"."t_old";')
    assert (failed.totals.failed, target.texts("t")) == (2, before)
    followed = copy(table_action=action, schema_changes="follow")
    assert "DETACH PARTITION" in str([transfer.message for transfer in followed.transfers])
    assert [target.texts(name) for name in ("t", "t_old")] == [source.texts(name) for name in ("t", "t_old")]


def test_a_table_is_not_remapped_into_a_partition_of_another_table_of_the_run(source, target, copy):
    source.run(
        PARTITIONS.format(1, 1500)
        + "; CREATE SCHEMA shop; CREATE TABLE shop.more AS SELECT 5 AS id, '' AS email"
    )
    copy()
    target.run("ALTER TABLE t_old RENAME TO kept")
    job = {"tables": "public.t,shop.more", "remap_table": "shop.more:public.kept", "schema_changes": "follow"}
    copy(**job, table_action="TRUNCATE", fails="both loads would write the same rows")
    assert target.texts("t") == source.texts("t")


def test_a_table_that_the_source_has_attached_is_refused_with_the_statement_that_attaches_its_copy(
    source, target, copy
):
    source.run(PARTITIONS.format(1, 1500) + "; ALTER TABLE t DETACH PARTITION t_new")
    copy(table_action="SYNC")
    source.run("ALTER TABLE t ATTACH PARTITION t_new FOR VALUES FROM (1000) TO (9000)")
    [failed] = copy(table_action="SYNC", fails="ATTACH PARTITION").transfers
    target.run(failed.message.partition("run on the target: ")[2].partition(";")[0])
    copy(table_action="SYNC")
    assert target.texts("t") == source.texts("t")
