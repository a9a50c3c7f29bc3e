"""Which of the source's columns is which of the record's. Only identities prove a rename."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from datatrans.model.definition import Definition, Part, PartKind


class Lineage(NamedTuple):
    renames: dict[str, str]
    """The new name for each old one."""
    doubtful: list[str]
    """The old names of columns that are gone, and may be among the new ones."""


def trace_columns(record: Definition, source: Definition, is_hidden: Callable[[str], bool]) -> Lineage:
    """`is_hidden` tells the columns that the job leaves out, which the source may still have."""
    old, new = record.list_parts(PartKind.COLUMN), source.list_parts(PartKind.COLUMN)
    names = {column.name for column in new}
    old = [column for column in old if column.name in names or not is_hidden(column.name)]
    is_same_table = record.identity is not None and record.identity == source.identity
    lineage = (_trace_numbers if source.keeps_numbers else _trace_order)(old, new) if is_same_table else None
    return lineage or Lineage({}, [column.name for column in old if column.name not in names])


def _trace_numbers(old: Sequence[Part], new: Sequence[Part]) -> Lineage | None:
    """A number is never used again. If one is, this is another table, which a restore has given the same identity."""
    names = {column.number: column.name for column in old}
    if any(column.number not in names and column.number < max(names, default=0) for column in new):
        return None
    return Lineage({names[c.number]: c.name for c in new if names.get(c.number, c.name) != c.name}, [])


def _trace_order(old: Sequence[Part], new: Sequence[Part]) -> Lineage | None:
    """Columns are added at the end. So a new name that stands before a column which has stayed is a rename."""
    kept = {column.name for column in old} & {column.name for column in new}
    if [c.name for c in old if c.name in kept] != [c.name for c in new if c.name in kept]:
        return None
    lineage, (*old_gaps, old_end), (*new_gaps, _) = Lineage({}, []), _split(old, kept), _split(new, kept)
    for gone, come in zip(old_gaps, new_gaps, strict=True):
        if [column.text for column in gone] == [column.text for column in come]:
            lineage.renames.update((one.name, other.name) for one, other in zip(gone, come, strict=True))
        elif come:
            lineage.doubtful.extend(column.name for column in gone)
    lineage.doubtful.extend(column.name for column in old_end)
    return lineage


def _split(columns: Sequence[Part], kept: set[str]) -> list[list[Part]]:
    """The other columns before, between and after the kept ones."""
    gaps: list[list[Part]] = [[]]
    for column in columns:
        gaps.append([]) if column.name in kept else gaps[-1].append(column)
    return gaps


def order_renames(renames: Mapping[str, str]) -> list[tuple[str, str]]:
    """Steps in which each new name is free when its turn comes. A cycle goes by way of a temporary name."""
    left, steps = dict(renames), list[tuple[str, str]]()
    while left:
        if old := next((old for old, new in left.items() if new not in left), None):
            steps.append((old, left.pop(old)))
        else:
            steps.append((old := next(iter(left)), temporary := f"datatrans_renaming_{len(steps)}"))
            left[temporary] = left.pop(old)
    return steps
