"""What the repository's queries and statuses mean."""

import pytest

from datatrans.operations.runs.runs import Retried, retry_run
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def _tables(source, job):
    source.run("CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 1 AS n")
    job["polling_frequency"] = 0.01


def copied(result):
    return sorted(transfer.table for transfer in result.transfers if transfer.state == "completed")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT owner || '.' || table_name FROM dt_repo_table_status WHERE status = 'READY' ; ",
        "SELECT owner::char(30), lower(table_name)::char(30) FROM dt_repo_table_status WHERE status LIKE 'REA%'",
        "SELECT owner, table_name FROM dt_repo_table_status WHERE status NOT IN ('WAITING', ':x', '%s') -- why",
    ],
)
def test_queries_as_people_write_them(repository, copy, job, query):
    repository.add("A", status="READY")
    repository.add("B")
    assert copied(copy(**job, working_target_query=query)) == ["public.a"]


@pytest.mark.parametrize("kind", ["char(12)", "state"])
def test_a_status_table_with_other_names_types_and_words(repository, copy, job, kind):
    repository.run(f"""
        CREATE TYPE state AS ENUM ('LOADED', 'RUNNING', 'COMPLETED', 'FAILED'); CREATE SCHEMA ops;
        CREATE TABLE ops.loads (sch char(20), "Tab" char(20), st {kind});
        INSERT INTO ops.loads VALUES ('public', 'a', 'LOADED'), ('public', 'b', NULL)""")
    query = """SELECT sch, "Tab" FROM ops.loads WHERE st = 'LOADED' OR st IS NULL"""
    copy(**job, status_table="OPS.LOADS", status_columns="SCH, TAB, ST", working_target_query=query)
    assert repository.column("SELECT st::text FROM ops.loads") == ["COMPLETED"] * 2


def test_a_run_does_not_retake_a_table_that_shows_what_it_wrote(repository, target, copy, job):
    repository.add("A", "B", status="FAILED")
    target.run("CREATE TABLE b (other int)")
    query = "SELECT owner, table_name FROM dt_repo_table_status"
    result = copy(**job, working_target_query=query, table_action="APPEND", fails="no column")
    assert sorted(transfer.state for transfer in result.transfers) == ["completed", "failed"]


def test_without_a_status_table_each_ready_table_is_copied_once(repository, copy, job):
    repository.add("A", status="READY")
    query = "SELECT owner, table_name FROM dt_repo_table_status"
    result = copy(**job, status_table="NONE", working_target_query=query, table_action="APPEND")
    assert copied(result) == ["public.a"]
    assert repository.statuses() == {"A": "READY"}


def test_nothing_to_watch_is_no_error(repository, copy, job):
    repository.add("A", owner="ELSEWHERE", status="READY")
    assert "nothing to copy" in copy(**job, until="stopped").notice


def test_a_running_row_that_is_not_ours_is_reported_and_left(repository, copy, job):
    repository.add("A", status="RUNNING")
    result = copy(**job, working_target_query="SELECT owner, table_name FROM dt_repo_table_status")
    assert not result.transfers
    assert "no attempt in this store" in result.waiting[0].notice


def test_a_timeout_names_what_the_run_waited_for(repository, copy, job):
    repository.add("A", "B")
    assert (
        copy(
            **job, until="all", timeout="3s", fails="waiting for READY: public.a, public.b", foreseen=False
        ).state
        == "failed"
    )


def test_a_queued_table_that_is_no_longer_listed_leaves_the_queue(repository, inline, job):
    repository.add("A", status="READY")
    run = inline.start(**job, until="stopped")
    wait_for(lambda: inline.step(run, work=("prepare",)).transfers)
    repository.set("A", status="HOLD")
    wait_for(lambda: not inline.step(run, work=()).transfers)
    assert not inline.step(run).transfers
    assert repository.statuses() == {"A": "HOLD"}


