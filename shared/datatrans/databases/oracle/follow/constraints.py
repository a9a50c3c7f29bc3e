"""Migrations of constraints and indexes."""

from collections.abc import Iterator, Sequence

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
from datatrans.databases.oracle.catalog.constraints import list_foreign_keys
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.ddl.foreign_keys import build_link, define_key
from datatrans.databases.oracle.ddl.tables import Builder
from datatrans.databases.oracle.session import qualify, quote_name
from datatrans.databases.portable.table import Column, ForeignKey
from datatrans.errors import describe_omission
from datatrans.model.definition import Part, PartKind
from datatrans.model.names import TableName

_CHECK_VIOLATION = "ORA-02290"
_VIOLATIONS = (_CHECK_VIOLATION, "ORA-00001", "ORA-02291")


def release_lost_tables(load: Load, old: OracleDefinition) -> Iterator[Drift[Column]]:
    """A stale child would keep its parent from deleting rows for ever."""
    for key in list_foreign_keys(load.session, old.name) if load.request.scope.lost else ():
        if is_of_lost_table(load.request, [key.child], key.name):
            errors = [(BROKEN_KEY, key.name), ("ORA-02292", key.name)]
            yield Drift(
                describe_lost_key(key.child, key.name), [_define_drop(key)], stage=Stage.DROP, errors=errors
            )


def _define_drop(key: ForeignKey) -> str:
    return f"ALTER TABLE {qualify(key.child)} DROP CONSTRAINT {quote_name(key.name)}"


class ConstraintFollower:
    def __init__(self, load: Load, old: OracleDefinition, migrations: Sequence[Migration]) -> None:
        self._load, self._old, self._migrations = (
            load,
            old,
            sorted(migrations, key=lambda each: not each.part.is_foreign_key),
        )
        self._alter = f"ALTER TABLE {qualify(old.name)}"
        self._leaving = {self._get_name(each.current) for each in migrations if each.current}

    def list_drifts(self) -> Iterator[Drift[Column]]:
        yield from release_lost_tables(self._load, self._old)
        for each in self._migrations:
            if each.current and not each.is_rename:
                yield self._drop(each, each.current)
        yield from self._rename([each for each in self._migrations if each.is_rename])
        yield from (self._add(each) for each in reversed(self._migrations) if each.new and not each.is_rename)
        if isinstance(source := self._load.source, OracleDefinition):
            for check in self._old.list_checks_beyond(source):
                if check.name and check.state.is_enabled and check.name not in self._leaving:
                    yield Drift.of_own_rule(
                        f'check "{check.name}"', f"NOT ({check.condition})", (_CHECK_VIOLATION, check.name)
                    )

    def _get_name(self, part: Part) -> str:
        return self._old.system_names.get(part.name, part.name)

    def _drop(self, migration: Migration, part: Part) -> Drift[Column]:
        request, name = self._load.request, self._get_name(part)
        errors = [(code, name) for code in (BROKEN_KEY, *_VIOLATIONS)] + (
            [(REPEATED_KEY, "")] if part.is_primary_key else []
        )
        drift = Drift[Column].of(migration, stage=Stage.DROP, errors=errors)
        key = next((own.key for own in self._old.all_keys if own.key.name == part.name), None)
        if part.kind is PartKind.INDEX:
            drift.statements = [f"DROP INDEX {qualify(TableName(self._old.name.schema, name))}"]
            return drift
        for child in list_foreign_keys(self._load.session, self._old.name, disabled_too=True) if key else ():
            is_tied = key and child.parent == self._old.name and set(child.parent_columns) == set(key.columns)
            if (
                not is_tied
                or child.name in self._leaving
                or is_of_lost_table(request, [child.child], child.name)
            ):
                continue
            if (
                trace_key(request, self._load.table, [child.child], child.name, child.columns)
                is not Origin.DROPPED
            ):
                drift.obstacle = describe_obstacle(request, child.child, child.name)
            drift.statements.append(_define_drop(child))
        drift.statements.append(
            f"{self._alter} DROP CONSTRAINT {quote_name(name)}{' DROP INDEX' if key else ''}"
        )
        if part.text.startswith("CHECK"):
            drift.condition = f"NOT {part.text.removeprefix('CHECK')}"
        # A key that the source has changed cannot come back while its parent is another job's.
        drift.may_follow = not (part.is_foreign_key and migration.new) or any(self._build(migration))
        return drift

    def _rename(self, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
        """One that Oracle has named keeps that name."""
        named = {
            each.current.name: each.part
            for each in migrations
            if each.current and each.current.name not in self._old.system_names
        }
        builder, statements = Builder(self._load, self._old.name, None, self._leaving), []
        for old, new in order_renames({old: builder.choose_name(part.name) for old, part in named.items()}):
            named[new] = part = named.pop(old)
            index = qualify(TableName(self._old.name.schema, old))
            head = (
                f"ALTER INDEX {index} RENAME"
                if part.kind is PartKind.INDEX
                else f"{self._alter} RENAME CONSTRAINT {quote_name(old)}"
            )
            statements.append(f"{head} TO {quote_name(new)}")
        return (Drift.of(each, statements, stage=Stage.DROP) for each in migrations)

    def _build(self, migration: Migration) -> tuple[list[str], list[ForeignKey]]:
        made = Builder(self._load, self._old.name, None, self._leaving).build_part(migration.part)
        return [step.sql for step in made.after], made.links

    def _add(self, migration: Migration) -> Drift[Column]:
        statements, keys = self._build(migration)
        drift = Drift[Column].of(migration, after=statements)
        drift.links = [(build_link(self._load.request, key), define_key(key)) for key in keys]
        if not (statements or keys):
            drift.notes.append(
                describe_omission(
                    f"{migration.part.kind} {migration.part.name}", "its parent is not in this run"
                )
            )
        return drift
