"""Oracle as a source."""

from datatrans.errors import DatatransError
from datatrans.names import TableName
from datatrans_workers.database import Order
from datatrans_workers.oracle.catalog import describe
from datatrans_workers.oracle.endpoint import ORDINARY, Endpoint
from datatrans_workers.oracle.rows import OracleRows
from datatrans_workers.oracle.session import qualify
from datatrans_workers.portable.table import OpenTable, Table


class OracleSource(Endpoint):
    role = "source"

    def to_portable_name(self, name: str) -> str:
        return name.lower() if ORDINARY.fullmatch(name) and name.lower().upper() == name else name

    def open_portable(self, order: Order) -> OpenTable:
        self.session.begin()
        # The line break ends a comment in a user's condition.
        where = " AND ".join(f"({condition}\n)" for condition in order.conditions)
        rows = qualify(order.source) + (where and f" WHERE {where}")
        return OpenTable(self.describe_table(order.source), OracleRows(self.session, rows))

    def describe_table(self, name: TableName) -> Table:
        table = describe(self.session, name)
        if table is None:
            raise DatatransError(f"The source has no table {name}.")
        return table

    def end_attempts(self, order: Order) -> None:
        """A reader holds no lock in Oracle, so an earlier attempt is in nobody's way."""
