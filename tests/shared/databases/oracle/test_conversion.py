"""Values and types that the Mirror cannot produce or does not enforce, taken through the real steps."""

import math
from decimal import Decimal

import pytest

from datatrans.databases.oracle.catalog import types
from datatrans.databases.oracle.rows import fetch, insert
from datatrans.databases.portable import prefetch
from datatrans.databases.portable.column_mapping import ColumnMapping, ColumnPair
from datatrans.databases.portable.table import Batch, Column, Type
from datatrans.databases.postgres.catalog.types import BaseType
from datatrans.databases.postgres.portable.rows import decode_block, encode_batch
from datatrans.databases.postgres.portable.types import to_portable_type as from_postgres
from datatrans.errors import DatatransError
from tests.support.waiting import wait_for


def ora(name, precision=None, scale=None, size=0, chars=None, character_set="AL32UTF8"):
    sizes = {"data_length": size, "char_length": chars or size, "char_used": "C" if chars else "B"}
    return types.to_portable_type(
        {"data_type": name, "data_precision": precision, "data_scale": scale, **sizes}, character_set
    )


def adapt(source, target, value, *convert):
    """A string stands for that type of PostgreSQL."""
    old, new = (t if isinstance(t, Type) else from_postgres(BaseType(t, False)) for t in (source, target))
    arrived, null = ColumnPair.of(Column("C", old), Column("c", new), convert).adapt([value, None])
    assert null is None
    return arrived


TEXT, NUMBER, DATE = ora("VARCHAR2", size=99), ora("NUMBER"), ora("DATE")
NANO = ora("TIMESTAMP(9)", None, 9)
ZONED = ora("TIMESTAMP(9) WITH TIME ZONE", None, 9)
SPAN = ora("INTERVAL DAY(9) TO SECOND(9)", 9, 9)
LOCAL = "timestamp without time zone"


@pytest.mark.parametrize(
    ("source", "target", "value", "conversion", "arrived"),
    [
        (TEXT, "text", "a\0b", "strip_nul", "ab"),
        (TEXT, "jsonb", r'["a\u0000", "\\u0000"]', "strip_nul", r'["a", "\\u0000"]'),
        (NANO, LOCAL, "2024-12-31 23:59:59.999999900 AD", "cut_nanoseconds", "2024-12-31 23:59:59.999999"),
        (SPAN, "interval", "-00:00:00.999999999", "cut_nanoseconds", "0 mons -0 days -00:00:00.999999"),
        ("numeric", NUMBER, "NaN", "infinity_to_null", None),
        ("double precision", NUMBER, "-Infinity", "infinity_to_null", None),
        (LOCAL, NANO, "-infinity", "infinity_to_null", None),
        ("text", TEXT, "", "empty_to_null", None),
        ("bytea", ora("RAW", size=4), b"", "empty_to_null", None),
        (DATE, "timestamp with time zone", "2024-01-01 00:00:00 AD", "utc", "2024-01-01 00:00:00 AD"),
    ],
)
def test_a_value_is_changed_only_by_the_conversion_that_is_named(source, target, value, conversion, arrived):
    with pytest.raises(DatatransError, match=f'^Column "C" .* convert={conversion} '):
        adapt(source, target, value)
    assert adapt(source, target, value, conversion) == arrived


