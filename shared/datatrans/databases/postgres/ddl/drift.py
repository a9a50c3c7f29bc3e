"""The DDL with which a PostgreSQL target follows the source's definition."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from datatrans.databases import checks
from datatrans.databases.drift import ALWAYS, Drift, change_columns, name_parts
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID, BaseType, find_base
from datatrans.databases.postgres.copy.conversion import INTEGERS
from datatrans.databases.postgres.copy.native import NativeReader
from datatrans.databases.postgres.copy.reader import TableReader
from datatrans.databases.postgres.ddl.dependencies import DependencyPlanner, add_domain_check
from datatrans.databases.postgres.ddl.tables import TableBuilder
from datatrans.databases.postgres.ddl.widening import is_wider
from datatrans.databases.postgres.session import Session, literal, qualify
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import quote

# What keeps a column's type from being changed.
_USERS = """
SELECT json_agg(DISTINCT coalesce(
    (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite WHERE classid = tableoid AND oid = objid),
    pg_describe_object(classid, objid, objsubid)))
FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::oid AND refobjsubid = $2::int
  AND (classid NOT IN ('pg_class'::regclass, 'pg_constraint'::regclass, 'pg_attrdef'::regclass, 'pg_statistic_ext'::regclass)
       OR (SELECT adnum FROM pg_attrdef WHERE classid = tableoid AND oid = objid) <> $2::int)
