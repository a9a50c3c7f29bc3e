"""What only an Oracle target has to mind."""

from contextlib import closing

import pytest

from datatrans.databases.oracle.ddl import staging
from datatrans.errors import DatatransError, PassingError
from tests.support.attempt import Attempt, load_once
from tests.support.oracle import OracleSchema, between
from tests.support.oracle_stub import make_error
from tests.support.waiting import wait_for

TABLE = "CREATE TABLE {s}.t (id NUMERIC(9), CONSTRAINT t_id PRIMARY KEY (id))"


def test_ordinary_names_change_case_and_others_keep_it(pg, ora, make_schema, transfer):
    pg.run(
        'CREATE TABLE {s}."user" (id int, "Mixed" int, "two words" int, "comment" int, 이름 int)',
        'INSERT INTO {s}."user" VALUES (1, 2, 3, 4, 5)',
    )
    transfer(pg, ora)
    assert ora.rows('SELECT id, "Mixed", "two words", "COMMENT", "이름" FROM {s}."USER"') == [(1, 2, 3, 4, 5)]
    back = make_schema("postgresql")
    transfer(ora, back)
    assert back.rows('SELECT id, "Mixed", "two words", "comment", 이름 FROM {s}."user"') == [(1, 2, 3, 4, 5)]


def test_a_missing_schema_is_created_and_what_is_left_behind_is_named(pg, ora, transfer):
    pg.run(
        "CREATE TABLE {s}.t (a text, b text, c text DEFAULT 'x' CONSTRAINT filled CHECK (c <> ''), PRIMARY KEY (a, b)) PARTITION BY LIST (a)",
        "CREATE TABLE {s}.t_1 PARTITION OF {s}.t DEFAULT",
        "CREATE INDEX lowered ON {s}.t (lower(c))",
        "INSERT INTO {s}.t VALUES ('a', 'b')",
    )
    ora.run("DROP USER {s} CASCADE")
    notes = " ".join(transfer(pg, ora).transfers[0].notes)
    assert all(
        part in notes for part in ('default of column "c"', "check filled", "index lowered", "partitioning")
    )
    sizes = (
        "SELECT data_type, char_length, nullable FROM all_tab_columns WHERE owner = '{s}' ORDER BY column_id"
    )
    assert ora.rows(sizes) == [("VARCHAR2", 3000, "N"), ("VARCHAR2", 3000, "N"), ("CLOB", 0, "Y")]
    assert ora.rows("SELECT * FROM {s}.t") == [("a", "b", "x")]


@pytest.fixture
def reloaded(pg, ora):
    for schema, number in ((pg, 2), (ora, 1)):
        schema.run(TABLE, f"INSERT INTO {{s}}.t VALUES ({number})")


@pytest.fixture
def own(pg, ora):
    """The login's own schema, since only a table's owner sees all grants on it."""
    schema = OracleSchema(ora.url, ora.column("SELECT USER FROM dual")[0], exists=True)
    for each, number in ((pg, 2), (schema, 1)):
        each.run(TABLE, f"INSERT INTO {{s}}.t VALUES ({number})")
    yield schema
    schema.run("DROP TABLE {s}.t PURGE")
    schema.close()


def test_replace_keeps_grants_and_the_names_of_keys(pg, own, ora, transfer):
    own.run(f"GRANT SELECT ON {{s}}.t TO {ora.name}")
    transfer(pg, own, table_action="REPLACE")
    grants = own.rows(
        "SELECT grantee, privilege FROM all_tab_privs WHERE table_schema = '{s}' AND table_name = 'T'"
    )
    assert grants == [(ora.name, "SELECT")]
    assert (own.list_indexes("t"), own.column("SELECT id FROM {s}.t")) == (["t_id"], [2])


def test_a_replace_that_is_cut_off_between_its_renames_brings_the_old_table_back(
    pg, ora, reloaded, transfer, monkeypatch
):
    rename = staging._rename

    def rename_unless_staged(session, table, to):
        if table.name.startswith("DATATRANS_S"):
            session.close()
            raise PassingError("Cut off.")
        rename(session, table, to)

    monkeypatch.setattr(staging, "_rename", rename_unless_staged)
    transfer(pg, ora, table_action="REPLACE", retries=0, fails="Cut off.", foreseen=False)
    assert (ora.list_tables(), ora.column("SELECT id FROM {s}.t")) == (["t"], [1])


