"""The command, with real workers."""

import signal

import pytest

from tests.support.commands import is_alive
from tests.support.databases import make_tables
from tests.support.waiting import wait_for


def test_watched_tables_are_copied_as_they_turn_ready(datatrans, source, target, repository, job):
    make_tables(source, "a", "b", "unwatched", "never")
    source.run("CREATE SCHEMA other; CREATE TABLE other.c (n int)")
    repository.add("A", "B", "UNWATCHED", "NEVER")
    repository.add("C", owner="OTHER")
    repository.run("UPDATE dt_repo_table_status SET monitor_yn = 'N' WHERE table_name = 'UNWATCHED'")
    run = datatrans.start(
        **job,
        completed_target_query="SELECT OWNER, TABLE_NAME FROM DT_REPO_TABLE_STATUS WHERE MONITOR_YN='Y'",
        working_target_query="SELECT OWNER, TABLE_NAME FROM DT_REPO_TABLE_STATUS WHERE STATUS='READY'",
        table_action="truncate",
    )
    repository.set("A", "UNWATCHED", "C")
    repository.wait_for("A")
    assert not target.has_table("b")

    source.run("INSERT INTO a VALUES (11)")
    repository.set("A", "B")
    repository.wait_for("A", "B")
    run.signal()
    run.wait(0)

    assert [target.checksum(name) for name in "ab"] == [source.checksum(name) for name in "ab"]
    assert target.column(
        "SELECT tablename FROM pg_tables WHERE schemaname IN ('public', 'other') ORDER BY 1"
    ) == ["a", "b"]
    assert repository.statuses() == {
        "A": "COMPLETED",
        "B": "COMPLETED",
        "UNWATCHED": "READY",
        "C": "READY",
        "NEVER": "WAITING",
    }
    details = "SELECT row_count, finished_at >= started_at, message FROM dt_repo_table_status WHERE table_name = 'A'"
    assert repository.rows(details) == [(11, True, None)]
    assert "3 completed" in run.stdout
    assert "Never ready: public.never" in run.stdout
    assert run.stderr == ""


def test_two_installations_copy_each_table_once_between_them(
    make_installation, source, target, repository, job
):
    names = [f"T{number}" for number in range(30)]
    make_tables(source, *names)
    repository.add(*names)
    runs = [make_installation().start("--json", **job, table_action="APPEND", degree=2) for _ in range(2)]
    for run in runs:
        run.wait_for_output("watching")
    repository.set(*names)
    repository.wait_for(*names)
    for run in runs:
        run.signal()
    transfers = [transfer for run in runs for transfer in run.wait().json()["transfers"]]
    assert sorted(t["table"] for t in transfers if t["state"] == "completed") == sorted(
        f"public.{n.lower()}" for n in names
    )
    assert {target.value(f"SELECT count(*) FROM {name}") for name in names} == {10}


def test_the_first_signal_lets_running_transfers_finish_and_starts_no_more(
    datatrans, source, target, repository, job, gate
):
    make_tables(source, "small")
    repository.add("SMALL", status="READY")
    run = datatrans.start(**job, table_action="TRUNCATE", degree=1)
    gate.wait_for_copies()
    run.signal(signal.SIGTERM)
    run.wait_for_output("Running transfers will finish")
    gate.open()
    run.wait(1)
    assert repository.statuses() == {"BIG": "COMPLETED", "SMALL": "READY"}
    assert target.checksum("big") == source.checksum("big")
    assert "Stopped before copying public.small" in run.stdout


def test_the_second_signal_rolls_back_and_restores_the_status(datatrans, target, repository, job, gate):
    run = datatrans.start(**job, table_action="TRUNCATE")
    gate.wait_for_copies()
    workers = run.descendants()
    assert repository.value("SELECT message FROM dt_repo_table_status").startswith("datatrans ")
    run.signal()
    run.wait_for_output("Running transfers will finish")
    run.signal()
    run.wait(1)
    assert repository.rows("SELECT status, message FROM dt_repo_table_status") == [("READY", None)]
    assert target.column("SELECT pad FROM big") == ["old"]
    wait_for(lambda: not any(map(is_alive, workers)), "the workers to go")


def test_cancel_stops_a_run_from_another_terminal(datatrans, target, repository, job, gate):
    run = datatrans.start(**job, table_action="TRUNCATE")
    gate.wait_for_copies()
    assert "has not ended" in datatrans.run(**job, table_action="TRUNCATE", status=2).stderr
    assert "cancelled" in datatrans.run("cancel", "night").stdout
    run.wait(1)
    assert repository.statuses() == {"BIG": "READY"}
    assert target.column("SELECT pad FROM big") == ["old"]


def test_a_table_set_ready_during_its_copy_is_copied_again(datatrans, target, repository, job, gate):
    run = datatrans.start(**job, table_action="APPEND", until="idle")
    gate.wait_for_copies()
    repository.set("BIG")
    gate.open()
    run.wait(0)
    assert target.value("SELECT count(*) FROM big") == 80001
    assert repository.statuses() == {"BIG": "COMPLETED"}


def test_a_failure_stops_no_other_table_and_retry_redoes_only_it(datatrans, source, target, repository, job):
    make_tables(source, "good", "bad")
    target.run("CREATE TABLE bad (n int CHECK (n < 5))")
    repository.add("GOOD", "BAD", status="READY")
    run = datatrans.run(**job, table_action="APPEND", until="all", status=1)
    assert "Failed: public.bad" in run.stdout
    assert "bad_n_check" in repository.value(
        "SELECT message FROM dt_repo_table_status WHERE status = 'FAILED'"
    )
    assert "bad_n_check" in datatrans.run("status", "night").stdout

    target.run("ALTER TABLE bad DROP CONSTRAINT bad_n_check")
    retried = datatrans.run("retry", "night", "--json").json()
    assert [transfer["table"] for transfer in retried["transfers"]] == ["public.bad"]
    assert "no failed table" in datatrans.run("retry", "1").stdout
    assert repository.statuses() == {"GOOD": "COMPLETED", "BAD": "COMPLETED"}
    assert target.value("SELECT count(*) FROM good") == target.value("SELECT count(*) FROM bad") == 10
    assert [run["state"] for run in datatrans.run("status", "--json").json()] == ["succeeded", "failed"]


def test_a_submitted_run_is_served_though_nothing_else_is_running(datatrans, source, target):
    make_tables(source, "a")
    run_id = datatrans.run("submit", source=source, target=target, schemas="public").stdout.strip()
    wait_for(lambda: datatrans.run("status", run_id, "--json").json()["state"] == "succeeded")
    assert target.checksum("a") == source.checksum("a")


@pytest.mark.parametrize("degree", [1, 3])
def test_degree_is_the_most_transfers_at_once(datatrans, source, target, gate, degree):
    for number in range(4):
        source.run(f"CREATE TABLE t{number} AS SELECT 20000 AS n")
    run = datatrans.start(
        source=source,
        target=target,
        tables="public.t*",
        query="public.t*:gate(n)",
        degree=degree,
        jobname="j",
    )
    gate.wait_for_copies(degree)
    states = [transfer["state"] for transfer in datatrans.run("status", "j", "--json").json()["transfers"]]
    assert sorted(states) == ["queued"] * (4 - degree) + ["running"] * degree
    gate.open()
    run.wait(0)
