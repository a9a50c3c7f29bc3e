"""PostgreSQL as a source."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from datatrans.databases.hashing.row_hash import NoHashesError, RowHash
from datatrans.databases.portable.table import PortableTable, Table
from datatrans.databases.postgres import capacity, intact, snapshots
from datatrans.databases.postgres.catalog.dependencies import uses_query
from datatrans.databases.postgres.catalog.hiding import describe_layout, hide_columns, list_referenced
from datatrans.databases.postgres.catalog.relation import PartitionTree, describe, to_tree, trees_query
from datatrans.databases.postgres.catalog.reshaping import add_columns, declare_key, describe_query
from datatrans.databases.postgres.catalog.search_path import prepare_path
from datatrans.databases.postgres.catalog.versions import Version, versions_query
from datatrans.databases.postgres.client.diagnostics import has_state
from datatrans.databases.postgres.client.quoting import qualify
from datatrans.databases.postgres.client.session import SearchPath, Session
from datatrans.databases.postgres.endpoint import PostgresEndpoint
from datatrans.databases.postgres.portable.export_table import to_portable_table
from datatrans.databases.postgres.portable.hashes import write_hash
from datatrans.databases.postgres.portable.rows import PostgresRows
from datatrans.databases.postgres.scan import Scan
from datatrans.databases.postgres.sequences import sequences_query
from datatrans.databases.protocol import Progress
from datatrans.databases.requests import ReadRequest
from datatrans.databases.rules.reshaping import evaluating
from datatrans.errors import DatatransError, PassingError
from datatrans.model.connections import LogPosition
from datatrans.model.layout import Layout, Referenced
from datatrans.model.names import TableName, quote

if TYPE_CHECKING:
    from datatrans.databases.hashing.differences import Hashed, Numbers

# A view is evaluated once more for each batch of the rows that are picked from it.
_MAX_PICKED_FROM_VIEW = 500_000
_RECEIVED = (
    "SELECT json_build_array(system_identifier::text, pg_last_wal_receive_lsn()) FROM pg_control_system()"
)
_SNAPSHOT_TOO_OLD = "72000"
_HAS_REPLAYED = "SELECT to_json(NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= $1::pg_lsn)"


@dataclass(frozen=True)
class PostgresTable:
    """A source table in an open snapshot, in which it is described, read and checked."""

    session: Session
    request: ReadRequest
    tree: PartitionTree
    whole: PartitionTree
    """The tree before the job's rules for columns are applied."""
    path: SearchPath
    sequences: list[list[Any]] | None
    """Its result of `sequences_query`."""
    uses: list[list[Any]] | None
    """Its result of `uses_query`, if its whole definition was asked for."""
    version: Version | None
    """It is there if the table is to be compared."""
    notes: Sequence[str] = ()
    zoned_literal = "TIMESTAMP WITH TIME ZONE"

    def select_rows(self, *more_conditions: str) -> str:
        """The SQL that follows FROM."""
        return self.tree.select_rows([*self.request.conditions, *more_conditions])

    def use_role_search_path(self) -> None:
        """Filters and views may call users' functions."""
        if self.holds_users_sql:
            self.session.use_role_search_path()

    @property
    def holds_users_sql(self) -> bool:
        return bool(self.request.conditions or self.tree.masking or self.tree.root.kind == "v")

    @property
    def needs_final_check(self) -> bool:
        """The lock on a table holds off neither new partitions, nor changes to what users' SQL reads."""
        return self.path.is_roles or self.tree.root.kind not in "rm"

    def describe_layout(self) -> Layout:
        return describe_layout(self.session, self.whole, self.request.column_rules)

    def list_referenced(self) -> list[Referenced]:
        copied = {column.name for column in self.tree.root.columns}
        return [found for found in list_referenced(self.session, self.whole) if found.column in copied]

    def count_rows(self, limit: int | None = None) -> int:
        self.use_role_search_path()
        rows = f"SELECT FROM {self.select_rows()} LIMIT {'ALL' if limit is None else limit}"
        with self.session.savepoint():
            return self.session.count_rows(f"({rows}) counted")

    def to_portable(self) -> PortableTable:
        table = to_portable_table(self.session, self.tree.root)
        return PortableTable(table, self.read_rows())

    def describe_other(self, name: TableName) -> Table:
        root = (
            self.tree.root
            if name == self.request.table
            else _require(describe(self.session, name), name).root
        )
        return to_portable_table(self.session, root)

    def quote(self, name: str) -> str:
        return quote(name)

    def narrow(self, condition: str) -> "PostgresTable":
        return replace(self, request=self.request.narrow(condition))

    def read_rows(self, aggregates: str = "") -> PostgresRows:
        self.use_role_search_path()
        rows = f"(SELECT {aggregates} FROM {self.select_rows()}) a" if aggregates else self.select_rows()
        return PostgresRows(self.session, rows, self.request.encoding)

    def scan(self, progress: Progress | None = None) -> Scan:
        return Scan(self.session, self.tree, self.request.conditions, progress, bool(self.request.slice))

    def pick(self, condition: str) -> "PostgresTable":
        """Rows that a scan has found. They have passed the job's filters already, but a slice spares other partitions."""
        if self.request.slice or not self.tree.has_ctid:
            return self.narrow(condition)
        return replace(self, request=replace(self.request, conditions=(condition,)))

    @contextmanager
    def hash_rows(self, row_hash: RowHash, progress: Progress | None) -> Iterator["PostgresHashes"]:
        if not (self.tree.has_ctid or self.tree.root.kind == "v"):
            raise NoHashesError("the source's rows have no ctid that its login may read")
        self.use_role_search_path()
        with self.session.savepoint():
            yield PostgresHashes(self, write_hash(row_hash, self.session), progress)


