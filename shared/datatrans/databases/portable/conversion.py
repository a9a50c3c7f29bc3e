"""Which checks a source type's values need, so that each reaches the target's type unchanged or not at all."""

import calendar
import json
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from datatrans.databases.portable.casts import find_casts
from datatrans.databases.portable.converters import Converter, LossyValueError, containing, each
from datatrans.databases.portable.table import INTERVALS, LOCAL_TIMES, TIMES, Kind, Type, Values
from datatrans.databases.portable.values import DAY, IntervalValue, Timestamp, normalise_number
from datatrans.job import Conversion

_NOT_FINITE = frozenset(("Infinity", "-Infinity", "NaN", "infinity", "-infinity"))
_ESCAPED_NUL = re.compile(r"(\\\\)|\\u0000")
_Accepted = Collection[Conversion]


def find_converters(source: Type, target: Type, convert: _Accepted) -> list[Converter] | None:
    """Returns None if no value of the one type fits the other."""
    casts = find_casts(source, target)
    if casts is None:
        return None
    if source == target:
        return []
    converters = [each(cast) for cast in casts]
    kind = target.kind
    may_be_infinite = source.holds_infinity or source.kind is not kind
    if kind in (Kind.NUMBER, *TIMES, *INTERVALS) and may_be_infinite and not target.holds_infinity:
        converters.append(
            each(partial(_convert_infinity, convert), lambda values: not _NOT_FINITE.isdisjoint(values))
        )
    if kind is Kind.NUMBER:
        converters += [] if _holds_numbers(source, target) else [each(partial(_check_number, target))]
    elif kind in TIMES:
        converters += _find_time_converters(source, target, convert)
    elif kind in INTERVALS:
        converters.append(each(partial(_convert_interval, target, convert)))
    elif kind in (Kind.TEXT, Kind.OTHER, Kind.BINARY, Kind.JSON, Kind.XML):
        converters += _find_string_converters(source, target, convert)
    return converters


def _convert_infinity(convert: _Accepted, text: str) -> str | None:
    if text not in _NOT_FINITE:
        return text
    if Conversion.INFINITY_TO_NULL in convert:
        return None
    raise LossyValueError(text, "could only arrive as NULL", Conversion.INFINITY_TO_NULL)


def _holds_numbers(source: Type, target: Type) -> bool:
    if target.scale is None and not target.is_base_100:
        return True
    if (
        source.kind is not Kind.NUMBER
        or source.precision is None
        or source.scale is None
        or target.significant
    ):
        return False
    if target.bits:
        return source.scale == 0 and 10**source.precision <= 2 ** (target.bits - 1)
    if target.scale is None or target.precision is None:
        return source.precision <= 38 and abs(source.scale) <= 80 and target.scale is None
    return source.scale <= target.scale and source.precision - source.scale <= target.precision - target.scale


