"""Per-table actions, guards, hooks, hidden columns and schema changes, in each pairing."""

import pytest

from datatrans.operations.inspection import plan_job, verify_job
from datatrans.operations.runs.runs import retry_run
from tests.support.inline import make_job
from tests.support.oracle import between

TABLE = "CREATE TABLE {{s}}.{} (id NUMERIC(9) PRIMARY KEY, name VARCHAR(8) NOT NULL, pin VARCHAR(8))"


def fill(schema, table, *ids):
    schema.run(
        *(f"INSERT INTO {{s}}.{table} (id, name, pin) VALUES ({n}, 'secret{n}', 'hidden')" for n in ids)
    )


def list_ids(schema, table):
    return sorted(map(int, schema.column(f"SELECT id FROM {{s}}.{table}")))


def test_each_table_has_its_own_action_and_guard(source, target, transfer, inline):
    for table in ("synced", "added", "guarded"):
        for schema, ids in ((source, [1]), (target, [2, 3, 4])):
            schema.run(TABLE.format(table))
            fill(schema, table, *ids)
    job = {
        "table_action": {"*": "SYNC", f"{source.name}.add*": "APPEND"},
        "max_shrink": {"*": "50%", f"{source.name}.synced": "70%"},
    }
    plans = list(plan_job(make_job(**between(source, target, **job))))
    assert [(plan.action, len(plan.problems)) for plan in plans] == [("APPEND", 0), ("SYNC", 1), ("SYNC", 0)]
    run = transfer(source, target, **job, fails="from 3 to 1 rows")
    assert [list_ids(target, table) for table in ("synced", "added", "guarded")] == [
        [1],
        [1, 2, 3, 4],
        [2, 3, 4],
    ]
    for accept in (False, True):
        run = inline.finish(retry_run(inline.store, run.id, lambda _, begin, __: begin(None), accept).id)
        assert run.succeeded == accept
    assert list_ids(target, "guarded") == [1]


@pytest.mark.parametrize("action", ["SYNC", "APPEND"])
def test_hooks_run_once_in_the_transaction_of_the_rows(source, target, transfer, action):
    source.run(TABLE.format("t"))
    fill(source, "t", 1, 2)
    target.run("CREATE TABLE {s}.seen (id NUMERIC(9))")
    count = f"INSERT INTO {target.name}.seen SELECT COUNT(*) + {{0}} FROM {{{{table}}}}"
    job = {
        "table_action": action,
        "pre_sql": f"{count.format(100)}; DELETE FROM {{table}};",
        "post_sql": count.format(200),
    }
    failing = {
        **job,
        "post_sql": f"INSERT INTO {target.name}.seen SELECT COUNT(*) FROM {target.name}.missing",
    }
    transfer(source, target, **failing, fails="post_sql failed", foreseen=False)
    assert "t" not in target.list_tables() or list_ids(target, "t") == []
    transfer(source, target, **job)
    fill(source, "t", 3)
    transfer(source, target, **failing, fails="post_sql failed", foreseen=False)
    assert list_ids(target, "t") == [1, 2]
    transfer(source, target, **job, final_sql=f"INSERT INTO {target.name}.seen VALUES (300)")
    assert (list_ids(target, "t"), list_ids(target, "seen")) == ([1, 2, 3], [100, 102, 202, 203, 300])


def test_hidden_values_do_not_arrive_and_verify_agrees(source, target, transfer):
    source.run(TABLE.format("t"), "CREATE INDEX by_pin ON {s}.t (pin)")
    fill(source, "t", 1, 2)
    job = {
        "table_action": "SYNC",
        "exclude_columns": f"{source.name}.*.pin",
        "remap_data": f"{source.name}.t.name:'x' || SUBSTR(name, 7)",
    }
    [loaded] = transfer(source, target, **job, query=f"{source.name}.t:name <> 'secret2'").transfers
    assert "by_pin" in str(loaded.notes).lower()
    assert [row[1:] for row in target.rows("SELECT * FROM {s}.t")] == [("x1",)]
    transfer(source, target, **job)
    assert next(verify_job(make_job(**between(source, target, **job)))).equal
    run = transfer(
        source,
        target,
        **job | {"remap_data": f"{source.name}.t.id:CAST(name AS NUMERIC)"},
        fails="withheld",
        foreseen=False,
    )
    assert "secret" not in str(run)


