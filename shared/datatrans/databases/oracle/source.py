"""Oracle as a source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from datatrans.databases.oracle.catalog.attachments import list_filters
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.privileges import Privileges
from datatrans.databases.oracle.catalog.tables import complete, describe
from datatrans.databases.oracle.endpoint import OracleEndpoint
from datatrans.databases.oracle.rows.fetch import OracleRows
from datatrans.databases.oracle.session import NOT_ALLOWED, Session, has_code, ignoring, qualify, quote_name
from datatrans.databases.oracle.snapshots import SNAPSHOT_LOST, SystemChangeNumber
from datatrans.databases.portable.table import PortableTable
from datatrans.databases.requests import LoadRequest, ReadRequest
from datatrans.drivers.oracle import SNAPSHOT
from datatrans.errors import DatatransError, SnapshotLostError
from datatrans.model.connections import LogPosition
from datatrans.model.names import TableName

_NO_FLASHBACK = "ORA-41900"
_OWN_INSTANT = "the run's instant (it was read at its own, since the source's login lacks FLASHBACK on it)"


@dataclass(frozen=True)
class OracleTable:
    session: Session
    request: ReadRequest
    notes: list[str] = field(default_factory=list)

    def to_portable(self) -> PortableTable:
        session, name = self.session, self.request.table
        table = complete(session, self.describe_other(name))
        hidden = [
            f"whatever the source's {policy} hides"
            for policy in list_filters(session, Privileges(session), name)
        ]
        if table.has_row_archival:
            hidden.append("its archived rows, which ROW ARCHIVAL hides")
        self.notes.extend(note for note in hidden if note not in self.notes)
        return PortableTable(table, self.read_rows())

    def quote(self, name: str) -> str:
        return quote_name(name)

    def narrow(self, condition: str) -> "OracleTable":
        return replace(self, request=self.request.narrow(condition))

    def read_rows(self, aggregates: str = "") -> OracleRows:
        # The line break ends a comment in a user's condition.
        where = " AND ".join(f"({condition}\n)" for condition in self.request.conditions)
        rows = self.sql + (where and f" WHERE {where}")
        return OracleRows(self.session, f"(SELECT {aggregates} FROM {rows}) a" if aggregates else rows)

    @property
    def sql(self) -> str:
        snapshot = self.request.snapshot
        return qualify(self.request.table) + (
            f" AS OF SCN {int(snapshot.name)}" if snapshot and snapshot.name else ""
        )

    def describe_other(self, name: TableName) -> OracleDefinition:
        table = describe(self.session, name)
        if table is None:
            raise DatatransError(f"The source has no table {name}.")
        return table


class OracleSource(OracleEndpoint):
    role = "source"

    def take_snapshot(self) -> SystemChangeNumber:
        return SystemChangeNumber.read(self.session)

    @contextmanager
    def open_table(self, request: ReadRequest) -> Iterator[OracleTable]:
        session, table = self.session, OracleTable(self.session, request)
        is_shared = bool(request.snapshot and request.snapshot.name)
        session.begin()
        try:
            if is_shared and not self._may_look_back(table):
                table = OracleTable(session, replace(request, snapshot=None), [_OWN_INSTANT])
            if request.reads_twice and not (is_shared and table.request.snapshot):
                session.rollback()
                session.run(SNAPSHOT)
            yield table
        except DatatransError as error:
            if is_shared and error.role == self.role and has_code(error, *SNAPSHOT_LOST):
                raise SnapshotLostError(str(error)) from None
            raise
        session.rollback()

    def _may_look_back(self, table: OracleTable) -> bool:
        with ignoring(NOT_ALLOWED, _NO_FLASHBACK):
            self.session.has_rows(table.sql)
            return True
        return False

    def end_attempts(self, request: LoadRequest) -> None:
        """A reader holds no lock in Oracle, so an earlier attempt is in nobody's way."""

    def wait_for_replay(
        self, read_position: Callable[[], LogPosition | None], pause: Callable[[], None]
    ) -> None:
        """An Oracle standby is read as it stands."""