@pytest.mark.parametrize(
    ("source", "target", "fits", "misfit", "reason"),
    [
        ("text", ora("VARCHAR2", size=6), "가나", "가나a", "has 7 bytes"),
        ("text", ora("VARCHAR2", size=8, chars=2), "가나", "abc", "has 3 characters"),
        ("text", ora("NVARCHAR2", size=4, chars=2), "😀", "😀a", "has 6 bytes"),
        ("text", ora("VARCHAR2", size=4, character_set="KO16MSWIN949"), "똠방", "😀", "character set lacks"),
        ("text", ora("CLOB", character_set="KO16KSC5601"), "방", "똠", "character set lacks"),
        ("text", ora("CLOB", character_set="WE8MSWIN1252"), "¿Hola?", "가", "character set lacks"),
        ("text", ora("CHAR", size=3), "a", "a ", "ends in blanks"),
        ("numeric", NUMBER, "9" * 40, "9" * 39 + ".9", "rounded"),
        ("numeric", NUMBER, "9" + "0" * 125, "1" + "0" * 126, "too large"),
        ("numeric", NUMBER, "0." + "0" * 129 + "1", "0." + "0" * 130 + "1", "rounded"),
        ("numeric", ora("FLOAT", 10), "1.234", "1.2345", "rounded"),
        ("integer", ora("NUMBER", 3, -2), "99900", "150", "rounded"),
        ("integer", ora("NUMBER", 4, 2), "-99", "100", "too large"),
        (NUMBER, "smallint", "-32768", "32768", "too large"),
        (NUMBER, "double precision", "0.1", "9309935020231023", "rounded"),
        ("double precision", ora("BINARY_FLOAT"), "0.5", "0.1", "rounded"),
        (TEXT, "integer", "7", "007", "reads back"),
        (TEXT, "jsonb", '{"a": 1}', '{"a": 1, "a": 2}', "repeated key"),
        ("jsonb", ora("JSON"), "[1.5]", f"[0.{'1' * 41}]", "rounded"),
        (DATE, "date", "2019-03-28 00:00:00", "2019-03-28 14:30:00 AD", "time of day"),
        (DATE, LOCAL, "1600-02-29 00:00:00 AD", "1500-02-29 00:00:00 AD", "calendar"),
        ("date", DATE, "1582-10-15", "1582-10-10", "calendar"),
        ("date", DATE, "4712-01-01 BC", "10000-01-01", "calendar"),
        (LOCAL, DATE, "2024-01-01 00:00:01", "2024-01-01 00:00:01.5", "part of its second"),
        ("interval", SPAN, "0 mons +1 days +00:00:00", "1 mon", "has months"),
        (
            "interval",
            ora("INTERVAL YEAR(2) TO MONTH", 2, 0),
            "1199 mons +0 days +00:00:00",
            "100 years",
            "too large",
        ),
    ],
)
def test_a_narrower_column_takes_only_what_fits(source, target, fits, misfit, reason):
    assert adapt(source, target, fits) == fits
    with pytest.raises(DatatransError, match=f'^Column "C" does not fit .*{reason}'):
        adapt(source, target, misfit, "cut_nanoseconds")


@pytest.mark.parametrize(
    ("source", "target", "value", "arrived"),
    [
        (ora("CHAR", size=1), "boolean", "Y", "true"),
        (ora("NUMBER", 1, 0), "boolean", "0", "false"),
        (ora("RAW", size=16), "uuid", bytes(range(16)), "00010203-0405-0607-0809-0a0b0c0d0e0f"),
        (ora("BINARY_FLOAT"), "numeric", "0.10000000149011612", "0.1"),
        (ZONED, "text", "2024-01-01 09:00:00.500000000 AD", "2024-01-01 09:00:00.5+00"),
    ],
)
def test_a_value_may_change_its_kind_but_not_its_meaning(source, target, value, arrived):
    assert adapt(source, target, value) == arrived


def test_types_that_cannot_be_paired_are_refused_by_column():
    with pytest.raises(DatatransError, match='Column "C" is SDO_GEOMETRY, which datatrans cannot read'):
        adapt(ora("SDO_GEOMETRY"), "text", None)
    with pytest.raises(DatatransError, match="is DATE, which the target's integer cannot take"):
        adapt(DATE, "integer", None)


def relay(type_, fetched):
    """What would be sent to Oracle for these fetched fields."""
    [batch] = fetch.Decoder([Column("C", type_)]).decode([fetched])
    [((form,), [binds])] = insert.group_rows([insert.choose_forms(type_)], batch).items()
    return form.sql, binds


