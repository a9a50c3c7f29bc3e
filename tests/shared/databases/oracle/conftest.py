import pytest

from tests.support.oracle import make_schema, oracle, shared_database, transfer

__all__ = ["make_schema", "oracle", "shared_database", "transfer"]


@pytest.fixture
def ora(make_schema):
    return make_schema("oracle")


@pytest.fixture
def other_ora(make_schema):
    return make_schema("oracle")


@pytest.fixture
def pg(make_schema):
    return make_schema("postgresql")
