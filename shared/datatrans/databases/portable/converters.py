"""A converter takes a column's values towards the target, and refuses any that it would change."""

from collections.abc import Callable
from typing import Any

from datatrans.databases.portable.table import Values
from datatrans.job import Conversion

Converter = Callable[[Values], Values]


class LossyValueError(Exception):
    def __init__(self, value: object, reason: str, remedy: Conversion | None = None) -> None:
        shown = value.hex() if isinstance(value, bytes) else str(value)
        hint = f" Give convert={remedy} to accept that change." if remedy else ""
        super().__init__(f"{shown[:60] + ('...' if len(shown) > 60 else '')!r} {reason}.{hint}")


def each(change: Callable[[Any], Any], only_if: Callable[[Values], object] | None = None) -> Converter:
    """`only_if` is a quick look at a whole batch, which spares most of them the call for each value."""

    def converter(values: Values) -> Values:
        if only_if and not only_if(values):
            return values
        return [None if value is None else change(value) for value in values]

    return converter


def containing(part: str) -> Callable[[Values], bool]:
    return lambda values: part in "".join(filter(None, values))
