import pytest

from datatrans.operations.inspection import plan_job, verify_job
from tests.support.inline import make_job
from tests.support.schemas import dump_schema


def test_verify_finds_one_changed_value_in_a_million_rows(datatrans, source, target):
    for database in (source, target):
        database.run(
            "CREATE UNLOGGED TABLE t AS SELECT n AS id, n % 7 AS v FROM generate_series(1, 1000000) n"
        )
    source.run("ALTER TABLE t ADD PRIMARY KEY (id)")
    target.run("UPDATE t SET v = 9 WHERE id = 654321")
    run = datatrans.run("verify", source=source, target=target, schemas="public", status=1)
    assert "changed  (654321)" in run.stdout


@pytest.mark.parametrize(
    ("columns", "ours", "theirs", "samples"),
    [
        (
            "id int PRIMARY KEY, v text",
            "(1, 'a'), (2, NULL), (3, '')",
            "(2, ''), (3, ''), (4, 'd')",
            {"(1)": "missing", "(2)": "changed", "(4)": "extra"},
        ),
        ("id int, v text", "(1, 'a'), (1, 'a')", "(1, 'a')", {"(1,a)": "missing"}),
        ("id int, v text", "(1, 'a'), (2, 'b')", "(2, 'b'), (1, 'a')", {}),
    ],
)
def test_verify_says_how_rows_differ(source, target, columns, ours, theirs, samples):
    source.run(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES {ours}")
    target.run(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES {theirs}")
    (verified,) = verify_job(make_job(source=source, target=target, schemas="public"))
    assert verified.comparison.equal == (not samples)
    assert {sample.key: sample.kind for sample in verified.comparison.samples} == samples


def test_verify_sees_through_types_but_not_past_rounding(source, target):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v numeric); INSERT INTO t VALUES (1, 1.2), (2, 1.239); CREATE TABLE u ()"
    )
    target.run(
        "CREATE TABLE t (v numeric(5, 2), id bigint, own int); INSERT INTO t VALUES (1.2, 1), (1.239, 2)"
    )
    rounded, absent = verify_job(make_job(source=source, target=target, schemas="public"))
    assert [sample.key for sample in rounded.comparison.samples] == ["(2)"]
    assert "no table public.u" in absent.problem


def test_plan_foresees_problems_and_changes_nothing(datatrans, source, target):
    source.run("""
        CREATE TYPE hue AS ENUM ('r'); CREATE TABLE fresh (h hue PRIMARY KEY); CREATE TABLE narrow AS SELECT 1.239 AS amount;
        CREATE TABLE locked (n int); CREATE TABLE one (n int); CREATE TABLE two (n int); CREATE TABLE secret (n int)""")
    target.run("CREATE TABLE narrow (amount numeric(5, 2)); CREATE TABLE locked (n int)")
    reader = source.add_role("GRANT SELECT ON fresh, narrow, locked, one, two TO {role}")
    loader = target.add_role(
        "GRANT ALL ON narrow TO {role}",
        "GRANT INSERT ON locked TO {role}",
        "GRANT CREATE ON SCHEMA public TO {role}",
    )
    before = dump_schema(target)
    job = {
        "source": reader,
        "target": loader,
        "schemas": "public",
        "table_action": "TRUNCATE",
        "remap_table": "one:two",
    }
    tables = {table["table"]: table for table in datatrans.run("plan", "--json", **job, status=1).json()}
    problems = {name: " ".join(table["problems"]) for name, table in tables.items()}
    assert problems["public.fresh"] == ""
    assert "lacks TRUNCATE on public.locked" in problems["public.locked"]
    assert "permission denied for table secret" in problems["public.secret"]
    assert "\"amount\" does not fit the target's numeric(5,2): '1.239'" in problems["public.narrow"]
    assert "would all land on public.two" in problems["public.one"]
    assert tables["public.fresh"]["statements"][0] == """CREATE TYPE "public"."hue" AS ENUM ('r')"""
    assert "6 tables, 5 with problems" in datatrans.run("plan", **job, status=1).stdout
    assert dump_schema(target) == before


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("CREATE TABLE t AS SELECT 1 AS n", "has rows"),
        ("CREATE TABLE t (n int, m int NOT NULL)", '"m" needs a value'),
        ("CREATE VIEW t AS SELECT 1 AS n", "not a table"),
    ],
)
def test_plan_foresees_what_the_target_table_would_refuse(source, target, sql, problem):
    source.run("CREATE TABLE t (n int)")
    target.run(sql)
    (planned,) = plan_job(make_job(source=source, target=target, schemas="public"))
    assert problem in planned.problems[0]


