"""Which of the target's partitions stand for which of the source's."""

from datatrans.names import TableName
from datatrans_workers.database import Order
from datatrans_workers.postgres.catalog import Tree
from datatrans_workers.postgres.session import qualify


def place_partitions(order: Order, source: Tree) -> dict[TableName, TableName]:
    """The target's name for the table and for each partition."""
    ancestors = {source.root.name: order.watch.placement.ancestors}
    for partition in source.every_partition:
        ancestors[partition.name] = (partition.parents[0], *ancestors[partition.parents[0]])
    return {name: order.scope.naming.place(name, above) for name, above in ancestors.items()}


def leave_out_alike(order: Order, source: Tree, target: Tree) -> Tree:
    """Leave out what the source does: the partitions with the same name, or the same bounds."""
    if not source.left_out:
        return target
    places, theirs = place_partitions(order, source), _list_bounds(source)
    names = {places[partition.name] for partition in source.left_out}
    bounds = {theirs[partition.name] for partition in source.left_out}
    return target.without(
        name for name, bound in _list_bounds(target).items() if name in names or bound in bounds
    )


def define_missing(order: Order, source: Tree, target: Tree) -> list[str]:
    """The partitions that the source has gained, if the target is otherwise laid out just like it."""
    if not (
        target.root.partition_key
        and target.root.is_owned
        and source.root.partition_key == target.root.partition_key
    ):
        return []
    places, theirs = place_partitions(order, source), _list_bounds(source)
    ours = {bound: name for name, bound in _list_bounds(target).items()}
    # A default partition takes the new rows, and may already hold some.
    if not ours.keys() <= set(theirs.values()) or any("DEFAULT" in bound for bound in ours):
        return []
    statements = []
    for partition in source.members[1:]:
        if (bound := theirs[partition.name]) not in ours:
            ours[bound] = places[partition.name]
            statement = f"CREATE TABLE {qualify(ours[bound])} PARTITION OF {qualify(ours[bound[:-1]])} {partition.bound}"
            statements.append(
                statement + (f" PARTITION BY {partition.partition_key}" if partition.partition_key else "")
            )
    return statements


def _list_bounds(tree: Tree) -> dict[TableName, tuple[str | None, ...]]:
    """For each table, the bounds on the way down to it."""
    bounds: dict[TableName, tuple[str | None, ...]] = {tree.root.name: ()}
    for partition in tree.every_partition:
        bounds[partition.name] = (*bounds[partition.parents[0]], partition.bound)
    return bounds
