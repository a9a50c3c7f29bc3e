"""Which checks a source type's values need, so that each reaches the target's type unchanged or not at all."""

import calendar
import json
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from datatrans.job import Conversion
from datatrans_workers.portable.casts import find_casts
from datatrans_workers.portable.steps import MisfitError, Step, containing, each
from datatrans_workers.portable.table import INTERVALS, LOCAL_TIMES, TIMES, Kind, Type, Values
from datatrans_workers.portable.values import DAY, Moment, Span, spell_number

_ENDLESS = frozenset(("Infinity", "-Infinity", "NaN", "infinity", "-infinity"))
_ESCAPED_NUL = re.compile(r"(\\\\)|\\u0000")
_Accepted = Collection[Conversion]


def find_steps(source: Type, target: Type, convert: _Accepted) -> list[Step] | None:
    """None if no value of the one type fits the other."""
    casts = find_casts(source, target)
    if casts is None:
        return None
    if source == target:
        return []
    steps = [each(cast) for cast in casts]
    kind = target.kind
    may_be_endless = source.holds_infinity or source.kind is not kind
    if kind in (Kind.NUMBER, *TIMES, *INTERVALS) and may_be_endless and not target.holds_infinity:
        steps.append(each(partial(_fit_endless, convert), lambda values: not _ENDLESS.isdisjoint(values)))
    if kind is Kind.NUMBER:
        steps += [] if _holds_numbers(source, target) else [each(partial(_fit_number, target))]
    elif kind in TIMES:
        steps += _find_time_steps(source, target, convert)
    elif kind in INTERVALS:
        steps.append(each(partial(_fit_span, target, convert)))
    elif kind in (Kind.TEXT, Kind.OTHER, Kind.BINARY, Kind.JSON, Kind.XML):
        steps += _find_string_steps(source, target, convert)
    return steps


def _fit_endless(convert: _Accepted, text: str) -> str | None:
    if text not in _ENDLESS:
        return text
    if Conversion.INFINITY_TO_NULL in convert:
        return None
    raise MisfitError(text, "could only arrive as NULL", Conversion.INFINITY_TO_NULL)


def _holds_numbers(source: Type, target: Type) -> bool:
    if target.scale is None and not target.is_centesimal:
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


