"""Each feature through each interface, on a small and a large input, to show what grows faster than its input."""

import random
import time
from contextlib import closing
from functools import partial

from benchmarks.figures import Growth
from benchmarks.links import SlowLink
from benchmarks.rig import time_night
from benchmarks.scheduling import start_cluster
from datatrans import Client, Job
from datatrans_console.demo.private_postgres import find_free_port
from tests.support import http
from tests.support.databases import Database
from tests.support.inline import Inline
from tests.support.oracle import OracleSchema, start_mirror

_TRUNCATE, _SYNC = {"table_action": "TRUNCATE"}, {"table_action": "SYNC"}


def _fill_events(source, rows):
    source.run(f"""
        CREATE TABLE events AS SELECT md5(n::text)::uuid AS id, jsonb_build_object('n', n, 'tags', ARRAY[n % 7, n % 11]) AS body,
            ARRAY[n, -n] AS pair, (n % 977 / 4.0)::numeric AS price, repeat('é', n % 40) AS note, n::bigint AS number,
            timestamp '2020-01-01' + n * interval '1 min' AS at FROM generate_series(1, {rows}) n;
        ALTER TABLE events ADD PRIMARY KEY (id)""")


def _fill_partitions(source, number):
    source.run(
        "CREATE TABLE t (id bigserial, day int, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day)"
    )
    for day in range(number):
        source.run(f"CREATE TABLE t_{day} PARTITION OF t FOR VALUES FROM ({day}) TO ({day + 1})")
    source.run(
        f"INSERT INTO t (day, note) SELECT n % {number}, md5(n::text) FROM generate_series(1, {number * 50}) n"
    )


def _fill_columns(source, number):
    source.run(
        f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{n} int DEFAULT {n}' for n in range(1, number))})"
    )
    source.run("INSERT INTO t (id) SELECT generate_series(1, 1000)")


def fill_web(source, number):
    chance = random.Random(number)
    for n in range(number):
        keys = "".join(f", p{k} int DEFAULT 1 REFERENCES t{chance.randrange(n)}" for k in range(min(n, 3)))
        source.run(f"CREATE TABLE t{n} (id serial PRIMARY KEY, note text{keys})")
        source.run(f"INSERT INTO t{n} (note) SELECT md5(n::text) FROM generate_series(1, 200) n")


def _fill_tables(source, number):
    for n in range(number):
        source.run(f"CREATE TABLE t{n} (id serial PRIMARY KEY, note text)")
        source.run(f"INSERT INTO t{n} (note) SELECT md5(n::text) FROM generate_series(1, 200) n")


def _measure(rig, unit, sizes, fill, list_steps):
    """`list_steps` yields each step's name and function, and is taken up again once that has been timed."""
    times = {}
    for size in sizes:
        source, target = Database(rig.source_server), Database(rig.target_server)
        fill(source, size)
        source.run("VACUUM (ANALYZE)")
        for name, step in list_steps(rig, source, target):
            times.setdefault(name, []).append(time_night(f"{size:,} {unit}: {name}", step, target))
        source.drop()
        target.drop()
    return [Growth(name, unit, sizes, seconds) for name, seconds in times.items()]


def _inspect(rig, command, source, target, **parameters):
    return lambda: rig.make_installation().run(
        command, source=source, target=target, schemas="public", **parameters
    )


def _list_commands(rig, source, target, locate=lambda database: database.url):
    spare = Database(rig.target_server)
    source, target = locate(source), locate(target)
    run = partial(rig.run_datatrans, source, target)
    yield "first copy", run
    yield "`pg_dump | psql`", partial(rig.run_pg_dump, source, locate(spare))
    yield "`plan`", _inspect(rig, "plan", source, target, **_TRUNCATE)
    yield "TRUNCATE", partial(run, **_TRUNCATE)
    yield "first SYNC", partial(run, **_SYNC)
    yield "SYNC, nothing changed", partial(run, **_SYNC)
    yield "`verify`", _inspect(rig, "verify", source, target)
    spare.drop()


