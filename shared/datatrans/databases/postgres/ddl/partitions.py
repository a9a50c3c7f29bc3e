"""Which of the target's partitions stand for which of the source's."""

from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.session import qualify
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import TableName


def map_partitions(request: LoadRequest, source: PartitionTree) -> dict[TableName, TableName]:
    """The target's name for the table and for each partition."""
    ancestors = {source.root.name: request.run_table.placement.ancestors}
    for partition in source.every_partition:
        ancestors[partition.name] = (partition.parents[0], *ancestors[partition.parents[0]])
    return {name: request.scope.naming.map_table(name, above) for name, above in ancestors.items()}


def exclude_same_partitions(
    request: LoadRequest, source: PartitionTree, target: PartitionTree
) -> PartitionTree:
    """Leave out what the source does: the partitions with the same name, or the same bounds."""
    if not source.left_out:
        return target
    target_names, theirs = map_partitions(request, source), _list_bounds(source)
    names = {target_names[partition.name] for partition in source.left_out}
    bounds = {theirs[partition.name] for partition in source.left_out}
    return target.without(
        name for name, bound in _list_bounds(target).items() if name in names or bound in bounds
    )


def define_missing(request: LoadRequest, source: PartitionTree, target: PartitionTree) -> list[str]:
    """The partitions that the source has gained, if the target is otherwise laid out just like it."""
    if not (
        target.root.partition_key
        and target.root.is_owned
        and source.root.partition_key == target.root.partition_key
    ):
        return []
    target_names, theirs = map_partitions(request, source), _list_bounds(source)
    ours = {bound: name for name, bound in _list_bounds(target).items()}
    # A default partition takes the new rows, and may already hold some.
    if not ours.keys() <= set(theirs.values()) or any("DEFAULT" in bound for bound in ours):
        return []
    statements = []
    for partition in source.members[1:]:
        if (bound := theirs[partition.name]) not in ours:
            ours[bound] = target_names[partition.name]
            statement = f"CREATE TABLE {qualify(ours[bound])} PARTITION OF {qualify(ours[bound[:-1]])} {partition.bound}"
            statements.append(
                statement + (f" PARTITION BY {partition.partition_key}" if partition.partition_key else "")
            )
    return statements


def _list_bounds(tree: PartitionTree) -> dict[TableName, tuple[str | None, ...]]:
    """Each table's partition bounds, from the root down."""
    bounds: dict[TableName, tuple[str | None, ...]] = {tree.root.name: ()}
    for partition in tree.every_partition:
        bounds[partition.name] = (*bounds[partition.parents[0]], partition.bound)
    return bounds
