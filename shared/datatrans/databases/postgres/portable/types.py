"""PostgreSQL's types in portable terms, and the type that a column from another engine gets."""

import re
from dataclasses import replace

from datatrans.databases.portable.table import Kind, Type
from datatrans.databases.postgres.catalog.types import BaseType

_INTEGERS = {"smallint": (5, 16), "integer": (10, 32), "bigint": (19, 64)}
_PLAIN = {
    "boolean": Kind.BOOLEAN,
    "bytea": Kind.BINARY,
    "uuid": Kind.UUID,
    "jsonb": Kind.JSON,
    "xml": Kind.XML,
    "json": Kind.TEXT,
    "text": Kind.TEXT,
}
_TIMES = {
    "date": Kind.DATE,
    "timestamp without time zone": Kind.TIMESTAMP,
    "timestamp with time zone": Kind.INSTANT,
}
_SHORT = (
    "time without time zone",
    "time with time zone",
    "inet",
    "cidr",
    "macaddr",
    "macaddr8",
    "name",
    "oid",
)
_MAX_VARCHAR_LENGTH = 10_485_760


def to_portable_type(base: BaseType) -> Type:
    sql, family = base.sql, base.family
    other = Type(Kind.OTHER, sql, needs_checksum=True)
    if base.is_array or not base.is_builtin:
        return replace(other, length=63) if base.kind == "e" and not base.is_array else other
    sizes = [int(size) for size in re.findall(r"-?\d+", sql.partition("(")[2])]
    first = sizes[0] if sizes else None
    if family in _PLAIN:
        return Type(_PLAIN[family], sql)
    if family in _INTEGERS:
        return Type(Kind.NUMBER, sql, _INTEGERS[family][0], 0, bits=_INTEGERS[family][1])
    if family == "numeric":
        return Type(Kind.NUMBER, sql, first, sizes[1] if sizes else None, holds_infinity=True)
    if family == "money":
        return Type(Kind.NUMBER, sql, 19, 2)
    if family in ("real", "double precision"):
        return Type(Kind.FLOAT, sql, 32 if family == "real" else 64, holds_infinity=True)
    if family in ("character varying", "character", "bpchar"):
        return Type(Kind.TEXT, sql, length=first, is_padded=family != "character varying")
    scale = 0 if family == "date" else 6 if first is None else first
    if family in _TIMES:
        return Type(_TIMES[family], sql, scale=scale, holds_infinity=True)
    if family.startswith("interval"):
        kind = Kind.MONTHS if family.endswith(("year", "month")) else Kind.INTERVAL
        cuts = family.endswith(("year", "day", "hour", "minute"))
        return Type(kind, sql, scale=scale, needs_checksum=cuts, holds_infinity=True)
    return replace(other, length=63) if family in _SHORT else other


def choose_type(source: Type) -> str:
    """The type's name, as format_type would give it."""
    scale = min(source.scale or 0, 6)
    match source.kind:
        case Kind.NUMBER:
            return _choose_number(source.precision, source.scale)
        case Kind.FLOAT:
            return "real" if source.precision == 32 else "double precision"
        case Kind.TEXT if source.length and source.length <= _MAX_VARCHAR_LENGTH:
            return f"character{'' if source.is_padded else ' varying'}({source.length})"
        case Kind.TIMESTAMP:
            return f"timestamp({scale}) without time zone"
        case Kind.INSTANT | Kind.ZONED:
            return f"timestamp({scale}) with time zone"
        case Kind.DURATION | Kind.INTERVAL:
            return "interval"
        case Kind.MONTHS:
            return "interval year to month"
        case Kind.TEXT | Kind.OTHER:
            return "text"
    return next(name for name, kind in {**_PLAIN, **_TIMES}.items() if kind is source.kind)


def _choose_number(precision: int | None, scale: int | None) -> str:
    if precision is None or scale is None:
        return "numeric"
    if scale > 0:
        # Before version 15 the scale had to lie between 0 and the precision.
        return f"numeric({max(precision, scale)},{scale})"
    digits = precision - scale
    return next(
        (name for name, (maximum, _) in _INTEGERS.items() if digits < maximum), f"numeric({digits},0)"
    )
