"""A cluster on Redis and a PostgreSQL store: how soon it reacts, and what 10,000 schedules cost."""

import re
import statistics
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import psutil

from benchmarks.figures import Figure
from benchmarks.rig import PEERS
from datatrans.broker.task_queue import QUEUE
from datatrans.model.events import STREAM
from tests.support.commands import ROOT
from tests.support.databases import Database, Repository
from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_for

SCHEDULES = 10_000


@contextmanager
def start_cluster(rig):
    redis, store = RedisServer(rig.make_folder()), Database(rig.source_server)
    cluster = rig.make_installation(
        DATATRANS_BROKER=redis.url, DATATRANS_STORE=store.url, DATATRANS_SECRET_KEY="bench key"
    )
    try:
        yield cluster, redis.client, store
    finally:
        cluster.close()
        redis.stop()
        store.drop()


def _store_schedules(cluster, trigger):
    lines = (
        f"  s{number}: {{function: 'time:time', trigger: {trigger.format(number)}}}\n"
        for number in range(SCHEDULES)
    )
    (cluster.folder / "schedules.yaml").write_text("schedules:\n" + "".join(lines))
    cluster.run("apply", cluster.folder / "schedules.yaml")
    scheduler = cluster.start("scheduler")
    scheduler.wait_for_output("The scheduler is ready")
    return scheduler


def reaction(rig):
    with (
        start_cluster(rig) as (cluster, _, _),
        closing(Repository(rig.source_server)) as repository,
        closing(Database(rig.target_server)) as target,
    ):
        source = rig.make_source(10)
        target.run("CREATE TABLE t0 (first_row_at timestamptz DEFAULT clock_timestamp())")
        for column, kind in source.rows(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't0'::regclass AND attnum > 0"
        ):
            target.run(f"ALTER TABLE t0 ADD {column} {kind}")
        repository.add("T0")
        repository.run("""CREATE FUNCTION seen() RETURNS boolean LANGUAGE plpgsql COST 9999 AS
            $$BEGIN RAISE LOG 'seen at %', extract(epoch FROM now()); RETURN true; END$$""")
        query = "SELECT owner, table_name FROM dt_repo_table_status WHERE status = 'READY' AND seen()"
        cluster.start("scheduler")
        cluster.start("worker", "--concurrency=2")
        job = {"source": source, "target": target, "repository": repository, "working_target_query": query}
        cluster.run("submit", **job, until="stopped", polling_frequency=0.5, table_action="TRUNCATE")
        delays = []
        for _ in range(21):
            repository.set("T0")
            repository.wait_for("T0")
            seen = float(re.findall(r"seen at ([\d.]+)", (rig.source_server.folder / "log").read_text())[-1])
            delays.append(1000 * (target.value("SELECT min(first_row_at) FROM t0").timestamp() - seen))
    delay = statistics.median(delays)
    yield Figure(
        "from the start of the poll that sees READY to the first row copied",
        f"**{delay:.0f} ms**",
        "under 100 ms",
        delay < 100,
    )


def firing(rig):
    def choose_instant():
        return int(time.time() + 25) // 60 * 60 + 60

    def time_enqueueing(redis, instant):
        assert time.time() < instant, "The schedules were not stored in time"
        time.sleep(instant - time.time())
        wait_for(lambda: redis.llen(QUEUE) >= SCHEDULES)
        return time.time() - instant

    times = {"datatrans": [], "RedBeat": []}
    for _ in range(rig.rounds):
        with start_cluster(rig) as (cluster, redis, store):
            instant = choose_instant()
            _store_schedules(
                cluster,
                datetime.fromtimestamp(instant, UTC).strftime("{{cron: '%M %H * * *', timezone: UTC}}"),
            )
            times["datatrans"].append(time_enqueueing(redis, instant))
            assert store.value("SELECT count(DISTINCT schedule) FROM runs") == SCHEDULES == redis.llen(QUEUE)
        with start_cluster(rig) as (cluster, redis, _):
            instant, script = choose_instant(), ROOT / "benchmarks" / "peers" / "redbeat_run.py"
            cluster.start(
                cluster.environment["DATATRANS_BROKER"], SCHEDULES, instant, program=(PEERS, script)
            ).wait_for_output("stored")
            times["RedBeat"].append(time_enqueueing(redis, instant))
    work = "10,000 schedules due at once, until all are enqueued"
    ours, theirs = map(statistics.median, times.values())
    rig.races[work] = {"datatrans": ours, "RedBeat": theirs}
    yield Figure(
        work,
        f"{ours:.1f} s; RedBeat {theirs:.1f} s: **{ours / theirs:.2f}**",
        "at most 0.33",
        ours <= theirs / 3,
    )


def events(rig):
    number = 50_000
    with start_cluster(rig) as (cluster, redis, store):
        trigger = "{{and: [{{cron: '0 0 29 2 *'}}, {{event: table_updated, subject: S.T{}}}]}}"
        scheduler = psutil.Process(_store_schedules(cluster, trigger).process.pid)
        time.sleep(3)
        scheduler.cpu_percent()
        idle = scheduler.cpu_percent(interval=30)
        yield Figure(
            "an idle scheduler with 10,000 schedules", f"**{idle:.1f}%** of a core", "under 1%", idle < 1
        )

        scheduler.suspend()
        with redis.pipeline(transaction=False) as producer:
            for index in range(number):
                producer.xadd(STREAM, {"type": "table_updated", "subject": f"S.T{index % SCHEDULES}"})
            producer.execute()
        start = time.perf_counter()
        scheduler.resume()
        wait_for(
            lambda: (
                store.value("SELECT coalesce(max(id), 0) FROM events") >= number
                and not store.rows("TABLE arrivals LIMIT 1")
            ),
            seconds=300,
        )
        rate = number / (time.perf_counter() - start)
        assert store.value("SELECT count(*) FROM events") == number
    yield Figure(
        "events taken in and evaluated, each awaited by one of 10,000 schedules",
        f"**{rate:,.0f}** a second",
        "at least 5,000",
        rate >= 5000,
    )
