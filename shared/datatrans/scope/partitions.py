"""A table and its partition may each have a status row. These rules keep their rows from arriving twice."""

from collections.abc import Callable

from datatrans.actions import Action, Recovery
from datatrans.model.names import TableName
from datatrans.model.run_table import RunTable
from datatrans.scope.scope import Scope

IsLoaded = Callable[[RunTable], bool]


def list_separate_partitions(
    run_table: RunTable, scope: Scope, action: Action, is_loaded: IsLoaded
) -> list[TableName]:
    """The table's partitions whose rows come by their own transfers."""
    source = run_table.placement.source
    below = [other for other in scope.list_relatives(run_table) if source in other.placement.ancestors]
    if action.recovery is Recovery.RECEIPT:
        return [other.placement.source for other in below]
    return [other.placement.source for other in below if action.needs_empty and is_loaded(other)]


def find_loaded_ancestor(
    run_table: RunTable, scope: Scope, action: Action, is_loaded: IsLoaded
) -> RunTable | None:
    """The partitioned table whose transfer has filled this partition already."""
    ancestors = run_table.placement.ancestors
    above = (other for other in scope.list_relatives(run_table) if other.placement.source in ancestors)
    return next((other for other in above if action.needs_empty and is_loaded(other)), None)
