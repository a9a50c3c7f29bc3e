"""How rows are bound, and the direct path."""

import oracledb
import pytest

from datatrans.databases.oracle.rows import insert
from datatrans.errors import DatatransError
from tests.support.attempt import load_once


def test_lobs_are_bound_last_and_other_values_at_their_true_size(pg, ora, stub):
    pg.run(
        "CREATE TABLE {s}.t (c text, x xml, v text, n text, r bytea)",
        "INSERT INTO {s}.t VALUES ('long', '<a/>', repeat('v', 1001), '가나', 'abc')",
    )
    ora.run("CREATE TABLE {s}.t (c CLOB, x XMLTYPE, v VARCHAR2(4000), n NVARCHAR2(10), r RAW(9))")
    load_once(pg, ora)
    assert stub.find("^INSERT") == [
        f"INSERT INTO {ora.name}.T (V, N, R, C, X) VALUES (:1, :2, :3, :4, XMLTYPE(:5))"
    ]
    assert stub.declared[-1] == [
        (oracledb.DB_TYPE_VARCHAR, 1001),
        (oracledb.DB_TYPE_NVARCHAR, 2),
        (oracledb.DB_TYPE_RAW, 3),
        oracledb.DB_TYPE_LONG,
        (oracledb.DB_TYPE_VARCHAR, 4),
    ]
    assert ora.rows("SELECT c, v, n, r FROM {s}.t") == [("long", "v" * 1001, "가나", b"abc")]


def test_a_value_too_large_for_the_driver_fails_by_its_column(pg, ora, monkeypatch):
    monkeypatch.setattr(insert, "MAX_VALUE_BYTES", 8)
    pg.run("CREATE TABLE {s}.t AS SELECT '가나다' AS note")
    with pytest.raises(DatatransError, match='Column "NOTE" has a value of 1 GB'):
        load_once(pg, ora)


@pytest.fixture
def rows(pg, monkeypatch):
    monkeypatch.setattr(insert, "MIN_DIRECT_PATH_ROWS", 3)
    pg.run("CREATE TABLE {s}.t AS SELECT generate_series(1, 3) AS n")


def test_only_staging_tables_are_filled_by_the_direct_path(pg, ora, rows, stub):
    load_once(pg, ora)
    load_once(pg, ora, table_action="APPEND")
    staged, direct = stub.find(r"^INSERT.*\(N\)")
    assert staged.startswith(f"INSERT /*+ APPEND_VALUES */ INTO {ora.name}.DATATRANS_S")
    assert direct.startswith(f"INSERT INTO {ora.name}.T ")


def test_a_refused_direct_path_falls_back_and_says_so(pg, ora, rows, stub):
    stub.fail("APPEND_VALUES", 38910)
    [note] = load_once(pg, ora).notes
    assert "Direct-path" in note and "ORA-38910" in note
    assert ora.column("SELECT n FROM {s}.t ORDER BY n") == [1, 2, 3]
