import pytest

from tests.support.oracle import make_schema, oracle, shared_database, transfer
from tests.support.oracle_stub import stub

__all__ = ["make_schema", "oracle", "shared_database", "stub", "transfer"]


@pytest.fixture
def ora(make_schema):
    return make_schema("oracle")


@pytest.fixture
def other_ora(make_schema):
    return make_schema("oracle")


@pytest.fixture
def pg(make_schema):
    return make_schema("postgresql")
