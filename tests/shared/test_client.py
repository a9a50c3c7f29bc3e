import subprocess
import sys
import threading

import pytest

import datatrans
from datatrans import Cron, Event, FixedDelay, Job
from datatrans_scheduler import Scheduler
from tests.support.bench import E1, E2, JOB
from tests.support.waiting import wait_for


def test_importing_starts_nothing_and_loads_no_heavy_library(tmp_path):
    program = (
        "import sys, threading, datatrans, datatrans_scheduler\n"
        "assert not {'celery', 'sqlalchemy', 'redis', 'pydantic'} & set(sys.modules)\n"
        "from datatrans import *\n"
        "Client()\n"
        "assert threading.active_count() == 1"
    )
    subprocess.run(
        [sys.executable, "-c", program], env={"DATATRANS_HOME": str(tmp_path / "home")}, check=True
    )
    assert not (tmp_path / "home").exists()
    assert not hasattr(datatrans, "Clinet")


def test_a_scheduler_starts_and_stops_inside_a_program(client):
    client.save_job("Sales", Job(**JOB))
    client.schedule("both", E1 & E2, job="sales")
    before = set(threading.enumerate())
    with Scheduler(pool_size=2, store=client.store) as scheduler:
        client.publish("media_set_updated", "two")
        client.publish("media_set_updated", "one")
        (firing,) = wait_for(lambda: client.explain("both").history)
    assert (firing.cause, firing.outcome, client.find_run("sales").id) == ("event", "started", firing.run_id)
    wait_for(lambda: set(threading.enumerate()) <= before, "its threads to end")
    with pytest.raises(ValueError, match="only once"):
        scheduler.start()
    with pytest.raises(TimeoutError, match="It goes on"):
        client.find_run("sales").wait(timeout=0)


@pytest.mark.parametrize("waits", [True, False])
def test_stopping_awaits_the_work_in_hand_only_if_asked(client, waits):
    scheduler = Scheduler(
        1, "slow-", await_termination=waits, await_termination_period="1m", store=client.store
    )
    release, done = threading.Event(), []
    scheduler.start()
    scheduler._pool.submit("poll", lambda: release.wait(60) and done.append(threading.current_thread().name))
    if waits:
        threading.Timer(1, release.set).start()
    scheduler.stop()
    assert done == (["slow-1"] if waits else [])
    release.set()


def test_a_cron_time_takes_the_zone_of_the_system_that_stores_it():
    program = "from datatrans import Cron; print(Cron('@daily').timezone)"
    assert (
        subprocess.check_output([sys.executable, "-c", program], env={"TZ": "Asia/Seoul"}) == b"Asia/Seoul\n"
    )


def test_explain_tells_what_is_held_even_before_a_scheduler_has_seen_it(client):
    client.schedule(
        "s", Cron("0 9 * * *", "Asia/Seoul") & (E1 | E2) & Event("new_logic", "s"), job=Job(**JOB)
    )
    client.publish("media_set_updated", "two")
    report = client.explain("S", instants=2)
    assert (report.awaited, report.fires_at) == (("new_logic S",), None)
    assert [f"{instant:%H:%M %Z}" for instant in report.next_instants] == ["09:00 KST"] * 2
    client.publish("new_logic", "s")
    report = client.explain("s")
    assert (report.awaited, f"{report.fires_at:%H:%M}") == ((), "09:00")


def test_only_the_first_start_of_a_fixed_delay_can_be_foreseen(client):
    client.schedule("s", FixedDelay("1m", initial_delay="1h"), function="os:getcwd")
    assert len(client.explain("s", instants=5).next_instants) == 1


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "either a job or a function"),
        ({"job": "sales"}, "no stored job 'sales'"),
        ({"function": lambda: None}, "Workers cannot import"),
        ({"function": threading.Event().set}, "Workers cannot import"),
        ({"function": "os:get_cwd"}, "has no function get_cwd"),
        ({"function": "os:getcwd", "missed": "lastest"}, "Did you mean latest"),
    ],
)
def test_a_schedule_that_could_not_run_is_refused(client, keywords, words):
    with pytest.raises(ValueError, match=words):
        client.schedule("s", E1, **keywords)
    assert client.list_schedules() == []


def test_a_job_is_deleted_only_after_its_schedules(client):
    client.schedule("s", E1, job=Job(**JOB, jobname="sales"))
    with pytest.raises(ValueError, match="started by s"):
        client.delete_job("sales")
    client.delete_schedule("s")
    client.delete_job("SALES")
    with pytest.raises(ValueError, match="no stored job"):
        client.submit("sales")
