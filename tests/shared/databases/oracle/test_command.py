"""The installed command against Oracle."""

import re

import pytest

from tests.support.commands import ROOT
from tests.support.databases import Gate
from tests.support.oracle import OracleSchema, start_mirror
from tests.support.waiting import wait_for

EXAMPLE = ROOT / "examples" / "status_table_oracle.sql"
ROWS = 600


def test_ready_tables_are_copied_with_oracle_in_all_three_places(postgres, make_schema, ora, datatrans):
    repository = make_schema("oracle")
    script = re.sub("--.*", "", EXAMPLE.read_text()).replace("'SALES'", f"'{ora.name}'")
    repository.run("ALTER SESSION SET CURRENT_SCHEMA = {s}", *filter(None, map(str.strip, script.split(";"))))
    table = f"{repository.name}.DT_REPO_TABLE_STATUS"
    ora.run("CREATE TABLE {s}.orders (id NUMBER PRIMARY KEY)", "INSERT INTO {s}.orders VALUES (1)")
    with start_mirror(postgres) as url:
        source = OracleSchema(url, ora.name)
        source.run("CREATE TABLE {s}.orders (id NUMBER)", "INSERT INTO {s}.orders VALUES (2)")
        datatrans.run(
            source=source,
            target=ora,
            repository=repository,
            schemas=ora.name,
            status_table=table,
            completed_target_query=f"SELECT OWNER, TABLE_NAME FROM {table} WHERE MONITOR_YN='Y'",
            working_target_query=f"SELECT OWNER, TABLE_NAME FROM {table} WHERE STATUS='READY'",
            table_action="TRUNCATE",
            degree=1,
            until="all",
        )
        source.drop()
    assert ora.column("SELECT id FROM {s}.orders") == [2]
    assert repository.rows(f"SELECT status, row_count FROM {table}") == [("COMPLETED", 1)]


@pytest.mark.parametrize(
    ("action", "kept"), [("TRUNCATE", 0), pytest.param("APPEND", 1, marks=pytest.mark.slow)]
)
def test_a_killed_load_leaves_the_old_rows_and_lands_once_when_resumed(source, ora, datatrans, action, kept):
    source.run(
        f"CREATE TABLE big AS SELECT n, repeat('x', 1000)::varchar(1000) AS pad FROM generate_series(1, {ROWS}) n"
    )
    ora.run("CREATE TABLE {s}.big (n NUMBER, pad VARCHAR2(1000))", "INSERT INTO {s}.big VALUES (0, 'old')")
    gate = Gate(source, at=ROWS - 10)
    job = {"source": source, "target": ora, "schemas": "public", "remap_schema": f"public:{ora.name}"}
    job.update(query="public.big:gate(n)", table_action=action, degree=1)

    def has_written():
        return any(each["rows"] for each in datatrans.run("status", "night", "--json").json()["transfers"])

    with gate.shut():
        run = datatrans.start(**job, jobname="night")
        gate.wait_for_copies()
        wait_for(has_written, "rows to reach the target")
        run.kill()
    assert ora.rows("SELECT * FROM {s}.big") == [(0, "old")]
    assert "Resuming" in datatrans.run(**job, jobname="night").stdout
    assert ora.rows("SELECT COUNT(*), COUNT(DISTINCT n) FROM {s}.big") == [(ROWS + kept, ROWS + kept)]
