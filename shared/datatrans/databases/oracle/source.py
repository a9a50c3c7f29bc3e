"""Oracle as a source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from datatrans.databases.oracle.catalog.tables import describe
from datatrans.databases.oracle.endpoint import OracleEndpoint
from datatrans.databases.oracle.rows.fetch import OracleRows
from datatrans.databases.oracle.session import Session, qualify
from datatrans.databases.portable.table import PortableTable, Table
from datatrans.databases.requests import LoadRequest, ReadRequest
from datatrans.errors import DatatransError
from datatrans.model.connections import LogPosition
from datatrans.model.names import TableName


@dataclass(frozen=True)
class OracleTable:
    session: Session
    request: ReadRequest

    def to_portable(self) -> PortableTable:
        # The line break ends a comment in a user's condition.
        where = " AND ".join(f"({condition}\n)" for condition in self.request.conditions)
        rows = qualify(self.request.table) + (where and f" WHERE {where}")
        return PortableTable(self.describe_other(self.request.table), OracleRows(self.session, rows))

    def describe_other(self, name: TableName) -> Table:
        table = describe(self.session, name)
        if table is None:
            raise DatatransError(f"The source has no table {name}.")
        return table


class OracleSource(OracleEndpoint):
    role = "source"

    @contextmanager
    def open_table(self, request: ReadRequest) -> Iterator[OracleTable]:
        self.session.begin()
        yield OracleTable(self.session, request)
        self.session.rollback()

    def end_attempts(self, request: LoadRequest) -> None:
        """A reader holds no lock in Oracle, so an earlier attempt is in nobody's way."""

    def wait_for_replay(
        self, read_position: Callable[[], LogPosition | None], pause: Callable[[], None]
    ) -> None:
        """An Oracle standby is read as it stands."""
