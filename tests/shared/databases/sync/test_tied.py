"""Tables that foreign keys tie gain and lose rows under a long report, with their keys in force throughout."""

import pytest

from datatrans.operations.runs.runs import cancel_run, retry_run
from tests.support.shop import KEYS, TABLES, open_shop, read_shop, trade
from tests.support.swaps import STAGING
from tests.support.waiting import wait_for


@pytest.fixture
def report(target):
    with target.connect() as session:
        yield lambda: session.execute(f"BEGIN; SELECT FROM {', '.join(TABLES)} LIMIT 0")


@pytest.mark.parametrize("action", ["", "ON DELETE CASCADE", "ON DELETE RESTRICT ON UPDATE SET NULL"])
@pytest.mark.parametrize("degree", [1, 4])
def test_an_ordinary_night_needs_no_ddl(source, target, copy, report, full_batches, action, degree):
    open_shop(source, action=action)
    copy()
    keys = target.rows(KEYS)
    report()
    for night in (1, 2):
        trade(source, night)
        run = copy(table_action="SYNC", degree=degree, outage_timeout=5)
        assert [(each.changes.inserted, each.changes.deleted) for each in run.transfers] == [(1, 1)] * 3
        assert (read_shop(target), target.rows(KEYS)) == (read_shop(source), keys)


@pytest.mark.parametrize("ending", ["succeeded", "cancelled", "one fails"])
def test_large_tied_tables_are_staged_by_attempts_of_their_own(source, target, inline, copy, ending):
    open_shop(source, 25_000)
    copy()
    before, keys = read_shop(target), target.rows(KEYS)
    trade(source, 1)
    check = "public.lines:id > 0" if ending == "one fails" else None
    run_id = inline.start(
        source=source, target=target, schemas="public", table_action="SYNC", degree=2, check=check
    )
    wait_for(lambda: inline.step(run_id, limit=1) and target.column(STAGING), "a table to be staged")
    if ending == "cancelled":
        cancel_run(inline.store, run_id, finish=False, force=False)
    run = inline.finish(run_id)
    assert (run.state, target.column(STAGING)) == (ending.replace("one fails", "failed"), [])
    assert (read_shop(target), target.rows(KEYS)) == (
        read_shop(source) if ending == "succeeded" else before,
        keys,
    )


def test_a_cycle_needs_no_ddl(source, target, copy, report):
    open_shop(source)
    source.run(
        "ALTER TABLE customers ADD last_line int REFERENCES lines DEFERRABLE INITIALLY DEFERRED; UPDATE customers SET last_line = id"
    )
    copy()
    keys = target.rows(KEYS)
    report()
    source.run("BEGIN")
    trade(source, 1)
    source.run("UPDATE customers SET last_line = id WHERE id < 0; COMMIT")
    copy(table_action="SYNC", outage_timeout=5)
    assert (read_shop(target), target.rows(KEYS)) == (read_shop(source), keys)


def test_a_role_that_owns_nothing_gets_through(source, target, copy):
    open_shop(source, action="ON DELETE CASCADE")
    copy()
    trade(source, 1)
    copy(
        target=target.add_role(
            "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}"
        ),
        table_action="SYNC",
    )
    assert read_shop(target) == read_shop(source)


def test_tables_that_are_ready_at_once_are_tied(source, target, repository, copy, report):
    open_shop(source)
    copy()
    keys = target.rows(KEYS)
    report()
    trade(source, 1)
    repository.add(*map(str.upper, TABLES), status="READY")
    copy(repository=repository, table_action="SYNC", until="all", outage_timeout=5)
    assert (read_shop(target), target.rows(KEYS)) == (read_shop(source), keys)
    assert set(repository.statuses().values()) == {"COMPLETED"}


def test_one_bad_table_does_not_fail_those_that_are_tied_to_it(source, target, copy):
    open_shop(source)
    source.run("CREATE TABLE notes (customer int REFERENCES customers); INSERT INTO notes VALUES (20)")
    copy()
    trade(source, 1)
    source.run("DELETE FROM notes")
    run = copy(table_action="SYNC", min_rows=1, fails="fewer than min_rows")
    assert [each.table for each in run.transfers if each.state == "failed"] == ["public.notes"]
    assert (read_shop(target), target.column("TABLE notes")) == (read_shop(source), [20])


def test_a_table_that_needs_a_failed_one_fails_at_once_and_keeps_its_keys(
    source, target, inline, copy, report
):
    open_shop(source)
    copy()
    before, keys = read_shop(target), target.rows(KEYS)
    report()
    trade(source, 1)
    run = copy(
        table_action="SYNC",
        check="public.lines:amount > 7",
        outage_timeout=5,
        fails="is not true",
        foreseen=False,
    )
    assert "need those of public.lines, which has failed" in " ".join(each.message for each in run.transfers)
    assert (run.totals.failed, read_shop(target), target.rows(KEYS)) == (3, before, keys)
    source.run("UPDATE lines SET amount = 10")
    assert inline.finish(retry_run(inline.store, run.id, lambda _, begin, __: begin(None)).id).succeeded
    assert (read_shop(target), target.rows(KEYS)) == (read_shop(source), keys)
