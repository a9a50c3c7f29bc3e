"""Several workers and schedulers on Redis and a PostgreSQL store."""

import json
import re
import signal
import subprocess

import pytest

from datatrans_console.demo.private_postgres import PrivatePostgres, find_free_port
from tests.support.databases import Gate
from tests.support.http import get, wait_for_status
from tests.support.waiting import wait_for


@pytest.fixture
def gate(source):
    """Tables t0 to t5, whose copies halt under the filter `gate(n)`."""
    for number in range(6):
        source.run(f"CREATE TABLE t{number} AS SELECT generate_series(19991, 20000) AS n")
    shut = Gate(source)
    shut.close()
    return shut


@pytest.fixture
def job(source, target):
    return {
        "source": source,
        "target": target,
        "tables": "public.t*",
        "query": "public.t*:gate(n)",
        "jobname": "big",
    }


def test_degree_holds_across_workers_and_a_small_run_gets_through(cluster, source, target, gate, job):
    source.run("CREATE TABLE small AS SELECT 1 AS n")
    for command in ("scheduler", "scheduler", "worker --concurrency=2"):
        cluster.start(*command.split())
    big = cluster.start("--json", **job, degree=3)
    gate.wait_for_copies(2)
    cluster.start("worker", "--autoscale=3,1")
    gate.wait_for_copies(3)
    cluster.run(source=source, target=target, tables="public.small")
    assert len(gate.list_waiting()) == 3
    gate.open()
    assert [(transfer["rows"], transfer["attempts"]) for transfer in big.wait(0).json()["transfers"]] == [
        (10, 1)
    ] * 6


def test_sigterm_drains_a_worker_and_then_hands_its_table_back(cluster, target, repository, gate, job):
    repository.add("T0", status="READY")
    cluster.start("scheduler")
    hasty = cluster.start("worker", "--concurrency=1", "--drain=1s")
    run = cluster.start(**job, repository=repository, table_action="APPEND", until="all", retries=0)
    gate.wait_for_copies()
    hasty.process.terminate()
    hasty.wait(0)
    assert repository.statuses() == {"T0": "READY"}

    wait_for(lambda: not gate.list_waiting())
    patient = cluster.start("worker", "--concurrency=1", "--drain=5m")
    gate.wait_for_copies()
    patient.process.terminate()
    run.wait_for_output("No worker is alive")
    gate.open()
    patient.wait(0)
    run.wait(0)
    assert target.value("SELECT count(*) FROM t0") == 10


def test_outages_of_the_store_and_of_redis_are_waited_out(make_installation, redis, target, gate, job):
    with PrivatePostgres({"fsync": "off"}) as store:
        cluster = make_installation(
            DATATRANS_BROKER=redis.url, DATATRANS_STORE=store.url(), DATATRANS_SECRET_KEY="a key"
        )
        store.stop()
        early = [cluster.start("scheduler"), cluster.start("worker", "--concurrency=2")]
        for process in early:
            process.wait_for_output("Cannot connect to the store")
        store.start()
        run = cluster.start(**job, degree=2, table_action="APPEND", retries=0)
        gate.wait_for_copies(2)
        store.stop()
        redis.client.flushall()
        redis.stop()
        gate.open()
        early[1].wait_for_output("The store is unavailable")
        store.start()
        wait_for(lambda: target.value("SELECT count(*) FROM pg_tables WHERE tablename ~ '^t.$'") >= 2)
        redis.start()
        run.wait(0)
        cluster.close()
    assert [target.value(f"SELECT count(*) FROM t{number}") for number in range(6)] == [10] * 6


def test_processes_that_start_together_make_one_store(make_installation, store_database):
    machines = [
        make_installation(DATATRANS_STORE=store_database.url, DATATRANS_SECRET_KEY="a key") for _ in range(3)
    ]
    machines += [make_installation()] * 3
    for command in [machine.start("status") for machine in machines]:
        command.wait(0)
    assert store_database.value("SELECT count(*) FROM installation") == 1


def test_wrong_settings_are_named(cluster, store_database):
    cluster.run("status")
    assert (
        "secret key is not the one"
        in cluster.run("worker", environment={"DATATRANS_SECRET_KEY": "other"}, status=2).stderr
    )
    assert "store is SQLite" in cluster.run("worker", environment={"DATATRANS_STORE": ""}, status=2).stderr
    assert "a login is needed" in cluster.run("flower", "--host=flower.example", status=2).stderr
    store_database.run("UPDATE datatrans_version SET version_num = '9999'")
    assert "Upgrade datatrans" in cluster.run("scheduler", status=2).stderr


