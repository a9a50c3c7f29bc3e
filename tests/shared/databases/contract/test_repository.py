"""The status table, in either database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from datatrans.errors import UsageError
from datatrans.model.status_row import COMPLETED, FAILED
from datatrans.repository.status_table import ClaimTag, Repository
from tests.support.inline import make_job

STATUS = (
    "CREATE TABLE {s}.state (owner CHAR(12), table_name CHAR(12), status CHAR(12), started_at TIMESTAMP, "
    "finished_at TIMESTAMP, row_count NUMERIC(12), message CHAR(40))"
)
MARK = ClaimTag("0123456789abcdef", 1)


@pytest.fixture
def connect(target):
    target.run(
        STATUS,
        "INSERT INTO {s}.state (owner, table_name, status) VALUES ('SALES', 'ORDERS', 'READY')",
        "INSERT INTO {s}.state (owner, table_name) VALUES ('SALES', 'ITEMS')",
    )

    def make(**parameters):
        given = {"status_table": f"{target.name}.state", **parameters}
        return closing(Repository(make_job(source=target, target=target, repository=target, **given), 60))

    return make


def read(target, table="ORDERS"):
    sql = f"SELECT RTRIM(status), RTRIM(message), row_count, started_at, finished_at FROM {{s}}.state WHERE table_name = '{table}'"
    return target.rows(sql)[0]


def test_both_queries_take_padding_a_semicolon_and_signs_in_literals(target, connect):
    queries = {
        "completed_target_query": f"SELECT RTRIM(owner) || '.' || table_name FROM {target.name}.state;",
        "working_target_query": f"SELECT OWNER, TABLE_NAME FROM {target.name}.state WHERE status LIKE 'R%' AND owner <> ':x'",
    }
    with connect(**queries) as repository:
        assert {table.key for table in repository.list_watched()} == {"SALES.ORDERS", "SALES.ITEMS"}
        assert repository.check().ready == {"SALES.ORDERS"}


def write(repository, update):
    return repository.write([update], bool) == [True]


def test_a_claim_and_its_release_fill_the_optional_columns(target, connect):
    with connect() as repository:
        [row] = repository.poll().rows["SALES.ORDERS"]
        assert write(repository, repository.plan_claim(row, MARK, False))
        assert read(target)[:3] == ("RUNNING", str(MARK), None)
        assert not write(repository, repository.plan_claim(row, ClaimTag("fedcba9876543210", 2), True))
        assert write(repository, repository.plan_claim(row, MARK._replace(attempt=2), True))
        assert write(repository, repository.plan_release(row, MARK, COMPLETED, 12, None))
    status, message, rows, started, finished = read(target)
    assert (status, message, rows) == (COMPLETED, None, 12)
    assert started <= finished


def test_a_long_message_is_cut_to_its_column_and_a_null_status_comes_back(target, connect):
    with connect() as repository:
        [row] = repository.poll().rows["SALES.ITEMS"]
        assert write(repository, repository.plan_claim(row, MARK, False))
        assert write(repository, repository.plan_release(row, MARK, None, None, None))
        assert read(target, "ITEMS") == (None,) * 5
        assert write(repository, repository.plan_claim(row, MARK, False))
        assert write(repository, repository.plan_release(row, MARK, FAILED, None, "오류" * 99))
    assert read(target, "ITEMS")[:2] == (FAILED, "오류" * 6 + "오")


def test_a_row_that_is_set_ready_again_is_not_overwritten(target, connect):
    with connect() as repository:
        [row] = repository.poll().rows["SALES.ORDERS"]
        assert write(repository, repository.plan_claim(row, MARK, False))
        target.run("UPDATE {s}.state SET status = 'READY'")
        assert not write(repository, repository.plan_release(row, MARK, COMPLETED, 1, None))
    assert read(target)[0] == "READY"


def test_of_racing_claims_one_wins(connect):
    def claim(number):
        with connect() as repository:
            return write(repository, repository.plan_claim(row, ClaimTag(f"{number:016d}", 1), False))

    with connect() as repository:
        [row] = repository.poll().rows["SALES.ORDERS"]
    with ThreadPoolExecutor(4) as racers:
        assert sum(racers.map(claim, range(4))) == 1


def test_a_wrong_status_table_or_column_is_named(connect):
    with connect(status_table="nowhere") as repository, pytest.raises(UsageError, match="status_table="):
        repository.check()
    with (
        connect(status_columns="owner,table_name,statu") as repository,
        pytest.raises(UsageError, match=r"(?i)mean status"),
    ):
        repository.check()
