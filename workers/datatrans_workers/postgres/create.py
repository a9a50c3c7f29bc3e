"""Builds the DDL for a table that the target lacks, from the source's definition."""

import hashlib
from dataclasses import dataclass, field, replace

from datatrans.errors import DatatransError
from datatrans.names import TableName, quote
from datatrans.store.links import Link
from datatrans_workers.database import Order
from datatrans_workers.naming import follow_rename, renames
from datatrans_workers.postgres.catalog import Column, Constraint, Index, Relation, Tree
from datatrans_workers.postgres.links import build_inherit_link, build_key_link
from datatrans_workers.postgres.needs import Need, Needs
from datatrans_workers.postgres.session import Session, literal, qualify
from datatrans_workers.postgres.supplies import Supplies, describe_lack

_LONGEST_NAME = 63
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
    adopted: list[TableName] = field(default_factory=list)
    """Tables that were copied by themselves before, and now become partitions."""


def check_length(name: str) -> None:
    if len(name.encode()) > _LONGEST_NAME:
        raise DatatransError(f"The name {name} is longer than PostgreSQL's {_LONGEST_NAME} bytes. Remap it.")


def build_index(table: str, name: str, index: Index, key: Constraint | None) -> list[str]:
    """An index, or the key that it exists for, with its comments."""
    if key:
        statements = [f"ALTER TABLE {table} ADD CONSTRAINT {quote(name)} {key.definition}"]
        if key.comment:
            statements.append(f"COMMENT ON CONSTRAINT {quote(name)} ON {table} IS {literal(key.comment)}")
        return statements
    return [f"CREATE {'UNIQUE ' * index.is_unique}INDEX {quote(name)} ON {table} {index.method}"]


