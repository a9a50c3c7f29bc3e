"""Edge values of PostgreSQL's types."""

from datatrans.doctor.server import Sample, Value, texts

_BYTES = bytes(range(256)) * 80
_FORTY_DIGITS = "0." + "1234567891" * 4


def list_samples(is_unicode: bool) -> list[Sample]:
    letters = "한글 é 😀" if is_unicode else "plain"
    numbers = {
        "smallint": texts("-32768", "32767"),
        "bigint": texts("-9223372036854775808", "9223372036854775807"),
        "numeric": texts(_FORTY_DIGITS, "-1" + "0" * 125),
        "numeric(12,2)": texts("-9999999999.99", "0.01"),
        "real": texts("0.5", "-Infinity"),
        "double precision": texts("1.7976931348623157e308", "NaN"),
        "boolean": texts("true", "false"),
    }
    strings = {
        "text": texts("", "\\N\t\n\r'", letters * 3000),
        "varchar(20)": texts(letters, " a "),
        "char(3)": texts("a", "abc"),
        "bytea": [Value(b"", b""), Value(_BYTES, _BYTES)],
        "uuid": texts("00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    }
    times = {
        "date": texts("0044-03-15 BC", "9999-12-31"),
        "timestamp": texts("2024-02-29 23:59:59.999999", "0001-01-01 00:00:00"),
        "timestamptz": [
            Value("'2024-11-03 01:30:00.000001-04'", "2024-11-03 05:30:00.000001"),
            Value("'epoch'", "1970-01-01"),
        ],
        "interval": texts("-00:26:00", "3 days 04:05:06.7"),
    }
    others = {
        "jsonb": texts('{"n": 0.10000000000000000001}', "null"),
        "int[]": texts("{1,NULL}", "{}"),
        "timestamp(0)": texts("infinity", "-infinity"),
        "numeric": texts("NaN", "0"),
        "interval": texts("1 year 2 mons -3 days", "00:00:00"),
    }
    return [
        Sample("numbers and booleans", numbers, fits_other_engine=True),
        Sample("text and bytes", strings, fits_other_engine=True),
        Sample("times and intervals", times, fits_other_engine=True),
        Sample("JSON, arrays and infinities", others),
    ]
