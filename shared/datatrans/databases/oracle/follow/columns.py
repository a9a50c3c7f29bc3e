"""Migrations of columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from datatrans.databases.follow.drift import ALWAYS, UNFIT, Drift, Stage
from datatrans.databases.follow.migration import Migration, refuse_lost_column
from datatrans.databases.follow.renames import order_renames
from datatrans.databases.oracle.catalog.definition import OracleDefinition, bind
from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.ddl.columns import adapt_column, define_traits
from datatrans.databases.oracle.ddl.tables import define_default, to_own_terms
from datatrans.databases.oracle.session import Session, literal, qualify, quote_name
from datatrans.databases.portable.table import Column, Kind, Type
from datatrans.databases.rules import checks
from datatrans.errors import describe_omission, name_some
from datatrans.model.definition import PartKind
from datatrans.model.names import TableName

_NULL_VIOLATIONS = ("ORA-01400", "ORA-01407")
_UNLIMITED = 10**9
_VIEWS = """
SELECT v.owner, v.view_name, v.text FROM all_views v WHERE (v.owner, v.view_name) IN (
    SELECT owner, name FROM all_dependencies WHERE referenced_owner = :owner AND referenced_name = :name)
"""


def list_views(session: Session, table: TableName, column: str) -> list[TableName]:
    """Oracle notes only the tables that a view reads. It stores `*` as a list of names, so the view's text tells the rest."""
    word = re.compile(rf"(?i)(?<![\w$#]){re.escape(column)}(?![\w$#])")
    return [
        TableName(owner, name)
        for owner, name, text in session.fetch_rows(_VIEWS, **bind(table))
        if word.search(text or "")
    ]


def check_unread(session: Session, table: TableName, lost: Sequence[str]) -> None:
    for column in lost:
        if views := list_views(session, table, column):
            raise refuse_lost_column(
                column, f"view {name_some(views)}", [f"DROP VIEW {qualify(view)}" for view in views]
            )