def _check_number(target: Type, text: str) -> str:
    number = Decimal(text)
    if not number or not number.is_finite():
        return normalise_number(number)
    # The powers of ten of its first and last digits that are not zero.
    first = number.adjusted()
    last = first + 1 - len(f"{number:f}".replace(".", "").strip("-0"))
    if (
        (target.scale is not None and last < -target.scale)
        or (target.significant and first - last >= target.significant)
        or (target.is_base_100 and (first // 2 - last // 2 >= 20 or first < -130))
    ):
        raise LossyValueError(text, "would be rounded")
    if (
        (target.precision is not None and first >= target.precision - (target.scale or 0))
        or (target.bits and not -(2 ** (target.bits - 1)) <= number < 2 ** (target.bits - 1))
        or (target.is_base_100 and first >= 126)
    ):
        raise LossyValueError(text, "is too large")
    return normalise_number(number)


def _find_time_converters(source: Type, target: Type, convert: _Accepted) -> Iterator[Converter]:
    if (source.kind in LOCAL_TIMES) != (target.kind in LOCAL_TIMES) and Conversion.UTC not in convert:
        yield each(_refuse_zone)
    if (source.scale or 0) > (target.scale or 0) or target.kind is Kind.DATE is not source.kind:
        yield each(partial(_convert_time, target, convert))
    if target.is_julian and not source.is_julian:
        yield each(_check_julian, _has_odd_years)
    if source.is_julian and not target.is_julian:
        yield each(_check_gregorian, _may_be_julian_only)


def _refuse_zone(text: str) -> str:
    raise LossyValueError(
        text, "has a time zone on one side only, so the other must hold UTC", Conversion.UTC
    )


def _convert_time(target: Type, convert: _Accepted, text: str) -> str:
    if text in _NOT_FINITE:
        return text
    timestamp = Timestamp.parse(text)
    if target.kind is Kind.DATE and (timestamp.clock != "00:00:00" or timestamp.fraction):
        raise LossyValueError(text, "would lose its time of day")
    return str(timestamp._replace(fraction=_convert_fraction(target, convert, text, timestamp.fraction)))


def _convert_fraction(target: Type, convert: _Accepted, text: str, fraction: str) -> str:
    """Excess digits are cut, since rounding 23:59:59.9999999 would give the next day."""
    scale = target.scale or 0
    if len(fraction) <= scale:
        return fraction
    micro = fraction[:6].rstrip("0")
    if len(micro) > scale:
        raise LossyValueError(text, "would lose part of its second")
    if Conversion.CUT_NANOSECONDS not in convert:
        raise LossyValueError(text, "would lose its nanoseconds", Conversion.CUT_NANOSECONDS)
    return micro


def _has_odd_years(values: Values) -> bool:
    return any(text[4] != "-" or text[-1] == "C" or text.startswith("1582-10") for text in values if text)


def _check_julian(text: str) -> str:
    timestamp = Timestamp.parse(text)
    if not -4712 <= timestamp.year <= 9999 or (
        timestamp.year == 1582 and "-10-04" < timestamp.day < "-10-15"
    ):
        raise LossyValueError(text, "is not a day in the target's calendar")
    return text


def _may_be_julian_only(values: Values) -> bool:
    """Such a day is in the year 0, before the common era, or the leap day of a year that ends in 00."""
    text = "".join(filter(None, values))
    return "B" in text or "00-02-29" in text or "0000-" in text


def _check_gregorian(text: str) -> str:
    timestamp = Timestamp.parse(text)
    if not timestamp.year or (
        timestamp.day == "-02-29" and not calendar.isleap(timestamp.year + (timestamp.year < 0))
    ):
        raise LossyValueError(text, "is not a day in the target's calendar")
    return text


def _convert_interval(target: Type, convert: _Accepted, text: str) -> str:
    if text in _NOT_FINITE:
        return text
    months, time = IntervalValue.parse(text)
    if target.kind is Kind.DURATION and months:
        raise LossyValueError(text, "has months, which are not a fixed number of days")
    if target.kind is Kind.MONTHS and time:
        raise LossyValueError(text, "is not a whole number of months")
    if target.precision is not None and max(abs(months) // 12, abs(time) // DAY) >= 10**target.precision:
        raise LossyValueError(text, "is too large")
    fraction = f"{abs(time):09d}"[-9:]
    cut = int(fraction) - int(_convert_fraction(target, convert, text, fraction.rstrip("0")).ljust(9, "0"))
    return str(IntervalValue(months, time + cut if time < 0 else time - cut))


def _find_string_converters(source: Type, target: Type, convert: _Accepted) -> Iterator[Converter]:
    is_text = target.kind is not Kind.BINARY
    if is_text and source.holds_nul and not target.holds_nul:
        yield each(lambda text: _convert_nul(convert, text, text.replace("\0", "")), containing("\0"))
    if target.kind is Kind.JSON:
        if not target.holds_nul:
            yield each(
                lambda text: _convert_nul(convert, text, _ESCAPED_NUL.sub(r"\1", text)), containing("\\u0000")
            )
        if source.kind is not Kind.JSON or target.is_base_100:
            yield each(partial(_check_json, target))
    # Where only characters count, what fitted the source's column fits.
    fits = (
        source.kind is Kind.TEXT and target.size is None and 0 < (source.length or 0) <= (target.length or 0)
    )
    if target.is_padded and not (fits and source.is_padded):
        yield each(partial(_convert_padding, source))
    if not target.holds_empty:
        yield each(partial(_convert_empty, convert), lambda values: ("" if is_text else b"") in values)
    if not target.encoding.startswith("utf"):
        yield each(partial(_check_charset, target.encoding))
    limits = [limit for limit in (target.length, target.size and target.size // 4) if limit is not None]
    if limits and not fits:
        safe = min(limits)
        yield each(
            partial(_check_length, target),
            lambda values: max(map(len, filter(None, values)), default=0) > safe,
        )


def _convert_nul(convert: _Accepted, text: str, stripped: str) -> str:
    if stripped != text and Conversion.STRIP_NUL not in convert:
        raise LossyValueError(text, "would lose its NUL characters", Conversion.STRIP_NUL)
    return stripped


def _check_json(target: Type, text: str) -> str:
    def check_keys(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise LossyValueError(text, "would lose a repeated key")

    check_number = partial(_check_number, target) if target.is_base_100 else str
    try:
        json.loads(text, object_pairs_hook=check_keys, parse_int=check_number, parse_float=check_number)
    except (ValueError, RecursionError):
        raise LossyValueError(text, "cannot be read as JSON") from None
    return text


def _convert_padding(source: Type, text: str) -> str:
    if source.is_padded:
        return text.rstrip(" ") or " "
    if text.endswith(" "):
        raise LossyValueError(text, "ends in blanks, which padding would hide")
    return text


def _convert_empty(convert: _Accepted, value: str | bytes) -> str | bytes | None:
    if not value and Conversion.EMPTY_TO_NULL not in convert:
        raise LossyValueError(value, "is empty, and could only arrive as NULL", Conversion.EMPTY_TO_NULL)
    return value or None


def _check_charset(encoding: str, text: str) -> str:
    for letter in () if text.isascii() else set(text):
        # Python encodes the syllables that EUC-KR lacks in eight bytes, which no database does.
        if not 0 < len(letter.encode(encoding, "ignore")) <= 4:
            raise LossyValueError(text, f"has {letter!r}, which the target's character set lacks")
    return text


def _check_length(target: Type, value: str | bytes) -> str | bytes:
    size = len(value if isinstance(value, bytes) else value.encode(target.encoding))
    if target.size is not None and size > target.size:
        raise LossyValueError(value, f"has {size:,} bytes")
    if target.length is not None and len(value) > target.length:
        raise LossyValueError(value, f"has {len(value):,} characters")
    return value
