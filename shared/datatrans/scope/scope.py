"""A run's tables, by their names at either end."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from datatrans.errors import name_some
from datatrans.model.definition import LostTable
from datatrans.model.names import TableName
from datatrans.model.run_table import RunTable
from datatrans.scope.naming import Naming


class Scope:
    def __init__(self, tables: Iterable[RunTable], naming: Naming, lost: Sequence[LostTable] = ()) -> None:
        self.naming, self.lost = naming, lost
        self.tables = list(tables)
        self._by_source = {run_table.placement.source: run_table for run_table in self.tables}
        self._by_target = {run_table.placement.target: run_table for run_table in self.tables}
        self._by_root: dict[str, list[RunTable]] = defaultdict(list)
        for run_table in self.tables:
            self._by_root[run_table.target_key].append(run_table)

    def list_relatives(self, run_table: RunTable) -> list[RunTable]:
        """The run's other tables of the same partition tree."""
        return [other for other in self._by_root.get(run_table.target_key, []) if other.key != run_table.key]

    def find_by_source(self, *names: TableName) -> RunTable | None:
        """The first of these names that is in the run. Give a table, then the tables above it."""
        return next((self._by_source[name] for name in names if name in self._by_source), None)

    def find_by_target(self, *names: TableName) -> RunTable | None:
        return next((self._by_target[name] for name in names if name in self._by_target), None)


def find_collisions(tables: Iterable[RunTable]) -> dict[str, str]:
    """A message, by key, for each table that would get the same target name as another."""
    by_target = defaultdict(list)
    for run_table in tables:
        if run_table.placement.problem is None:
            by_target[run_table.placement.target].append(run_table)
    return {
        run_table.key: f"{name_some(other.key for other in colliding)} would all land on {target}. "
        "Keep them apart with remap_table or exclude_tables."
        for target, colliding in by_target.items()
        if len(colliding) > 1
        for run_table in colliding
    }
