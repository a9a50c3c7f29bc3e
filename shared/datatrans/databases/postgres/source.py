"""PostgreSQL as a source."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from datatrans.databases.portable.table import PortableTable, Table
from datatrans.databases.postgres import capacity, intact
from datatrans.databases.postgres.catalog.dependencies import ask_dependencies
from datatrans.databases.postgres.catalog.hiding import describe_layout, hide_columns, list_referenced
from datatrans.databases.postgres.catalog.relation import PartitionTree, ask_tree, describe
from datatrans.databases.postgres.catalog.search_path import prepare_path
from datatrans.databases.postgres.catalog.versions import ask_version
from datatrans.databases.postgres.endpoint import PostgresEndpoint
from datatrans.databases.postgres.portable.export_table import to_portable_table
from datatrans.databases.postgres.portable.rows import PostgresRows
from datatrans.databases.postgres.sequences import ask_sequences
from datatrans.databases.postgres.session import Session, has_state
from datatrans.databases.postgres.snapshots import (
    ASK_IMPORTABLE,
    ASK_SHORT_LIVED,
    ExportedSnapshot,
    begin_snapshot,
    describe_caveat,
    refuse_change,
)
from datatrans.databases.requests import ReadRequest
from datatrans.errors import DatatransError, PassingError
from datatrans.model.connections import LogPosition
from datatrans.model.layout import Layout, Referenced
from datatrans.model.names import TableName, quote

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
    notes: Sequence[str] = ()
    zoned_literal = "TIMESTAMP WITH TIME ZONE"

    def select_rows(self, *more_conditions: str) -> str:
        """The SQL that follows FROM."""
        return self.tree.select_rows([*self.request.conditions, *more_conditions])

    def open_path(self) -> None:
        """Filters and views may call users' functions."""
        if self.holds_users_sql:
            self.session.open_path()

    @property
    def holds_users_sql(self) -> bool:
        return bool(self.request.conditions or self.tree.masking or self.tree.root.kind == "v")

    @property
    def needs_final_check(self) -> bool:
        """The lock on a table holds off neither new partitions, nor changes to what users' SQL reads."""
        return self.session.has_open_path or self.tree.root.kind not in "rm"

    def check_intact(self, session: Session) -> None:
        """Call this once the session has read all that it will. It ends the session's snapshot."""
        users_sql = [*self.request.conditions, self.tree.masking or ""]
        refuse_change(intact.find_change_of_read(session, users_sql), self.request.snapshot)

    def describe_layout(self) -> Layout:
        return describe_layout(self.session, self.whole)

    def list_referenced(self) -> list[Referenced]:
        copied = {column.name for column in self.tree.root.columns}
        return [found for found in list_referenced(self.session, self.whole) if found.column in copied]

    def count_rows(self, limit: int | None = None) -> int:
        self.open_path()
        rows = f"SELECT FROM {self.select_rows()} LIMIT {'ALL' if limit is None else limit}"
        with self.session.savepoint():
            return int(
                self.session.fetch_value(
                    f"SELECT pg_catalog.to_json(pg_catalog.count(*)) FROM ({rows}) counted"
                )
            )

    def to_portable(self) -> PortableTable:
        table = to_portable_table(self.session, self.tree.root)
        return PortableTable(table, self.read_rows())

    def describe_other(self, name: TableName) -> Table:
        root = self.tree.root if name == self.request.table else _describe(self.session, name).root
        return to_portable_table(self.session, root)

    def quote(self, name: str) -> str:
        return quote(name)

    def narrow(self, condition: str) -> "PostgresTable":
        return replace(self, request=self.request.narrow(condition))

    def read_rows(self, aggregates: str = "") -> PostgresRows:
        self.open_path()
        rows = f"(SELECT {aggregates} FROM {self.select_rows()}) a" if aggregates else self.select_rows()
        return PostgresRows(self.session, rows, self.request.encoding)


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

    def describe_snapshot_caveat(self) -> str | None:
        self.session.begin(mode="READ ONLY", ask=[ASK_IMPORTABLE, ASK_SHORT_LIVED], commits=True)
        return describe_caveat(self.session)

    def read_snapshot_limit(self) -> int:
        return capacity.read_snapshot_limit(self.session)

    def check_spare_connection(self) -> None:
        capacity.check_spare_connection(self.session)

    def take_snapshot(self) -> ExportedSnapshot:
        return ExportedSnapshot(self.session)

    @contextmanager
    def open_tables(self, requests: Sequence[ReadRequest]) -> Iterator[Sequence[PostgresTable]]:
        [request] = requests
        session = self.session
        questions = [ask_tree(request.table), ask_sequences(request.table)]
        if request.is_created:
            questions.append(ask_dependencies(request.table))
        if request.is_compared:
            questions.append(ask_version(request.table))
        begin_snapshot(session, request.table, request.session_name, request.snapshot, questions)
        tree = _describe(session, request.table).without(request.excluded_partitions)
        table = PostgresTable(session, request, tree, tree)
        prepare_path(session, tree)
        try:
            yield [table := _hide_columns(table) if request.column_rules else table]
        except (DatatransError, LookupError) as error:
            if (
                isinstance(error, DatatransError)
                and error.role == self.role
                and has_state(error, _SNAPSHOT_TOO_OLD)
            ):
                raise PassingError().reword(str(error), self.role) from None
            # Rows that were read wrongly may be what the target, or a list of partitions, could not take.
            if table.needs_final_check and session.is_usable and not isinstance(error, PassingError):
                table.check_intact(session)
            raise
        if table.needs_final_check:
            table.check_intact(session)
        session.end_reading()


def _hide_columns(table: PostgresTable) -> PostgresTable:
    tree, notes, is_hiding = hide_columns(table.session, table.tree, table.request)
    request = replace(table.request, conditions=()) if tree.masking else table.request
    table = replace(table, request=request, tree=tree, notes=notes)
    if is_hiding and table.holds_users_sql:
        # With no row read, an error is about the SQL itself, and may be shown.
        table.count_rows(limit=0)
        table.session.wire.withholds_errors = True
    return table


def _describe(session: Session, name: TableName) -> PartitionTree:
    tree = describe(session, name)
    if tree is None:
        raise DatatransError(f"The source has no table {name}.")
    return tree
