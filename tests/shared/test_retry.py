"""`retry` takes the stored job's present definition, and keeps what the run overrode."""

import pytest

from datatrans import Client, Event, Job, UsageError
from datatrans.job.overriding import rebase
from datatrans.operations.runs.runs import Retried, retry_run
from datatrans_console.display.runs import describe_retry
from tests.support.inline import make_job
from tests.support.waiting import wait_for

MASK = {"remap_data": "public.people.email:'hidden'"}
BASE = {
    "source": "postgresql://app:old@erp.example/erp",
    "target": "postgresql://dw.example/dw",
    "schemas": "s",
}


@pytest.fixture
def client(inline):
    with Client(home=inline.store.settings.home) as made:
        yield made


@pytest.fixture
def night(source, target):
    """A job that fails, since it has no action for a table with rows."""
    for database, rows in ((source, "(1, 'kim'), (2, 'lee')"), (target, "(0, 'old')")):
        database.run(
            f"CREATE TABLE people (id int PRIMARY KEY, email text); INSERT INTO people VALUES {rows}"
        )
    return {"source": source, "target": target, "schemas": "public", "jobname": "night"}


def retry(inline, run_id):
    return retry_run(inline.store, run_id, lambda _store, begin, _degree: begin(None))


@pytest.mark.parametrize("by_schedule", [False, True])
def test_an_ended_run_is_retried_with_the_present_definition(inline, client, target, night, by_schedule):
    client.schedule("nightly", Event("media_set_updated", "dump"), job=make_job(**night))
    client.run_schedule("nightly") if by_schedule else inline.start(**night)
    assert not inline.finish(1).succeeded
    client.save_job("night", make_job(**night, **MASK, table_action="TRUNCATE"))
    assert inline.finish(retry(inline, 1).id).succeeded
    assert target.rows("TABLE people ORDER BY id") == [(1, "hidden"), (2, "hidden")]


def test_overrides_outlast_retries_even_under_another_name(datatrans, target, night):
    with Client(home=datatrans.environment["DATATRANS_HOME"]) as client:
        client.save_job("night", make_job(**night, query="public.people:id = 1"))
        datatrans.run("submit", "night", "--wait", query="public.people:id = 2", jobname="backfill", status=1)
        client.save_job("night", make_job(**night, query="public.people:id < 2"))
        datatrans.run("retry", "backfill", status=1)
        client.save_job("night", make_job(**night, **MASK, table_action="TRUNCATE"))
        datatrans.run("retry", "backfill")
    assert target.rows("TABLE people") == [(2, "hidden")]


def test_a_mask_holds_for_a_run_from_before_its_job_was_stored(inline, client, target, night):
    inline.finish(inline.start(**night, query="public.people:id = 2"))
    client.save_job("night", make_job(**night, **MASK))
    target.run("TRUNCATE people")
    assert inline.finish(retry(inline, 1).id).succeeded
    assert target.rows("TABLE people") == [(2, "hidden")]


@pytest.fixture
def live(inline, client, repository, night):
    """The job of run 1, which is live and whose table has failed."""
    repository.add("PEOPLE", status="READY")
    job = {**night, "repository": repository}
    client.save_job("night", make_job(**job))
    inline.start(**job, until="stopped")
    wait_for(lambda: inline.step(1).totals.failed)
    return job


def test_a_live_run_is_retried_with_the_present_definition(inline, client, target, live):
    client.save_job("night", make_job(**live, **MASK, table_action="TRUNCATE"))
    assert retry(inline, 1) == Retried(1, queued=1)
    wait_for(lambda: inline.step(1).totals.completed)
    assert target.rows("TABLE people ORDER BY id") == [(1, "hidden"), (2, "hidden")]
    assert not inline.step(1).state.has_ended


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"remap_schema": "public:other"}, "another remap_schema now.*cancel --finish 1"),
        ({"remap_data": "public.people.emial:'hidden'"}, "no column public.people.emial"),
    ],
)
def test_a_live_run_refuses_a_definition_that_it_cannot_follow(inline, client, target, live, change, message):
    client.save_job("night", make_job(**live, **change, table_action="TRUNCATE"))
    with pytest.raises(UsageError, match=message):
        retry(inline, 1)
    assert [transfer.state for transfer in inline.step(1).transfers] == ["failed"]


def test_a_live_run_does_not_count_a_table_that_it_cannot_queue(inline, repository, night):
    repository.add("PEOPLE", "people", status="READY")
    inline.start(**night, repository=repository, until="stopped")
    wait_for(lambda: inline.step(1).totals.failed)
    retried = retry(inline, 1)
    assert retried == Retried(1, queued=0, left_out=("public.people",))
    assert "public.people. Give each one row" in describe_retry(retried)


def test_a_retry_that_only_checks_a_foreign_key_says_so(inline, source, target, copy):
    for database in (source, target):
        database.run(
            "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent)"
        )
    source.run("INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)")
    copy(table_action="TRUNCATE", snapshot="table", query="public.parent:false", fails="", foreseen=False)
    assert describe_retry(retry(inline, 1)) == "Run 2 checks the invalid foreign keys again."


@pytest.mark.parametrize(
    ("run", "then", "now", "expected"),
    [
        ({"degree": 2}, {"degree": 2}, {}, {}),
        ({"degree": 1}, {"degree": 2}, {"degree": 3}, {"degree": 1}),
        ({}, {"remap_schema": "s:x"}, {"remap_schema": "s:y"}, {}),
        (
            {"table_action": "SYNC,s.a:APPEND"},
            {"table_action": "SYNC"},
            {"table_action": "MERGE,s.a:SKIP"},
            {"table_action": "MERGE,s.a:APPEND"},
        ),
        ({}, {}, {"include_columns": "s.t.id"}, {"include_columns": "s.t.id"}),
        ({"remap_data": "s.t.c:c"}, {}, {"remap_data": "s.t.c:0"}, {"remap_data": "s.t.c:0"}),
        (
            {"remap_data": "s.t.c:1"},
            {"remap_data": "s.t.c:0"},
            {"remap_data": "s.t.c:0"},
            {"remap_data": "s.t.c:1"},
        ),
        (
            {"source": "postgresql://app:hunter2-pw@erp.example/erp"},
            {},
            {"source": "postgresql://app:new@new.example/erp"},
            {"source": "postgresql://app:new@new.example/erp"},
        ),
    ],
)
def test_a_stored_jobs_changes_apply_around_a_runs_overrides(run, then, now, expected):
    *jobs, right = (Job(**{**BASE, **parameters}) for parameters in (run, then, now, expected))
    assert rebase(*jobs).to_dict() == right.to_dict()
