"""Slices, added columns, declared keys and queries as sources, in each pairing."""

import pytest

from datatrans.operations.inspection import plan_job, verify_job
from datatrans.operations.runs.runs import retry_run
from tests.support.inline import make_job
from tests.support.oracle import between

SALES = "CREATE TABLE {{s}}.sales (id NUMERIC(9) {}, biz DATE, amount NUMERIC(9))"


def fill(schema, *rows):
    """Each row is its id, its day in March and its amount."""
    schema.run(
        "DELETE FROM {s}.sales",
        *(
            f"INSERT INTO {{s}}.sales VALUES ({n}, DATE '2027-03-0{day}', {amount})"
            for n, day, amount in rows
        ),
    )


def read(schema):
    return sorted(
        (int(n), day.day, int(amount))
        for n, day, amount in schema.rows("SELECT id, biz, amount FROM {s}.sales")
    )


def is_equal(source, target, **job):
    return [each.equal for each in verify_job(make_job(**between(source, target, **job)))] == [True]


@pytest.mark.parametrize(("action", "key"), [("SYNC", "PRIMARY KEY"), ("TRUNCATE", "")])
def test_a_slice_is_replaced_and_no_other_row(source, target, transfer, inline, action, key):
    for schema in (source, target):
        schema.run(SALES.format(key))
    fill(target, (1, 1, 10), (2, 2, 20), (3, 2, 30), (4, 3, 40), (5, 3, 50))
    fill(source, (1, 1, 11), (2, 2, 21), (6, 2, 60), (4, 2, 41))
    job = {
        "table_action": action,
        "slice": f"{source.name}.sales:biz = {{date}}",
        "verify": "checksum",
        "check": "*.*:biz = {date}",
    }
    assert not is_equal(source, target, **job, date="2027-03-02")
    assert transfer(source, target, **job, date="2027-03-02").totals.rows == 3
    # Without a key, nothing shows that row 4 has moved.
    loaded = sorted(
        [(1, 1, 10), (2, 2, 21), (4, 2, 41), (5, 3, 50), (6, 2, 60), *([] if key else [(4, 3, 40)])]
    )
    assert read(target) == loaded
    assert is_equal(source, target, **job, date="2027-03-02")

    [plan] = plan_job(make_job(**between(source, target, **job, date="2027-03-03")))
    assert "may have purged it" in plan.problems[0]
    run = transfer(source, target, **job, date="2027-03-03", fails="may have purged it")
    assert read(target) == loaded
    run = inline.finish(retry_run(inline.store, run.id, lambda _, begin, __: begin(None), accept=True).id)
    assert (run.succeeded, str(run.date), read(target)) == (
        True,
        "2027-03-03",
        [row for row in loaded if row[1] != 3],
    )


def shop(source, name, **more):
    table = f"{source.name}.sales"
    return {
        "table_action": "SYNC",
        "add_columns": f"{table}.shop:'{name}'",
        "slice": f"{table}:shop = '{name}'",
        **more,
    }


def read_shops(target):
    return sorted(
        (name, int(n), int(amount))
        for name, n, amount in target.rows("SELECT shop, id, amount FROM {s}.sales")
    )


def test_several_sources_feed_one_table(source, target, transfer):
    source.run(SALES.format("PRIMARY KEY"))
    key = {"primary_key": "*.sales:(shop, id)"}
    for name, rows in (
        ("n", [(1, 1, 1), (2, 1, 2)]),
        ("south-west", [(1, 1, 3)]),
        ("n", [(2, 1, 4), (3, 1, 5)]),
    ):
        fill(source, *rows)
        transfer(source, target, **shop(source, name, **key))
        assert is_equal(source, target, **shop(source, name, **key))
    assert (read_shops(target), target.list_constraints("sales")) == (
        [("n", 2, 4), ("n", 3, 5), ("south-west", 1, 3)],
        "P",
    )
    transfer(source, target, **shop(source, "n", **key, slice=None), fails="give slice=")
    assert len(read_shops(target)) == 3


@pytest.mark.parametrize("action", ["SYNC", "MERGE"])
def test_one_shop_never_overwrites_another(feeder, target, transfer, action):
    feeder.run(SALES.format("PRIMARY KEY"))
    fill(feeder, (1, 1, 1))
    transfer(feeder, target, **shop(feeder, "north"))
    fill(feeder, (1, 1, 2), (2, 1, 3))
    transfer(
        feeder,
        target,
        **shop(feeder, "south", table_action=action),
        fails="already, with another",
        foreseen=False,
    )
    for condition in (None, "biz = DATE '2027-03-01'", "shop IN ('north', 'south')"):
        transfer(
            feeder,
            target,
            **shop(feeder, "south", table_action=action, slice=condition),
            fails="shop" if action == "SYNC" else "already",
            foreseen=False,
        )
    assert read_shops(target) == [("north", 1, 1)]
    fill(feeder, (1, 2, 4))
    transfer(
        feeder,
        target,
        **shop(
            feeder,
            "north",
            table_action=action,
            slice="*.*:shop = 'north' AND biz = {date}",
            date="2027-03-02",
        ),
    )
    assert read_shops(target) == [("north", 1, 4)]


@pytest.mark.parametrize("action", ["SYNC", "REPLACE"])
def test_without_a_slice_another_shops_rows_are_not_removed(feeder, target, transfer, inline, action):
    feeder.run(SALES.format(""))
    fill(feeder, (1, 1, 1))
    for day in ("2027-03-01", "2027-03-02"):
        stamped = ["*.sales.shop:'north'", "*.sales.stamp:{date:YYYYMMDD}"]
        transfer(feeder, target, table_action=action, add_columns=stamped, date=day)
    run = transfer(
        feeder,
        target,
        table_action=action,
        add_columns=["*.sales.shop:'south'", stamped[1]],
        fails="give slice=",
    )
    assert read_shops(target) == [("north", 1, 1)]
    assert inline.finish(
        retry_run(inline.store, run.id, lambda _, begin, __: begin(None), accept=True).id
    ).succeeded
    assert read_shops(target) == [("south", 1, 1)]


