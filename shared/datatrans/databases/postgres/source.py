"""PostgreSQL as a source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from datatrans.databases.portable.table import PortableTable, Table
from datatrans.databases.postgres.catalog.relation import PartitionTree, describe
from datatrans.databases.postgres.endpoint import PostgresEndpoint
from datatrans.databases.postgres.portable.export_table import to_portable_table
from datatrans.databases.postgres.portable.rows import PostgresRows
from datatrans.databases.postgres.session import Session, has_state, qualify
from datatrans.databases.requests import ReadRequest
from datatrans.errors import DatatransError
from datatrans.model.connections import LogPosition
from datatrans.model.names import TableName

SNAPSHOT = "READ ONLY, ISOLATION LEVEL REPEATABLE READ"
_RECEIVED = (
    "SELECT json_build_array(system_identifier::text, pg_last_wal_receive_lsn()) FROM pg_control_system()"
)
_HAS_REPLAYED = "SELECT to_json(NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= $1::pg_lsn)"


@dataclass(frozen=True)
class PostgresTable:
    """A source table in an open snapshot, in which it is described, read and checked."""

    session: Session
    request: ReadRequest
    tree: PartitionTree

    def select_rows(self, *more_conditions: str) -> str:
        """The SQL that follows FROM."""
        return self.tree.select_rows([*self.request.conditions, *more_conditions])

    def open_path(self) -> None:
        """Call this once the catalog has been read: filters and views may call users' functions."""
        if self.request.conditions or self.tree.root.kind == "v":
            self.session.open_path()

    def to_portable(self) -> PortableTable:
        table = to_portable_table(self.session, self.tree.root)
        self.open_path()
        return PortableTable(table, PostgresRows(self.session, self.select_rows(), self.request.encoding))

    def describe_other(self, name: TableName) -> Table:
        return to_portable_table(self.session, _describe(self.session, name).root)


class PostgresSource(PostgresEndpoint):
    role = "source"

    def wait_for_replay(
        self, read_position: Callable[[], LogPosition | None], pause: Callable[[], None]
    ) -> None:
        """The standby of another server than the repository's can only replay what it has received."""
        if self.session.is_standby:
            position = read_position()
            cluster, received = self.fetch_once(_RECEIVED)
            goal = position.position if position and position.cluster == cluster else received
            while goal and not self.fetch_once(_HAS_REPLAYED, goal):
                pause()

    @contextmanager
    def open_table(self, request: ReadRequest) -> Iterator[PostgresTable]:
        session = self.session
        begin_snapshot(session, request.table, request.session_name)
        yield PostgresTable(
            session, request, _describe(session, request.table).without(request.excluded_partitions)
        )
        session.commit()


def begin_snapshot(session: Session, table: TableName, name: str = "datatrans") -> None:
    try:
        # A snapshot from before the lock would find a table that was just reloaded empty.
        session.begin(name, SNAPSHOT, f"LOCK TABLE {qualify(table)} IN ACCESS SHARE MODE")
    except DatatransError as error:
        # Materialised views and foreign tables take no LOCK, column privileges allow none, and it may be missing.
        if not has_state(error, "42809", "42501", "42P01", "3F000"):
            raise
        session.begin(name, SNAPSHOT)


def _describe(session: Session, name: TableName) -> PartitionTree:
    tree = describe(session, name)
    if tree is None:
        raise DatatransError(f"The source has no table {name}.")
    return tree
