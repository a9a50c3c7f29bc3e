"""Builds the DDL for a table that the target lacks, from the source's definition."""

import re
from dataclasses import dataclass, field, replace

from datatrans.databases.postgres.catalog.dependencies import Dependencies, Dependency
from datatrans.databases.postgres.catalog.relation import Column, Constraint, Index, PartitionTree, Relation
from datatrans.databases.postgres.ddl.dependencies import DependencyPlanner
from datatrans.databases.postgres.ddl.links import build_inherit_link, build_key_link
from datatrans.databases.postgres.ddl.older_servers import describe_need, describe_too_new
from datatrans.databases.postgres.ddl.partitions import map_partitions
from datatrans.databases.postgres.session import Session, literal, qualify
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError
from datatrans.model.link import Link
from datatrans.model.names import TableName, quote
from datatrans.scope.naming import choose_free_name, follow_rename, renames

_MAX_NAME_BYTES = 63
_NULLS_EQUAL = " NULLS NOT DISTINCT"
_NOT_NULL = re.compile(r"""^NOT NULL ("(?:[^"]|"")*"|\w+)""")
_USUAL_NAME = re.compile(r"_not_null\d*$")
_STORAGE = {"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}
# A relation's kind, whether it is a partition, the OID of the table that it belongs to, and its own.
_KIND = """
SELECT json_build_array(relkind, relispartition,
    coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = c.oid),
             (SELECT refobjid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
              AND c.relkind = 'S' AND deptype IN ('a', 'i')), c.oid)::bigint, c.oid::bigint)
FROM pg_class c WHERE oid = to_regclass($1)
"""


@dataclass
class Definition:
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    """What is quicker to build once the rows are in."""
    comments: list[str] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    parents: list[TableName] = field(default_factory=list)
    """What the table will inherit from, or be a partition of."""
    index_names: list[str] = field(default_factory=list)
    adopted: list[TableName] = field(default_factory=list)
    """Tables that were copied by themselves before, and now become partitions."""


def check_length(name: str) -> None:
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise DatatransError(
            f"The name {name} is longer than PostgreSQL's {_MAX_NAME_BYTES} bytes. Remap it."
        )


def build_index(table: str, name: str, index: Index, key: Constraint | None) -> list[str]:
    """An index, or the key that it exists for, with its comments."""
    if key:
        statements = [f"ALTER TABLE {table} ADD CONSTRAINT {quote(name)} {key.definition}"]
        if key.comment:
            statements.append(f"COMMENT ON CONSTRAINT {quote(name)} ON {table} IS {literal(key.comment)}")
        return statements
    return [f"CREATE {'UNIQUE ' if index.is_unique else ''}INDEX {quote(name)} ON {table} {index.method}"]


class Builder:
    def __init__(
        self,
        request: LoadRequest,
        session: Session,
        planner: DependencyPlanner,
        dependencies: Dependencies,
        to_be_dropped: set[int],
    ) -> None:
        """`to_be_dropped` holds the OIDs of tables that are dropped first, whose names are as good as free."""
        self._request, self._session, self._planner, self._dependencies = (
            request,
            session,
            planner,
            dependencies,
        )
        self._to_be_dropped = to_be_dropped
        self._target_names: dict[TableName, TableName] = {}
        self._chosen: set[TableName] = set()
        self._result = Definition()
        self._ownerships: list[str] = []
        self._unchecked: set[tuple[TableName, str]] = set()
        self._keys_left_out: set[tuple[TableName, str]] = set()

    def build(self, tree: PartitionTree) -> Definition:
        request, result = self._request, self._result
        parts = tree.every_partition
        below = {tree.root.name: request.run_table.placement.ancestors}
        self._target_names[tree.root.name] = request.target
        created = [tree.root]
        self._prefetch_names(tree)
        for part in parts:
            if part.name in request.run_table.placement.excluded or part.parents[0] not in below:
                continue
            ancestors = (part.parents[0], *below[part.parents[0]])
            self._target_names[part.name] = target_name = request.scope.naming.map_table(part.name, ancestors)
            if self._can_adopt(target_name):
                result.adopted.append(target_name)
            else:
                below[part.name] = ancestors
                created.append(part)
        for table in created:
            self._create(table, is_root=table is tree.root)
        result.before += self._ownerships
        for part in parts:
            if part.name in self._target_names:
                result.before.append(self._attach(part, self._target_names[part.parents[0]]))
        # A partitioned table's index takes over its partitions' equal ones, names and all.
        for table in reversed(created):
            self._finish(table)
        attached = self._join_parents(tree.root)
        for table in created:
            for key in table.constraints:
                comes_with_parent = key.is_inherited and (attached or table is not tree.root)
                if key.kind == "f" and (
                    not comes_with_parent or (table.parents[0], key.name) in self._keys_left_out
                ):
                    self._add_foreign_key(table, key)
        result.after += result.comments
        return result

    def build_column(self, table: Relation, column: Column) -> Definition:
        """For a column that the target's table lacks. `before` ends with the column's own definition."""
        self._target_names[table.name], self._result, self._ownerships = (
            self._request.target,
            Definition(),
            [],
        )
        check_length(column.name)
        column = self._adapt(table, column, is_root=True)
        self._result.columns.append(replace(column, type=self._planner.rewrite(column.type)))
        self._result.before.append(self._define(table, column))
        self._comment(f"COLUMN {qualify(self._request.target)}.{quote(column.name)}", column.comment)
        self._result.after += (*self._ownerships, *self._result.comments)
        return self._result

    def _prefetch_names(self, tree: PartitionTree) -> None:
        """Ask in one round trip whether the names that will be wanted are free."""
        wanted = []
        for table, name in zip(
            (tree.root, *tree.every_partition), map_partitions(self._request, tree).values(), strict=True
        ):
            old = self._request.scope.naming.translate(table.name.name)
            wanted += [] if table is tree.root else [name]
            wanted += (
                TableName(name.schema, follow_rename(index.name, old, name.name)) for index in table.indexes
            )
        self._session.prefetch(*((_KIND, qualify(name)) for name in wanted))

    def _look_up(self, name: TableName) -> tuple[str, bool] | None:
        """The kind of the relation that has this name, and whether it is a partition."""
        found = self._session.fetch_prepared(_KIND, qualify(name))
        return None if found is None or found[2] in self._to_be_dropped else (found[0], found[1])

    def _can_adopt(self, target_name: TableName) -> bool:
        found = self._look_up(target_name)
        if found and (found[1] or not self._request.scope.find_by_target(target_name)):
            raise DatatransError(f"The name of its partition {target_name} is taken on the target.")
        return found is not None

    def _choose_name(self, table: Relation, name: str) -> TableName:
        """An index or sequence gets the source's name if that is free, else one like it."""
        schema, table_name = self._target_names[table.name]
        wanted = follow_rename(name, self._request.scope.naming.translate(table.name.name), table_name)

        def is_taken(candidate: str) -> object:
            return TableName(schema, candidate) in self._chosen or self._look_up(TableName(schema, candidate))

        chosen = TableName(schema, choose_free_name(wanted, table_name, _MAX_NAME_BYTES, is_taken))
        self._chosen.add(chosen)
        return chosen

    def _has_all(self, dependencies: list[Dependency], what: str, table: Relation, sql: str) -> bool:
        missing = self._planner.find_missing(dependencies, sql)
        if missing:
            self._note(table, f"{what} ({missing})")
        return missing is None

    def _note(self, table: Relation, what: str) -> None:
        self._result.notes.append(what if table.name == self._request.source else f"on {table.name}, {what}")

    def _create(self, table: Relation, is_root: bool) -> None:
        target_name, rewrite = self._target_names[table.name], self._planner.rewrite
        for name in (*target_name, *(column.name for column in table.columns)):
            check_length(name)
        self._planner.require_schema(target_name.schema)
        own = self._dependencies.of("default", table.oid) + self._dependencies.of("column", table.oid)
        if table.partition_key and (missing := self._planner.find_missing(own, table.partition_key)):
            raise DatatransError(f"The table cannot be partitioned: {missing}.")
        columns = [self._adapt(table, column, is_root) for column in table.columns]
        if is_root:
            self._result.columns = columns
        parts = [self._define(table, column) for column in columns]
        parts += filter(
            None, (self._define_check(table, check) for check in table.constraints if check.kind in "cn")
        )
        options = [
            option for option in table.options or () if self._has_all([], f"option {option}", table, option)
        ]
        # It has never meant anything for a partitioned table.
        is_unlogged = table.unlogged and (table.kind != "p" or self._session.version < 18)
        self._result.before.append(
            f"CREATE {'UNLOGGED ' if is_unlogged else ''}TABLE {qualify(target_name)} (\n    " + ",\n    ".join(parts) + "\n)"
            + (f" PARTITION BY {rewrite(table.partition_key)}" if table.partition_key else "")
            + (f" WITH ({_options(options)})" if options else "")
        )  # fmt: skip
        for column in columns:
            alter = f"ALTER TABLE ONLY {qualify(target_name)} ALTER {quote(column.name)} SET"
            if column.storage:
                self._result.before.append(f"{alter} STORAGE {_STORAGE[column.storage]}")
            if column.compression:
                self._result.before.append(
                    f"{alter} COMPRESSION {'lz4' if column.compression == 'l' else 'pglz'}"
                )
            if column.options:
                self._result.after.append(f"{alter} ({_options(column.options)})")
            if column.statistics is not None:
                self._result.after.append(f"{alter} STATISTICS {column.statistics}")
            self._comment(f"COLUMN {qualify(target_name)}.{quote(column.name)}", column.comment)
        self._comment(f"TABLE {qualify(target_name)}", table.comment)

    def _define_check(self, table: Relation, check: Constraint) -> str | None:
        """Its clause in CREATE TABLE, unless it has to wait for the rows, or comes with the parent's."""
        name, definition = qualify(self._target_names[table.name]), check.definition
        if check.kind == "n" and self._session.version < 18:
            if check.is_valid and not definition.endswith(" NO INHERIT"):
                if check.comment or not _USUAL_NAME.search(check.name):
                    self._note(
                        table,
                        f"constraint {check.name} ({describe_need(18, 'a name for NOT NULL', self._session.version)})",
                    )
                return None
            definition = _NOT_NULL.sub(r"CHECK (\1 IS NOT NULL)", definition)
        if not self._has_all(
            self._dependencies.of("constraint", check.oid), f"check {check.name}", table, definition
        ):
            return None
        self._comment(f"CONSTRAINT {quote(check.name)} ON {name}", check.comment)
        clause = f"CONSTRAINT {quote(check.name)} {self._planner.rewrite(definition)}"
        if check.is_valid or not check.is_enforced:
            return clause
        self._unchecked.add((table.name, check.name))
        if not (table.bound and (table.parents[0], check.name) in self._unchecked):
            self._result.after.append(f"ALTER TABLE {name} ADD {clause}")
        return None

    def _adapt(self, table: Relation, column: Column, is_root: bool) -> Column:
        """Arrange for what the column needs, and drop what the target cannot have."""
        planner, name = self._planner, quote(column.name)
        if missing := planner.find_missing(
            self._dependencies.of("column", table.oid, column.number), column.type
        ):
            raise DatatransError(
                f"Column {name} cannot be created: {missing}. Create that first, or the table with another type."
            )
        for sequence in self._dependencies.of("serial", table.oid, column.number):
            self._create_serial(table, name, sequence)
        what = f"the {'expression' if column.generated else 'default'} of column {name}"
        if not self._has_all(
            self._dependencies.of("default", table.oid, column.number), what, table, column.default or ""
        ):
            column = replace(column, default=None, generated="")
        if column.generated == "v" and self._session.version < 18:
            self._note(
                table, f"column {name} being virtual ({describe_need(18, 'VIRTUAL', self._session.version)})"
            )
            column = replace(column, generated="s")
        return column if is_root else replace(column, identity="")

    def _create_serial(self, table: Relation, column: str, sequence: Dependency) -> None:
        assert sequence.name is not None
        target_name = self._target_names[table.name]
        name = TableName(target_name.schema, sequence.name.name)
        # Another table of the run may draw from the same sequence, and have created it.
        found = self._session.fetch_prepared(_KIND, qualify(name))
        is_shared = found and found[0] == "S" and found[2] == found[3]
        if target_name.name != table.name.name or not is_shared:
            name = self._choose_name(table, sequence.name.name)
            self._result.before += self._planner.define_sequence(sequence, name)
            self._ownerships.append(
                f"ALTER SEQUENCE {qualify(name)} OWNED BY {qualify(target_name)}.{column}"
            )
        self._planner.rename(sequence, name)

    def _define(self, table: Relation, column: Column) -> str:
        words = [column.type]
        if column.collation:
            words.append(f"COLLATE {column.collation}")
        if column.generated:
            words.append(
                f"GENERATED ALWAYS AS ({column.default}) {'STORED' if column.generated == 's' else 'VIRTUAL'}"
            )
        elif column.default is not None:
            words.append(f"DEFAULT {column.default}")
        is_named = any(
            check.kind == "n" and check.columns == (column.number,)
            and (self._session.version >= 18 or check.definition.endswith(" NO INHERIT"))
            for check in table.constraints
        )  # fmt: skip
        if column.not_null and not is_named:
            words.append("NOT NULL")
        sql = f"{quote(column.name)} {self._planner.rewrite(' '.join(words))}"
        for sequence in (
            self._dependencies.of("identity", table.oid, column.number) if column.identity else ()
        ):
            assert sequence.name is not None and sequence.definition is not None
            name = self._choose_name(table, sequence.name.name)
            self._result.comments += self._planner.define_comments(sequence, name)
            options = sequence.definition[sequence.definition.index("INCREMENT") :]
            when = "ALWAYS" if column.identity == "a" else "BY DEFAULT"
            sql += f" GENERATED {when} AS IDENTITY (SEQUENCE NAME {qualify(name)} {options})"
        return sql

    def _attach(self, part: Relation, parent: TableName) -> str:
        return f"ALTER TABLE {qualify(parent)} ATTACH PARTITION {qualify(self._target_names[part.name])} {part.bound}"

    def _finish(self, table: Relation) -> None:
        target_name, after, rewrite = (
            qualify(self._target_names[table.name]),
            self._result.after,
            self._planner.rewrite,
        )
        for index in table.indexes:
            index, key = self._adapt_index(table, index)
            uses = self._dependencies.of("index", index.oid)
            if not index.is_valid:
                self._note(table, f"index {index.name} (it is not valid)")
            elif key and key.kind == "x" and table.kind == "p" and self._session.version < 17:
                self._note(
                    table,
                    f"constraint {key.name} ({describe_need(17, 'EXCLUDE on a partitioned table', self._session.version)})",
                )
            elif self._has_all(uses, f"index {index.name}", table, key.definition if key else index.method):
                name = self._choose_name(table, index.name)
                self._result.index_names.append(name.name)
                key = key and replace(key, definition=rewrite(key.definition))
                # From 17 on, an index is built without the search path that a user's function may need.
                is_early = (
                    self._session.version >= 17
                    and not (table.partition_key or table.bound)
                    and any(
                        use.catalog == "pg_proc" and not (use.extension or use.sql.startswith("pg_catalog."))
                        for use in uses
                    )
                )
                (self._result.before if is_early else after).extend(
                    build_index(target_name, name.name, replace(index, method=rewrite(index.method)), key)
                )
                after += (
                    f"ALTER INDEX {qualify(name)} ALTER COLUMN {place} SET STATISTICS {goal}"
                    for place, goal in (index.statistics or {}).items()
                )
                if index.is_clustered:
                    after.append(f"ALTER TABLE {target_name} CLUSTER ON {quote(name.name)}")
                if index.is_replica_identity:
                    after.append(f"ALTER TABLE {target_name} REPLICA IDENTITY USING INDEX {quote(name.name)}")
                self._comment(f"INDEX {qualify(name)}", index.comment)
        if table.kind in "rp" and table.replica_identity in "fn":
            after.append(
                f"ALTER TABLE {target_name} REPLICA IDENTITY {'FULL' if table.replica_identity == 'f' else 'NOTHING'}"
            )
        for what in table.list_dependents() + list(table.traits):
            self._note(table, what)
        for column in table.columns:
            if column.type.rpartition(".")[2] in ("oid", "lo"):
                self._note(table, f"any large objects that column {quote(column.name)} points to")

    def _adapt_index(self, table: Relation, index: Index) -> tuple[Index, Constraint | None]:
        key = table.find_constraint(index)
        if key and key.kind != "x" and index.options:
            columns, bracket, timing = key.definition.rpartition(")")
            key = replace(key, definition=f"{columns}{bracket} WITH ({_options(index.options)}){timing}")
        if self._session.version >= 15 or _NULLS_EQUAL not in index.method:
            return index, key
        self._note(
            table,
            f"in index {index.name}, that NULLs are equal ({describe_too_new(_NULLS_EQUAL, self._session.version)})",
        )
        return (
            replace(index, method=index.method.replace(_NULLS_EQUAL, "", 1)),
            key and replace(key, definition=key.definition.replace(_NULLS_EQUAL, "", 1)),
        )

    def _join_parents(self, root: Relation) -> bool:
        """Returns whether the table becomes a partition."""
        request = self._request
        if root.bound:
            ancestors = request.run_table.placement.ancestors
            parent = request.scope.naming.map_table(ancestors[0], ancestors[1:])
            is_renamed = any(renames(remap, root.name) for remap in request.job.remap_table)
            if not is_renamed and (self._look_up(parent) or " ")[0] == "p":
                self._result.after.append(self._attach(root, parent))
                self._result.parents.append(parent)
                return True
            if not request.scope.find_by_source(*ancestors):
                self._note(root, f"being a partition of {ancestors[0]} (it is not in this run)")
            return False
        for name in root.parents:
            if peer := request.scope.find_by_source(name):
                self._result.links.append(build_inherit_link(request.run_table, peer))
                self._result.parents.append(peer.placement.target)
                self._note(
                    root, f"losing a column or check when {name} does (what it inherits is also its own)"
                )
            else:
                self._note(root, f"inheritance from {name} (it is not in this run)")
        return False

    def _add_foreign_key(self, table: Relation, key: Constraint) -> None:
        request, target_name = self._request, self._target_names[table.name]
        if not self._has_all([], f"foreign key {key.name}", table, key.definition):
            return
        if table.kind == "p" and not key.is_valid and self._session.version < 18:
            need = describe_need(18, "NOT VALID on a partitioned table", self._session.version)
            self._note(table, f"foreign key {key.name}, which its partitions get instead ({need})")
            self._keys_left_out.add((table.name, key.name))
            return
        peer = request.scope.find_by_source(*key.other)
        if key.other[0] in self._target_names:
            other = self._target_names[key.other[0]]
        elif peer:
            other = request.scope.naming.map_table(key.other[0], key.other[1:])
        else:
            self._note(table, f"foreign key {key.name} ({key.other[0]} is not in this run)")
            return
        definition = key.definition.replace(
            f") REFERENCES {key.other_sql}(", f") REFERENCES {qualify(other)}(", 1
        )
        if peer is None or key.other[0] in self._target_names:
            self._result.after.append(
                f"ALTER TABLE {qualify(target_name)} ADD CONSTRAINT {quote(key.name)} {definition}"
            )
            self._comment(f"CONSTRAINT {quote(key.name)} ON {qualify(target_name)}", key.comment)
        else:
            keys = (request.run_table.target_key, peer.target_key)
            self._result.links.append(
                build_key_link(*keys, target_name, other, key.name, definition, key.comment)
            )

    def _comment(self, what: str, comment: str | None) -> None:
        if comment:
            self._result.comments.append(f"COMMENT ON {what} IS {literal(comment)}")


def _options(options: list[str]) -> str:
    return ", ".join(
        f"{key} = {literal(value)}" for key, _, value in (item.partition("=") for item in options)
    )
