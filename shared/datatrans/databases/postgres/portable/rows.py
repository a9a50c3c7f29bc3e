"""Portable batches from and to COPY's text format."""

import re
from collections.abc import Sequence

from datatrans.databases.portable.table import Batch, Batches, Column, Kind, Values
from datatrans.databases.postgres.client.pipe import CopyOut
from datatrans.databases.postgres.client.quoting import literal
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.rules import checks
from datatrans.model.names import quote

_NULL = "\\N"
_ESCAPE = re.compile(r"\\(.)")
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_FREE_TEXT = (Kind.TEXT, Kind.OTHER, Kind.JSON, Kind.XML)
_READ_AS = {
    Kind.FLOAT: "{}::float8",
    Kind.NUMBER: "{}::numeric",
    Kind.BOOLEAN: "{}::text",
    Kind.XML: "{}::text",
    Kind.BINARY: "encode({}, 'hex')",
    Kind.INSTANT: "{} AT TIME ZONE 'UTC'",
}


class PostgresRows:
    def __init__(self, session: Session, rows: str, raw_encoding: str | None = None) -> None:
        """`rows` is what follows FROM. `raw_encoding` is what the bytes in a SQL_ASCII database mean."""
        self._session, self._rows = session, rows
        self._raw_encoding = raw_encoding if session.encoding == "SQL_ASCII" else None

    def read(self, columns: Sequence[Column]) -> Batches:
        reading = CopyOut(self._session, f"COPY ({self._select(columns)}) TO STDOUT")
        count = 0
        for block, rows in reading:
            count += rows
            yield Batch(decode_block(str(block, "utf-8"), columns), rows)
        checks.check_counts(reading.rows, count)

    def check_readable(self, columns: Sequence[Column]) -> None:
        self._session.fetch_value(f"SELECT to_json(count(*)) FROM ({self._select(columns)} LIMIT 0) nothing")

    def interrupt(self) -> None:
        self._session.interrupt()

    def _select(self, columns: Sequence[Column]) -> str:
        return f"SELECT {', '.join(map(self._read_as, columns))} FROM {self._rows}"

    def _read_as(self, column: Column) -> str:
        value = _READ_AS.get(column.type.kind, "{}").format(quote(column.name))
        if self._raw_encoding and column.type.kind in _FREE_TEXT:
            recoded = (
                f"convert(convert_to({value}::text, 'SQL_ASCII'), {literal(self._raw_encoding)}, 'UTF8')"
            )
            return f"convert_from({recoded}, 'SQL_ASCII')"
        return value


def decode_block(text: str, columns: Sequence[Column]) -> list[Values]:
    fields = text[:-1].replace("\n", "\t").split("\t")
    return [_decode(fields[at :: len(columns)], column.type.kind) for at, column in enumerate(columns)]


def _decode(fields: list[str], kind: Kind) -> Values:
    if kind is Kind.BINARY:
        return [None if field == _NULL else bytes.fromhex(field) for field in fields]
    return [field if "\\" not in field else _unescape(field) for field in fields]


def _unescape(field: str) -> str | None:
    return None if field == _NULL else _ESCAPE.sub(lambda match: _CONTROLS.get(match[1], match[1]), field)


def encode_batch(batch: Batch, columns: Sequence[Column]) -> bytes:
    """Each field is made a text whose characters are its bytes. Joining and encoding those is a plain copy."""
    fields = [
        _encode(values, column.type.kind) for column, values in zip(columns, batch.columns, strict=True)
    ]
    return "\n".join([*map("\t".join, zip(*fields, strict=True)), ""]).encode("latin-1")


def _encode(values: Values, kind: Kind) -> Values:
    if kind is Kind.BINARY:
        return [_NULL if value is None else "\\\\x" + value.hex() for value in values]
    if kind is Kind.INSTANT:
        return [
            _NULL if value is None else value if value.endswith("infinity") else f"{value} +00"
            for value in values
        ]
    if kind in _FREE_TEXT:
        return _escape(values)
    return [_NULL if value is None else value for value in values]


def _escape(values: Values) -> Values:
    """A whole column is escaped at once. NUL can part its values, since no text that gets here has one."""
    together = "\0".join([value or "" for value in values]).encode()
    for plain, escaped in ((b"\\", b"\\\\"), (b"\t", b"\\t"), (b"\n", b"\\n"), (b"\r", b"\\r")):
        together = together.replace(plain, escaped)
    fields = together.decode("latin-1").split("\0")
    return [_NULL if value is None else field for value, field in zip(values, fields, strict=True)]
