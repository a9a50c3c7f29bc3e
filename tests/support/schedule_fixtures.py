import sys

import pytest

from datatrans import Client
from tests.support.bench import Bench


@pytest.fixture
def client(tmp_path):
    with Client(home=tmp_path / "home") as made:
        yield made


@pytest.fixture
def cluster_client(tmp_path, redis, store_database):
    with Client(
        home=tmp_path / "home", store=store_database.url, broker=redis.url, secret_key="the tests' key"
    ) as made:
        yield made


@pytest.fixture
def bench(client):
    return Bench(client.store)


@pytest.fixture(params=["sqlite", "postgresql"])
def any_bench(request, tmp_path):
    url = request.getfixturevalue("store_database").url if request.param == "postgresql" else None
    with Client(home=tmp_path / "home", store=url) as made:
        yield Bench(made.store)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file. Modules that are imported from beside it are forgotten afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    written = []

    def write(text, name="schedules.yaml"):
        written.append(path := tmp_path / name)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    yield write
    for path in written:
        if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
            del sys.modules[path.stem]
