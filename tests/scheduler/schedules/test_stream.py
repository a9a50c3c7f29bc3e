"""The stream's reader and the scheduler's loops, in this process, on real Redis and PostgreSQL."""

import time
from contextlib import closing
from dataclasses import replace

import pytest

from datatrans import Event, FixedRate, Job, PassingError
from datatrans.broker.event_stream import EventStream
from datatrans.model.broker_url import BrokerUrl
from datatrans.model.events import STREAM
from datatrans.model.states import RunState
from datatrans.store import Store, events, stream_cursor
from datatrans.store.events import record_events
from datatrans.store.processes import Process, Role
from datatrans.store.runs import runs
from datatrans_scheduler import Scheduler
from datatrans_scheduler.pruning import prune
from datatrans_scheduler.schedules.event_reader import EventReader
from datatrans_scheduler.schedules.uptime import Uptime
from tests.support.bench import E1, JOB
from tests.support.waiting import wait_for

ONE = {"type": "media_set_updated", "subject": "one"}


@pytest.fixture
def client(cluster_client):
    cluster_client.schedule("s", E1, job=Job(**JOB))
    return cluster_client


@pytest.fixture
def stream(redis):
    with closing(EventStream(BrokerUrl.parse(redis.url))) as made:
        yield made


def count_firings(client, name="s"):
    return len(client.explain(name, history=10_000).history)


def list_subjects(client):
    with client.store.read() as db:
        return sorted(event.subject for event in events.list_events(db, 10_000))


def test_malformed_entries_are_set_aside_and_block_nothing(client, redis, stream):
    bad = [
        {"type": "table_update", "subject": "a"},
        {"subject": "a", "note": "postgresql://app:hunter2-pw@erp.example/erp"},
        {"type": "new_logic", "subject": " "},
        {"type": "new_logic", "subject": b"\xff\xfe"},
        {"type": "new_logic", "subject": "a\0b"},
        {"type": "new_logic", "subject": "x" * 100_000},
    ]
    for fields in [*bad, {"TYPE": " New_Logic", "Subject": "it's 100%", "more": "x"}]:
        redis.client.xadd(STREAM, fields)
    EventReader(client.store, stream, lambda: None).step()
    assert list_subjects(client) == ["IT'S 100%"]
    with client.store.read() as db:
        rejects = stream_cursor.list_rejects(db, 99)
    assert len(rejects) == len(bad)
    assert "Did you mean table_updated?" in rejects[-1].reason
    assert "hunter2" not in str(rejects) and len(str(rejects)) < 5000


def test_two_readers_record_each_entry_once(client, redis, stream):
    readers = [EventReader(client.store, stream, lambda: None) for _ in range(2)]
    for reader in readers:
        reader.step()
    commands = redis.client.pipeline()
    for number in range(2500):
        commands.xadd(STREAM, {"type": "new_logic", "subject": f"{number:04}"})
    commands.execute()
    for reader in [*readers, *reversed(readers), *readers]:
        reader.step()
    assert list_subjects(client) == [f"{number:04}" for number in range(2500)]


def test_a_stream_that_starts_again_below_the_cursor_is_read_from_its_start(client, redis, stream):
    reader = EventReader(client.store, stream, lambda: None)
    redis.client.xadd(STREAM, {**ONE, "subject": "before"}, id=f"{2**50}-0")
    reader.step()
    redis.client.flushall()
    client.publish("media_set_updated", "after")
    prune(client.store, stream)
    reader.step()
    assert list_subjects(client) == ["AFTER", "BEFORE"]


def test_a_stream_that_lost_its_end_is_not_counted_again(client, redis, stream):
    reader = EventReader(client.store, stream, lambda: None)
    entries = [redis.client.xadd(STREAM, ONE) for _ in range(3)]
    reader.step()
    redis.client.xdel(STREAM, entries[-1])
    reader.step()
    assert list_subjects(client) == ["ONE"] * 3


def test_an_event_keeps_the_time_at_which_it_was_published(client, redis, stream):
    redis.client.xadd(STREAM, ONE, id=f"{round((published := time.time() - 3600) * 1000)}-0")
    EventReader(client.store, stream, lambda: None).step()
    with client.store.read() as db:
        assert 0 <= events.list_events(db, 1)[0].at.timestamp() - published < 60


def test_pruning_takes_old_history_and_only_entries_that_were_read(client, redis, stream):
    for _ in range(3):
        client.publish("new_logic", "x")
    redis.client.xadd(STREAM, {"type": "none"})
    EventReader(client.store, stream, lambda: None).step()
    unread = [redis.client.xadd(STREAM, ONE) for _ in range(2)]
    ended, live = (client.run_schedule("s").run_id for _ in range(2))
    with client.store.write() as db:
        runs.end_run(db, replace(runs.get_run(db, ended), schedule=None), RunState.FAILED, None, None, None)
    prune(client.store, stream)
    assert [entry for entry, _ in redis.client.xrange(STREAM)][1:] == unread
    assert (count_firings(client), len(list_subjects(client))) == (2, 4)
    with closing(Store(replace(client.settings, history=0))) as forgetful:
        prune(forgetful, stream)
    assert (count_firings(client), list_subjects(client)) == (0, [])
    with client.store.read() as db:
        assert stream_cursor.list_rejects(db, 9) == []
    assert client.find_run(live).status().state == "waiting"
    with pytest.raises(ValueError, match="no run"):
        client.find_run(ended)


def test_a_running_scheduler_prunes(client):
    client.run_schedule("s")
    assert count_firings(client) == 1
    with closing(Store(replace(client.settings, history=1))) as store, Scheduler(store=store):
        wait_for(lambda: count_firings(client) == 0)


def test_an_event_that_commits_after_a_later_one_is_not_skipped(client):
    with Scheduler(store=client.store):
        with client.store.write() as slow:
            record_events(slow, E1.topic)
            with client.store.write() as quick:
                record_events(quick, E1.topic)
            wait_for(lambda: slow.exec_driver_sql("SELECT 1") and count_firings(client) == 1)
        wait_for(lambda: count_firings(client) == 2)


def test_outages_of_redis_and_the_store_are_waited_out(client, redis, store_database):
    client.schedule("mixed", FixedRate("200ms") | Event("new_logic", "x"), job="s")
    with closing(Store(client.settings)) as store, Scheduler(store=store):
        client.publish(*E1.topic)
        wait_for(lambda: count_firings(client) == 1)
        redis.stop()
        with pytest.raises(PassingError, match="stream") as caught:
            client.publish(*E1.topic)
        assert redis.password not in str(caught.value)
        before = count_firings(client, "mixed")
        wait_for(lambda: count_firings(client, "mixed") > before + 2, "times to fire without Redis")
        redis.start()
        redis.client.flushall()
        client.store.close()
        store_database.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        client.publish(*E1.topic)
        wait_for(lambda: count_firings(client) == 2)
    assert list_subjects(client) == ["ONE", "ONE"]


def test_uptime_goes_back_to_the_start_of_any_scheduler_that_is_still_there(client):
    start, lease = time.time() + 1000, client.settings.lease
    first, second, third = (Uptime(client.store, Process(Role.SCHEDULER, name)) for name in "abc")
    assert first.renew(start) == first.renew(start + 5) == second.renew(start + 6) == start
    first.end()
    second.end()
    assert third.renew(start + 7) == start + 7
    assert third.renew(start + 8 + lease) == start + 8 + lease
