"""Migrations of constraints and indexes. What goes is dropped before the load, and what comes is built after the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from datatrans.actions import Method
from datatrans.databases.follow.drift import BROKEN_KEY, REPEATED_KEY, Drift, Stage
from datatrans.databases.follow.foreign_keys import (
    Origin,
    describe_lost_key,
    describe_obstacle,
    is_of_lost_table,
    trace_key,
)
from datatrans.databases.follow.migration import Migration
from datatrans.databases.follow.renames import order_renames
from datatrans.databases.follow.sql_text import is_similar, rename_columns
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import Column, Relation
from datatrans.databases.postgres.client.quoting import qualify
from datatrans.databases.postgres.ddl.links import add_key, build_key_link, describe_link
from datatrans.databases.postgres.follow.columns import NULL_VIOLATION
from datatrans.databases.postgres.follow.context import FollowContext
from datatrans.databases.postgres.load.constraints.foreign_keys import find_peer, is_meant_valid
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.model.definition import Part, PartKind
from datatrans.model.link import Link
from datatrans.model.names import TableName, quote

CHECK_VIOLATION = "23514"
_VIOLATIONS = (CHECK_VIOLATION, "23505", "23P01", "23503")
_KEYS_ON_INDEX = (
    "SELECT json_agg(oid::bigint) FROM pg_constraint WHERE contype = 'f' AND conindid = to_regclass($1)"
)


def follow_constraints(context: FollowContext, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
    """The drops come first, since they free names. Among those, foreign keys go before the keys that they need."""
    leaving = sorted(
        (each for each in migrations if each.current), key=lambda each: not each.part.is_foreign_key
    )
    for each in leaving:
        if each.current and _has_index(each.current):
            context.builder.relations[TableName(context.target.name.schema, each.current.name)] = None
    dropped = {each.current.name for each in leaving if each.current and not each.is_rename}
    for each in leaving:
        if not each.is_rename:
            yield from _drop(context, each, dropped)
    yield from _rename(context, [each for each in leaving if each.is_rename])
    coming = (each for each in migrations if each.new and not each.is_rename)
    for each in sorted(coming, key=lambda each: each.part.is_foreign_key):
        yield _add(context, each)


def _has_index(part: Part) -> bool:
    return not part.text.startswith(("CHECK", "FOREIGN KEY"))


def _list_errors(part: Part) -> list[tuple[str, str]]:
    errors = [(code, f'"{part.name}"') for code in _VIOLATIONS]
    if part.is_foreign_key:
        errors.append((BROKEN_KEY, part.name))
    if part.is_primary_key:
        errors.append((REPEATED_KEY, ""))
    return errors


def _may_alter(context: FollowContext, migration: Migration) -> bool:
    """A key that the source has changed cannot come back while its parent is another job's."""
    parents = (
        key.other for key in context.source.constraints if key.name == migration.part.name and key.kind == "f"
    )
    return not (migration.new and migration.current) or all(
        context.request.scope.find_by_source(*p) for p in parents
    )


