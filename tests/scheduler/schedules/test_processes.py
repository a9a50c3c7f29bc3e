"""Real schedulers, Celery workers and signals."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import pairwise
from textwrap import dedent

import psutil
import pytest
from celery import Celery

from datatrans import Client, Cron, Event, Job
from datatrans.model.events import STREAM
from datatrans.store import events
from tests.support.bench import JOB
from tests.support.commands import ROOT
from tests.support.waiting import wait_for

EXAMPLES = ROOT / "examples"
TASKS = """
    import asyncio, pathlib, sys, time
    from datatrans import Event, scheduled

    HERE = pathlib.Path(__file__).parent

    def note(name):
        with open(HERE / name, "a") as file:
            print(time.time(), file=file)

    @scheduled(fixed_delay="300ms")
    async def tick():
        note("ticks")
        await asyncio.sleep(0.2)

    @scheduled(Event("media_set_updated", "fail"))
    def fail():
        raise OSError("no way into postgresql://app:hunter2-pw@erp.example/erp")

    @scheduled(Event("schedule_failed", "fail"))
    def leave():
        sys.exit(3)

    @scheduled(Event("media_set_updated", "hold"))
    def hold():
        try:
            note("holds")
            while not (HERE / "release").exists():
                time.sleep(0.05)
        finally:
            note("cleanups")
