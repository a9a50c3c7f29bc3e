"""The order in which a run's tables load: parents before their children, and otherwise the most work first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from datatrans.model.names import TableName
from datatrans.model.run_table import Reference, RunTable


def order_tables(
    tables: Sequence[RunTable], in_source: Iterable[Reference], in_target: Iterable[Reference]
) -> list[RunTable]:
    """The tables with their `parents` and `rank`. Of references that form a circle, one is passed over."""
    children: dict[str, dict[str, None]] = defaultdict(dict)
    sides: list[tuple[Iterable[Reference], Callable[[RunTable], TableName]]] = [
        (in_source, lambda table: table.placement.source),
        (in_target, lambda table: table.placement.target),
    ]
    for references, name_of in sides:
        keys = {name_of(table): table.key for table in tables}
        for child, parent in references:
            if child in keys and parent in keys:
                children[keys[parent]][keys[child]] = None
    sizes, parents = {table.key: table.size for table in tables}, defaultdict(list)
    # A table's own size, and that of the longest chain of tables that wait for it.
    work: dict[str, int] = {}
    seen = set()
    for first in sizes:
        path = [] if first in seen else [(first, iter(children[first]))]
        seen.add(first)
        while path:
            key, unvisited = path[-1]
            if (following := next((other for other in unvisited if other not in seen), None)) is not None:
                seen.add(following)
                path.append((following, iter(children[following])))
                continue
            waiting = [other for other in children[key] if other in work]
            work[key] = sizes[key] + max((work[other] + 1 for other in waiting), default=0)
            for other in waiting:
                parents[other].append(key)
            path.pop()
    return [replace(table, parents=tuple(parents[table.key]), rank=-work[table.key]) for table in tables]
