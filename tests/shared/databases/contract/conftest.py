"""Every test here runs on each database, or each pairing of them."""

import pytest

from tests.support.oracle import make_schema, oracle, shared_database, transfer

__all__ = ["make_schema", "oracle", "shared_database", "transfer"]
ENGINES = ["postgresql", "oracle"]


@pytest.fixture(params=ENGINES)
def source(request, make_schema):
    return make_schema(request.param)


@pytest.fixture(params=ENGINES)
def target(request, make_schema):
    return make_schema(request.param)


@pytest.fixture
def feeder(make_schema):
    """A source, for the tests in which only the target's engine matters."""
    return make_schema("postgresql")