class ColumnFollower:
    def __init__(self, load: Load, old: OracleDefinition, renames: Mapping[str, str]) -> None:
        self._load, self._old, self._renames = load, old, renames
        self._alter, self._source = f"ALTER TABLE {qualify(old.name)}", to_own_terms(load.source)
        targets = [replace(column, name=renames.get(column.name, column.name)) for column in old.columns]
        self._translate = load.request.scope.naming.translate
        self._pairs = checks.pair_columns(self._source.columns, targets, self._translate)[0]

    def follow(self, migration: Migration) -> Drift[Column]:
        kind, name = migration.part.kind, migration.part.name
        source, target = next(
            (pair for pair in self._pairs if self._translate(pair[0].name) == name), (None, None)
        )
        column = quote_name(target.name if target else name)
        if kind is PartKind.COLUMN and source:
            if migration.is_rename:
                return self._rename(migration)
            return self._retype(migration, source, target) if target else self._add(migration, source)
        if kind is PartKind.COMMENT:
            what = (
                f"COLUMN {qualify(self._old.name)}.{column}" if name else f"TABLE {qualify(self._old.name)}"
            )
            return Drift.of(
                migration, [f"COMMENT ON {what} IS {literal(migration.new.text if migration.new else '')}"]
            )
        if kind is PartKind.NOT_NULL:
            return self._change_not_null(migration, column, source, target)
        if kind is PartKind.DEFAULT:
            value = (
                define_default(self._load, self._source.details[source.name])
                if source and migration.new
                else "DEFAULT NULL"
            )
            return Drift.of(migration, [f"{self._alter} MODIFY ({column} {value}\n)"])
        return Drift.of(
            migration,
            obstacle=self._advise_replace("Oracle cannot make that change to a column that exists."),
        )

    def compare(self, migrations: Sequence[Migration]) -> Iterator[Drift[Column]]:
        """What the source and the target show without the record: narrower types, and a NOT NULL of the target's owner."""
        changed = {(each.part.kind, each.part.name) for each in migrations if not each.is_rename}
        for source, target in self._pairs:
            if target is None or target.is_generated or source.type.kind is Kind.UNREADABLE:
                continue
            wanted = adapt_column(self._load, source)[0]
            if _is_wider(wanted.type, target.type) and (PartKind.COLUMN, wanted.name) not in changed:
                statement = f"{self._alter} MODIFY ({quote_name(target.name)} {wanted.type.sql})"
                yield Drift.of_wider(
                    source.name, source.type.sql, statement, replace(target, type=wanted.type)
                )
            is_laxer = target.not_null and not (
                source.not_null or target.is_identity or target.name in self._old.primary_key
            )
            if is_laxer and (PartKind.NOT_NULL, wanted.name) not in changed:
                condition, error = (
                    f"{self._load.table.quote(source.name)} IS NULL",
                    (_NULL_VIOLATIONS[0], f'"{target.name}"'),
                )
                yield Drift.of_own_rule(f'the NOT NULL of column "{target.name}"', condition, error)

    def _define_rename(self, old: str, new: str) -> str:
        return f"{self._alter} RENAME COLUMN {quote_name(old)} TO {quote_name(new)}"

    def _rename(self, migration: Migration) -> Drift[Column]:
        """Each step commits, so a kill must leave names that the next run can tell apart."""
        assert migration.current is not None
        steps = [self._define_rename(*step) for step in order_renames(self._renames)]
        drift, advice = (
            Drift[Column].of(migration, steps, stage=Stage.RENAME, prevents_load=True),
            f"{'; '.join(steps)};",
        )
        if views := list_views(self._load.session, self._old.name, migration.current.name):
            drift.obstacle = f"That would make view {name_some(views)} invalid. Give it the new name, after you run on the target: {advice}"
        elif len(steps) > len(self._renames):
            drift.obstacle = f"Columns have swapped their names. Run on the target: {advice}"
        return drift

    def _add(self, migration: Migration, source: Column) -> Drift[Column]:
        """An identity would number the rows that are there, and a table can have only one."""
        wanted, notes = adapt_column(self._load, source)
        if (job := self._load.request.job).source.engine is not job.target.engine:
            own = (column for column in self._load.source.columns if column.name == source.name)
            notes += (describe_omission(part) for column in own for part in column.describe_losses())
        if wanted.is_identity:
            notes.append(f'The new column "{wanted.name}" gets only its type from the source.')
        wanted = replace(wanted, not_null=False, is_identity=False, identity=None)
        words = [quote_name(wanted.name), wanted.type.sql]
        if detail := self._source.details.get(source.name):
            words += (
                define_traits(wanted, detail),
                f"{define_default(self._load, detail)}\n" if wanted.has_default else "",
            )
        statements = [f"{self._alter} ADD ({' '.join(filter(None, words))})"]
        if wanted.comment:
            statements.append(
                f"COMMENT ON COLUMN {qualify(self._old.name)}.{words[0]} IS {literal(wanted.comment)}"
            )
        drift = Drift.of_new_column(migration, statements, wanted, self._define_rename)
        drift.notes = notes
        return drift

    def _retype(self, migration: Migration, source: Column, target: Column) -> Drift[Column]:
        """Oracle itself refuses a shorter text that would not hold the rows."""
        type_ = adapt_column(self._load, source)[0].type
        statement, errors = (
            f"{self._alter} MODIFY ({quote_name(target.name)} {type_.sql})",
            [(UNFIT, f'"{source.name}"')],
        )
        drift = Drift[Column].of(migration, [statement], column=replace(target, type=type_), errors=errors)
        is_text = all(each.sql.startswith("VARCHAR2") for each in (type_, target.type))
        if not (is_text or _is_wider(type_, target.type)):
            drift.obstacle = self._advise_replace(
                "Oracle cannot make that change to a column that has values."
            )
        return drift

    def _change_not_null(
        self, migration: Migration, name: str, source: Column | None, target: Column | None
    ) -> Drift[Column]:
        errors = [(code, name) for code in _NULL_VIOLATIONS]
        if migration.new:
            return Drift.of(migration, after=[f"{self._alter} MODIFY ({name} NOT NULL)"])
        if migration.part.name in map(self._translate, self._source.primary_key):
            return Drift.of(migration)
        condition = f"{self._load.table.quote(source.name)} IS NULL" if source else ALWAYS
        relaxes = target.name if target else migration.part.name
        return Drift.of(
            migration,
            [f"{self._alter} MODIFY ({name} NULL)"],
            condition=condition,
            errors=errors,
            relaxes=relaxes,
        )

    def _advise_replace(self, why: str) -> str:
        table = self._load.request.source
        return f"{why} Give table_action={table}:REPLACE once, or schema_changes={table}:fail to leave it pending."


def _is_wider(new: Type, old: Type) -> bool:
    """Only what MODIFY allows on a column that has values."""
    if (
        new.sql.partition("(")[0] != old.sql.partition("(")[0]
        or new.kind is not old.kind
        or new.sql == old.sql
    ):
        return False

    def measure(type_: Type) -> list[int]:
        scale = _UNLIMITED if type_.scale is None else type_.scale
        whole = _UNLIMITED if type_.precision is None else type_.precision - (type_.scale or 0)
        return [whole, scale, type_.length or type_.size or _UNLIMITED, type_.size or _UNLIMITED]

    return measure(new) != measure(old) and all(
        wanted >= had for wanted, had in zip(measure(new), measure(old), strict=True)
    )
