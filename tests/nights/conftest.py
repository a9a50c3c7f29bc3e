from contextlib import ExitStack, closing

import pytest

from datatrans_console.demo.private_postgres import PrivatePostgres
from tests.support.databases import Database
from tests.support.proxy import Proxy


@pytest.fixture
def stack():
    with ExitStack() as exits:
        yield exits


@pytest.fixture
def make_proxy(stack, postgres):
    return lambda port=postgres.port: stack.enter_context(closing(Proxy(port)))


@pytest.fixture
def proxy(make_proxy):
    return make_proxy()


@pytest.fixture
def make_lone_database(stack):
    """A database on a server of its own, which the test may stop."""

    def make(kind=Database, **settings):
        server = stack.enter_context(PrivatePostgres({"fsync": "off", **settings}))
        return stack.enter_context(closing(kind(server)))

    return make


@pytest.fixture
def datatrans(make_installation, stack):
    """Every period but the user's own limits is a multiple of the lease."""
    installation = make_installation()
    installation.environment["DATATRANS_LEASE"] = "2s"
    return installation


@pytest.fixture
def small(source, target, repository):
    """`t` is READY with 10 rows, and has one old row in the target."""
    source.run("CREATE TABLE t AS SELECT generate_series(1, 10) AS n")
    target.run("CREATE TABLE t AS SELECT 0 AS n")
    repository.add("T", status="READY")
