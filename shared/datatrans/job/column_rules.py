"""The columns that a job leaves out or masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from datatrans.errors import DatatransError
from datatrans.job.table_rules import choose, measure_specificity
from datatrans.job.values import ColumnReference, Mask
from datatrans.model.names import TableName


@dataclass(frozen=True)
class HiddenColumns:
    """One table's columns whose real values must not leave the source."""

    excluded: frozenset[str] = frozenset()
    masks: dict[str, str] = field(default_factory=dict)
    """The source's SQL for each masked column."""

    def __bool__(self) -> bool:
        return bool(self.excluded or self.masks)


@dataclass(frozen=True)
class ColumnRules:
    excluded: tuple[ColumnReference, ...] = ()
    masks: tuple[Mask, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.excluded or self.masks)

    def list_references(self) -> list[tuple[str, ColumnReference]]:
        """Each with the name of its parameter."""
        return [
            *(("exclude_columns", column) for column in self.excluded),
            *(("remap_data", mask.column) for mask in self.masks),
        ]

    def excludes(self, tables: Sequence[TableName], column: str) -> bool:
        return any(_matches(reference, tables, column) for reference in self.excluded)

    def apply(self, tables: Sequence[TableName], columns: Iterable[str]) -> HiddenColumns:
        """`tables` are the table, then those that it is a partition of or inherits from. Leaving out wins over masking."""
        excluded, masks, has_others = set(), {}, False
        for column in columns:
            if self.excludes(tables, column):
                excluded.add(column)
                continue
            has_others = True
            matches = (
                (measure_specificity(mask.column.parts), mask.column, mask.expression)
                for mask in self.masks
                if _matches(mask.column, tables, column)
            )
            if expression := choose("remap_data", f"{tables[0]}.{column}", matches):
                masks[column] = expression
        if excluded and not has_others:
            raise DatatransError(
                "exclude_columns leaves none of its columns. Leave the table out with exclude_tables."
            )
        return HiddenColumns(frozenset(excluded), masks)


def _matches(reference: ColumnReference, tables: Sequence[TableName], column: str) -> bool:
    return reference.column.matches(column) and any(map(reference.table.matches, tables))