class Builder:
    def __init__(
        self, order: Order, session: Session, supplies: Supplies, needs: Needs, doomed: set[int]
    ) -> None:
        """`doomed` holds the OIDs of tables that are dropped first, whose names are as good as free."""
        self._order, self._session, self._supplies, self._needs = order, session, supplies, needs
        self._doomed = doomed
        self._places: dict[TableName, TableName] = {}
        self._chosen: set[TableName] = set()
        self._result = Definition()

    def build(self, tree: Tree) -> Definition:
        order, result = self._order, self._result
        parts = tree.every_partition
        below = {tree.root.name: order.watch.placement.ancestors}
        self._places[tree.root.name] = order.target
        created = [tree.root]
        for part in parts:
            if part.name in order.watch.placement.excluded or part.parents[0] not in below:
                continue
            ancestors = (part.parents[0], *below[part.parents[0]])
            self._places[part.name] = place = order.scope.naming.place(part.name, ancestors)
            if self._can_adopt(place):
                result.adopted.append(place)
            else:
                below[part.name] = ancestors
                created.append(part)
        for table in created:
            self._create(table, is_root=table is tree.root)
        for part in parts:
            if part.name in self._places:
                result.before.append(self._attach(part, self._places[part.parents[0]]))
        # A partitioned table's index takes over its partitions' equal ones, names and all.
        for table in reversed(created):
            self._finish(table)
        attached = self._join_parents(tree.root)
        for table in created:
            for key in table.constraints:
                if key.kind == "f" and not (key.is_inherited and (attached or table is not tree.root)):
                    self._add_foreign_key(table, key)
        result.after += result.comments
        return result

    def _look_up(self, name: TableName) -> tuple[str, bool] | None:
        """The kind of the relation that has this name, and whether it is a partition."""
        found = self._session.query(_KIND, qualify(name))
        return None if found is None or found[2] in self._doomed else (found[0], found[1])

    def _can_adopt(self, place: TableName) -> bool:
        found = self._look_up(place)
        if found and (found[1] or not self._order.scope.find_by_target(place)):
            raise DatatransError(f"The name of its partition {place} is taken on the target.")
        return found is not None

    def _choose_name(self, table: Relation, name: str) -> TableName:
        """For an index or sequence: the source's name if that is free, else one like it."""
        place = self._places[table.name]
        wanted = follow_rename(name, self._order.scope.naming.translate(table.name.name), place.name)
        chosen, salt = TableName(place.schema, wanted), 0
        while len(chosen.name.encode()) > _LONGEST_NAME or chosen in self._chosen or self._look_up(chosen):
            salt += 1
            suffix = hashlib.sha256(f"{place.name}{wanted}{salt}".encode()).hexdigest()[:6]
            stem = wanted.encode()[: _LONGEST_NAME - 7].decode(errors="ignore")
            chosen = TableName(place.schema, f"{stem}_{suffix}")
        self._chosen.add(chosen)
        return chosen

    def _has_all(self, needs: list[Need], what: str, table: Relation) -> bool:
        lacking = self._supplies.find_lacking(needs)
        if lacking:
            self._note(table, f"{what} ({describe_lack(lacking)})")
        return lacking is None

    def _note(self, table: Relation, what: str) -> None:
        self._result.notes.append(what if table.name == self._order.source else f"on {table.name}, {what}")

    def _create(self, table: Relation, is_root: bool) -> None:
        place, rewrite = self._places[table.name], self._supplies.rewrite
        for name in (*place, *(column.name for column in table.columns)):
            check_length(name)
        self._supplies.require_schema(place.schema)
        own = self._needs.of("default", table.oid) + self._needs.of("column", table.oid)
        if table.partition_key and (lacking := self._supplies.find_lacking(own)):
            raise DatatransError(f"The table cannot be partitioned: {describe_lack(lacking)}.")
        columns = [self._adapt(table, column, is_root) for column in table.columns]
        if is_root:
            self._result.columns = columns
        parts = [self._define(table, column) for column in columns]
        for check in table.constraints:
            needs = self._needs.of("constraint", check.oid)
            if check.kind == "c" and self._has_all(needs, f"check {check.name}", table):
                clause = f"CONSTRAINT {quote(check.name)} {rewrite(check.definition)}"
                if check.is_valid:
                    parts.append(clause)
                else:
                    self._result.after.append(f"ALTER TABLE {qualify(place)} ADD {clause}")
                self._comment(f"CONSTRAINT {quote(check.name)} ON {qualify(place)}", check.comment)
        self._result.before.append(
            f"CREATE {'UNLOGGED ' * table.unlogged}TABLE {qualify(place)} (\n    " + ",\n    ".join(parts) + "\n)"
            + (f" PARTITION BY {rewrite(table.partition_key)}" if table.partition_key else "")
            + (f" WITH ({_options(table.options)})" if table.options else "")
        )  # fmt: skip
        for column in columns:
            alter = f"ALTER TABLE ONLY {qualify(place)} ALTER {quote(column.name)} SET"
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
            self._comment(f"COLUMN {qualify(place)}.{quote(column.name)}", column.comment)
        self._comment(f"TABLE {qualify(place)}", table.comment)

    def _adapt(self, table: Relation, column: Column, is_root: bool) -> Column:
        """Arrange for what the column needs, and drop what the target cannot have."""
        supplies, name = self._supplies, quote(column.name)
        if lacking := supplies.find_lacking(self._needs.of("column", table.oid, column.number)):
            raise DatatransError(
                f"Column {name} cannot be created: {describe_lack(lacking)}. Create that first."
            )
        for sequence in self._needs.of("serial", table.oid, column.number):
            self._create_serial(table, name, sequence)
        what = f"the {'expression' if column.generated else 'default'} of column {name}"
        if not self._has_all(self._needs.of("default", table.oid, column.number), what, table):
            column = replace(column, default=None, generated="")
        return column if is_root else replace(column, identity="")

    def _create_serial(self, table: Relation, column: str, sequence: Need) -> None:
        assert sequence.name is not None
        place = self._places[table.name]
        name = TableName(place.schema, sequence.name.name)
        # Another table of the run may draw from the same sequence, and have created it.
        found = self._session.query(_KIND, qualify(name))
        is_shared = found and found[0] == "S" and found[2] == found[3]
        if place.name != table.name.name or not is_shared:
            name = self._choose_name(table, sequence.name.name)
            self._result.before.append(f"CREATE SEQUENCE {qualify(name)} {sequence.definition}")
            self._result.after.append(f"ALTER SEQUENCE {qualify(name)} OWNED BY {qualify(place)}.{column}")
        self._supplies.rename(sequence, name)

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
        if column.not_null:
            words.append("NOT NULL")
        sql = f"{quote(column.name)} {self._supplies.rewrite(' '.join(words))}"
        for sequence in self._needs.of("identity", table.oid, column.number) if column.identity else ():
            assert sequence.name is not None and sequence.definition is not None
            name = qualify(self._choose_name(table, sequence.name.name))
            options = sequence.definition[sequence.definition.index("INCREMENT") :]
            when = "ALWAYS" if column.identity == "a" else "BY DEFAULT"
            sql += f" GENERATED {when} AS IDENTITY (SEQUENCE NAME {name} {options})"
        return sql

    def _attach(self, part: Relation, parent: TableName) -> str:
        return (
            f"ALTER TABLE {qualify(parent)} ATTACH PARTITION {qualify(self._places[part.name])} {part.bound}"
        )

    def _finish(self, table: Relation) -> None:
        place, after, rewrite = qualify(self._places[table.name]), self._result.after, self._supplies.rewrite
        for index in table.indexes:
            key = table.find_backed(index)
            if not index.is_valid:
                self._note(table, f"index {index.name} (it is not valid)")
            elif self._has_all(self._needs.of("index", index.oid), f"index {index.name}", table):
                name = self._choose_name(table, index.name)
                key = key and replace(key, definition=rewrite(key.definition))
                after += build_index(place, name.name, replace(index, method=rewrite(index.method)), key)
                if key and index.options and table.kind != "p":
                    after.append(f"ALTER INDEX {qualify(name)} SET ({_options(index.options)})")
                if index.is_clustered:
                    after.append(f"ALTER TABLE {place} CLUSTER ON {quote(name.name)}")
                if index.is_replica_identity:
                    after.append(f"ALTER TABLE {place} REPLICA IDENTITY USING INDEX {quote(name.name)}")
                self._comment(f"INDEX {qualify(name)}", index.comment)
        if table.kind in "rp" and table.replica_identity in "fn":
            after.append(
                f"ALTER TABLE {place} REPLICA IDENTITY {'FULL' if table.replica_identity == 'f' else 'NOTHING'}"
            )
        for what in table.list_dependents() + list(table.traits):
            self._note(table, what)
        for column in table.columns:
            if column.type.rpartition(".")[2] in ("oid", "lo"):
                self._note(table, f"any large objects that column {quote(column.name)} points to")

    def _join_parents(self, root: Relation) -> bool:
        """Returns whether the table becomes a partition."""
        order = self._order
        if root.bound:
            ancestors = order.watch.placement.ancestors
            parent = order.scope.naming.place(ancestors[0], ancestors[1:])
            is_renamed = any(renames(remap, root.name) for remap in order.job.remap_table)
            if not is_renamed and (self._look_up(parent) or " ")[0] == "p":
                self._result.after.append(self._attach(root, parent))
                self._result.parents.append(parent)
                return True
            if not order.scope.find_by_source(*ancestors):
                self._note(root, f"being a partition of {ancestors[0]} (it is not in this run)")
            return False
        for name in root.parents:
            if peer := order.scope.find_by_source(name):
                self._result.links.append(build_inherit_link(order.watch, peer))
                self._result.parents.append(peer.placement.target)
            else:
                self._note(root, f"inheritance from {name} (it is not in this run)")
        return False

    def _add_foreign_key(self, table: Relation, key: Constraint) -> None:
        order, place = self._order, self._places[table.name]
        peer = order.scope.find_by_source(*key.other)
        if key.other[0] in self._places:
            other = self._places[key.other[0]]
        elif peer:
            other = order.scope.naming.place(key.other[0], key.other[1:])
        else:
            self._note(table, f"foreign key {key.name} ({key.other[0]} is not in this run)")
            return
        definition = key.definition.replace(
            f") REFERENCES {key.other_sql}(", f") REFERENCES {qualify(other)}(", 1
        )
        if peer is None or key.other[0] in self._places:
            self._result.after.append(
                f"ALTER TABLE {qualify(place)} ADD CONSTRAINT {quote(key.name)} {definition}"
            )
            self._comment(f"CONSTRAINT {quote(key.name)} ON {qualify(place)}", key.comment)
        else:
            keys = (order.watch.target_key, peer.target_key)
            self._result.links.append(build_key_link(*keys, place, other, key.name, definition, key.comment))

    def _comment(self, what: str, comment: str | None) -> None:
        if comment:
            self._result.comments.append(f"COMMENT ON {what} IS {literal(comment)}")


def _options(options: list[str]) -> str:
    return ", ".join(
        f"{key} = {literal(value)}" for key, _, value in (item.partition("=") for item in options)
    )
