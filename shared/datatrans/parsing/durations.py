"""Durations as people write them: 500ms, 2s, 1h30m, PT2S, or a number of some unit."""

import re
from datetime import timedelta

from datatrans.errors import UsageError

_UNIT_NAMES = {
    0.001: "ms millis millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
}
_SECONDS = {word: seconds for seconds, words in _UNIT_NAMES.items() for word in words.split()}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_ISO = re.compile(rf"p(?:{_NUMBER}d)?(?:t(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?)?")
_MAX_DURATION = timedelta(days=36500)


def parse_duration(value: object, unit: str | None = None) -> timedelta:
    """A bare number counts `unit`s; without a unit, milliseconds."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else _seconds(str(value), unit)
    if not 0 <= seconds <= _MAX_DURATION.total_seconds():
        raise UsageError(f"The duration {value} is not between zero and 100 years.")
    return timedelta(seconds=seconds)


def _seconds(written: str, unit: str | None) -> float:
    text = written.strip().lower()
    if unit is not None and unit.strip().lower() not in _SECONDS:
        raise UsageError(f"{unit!r} is not a time unit. Use milliseconds, seconds, minutes, hours or days.")
    if re.fullmatch(_NUMBER, text):
        if unit is None and 0 < float(text) < 1000:
            raise UsageError(f"The duration {text} is ambiguous. Write {text}s or {text}ms.")
        return float(text) * _SECONDS[(unit or "ms").strip().lower()]
    if _ISO.fullmatch(text):
        text = text[1:].replace("t", "")
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(word not in _SECONDS for _, word in parts):
        raise UsageError(f"{written!r} is not a duration. Write one like 500ms, 2s, 5m, 1h30m or PT2S.")
    return sum(float(number) * _SECONDS[word] for number, word in parts)


def format_duration(seconds: float) -> str:
    """The two largest units: 250ms, 2.5s, 3m 20s, 1h 5m."""
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (rest, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def format_exactly(duration: timedelta) -> str:
    """The duration to the millisecond, in a form that `parse_duration` reads: 1h 30m, 2s 500ms."""
    rest, parts = round(duration.total_seconds() * 1000), []
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)):
        count, rest = divmod(rest, size)
        parts += [f"{count}{unit}"] if count else []
    return " ".join(parts) or "0s"


def parse_seconds(value: object) -> timedelta:
    """A bare number counts seconds."""
    return parse_duration(value, "seconds")


def parse_duration_with_unit(text: str) -> timedelta:
    """A bare number is refused, for settings where nobody would agree on its unit."""
    if re.fullmatch(_NUMBER, text.strip()):
        raise UsageError(f"The duration {text} is ambiguous. Add a unit, as in {text}s or {text}d.")
    return parse_duration(text)
