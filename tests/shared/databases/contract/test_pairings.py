"""What holds from either database to either."""

from decimal import Decimal

from datatrans.model.inspection import Difference
from datatrans.operations.inspection import plan_job, verify_job
from tests.support.inline import make_job
from tests.support.oracle import between

ITEM = "CREATE TABLE {s}.item (id NUMERIC(9) PRIMARY KEY, name VARCHAR(20))"


def fill(schema, *rows):
    schema.run(ITEM, *(f"INSERT INTO {{s}}.item VALUES {row}" for row in rows))


def read(schema, table="item"):
    return schema.rows(f"SELECT * FROM {{s}}.{table} ORDER BY 1")


def test_missing_tables_are_created_with_their_keys_and_indexes(source, target, transfer):
    source.run(
        "CREATE TABLE {s}.team (id NUMERIC(9) PRIMARY KEY, code VARCHAR(5) NOT NULL, CONSTRAINT team_code UNIQUE (code))",
        "CREATE TABLE {s}.player (id NUMERIC(9), team NUMERIC REFERENCES {s}.team (id) ON DELETE CASCADE, "
        "coach NUMERIC(9), CONSTRAINT player_id PRIMARY KEY (id), FOREIGN KEY (coach) REFERENCES {s}.player (id))",
        "CREATE INDEX player_team ON {s}.player (team DESC, id)",
        "INSERT INTO {s}.team VALUES (1, '서')",
        "INSERT INTO {s}.player VALUES (7, 1, 7)",
    )
    transfer(source, target, verify="checksum")
    assert target.list_tables() == ["player", "team"]
    assert read(target, "team") == read(source, "team")
    assert read(target, "player") == [(7, 1, 7)]
    assert (target.list_constraints("team"), target.list_constraints("player")) == ("PU", "FFP")
    assert target.list_indexes("player") == ["player_id", "player_team"]
    target.run("DELETE FROM {s}.team")
    assert read(target, "player") == []


def test_each_table_action_has_its_effect(source, target, transfer):
    fill(source, (1, "new"), (2, "two"))
    fill(target, (1, "old"), (3, "three"))
    transfer(source, target, fails="The target table has rows. Give table_action=")
    assert "SKIP" in transfer(source, target, table_action="SKIP").transfers[0].message
    assert read(target) == [(1, "old"), (3, "three")]
    transfer(source, target, table_action="MERGE", verify="checksum")
    assert read(target) == [(1, "new"), (2, "two"), (3, "three")]
    transfer(
        source,
        target,
        table_action="TRUNCATE",
        verify="checksum",
        query=f"{source.name}.item:id > 1 -- not 1",
    )
    assert read(target) == [(2, "two")]
    transfer(
        source, target, table_action="APPEND", verify="checksum", query=f"{source.name}.item:item.id = 1"
    )
    assert read(target) == [(1, "new"), (2, "two")]
    target.run("ALTER TABLE {s}.item ADD extra NUMERIC(1)")
    transfer(source, target, table_action="REPLACE", fails="would also drop column")
    target.run("ALTER TABLE {s}.item DROP COLUMN extra")
    transfer(source, target, table_action="REPLACE")
    assert read(target) == [(1, "new"), (2, "two")]
    assert target.list_tables() == ["datatrans_receipts", "item"]
    assert target.list_constraints("item") == "P"


def test_columns_are_matched_by_name_and_none_is_dropped_or_rounded(source, target, transfer):
    source.run(
        "CREATE TABLE {s}.leg (origin VARCHAR(9), fare NUMERIC(6,3))",
        "INSERT INTO {s}.leg VALUES ('ICN', 1.25)",
    )
    target.run("CREATE TABLE {s}.hop (fare NUMERIC(3,2), stops NUMERIC(1) DEFAULT 1, origin VARCHAR(3))")
    job = {"remap_table": "leg:hop", "table_action": "TRUNCATE"}
    transfer(source, target, **job)
    source.run("UPDATE {s}.leg SET fare = 1.239")
    message = transfer(source, target, **job, fails="1.239").transfers[0].message
    assert 'column "fare"' in message.lower()
    source.run("UPDATE {s}.leg SET fare = 1, origin = 'ICN '")
    assert 'column "origin"' in transfer(source, target, **job, fails="'ICN '").transfers[0].message.lower()
    source.run("ALTER TABLE {s}.leg ADD gate NUMERIC(2)")
    assert '"gate"' in transfer(source, target, **job, fails="has no column").transfers[0].message.lower()
    assert read(target, "hop") == [(Decimal("1.25"), 1, "ICN")]


def test_plan_foresees_and_changes_nothing(source, target):
    fill(source, (1, "too long"))
    source.run("CREATE TABLE {s}.fresh (id NUMERIC(9) PRIMARY KEY)")
    target.run("CREATE TABLE {s}.item (id NUMERIC(9), name VARCHAR(3), needed NUMERIC(1) NOT NULL)")
    fresh, item = (
        planned for planned in plan_job(make_job(**between(source, target, table_action="APPEND")))
    )
    assert (fresh.action, fresh.problems, item.action) == ("CREATE", [], "APPEND")
    assert any("PRIMARY KEY" in statement for statement in fresh.statements)
    assert [problem.lower().split('"')[1] for problem in item.problems] == ["needed", "name"]
    assert (target.list_tables(), read(target)) == (["item"], [])


def test_verify_names_the_keys_that_differ(source, target):
    def verify():
        [verified] = verify_job(make_job(**between(source, target)))
        return verified.comparison

    for schema in (source, target):
        fill(schema, (1, "same"), (2, "two"), (3, "three"))
    assert verify().equal
    target.run("UPDATE {s}.item SET name = NULL WHERE id = 2", "UPDATE {s}.item SET id = 4 WHERE id = 3")
    found = verify()
    assert (found.equal, found.source_rows, found.target_rows) == (False, 3, 3)
    assert found.samples == [
        Difference("(2)", "changed"),
        Difference("(3)", "missing"),
        Difference("(4)", "extra"),
    ]


def test_a_table_is_never_copied_onto_itself(target, transfer):
    fill(target, (1, "one"))
    target.run("CREATE VIEW {s}.seen AS SELECT * FROM {s}.item")
    transfer(target, target, table_action="TRUNCATE", fails="onto itself")
    transfer(
        target,
        target,
        table_action="TRUNCATE",
        tables=f"{target.name}.seen",
        remap_table="seen:item",
        fails="onto itself",
    )
    transfer(target, target, tables=f"{target.name}.seen", remap_table="seen:kept")
    assert read(target) == read(target, "kept") == [(1, "one")]