def _fit_number(target: Type, text: str) -> str:
    number = Decimal(text)
    if not number or not number.is_finite():
        return spell_number(number)
    # The powers of ten of its first and last digits that are not zero.
    first = number.adjusted()
    last = first + 1 - len(f"{number:f}".replace(".", "").strip("-0"))
    if (
        (target.scale is not None and last < -target.scale)
        or (target.significant and first - last >= target.significant)
        or (target.is_centesimal and (first // 2 - last // 2 >= 20 or first < -130))
    ):
        raise MisfitError(text, "would be rounded")
    if (
        (target.precision is not None and first >= target.precision - (target.scale or 0))
        or (target.bits and not -(2 ** (target.bits - 1)) <= number < 2 ** (target.bits - 1))
        or (target.is_centesimal and first >= 126)
    ):
        raise MisfitError(text, "is too large")
    return spell_number(number)


def _find_time_steps(source: Type, target: Type, convert: _Accepted) -> Iterator[Step]:
    if (source.kind in LOCAL_TIMES) != (target.kind in LOCAL_TIMES) and Conversion.UTC not in convert:
        yield each(_refuse_zone)
    if (source.scale or 0) > (target.scale or 0) or target.kind is Kind.DATE is not source.kind:
        yield each(partial(_fit_clock, target, convert))
    if target.is_julian and not source.is_julian:
        yield each(_fit_julian, _has_odd_years)
    if source.is_julian and not target.is_julian:
        yield each(_fit_gregorian, lambda values: containing("-02-29")(values) or containing("0000-")(values))


def _refuse_zone(text: str) -> str:
    raise MisfitError(text, "has a time zone on one side only, so the other must hold UTC", Conversion.UTC)


def _fit_clock(target: Type, convert: _Accepted, text: str) -> str:
    if text in _ENDLESS:
        return text
    moment = Moment.parse(text)
    if target.kind is Kind.DATE and (moment.clock != "00:00:00" or moment.fraction):
        raise MisfitError(text, "would lose its time of day")
    return str(moment._replace(fraction=_fit_fraction(target, convert, text, moment.fraction)))


def _fit_fraction(target: Type, convert: _Accepted, text: str, fraction: str) -> str:
    """Cut, since rounding 23:59:59.9999999 would give the next day."""
    scale = target.scale or 0
    if len(fraction) <= scale:
        return fraction
    micro = fraction[:6].rstrip("0")
    if len(micro) > scale:
        raise MisfitError(text, "would lose part of its second")
    if Conversion.CUT_NANOSECONDS not in convert:
        raise MisfitError(text, "would lose its nanoseconds", Conversion.CUT_NANOSECONDS)
    return micro


def _has_odd_years(values: Values) -> bool:
    return any(text[4] != "-" or text[-1] == "C" or text.startswith("1582-10") for text in values if text)


def _fit_julian(text: str) -> str:
    moment = Moment.parse(text)
    if not -4712 <= moment.year <= 9999 or (moment.year == 1582 and "-10-04" < moment.day < "-10-15"):
        raise MisfitError(text, "is no day in the target's calendar")
    return text


def _fit_gregorian(text: str) -> str:
    moment = Moment.parse(text)
    if not moment.year or (moment.day == "-02-29" and not calendar.isleap(moment.year + (moment.year < 0))):
        raise MisfitError(text, "is no day in the target's calendar")
    return text


def _fit_span(target: Type, convert: _Accepted, text: str) -> str:
    if text in _ENDLESS:
        return text
    months, time = Span.parse(text)
    if target.kind is Kind.DURATION and months:
        raise MisfitError(text, "has months, which are no fixed number of days")
    if target.kind is Kind.MONTHS and time:
        raise MisfitError(text, "is no whole number of months")
    if target.precision is not None and max(abs(months) // 12, abs(time) // DAY) >= 10**target.precision:
        raise MisfitError(text, "is too large")
    fraction = f"{abs(time):09d}"[-9:]
    cut = int(fraction) - int(_fit_fraction(target, convert, text, fraction.rstrip("0")).ljust(9, "0"))
    return str(Span(months, time + cut if time < 0 else time - cut))


def _find_string_steps(source: Type, target: Type, convert: _Accepted) -> Iterator[Step]:
    is_text = target.kind is not Kind.BINARY
    if is_text and source.holds_nul and not target.holds_nul:
        yield each(lambda text: _fit_nul(convert, text, text.replace("\0", "")), containing("\0"))
    if target.kind is Kind.JSON:
        if not target.holds_nul:
            yield each(
                lambda text: _fit_nul(convert, text, _ESCAPED_NUL.sub(r"\1", text)), containing("\\u0000")
            )
        if source.kind is not Kind.JSON or target.is_centesimal:
            yield each(partial(_fit_json, target))
    if target.is_padded:
        yield each(partial(_fit_padding, source))
    if not target.holds_empty:
        yield each(partial(_fit_empty, convert), lambda values: ("" if is_text else b"") in values)
    if not target.encoding.startswith("utf"):
        yield each(partial(_fit_letters, target.encoding))
    if limits := [most for most in (target.length, target.size and target.size // 4) if most is not None]:
        safe = min(limits)
        yield each(
            partial(_fit_length, target), lambda values: max(map(len, filter(None, values)), default=0) > safe
        )


def _fit_nul(convert: _Accepted, text: str, stripped: str) -> str:
    if stripped != text and Conversion.STRIP_NUL not in convert:
        raise MisfitError(text, "would lose its NUL characters", Conversion.STRIP_NUL)
    return stripped


def _fit_json(target: Type, text: str) -> str:
    def check_keys(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise MisfitError(text, "would lose a repeated key")

    check_number = partial(_fit_number, target) if target.is_centesimal else str
    try:
        json.loads(text, object_pairs_hook=check_keys, parse_int=check_number, parse_float=check_number)
    except (ValueError, RecursionError):
        raise MisfitError(text, "cannot be read as JSON") from None
    return text


def _fit_padding(source: Type, text: str) -> str:
    if source.is_padded:
        return text.rstrip(" ") or " "
    if text.endswith(" "):
        raise MisfitError(text, "ends in blanks, which padding would hide")
    return text


def _fit_empty(convert: _Accepted, value: str | bytes) -> str | bytes | None:
    if not value and Conversion.EMPTY_TO_NULL not in convert:
        raise MisfitError(value, "is empty, and could only arrive as NULL", Conversion.EMPTY_TO_NULL)
    return value or None


def _fit_letters(encoding: str, text: str) -> str:
    for letter in () if text.isascii() else set(text):
        # Python spells the syllables that EUC-KR lacks in eight bytes, which no database does.
        if not 0 < len(letter.encode(encoding, "ignore")) <= 4:
            raise MisfitError(text, f"has {letter!r}, which the target's character set lacks")
    return text


def _fit_length(target: Type, value: str | bytes) -> str | bytes:
    size = len(value if isinstance(value, bytes) else value.encode(target.encoding))
    if target.size is not None and size > target.size:
        raise MisfitError(value, f"has {size:,} bytes")
    if target.length is not None and len(value) > target.length:
        raise MisfitError(value, f"has {len(value):,} characters")
    return value