"""


@pytest.fixture
def client(datatrans):
    with Client(home=datatrans.environment["DATATRANS_HOME"]) as made:
        yield made


@pytest.fixture
def erp(source, target):
    source.run(
        "CREATE SCHEMA sales; CREATE TABLE sales.orders AS SELECT n, n * 2 AS total FROM generate_series(1, 500) n;"
        "CREATE SCHEMA billing; CREATE TABLE billing.bills (n int PRIMARY KEY); INSERT INTO billing.bills VALUES (7)"
    )
    return {"ERP": source.url, "DW": target.url}


def wait_for_run(client, name, state, number=1):
    def find():
        found = [firing for firing in client.explain(name, history=999).history if firing.run_state == state]
        return len(found) >= number and found[0]

    return wait_for(find, lambda: f"{number} {state} of {client.explain(name)}")


def read_times(path):
    return [float(line) for line in path.read_text().split()] if path.exists() else []


def test_under_up_a_schedule_copies_tables_and_its_success_starts_another(
    cluster, cluster_client, redis, erp, source, target
):
    client, file = cluster_client, EXAMPLES / "schedules.yaml"
    # A zone in which it is noon, far from the file's cron times.
    cluster.environment.update(erp, BUSINESS_ZONE=f"Etc/GMT{time.gmtime().tm_hour - 12:+}")
    assert "created   schedule morning" in cluster.run("apply", file).stdout
    for subject in ("orders-export", "customers-export"):
        words = ["XADD", STREAM, "*", "type", "media_set_updated", "subject", subject]
        environment = {**os.environ, "REDISCLI_AUTH": redis.password}
        subprocess.run(
            ["redis-cli", "-p", str(redis.port), *words], env=environment, check=True, capture_output=True
        )

    up = cluster.start("up", file, "--concurrency=2")
    wait_for_run(client, "billing", "succeeded")
    assert target.texts("sales.orders") == source.texts("sales.orders")
    assert target.texts("billing.bills") == ["(7)"]
    assert client.explain("morning").awaited == ()
    with client.store.read() as db:
        emitted = {(event.type, event.subject) for event in events.list_events(db, 99)}
    assert emitted >= {(kind, "SALES") for kind in ("data_updated", "job_succeeded", "schedule_succeeded")}

    source.run("INSERT INTO billing.bills VALUES (8)")
    before = client.find_run("billing").id
    with (
        closing(Celery(broker=redis.url, set_as_current=False)) as plain,
        plain.connection_for_write() as connection,
    ):
        for name in ("no such job", "billing"):
            plain.send_task("datatrans.run_job", kwargs={"name": name}, connection=connection)
    wait_for(lambda: client.find_run("billing").id > before, lambda: up.output)
    assert client.find_run("billing").wait(60).succeeded
    assert target.texts("billing.bills") == ["(7)", "(8)"]
    up.signal(signal.SIGTERM)
    up.wait(0)

    # A later event shows that the second scheduler has read the stream, without counting the first two again.
    scheduler = cluster.start("scheduler")
    client.publish("media_set_updated", "orders-export")
    wait_for(lambda: client.explain("sales").awaited == ("media_set_updated CUSTOMERS-EXPORT",))
    assert [firing.cause for firing in client.explain("sales").history].count("event") == 1
    scheduler.signal(signal.SIGTERM)
    scheduler.wait(0)
    assert "Traceback" not in up.output + scheduler.output
    assert source.server.password not in up.output and redis.password not in up.output


def test_the_client_example_and_submit_need_no_process_to_be_started(datatrans, client, erp, target):
    output = datatrans.run(EXAMPLES / "client.py", program=[sys.executable], environment=erp).stdout
    assert "sales.orders: completed, 500 rows" in output and "Awaited: media_set_updated ERP-EXPORT" in output
    target.run("DELETE FROM sales.orders")
    run = client.find_run(datatrans.run("submit", "morning").stdout)
    assert run.wait(60).succeeded
    assert target.value("SELECT count(*) FROM sales.orders") == 500


def test_functions_run_fail_are_cancelled_and_finish_before_up_ends(datatrans, client, write, tmp_path):
    write(dedent(TASKS), "tasks.py")
    up = datatrans.start("up", write("imports: [tasks]\n"), "--concurrency=2")
    up.wait_for_output("The scheduler is ready")
    ticks = wait_for(lambda: len(times := read_times(tmp_path / "ticks")) > 3 and times, lambda: up.output)
    assert min(later - earlier for earlier, later in pairwise(ticks)) > 0.49

    client.publish("media_set_updated", "fail")
    assert "sys.exit(3)" in wait_for_run(client, "leave", "failed").run_error
    assert (
        wait_for_run(client, "fail", "failed").run_error
        == "OSError: no way into postgresql://app:***@erp.example/erp"
    )

    client.publish("media_set_updated", "hold")
    wait_for(lambda: read_times(tmp_path / "holds"))
    client.find_run("tasks:hold").cancel()
    wait_for_run(client, "hold", "cancelled")
    assert len(read_times(tmp_path / "cleanups")) == 1

    client.publish("media_set_updated", "hold")
    wait_for(lambda: len(read_times(tmp_path / "holds")) == 2)
    workers = up.descendants()
    up.signal()
    up.wait_for_output("Stopping once")
    time.sleep(1)
    assert up.status is None
    (tmp_path / "release").touch()
    up.wait(0)
    assert client.explain("hold").history[0].run_state == "succeeded"
    wait_for(lambda: not any(map(is_running, workers)), "the workers to be gone")
    assert "hunter2" not in up.output


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_up_with_a_bad_file_stores_nothing_and_ends(datatrans, client, write):
    path = write("schedules:\n  a: {function: 'os:getcwd', trigger: {cron: '@daily'}}\n  b: {}\n")
    assert f"{path}:3: schedules.b" in datatrans.run("up", path, status=2).stderr
    assert client.list_schedules() == []


def test_two_schedulers_record_every_second_once_while_one_is_killed_and_frozen(cluster, cluster_client):
    client, chance = cluster_client, random.Random(4)
    names = [f"s{number}" for number in range(20)]
    steady = cluster.start("scheduler")
    steady.wait_for_output("The scheduler is ready")
    for name in names:
        client.schedule(name, Cron("* * * * * *"), function="os:getcwd", overlap="allow", missed="all")

    def list_instants(name):
        return [firing.instant.timestamp() for firing in reversed(client.explain(name, history=9999).history)]

    for last in (signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGSTOP):
        other = cluster.start("scheduler")
        other.wait_for_output("The scheduler is ready")
        # Around the start of a second, when both are firing.
        time.sleep(chance.randint(1, 2) - time.time() % 1 + chance.uniform(0, 0.03))
        other.signal(last)
    frozen_at = time.time()
    wait_for(lambda: all(list_instants(name)[-1] > frozen_at + 1 for name in names), lambda: steady.output)
    other.signal(signal.SIGCONT)
    steady.kill()
    killed_at = time.time()
    wait_for(lambda: all(list_instants(name)[-1] > killed_at + 1 for name in names), lambda: other.output)
    other.kill()

    run_ids = []
    for name in names:
        instants = list_instants(name)
        assert instants == list(range(int(instants[0]), int(instants[-1]) + 1))
        run_ids += [firing.run_id for firing in client.explain(name, history=9999).history if firing.run_id]
    with client.store.read() as db:
        assert sorted(run_ids) == db.exec_driver_sql("SELECT id FROM runs ORDER BY id").scalars().all()


def test_a_hanging_poll_delays_no_other_schedule(datatrans, client, write, erp, repository):
    repository.add("ORDERS", owner="SALES")
    # It hangs only once the test says so, after the run has been prepared.
    query = (
        "SELECT owner, table_name FROM dt_repo_table_status WHERE "
        "(SELECT pg_sleep(CASE WHEN EXISTS (SELECT FROM dt_repo_table_status WHERE status = 'HANG') THEN 600 END)) IS NOT NULL"
    )
    job = Job(source=erp["ERP"], target=erp["DW"], repository=repository.url, working_target_query=query)
    client.schedule(
        "stuck", Event("new_logic", "x"), job=job.with_defaults(until="stopped", polling_frequency=0.1)
    )
    client.schedule(
        "other", Event("new_logic", "y"), job=Job(**{**JOB, "source": erp["ERP"], "target": erp["DW"]})
    )
    client.publish("new_logic", "x")
    up = datatrans.start("up", write("scheduler: {pool_size: 1}\n"), "--concurrency=1")
    wait_for(
        lambda: client.explain("stuck").history and client.find_run("stuck").status().waiting,
        lambda: up.output,
    )
    repository.set("ORDERS", status="HANG")
    sleeping = (
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    )
    wait_for(lambda: repository.column(sleeping), "the poll to hang")
    client.publish("new_logic", "y")
    wait_for_run(client, "other", "succeeded")
    assert repository.column(sleeping)
    up.signal(signal.SIGTERM)
    up.wait(0)
