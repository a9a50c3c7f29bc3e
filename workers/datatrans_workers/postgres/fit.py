"""Pairs source columns with target columns, and says how to tell that each value survives the trip."""

from collections.abc import Sequence
from dataclasses import dataclass

from datatrans.job import Conversion
from datatrans.names import quote
from datatrans_workers.postgres.types import Base

_INTEGERS = ("smallint", "integer", "bigint")
_FLOATS = ("real", "double precision")
_NUMBERS = (*_INTEGERS, *_FLOATS, "numeric")
_STRINGS = ("text", "character varying", "character", "bpchar", "name")
_ZONED = ("timestamp with time zone", "time with time zone")
_LOCAL = ("timestamp without time zone", "time without time zone", "date")


@dataclass(frozen=True)
class Fit:
    """All expressions are for the source."""

    value: str
    """Its text is what the target's column would show."""
    misfit: str | None = None
    """True of the values that would not arrive unchanged. None if all do."""
    hint: str = ""


def find_fit(name: str, source: Base, target: Base, convert: Sequence[Conversion]) -> Fit:
    column = quote(name)
    if source.sql == target.sql or not target.is_builtin:
        # A user's own type reads the text, and either takes it or fails.
        return Fit(column)
    many = "[]" * target.is_array
    families = {source.family, target.family}
    if families & set(_ZONED) and families & set(_LOCAL) and Conversion.UTC not in convert:
        hint = " Only one side has a time zone; give convert=utc if the other holds UTC."
        return Fit(column, f"{column} IS NOT NULL", hint)
    value = f"{column}::text::{target.sql}"
    if source.is_array == target.is_array and families <= set(_FLOATS):
        value = f"{column}::{source.sql}::{target.sql}"
        return Fit(value, f"{value}::float8{many} <> {column}::float8{many}")
    if source.is_array == target.is_array and families <= set(_NUMBERS):
        exact = f"{column}::text::numeric{many}"
        value = f"{exact}::{target.sql}"
        widens = target.element == "numeric" or (
            families <= set(_INTEGERS) and _INTEGERS.index(source.family) < _INTEGERS.index(target.family)
        )
        return Fit(value, None if widens else f"{value}::text::numeric{many} <> {exact}")
    if target.family in _STRINGS and not target.is_array:
        unlimited = target.element in ("text", "character varying")
        return Fit(value, None if unlimited else f'{value}::text <> {column}::text COLLATE "C"')
    back = source.sql if source.is_builtin else "text"
    return Fit(value, f'{value}::text::{back}::text <> {column}::text COLLATE "C"')
