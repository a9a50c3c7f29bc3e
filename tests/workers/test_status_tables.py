"""Status tables with their own words, with a row for each day, and with tables that are added while a run lives."""

import pytest

from datatrans.operations.inspection import plan_job
from datatrans.operations.runs.runs import retry_run
from tests.support.databases import make_tables
from tests.support.inline import make_job
from tests.support.waiting import wait_for

WORDS = "READY:new, running:SENDING, COMPLETED:Sent, FAILED:RUNNING"


def list_problems(job, **more):
    return [problem for plan in plan_job(make_job(**job, **more)) for problem in plan.problems]


def test_a_table_with_its_own_words(source, target, repository, inline, job):
    make_tables(source, "a", "b", "c")
    repository.run(
        "ALTER TABLE dt_repo_table_status ADD CONSTRAINT words CHECK (status IN ('NEW', 'SENDING', 'Sent', 'RUNNING', 'READY'))"
    )
    repository.add("A", "B", status="NEW")
    repository.add("C", status="READY")
    assert (
        "refuses COMPLETED: check words does not allow it. Allow it, or give status_values=COMPLETED:WORD."
        in list_problems(job)[0]
    )
    assert not list_problems(job, status_values=WORDS)
    run = inline.start(**job, status_values=WORDS, min_rows="public.b:11", until="stopped")
    wait_for(
        lambda: inline.step(run).totals.failed and repository.statuses()["A"] == "Sent", repository.statuses
    )
    assert repository.statuses() == {"A": "Sent", "B": "RUNNING", "C": "READY"}
    retry_run(inline.store, run, accept=True)
    wait_for(lambda: inline.step(run).totals.completed == 2, repository.statuses)
    assert repository.statuses()["B"] == "Sent"
    target.run("TRUNCATE b")
    repository.set("B", status="NEW")
    wait_for(lambda: inline.step(run).totals.failed == 2, "the guard to hold again")


@pytest.mark.parametrize("has_message", [True, False])
def test_a_row_for_each_day_even_if_the_day_ends_in_mid_copy(source, repository, inline, job, has_message):
    make_tables(repository, "t")
    repository.run("ALTER TABLE dt_repo_table_status ADD day int; CREATE TABLE today AS SELECT 2 AS day")
    if not has_message:
        repository.run("ALTER TABLE dt_repo_table_status DROP message")
    repository.run(
        "INSERT INTO dt_repo_table_status (owner, table_name, status, day) SELECT 'PUBLIC', 'T', 'READY', generate_series(1, 2)"
    )
    make_tables(source, "t")
    job |= {"target": repository, "table_action": "TRUNCATE"}
    assert (
        "has 2 rows for PUBLIC.T. It needs exactly one. Choose one with status_filter=."
        in list_problems(job)[0]
    )
    run = inline.start(
        **job,
        status_filter="day = (TABLE today) AND owner LIKE 'P%' -- today's",
        post_sql="UPDATE today SET day = 3",
    )
    assert inline.finish(run).succeeded
    assert repository.column("SELECT status FROM dt_repo_table_status ORDER BY day") == ["READY", "COMPLETED"]


def test_a_live_run_picks_up_new_tables(source, target, repository, inline, job):
    make_tables(source, "a")
    repository.add("A", status="READY")
    run = inline.start(**job, until="stopped", rescan="100ms", remap_table="a:c")
    wait_for(lambda: inline.step(run).totals.completed, "the first table")
    make_tables(source, "b", "c")
    repository.add("B", "C", status="READY")
    wait_for(lambda: inline.step(run).totals.completed == 2, repository.statuses)
    assert repository.statuses() == {"A": "COMPLETED", "B": "COMPLETED", "C": "READY"}
    assert not inline.step(run).state.has_ended


def test_an_idle_run_ends_however_often_it_looks(source, repository, inline, job):
    make_tables(source, "a")
    repository.add("A", status="READY")
    assert inline.finish(inline.start(**job, rescan="1ms", final_sql="SELECT 1")).succeeded
