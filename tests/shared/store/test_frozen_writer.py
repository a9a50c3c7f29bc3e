"""A process that freezes while it writes to a PostgreSQL store loses its row locks, or nobody could take its tasks over."""

import pytest
from psycopg.adapt import Dumper

from datatrans import Client
from datatrans.errors import StoreUnavailableError
from tests.support.waiting import wait_for


@pytest.fixture
def store(tmp_path, monkeypatch, store_database):
    monkeypatch.setenv("DATATRANS_LEASE", "1s")
    with Client(home=tmp_path, store=store_database.url, secret_key="the tests' key") as client:
        store_database.run("CREATE TABLE notes AS SELECT n, '' AS note FROM generate_series(1, 3) n")
        yield client.store


def test_locks_go_when_it_freezes_between_the_rows_of_one_update(store, store_database):
    class Freezing(Dumper):
        def dump(self, value):
            free = "SELECT n FROM notes WHERE n = 1 FOR UPDATE SKIP LOCKED"
            wait_for(lambda: store_database.rows(free), "the server to take the lock away", seconds=20)
            return b"late"

    def write():
        with store.write() as db:
            db.connection.driver_connection.adapters.register_dumper(complex, Freezing)
            db.exec_driver_sql("UPDATE notes SET note = 'first' WHERE n = 1")
            db.exec_driver_sql("UPDATE notes SET note = %s WHERE n = %s", [("early", 2), (1j, 3)])

    with pytest.raises(StoreUnavailableError):
        write()
    assert store_database.column("SELECT DISTINCT note FROM notes") == [""]


def test_an_update_of_several_rows_keeps_text_as_text_and_counts_them_all(store, store_database):
    notes = ["'; DELETE FROM notes; --", "100% \\ %s $1 é"]
    with store.write() as db:
        values = [(notes[0], 1), ("nowhere", -9), (notes[1], 2)]
        assert db.exec_driver_sql("UPDATE notes SET note = %s WHERE n = %s", values).rowcount == 2
        assert db.exec_driver_sql("UPDATE notes SET n = n").rowcount == 3
    assert store_database.column("SELECT note FROM notes ORDER BY n") == [*notes, ""]
