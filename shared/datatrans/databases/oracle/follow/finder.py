"""Lists a table's drifts, and shows the table as it is once some of them have been followed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from datatrans.databases.follow.drift import Drift, Stage, change_columns
from datatrans.databases.follow.three_way import ThreeWay
from datatrans.databases.oracle.catalog.definition import ColumnDetail, OracleDefinition
from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.follow.columns import ColumnFollower
from datatrans.databases.oracle.follow.constraints import ConstraintFollower
from datatrans.databases.portable.table import Column
from datatrans.model.definition import PartKind


def find_drifts(load: Load, old: OracleDefinition, three_way: ThreeWay) -> Iterator[Drift[Column]]:
    columns, migrations = ColumnFollower(load, old, three_way.renames), three_way.migrations
    named = [each for each in migrations if each.part.kind in (PartKind.CONSTRAINT, PartKind.INDEX)]
    yield from (columns.follow(each) for each in migrations if each not in named)
    yield from columns.compare(migrations)
    yield from ConstraintFollower(load, old, named).list_drifts()


def apply_drifts(load: Load, old: OracleDefinition, drifts: Sequence[Drift[Column]]) -> OracleDefinition:
    """Of the constraints, only the primary key matters to the rest of a plan."""
    columns, keys = change_columns(old.columns, drifts), old.keys
    renames = {before.name: after.name for before, after in zip(old.columns, columns, strict=False)}
    keys = tuple(replace(key, columns=tuple(renames[name] for name in key.columns)) for key in keys)
    for drift in (each for each in drifts if each.migration and each.migration.part.is_primary_key):
        if drift.stage is Stage.LOAD and drift.after:
            new = next(key for key in load.source.keys if key.is_primary)
            keys += (replace(new, columns=tuple(map(load.request.scope.naming.translate, new.columns))),)
        elif drift.migration and not drift.migration.is_rename:
            keys = tuple(key for key in keys if not key.is_primary)
    details = {column.name: old.details.get(column.name, ColumnDetail()) for column in columns}
    return replace(old, columns=columns, details=details, keys=keys)
