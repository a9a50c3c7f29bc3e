"""Pairs a source's columns with a target's, and takes batches from the one to the other."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

from datatrans.errors import DatatransError
from datatrans.job import Conversion
from datatrans_workers import rules
from datatrans_workers.portable.fit import find_steps
from datatrans_workers.portable.steps import MisfitError, Step
from datatrans_workers.portable.table import Batch, Column, Kind, Rows, Values


@dataclass(frozen=True)
class Pair:
    source: Column
    target: Column
    steps: Sequence[Step]

    @classmethod
    def of(cls, source: Column, target: Column, convert: Collection[Conversion]) -> Self:
        if not source.type.kind is target.type.kind is Kind.ZONED:
            source, target = _without_zone(source), _without_zone(target)
        check_readable(source)
        steps = find_steps(source.type, target.type, convert)
        if steps is None:
            raise DatatransError(
                f'Column "{source.name}" is {source.type.sql}, which the target\'s {target.type.sql} '
                "cannot take. Change the target's column, or use table_action=REPLACE."
            )
        return cls(source, target, steps)

    def adapt(self, values: Values) -> Values:
        try:
            for step in self.steps:
                values = step(values)
        except MisfitError as error:
            where = f'Column "{self.source.name}" does not fit the target\'s {self.target.type.sql}'
            raise DatatransError(f"{where}: {error}") from None
        return values

    def adapt_what_fits(self, values: Values) -> Values:
        """A value that does not fit becomes one that no target holds."""
        try:
            return self.adapt(values)
        except DatatransError:
            return [self._adapt_one(value) for value in values]

    def _adapt_one(self, value: Any) -> Any:
        try:
            return self.adapt([value])[0]
        except DatatransError:
            return f"{value!r} (does not fit)"


@dataclass(frozen=True)
class Pairing:
    pairs: tuple[Pair, ...]

    @classmethod
    def by_name(
        cls, source: Sequence[Column], target: Sequence[Column], translate: Callable[[str], str],
        convert: Collection[Conversion],
    ) -> Self:  # fmt: skip
        places = rules.match_columns([c.name for c in source], [c.name for c in target], translate)
        return cls(
            tuple(Pair.of(column, target[at], convert) for column, at in zip(source, places, strict=True))
        )

    @property
    def loaded(self) -> "Pairing":
        """Without the columns that the target computes."""
        for pair in self.pairs:
            if pair.target.is_generated and not pair.source.is_generated:
                raise DatatransError(
                    f'The target computes column "{pair.target.name}", so the source\'s values would be lost. '
                    "Make it an ordinary column, or copy a view that leaves it out."
                )
        return Pairing(tuple(pair for pair in self.pairs if not pair.target.is_generated))

    @property
    def sources(self) -> list[Column]:
        return [pair.source for pair in self.pairs]

    @property
    def targets(self) -> list[Column]:
        return [pair.target for pair in self.pairs]

    def adapt(self, batch: Batch) -> Batch:
        pairs = zip(self.pairs, batch.columns, strict=True)
        return Batch([pair.adapt(values) for pair, values in pairs], batch.rows)

    def find_misfits(self, rows: Rows) -> list[str]:
        """Read the columns that are in doubt. Returns a message for each with a value that does not fit."""
        doubtful = [p for p in self.pairs if p.steps or (p.target.not_null and not p.source.not_null)]
        if not doubtful:
            return []
        found: dict[str, str] = {}
        with closing(rows.read([pair.source for pair in doubtful])) as batches:
            for batch in batches:
                for pair, values in zip(doubtful, batch.columns, strict=True):
                    if pair.source.name not in found and (misfit := _find_misfit(pair, values)):
                        found[pair.source.name] = misfit
        return list(found.values())


def check_readable(column: Column) -> None:
    if column.type.kind is Kind.UNREADABLE:
        raise DatatransError(
            f'Column "{column.name}" is {column.type.sql}, which datatrans cannot read. '
            "Copy a view that converts it or leaves it out."
        )


def _find_misfit(pair: Pair, values: Values) -> str | None:
    try:
        if None in pair.adapt(values) and pair.target.not_null:
            return f'Column "{pair.source.name}" brings NULL, which the target\'s column does not allow.'
    except DatatransError as error:
        return str(error)
    return None


def _without_zone(column: Column) -> Column:
    is_zoned = column.type.kind is Kind.ZONED
    return replace(column, type=replace(column.type, kind=Kind.INSTANT)) if is_zoned else column
