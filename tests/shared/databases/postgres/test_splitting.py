"""A large table whose single stream leaves the target waiting is copied in several."""

import pytest

from tests.support.databases import Gate
from tests.support.waiting import wait_for

STAGING = "SELECT relname FROM pg_class WHERE relname ~ '^datatrans_staging' AND relkind = 'r'"


@pytest.fixture
def job(source, target):
    """Every stream halts at the gate in its first range, which starves the target."""
    source.run("""
        CREATE TABLE seat (n int GENERATED ALWAYS AS IDENTITY, no int UNIQUE, pad text) PARTITION BY RANGE (no);
        CREATE TABLE seat_low PARTITION OF seat FOR VALUES FROM (MINVALUE) TO (0); CREATE TABLE seat_rest PARTITION OF seat DEFAULT;
        INSERT INTO seat (no, pad) SELECT nullif(n, n / 3 * 3), repeat('x', 300) FROM generate_series(-2000, 6000) n""")
    return {
        "source": source,
        "target": target,
        "tables": "public.seat",
        "query": "public.seat:gate(0 * n)",
        "split_above": 1,
    }


@pytest.fixture
def gate(source):
    shut = Gate(source, at=0)
    shut.close()
    return shut


def test_all_streams_read_one_snapshot_and_publish_together(datatrans, source, target, job, gate):
    expected = source.checksum("seat")
    run = datatrans.start(**job, degree=3, verify="checksum")
    gate.wait_for_copies(1)
    source.run("UPDATE seat SET pad = 'later'")
    assert len(gate.wait_for_copies(3)) == 3
    assert target.column(STAGING)
    assert not target.has_table("seat")
    gate.open()
    run.wait(0)
    assert target.checksum("seat") == expected
    assert target.column(STAGING) == []


@pytest.mark.parametrize("fault", ["kill", "cut stream", "bad row"])
def test_a_fault_leaves_the_old_rows_and_no_staging(datatrans, source, target, job, gate, fault):
    target.run("CREATE TABLE seat AS SELECT 0 AS n, 0 AS no, 'old'::text AS pad")
    if fault == "bad row":
        target.run("ALTER TABLE seat ADD CHECK (n < 8000)")
    run = datatrans.start(**job, table_action="APPEND", retries=0)
    streams = gate.wait_for_copies(4)
    if fault == "kill":
        run.kill()
        datatrans.run("cancel", "1")
    else:
        if fault == "cut stream":
            source.run("SELECT pg_terminate_backend(%s, 10000)", max(streams))
        gate.open()
        run.wait(1)
    assert target.column("SELECT pad FROM seat") == ["old"]
    wait_for(lambda: target.column(STAGING) == [])
