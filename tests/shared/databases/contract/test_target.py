"""What every target promises: all or nothing, exactly once, and no harm to other tables."""

from contextlib import closing
from dataclasses import replace

import pytest

from datatrans.databases.postgres.target import PostgresTarget
from datatrans.errors import DatatransError
from tests.support.attempt import Attempt

TEAM = "CREATE TABLE {s}.team (id NUMERIC(9) PRIMARY KEY, name VARCHAR(9) UNIQUE)"
PLAYER = "CREATE TABLE {s}.player (id NUMERIC(9) PRIMARY KEY, team NUMERIC(9) REFERENCES {s}.team (id) ON DELETE CASCADE)"


def add(schema, table, *rows):
    schema.run(*(f"INSERT INTO {{s}}.{table} VALUES {row}" for row in rows))


def read(schema, table="team"):
    return schema.rows(f"SELECT * FROM {{s}}.{table} ORDER BY 1")


@pytest.mark.parametrize("action", ["TRUNCATE", "APPEND", "MERGE", "REPLACE", None])
def test_an_attempt_that_stalls_before_its_commit_is_ended_and_leaves_no_trace(feeder, target, action):
    feeder.run(TEAM)
    add(feeder, "team", (1, "new"))
    if action:
        target.run(TEAM)
        add(target, "team", (2, "old"))
    with (
        closing(Attempt(feeder, target, 1, table_action=action)) as first,
        closing(Attempt(feeder, target, 2, table_action=action)) as second,
    ):
        assert first.load().rows == 1
        assert not second.take_over(1)
        with pytest.raises(DatatransError, match="The target"):
            first.commit()
        first.roll_back()
    assert [name for name in target.list_tables() if name != "datatrans_receipts"] == ["team"] * bool(action)
    assert not action or (read(target), target.list_constraints("team")) == ([(2, "old")], "PU")


@pytest.mark.parametrize(
    ("action", "exists"), [("APPEND", True), ("APPEND", False), (None, True), (None, False)]
)
def test_a_successor_learns_that_an_attempt_has_committed(feeder, target, action, exists):
    for schema in (feeder, target)[: 1 + exists]:
        schema.run(TEAM)
    add(feeder, "team", (1, "new"))
    with closing(Attempt(feeder, target, 1, table_action=action)) as first:
        first.load()
        first.commit()
    with closing(Attempt(feeder, target, 2, table_action=action)) as second:
        assert second.take_over(1)
        second.request = replace(second.request, token="def")
        assert not second.take_over(2)
    assert read(target) == [(1, "new")]


@pytest.mark.parametrize("action", ["TRUNCATE", "APPEND", "MERGE"])
def test_a_load_that_the_target_refuses_keeps_the_old_rows(feeder, target, transfer, action):
    feeder.run("CREATE TABLE {s}.team (id int, name text)")
    add(feeder, "team", (1, "twin"), (3, "twin"))
    target.run(TEAM)
    add(target, "team", (1, "old"))
    transfer(feeder, target, table_action=action, fails="unique constraint", foreseen=False)
    assert read(target) == [(1, "old")]
    assert set(target.list_tables()) <= {"team", "datatrans_receipts"}


@pytest.mark.parametrize("action", ["TRUNCATE", "REPLACE"])
def test_reloading_a_parent_never_touches_a_child_outside_the_run(feeder, target, transfer, action):
    feeder.run(TEAM)
    add(feeder, "team", (1, "b"), (3, "a"))
    target.run(TEAM, PLAYER)
    add(target, "team", (1, "a"), (2, "b"))
    add(target, "player", (7, 1))
    transfer(feeder, target, table_action=action)
    assert (read(target), read(target, "player")) == ([(1, "b"), (3, "a")], [(7, 1)])
    feeder.run("DELETE FROM {s}.team WHERE id = 1")
    transfer(feeder, target, table_action=action, fails="Copy both tables in one run", foreseen=False)
    assert (read(target), read(target, "player")) == ([(1, "b"), (3, "a")], [(7, 1)])
    assert target.list_constraints("player") == "FP"


