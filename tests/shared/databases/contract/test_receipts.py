"""A receipt lasts for as long as `retry` may ask for it, and the table of receipts does not grow by the night."""

import pytest

from datatrans.databases.oracle.transaction import OracleTransaction
from datatrans.databases.postgres.load import commits
from datatrans.databases.postgres.transaction import PostgresTransaction
from datatrans.operations.runs.runs import retry_run
from datatrans.store.runs.unsettled import force_tasks_to_end
from tests.support.oracle import between


@pytest.fixture
def append(feeder, target, inline, monkeypatch):
    """Append a table of the source to the target's `t`. Its commit takes effect, even if it ends as unknown."""
    feeder.run("CREATE TABLE {s}.a AS SELECT 1 AS n", "CREATE TABLE {s}.b AS SELECT 2 AS n")
    target.run("CREATE TABLE {s}.t (n NUMERIC(9))")
    # After a failover, PostgreSQL too has only the receipt to go by.
    monkeypatch.setattr(commits, "has_committed", lambda *_: None)

    def run(table, state="completed"):
        name = f"{feeder.name}.{table}"
        run_id = inline.start(
            **between(feeder, target, tables=name, remap_table=f"{name}:t", table_action="APPEND")
        )
        with monkeypatch.context() as patch:
            for engine in (OracleTransaction, PostgresTransaction) if state == "unknown" else ():

                def commit_unheard(self, commit=engine.commit):
                    commit(self)
                    with inline.store.write() as db:
                        force_tasks_to_end(db, run_id)

                patch.setattr(engine, "commit", commit_unheard)
            assert [transfer.state for transfer in inline.finish(run_id).transfers] == [state]
        return run_id

    return run


@pytest.mark.parametrize("later", [("b", "completed"), ("b", "unknown"), ("a", "unknown")], ids="-".join)
def test_retry_finds_its_receipt_after_a_later_load_of_the_same_table(target, inline, append, later):
    first = append("a", "unknown")
    append(*later)
    retried = retry_run(inline.store, first, lambda _, begin, __: begin(None), False)
    assert inline.finish(retried.id).succeeded
    assert target.column("SELECT COUNT(*) FROM {s}.t") == [2]


def test_only_a_transfer_that_ends_unknown_adds_a_row_to_the_receipts(target, append):
    for table, state in (("a", "completed"), ("b", "unknown"), ("a", "completed"), ("b", "completed")):
        append(table, state)
    assert target.column("SELECT COUNT(*) FROM {s}.datatrans_receipts") == [2]
