"""COMPLETED means that the announced rows are in the target, and FAILED that the old ones are."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from datatrans import Client
from datatrans.model.inspection import Comparison
from datatrans_console.demo.private_postgres import find_free_port
from tests.support.databases import Repository, make_tables
from tests.support.http import wait_for_status
from tests.support.inline import make_job
from tests.support.proxy import COMMIT
from tests.support.servers import start_standby
from tests.support.waiting import wait_for


@pytest.mark.parametrize("action", ["TRUNCATE", "APPEND", "MERGE", "REPLACE"])
def test_a_commit_whose_answer_is_lost_is_completed_with_its_event(
    datatrans, target, repository, job, small, proxy, action
):
    target.run("ALTER TABLE t ADD PRIMARY KEY (n)" if action == "MERGE" else "SELECT")
    trap = proxy.lose_answer_to(COMMIT, after=b"COPY", then=lambda: setattr(proxy, "refuses", True))
    run = datatrans.start(
        "--json", **job | {"target": proxy.reroute(target)}, table_action=action, until="all", retries=0
    )
    trap.wait()
    loaded = target.rows("SELECT xmin::text, n FROM t ORDER BY n")
    datatrans.wait_for_report(1, "Cannot connect to the target")
    assert repository.statuses() == {"T": "RUNNING"}
    proxy.refuses = False
    assert run.wait(0).json()["totals"]["rows"] == 10
    assert repository.rows("SELECT status, row_count FROM dt_repo_table_status") == [("COMPLETED", 10)]
    assert target.rows("SELECT xmin::text, n FROM t ORDER BY n") == loaded
    events = datatrans.run("event", "list", "--json").json()["events"]
    assert sorted(e["type"] for e in events if e["subject"] == "PUBLIC.T") == [
        "table_changed",
        "table_updated",
    ]


@pytest.mark.parametrize("has_landed", [True, False])
def test_a_commit_in_doubt_is_unknown_until_retry_settles_it(
    datatrans, target, repository, job, small, proxy, has_landed
):
    def go_away():
        proxy.refuses = True
        proxy.cut()

    trap = (proxy.lose_answer_to if has_landed else proxy.stall_at)(COMMIT, after=b"COPY", then=go_away)
    run = datatrans.start(
        "--json", **job | {"target": proxy.reroute(target)}, table_action="APPEND", outage_timeout="2s"
    )
    trap.wait()
    [transfer] = run.wait(1).json()["transfers"]
    assert (transfer["state"], repository.statuses()) == ("unknown", {"T": "RUNNING"})
    assert "datatrans retry 1" in transfer["message"]
    proxy.refuses = False
    datatrans.run("retry", 1)
    assert (target.value("SELECT count(*) FROM t"), repository.statuses()) == (11, {"T": "COMPLETED"})


def test_the_next_nights_run_settles_an_unknown_table_too(datatrans, target, repository, job, small, proxy):
    trap = proxy.lose_answer_to(COMMIT, after=b"COPY", then=lambda: setattr(proxy, "refuses", True))
    job |= {"target": proxy.reroute(target), "table_action": "APPEND", "until": "idle"}
    run = datatrans.start(**job)
    trap.wait()
    datatrans.run("cancel", 1, "--force")
    assert "unknown" in run.wait(1).output.lower()
    proxy.refuses = False
    datatrans.run(**job)
    assert (target.value("SELECT count(*) FROM t"), repository.statuses()) == (11, {"T": "COMPLETED"})


def test_a_standby_is_read_once_it_has_replayed_what_came_before_ready(
    datatrans, target, make_lone_database, stack
):
    primary = make_lone_database(Repository)
    make_tables(primary, "t")
    standby = stack.enter_context(start_standby(primary.server))
    control = stack.enter_context(primary.connect(standby.url(primary.name)))
    control.execute("SELECT pg_wal_replay_pause()")
    primary.run("INSERT INTO t VALUES (11)")
    primary.add("T", status="READY")
    run = datatrans.start(
        "--json", source=standby.url(primary.name), target=target, repository=primary, until="all"
    )
    datatrans.wait_for_report(1, "standby")
    assert not target.has_table("t")
    control.execute("SELECT pg_wal_replay_resume()")
    [transfer] = run.wait(0).json()["transfers"]
    assert (transfer["rows"], transfer["message"], target.value("SELECT max(n) FROM t")) == (11, None, 11)


def test_a_key_that_could_not_be_added_is_added_once_it_can_be(copy, source, target):
    source.run("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent)")
    target.run("CREATE TABLE parent (id int)")
    copy(fails="child_id_fkey")
    target.run("ALTER TABLE parent ADD PRIMARY KEY (id)")
    copy(table_action="TRUNCATE")
    assert target.rows("SELECT conname, convalidated FROM pg_constraint WHERE contype = 'f'") == [
        ("child_id_fkey", True)
    ]


def test_verify_during_a_reload_sees_the_whole_table(datatrans, source, target, job, gate, tmp_path):
    run = datatrans.start(**job, table_action="TRUNCATE", until="all")
    gate.wait_for_copies()
    with Client(home=tmp_path / "other") as client, ThreadPoolExecutor() as threads:
        verifying = threads.submit(client.verify, make_job(source=source, target=target, tables="public.big"))
        wait_for(lambda: target.rows("SELECT FROM pg_locks WHERE NOT granted AND relation = 'big'::regclass"))
        gate.open()
        [result] = verifying.result()
    run.wait(0)
    assert result.comparison == Comparison(40000, 40000, True)


@pytest.mark.parametrize("action", ["TRUNCATE", "REPLACE"])
def test_a_reader_with_an_older_snapshot_sees_a_whole_table(copy, source, target, small, action):
    with target.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        copy(table_action=action)
        assert reader.execute("SELECT count(*) FROM t").fetchone() == (10,)


@pytest.mark.parametrize("action", ["TRUNCATE", "APPEND", "MERGE"])
@pytest.mark.parametrize("change", ["DROP price", "RENAME price TO cost"])
def test_a_column_that_the_source_has_lost_fails_the_table(copy, inline, source, target, action, change):
    source.run("CREATE TABLE t (id int PRIMARY KEY, price int); INSERT INTO t VALUES (1, 5)")
    copy()
    source.run(f"ALTER TABLE t {change}; UPDATE t SET id = 2")
    target.run("ALTER TABLE t ADD cost int, ADD ours int")
    copy(table_action=action, fails="price")
    assert target.rows("SELECT id, price FROM t") == [(1, 5)]
    with Client(home=inline.store.settings.home) as client:
        job = make_job(source=source, target=target, schemas="public", table_action=action)
        assert "price" in str(client.plan(job))
        assert "price" in str(client.verify(job))
    if change.startswith("RENAME"):
        copy(table_action=action, schema_changes="follow", fails="a column of its own by that name")
        target.run("ALTER TABLE t DROP cost")
    copy(table_action=action, schema_changes="follow")
    assert target.rows("SELECT * FROM t WHERE id = 2")[0][:2] == (
        2,
        5 if change.startswith("RENAME") else None,
    )


def test_a_ready_row_that_the_run_does_not_watch_is_reported_once(datatrans, source, repository, job, small):
    run = datatrans.start(**job, table_action="TRUNCATE")
    repository.wait_for("T")
    make_tables(source, "late")
    repository.add("LATE", status="READY")
    run.wait_for_output("LATE")
    repository.set("T")
    repository.wait_for("T")
    [line] = [line for line in run.output.splitlines() if "LATE" in line]
    assert "again" in line


def test_a_scheduled_run_that_times_out_and_a_failed_table_are_errors_and_counted(
    datatrans, source, repository, job, small, tmp_path
):
    make_tables(source, "never")
    repository.add("NEVER")
    stored = {key: job[key].url for key in ("source", "target", "repository")} | {
        "until": "all",
        "timeout": "5s",
    }
    file, port = tmp_path / "jobs.yaml", find_free_port()
    schedule = {"job": "night", "trigger": {"fixed_rate": "1h"}}
    file.write_text(json.dumps({"jobs": {"night": stored}, "schedules": {"hourly": schedule}}))
    up = datatrans.start("up", file, f"--port={port}", "--log-json")
    up.wait_for_output("Timed out")
    errors = [
        line["message"]
        for line in map(json.loads, up.stderr.splitlines())
        if line["level"].upper() == "ERROR"
    ]
    assert any("Timed out" in message for message in errors)
    assert any(message.count("public.t") and "Timed out" not in message for message in errors)
    assert 'datatrans_runs_total{state="failed"} 1' in wait_for_status(port, "/metrics").text


@pytest.mark.parametrize(
    ("definition", "named"),
    [("n int CONSTRAINT positive CHECK (n > 0)", "positive"), ("n int, gone int NOT NULL", "gone")],
)
def test_a_row_that_breaks_a_constraint_does_not_leave(
    datatrans, source, target, repository, job, definition, named
):
    source.run("CREATE TABLE t AS SELECT 0 AS n, 'very private' AS diagnosis")
    target.run(f"CREATE TABLE t ({definition}, diagnosis text)")
    repository.add("T", status="READY")
    run = datatrans.run(**job, until="all", status=1)
    message = repository.value("SELECT message FROM dt_repo_table_status")
    assert named in message
    assert (
        "very private" not in message + run.output + (datatrans.folder / "home" / "workers.log").read_text()
    )
