"""Takes values from one kind to another, where that keeps their meaning."""

import struct
import uuid
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from math import inf, isnan
from typing import Any

from datatrans.databases.portable.converters import LossyValueError
from datatrans.databases.portable.table import INTERVALS, LOCAL_TIMES, TIMES, Kind, Type
from datatrans.databases.portable.values import Timestamp, normalise_number

Cast = Callable[[Any], Any]
_TEXTS = (Kind.TEXT, Kind.OTHER)
_DOCUMENTS = (Kind.JSON, Kind.XML)
_TRUTHS = {
    **dict.fromkeys(("1", "y", "t", "true"), "true"),
    **dict.fromkeys(("0", "n", "f", "false"), "false"),
}


def find_casts(source: Type, target: Type) -> list[Cast] | None:
    """Returns None if the one kind cannot become the other."""
    old, new = source.kind, target.kind
    if Kind.UNREADABLE in (old, new):
        return None
    if old is new is Kind.FLOAT:
        return [_narrow] if target.precision == 32 != source.precision else []
    if old is new or any({old, new} <= set(family) for family in (TIMES, INTERVALS)):
        return []
    if old is Kind.FLOAT:
        shorten = [lambda text: format_float(float(text), source.precision)]
        return shorten if new in (Kind.NUMBER, *_TEXTS) else None
    if new in _TEXTS:
        if old in TIMES and old is not Kind.DATE:
            return [lambda text: _format_time(text, "" if old in LOCAL_TIMES else "+00")]
        return None if old is Kind.BINARY else []
    if old in _TEXTS and new in _DOCUMENTS:
        return []
    if (old, new) == (Kind.NUMBER, Kind.FLOAT):
        return [lambda text: _to_float(text, target.precision)]
    cast = _CASTS.get((Kind.TEXT if old in _TEXTS else old, new))
    return [cast] if cast else None


def _to_single(number: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", number))[0])
    except OverflowError:
        return inf


def format_float(number: float, bits: int | None) -> str:
    """The shortest decimal that stands for it."""
    text = repr(number)
    if bits == 32:
        shorter = (f"{number:.{digits}g}" for digits in range(1, 10))
        text = next((short for short in shorter if _to_single(float(short)) == number), text)
    return normalise_number(Decimal(text))


def _narrow(text: str) -> str:
    if _to_single(number := float(text)) != number and not isnan(number):
        raise LossyValueError(text, "would be rounded")
    return text


def _to_float(text: str, bits: int | None) -> str:
    number = _to_single(float(text)) if bits == 32 else float(text)
    if format_float(number, bits) != normalise_number(Decimal(text)):
        raise LossyValueError(text, "would be rounded")
    return repr(number)


def _format_time(text: str, offset: str) -> str:
    if text.endswith("infinity"):
        return text
    time, space, era = str(Timestamp.parse(text)).partition(" BC")
    return f"{time}{offset}{space}{era}"


def _text_to_number(text: str) -> str:
    try:
        if "e" not in text.lower() and normalise_number(Decimal(text)) == text:
            return text
    except InvalidOperation:
        pass
    raise LossyValueError(text, "is not how a number reads back")


def _to_boolean(text: str) -> str:
    truth = _TRUTHS.get(text.rstrip(" ").lower())
    if truth is None:
        raise LossyValueError(text, "is neither true nor false")
    return truth


def _to_uuid(value: str | bytes) -> str:
    try:
        return str(uuid.UUID(bytes=value) if isinstance(value, bytes) else uuid.UUID(value.rstrip(" ")))
    except ValueError:
        raise LossyValueError(value, "is not a UUID") from None


_CASTS: dict[tuple[Kind, Kind], Cast] = {
    (Kind.TEXT, Kind.NUMBER): _text_to_number,
    (Kind.TEXT, Kind.BOOLEAN): _to_boolean,
    (Kind.TEXT, Kind.UUID): _to_uuid,
    (Kind.BINARY, Kind.UUID): _to_uuid,
    (Kind.UUID, Kind.BINARY): lambda text: uuid.UUID(text).bytes,
    (Kind.NUMBER, Kind.BOOLEAN): _to_boolean,
    (Kind.BOOLEAN, Kind.NUMBER): lambda text: "1" if text == "true" else "0",
}