def test_replacing_a_child_keeps_its_key_to_a_parent_outside_the_run(source, target, transfer):
    for schema in (source, target):
        schema.run(TEAM, PLAYER)
        add(schema, "team", (1, "a"))
    add(source, "player", (7, 1))
    only_child = {"exclude_tables": f"{source.name}.team", "table_action": "REPLACE"}
    [replaced] = transfer(source, target, **only_child).transfers
    assert not any("foreign key" in note for note in replaced.notes)
    add(source, "team", (2, "b"))
    add(source, "player", (8, 2))
    transfer(source, target, **only_child, fails="Failed: ", foreseen=False)
    assert (read(target, "player"), target.list_constraints("player")) == ([(7, 1)], "FP")


@pytest.mark.parametrize("larger", ["team", "player"])
@pytest.mark.parametrize("action", ["TRUNCATE", "REPLACE"])
def test_parent_and_child_reload_in_either_order_and_keep_their_key(
    feeder, target, transfer, monkeypatch, action, larger
):
    # Parents would go first, but a status table can announce the child first.
    monkeypatch.setattr(PostgresTarget, "list_references", lambda _: [])
    for schema, number in ((feeder, 2), (target, 1)):
        schema.run(TEAM, PLAYER)
        add(schema, "team", (number, "a"))
        add(schema, "player", (number, number))
    # The largest table goes first.
    rows = {"team": "n, n::text", "player": "n, 2"}[larger]
    feeder.run(
        f"INSERT INTO {{s}}.{larger} SELECT {rows} FROM generate_series(10, 999) n",
        f"DELETE FROM {{s}}.{larger} WHERE id > 9",
    )
    result = transfer(feeder, target, table_action=action, degree=1)
    assert min(result.transfers, key=lambda each: each.started_at).table.lower().endswith(larger)
    assert (read(target), read(target, "player")) == ([(2, "a")], [(2, 2)])
    assert target.list_constraints("player") == "FP"
    target.run("DELETE FROM {s}.team")
    assert read(target, "player") == []


def test_rows_may_refer_to_later_rows_of_their_own_table(feeder, target, transfer):
    for schema in (feeder, target):
        schema.run(
            "CREATE TABLE {s}.team (id NUMERIC(9) PRIMARY KEY, boss NUMERIC(9) REFERENCES {s}.team (id) ON DELETE CASCADE)"
        )
    target.run(PLAYER)
    feeder.run("INSERT INTO {s}.team VALUES (1, 3), (3, 3)")
    add(target, "team", (2, 2), (1, 2))
    add(target, "player", (7, 1))
    transfer(feeder, target, table_action="TRUNCATE")
    assert (read(target), read(target, "player")) == ([(1, 3), (3, 3)], [(7, 1)])


def test_triggers_are_off_for_the_load_unless_asked_for(feeder, target, transfer):
    for schema in (feeder, target):
        schema.run(TEAM)
    add(feeder, "team", (1, "new"))
    target.add_trigger("team", "name", "stamped")
    transfer(feeder, target)
    add(target, "team", (2, "by hand"))
    assert read(target) == [(1, "new"), (2, "stamped")]
    transfer(
        feeder,
        target,
        table_action="TRUNCATE",
        fire_triggers=True,
        verify="checksum",
        fails="by checksum",
        foreseen=False,
    )
    transfer(feeder, target, table_action="REPLACE", fails="REPLACE would also drop trigger")
    transfer(feeder, target, table_action="TRUNCATE", fire_triggers=True)
    assert read(target) == [(1, "stamped")]


def test_a_successor_brings_back_the_keys_and_triggers_of_an_attempt_that_died(feeder, target):
    for schema in (feeder, target):
        schema.run(TEAM)
    add(feeder, "team", (1, "new"))
    target.run(PLAYER)
    with closing(Attempt(feeder, target, 1, table_action="REPLACE")) as first:
        first.load()
    with closing(Attempt(feeder, target, 2, table_action="TRUNCATE")) as second:
        assert not second.take_over(1)
        assert target.list_constraints("player") == "FP"
        target.add_trigger("team", "name", "stamped")
        second.load()
    with closing(Attempt(feeder, target, 3, table_action="TRUNCATE")) as third:
        assert not third.take_over(1)
    add(target, "team", (2, "by hand"))
    assert read(target) == [(2, "stamped")]