@pytest.mark.parametrize("action", ["SYNC", "MERGE"])
def test_rows_that_land_outside_their_slice_fail_the_table(feeder, target, transfer, action):
    for schema, day in ((feeder, 1), (target, 2)):
        schema.run(
            SALES.format("PRIMARY KEY"),
            "CREATE TABLE {s}.wanted (biz DATE)",
            f"INSERT INTO {{s}}.wanted VALUES (DATE '2027-03-0{day}')",
        )
    fill(feeder, (1, 1, 1))
    fill(target, (2, 2, 2))
    feeder.run(
        f"CREATE SCHEMA IF NOT EXISTS {target.name}",
        f"CREATE TABLE IF NOT EXISTS {target.name}.wanted AS TABLE {{s}}.wanted",
    )
    is_one_database = feeder.url == target.url
    condition = (
        "current_setting('transaction_read_only')::bool = (id = 1)"
        if is_one_database
        else f"biz IN (SELECT biz FROM {target.name}.wanted)"
    )
    job = {"table_action": action, "exclude_tables": "*.wanted", "slice": f"*.sales:{condition}"}
    transfer(feeder, target, **job, fails="must mean the same at both ends", foreseen=False)
    assert read(target) == [(2, 2, 2)]


def test_a_query_is_copied_as_a_table_under_every_action(source, target, transfer):
    source.run(SALES.format("PRIMARY KEY"))
    fill(source, (1, 1, 1), (2, 1, 2), (3, 2, 4))
    name = f"{source.name}.totals"
    job = {
        "schemas": None,
        "source_query": f"{name}:SELECT biz, SUM(amount) AS total FROM {source.name}.sales WHERE biz <= {{date}} GROUP BY biz -- by day",
        "date": "2027-03-02",
    }

    def read_totals():
        return sorted(
            (day.day, int(total)) for day, total in target.rows("SELECT biz, total FROM {s}.totals")
        )

    transfer(source, target, **job)
    transfer(source, target, **job, table_action="APPEND")
    assert (read_totals(), target.list_tables()[-1:]) == ([(1, 3), (1, 3), (2, 4), (2, 4)], ["totals"])
    for amount, action in enumerate(("TRUNCATE", "SYNC", "MERGE", "REPLACE", "SYNC"), 5):
        fill(source, (1, 1, 3), (3, 2, amount), (4, 3, 9))
        [done] = transfer(source, target, **job, table_action=action, primary_key=f"{name}:biz").transfers
        assert read_totals() == [(1, 3), (2, amount)]
        assert action not in ("SYNC", "MERGE") or (done.changes.updated, done.changes.unchanged) == (1, 1)
    assert (is_equal(source, target, **job), target.list_constraints("totals")) == (True, "P")


@pytest.mark.parametrize("action", ["SYNC", "TRUNCATE"])
@pytest.mark.parametrize(
    ("column", "cause"), [("biz", "more than one row for the key"), ("amount", "NULL in the key")]
)
def test_a_declared_key_that_does_not_hold_fails_the_table(feeder, target, transfer, action, column, cause):
    for schema in (feeder, target):
        schema.run(SALES.format(""))
    fill(feeder, (1, 1, 1), (2, 1, "NULL"))
    transfer(
        feeder, target, table_action=action, primary_key=f"*.sales:{column}", fails=cause, foreseen=False
    )
    assert read(target) == []


def test_hooks_get_the_date_the_run_and_the_tables_name(feeder, target, transfer):
    for schema in (feeder, target):
        schema.run(SALES.format(""))
    target.run(
        "CREATE TABLE {s}.audit_log (owner_name VARCHAR(30), table_name VARCHAR(30), run_id NUMERIC(9), biz DATE, stamp VARCHAR(8))"
    )
    insert = (
        f"INSERT INTO {target.name}.audit_log VALUES ({{}}, {{{{run}}}}, {{{{date}}}}, {{{{date:YYYYMMDD}}}})"
    )
    hooks = {"post_sql": insert.format("{schema}, {name}"), "final_sql": insert.format("'all', '{name}'")}
    run = transfer(feeder, target, table_action="TRUNCATE", date="2027-03-01", **hooks)
    rows = [
        (owner.lower(), name.lower(), int(n), day.day, stamp)
        for owner, name, n, day, stamp in target.rows("SELECT * FROM {s}.audit_log")
    ]
    assert sorted(rows) == [
        ("all", "{name}", run.id, 1, "20270301"),
        (target.name.lower(), "sales", run.id, 1, "20270301"),
    ]


@pytest.mark.parametrize(
    "rule", [{"add_columns": "*.sales.twice:amount * 2"}, {"slice": "*.sales:amount > 0"}]
)
def test_what_the_job_hides_is_hidden_from_added_columns_and_slices(source, target, transfer, rule):
    source.run(SALES.format("PRIMARY KEY"))
    fill(source, (1, 1, 7))
    transfer(
        source, target, **rule, exclude_columns="*.sales.amount", fails="cannot be evaluated on the source"
    )
    transfer(source, target, **rule, remap_data="*.sales.amount:1")
    assert [int(value) for value in target.rows("SELECT * FROM {s}.sales")[0][2:]] in ([1], [1, 2])