def test_health_checks_fail_while_a_process_is_stuck(cluster, store_database, gate, job):
    cluster.environment["DATATRANS_LEASE"] = "2s"
    ports = {name: find_free_port() for name in ("scheduler", "worker")}
    cluster.start("scheduler", f"--port={ports['scheduler']}")
    cluster.start("worker", "--concurrency=1", f"--port={ports['worker']}")
    cluster.start(**job, degree=1)
    gate.wait_for_copies()
    for port in ports.values():
        wait_for_status(port, "/healthz")
    frozen = cluster.find_worker("big", "public.t0")
    with store_database.connect() as blocker:
        blocker.execute("BEGIN; LOCK runs")
        frozen.send_signal(signal.SIGSTOP)
        assert "Stuck for over 12s" in wait_for_status(ports["scheduler"], "/healthz", 503).text
        assert "not renewed its lease" in wait_for_status(ports["worker"], "/healthz", 503).text
    frozen.send_signal(signal.SIGCONT)
    for port in ports.values():
        wait_for_status(port, "/healthz")


def test_flower_and_metrics_show_the_transfers_and_nothing_shows_a_password(
    cluster, redis, store_database, source, target, repository
):
    source.run("CREATE TABLE good AS SELECT generate_series(1, 42) AS n; CREATE TABLE bad (n int)")
    target.run("CREATE TABLE bad (other int)")
    repository.add("GOOD", "BAD", status="READY")
    port, metrics, login = find_free_port(), find_free_port(), "admin:open sesame"
    cluster.start("flower", f"--port={port}", environment={"DATATRANS_LOGIN": login})
    cluster.start("scheduler", f"--port={metrics}", "--log-level=DEBUG")
    worker = cluster.start("worker", "--concurrency=2", "--log-level=DEBUG", "--log-json")
    wait_for(lambda: "datatrans-" in get(port, "/workers?json=1", login).text, "Flower to hear the worker")
    wait_for_status(metrics, "/metrics")
    run = cluster.start(source=source, target=target, repository=repository, jobname="night")

    def list_ended():
        tasks = json.loads(get(port, "/api/tasks?taskname=datatrans.transfer", login).text).values()
        ended = {task["args"]: task for task in tasks if task["state"] in ("SUCCESS", "FAILURE")}
        return len(ended) == 2 and ended

    tasks = wait_for(list_ended)
    good, bad = tasks["('night', 'public.good')"], tasks["('night', 'public.bad')"]
    assert (good["state"], "'rows': 42" in good["result"], good["runtime"] > 0) == ("SUCCESS", True, True)
    assert (bad["state"], "no column" in bad["exception"]) == ("FAILURE", True)
    assert get(port, "/api/tasks").status == 401
    assert get(port, f"/api/worker/shutdown/{good['worker']}", login, method="POST").status == 403

    values = dict(re.findall(r"(?m)^datatrans_(\S+) (\S+)$", get(metrics, "/metrics").text))
    wanted = {
        "rows_total": 42,
        "failures_total": 1,
        "queue_depth": 0,
        "ready_to_start_seconds_count": 2,
        "firing_lag_seconds_count": 0,
    }
    assert {name: float(values[name]) for name in wanted} == wanted
    assert float(values["bytes_total"]) > 42 * 4
    assert "datatrans_rows_total 42.0" in get(metrics, "/metrics").text
    assert all(json.loads(line)["level"] for line in worker.stderr.splitlines())

    pages = [
        "/api/workers?refresh=1",
        "/api/tasks",
        "/",
        "/broker",
        f"/worker/{good['worker']}",
        f"/task/{bad['uuid']}",
    ]
    dump = subprocess.run(
        [source.server.binaries / "pg_dump", store_database.url], capture_output=True, text=True, check=True
    )
    places = {
        "store": dump.stdout,
        "repository": repository.texts("dt_repo_table_status"),
        "redis": [redis.client.dump(key) for key in redis.client.scan_iter()],
        "redis' journal": [path.read_bytes() for path in redis.folder.rglob("*.aof")],
        "logs": [command.output for command in cluster.commands],
        "arguments": [process.cmdline() for command in cluster.commands for process in command.processes()],
        **{page: wait_for_status(port, page, login=login).text for page in pages},
    }
    assert "datatrans.transfer" in str(places["redis' journal"])
    secrets = (
        source.server.password,
        redis.password,
        "open sesame",
        cluster.environment["DATATRANS_SECRET_KEY"],
    )
    assert [place for place, text in places.items() if any(secret in str(text) for secret in secrets)] == []
    run.signal()
    run.wait(1)


def test_flower_without_a_login_is_not_open_to_other_sites(cluster):
    port = find_free_port()
    flower = cluster.start("flower", f"--port={port}")
    assert "access-control-allow-origin" not in wait_for_status(port, "/api/tasks").headers
    flower.process.terminate()
    flower.wait(0)
