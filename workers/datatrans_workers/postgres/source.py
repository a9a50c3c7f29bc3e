"""PostgreSQL as a source."""

from datatrans.errors import DatatransError
from datatrans.names import TableName
from datatrans_workers.database import Order
from datatrans_workers.portable.table import OpenTable, Table
from datatrans_workers.postgres.catalog import Tree, describe
from datatrans_workers.postgres.endpoint import Endpoint
from datatrans_workers.postgres.portable_rows import PostgresRows
from datatrans_workers.postgres.portable_table import to_portable_table
from datatrans_workers.postgres.session import has_state, qualify

SNAPSHOT = "READ ONLY, ISOLATION LEVEL REPEATABLE READ"


class PostgresSource(Endpoint):
    role = "source"

    def to_portable_name(self, name: str) -> str:
        return name

    def open_table(self, order: Order) -> Tree:
        """Begin the snapshot in which the table is described, read and checked."""
        try:
            # A snapshot from before the lock would find a table that was just reloaded empty.
            lock = f"LOCK TABLE {qualify(order.source)} IN ACCESS SHARE MODE"
            self.session.begin(order.session_name, SNAPSHOT, lock)
        except DatatransError as error:
            # Materialised views and foreign tables take no LOCK, and column privileges do not allow one.
            if not has_state(error, "42809", "42501"):
                raise
            self.session.begin(order.session_name, SNAPSHOT)
        return self._describe(order.source).without(order.leave_out)

    def open_portable(self, order: Order) -> OpenTable:
        tree = self.open_table(order)
        table = to_portable_table(self.session, tree.root)
        if order.conditions or tree.root.kind == "v":
            self.session.open_path()
        rows = tree.select_rows(order.conditions)
        return OpenTable(table, PostgresRows(self.session, rows, order.job.source_encoding))

    def describe_table(self, name: TableName) -> Table:
        return to_portable_table(self.session, self._describe(name).root)

    def _describe(self, name: TableName) -> Tree:
        tree = describe(self.session, name)
        if tree is None:
            raise DatatransError(f"The source has no table {name}.")
        return tree