@pytest.mark.parametrize("action", ["TRUNCATE", "MERGE", "SYNC", "APPEND", "REPLACE"])
def test_plan_prints_the_statements_that_the_load_then_runs(source, target, copy, action):
    for database in (source, target):
        database.run("CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE INDEX padded ON t (pad)")
    source.run("INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 30000) n")
    target.run("CREATE TABLE child (id int REFERENCES t); INSERT INTO t VALUES (0)")
    (planned,) = plan_job(make_job(source=source, target=target, schemas="public", table_action=action))

    target.run(f"ALTER DATABASE {target.name} SET log_statement = 'all'")
    log = target.server.folder / "log"
    start = log.stat().st_size
    copy(table_action=action)
    rest = " ".join(log.read_bytes()[start:].decode().split())
    for statement in planned.statements:
        _, found, rest = rest.partition(" ".join(statement.split()))
        assert found, statement
    expected = {
        "TRUNCATE": 'DROP CONSTRAINT "t_pkey"',
        "MERGE": "UPDATE",
        "SYNC": "DELETE",
        "APPEND": "COPY",
        "REPLACE": "DROP TABLE",
    }
    assert all(word in " ".join(planned.statements) for word in (expected[action], "ANALYZE"))


def test_a_program_plans_and_verifies_as_the_commands_do(client, source, target):
    source.run("CREATE TABLE t AS SELECT 1 AS n")
    target.run("CREATE TABLE t (n int)")
    job = make_job(source=source, target=target, schemas="public")
    client.save_job("stored", job)
    assert [(plan.table, plan.action, plan.problems) for plan in client.plan("stored")] == [
        ("public.t", "LOAD", [])
    ]
    assert [verified.equal for verified in client.verify(job)] == [False]
    assert client.submit(job).wait(60).succeeded
    assert [verified.equal for verified in client.verify("stored")] == [True]


def test_merge_keeps_the_rows_of_a_partition_that_was_copied_by_itself(source, target, copy):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT"
    )
    target.run("CREATE TABLE t1 (id int PRIMARY KEY); INSERT INTO t1 VALUES (7)")
    copy(table_action="MERGE", fails="partition")
    assert target.column("TABLE t1") == [7]


def test_plan_prints_once_what_several_tables_need(datatrans, source, target):
    source.run("""
        CREATE SCHEMA s; CREATE TYPE s.hue AS ENUM ('r');
        CREATE TABLE s.a (h s.hue PRIMARY KEY); CREATE TABLE s.b (h s.hue PRIMARY KEY)""")
    said = datatrans.run("plan", source=source, target=target, schemas="s", table_action="SYNC").stdout
    wanted = ("CREATE SCHEMA", "CREATE TYPE", "CREATE UNLOGGED TABLE", 'CREATE TABLE "s"')
    assert [said.count(each) for each in wanted] == [1, 1, 1, 2]


@pytest.mark.parametrize("command", [["plan"], []])
def test_a_tablespace_refuses_the_whole_job(datatrans, source, target, command):
    source.run("CREATE TABLE t (n int)")
    refused = datatrans.run(
        *command, source=source, target=target, schemas="public", tablespace="fast", status=2
    )
    assert "tablespace is for an Oracle target" in refused.stdout + refused.stderr
    assert not target.has_table("t")


@pytest.mark.parametrize(("value", "own", "other"), [("true", "boolean", "int"), ("'soon'", "text", "date")])
def test_a_column_of_another_kind_gets_a_next_step(source, target, copy, value, own, other):
    source.run(f"CREATE TABLE t AS SELECT {value}::{own} AS c")
    target.run(f"CREATE TABLE t (c {other})")
    copy(table_action="TRUNCATE", fails=f"Make the target's column {own}, or use table_action=REPLACE.")
    copy(table_action="REPLACE")
    assert target.rows("TABLE t") == source.rows("TABLE t")
