"""Pairs a source's columns with a target's, and takes batches from the one to the other."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

from datatrans.databases.portable.conversion import find_converters
from datatrans.databases.portable.converters import Converter, LossyValueError
from datatrans.databases.portable.table import Batch, Column, Kind, Rows, Values
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, UnfitValueError
from datatrans.job import Conversion


@dataclass(frozen=True)
class ColumnPair:
    source: Column
    target: Column
    converters: Sequence[Converter]

    @classmethod
    def of(cls, source: Column, target: Column, convert: Collection[Conversion]) -> Self:
        if not source.type.kind is target.type.kind is Kind.ZONED:
            source, target = without_zone(source), without_zone(target)
        if source.type.is_extended != target.type.is_extended:
            source, target = _as_standard_json(source), _as_standard_json(target)
        check_readable(source)
        converters = find_converters(source.type, target.type, convert)
        if converters is None:
            raise DatatransError(
                f'Column "{source.name}" is {source.type.sql}, which the target\'s {target.type.sql} '
                "cannot take. Change the target's column, or use table_action=REPLACE."
            )
        return cls(source, target, converters)

    def adapt(self, values: Values) -> Values:
        try:
            for converter in self.converters:
                values = converter(values)
        except LossyValueError as error:
            where = f'Column "{self.source.name}" does not fit the target\'s {self.target.type.sql}'
            raise UnfitValueError(f"{where}: {error}") from None
        return values

    def convert_or_mark(self, values: Values) -> Values:
        """A value that does not fit becomes one that no target holds."""
        try:
            return self.adapt(values)
        except DatatransError:
            return [self._convert_one(value) for value in values]

    def _convert_one(self, value: Any) -> Any:
        try:
            return self.adapt([value])[0]
        except DatatransError:
            return f"{value!r} (does not fit)"


@dataclass(frozen=True)
class ColumnMapping:
    pairs: tuple[ColumnPair, ...]

    @classmethod
    def by_name(
        cls, source: Sequence[Column], target: Sequence[Column], translate: Callable[[str], str],
        convert: Collection[Conversion],
    ) -> Self:  # fmt: skip
        positions = checks.match_columns([c.name for c in source], [c.name for c in target], translate)
        return cls(
            tuple(
                ColumnPair.of(column, target[at], convert)
                for column, at in zip(source, positions, strict=True)
            )
        )

    @property
    def loaded(self) -> "ColumnMapping":
        """The mapping without the columns that the target computes."""
        for pair in self.pairs:
            if pair.target.is_generated and not pair.source.is_generated:
                raise DatatransError(
                    f'The target computes column "{pair.target.name}", so the source\'s values would be lost. '
                    "Make it an ordinary column, or copy a view that leaves it out."
                )
        return ColumnMapping(tuple(pair for pair in self.pairs if not pair.target.is_generated))

    @property
    def sources(self) -> list[Column]:
        return [pair.source for pair in self.pairs]

    @property
    def targets(self) -> list[Column]:
        return [pair.target for pair in self.pairs]

    def only(self, targets: Sequence[str]) -> "ColumnMapping":
        return ColumnMapping(
            tuple(pair for name in targets for pair in self.pairs if pair.target.name == name)
        )

    def list_unloaded(self, columns: Sequence[Column]) -> list[str]:
        """The names of those of the target's stored columns that get no value."""
        loaded = {column.name for column in self.targets}
        return [column.name for column in columns if not (column.is_generated or column.name in loaded)]

    def refusing_null(self, targets: Collection[str]) -> "ColumnMapping":
        """The mapping for a table that would put a default in place of a NULL in these columns."""
        return ColumnMapping(
            tuple(
                replace(pair, converters=[*pair.converters, _refuse_null])
                if pair.target.name in targets
                else pair
                for pair in self.pairs
            )
        )

    def adapt(self, batch: Batch) -> Batch:
        pairs = zip(self.pairs, batch.columns, strict=True)
        return Batch([pair.adapt(values) for pair, values in pairs], batch.rows)

    def find_lossy_values(self, rows: Rows) -> list[str]:
        """Read the columns that are in doubt. Returns a message for each with a value that does not fit."""
        at_risk = [p for p in self.pairs if p.converters or (p.target.not_null and not p.source.not_null)]
        if not at_risk:
            return []
        found: dict[str, str] = {}
        with closing(rows.read([pair.source for pair in at_risk])) as batches:
            for batch in batches:
                for pair, values in zip(at_risk, batch.columns, strict=True):
                    if pair.source.name not in found and (problem := _find_lossy_value(pair, values)):
                        found[pair.source.name] = problem
        return list(found.values())


def check_readable(column: Column) -> None:
    if column.type.kind is Kind.UNREADABLE:
        raise DatatransError(
            f'Column "{column.name}" is {column.type.sql}, which datatrans cannot read. '
            "Copy a view that converts it or leaves it out."
        )


def _refuse_null(values: Values) -> Values:
    if None in values:
        raise LossyValueError(
            "NULL", "would become the column's default. Fix the rows, or remove its ON NULL"
        )
    return values


def _find_lossy_value(pair: ColumnPair, values: Values) -> str | None:
    try:
        if None in pair.adapt(values) and pair.target.not_null:
            return f'Column "{pair.source.name}" brings NULL, which the target\'s column does not allow.'
    except DatatransError as error:
        return str(error)
    return None


def without_zone(column: Column) -> Column:
    is_zoned = column.type.kind is Kind.ZONED
    return replace(column, type=replace(column.type, kind=Kind.INSTANT)) if is_zoned else column


def _as_standard_json(column: Column) -> Column:
    return replace(column, type=replace(column.type, is_extended=False))
