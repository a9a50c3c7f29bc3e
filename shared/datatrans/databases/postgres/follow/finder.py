"""Lists a table's drifts, and shows the table as it is once some of them have been followed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from datatrans.databases.follow.drift import Drift, Stage, change_columns
from datatrans.databases.follow.migration import Migration
from datatrans.databases.postgres.catalog.relation import Column, Constraint, PartitionTree
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID, find_base
from datatrans.databases.postgres.copy.native import NativeReader
from datatrans.databases.postgres.follow import columns, constraints, retyping, types
from datatrans.databases.postgres.follow.context import FollowContext
from datatrans.databases.rules import checks
from datatrans.model.definition import PartKind


def find_drifts(context: FollowContext, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
    """Only a table's owner can alter it."""
    yield from constraints.release_lost_tables(context.request, context.keys)
    for drift in chain(_follow(context, migrations), _compare(context, migrations)):
        if drift.column and drift.migration:
            context.columns[drift.column.name] = drift.column
        drift.may_follow &= drift.stage is Stage.SHARED or context.target.is_owned
        yield drift


def _follow(context: FollowContext, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
    renames = [each for each in migrations if each.part.kind is PartKind.COLUMN and each.is_rename]
    changed = {
        each.part.name for each in migrations if each.part.kind in (PartKind.DEFAULT, PartKind.EXPRESSION)
    }
    yield from columns.rename_columns(context, renames)
    for each in (each for each in migrations if each not in renames):
        if each.part.kind is PartKind.COLUMN and each.current:
            yield from retyping.retype_column(context, each, changed)
        elif each.part.kind is PartKind.COLUMN:
            yield columns.add_column(context, each)
        elif each.part.kind is PartKind.LABEL:
            yield types.rename_label(each)
        elif each.part.kind.is_attribute and not _is_in_own_key(context, each, migrations):
            yield columns.change_attribute(context, each)
    if named := [each for each in migrations if each.part.kind in (PartKind.CONSTRAINT, PartKind.INDEX)]:
        yield from constraints.follow_constraints(context, named)


def _is_in_own_key(context: FollowContext, migration: Migration, migrations: Sequence[Migration]) -> bool:
    """A primary key of the target's owner needs its NOT NULL."""
    if migration.part.kind is not PartKind.NOT_NULL or migration.new:
        return False
    key = {context.renames.get(column.name, column.name) for column in context.target.primary_key}
    is_dropped = any(
        each.current and each.current.is_primary_key and not each.is_rename for each in migrations
    )
    return migration.part.name in key and not is_dropped


def _compare(context: FollowContext, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
    """What the source and the target show without the record: narrower types, and the rules of the target's owner."""
    changed = {
        (each.part.kind, each.part.name)
        for each in migrations
        if not (each.is_rename and each.part.kind is PartKind.COLUMN)
    }
    labels = [name for kind, name in changed if kind is PartKind.LABEL]
    key = {column.number for column in context.target.primary_key}
    for source, target in checks.pair_columns(context.source.columns, list(context.columns.values()))[0]:
        if target and target.is_added and isinstance(reader := context.reader, NativeReader):
            base = find_base(source)
            yield from types.extend_type(
                context.request, reader.quote(source), reader.find_new_base(target, base), base, labels
            )
        if target:
            columns.check_not_owners(context, target)
        if target is None or target.generated or (PartKind.COLUMN, source.name) in changed:
            continue
        if source.type != target.type or source.type_oid != target.type_oid or "." in source.type:
            yield from types.extend_type(
                context.request, context.reader.quote(source), find_base(target), find_base(source), labels
            )
            yield from filter(None, [retyping.find_widening(context, source, target)])
        if context.is_native and source.type_oid >= FIRST_USER_OID and find_base(target).checks:
            yield from types.compare_domains(context, source, target)
        is_laxer = target.not_null and not (source.not_null or target.identity or target.number in key)
        if is_laxer and (PartKind.NOT_NULL, source.name) not in changed:
            condition, error = (
                f"{context.reader.quote(source)} IS NULL",
                (columns.NULL_VIOLATION, f'"{target.name}"'),
            )
            yield Drift.of_own_rule(f'the NOT NULL of column "{target.name}"', condition, error)
    if context.is_native and context.source.kind in "rp":
        yield from constraints.list_own_checks(context, migrations)


def apply_drifts(context: FollowContext, followed: Sequence[Drift[Column]]) -> PartitionTree:
    """The table as the rows will find it. A primary key that is built after the rows is not there yet."""
    tree, root = context.tree, context.target
    if not followed:
        return tree
    leaving = (drift.migration for drift in followed if drift.stage is Stage.DROP and drift.migration)
    named = (each.current for each in leaving if each.current and not each.is_rename)
    gone = {part.name for part in named if part.kind in (PartKind.CONSTRAINT, PartKind.INDEX)}
    changed = change_columns(root.columns, followed)
    keys = [key for key in root.constraints if key.name not in gone]
    early = (drift.migration for drift in followed if drift.stage is Stage.LOAD and drift.statements)
    for part in (each.part for each in early if each and each.part.is_primary_key):
        pairs = checks.pair_columns(context.source.primary_key, changed)[0]
        keys.append(
            Constraint(0, part.name, "p", part.text, columns=tuple(own.number for _, own in pairs if own))
        )
    indexes = tuple(index for index in root.indexes if index.name not in gone)
    return replace(tree, root=replace(root, columns=changed, constraints=tuple(keys), indexes=indexes))