def test_a_load_waits_for_a_lock_without_spending_an_attempt(pg, ora, reloaded, inline, transfer):
    with ora.connect() as other, other.cursor() as cursor:
        cursor.execute(f"UPDATE {ora.name}.t SET id = 3")
        run = inline.start(**between(pg, ora, table_action="TRUNCATE", retries=0))
        wait_for(
            lambda: any(
                "Waiting for another session" in (t.message or "") for t in inline.step(run).transfers
            )
        )
    assert inline.finish(run).succeeded
    assert ora.column("SELECT id FROM {s}.t") == [2]


@pytest.mark.parametrize("action", ["TRUNCATE", "REPLACE"])
def test_a_table_that_may_have_a_hidden_child_is_left_alone(pg, own, ora, transfer, stub, action):
    stub.grant("CREATE TABLE")
    own.run(f"GRANT REFERENCES ON {{s}}.t TO {ora.name}")
    transfer(pg, own, table_action=action, fails="GRANT SELECT ON sys.dba_constraints")
    stub.answer("FROM dba_constraints", ("HR", "UNSEEN"))
    transfer(pg, own, table_action=action, fails="HR.UNSEEN")
    assert ("ENABLED" in stub.find("FROM dba_constraints")[-1]) == (action == "TRUNCATE")
    assert own.column("SELECT id FROM {s}.t") == [1]


@pytest.mark.parametrize("action", ["APPEND", "SYNC"])
def test_a_null_is_refused_where_the_target_would_put_its_default_instead(pg, ora, transfer, stub, action):
    pg.run("CREATE TABLE {s}.t AS SELECT 1 AS id, NULL::int AS n")
    ora.run("CREATE TABLE {s}.t (id NUMBER, n NUMBER DEFAULT 7)", "INSERT INTO {s}.t VALUES (2, 2)")
    stub.edit("all_tab_cols", {"column_name": "N"}, default_on_null="YES")
    transfer(pg, ora, table_action=action, fails="would become the column's default")
    assert ora.rows("SELECT * FROM {s}.t") == [(2, 2)]


def test_an_attempt_that_created_the_table_and_wakes_late_leaves_its_successors_rows(pg, ora):
    pg.run(TABLE, "INSERT INTO {s}.t VALUES (1)")
    job = {"table_action": "MERGE", "post_sql": "DELETE FROM {table} WHERE id = 0"}
    with closing(Attempt(pg, ora, 1, **job)) as first, closing(Attempt(pg, ora, 2, **job)) as second:

        def freeze_while_staging(*_):
            second.load()
            second.commit()
            raise DatatransError("The lease is lost.")

        first.advance = freeze_while_staging
        with pytest.raises(DatatransError, match="lease is lost"):
            first.load()
    assert ora.column("SELECT id FROM {s}.t") == [1]


@pytest.mark.parametrize("min_rows", [1, 2], ids=["parent created", "parent missing"])
def test_a_table_that_a_failed_hook_left_empty_gets_its_foreign_key_with_its_rows(
    pg, ora, transfer, min_rows
):
    pg.run(
        "CREATE TABLE {s}.t (id int PRIMARY KEY)",
        "CREATE TABLE {s}.child (id int REFERENCES {s}.t)",
        "INSERT INTO {s}.t VALUES (1)",
        "INSERT INTO {s}.child VALUES (1)",
    )
    job = {"post_sql": {f"{pg.name}.child": "DELETE FROM missing"}, "min_rows": {f"{pg.name}.t": min_rows}}
    transfer(pg, ora, **job, fails="post_sql failed", foreseen=False)
    transfer(pg, ora, table_action="TRUNCATE")
    assert (ora.column("SELECT id FROM {s}.child"), ora.list_constraints("child")) == ([1], "F")


@pytest.mark.parametrize(
    ("shared", "code"), [("^CREATE USER", 1), ("^CREATE USER", 1920), ("^CREATE TABLE .*_MARKS", 955)]
)
def test_the_loser_of_a_race_to_create_what_loads_share_goes_on(pg, ora, stub, shared, code):
    pg.run(TABLE, "INSERT INTO {s}.t VALUES (1)")
    ora.run("DROP USER {s} CASCADE")
    stub.rewrite(shared, lambda statement: ora.run(statement) or make_error(code), times=1)
    job = {
        "table_action": "SYNC",
        "incremental": f"{pg.name}.t:id",
        "post_sql": "DELETE FROM {table} WHERE id = 0",
    }
    load_once(pg, ora, **job)
    assert ora.column("SELECT id FROM {s}.t") == [1]


def test_a_schema_whose_name_a_role_has_fails_at_once(pg, ora, stub, transfer):
    pg.run(TABLE)
    stub.answer("FROM all_users WHERE")
    stub.fail("^CREATE USER", 1920, "conflicts with another user or role name")
    transfer(pg, ora, fails="ORA-01920", foreseen=False)