"""
_SERIAL = "SELECT to_json(pg_get_serial_sequence($1, $2))"
_DOMAIN_CHECKS = """
WITH RECURSIVE down(oid) AS (SELECT $1::oid UNION SELECT typbasetype FROM down JOIN pg_type USING (oid))
SELECT json_agg(json_build_array(contypid::regtype, conname, pg_get_constraintdef(k.oid)))
FROM down JOIN pg_constraint k ON contypid = down.oid AND contype = 'c' WHERE down.oid <> 0
"""
_NULL_VIOLATION = "23502"


class DriftFinder:
    def __init__(
        self,
        session: Session,
        request: LoadRequest,
        reader: TableReader,
        old: PartitionTree,
        shared: DependencyPlanner,
    ) -> None:
        self._session, self._request, self._reader, self._shared = session, request, reader, shared
        self._source, self._old = reader.tree.root, old.root
        self._is_native = request.job.source.engine is request.job.target.engine
        # A partition's columns are those of its partitioned table.
        ancestors = request.run_table.placement.ancestors
        is_partition = old.root.bound and ancestors
        self._alter = f"ALTER TABLE {qualify(request.scope.naming.map_table(ancestors[-1]) if is_partition else old.root.name)}"
        is_replaced = request.action.deletes or not request.action.keeps_rows
        self._is_all_new = is_replaced and not (is_partition or old.left_out or old.root.children)

    def find(self) -> Iterator[Drift[Column]]:
        """Only a table's owner can alter it."""
        for drift in self._list():
            drift.may_follow &= drift.is_shared or self._old.is_owned
            yield drift

    def _list(self) -> Iterator[Drift[Column]]:
        pairs, unmatched = checks.pair_columns(self._source.columns, self._old.columns)
        for source, target in pairs:
            if target is None:
                yield self._add(source, unmatched)
            elif not target.generated:
                yield from self._compare(source, target)
        for column in unmatched:
            is_required = column.not_null and not (column.default or column.identity)
            if is_required and (
                (drift := self._relax(column, ALWAYS)).is_certain
                or column.name in self._request.list_loaded_before()
            ):
                yield drift
        if self._is_native and self._source.kind in "rp":
            yield from self._compare_checks()

    def _add(self, source: Column, unmatched: list[Column]) -> Drift[Column]:
        """Rows that stay have no value for it, so it can be NOT NULL at once only if it has a default."""
        waits = source.not_null and not (source.default or source.identity)
        made = self._builder.build_column(
            self._source, replace(source, not_null=source.not_null and not waits)
        )
        *sequences, definition = made.before
        statements = [*sequences, f"{self._alter} ADD COLUMN {definition}", *made.after]
        drift = Drift.of_missing(
            source.name, statements, replace(made.columns[0], number=-source.number, is_added=True)
        )
        drift.notes = made.notes
        if lost := [
            quote(column.name) for column in unmatched if column.name in self._request.list_loaded_before()
        ]:
            drift.cause += (
                f" If that is {' or '.join(lost)} under a new name, rename it on the target instead."
            )
        if waits and self._is_all_new:
            drift.after.append(f"{self._alter} ALTER {quote(source.name)} SET NOT NULL")
        return drift

    def _compare(self, source: Column, target: Column) -> Iterator[Drift[Column]]:
        if source.type != target.type or source.type_oid != target.type_oid or "." in source.type:
            in_target, in_source = find_base(target), find_base(source)
            if in_target.kind == in_source.kind and in_target.is_array == in_source.is_array:
                yield from self._extend_type(source, in_target, in_source)
                is_plain = in_target.sql == target.type and in_target.is_builtin and in_source.is_builtin
                if is_plain and is_wider(
                    in_source.element, in_target.element, same_family=not self._is_native
                ):
                    yield self._widen(target, in_source)
        if self._is_native and min(source.type_oid, target.type_oid) >= FIRST_USER_OID:
            yield from self._compare_domains(source, target)
        is_key = target in self._old.primary_key or target.identity
        if target.not_null and not (source.not_null or is_key):
            yield self._relax(target, f"{self._reader.quote(source)} IS NULL")

    def _compare_domains(self, source: Column, target: Column) -> Iterator[Drift[Column]]:
        """A check that the source lacks may be the target's own, so only one that has changed is followed."""
        assert isinstance(self._reader, NativeReader)
        if not (in_target := self._session.fetch_prepared(_DOMAIN_CHECKS, target.type_oid)):
            return
        in_source = {
            name: sql.removesuffix(" NOT VALID")
            for _, name, sql in self._reader.session.fetch_prepared(_DOMAIN_CHECKS, source.type_oid) or ()
        }
        for domain, name, sql in in_target:
            if (definition := sql.removesuffix(" NOT VALID")) in in_source.values():
                continue
            test = f"(SELECT NOT {definition.removeprefix('CHECK')} FROM (SELECT {self._reader.quote(source)}) v(value))"
            drift = Drift[Column].of_check(
                name, f"ALTER DOMAIN {domain} DROP CONSTRAINT {quote(name)}", test, "23514"
            )
            if name in in_source:
                drift.statements += add_domain_check(domain, name, f"{in_source[name]} NOT VALID", None)
            drift.is_shared, drift.may_follow = True, name in in_source
            yield drift

    def _extend_type(
        self, source: Column, in_target: BaseType, in_source: BaseType
    ) -> Iterator[Drift[Column]]:
        alter, name = f"ALTER TYPE {in_target.element}", self._reader.quote(source)
        if in_target.kind == "c" and (added := in_source.members[len(in_target.members) :]):
            statements = [f"{alter} ADD ATTRIBUTE {attribute}" for attribute in added]
            yield Drift(
                f"The target's type {in_target.element} lacks an attribute.",
                statements,
                prevents_load=True,
                is_shared=True,
            )
        if in_target.kind == "e" and (
            labels := [label for label in in_source.members if label not in in_target.members]
        ):
            statements = []
            for label in labels:
                following = next(
                    (
                        other
                        for other in in_source.members[in_source.members.index(label) :]
                        if other in in_target.members
                    ),
                    None,
                )
                position = "" if following is None else f" BEFORE {literal(following)}"
                statements.append(f"{alter} ADD VALUE IF NOT EXISTS {literal(label)}{position}")
            listed = ", ".join(map(literal, labels))
            condition = (
                f"{name}::text[] && ARRAY[{listed}]" if in_target.is_array else f"{name}::text IN ({listed})"
            )
            cause = f"The target's type {in_target.element} lacks the label {listed[:200]}."
            yield Drift(
                cause,
                statements,
                condition,
                ("22P02", in_target.element.rpartition(".")[2].strip('"')),
                is_shared=True,
            )

    def _widen(self, target: Column, in_source: BaseType) -> Drift[Column]:
        name = quote(target.name)
        collation = f" COLLATE {target.collation}" if target.collation else ""
        statement = f"{self._alter} ALTER {name} TYPE {in_source.sql}{collation}"
        drift = Drift.of_wider(target.name, in_source.sql, statement, replace(target, type=in_source.sql))
        if (
            in_source.sql in INTEGERS
            and target.default
            and (serial := self._session.fetch_prepared(_SERIAL, self._old.sql, target.name))
        ):
            drift.statements.append(f"ALTER SEQUENCE {serial} AS {in_source.sql}")
        if users := self._session.fetch_prepared(_USERS, self._old.oid, target.number):
            drift.cause += f" It cannot be widened while {', '.join(users)} depends on it. Drop that first, and create it again afterwards."
            drift.may_follow = False
        return drift

    def _relax(self, target: Column, condition: str) -> Drift[Column]:
        statement = f"{self._alter} ALTER {quote(target.name)} DROP NOT NULL"
        return Drift.of_not_null(self._request, target.name, statement, condition, _NULL_VIOLATION)

    def _compare_checks(self) -> Iterator[Drift[Column]]:
        in_source = {
            check.name: self._shared.rewrite(check.definition).removesuffix(" NOT VALID")
            for check in self._source.constraints
            if check.kind == "c"
        }
        # Before 18, a check stands in for some of these.
        not_nulls = {constraint.name for constraint in self._source.constraints if constraint.kind == "n"}
        for check in self._old.constraints:
            definition = check.definition.removesuffix(" NOT VALID")
            if (
                check.kind != "c"
                or definition in in_source.values()
                or not check.is_enforced
                or check.name in not_nulls
            ):
                continue
            name, test = quote(check.name), definition.removeprefix("CHECK").removesuffix(" NO INHERIT")
            drift = Drift[Column].of_check(
                check.name, f"{self._alter} DROP CONSTRAINT {name}", f"NOT {test}", "23514"
            )
            if check.name in in_source:
                validity = (
                    ""
                    if self._is_all_new and check.name not in self._source.list_unchecked()
                    else " NOT VALID"
                )
                drift.after.append(f"{self._alter} ADD CONSTRAINT {name} {in_source[check.name]}{validity}")
            yield drift.classify_check(self._request, check.name, is_redefined=check.name in in_source)

    @cached_property
    def _builder(self) -> TableBuilder:
        return TableBuilder(
            self._request, self._session, self._shared, self._reader.find_dependencies(), set()
        )


def apply_drifts(old: PartitionTree, drifts: Sequence[Drift[Column]]) -> PartitionTree:
    return (
        replace(old, root=replace(old.root, columns=change_columns(old.root.columns, drifts)))
        if drifts
        else old
    )


def list_parts(source: PartitionTree) -> list[str]:
    return name_parts(source.root.columns, (constraint.name for constraint in source.root.constraints))