def test_a_table_that_the_source_lacks_fails_until_it_is_there(source, repository, inline, job):
    repository.add("LATE", status="READY")
    run = inline.start(**job, until="stopped")
    wait_for(lambda: inline.step(run) and repository.statuses()["LATE"] == "FAILED")
    assert "no table PUBLIC.LATE" in repository.value("SELECT message FROM dt_repo_table_status")
    source.run("CREATE TABLE late AS SELECT 1 AS n")
    assert retry_run(inline.store, run) == Retried(run, queued=1)
    wait_for(lambda: inline.step(run) and repository.statuses()["LATE"] == "COMPLETED")


def test_a_table_with_two_status_rows_fails_by_name(repository, copy, job):
    repository.add("A", "a", status="READY")
    copy(**job, fails="2 rows for PUBLIC.A")
    assert set(repository.statuses().values()) == {"READY"}


def test_a_status_that_cannot_be_written_is_tried_until_it_holds(repository, target, inline, job):
    repository.add("A", status="READY")
    repository.run("ALTER TABLE dt_repo_table_status ADD CONSTRAINT no CHECK (status <> 'COMPLETED')")
    run = inline.start(**job, table_action="APPEND", retries=0)
    wait_for(lambda: any("still to be written" in (table.notice or "") for table in inline.step(run).waiting))
    repository.run("ALTER TABLE dt_repo_table_status DROP CONSTRAINT no")
    assert inline.finish(run).succeeded
    assert repository.statuses() == {"A": "COMPLETED"}
    assert target.column("TABLE a") == [1]


def test_a_repository_outage_is_waited_out(repository, inline, job):
    repository.add("A")
    run = inline.start(**job, until="all")
    wait_for(lambda: inline.step(run).waiting)
    repository.run("ALTER TABLE dt_repo_table_status RENAME TO away")
    wait_for(lambda: "will be tried again" in (inline.step(run).notice or ""))
    repository.run("ALTER TABLE away RENAME TO dt_repo_table_status")
    repository.set("A")
    assert copied(inline.finish(run)) == ["public.a"]


@pytest.mark.parametrize(
    ("action", "rows", "state"),
    [
        ("", [0], "failed"),
        ("TRUNCATE", [1], "completed"),
        ("APPEND", [0, 1], "completed"),
        ("SKIP", [0], "skipped"),
    ],
)
def test_actions_on_a_table_that_has_rows(target, copy, action, rows, state):
    target.run("CREATE TABLE a AS SELECT 0 AS n")
    result = copy(table_action=action, fails=None if action else "TRUNCATE, APPEND, MERGE, REPLACE or SKIP")
    assert {transfer.table: transfer.state for transfer in result.transfers} == {
        "public.a": state,
        "public.b": "completed",
    }
    assert target.column("SELECT n FROM a ORDER BY n") == rows


def test_an_outage_at_the_claim_costs_the_table_no_attempt(repository, inline, job):
    repository.add("A", status="READY")
    run = inline.start(**job, until="all", retries=0)
    wait_for(lambda: inline.step(run, work=("prepare",)).transfers)
    job["source"].run(f"ALTER DATABASE {repository.name} ALLOW_CONNECTIONS false")
    wait_for(lambda: "Cannot connect" in (inline.step(run).transfers[0].message or ""))
    job["source"].run(f"ALTER DATABASE {repository.name} ALLOW_CONNECTIONS true")
    assert copied(inline.finish(run)) == ["public.a"]


def test_details_that_the_status_table_refuses_do_not_hold_up_the_status(repository, copy, job):
    repository.add("A", status="READY")
    repository.run("UPDATE dt_repo_table_status SET message = '', row_count = 0")
    repository.run(
        "ALTER TABLE dt_repo_table_status ALTER message SET NOT NULL, ALTER row_count SET NOT NULL"
    )
    copy(**job)
    assert repository.statuses() == {"A": "COMPLETED"}


def test_a_status_that_is_refused_for_good_does_not_outlast_the_timeout(repository, copy, job):
    repository.add("A", status="READY")
    repository.run("ALTER TABLE dt_repo_table_status ADD CHECK (status <> 'COMPLETED')")
    copy(**job, timeout="4s", fails="public.a stays RUNNING")
