"""Many jobs on one source that limits its guests, judged by that server's own log and statistics."""

import json
import random
import secrets
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import oracledb
import psutil
import pytest

from datatrans_console.demo.private_postgres import find_free_port
from tests.support import http
from tests.support.commands import ROOT
from tests.support.databases import Gate, make_tables
from tests.support.guests import CLOSED, OPEN, Census, Guest, hours_from_now
from tests.support.oracle import OracleSchema, start_mirror
from tests.support.waiting import wait_for

TOKEN = secrets.token_hex(16)
BEARER = {"Authorization": f"Bearer {TOKEN}"}
SIX = [f"s{number}" for number in range(6)]


def apply(datatrans, connections, jobs):
    (file := datatrans.folder / "all.yaml").write_text(json.dumps({"connections": connections, "jobs": jobs}))
    datatrans.run("apply", file)


def start_web(datatrans, *command):
    port = find_free_port()
    datatrans.start(*command, f"--port={port}", environment={"DATATRANS_TOKEN": TOKEN})
    http.wait_for_roles(port)
    return port


def post(port, name):
    answer = http.get(port, f"/api/jobs/{name}/runs", method="POST", **BEARER)
    assert answer.status == 201, answer.text
    return json.loads(answer.text)["id"]


def read_runs(port, run_ids):
    return [json.loads(http.get(port, f"/api/runs/{run_id}", **BEARER).text) for run_id in run_ids]


def wait_for_ends(port, run_ids):
    def find():
        runs = read_runs(port, run_ids)
        return all(run["finished_at"] for run in runs) and runs

    runs = wait_for(find, lambda: read_runs(port, run_ids), seconds=240)
    assert [(run["state"], run["error"]) for run in runs] == [("succeeded", None)] * len(runs), runs


def wait_for_free_slots(datatrans):
    wait_for(
        lambda: not any(each["slots"] for each in datatrans.run("connection", "list", "--json").json()),
        "free slots",
    )


def start_six(datatrans, source, target, guest, start_server, pause):
    """Half of them read at one instant."""
    for schema in SIX:
        source.run(f"CREATE SCHEMA {schema}")
        make_tables(source, *(f"{schema}.t{number}" for number in range(5)), rows=2000)
    job = {
        "source": "erp",
        "target": target.url,
        "table_action": "APPEND",
        "query": f"*.*:n <> 1 OR pg_sleep({pause})::text = ''",
    }
    jobs = {
        name: job | {"schemas": name, "snapshot": ("run", "table")[at % 2]} for at, name in enumerate(SIX)
    }
    apply(datatrans, {"erp": guest.define(max_connections=4)}, jobs)
    port = start_server()
    with ThreadPoolExecutor(6) as threads:
        return port, list(threads.map(lambda name: post(port, name), SIX))


def check_six(datatrans, source, target, guest):
    tables = [f"{schema}.t{number}" for schema in SIX for number in range(5)]
    assert [target.checksum(table) for table in tables] == [source.checksum(table) for table in tables]
    assert guest.count_turned_away() == 0
    wait_for_free_slots(datatrans)
    wait_for(lambda: guest.count_sessions() == 0)


def test_six_jobs_on_eight_workers_are_never_refused_by_a_role_of_four(
    datatrans, source, target, stack, tmp_path
):
    del datatrans.environment["DATATRANS_LEASE"]
    guest = Guest(source, tmp_path, limit=4)
    census = stack.enter_context(closing(Census(source, guest.name)))
    wait_for_ends(
        *start_six(
            datatrans, source, target, guest, lambda: start_web(datatrans, "up", "--concurrency=8"), 0.2
        )
    )
    check_six(datatrans, source, target, guest)
    assert census.peak == 3


def test_the_same_holds_on_a_cluster_whose_workers_are_killed(
    cluster, source, target, store_database, tmp_path
):
    del cluster.environment["DATATRANS_LEASE"]
    guest, chance = Guest(source, tmp_path, limit=4), random.Random(1)
    workers = [cluster.start("worker", "--concurrency=4") for _ in range(2)]
    for _ in range(2):
        cluster.start("scheduler")
    port, run_ids = start_six(cluster, source, target, guest, lambda: start_web(cluster, "web"), 1)
    killed = set()

    def list_busy():
        running = store_database.column(
            "SELECT worker FROM tasks WHERE state = 'running' AND kind = 'transfer' AND deaths = 0"
        )
        return sorted({int(name.rpartition(":")[2]) for name in running} - killed)

    for kill in range(4):
        killed.add(victim := chance.choice(wait_for(list_busy, "a busy worker")))
        if kill == 3:
            workers[0].kill()
            cluster.start("worker", "--concurrency=4")
        with suppress(psutil.NoSuchProcess):
            psutil.Process(victim).kill()
    wait_for_ends(port, run_ids)
    assert store_database.value("SELECT sum(deaths) FROM tasks") > 0
    check_six(cluster, source, target, guest)


