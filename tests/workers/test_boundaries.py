"""A worker dies, or freezes, at each boundary of the transfer protocol."""

import os
import signal
import sys

import pytest

from tests.support.faulty import BOUNDARIES
from tests.support.waiting import wait_for

WHOLE = {"appended": "APPEND", "truncated": "TRUNCATE", "filled": ""}
CHANGES = {"synced": "SYNC", "incremental": "SYNC"}


@pytest.mark.parametrize("actions", [WHOLE, CHANGES], ids=["whole", "changes"])
@pytest.mark.parametrize("fault", ["SIGKILL", "SIGSTOP"])
def test_each_table_lands_once(cluster, store_database, source, target, repository, copy, fault, actions):
    tables = [f"{schema}.{boundary}" for schema in actions for boundary in BOUNDARIES]
    for schema in actions:
        for database in (source, target):
            database.run(f"CREATE SCHEMA {schema}")
        repository.add(*BOUNDARIES, owner=schema, status="READY")
    for table in tables:
        source.run(f"CREATE TABLE {table} AS SELECT generate_series(1, 100) AS n")
        if not table.startswith("filled"):
            target.run(f"CREATE TABLE {table} AS SELECT 0 AS n")
    rules = {"incremental": {"incremental": "incremental.*:n"}}
    for schema in actions.keys() & CHANGES:
        for boundary in BOUNDARIES:
            for database in (source, target):
                database.run(f"ALTER TABLE {schema}.{boundary} ADD PRIMARY KEY (n)")
            source.run(f"UPDATE {schema}.{boundary} SET n = 0 WHERE n = 100")
        copy(schemas=schema, table_action="SYNC", **rules.get(schema, {}))
        for boundary in BOUNDARIES:
            source.run(f"UPDATE {schema}.{boundary} SET n = 100 WHERE n = 0")
    cluster.start("scheduler")
    spare = len(tables) if fault == "SIGSTOP" else 0
    worker = cluster.start(
        "worker", f"--concurrency={3 + spare}", program=(sys.executable, "-m", "tests.support.faulty", fault)
    )
    job = {
        "source": source,
        "target": target,
        "repository": repository,
        "until": "all",
        "degree": 9,
        "retries": 0,
    }
    for run in [
        cluster.start(**job, schemas=schema, table_action=action, **rules.get(schema, {}))
        for schema, action in actions.items()
    ]:
        run.wait(0)

    victims = [int((cluster.folder / f"struck-{table}").read_text()) for table in tables]
    assert {table: target.column(f"SELECT n FROM {table} ORDER BY n") for table in tables} == {
        table: list(range(0 if table.startswith("appended") else 1, 101)) for table in tables
    }
    assert repository.rows("SELECT DISTINCT status, row_count FROM dt_repo_table_status") == [
        ("COMPLETED", 100)
    ]
    assert store_database.value("SELECT count(*) FROM events WHERE type = 'table_updated'") == len(tables)
    ways = "SELECT DISTINCT split_part(label, '.', 1), changes ->> 'found_by' FROM tasks WHERE changes IS NOT NULL ORDER BY 1"
    assert store_database.rows(ways) == [
        ("incremental", "incremental column"),
        ("synced", "row versions"),
    ] * (actions is CHANGES)
    if fault == "SIGKILL":
        return

    # With every row READY again, a worker that woke and went on would find something to claim.
    repository.run("UPDATE dt_repo_table_status SET status = 'READY'")

    def look():
        stores = [store_database.texts(table) for table in ("tasks", "run_tables", "events")]
        return [repository.texts("dt_repo_table_status"), *stores, *map(target.texts, tables)]

    before = look()
    for pid in victims:
        os.kill(pid, signal.SIGCONT)
    wait_for(lambda: worker.stderr.count("was taken over") == len(victims), lambda: worker.stderr)
    assert look() == before


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGSTOP"])
def test_each_table_of_a_batch_lands_once(cluster, store_database, source, target, repository, fault):
    schemas = [boundary for boundary in BOUNDARIES if boundary != "leased"]
    actions = {
        "appended": "APPEND",
        "added": "APPEND",
        "truncated": "TRUNCATE",
        "synced": "SYNC",
        "created": None,
    }
    for schema in schemas:
        repository.add(*actions, owner=schema, status="READY")
        for database in (source, target):
            database.run(f"CREATE SCHEMA {schema}")
        for name, action in actions.items():
            source.run(f"CREATE TABLE {schema}.{name} AS SELECT generate_series(1, 100) AS n")
            if action:
                target.run(f"CREATE TABLE {schema}.{name} AS SELECT 0 AS n")
    cluster.start("scheduler")
    spare = len(schemas) if fault == "SIGSTOP" else 0
    program = (sys.executable, "-m", "tests.support.faulty", f"batch-{fault}")
    worker = cluster.start("worker", f"--concurrency={3 + spare}", program=program)
    job = {
        "source": source,
        "target": target,
        "repository": repository,
        "until": "all",
        "degree": 1,
        "retries": 0,
    }
    rules = [f"table_action=*.{name}:{action}" for name, action in actions.items() if action]
    for run in [cluster.start(*rules, **job, schemas=schema) for schema in schemas]:
        run.wait(0)

    victims = [int((cluster.folder / f"struck-batch.{schema}").read_text()) for schema in schemas]
    tables = {f"{schema}.{name}": action for schema in schemas for name, action in actions.items()}

    def check():
        assert {table: target.column(f"SELECT n FROM {table} ORDER BY n") for table in tables} == {
            table: list(range(0 if action == "APPEND" else 1, 101)) for table, action in tables.items()
        }
        assert repository.rows("SELECT DISTINCT status, row_count FROM dt_repo_table_status") == [
            ("COMPLETED", 100)
        ]
        assert store_database.value("SELECT count(*) FROM events WHERE type = 'table_updated'") == len(tables)

    check()
    if fault == "SIGSTOP":
        for pid in victims:
            os.kill(pid, signal.SIGCONT)
        wait_for(lambda: worker.stderr.count("was taken over") == len(victims), lambda: worker.stderr)
        check()