@dataclass(frozen=True)
class PostgresHashes:
    table: PostgresTable
    sql: str
    """The SQL for a row's hash."""
    progress: Progress | None

    @property
    def max_picked(self) -> float:
        return math.inf if self.table.tree.has_ctid else _MAX_PICKED_FROM_VIEW

    def read_hashes(self) -> Iterator["Hashed"]:
        return self.table.scan(self.progress).read_hashes(self.sql)

    def pick(self, locators: "Numbers") -> PostgresTable:
        return self.table.pick(self.table.scan().is_at(locators, self.sql))


class PostgresSource(PostgresEndpoint):
    role = "source"

    def wait_for_replay(
        self, read_position: Callable[[], LogPosition | None], pause: Callable[[], None]
    ) -> None:
        """The standby of another server than the repository's can only replay what it has received."""
        if self.session.is_standby:
            position = read_position()
            cluster, received = self.session.fetch_alone(_RECEIVED)
            goal = position.position if position and position.cluster == cluster else received
            while goal and not self.session.fetch_alone(_HAS_REPLAYED, goal):
                pause()

    def identify(self, table: TableName) -> int | None:
        oid: int | None = self.session.fetch_alone(
            "SELECT to_json(to_regclass($1)::oid::bigint)", qualify(table)
        )
        return oid

    def describe_snapshot_caveat(self) -> str | None:
        return snapshots.read_caveat(self.session)

    def read_snapshot_limit(self) -> int:
        return capacity.read_snapshot_limit(self.session)

    def check_spare_connection(self) -> None:
        capacity.check_spare_connection(self.session)

    def take_snapshot(self) -> snapshots.ExportedSnapshot:
        return snapshots.ExportedSnapshot(self.session)

    @contextmanager
    def open_tables(self, requests: Sequence[ReadRequest]) -> Iterator[Sequence[PostgresTable]]:
        session, tables = self.session, self._read_catalog(requests)
        try:
            for at, table in enumerate(tables):
                session.path = table.path
                prepare_path(session, table.tree)
                tables[at] = _reshape(table)
            yield tables
        except (DatatransError, LookupError) as error:
            is_ours = isinstance(error, DatatransError) and error.role == self.role
            if is_ours and has_state(error, _SNAPSHOT_TOO_OLD):
                raise PassingError().reword(str(error), self.role) from None
            # Rows that were read wrongly may be what the target, or a list of partitions, could not take.
            if session.is_usable and not isinstance(error, PassingError):
                check_intact(session, tables)
            raise
        check_intact(session, tables)
        if session.is_usable:
            session.end_reading()

    def _read_catalog(self, requests: Sequence[ReadRequest]) -> list[PostgresTable]:
        stored = [request for request in requests if not request.query]
        names = [request.table for request in stored]
        created = [request.table for request in stored if request.is_created]
        compared = [request.table for request in stored if request.is_compared]
        queries = trees_query(names), sequences_query(names), uses_query(created), versions_query(compared)
        trees, sequences, all_uses, all_versions = snapshots.begin_snapshot(
            self.session, names, queries, requests[0].session_name, requests[0].snapshot
        )
        uses = {name: found or [] for name, found in zip(created, all_uses, strict=True)}
        versions = {name: Version(*found) for name, found in zip(compared, all_versions, strict=True)}
        by_name, tables = dict(zip(names, zip(trees, sequences, strict=True), strict=True)), []
        for request in requests:
            name, self.session.path = request.table, SearchPath()
            if request.query:
                tree, own, uses[name] = describe_query(self.session, request), None, []
            else:
                found, own = by_name[name]
                tree = _require(to_tree(found), name).without(request.excluded_partitions)
            asked_for = own, uses.get(name), versions.get(name)
            tables.append(PostgresTable(self.session, request, tree, tree, self.session.path, *asked_for))
        return tables


def check_intact(session: Session, tables: Sequence[PostgresTable]) -> None:
    """Call this once the session has read all that it will. It may end the session's snapshot."""
    if any(table.needs_final_check for table in tables):
        users_sql = [sql for table in tables for sql in (*table.request.conditions, table.tree.masking or "")]
        snapshots.refuse_change(intact.find_change_of_read(session, users_sql), tables[0].request.snapshot)


def _reshape(table: PostgresTable) -> PostgresTable:
    """Filters see the real values. Added columns and the slice see what is left once columns are hidden."""
    session, request, tree, notes, is_hiding = table.session, table.request, table.tree, list[str](), False
    if request.column_rules:
        tree, notes, is_hiding = hide_columns(session, tree, request)
        request = replace(request, conditions=()) if tree.masked else request
    if request.added or (request.slice and is_hiding):
        tree, request = add_columns(session, tree, request), replace(request, conditions=())
    if request.primary_keys:
        tree, left_out = declare_key(session, tree, request)
        notes += left_out
    table = replace(table, request=request, tree=tree, notes=notes)
    # With no row read, an error is about the SQL itself, and may be shown.
    if (is_hiding and table.holds_users_sql) or (request.slice and request.conditions):
        table.count_rows(limit=0)
    if request.slice:
        with evaluating("slice", "source"):
            (table := table.narrow(request.slice)).count_rows(limit=0)
    if is_hiding and table.holds_users_sql:
        session.wire.withholds_errors = True
    return table


def _require(tree: PartitionTree | None, name: TableName) -> PartitionTree:
    if tree is None:
        raise DatatransError(f"The source has no table {name}.")
    return tree
