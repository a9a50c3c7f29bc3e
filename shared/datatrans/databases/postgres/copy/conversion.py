"""Pairs source columns with target columns, and says how to tell that each value survives the trip."""

from collections.abc import Sequence
from dataclasses import dataclass

from datatrans.databases.postgres.catalog.types import BaseType
from datatrans.job import Conversion
from datatrans.model.names import quote

INTEGERS = ("smallint", "integer", "bigint")
_FLOATS = ("real", "double precision")
_NUMBERS = (*INTEGERS, *_FLOATS, "numeric")
_STRINGS = ("text", "character varying", "character", "bpchar", "name")
_ZONED = ("timestamp with time zone", "time with time zone")
_LOCAL = ("timestamp without time zone", "time without time zone", "date")


@dataclass(frozen=True)
class ColumnCast:
    """All expressions are for the source."""

    value: str
    """An expression whose text is what the target's column would show."""
    is_lossy: str | None = None
    """A condition that is true of the values that would be changed, or None if none would."""
    hint: str = ""


def choose_cast(name: str, source: BaseType, target: BaseType, convert: Sequence[Conversion]) -> ColumnCast:
    column = quote(name)
    if source.sql == target.sql or not target.is_builtin:
        # A user's own type reads the text, and either takes it or fails.
        return ColumnCast(column)
    many = "[]" if target.is_array else ""
    families = {source.family, target.family}
    if families & set(_ZONED) and families & set(_LOCAL) and Conversion.UTC not in convert:
        hint = " Only one side has a time zone; give convert=utc if the other holds UTC."
        return ColumnCast(column, f"{column} IS NOT NULL", hint)
    value = f"{column}::text::{target.sql}"
    if source.is_array == target.is_array and families <= set(_FLOATS):
        value = f"{column}::{source.sql}::{target.sql}"
        return ColumnCast(value, f"{value}::float8{many} <> {column}::float8{many}")
    if source.is_array == target.is_array and families <= set(_NUMBERS):
        exact = f"{column}::text::numeric{many}"
        value = f"{exact}::{target.sql}"
        widens = target.element == "numeric" or (
            families <= set(INTEGERS) and INTEGERS.index(source.family) < INTEGERS.index(target.family)
        )
        return ColumnCast(value, None if widens else f"{value}::text::numeric{many} <> {exact}")
    if target.family in _STRINGS and not target.is_array:
        unlimited = target.element in ("text", "character varying")
        return ColumnCast(value, None if unlimited else f'{value}::text <> {column}::text COLLATE "C"')
    back = source.sql if source.is_builtin else "text"
    return ColumnCast(value, f'{value}::text::{back}::text <> {column}::text COLLATE "C"')


def refuse_infinity(name: str, cast: ColumnCast) -> ColumnCast:
    """For an interval, on a target before 17."""
    is_lossy = f"{quote(name)}::text ~ 'infinity' OR ({cast.is_lossy or 'false'})"
    return ColumnCast(cast.value, is_lossy, " An infinite interval needs PostgreSQL 17.")
