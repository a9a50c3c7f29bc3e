"""A new table has the source's definition anyway. But its types may be behind, and so may the keys that refer to the old one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from datatrans.databases.follow.drift import Drift
from datatrans.databases.follow.migration import Migration
from datatrans.databases.postgres.catalog.relation import Column
from datatrans.databases.postgres.copy.native import NativeCopier
from datatrans.databases.postgres.copy.reader import RowCopier
from datatrans.databases.postgres.follow import columns, constraints, retyping, types
from datatrans.databases.postgres.follow.context import FollowContext
from datatrans.databases.requests import LoadRequest
from datatrans.model.definition import PartKind
from datatrans.model.names import quote


def compare_types(
    request: LoadRequest, copier: RowCopier, migrations: Sequence[Migration]
) -> Iterator[Drift[Column]]:
    labels = {each.part.name: each for each in migrations if each.part.kind is PartKind.LABEL}
    yield from map(types.rename_label, labels.values())
    for pair in copier.find_pairs(copier.columns) if isinstance(copier, NativeCopier) else ():
        yield from types.extend_type(
            request, quote(pair.source.name), pair.target_base, pair.source_base, labels
        )


def follow_incoming_keys(context: FollowContext, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
    """The load adds each of them back as it stands, so it must fit the new table."""
    yield from constraints.release_lost_tables(context.request, context.keys)
    of_columns = [each for each in migrations if each.part.kind is PartKind.COLUMN and each.current]
    of_keys = [
        each
        for each in migrations
        if each.part.kind in (PartKind.CONSTRAINT, PartKind.INDEX) and each.current
    ]
    for key in (key for key in context.keys if key.is_incoming and not key.is_outgoing):
        names = {context.renames.get(name, name) for name in key.parent_columns}
        retyped = (each for each in of_columns if each.part.name in names and not each.is_rename)
        if context.renames.keys() & key.parent_columns:
            yield from columns.rename_columns(context, [each for each in of_columns if each.is_rename])
        if of_keys and not constraints.is_still_unique(context, key):
            yield replace(
                constraints.set_keys_aside(context, of_keys[0], [key], can_return=False), prevents_load=True
            )
        elif each := next((each for each in retyped if not _keeps_kind(context, each.part.name)), None):
            yield constraints.set_keys_aside(context, each, [key], can_return=True)


def _keeps_kind(context: FollowContext, name: str) -> bool:
    old = context.find_target_column(name)
    return old is None or retyping.are_kindred(old, context.get_source_column(name))