def test_a_new_column_a_wider_one_and_a_null_are_followed(source, target, transfer, inline):
    source.run(TABLE.format("t"))
    fill(source, "t", 1)
    transfer(source, target)
    source.run(
        "DROP TABLE {s}.t",
        "CREATE TABLE {s}.t (id NUMERIC(9) PRIMARY KEY, name VARCHAR(20), pin VARCHAR(8), extra NUMERIC(3))",
        "INSERT INTO {s}.t VALUES (1, 'longer than eight', NULL, 7)",
        "INSERT INTO {s}.t VALUES (2, NULL, NULL, 8)",
    )
    transfer(
        source,
        target,
        table_action="SYNC",
        fails="Give schema_changes=follow, or run on the target: ALTER TABLE",
    )
    job = {"table_action": "SYNC", "schema_changes": f"{source.name}.t:follow"}
    [plan] = plan_job(make_job(**between(source, target, **job)), inline.store)
    [loaded] = transfer(source, target, **job).transfers
    assert (plan.problems, loaded.message.count("ALTER TABLE")) == ([], 3)
    assert target.rows("SELECT name, extra FROM {s}.t ORDER BY id") == [("longer than eight", 7), (None, 8)]


@pytest.fixture
def pair(feeder, target):
    for schema in (feeder, target):
        schema.run(TABLE.format("t"))
    fill(feeder, "t", 1, 2)


def test_pre_sql_may_empty_a_table_that_must_be_empty(feeder, target, pair, transfer):
    fill(target, "t", 3)
    transfer(feeder, target, pre_sql="DELETE FROM {table}")
    assert list_ids(target, "t") == [1, 2]


def test_a_table_that_must_be_empty_is_refused_if_pre_sql_fills_it(feeder, target, pair, transfer):
    transfer(
        feeder, target, pre_sql="INSERT INTO {table} VALUES (3, 'a', 'b')", fails="has rows", foreseen=False
    )
    assert list_ids(target, "t") == []


def test_sync_deletes_what_pre_sql_has_put_into_an_empty_table(feeder, target, pair, transfer):
    transfer(feeder, target, table_action="SYNC", pre_sql="INSERT INTO {table} VALUES (3, 'a', 'b')")
    assert list_ids(target, "t") == [1, 2]


def test_an_incremental_merge_brings_back_what_pre_sql_has_deleted(feeder, target, pair, transfer):
    job = {"table_action": "MERGE", "incremental": f"{feeder.name}.t:id", "pre_sql": "DELETE FROM {table}"}
    for _ in range(2):
        transfer(feeder, target, **job)
    assert list_ids(target, "t") == [1, 2]


CHILD = "CREATE TABLE {s}.child (id NUMERIC(9) REFERENCES {s}.t (id) ON DELETE CASCADE)"


def test_pre_sql_may_remove_the_children_that_are_in_the_way(feeder, target, pair, transfer):
    fill(target, "t", 3)
    target.run(CHILD, "INSERT INTO {s}.child VALUES (3)")
    transfer(feeder, target, table_action="SYNC", pre_sql=f"DELETE FROM {target.name}.child")
    assert list_ids(target, "t") == [1, 2]


def test_a_child_that_pre_sql_adds_is_not_lost_to_a_cascade(feeder, target, pair, transfer):
    fill(target, "t", 3)
    target.run(CHILD)
    job = {"table_action": "SYNC", "pre_sql": f"INSERT INTO {target.name}.child VALUES (3)"}
    transfer(feeder, target, **job, fails="Copy both tables in one run", foreseen=False)
    assert list_ids(target, "t") == [3]


@pytest.mark.parametrize("action", ["SYNC", "MERGE", "APPEND"])
def test_a_column_that_is_now_left_out_is_blanked(feeder, target, transfer, action):
    feeder.run(TABLE.format("t"))
    fill(feeder, "t", 1)
    transfer(feeder, target, table_action=action)
    feeder.run("UPDATE {s}.t SET id = 2")
    transfer(
        feeder, target, table_action=action, exclude_columns=f"{feeder.name}.t.name", fails="it is NOT NULL"
    )
    transfer(feeder, target, table_action=action, include_columns=f"{feeder.name}.t.id,{feeder.name}.t.name")
    assert target.column("SELECT pin FROM {s}.t") == [None] * (1 if action == "SYNC" else 2)


def test_a_hidden_column_that_is_renamed_fails_its_table(source, target, transfer):
    for table in ("t", "other"):
        source.run(TABLE.format(table))
    fill(source, "t", 1)
    job = {"table_action": "SYNC", "schema_changes": "follow", "exclude_columns": f"{source.name}.*.pin"}
    transfer(source, target, **job)
    source.run("ALTER TABLE {s}.t RENAME COLUMN pin TO code")
    transfer(source, target, **job, fails="is gone from the source")
    assert "hidden" not in str(target.rows("SELECT * FROM {s}.t"))


def test_a_column_that_points_at_a_masked_one_fails_its_table(source, target, transfer):
    source.run(
        "CREATE TABLE {s}.t (pin VARCHAR(8) PRIMARY KEY)",
        "CREATE TABLE {s}.near (code VARCHAR(8) PRIMARY KEY REFERENCES {s}.t (pin))",
        "CREATE TABLE {s}.far (link VARCHAR(8) REFERENCES {s}.near (code))",
    )
    run = transfer(source, target, remap_data=f"{source.name}.t.pin:'x'", fails="which the job hides")
    assert (run.totals.completed, run.totals.failed) == (1, 2)
