"""A target whose columns differ from the source's takes each value unchanged, or not at all."""

import pytest

FITS = [
    ("int", "42", "real", "42"),
    ("int", "42", "bigint", "42"),
    ("bigint", "42", "smallint", "42"),
    ("numeric", "5.00", "int", "5"),
    ("numeric", "1.2", "numeric(5,2)", "1.20"),
    ("numeric[]", "{1.2}", "numeric(5,2)[]", "{1.20}"),
    ("real", "0.5", "float8", "0.5"),
    ("float8", "0.1234567890123456", "numeric", "0.1234567890123456"),
    ("text", "abc", "varchar(3)", "abc"),
    ("varchar(9)", "ab ", "text", "ab "),
    ("timestamp", "2020-02-03 00:00", "date", "2020-02-03"),
    ("date", "2020-02-03", "timestamp", "2020-02-03 00:00:00"),
    ("interval", "-1 day +02:00", "text", "-1 days +02:00:00"),
    ("text", "r", "hue", "r"),
    ("hue", "r", "varchar(1)", "r"),
    ("jsonb", '{"a": 1}', "json", '{"a": 1}'),
    ("numeric", "1.5", "cents", "1.50"),
]
MISFITS = [
    ("numeric", "1.239", "numeric(5,2)"),
    ("numeric", "1.239", "cents"),
    ("numeric[]", "{1.239}", "numeric(5,2)[]"),
    ("numeric", "1.5", "int"),
    ("bigint", "70000", "smallint"),
    ("int", "16777217", "real"),
    ("bigint", "9007199254740993", "float8"),
    ("float8", "0.1", "real"),
    ("text", "abcd", "varchar(3)"),
    ("text", "ab   ", "varchar(3)"),
    ("text", "007", "int"),
    ("text", "x", "hue"),
    ("text", "x" * 64, "name"),
    ("timestamp", "2020-02-03 04:05", "date"),
    ("timestamp", "2020-02-03 04:05:06.7", "timestamp(0)"),
    ("timestamptz", "2020-02-03 04:05+09", "timestamp"),
    ("timestamp", "2020-02-03 04:05", "timestamptz"),
    ("interval", "1 day 02:00", "interval day"),
    ("json", '{"a": 1, "a": 2}', "jsonb"),
    ("bit(3)", "101", "bit(2)"),
]


@pytest.fixture
def make(source, target):
    def make_columns(old, value, new):
        for database in (source, target):
            database.run("CREATE TYPE hue AS ENUM ('r'); CREATE DOMAIN cents AS numeric(9, 2)")
        source.run(f"CREATE TABLE t (amount {old}); INSERT INTO t VALUES ('{value}'), (NULL)")
        target.run(f"CREATE TABLE t (amount {new})")

    return make_columns


@pytest.mark.parametrize(("old", "value", "new", "arrives"), FITS)
def test_a_value_that_fits_arrives(make, target, copy, old, value, new, arrives):
    make(old, value, new)
    copy(verify="checksum")
    assert target.column("SELECT amount::text FROM t") == [arrives, None]


@pytest.mark.parametrize(("old", "value", "new"), MISFITS)
def test_a_value_that_would_change_fails_by_column(make, target, copy, old, value, new):
    make(old, value, new)
    copy(fails="amount", foreseen=False)
    assert target.column("TABLE t") == []


def test_a_zone_is_dropped_only_on_request(make, target, copy):
    make("timestamptz", "2020-02-03 04:05+09", "timestamp")
    copy(convert="utc")
    assert target.value("SELECT max(amount)::text FROM t") == "2020-02-02 19:05:00"


@pytest.mark.parametrize(("kind", "value"), [("TYPE x AS (n {})", "(1.239)"), ("DOMAIN x AS {}", "1.239")])
def test_a_type_of_the_same_name_may_be_narrower(source, target, copy, kind, value):
    source.run(
        f"CREATE {kind.format('numeric')}; CREATE TABLE t (amount x); INSERT INTO t VALUES ('{value}')"
    )
    target.run(f"CREATE {kind.format('numeric(5, 2)')}")
    copy(fails="amount", foreseen=False)
    assert not target.has_table("t")


def test_a_column_that_the_target_lacks_fails_that_table_alone(source, target, copy):
    source.run('CREATE TABLE t (n int, extra int); CREATE TABLE u AS SELECT 1 AS "N"')
    target.run("CREATE TABLE t (n int); CREATE TABLE u (n int)")
    copy(fails='no column "extra"')
    assert target.column("TABLE u") == [1]


def test_the_databases_own_settings_change_nothing(make_database, copy):
    source, target = make_database("ENCODING 'EUC_KR' TEMPLATE template0"), make_database()
    columns = "d date, i interval, f float8, z timestamptz, b bytea, s text, a text[], x xml"
    source.run(f"CREATE TABLE t (n int, {columns})")
    target.run(f"CREATE TABLE t (n bigint, {columns})")
    source.run(r"""INSERT INTO t VALUES (1, '2020-02-03', '-1 day -02:00', 0.1::float8 + 0.2, '2020-01-01 00:00+09',
        '\x00ff', '한글\', '{NULL,"NULL"}', 'a<b/>')""")
    expected = source.texts("t")
    hostile = {
        source: "DateStyle='SQL, DMY'; IntervalStyle=sql_standard; extra_float_digits=-5; TimeZone='Asia/Kolkata'; bytea_output=escape",
        target: "DateStyle='SQL, MDY'; array_nulls=off; xmloption=document",
    }
    for database, settings in hostile.items():
        shared = "statement_timeout=300; idle_in_transaction_session_timeout=300; search_path=nowhere; client_encoding=EUC_KR"
        for (
            setting
        ) in f"{settings}; {shared}; standard_conforming_strings=off; quote_all_identifiers=on".split("; "):
            database.run(f"ALTER DATABASE {database.name} SET {setting}")
    copy(source=source, target=target, verify="checksum", query="public.t:pg_sleep(0.4)::text = ''")
    assert target.texts("t") == expected
