"""Oracle's types in portable terms, and the type that a column from another engine gets."""

import math
from dataclasses import replace

from datatrans.databases.oracle.session import Record, Session
from datatrans.databases.portable.table import Kind, Type

LOBS = ("CLOB", "NCLOB", "BLOB")
LONGS = ("LONG", "LONG RAW")
# Without NO INDENT the server may add white space, and without EXTENDED a date in JSON reads as a string.
AS_CLOB = {
    Kind.XML: "XMLSERIALIZE(CONTENT {} AS CLOB NO INDENT)",
    Kind.JSON: "JSON_SERIALIZE({} RETURNING CLOB EXTENDED)",
}
_MAX_BYTES = 4000
_MAX_PADDED_BYTES = 2000
_MAX_RAW_BYTES = 2000
_FIRST_RELEASES = {Kind.BOOLEAN: 23, Kind.JSON: 21}
_CODECS = {
    "AL32UTF8": "utf-8",
    "UTF8": "utf-8",
    "KO16MSWIN949": "cp949",
    "KO16KSC5601": "euc_kr",
    "JA16SJIS": "shift_jis",
    "JA16SJISTILDE": "cp932",
    "JA16EUC": "euc_jp",
    "ZHS16GBK": "gbk",
    "ZHS32GB18030": "gb18030",
    "ZHT16BIG5": "big5",
    "ZHT16MSWIN950": "cp950",
    "TH8TISASCII": "tis_620",
}
_FIXED = {
    "BINARY_FLOAT": Type(Kind.FLOAT, "", 32, holds_infinity=True),
    "BINARY_DOUBLE": Type(Kind.FLOAT, "", 64, holds_infinity=True),
    "BOOLEAN": Type(Kind.BOOLEAN, ""),
    "DATE": Type(Kind.TIMESTAMP, "", scale=0, is_julian=True),
    "BLOB": Type(Kind.BINARY, ""),
    "LONG RAW": Type(Kind.BINARY, "", holds_empty=False),
    "NCLOB": Type(Kind.TEXT, "", holds_nul=True),
    "JSON": Type(Kind.JSON, "", is_base_100=True, is_extended=True, holds_empty=False),
    "ROWID": Type(Kind.OTHER, "", length=18, holds_empty=False),
    "UROWID": Type(Kind.OTHER, "", length=_MAX_BYTES, holds_empty=False),
}


def find_codec(character_set: str) -> str:
    """Oracle stores a question mark for a letter that its character set lacks. Of an unknown set, trust ASCII."""
    if "MSWIN125" in character_set:
        return f"cp{character_set[-4:]}"
    if "ISO8859P" in character_set:
        return f"iso8859_{character_set.rpartition('P')[2]}"
    return _CODECS.get(character_set, "ascii")


def to_portable_type(column: Record, character_set: str) -> Type:
    """`column` is a row of ALL_TAB_COLS."""
    name, precision, scale = column["data_type"], column["data_precision"], column["data_scale"]
    size, length = column["data_length"], column["char_length"]
    text = Type(
        Kind.TEXT, name, encoding=find_codec(character_set), holds_nul=True, holds_empty=name == "CLOB"
    )
    if name in _FIXED:
        return replace(_FIXED[name], sql=name)
    if name in ("CLOB", "LONG"):
        return text
    if name == "XMLTYPE":
        return replace(text, kind=Kind.XML, holds_nul=False)
    if name == "NUMBER":
        sql = name if scale is None else f"NUMBER({precision or '*'},{scale})"
        return Type(Kind.NUMBER, sql, precision, scale, is_base_100=True)
    if name == "FLOAT":
        bits = precision or 126
        return Type(Kind.NUMBER, f"FLOAT({bits})", significant=math.ceil(bits * 0.30103), is_base_100=True)
    if name in ("VARCHAR2", "CHAR"):
        sql = f"{name}({length} CHAR)" if column["char_used"] == "C" else f"{name}({size or 1} BYTE)"
        return replace(text, sql=sql, length=length or None, size=size, is_padded=name == "CHAR")
    if name in ("NVARCHAR2", "NCHAR"):
        national = replace(text, sql=f"{name}({length})", encoding="utf-16-be", is_padded=name == "NCHAR")
        return replace(national, length=length, size=2 * length)
    if name == "RAW":
        return Type(Kind.BINARY, f"RAW({size})", size=size, holds_empty=False)
    if name.startswith("TIMESTAMP"):
        kind = Kind.INSTANT if "LOCAL" in name else Kind.ZONED if "ZONE" in name else Kind.TIMESTAMP
        return Type(kind, name, scale=scale, is_julian=True)
    if name.startswith("INTERVAL"):
        return Type(Kind.MONTHS if "YEAR" in name else Kind.DURATION, name, precision, scale)
    return Type(Kind.UNREADABLE, name)


