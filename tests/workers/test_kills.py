"""kill -9, freezes and cut connections on one machine."""

import pytest

from tests.support.commands import is_alive
from tests.support.waiting import wait_for

EXPECTED = {"TRUNCATE": (40000, 40000), "APPEND": (40001, 40001)}
COUNTS = "SELECT count(*), count(DISTINCT n) FROM big"


@pytest.mark.parametrize("action", EXPECTED)
def test_after_everything_is_killed_the_same_command_finishes_the_job(
    datatrans, source, target, repository, job, gate, action
):
    source.run("CREATE TABLE small AS SELECT 1 AS n")
    repository.add("SMALL", status="READY")
    run = datatrans.start(**job, table_action=action, until="all", retries=0)
    gate.wait_for_copies()
    repository.wait_for("SMALL")
    run.kill()
    assert target.column("SELECT pad FROM big") == ["old"]
    assert "was killed" in datatrans.run("status").stdout

    gate.open()
    assert "Resuming run 1" in datatrans.run(**job, table_action=action, until="all", retries=0).stdout
    assert target.rows(COUNTS) == [EXPECTED[action]]
    assert target.column("TABLE small") == [1]
    assert set(repository.statuses().values()) == {"COMPLETED"}


@pytest.mark.parametrize("victim", ["pool process", "whole worker"])
def test_a_killed_worker_is_taken_over(datatrans, target, repository, job, gate, victim):
    run = datatrans.start(**job, table_action="APPEND", until="all", degree=1)
    gate.wait_for_copies()
    worker = datatrans.find_worker("night", "public.big")
    (worker if victim == "pool process" else worker.parent()).kill()
    assert target.column("SELECT pad FROM big") == ["old"]
    wait_for(lambda: not is_alive(worker), "the worker to die")
    gate.open()
    run.wait(0)
    assert target.rows(COUNTS) == [EXPECTED["APPEND"]]
    assert repository.statuses() == {"BIG": "COMPLETED"}


def test_workers_die_with_their_command(datatrans, job, gate):
    run = datatrans.start(**job, table_action="APPEND")
    gate.wait_for_copies()
    workers = run.descendants()
    assert len(workers) == 6
    password = job["source"].server.password
    assert not [process for process in workers if password in " ".join(process.cmdline())]
    run.process.kill()
    wait_for(lambda: not any(map(is_alive, workers)), "the workers to go")


def test_a_source_connection_cut_in_mid_copy_commits_nothing(
    datatrans, source, target, repository, job, gate
):
    run = datatrans.start(**job, table_action="TRUNCATE", until="all", retries=1)
    for _ in range(2):
        pid = gate.wait_for_copies()[0]
        source.run("SELECT pg_terminate_backend(%s, 10000)", pid)
    run.wait(1)
    assert target.column("SELECT pad FROM big") == ["old"]
    assert repository.statuses() == {"BIG": "FAILED"}
    assert "The source says" in run.stdout


def test_cancel_settles_a_killed_run(datatrans, target, repository, job, gate):
    run = datatrans.start(**job, table_action="APPEND")
    gate.wait_for_copies()
    run.kill()
    assert "had another table_action" in datatrans.run(**job, table_action="TRUNCATE", status=2).stderr
    assert datatrans.run("cancel", "1", "--json").json()["state"] == "cancelled"
    assert repository.statuses() == {"BIG": "READY"}
    assert target.column("SELECT pad FROM big") == ["old"]


def test_a_killed_run_does_not_keep_its_tables_from_a_run_of_another_name(
    datatrans, target, repository, job, gate
):
    run = datatrans.start(**job, table_action="APPEND")
    gate.wait_for_copies()
    run.kill()
    gate.open()
    datatrans.run(**{**job, "jobname": "the next night"}, table_action="APPEND", until="all")
    assert target.rows(COUNTS) == [EXPECTED["APPEND"]]
    assert repository.statuses() == {"BIG": "COMPLETED"}
