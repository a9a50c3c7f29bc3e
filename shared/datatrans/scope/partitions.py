"""A table and its partition may each have a status row. These rules keep their rows from arriving twice."""

from collections.abc import Callable

from datatrans.model.names import TableName
from datatrans.model.run_table import RunTable
from datatrans.scope.scope import Scope
from datatrans.strategies import LoadStrategy, Recovery

IsLoaded = Callable[[RunTable], bool]


def list_separate_partitions(
    run_table: RunTable, scope: Scope, strategy: LoadStrategy, is_loaded: IsLoaded
) -> list[TableName]:
    """The table's partitions whose rows come by their own transfers."""
    source = run_table.placement.source
    below = [other for other in scope.list_relatives(run_table) if source in other.placement.ancestors]
    if strategy.recovery is Recovery.RECEIPT:
        return [other.placement.source for other in below]
    return [other.placement.source for other in below if _needs_empty(strategy) and is_loaded(other)]


def find_loaded_ancestor(
    run_table: RunTable, scope: Scope, strategy: LoadStrategy, is_loaded: IsLoaded
) -> RunTable | None:
    """The partitioned table whose transfer has filled this partition already."""
    ancestors = run_table.placement.ancestors
    above = (other for other in scope.list_relatives(run_table) if other.placement.source in ancestors)
    return next((other for other in above if _needs_empty(strategy) and is_loaded(other)), None)


def _needs_empty(strategy: LoadStrategy) -> bool:
    return strategy.loads_only_once and not strategy.skips_existing
