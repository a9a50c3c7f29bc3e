"""Connecting, and what Oracle's errors mean."""

from types import SimpleNamespace

import oracledb
import pytest

from datatrans.drivers import oracle as driver
from datatrans.errors import BusyError, DatatransError, PassingError, UsageError
from datatrans.model.connections import parse_connection
from datatrans_console.demo.private_postgres import find_free_port


def test_a_wrong_password_is_refused_and_not_shown(oracle):
    wrong = parse_connection({**parse_connection(oracle).to_dict(), "password": "not-th3-one"})
    with pytest.raises(UsageError, match=r"ORA-01017.*Check the user") as refusal:
        driver.connect(wrong, "source", 12)
    assert "not-th3-one" not in str(refusal.value)


def test_a_server_that_is_away_is_a_transient_error():
    with pytest.raises(PassingError, match="Cannot connect to the target"):
        driver.connect(parse_connection(f"APP/secret@127.0.0.1:{find_free_port()}/X"), "target", 12)


def test_keywords_get_the_types_that_the_driver_wants():
    keywords = driver.to_keywords(parse_connection("APP/secret@erp.example:1522:ORCL"))
    assert [keywords.get(key) for key in ("dsn", "host", "port", "sid")] == [
        None,
        "erp.example",
        1522,
        "ORCL",
    ]
    given = {"host": "erp.example", "service_name": "X", "ssl_server_dn_match": False}
    assert driver.to_keywords(parse_connection(given))["ssl_server_dn_match"] is False
    with pytest.raises(UsageError, match="port"):
        driver.to_keywords(parse_connection({**given, "port": "x"}))


@pytest.mark.parametrize(
    ("code", "meaning"),
    [
        ("ORA-00054", BusyError),
        ("ORA-00060", BusyError),
        ("ORA-01555", PassingError),
        ("ORA-12514", PassingError),
        ("DPY-4011", PassingError),
        ("ORA-12899", DatatransError),
        ("ORA-01031", DatatransError),
    ],
)
def test_an_error_says_whether_to_try_again(code, meaning):
    assert type(driver.translate_error(oracledb.DatabaseError(SimpleNamespace(full_code=code)))) is meaning


def test_names_are_quoted_only_where_they_must_be():
    names = ["EMP$1", "emp", "LEVEL", "_X", "A B"]
    assert [driver.quote_name(name, True) for name in names] == ["EMP$1", '"emp"', '"LEVEL"', '"_X"', '"A B"']
    with pytest.raises(DatatransError, match="double quote"):
        driver.quote_name('a"b', True)