@pytest.mark.parametrize("strike", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_workers_session_is_ended_before_its_slot_is_given_away(
    datatrans, source, target, tmp_path, strike
):
    make_tables(source, "a", "b", "c", "d")
    guest, gate = Guest(source, tmp_path, limit=4), Gate(source, at=5)
    gate.close()
    apply(datatrans, {"erp": guest.define(max_connections=4)}, {})
    run = datatrans.start(
        source="erp", target=target, schemas="public", query="public.*:gate(n)", snapshot="table"
    )
    before = gate.wait_for_copies(3)
    [table, *_] = [
        each["table"]
        for each in datatrans.run("status", 1, "--json").json()["transfers"]
        if each["state"] == "running"
    ]
    worker = datatrans.find_worker(1, table)
    # A worker that froze in the middle of a write would keep SQLite from everyone.
    with closing(sqlite3.connect(datatrans.folder / "home" / "store.db", timeout=30)) as store:
        store.execute("BEGIN IMMEDIATE")
        worker.send_signal(strike)
    wait_for(lambda: len(waiting := gate.list_waiting()) == 3 and set(waiting) != set(before))
    gate.open()
    run.wait(0)
    assert guest.count_turned_away() == 0
    assert datatrans.run("connection", "show", "erp", "--json").json()["slots"] == []


def test_jobs_in_opposite_directions_do_not_wait_for_each_other(datatrans, source, target, tmp_path):
    ends = {"left": Guest(source, tmp_path, limit=2), "right": Guest(target, tmp_path, limit=2)}
    for name, guest in ends.items():
        guest.database.run(f"CREATE SCHEMA {name}_")
        make_tables(guest.database, *(f"{name}_.t{number}" for number in range(6)))
    apply(datatrans, {name: guest.define(max_connections=2) for name, guest in ends.items()}, {})
    runs = [
        datatrans.start(source=one, target=other, schemas=f"{one}_", post_sql="SELECT pg_sleep(0.2)")
        for one, other in (ends, reversed(ends))
    ]
    for run in runs:
        run.wait(0)
    assert [guest.count_turned_away() for guest in ends.values()] == [0, 0]
    assert [each["slots"] for each in datatrans.run("connection", "list", "--json").json()] == [[], []]


def test_streams_stall_checks_and_a_cancel_stay_within_the_limit(datatrans, source, target, stack, tmp_path):
    source.run("CREATE TABLE big AS SELECT n, repeat('x', 300) AS pad FROM generate_series(1, 20000) n")
    guest = Guest(source, tmp_path, limit=4)
    census = stack.enter_context(closing(Census(source, guest.name)))
    apply(datatrans, {"erp": guest.define(max_connections=4)}, {})
    job = {"source": "erp", "target": target, "tables": "public.big", "degree": 8, "split_above": 1}
    run = datatrans.start(**job, query="public.big:n % 300 <> 0 OR pg_sleep(3)::text = ''")
    wait_for(lambda: "a further stream" in datatrans.run("connection", "show", "erp").stdout)
    wait_for(lambda: census.peak == 4, "a stall check")
    datatrans.run("cancel", 1)
    run.wait(1)
    datatrans.run(**job)
    assert guest.count_turned_away() == 0


def test_plan_waits_for_a_slot_and_gets_the_next(datatrans, source, target, tmp_path):
    make_tables(source, "a", "b")
    guest, gate = Guest(source, tmp_path, limit=1), Gate(source, at=5)
    gate.close()
    apply(datatrans, {"erp": guest.define(max_connections=1)}, {})
    job = {
        "source": "erp",
        "target": target,
        "schemas": "public",
        "snapshot": "table",
        "table_action": "TRUNCATE",
    }
    run = datatrans.start(**job, query="public.*:gate(n)")
    gate.wait_for_copies()
    plan = datatrans.start("plan", **job)
    plan.wait_for_output("Waiting for a free slot of erp")
    gate.open()
    plan.wait(0)
    run.wait(0)
    assert guest.count_turned_away() == 0


def test_a_postgresql_password_is_rotated_under_a_live_run(datatrans, source, target, tmp_path):
    del datatrans.environment["DATATRANS_LEASE"]
    make_tables(source, *(f"t{number}" for number in range(8)))
    guest, gate = Guest(source, tmp_path), Gate(source, at=5)
    gate.close()
    apply(datatrans, {"erp": guest.define()}, {})
    run = datatrans.start("--json", source="erp", target=target, schemas="public", query="public.*:gate(n)")
    gate.wait_for_copies(4)
    source.run(f"ALTER ROLE {guest.name} PASSWORD 'the-second-one'")
    source.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", guest.name)
    datatrans.wait_for_report(1, "tries again when that file changes")
    guest.password_file.write_text("the-second-one\n")
    gate.open()
    assert run.wait(0).json()["totals"] | {"bytes": 0} == {
        "completed": 8,
        "failed": 0,
        "skipped": 0,
        "rows": 80,
        "bytes": 0,
    }
    assert 1 <= guest.count_in_log("password authentication failed for user") <= 6
    assert "the-second-one" not in run.output


def test_an_oracle_password_is_rotated_under_a_live_run(
    datatrans, postgres, target, repository, stack, tmp_path
):
    del datatrans.environment["DATATRANS_LEASE"]
    url = stack.enter_context(start_mirror(postgres))
    login, _, address = url.rpartition("@")
    schema, password = stack.enter_context(closing(OracleSchema(url))), login.partition("/")[2]
    for name in "ABC":
        schema.run(f"CREATE TABLE {{s}}.{name} (n NUMBER(5))", f"INSERT INTO {{s}}.{name} VALUES (7)")
    repository.add(*"ABC", owner=schema.name)
    (file := tmp_path / "password").write_text(f"{password}\n")
    # With a limit no session stays idle, so each table needs a new logon.
    apply(datatrans, {"erp": {"url": f"APP@{address}", "password_file": str(file), "max_connections": 2}}, {})
    run = datatrans.start(
        "--json", source="erp", target=target, repository=repository, schemas=schema.name, until="all"
    )
    repository.set("A")
    repository.wait_for("A")
    wait_for_free_slots(datatrans)
    with oracledb.connect(url) as owner:
        owner.changepassword(password, "TheSecondOne")
    repository.set("B", "C")
    datatrans.wait_for_report(1, "tries again when that file changes")
    file.write_text("TheSecondOne\n")
    assert run.wait(0).json()["totals"]["completed"] == 3
    assert target.column(f"TABLE {schema.name}.c") == [7]


def test_the_recipe_of_five_jobs_that_another_scheduler_starts_with_curl(datatrans, source, target, tmp_path):
    del datatrans.environment["DATATRANS_LEASE"]
    names, guest = ("sales", "stock", "hr", "billing", "archive"), Guest(source, tmp_path, limit=6)
    for name in names:
        source.run(f"CREATE SCHEMA {name}")
        for table in "ab":
            source.run(
                f"CREATE TABLE {name}.{table} (n int PRIMARY KEY); INSERT INTO {name}.{table} VALUES (7)"
            )
    file = ROOT / "tests" / "nights" / "files" / "shared-source.yaml"
    datatrans.environment |= {
        "ERP": guest.url,
        "WAREHOUSE": target.url,
        "ERP_PASSWORD_FILE": str(guest.password_file),
    }
    assert "hours=22:00-06:00 Asia/Seoul" in datatrans.run("apply", file, "--dry-run").stdout
    datatrans.environment["ERP_HOURS"] = hours_from_now(*CLOSED)
    port = start_web(datatrans, "up", file)

    def start_step(name, key="night-1"):
        variables = {
            "DATATRANS_URL": f"http://127.0.0.1:{port}/",
            "DATATRANS_TOKEN": TOKEN,
            "NO_PROXY": "127.0.0.1",
        }
        return datatrans.start(
            name, "2030-01-02", key, program=[ROOT / "examples" / "run-job.sh"], environment=variables
        )

    steps = [start_step(name) for name in names]
    datatrans.wait_for_report("archive", "outside the hours of erp")
    assert "outside the hours of erp" in http.get(port, "/").text
    datatrans.environment["ERP_HOURS"] = hours_from_now(*OPEN)
    datatrans.run("apply", file)
    said = [step.wait(0).stdout for step in steps]
    assert [target.column(f"TABLE {name}.b") for name in names] == [[7]] * 5
    assert start_step("sales").wait(0).stdout == said[0]
    source.run("DROP SCHEMA hr CASCADE")
    assert "hr" in start_step("hr", "night-2").wait(1).stderr
    source.run("ALTER TABLE stock.a ADD m int; ALTER TABLE stock.a DROP n")
    failed = start_step("stock", "night-2").wait(1).stderr
    assert "\nstock.a: " in failed and "`datatrans retry " in failed
    assert "no stored job" in start_step("payroll").wait(1).stderr
    assert guest.count_turned_away() == 0