def _drop(context: FollowContext, migration: Migration, dropped: set[str]) -> Iterator[Drift[Column]]:
    part = migration.current
    assert part is not None
    drift = Drift[Column].of(
        migration, stage=Stage.DROP, errors=_list_errors(part), may_follow=_may_alter(context, migration)
    )
    index, name = qualify(TableName(context.target.name.schema, part.name)), quote(part.name)
    if part.text.startswith("CHECK"):
        drift.condition = f"NOT {part.text.removeprefix('CHECK').removesuffix(' NO INHERIT')}"
    if context.is_partition and not _has_index(part):
        tables = (context.root, context.target.sql)
        drift.statements = [f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {name}" for table in tables]
    elif not context.is_partition:
        drift.statements = [
            f"DROP INDEX {index}"
            if part.kind is PartKind.INDEX
            else f"{context.alter} DROP CONSTRAINT {name}"
        ]
    if _has_index(part) and drift.statements and any(key.is_incoming for key in context.keys):
        oids = context.session.fetch_prepared(_KEYS_ON_INDEX, index) or ()
        for key in context.keys:
            if key.oid in oids and not (key.is_outgoing and key.name in dropped):
                yield set_keys_aside(context, migration, [key], is_still_unique(context, key))
    yield drift


def is_still_unique(context: FollowContext, key: ForeignKey) -> bool:
    columns = {context.renames.get(name, name) for name in key.parent_columns}
    source = context.table.describe_other(context.request.source)
    unique = (
        *(own.columns for own in source.keys),
        *(index.columns for index in source.indexes if index.is_unique),
    )
    return any(set(map(context.request.scope.naming.translate, names)) == columns for names in unique)


def set_keys_aside(
    context: FollowContext, migration: Migration, keys: Sequence[ForeignKey], can_return: bool
) -> Drift[Column]:
    """Drops the foreign keys that are in a migration's way, and has them added again unless the source has lost them too."""
    request, drift = context.request, Drift[Column].of(migration, stage=Stage.DROP)
    for key in (key for key in keys if not is_of_lost_table(request, key.child.names, key.name)):
        origin = trace_key(request, context.table, key.child.names, key.name, key.columns)
        # After a change of type, a key only fits again if the source has changed its other end too.
        is_safe = origin is not Origin.OWNER or (can_return and migration.part.kind is not PartKind.COLUMN)
        if not (key.is_droppable and is_safe):
            drift.obstacle = describe_obstacle(request, key.child.name, key.name)
        # One of the table's own that the source has dropped is a migration of its own.
        if not (origin is Origin.DROPPED and key.is_outgoing):
            drift.statements.append(key.drop)
        if origin is Origin.DROPPED or not can_return:
            continue
        drift.links += (links := _link(request, key))
        drift.after += [] if links else add_key(key.child.name, key.name, key.definition, key.comment)
    return drift


def _rename(context: FollowContext, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
    parts = {each.current.name: each.part for each in migrations if each.current and not context.is_partition}
    builder, steps = context.builder.start(context.source), dict[str, str]()
    names = {
        old: builder.choose_name(context.source, new.name).name if _has_index(new) else new.name
        for old, new in parts.items()
    }
    for old, new in order_renames({old: new for old, new in names.items() if old != new}):
        parts[new] = part = parts.pop(old)
        index = qualify(TableName(context.target.name.schema, old))
        head = (
            f"ALTER INDEX {index} RENAME"
            if part.kind is PartKind.INDEX
            else f"{context.alter} RENAME CONSTRAINT {quote(old)}"
        )
        steps[old] = f"{head} TO {quote(new)}"
    for each in migrations:
        # Where one takes the name that another gives up, they are one step.
        is_chained = bool(names.keys() & names.values())
        statements = [
            sql for old, sql in steps.items() if is_chained or (each.current and old == each.current.name)
        ]
        drift, request = Drift[Column].of(each, statements, stage=Stage.DROP), context.request
        for key in context.keys:
            is_renamed = each.current and key.is_outgoing and key.name == each.current.name
            if is_renamed and not key.is_valid and is_meant_valid(request, key):
                # The link that was to validate it knows only its old name.
                drift.links += _link(request, replace(key, name=each.part.name, is_valid=True), is_added=True)
        yield drift


def _link(request: LoadRequest, key: ForeignKey, is_added: bool = False) -> list[tuple[Link, str]]:
    """None for a key whose other table is not in the run."""
    if not (peer := find_peer(request, key)):
        return []
    child, parent = (request.run_table, peer) if key.is_outgoing else (peer, request.run_table)
    definition = key.definition.removesuffix(" NOT VALID") if is_meant_valid(request, key) else key.definition
    names = key.child.name, key.parent.name, key.name
    link = build_key_link(child.target_key, parent.target_key, *names, definition, key.comment, is_added)
    return [(link, key.validate if is_added else describe_link(link.detail))]


def _add(context: FollowContext, migration: Migration) -> Drift[Column]:
    part, action = migration.part, context.request.action
    made = context.builder.build_part(_spell_as_target(context), part)
    drift = Drift[Column].of(
        migration, made.before, after=made.after, notes=made.notes, may_follow=_may_alter(context, migration)
    )
    drift.links = [(link, describe_link(link.detail)) for link in made.links]
    drift.errors = [(code, f'"{name}"') for name in made.index_names or [part.name] for code in _VIOLATIONS]
    if part.is_primary_key and action.method is Method.APPLY_CHANGES and not action.deletes:
        # MERGE pairs the rows by it.
        drift.statements, drift.after = [*drift.statements, *drift.after], []
        drift.errors += ((NULL_VIOLATION, f'"{column.name}"') for column in context.source.primary_key)
    return drift


def _spell_as_target(context: FollowContext) -> Relation:
    """The target may spell a column's name in another letter case."""
    source, pairs = (
        context.source,
        checks.pair_columns(context.source.columns, list(context.columns.values()))[0],
    )
    names = {own.name: other.name for own, other in pairs if other and other.name != own.name}
    return replace(
        source,
        constraints=tuple(
            replace(key, definition=rename_columns(key.definition, names)) for key in source.constraints
        ),
        indexes=tuple(replace(index, method=rename_columns(index.method, names)) for index in source.indexes),
    )


def release_lost_tables(request: LoadRequest, keys: Sequence[ForeignKey]) -> Iterator[Drift[Column]]:
    """A stale child would keep its parent from deleting rows for ever. One that was only renamed gets its key back with its load."""
    for key in keys:
        if is_of_lost_table(request, key.child.names, key.name):
            cause = describe_lost_key(key.child.name, key.name)
            errors = [(BROKEN_KEY, key.name), ("23503", f'"{key.name}"')]
            yield Drift(cause, [key.drop], stage=Stage.DROP, errors=errors, may_follow=key.is_droppable)


def list_own_checks(context: FollowContext, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
    """`plan` can tell whether rows would break them."""
    known = {each.current.name for each in migrations if each.current} | {
        key.name for key in context.source.constraints if key.kind == "n"
    }
    in_source = [
        check.definition.removesuffix(" NOT VALID")
        for check in context.source.constraints
        if check.kind == "c"
    ]
    for check in context.target.constraints:
        definition = check.definition.removesuffix(" NOT VALID")
        is_own = check.kind == "c" and check.is_enforced and check.name not in known
        if is_own and not any(is_similar(definition, other) for other in in_source):
            test = definition.removeprefix("CHECK").removesuffix(" NO INHERIT")
            yield Drift.of_own_rule(
                f'check "{check.name}"', f"NOT {test}", (CHECK_VIOLATION, f'"{check.name}"')
            )