def _list_features(rig, source, target):
    run = partial(rig.run_datatrans, source, target)
    yield from _list_commands(rig, source, target)
    for action in ("SYNC", "MERGE"):
        run(table_action=action)
        source.run("UPDATE events SET price = price + 1 WHERE number % 100 = 0")
        yield f"{action}, 1% changed", partial(run, table_action=action)
    yield "REPLACE", partial(run, table_action="REPLACE")
    yield "SKIP", partial(run, table_action="SKIP")
    yield "TRUNCATE, `verify=checksum`", partial(run, verify="checksum", **_TRUNCATE)
    yield from _list_interfaces(rig, source, target)
    target.run(
        "ALTER TABLE events ALTER price TYPE numeric(8, 2), ALTER note TYPE varchar(40), ALTER number TYPE int"
    )
    yield "TRUNCATE, 3 narrower columns", partial(run, **_TRUNCATE)
    target.run("ALTER TABLE events DROP CONSTRAINT events_pkey")
    yield "APPEND", partial(run, table_action="APPEND")


def _list_interfaces(rig, source, target):
    job = Job(source=source.url, target=target.url, schemas="public", **_TRUNCATE)

    def submit(client):
        assert client.submit(job).wait().succeeded

    with Client(home=rig.make_folder()) as client:
        yield "TRUNCATE from Python", partial(submit, client)
    with start_cluster(rig) as (cluster, _, _):
        for process in ("scheduler", "worker"):
            cluster.start(process).wait_for_output("is ready")
        yield (
            "TRUNCATE on a cluster",
            partial(cluster.run, source=source, target=target, schemas="public", **_TRUNCATE),
        )
        cluster.start("web", f"--port={(port := find_free_port())}")
        http.wait_for_status(port, "/")
        yield "that run's page", partial(http.wait_for_status, port, "/runs/1")


def _list_distant(rig, source, target):
    with (
        closing(SlowLink(rig.source_server.port, latency=0.05)) as out,
        closing(SlowLink(rig.target_server.port, latency=0.05)) as into,
    ):
        links = {rig.source_server: out, rig.target_server: into}
        yield from _list_commands(
            rig, source, target, lambda database: links[database.server].reroute(database.url)
        )


def rows(rig):
    return _measure(rig, "rows", (100_000, 1_000_000), _fill_events, _list_features)


def tables(rig):
    def list_steps(*where):
        yield from _list_commands(*where)
        yield from _list_interfaces(*where)

    return _measure(rig, "tables", (50, 500), _fill_tables, list_steps)


def partitions(rig):
    return _measure(rig, "partitions", (200, 2000), _fill_partitions, _list_commands)


def columns(rig):
    return _measure(rig, "columns with defaults", (160, 1600), _fill_columns, _list_commands)


def web(rig):
    return _measure(rig, "tables with 3 foreign keys each", (50, 500), fill_web, _list_commands)


def distant(rig):
    return _measure(rig, "tables at 50 ms", (10, 100), _fill_tables, _list_distant)


def oracle(rig):
    """The Mirror is far slower than Oracle, so this counts only our own CPU time."""
    sizes, times = (2000, 20_000), {}
    with start_mirror(rig.target_server) as url:
        for size in sizes:
            source, back = Database(rig.source_server), Database(rig.source_server)
            source.run(f"""
                CREATE TABLE t AS SELECT n AS id, md5(n::text)::varchar(32) AS name, (n / 4.0)::numeric(12, 2) AS price,
                    timestamp '2020-01-01' + n * interval '1 min' AS at FROM generate_series(1, {size}) n;
                ALTER TABLE t ADD PRIMARY KEY (id)""")
            one, other = OracleSchema(url), OracleSchema(url)
            inline = Inline(rig.make_folder())
            pairings = {
                "PostgreSQL to Oracle": (source, one, "public", one.name),
                "Oracle to Oracle": (one, other, one.name, other.name),
                "Oracle to PostgreSQL": (other, back, other.name, "public"),
            }
            for name, (ours, theirs, old, new) in pairings.items():
                start = time.process_time()
                run = inline.finish(
                    inline.start(source=ours, target=theirs, schemas=old, remap_schema=f"{old}:{new}")
                )
                times.setdefault(f"{name}, our CPU time", []).append(time.process_time() - start)
                assert run.totals.rows == size, run
            inline.shut_down()
    return [Growth(name, "rows", sizes, seconds) for name, seconds in times.items()]
