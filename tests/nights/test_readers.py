"""We are the guest: readers do not starve, and in a deadlock we give way."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.databases import make_tables
from tests.support.waiting import wait_for

QUEUED = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = to_regclass(%s)"


def test_a_load_queues_once_behind_a_long_report_and_names_it(datatrans, target, job, small):
    log = target.server.folder / "log"
    before = log.read_text(errors="replace").count("due to lock timeout")
    with target.connect() as report:
        report.execute("SET application_name = 'month end'; BEGIN; TABLE t")
        run = datatrans.start(**job, table_action="TRUNCATE", until="all", retries=0)
        run.wait_for_output(f"session {report.info.backend_pid} of postgres (month end)")
        samples = [time.sleep(0.01) or target.value(QUEUED, "t") for _ in range(500)]
        assert not any(samples)
        assert log.read_text(errors="replace").count("due to lock timeout") == before + 1
    run.wait(0)
    assert target.value("SELECT count(*) FROM t") == 10


def test_a_load_gets_its_turn_among_short_readers(datatrans, target, job, small):
    run = datatrans.start(**job, table_action="TRUNCATE", until="all")

    def read():
        with target.connect() as reader:
            while run.status is None:
                assert reader.execute("SELECT count(*), pg_sleep(0.1) FROM t").fetchone()[0] in (1, 10)

    with ThreadPoolExecutor() as threads:
        readers = [threads.submit(read) for _ in range(3)]
        try:
            run.wait(0)
        finally:
            run.kill()
    assert [reader.result() for reader in readers] == [None] * 3


def test_a_report_that_reads_a_parent_and_then_its_child_survives(datatrans, source, target):
    for database in (source, target):
        database.run("CREATE TABLE child (id int); CREATE TABLE parent (id int PRIMARY KEY)")
        database.run("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent")
    source.run("INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)")
    for pause in (0, 1.2):
        with target.connect() as report:
            report.execute("BEGIN; TABLE parent")
            run = datatrans.start(source=source, target=target, schemas="public", table_action="TRUNCATE")
            wait_for(lambda run=run: target.value(QUEUED, "parent") or "locked by" in run.output)
            time.sleep(pause)
            report.execute("TABLE child; COMMIT")
        run.wait(0)
        assert target.column("TABLE child") == [1]


def test_a_table_fails_with_its_old_rows_if_the_lock_never_comes(datatrans, target, repository, job, small):
    with target.connect() as report:
        report.execute("BEGIN; TABLE t")
        datatrans.run(**job, table_action="TRUNCATE", until="all", outage_timeout="1s", status=1)
        assert f"session {report.info.backend_pid}" in repository.value(
            "SELECT message FROM dt_repo_table_status"
        )
    assert (repository.statuses(), target.column("TABLE t")) == ({"T": "FAILED"}, [0])


def test_autovacuum_gives_way_to_a_load(datatrans, source, make_lone_database):
    target = make_lone_database(autovacuum_naptime="1s")
    make_tables(source, "t")
    target.run(
        "CREATE TABLE t (n int) WITH (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)"
    )
    target.run("INSERT INTO t SELECT generate_series(1, 500000)")
    target.close()
    wait_for(lambda: target.rows("SELECT FROM pg_stat_activity WHERE query ~ '^autovacuum.*public.t'"))
    datatrans.run(source=source, target=target, tables="public.t", table_action="TRUNCATE")
    assert "canceling autovacuum task" in (target.server.folder / "log").read_text()
