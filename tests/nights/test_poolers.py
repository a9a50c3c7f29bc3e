"""PgBouncer in transaction mode, in front of every database."""

import pytest

from tests.support.databases import make_tables
from tests.support.servers import start_pgbouncer
from tests.support.waiting import wait_for

NAMES = [f"t{number}" for number in range(15)]


@pytest.fixture
def pooled(postgres, stack):
    return stack.enter_context(start_pgbouncer(postgres))


def test_every_action_works_and_leaves_nothing_in_the_pool(
    make_installation, source, target, repository, store_database, pooled
):
    datatrans = make_installation(DATATRANS_STORE=pooled(store_database), DATATRANS_SECRET_KEY="the key")
    make_tables(source, *NAMES)
    for name in NAMES:
        source.run(f"ALTER TABLE {name} ADD PRIMARY KEY (n)")
    source.run("ALTER TABLE t1 ADD FOREIGN KEY (n) REFERENCES t0")
    repository.add(*NAMES)
    job = {
        "source": pooled(source),
        "target": pooled(target),
        "repository": pooled(repository),
        "until": "all",
    }
    for action in ("APPEND", "TRUNCATE", "MERGE", "REPLACE"):
        repository.set(*NAMES)
        transfers = datatrans.run("--json", **job, table_action=action, verify="checksum").json()["transfers"]
        assert {(transfer["state"], transfer["rows"]) for transfer in transfers} == {("completed", 10)}
        assert set(repository.statuses().values()) == {"COMPLETED"}
    datatrans.run("verify", **job)
    left = """SELECT (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_class WHERE relpersistence = 't'),
        (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')"""
    for database in (source, target, repository, store_database):
        with database.connect(pooled(database)) as client:
            assert {client.execute(left, prepare=False).fetchone() for _ in range(12)} == {(0, 0, 0, 0)}


def test_a_frozen_load_is_taken_over_behind_a_pooler(datatrans, target, job, gate, pooled):
    job |= {role: pooled(job[role]) for role in ("source", "target", "repository")}
    datatrans.start(**job, table_action="APPEND", until="all")
    gate.wait_for_copies()
    datatrans.find_worker(1, "public.big").suspend()
    gate.open()
    wait_for(lambda: target.value("SELECT count(*) FROM big") == 40001)