def to_own_type(source: Type, character_set: str) -> Type:
    """The same type in a database whose character set may be another."""
    if source.encoding == "utf-16-be" or source.kind not in (Kind.TEXT, Kind.XML) or source.sql == "NCLOB":
        return source
    own = replace(source, encoding=find_codec(character_set))
    counts_characters = source.sql.endswith("CHAR)") and own.encoding != source.encoding
    return (
        replace(own, size=_MAX_PADDED_BYTES if source.is_padded else _MAX_BYTES) if counts_characters else own
    )


def find_substitute(type_: Type, session: Session) -> Type | None:
    """The nearest type, if the server lacks this one by its release or its MAX_STRING_SIZE."""
    if type_.kind in _FIRST_RELEASES and session.release < _FIRST_RELEASES[type_.kind]:
        return choose_type(type_, None, session.character_set)
    limit = _MAX_RAW_BYTES if type_.kind is Kind.BINARY else _MAX_BYTES
    if (type_.size or 0) <= limit or has_extended_strings(session):
        return None
    if type_.sql.endswith("CHAR)") and (type_.length or 0) <= _MAX_BYTES:
        return replace(type_, size=_MAX_BYTES)
    lob = "BLOB" if type_.kind is Kind.BINARY else "NCLOB" if type_.sql.startswith("N") else "CLOB"
    return to_portable_type(_describe(lob), session.character_set)


def has_extended_strings(session: Session) -> bool:
    """V$PARAMETER needs a grant, but RPAD stops at the limit for everyone."""
    return bool(
        session.fetch_value(f"SELECT LENGTHB(RPAD('x', {_MAX_BYTES + 1}, 'x')) FROM dual") > _MAX_BYTES
    )


def choose_type(source: Type, key_bytes: int | None, character_set: str) -> Type:
    """`key_bytes` is the room that the column has in its index, if it is in one: a LOB cannot be."""
    return to_portable_type(_choose(source, key_bytes), character_set)


def _choose(source: Type, key_bytes: int | None) -> Record:
    scale = source.scale or 0
    match source.kind:
        case Kind.NUMBER if source.precision and source.precision <= 38 and -84 <= scale <= 127:
            return _describe("NUMBER", source.precision, scale)
        case Kind.NUMBER:
            return _describe("NUMBER")
        case Kind.BOOLEAN:
            return _describe("NUMBER", 1, 0)
        case Kind.FLOAT:
            return _describe("BINARY_FLOAT" if source.precision == 32 else "BINARY_DOUBLE")
        case Kind.DATE:
            return _describe("DATE")
        case Kind.TIMESTAMP:
            return _describe(f"TIMESTAMP({scale})", None, scale)
        case Kind.INSTANT | Kind.ZONED:
            return _describe(f"TIMESTAMP({scale}) WITH {'LOCAL ' if key_bytes else ''}TIME ZONE", None, scale)
        case Kind.INTERVAL | Kind.DURATION:
            return _describe(f"INTERVAL DAY(9) TO SECOND({scale})", 9, scale)
        case Kind.MONTHS:
            return _describe("INTERVAL YEAR(9) TO MONTH", 9, 0)
        case Kind.BINARY:
            return _describe("RAW", size=min(key_bytes, _MAX_RAW_BYTES)) if key_bytes else _describe("BLOB")
    # A character takes up to four bytes, and the limits count bytes even where the length counts characters.
    length = 36 if source.kind is Kind.UUID else source.length
    if length and 4 * length <= (key_bytes or _MAX_BYTES):
        name = "CHAR" if source.is_padded and 4 * length <= _MAX_PADDED_BYTES else "VARCHAR2"
        return {**_describe(name, size=4 * length), "char_length": length, "char_used": "C"}
    return _describe("VARCHAR2", size=key_bytes) if key_bytes else _describe("CLOB")


def _describe(name: str, precision: int | None = None, scale: int | None = None, size: int = 0) -> Record:
    return {
        "data_type": name,
        "data_precision": precision,
        "data_scale": scale,
        "data_length": size,
        "char_length": size,
        "char_used": "B",
    }
