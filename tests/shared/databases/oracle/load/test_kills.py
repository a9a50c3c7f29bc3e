"""A worker dies, or freezes, at each boundary of the transfer protocol, with Oracle as the target."""

import os
import signal
import sys

import pytest

from tests.support.faulty import BOUNDARIES
from tests.support.oracle import between
from tests.support.waiting import wait_for

LOADS = {
    "APPEND": {"table_action": "APPEND"},
    "TRUNCATE": {"table_action": "TRUNCATE"},
    "REPLACE": {"table_action": "REPLACE"},
    "creation": {},
    "SYNC": {"table_action": "SYNC"},
    "incremental": {"table_action": "SYNC", "incremental": "*.*:n"},
}


@pytest.mark.parametrize("load", LOADS)
@pytest.mark.parametrize("fault", ["SIGKILL", "SIGSTOP"])
def test_each_table_lands_once(pg, ora, cluster, repository, transfer, fault, load):
    repository.add(*BOUNDARIES, owner=pg.name, status="READY")
    for table in BOUNDARIES:
        for schema in (pg,) if load == "creation" else (pg, ora):
            schema.run(
                f"CREATE TABLE {{s}}.{table} (n NUMERIC(9) PRIMARY KEY)",
                f"INSERT INTO {{s}}.{table} VALUES (0)",
            )
        if load == "TRUNCATE":
            ora.run(
                f"CREATE TRIGGER {{s}}.{table} BEFORE INSERT ON {{s}}.{table} FOR EACH ROW BEGIN :new.n := -1; END;"
            )
    if load == "incremental":
        transfer(pg, ora, **LOADS[load])
    pg.run(*(f"TRUNCATE {{s}}.{table}; INSERT INTO {{s}}.{table} VALUES (1), (2)" for table in BOUNDARIES))
    cluster.start("scheduler")
    program = (sys.executable, "-m", "tests.support.faulty_oracle", fault)
    worker = cluster.start(
        "worker", f"--concurrency={2 + len(BOUNDARIES) * (fault == 'SIGSTOP')}", program=program
    )
    # The Mirror may drop a session while other sessions run DDL, which every load but this APPEND does.
    retries = 0 if load == "APPEND" else 3
    job = between(pg, ora, repository=repository, until="all", degree=9, retries=retries, **LOADS[load])
    transfers = cluster.run("--json", **job).json()["transfers"]

    def look():
        return {table: ora.column(f"SELECT n FROM {{s}}.{table} ORDER BY n") for table in BOUNDARIES}

    victims = [int((cluster.folder / f"struck-{pg.name}.{table}").read_text()) for table in BOUNDARIES]
    expected = dict.fromkeys(BOUNDARIES, [0, 1, 2] if load == "APPEND" else [1, 2])
    assert look() == expected
    assert repository.rows("SELECT DISTINCT status, row_count FROM dt_repo_table_status") == [
        ("COMPLETED", 2)
    ]
    assert load != "incremental" or {each["changes"]["found_by"] for each in transfers} == {
        "incremental column"
    }
    for pid in victims if fault == "SIGSTOP" else ():
        os.kill(pid, signal.SIGCONT)
    if fault == "SIGSTOP":
        wait_for(lambda: worker.stderr.count("was taken over") == len(victims), lambda: worker.stderr)
    assert look() == expected
    staging = (
        "SELECT table_name FROM all_tables WHERE owner IN (USER, '{s}') AND table_name LIKE 'DATATRANS%'"
    )
    assert set(ora.column(staging)) <= {"DATATRANS_RECEIPTS", "DATATRANS_MARKS", "DATATRANS_ASIDE"}
    assert "DISABLED" not in ora.column("SELECT status FROM all_triggers WHERE owner = '{s}'")