def test_nanoseconds_offsets_and_regions_pass_from_oracle_to_oracle():
    utc, stamp = "2024-11-03 05:30:00.123456789 AD", "2024-11-03 05:30:00.123456789"
    assert relay(NANO, (utc,))[1] == (stamp,)
    assert relay(SPAN, ("-86400000000001",))[1] == (-1, Decimal("-0.000000001"))
    assert relay(ZONED, ("-09:30", "2024-11-02 20:00:00.123456789 AD", utc))[1] == (stamp, -570, "-09:30")
    sql, binds = relay(ZONED, ("AMERICA/NEW_YORK", "2024-11-03 01:30:00.123456789 AD", utc))
    assert (sql.endswith("'+00:00') AT TIME ZONE 'AMERICA/NEW_YORK'"), binds) == (True, (stamp,))
    with pytest.raises(DatatransError, match="not the name of a time zone"):
        relay(ZONED, ("UTC') --", utc, utc))
    assert "FF9" in fetch.Decoder([Column("C", NANO)]).select_list


@pytest.mark.parametrize(("character_set", "fetched"), [("AL32UTF8", "a\udcb0"), ("US7ASCII", "a\ufffd")])
def test_bytes_that_are_no_text_fail_by_column(character_set, fetched):
    decoder = fetch.Decoder([Column("NAME", ora("VARCHAR2", size=9, character_set=character_set))])
    with pytest.raises(DatatransError, match='Column "NAME" holds bytes that are not text'):
        list(decoder.decode([("fine",), (fetched,)]))


class Locator:
    def __init__(self, content, reads):
        self._content, self._reads = content, reads

    def read(self):
        self._reads.append(len(self._content))
        return self._content


def test_batches_are_bounded_in_bytes_and_large_lobs_are_read_one_by_one():
    wide = fetch.Decoder([Column(f"C{at}", ora("VARCHAR2", size=4000)) for at in range(200)])
    assert 0 < wide.rows_per_fetch * 200 * 4000 <= fetch.BATCH_BYTES
    reads, large = [], bytes(fetch.BATCH_BYTES)
    fetched = [
        (b"small", Locator(b"small", reads)),
        (None, Locator(b"", reads)),
        *[(None, Locator(large, reads))] * 3,
    ]
    batches = fetch.Decoder([Column("C", ora("BLOB"))]).decode(fetched)
    assert next(batches) == Batch([[b"small", b"", large]], 3)
    assert reads == [0, len(large)]
    assert [batch.rows for batch in batches] == [1, 1]


def test_a_plain_column_is_not_dropped_because_the_target_computes_one_of_its_name():
    number = ora("NUMBER")
    computed, plain = Column("b", number, is_generated=True), Column("b", number)
    assert ColumnMapping.by_name([computed], [computed], str, ()).loaded.pairs == ()
    with pytest.raises(DatatransError, match='computes column "b"'):
        _ = ColumnMapping.by_name([plain], [computed], str, ()).loaded


def test_floats_keep_their_bits_and_texts_their_bytes_on_the_way_to_copy():
    floats = [0.1, -0.0, 5e-324, 1.7976931348623157e308, 1e16, math.inf, -math.inf, math.nan]
    texts = ["é", "가\t😀", "", "\\N", "a\r\nb", None, "\x80", "plain"]
    columns = [Column("F", ora("BINARY_DOUBLE")), Column("T", TEXT)]
    [batch] = fetch.Decoder(columns).decode([*zip(floats, texts, strict=True), (None, None)])
    numbers, arrived = decode_block(encode_batch(batch, columns).decode(), columns)
    assert [repr(float(text)) for text in numbers[:-1]] == list(map(repr, floats))
    assert (numbers[-1], arrived) == (None, [*texts, None])


def test_reading_ahead_is_bounded_in_bytes():
    class Endless:
        sent = 0

        def read(self, columns):
            while True:
                self.sent += 1
                yield Batch([["x" * (prefetch.AHEAD_BYTES // 4)]], 1)

    source, column = Endless(), Column("C", ora("CLOB"))
    with prefetch.Prefetcher(source, ColumnMapping((ColumnPair.of(column, column, ()),)), False) as batches:
        next(batches)
        wait_for(lambda: source.sent >= 5)
    assert source.sent == 5
