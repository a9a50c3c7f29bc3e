"""Reads the single words of a definition: names, choices and counts."""

import re
from enum import StrEnum
from typing import TypeVar

from datatrans.errors import UsageError, did_you_mean

_Choice = TypeVar("_Choice", bound=StrEnum)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def parse_name(value: object, what: str, max_length: int = 200) -> str:
    if not isinstance(value, str | int) or not (name := str(value).strip()):
        raise UsageError(f"The {what} must be given, as text.")
    if len(name) > max_length:
        raise UsageError(f"The {what} has more than {max_length} characters.")
    if _UNPRINTABLE.search(name):
        raise UsageError(f"The {what} holds a control character, or is not UTF-8 text.")
    return name


def parse_choice(value: object, choices: type[_Choice], what: str) -> _Choice:
    word = parse_name(value, what)
    for choice in choices:
        if choice.lower() == word.lower():
            return choice
    raise UsageError(
        f"{word!r} is not a valid {what}. Use one of {', '.join(choices)}.{did_you_mean(word, choices)}"
    )


def parse_count(value: object, what: str, minimum: int, maximum: int) -> int:
    text = str(value).strip()
    if not re.fullmatch(r"[0-9]{1,18}", text) or not minimum <= int(text) <= maximum:
        raise UsageError(f"{what} must be a whole number from {minimum} to {maximum:,}.")
    return int(text)
