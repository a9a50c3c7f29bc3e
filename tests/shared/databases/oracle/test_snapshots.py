"""The Mirror has no SCN, so a stub stands in for the server."""

from types import SimpleNamespace

import pytest

from datatrans.databases.oracle.source import OracleSource
from datatrans.databases.requests import ReadRequest
from datatrans.errors import DatatransError, SnapshotLostError
from datatrans.model.connections import parse_connection
from datatrans.model.names import TableName
from datatrans.model.snapshot import Snapshot

REQUEST = ReadRequest(TableName("S", "T"), ("n > 0",), (), None, "", Snapshot("42", "42"))


def make_source(refusals):
    """Each statement that holds one of these texts fails with its code."""

    def answer(sql):
        for text, code in refusals.items():
            if text in sql:
                raise DatatransError().reword(code, "source") from Exception(SimpleNamespace(full_code=code))
        return "42"

    source = OracleSource(parse_connection("APP/pw@erp.example:1521/ERP"), 12)
    source.session = SimpleNamespace(begin=bool, rollback=bool, fetch_value=answer, has_rows=answer)
    return source


@pytest.mark.parametrize(
    ("refusals", "scn"),
    [
        ({}, "42"),
        ({"DBMS_FLASHBACK": "ORA-00904"}, "42"),
        ({"DBMS_FLASHBACK": "ORA-00904", "v$database": "ORA-00942"}, None),
    ],
)
def test_either_grant_gives_the_scn(refusals, scn):
    assert make_source(refusals).take_snapshot().snapshot.name == scn


def test_a_table_is_read_as_of_the_scn_or_says_why_not():
    with make_source({}).open_table(REQUEST) as table:
        assert (table.sql, table.notes) == ("S.T AS OF SCN 42", [])
    with make_source({"AS OF": "ORA-01031"}).open_table(REQUEST) as table:
        assert (table.sql, "FLASHBACK" in table.notes[0]) == ("S.T", True)


@pytest.mark.parametrize("code", ["ORA-01466", "ORA-01555"])
def test_an_scn_that_no_longer_serves_is_lost(code):
    with pytest.raises(SnapshotLostError), make_source({"AS OF": code}).open_table(REQUEST):
        pass


def test_a_login_without_an_scn_is_told_what_to_grant(make_schema, transfer):
    source = make_schema("oracle")
    source.run("CREATE TABLE {s}.a (n NUMBER)", "CREATE TABLE {s}.b (n NUMBER)")
    result = transfer(source, make_schema("postgresql"))
    assert (
        "V_$DATABASE" in (result.notice or "") or len({each.as_of for each in result.transfers} - {None}) == 1
    )
