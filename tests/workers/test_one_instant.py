"""A run without a repository reads all its tables in one snapshot."""

import re
import subprocess
from contextlib import closing

import pytest

from datatrans_console.demo.private_postgres import PrivatePostgres
from tests.support.databases import Database, Gate, make_tables
from tests.support.waiting import wait_for

BALANCES = """SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(bbalance) FROM pgbench_branches),
    (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(delta) FROM pgbench_history)"""
HOLDERS = "SELECT pid FROM pg_stat_activity WHERE application_name = 'datatrans snapshot' AND datname = current_database()"


@pytest.fixture
def bank(source, postgres):
    """pgbench is writing. The copy of the tellers, which follows that of the accounts, halts at the gate."""
    pgbench = postgres.binaries / "pgbench"
    subprocess.run([pgbench, "-iq", source.url], check=True, capture_output=True)
    gate = Gate(source, at=5)
    gate.close()
    with subprocess.Popen([pgbench, "-n", "-T600", "-R100", source.url], stdout=subprocess.DEVNULL) as writer:
        wait_for(lambda: source.value("SELECT count(*) FROM pgbench_history"))
        yield gate
        writer.kill()


def let_it_write(source):
    count = "SELECT count(*) FROM pgbench_history"
    before = source.value(count)
    wait_for(lambda: source.value(count) > before + 5)


def describe_job(source, target, **more):
    queries = "public.pgbench_tellers:gate(tid)"
    return {"source": source, "target": target, "schemas": "public", "query": queries, "degree": 1, **more}


@pytest.mark.parametrize("action", ["", "SYNC", "TRUNCATE"])
@pytest.mark.parametrize("killed", ["nothing", "worker", "command"])
def test_the_balances_agree(datatrans, source, target, bank, killed, action):
    job = describe_job(source, target, table_action=action)
    run = datatrans.start(**job)
    bank.wait_for_copies()
    let_it_write(source)
    if killed == "worker":
        datatrans.find_worker(1, "public.pgbench_tellers").kill()
    elif killed == "command":
        run.kill()
        run = datatrans.start(**job)
    bank.open()
    run.wait(0)
    assert len(set(target.rows(BALANCES)[0])) == 1
    wait_for(lambda: not source.column(HOLDERS))


def test_on_a_cluster_the_one_worker_holds_the_snapshot_and_lets_it_go(cluster, source, target, bank):
    cluster.start("scheduler")
    cluster.start("worker", "--concurrency=1")
    run = cluster.start("--json", **describe_job(source, target))
    bank.wait_for_copies()
    let_it_write(source)
    bank.open()
    assert len({transfer["as_of"] for transfer in run.wait(0).json()["transfers"]}) == 1
    assert len(set(target.rows(BALANCES)[0])) == 1
    wait_for(lambda: not source.column(HOLDERS))


def test_snapshot_table_reads_each_at_its_own_instant(datatrans, source, target, bank):
    run = datatrans.start(**describe_job(source, target, snapshot="table"))
    bank.wait_for_copies()
    let_it_write(source)
    bank.open()
    run.wait(0)
    assert len(set(target.rows(BALANCES)[0])) > 1


@pytest.fixture
def halted(datatrans, source, target):
    """Starts a run that has copied `a`, and halts in `b`. `c` is still to come, since `b` is too large for a batch."""
    for name, rows in (("a", 50_000), ("b", 40_000), ("c", 10)):
        make_tables(source, name, rows=rows)
    gate = Gate(source, at=5)
    gate.close()

    def start(**parameters):
        job = {
            "source": source,
            "target": target,
            "schemas": "public",
            "query": "public.b:gate(n)",
            "degree": 1,
        }
        run = datatrans.start("--json", **job | parameters)
        gate.wait_for_copies()
        return run, gate

    return start


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE c; INSERT INTO c VALUES (7)",
        "ALTER TABLE c ALTER n TYPE bigint USING n + 1",
        "ALTER TABLE c RENAME n TO m",
        "DROP TABLE c; CREATE TABLE c AS SELECT 7 AS n",
        "ALTER TABLE c RENAME TO gone; ALTER TABLE aside.c SET SCHEMA public",
    ],
)
def test_a_table_that_is_rewritten_meanwhile_moves_the_whole_run_on(halted, source, target, change):
    source.run("CREATE SCHEMA aside; CREATE TABLE aside.c AS SELECT 7 AS n")
    run, gate = halted()
    source.run(f"DELETE FROM a WHERE n = 1; {change}")
    gate.open()
    run.wait(0)
    assert [target.texts(name) for name in "abc"] == [source.texts(name) for name in "abc"]


def test_so_does_a_table_below_a_view(halted, source, target):
    source.run("CREATE SCHEMA aside; CREATE TABLE aside.d AS SELECT 1 AS n; CREATE VIEW v AS TABLE aside.d")
    run, gate = halted(tables="public.v")
    source.run("TRUNCATE aside.d; INSERT INTO aside.d VALUES (2)")
    gate.open()
    run.wait(0)
    assert target.column("TABLE v") == [2]


def test_append_says_which_tables_are_from_which_instant(halted, source, target):
    run, gate = halted(table_action="APPEND")
    source.run("INSERT INTO c VALUES (11)")
    source.run("SELECT pg_terminate_backend(%s, 9000)", source.value(HOLDERS))
    gate.open()
    result = run.wait(0).json()
    assert re.search(r"2 instants: public.a.*public.b as of .*; public.c as of", result["notice"])
    assert [target.value(f"SELECT count(*) FROM {name}") for name in "abc"] == [50_000, 40_000, 11]


@pytest.mark.timeout(1500)
def test_ten_thousand_tables_in_one_snapshot_with_the_servers_defaults(datatrans):
    with (
        PrivatePostgres({"fsync": "off"}) as server,
        closing(Database(server)) as source,
        closing(Database(server)) as target,
    ):
        make_tables(source, *(f"t{number}" for number in range(10_000)), rows=1)
        run = datatrans.start("--json", source=source, target=target, schemas="public")
        run.process.wait()
        result = run.wait(0).json()
        assert (result["totals"]["rows"], len({transfer["as_of"] for transfer in result["transfers"]})) == (
            10_000,
            1,
        )
