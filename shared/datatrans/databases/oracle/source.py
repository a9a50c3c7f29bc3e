"""Oracle as a source."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from datatrans.databases.oracle.catalog.tables import look_up
from datatrans.databases.oracle.endpoint import OracleEndpoint
from datatrans.databases.oracle.session import (
    NOT_ALLOWED,
    has_code,
    ignoring,
)
from datatrans.databases.oracle.snapshots import (
    SNAPSHOT_LOST,
    SystemChangeNumber,
    describe_caveat,
    explain_loss,
    wait_out_ddl,
)
from datatrans.databases.oracle.source_table import OracleTable
from datatrans.databases.requests import LoadRequest, ReadRequest
from datatrans.databases.rules.checks import withhold
from datatrans.drivers.oracle import get_code
from datatrans.errors import DatatransError, PassingError, SnapshotLostError
from datatrans.model.connections import LogPosition
from datatrans.model.names import TableName

_OWN_INSTANT = "The table was not read at the run's instant, since the source's login lacks FLASHBACK on it."
_NO_SCN = (
    "the source's login needs FLASHBACK on the table, and SELECT on V_$DATABASE or EXECUTE on DBMS_FLASHBACK"
)


class OracleSource(OracleEndpoint):
    role = "source"

    def identify(self, table: TableName) -> int | None:
        self.session.begin()
        return found.id if (found := look_up(self.session, table)) else None

    def describe_snapshot_caveat(self) -> str | None:
        self.session.begin()
        return describe_caveat(self.session)

    def take_snapshot(self) -> SystemChangeNumber:
        return SystemChangeNumber.read(self.session)

    @contextmanager
    def open_tables(self, requests: Sequence[ReadRequest]) -> Iterator[Sequence[OracleTable]]:
        session, is_hiding = self.session, False
        is_shared = bool(requests[0].snapshot and requests[0].snapshot.name)
        session.begin()
        try:
            tables = [self._choose_instant(OracleTable(session, request), is_shared) for request in requests]
            is_shared &= any(table.request.snapshot == requests[0].snapshot for table in tables)
            reads = [table.request for table in tables]
            if any(read.reads_twice and not (read.snapshot and read.snapshot.name) for read in reads):
                session.begin_snapshot()
            reshaped = [table.reshape() for table in tables]
            is_hiding = any(hides for _, hides in reshaped)
            yield [table for table, _ in reshaped]
        except DatatransError as error:
            is_lost = isinstance(error, SnapshotLostError) or has_code(error, *SNAPSHOT_LOST)
            if is_lost and error.role == self.role:
                wait_out_ddl(session, error)
                raise explain_loss(error, is_shared) from None
            if is_hiding and error.role == self.role and not isinstance(error, PassingError):
                raise DatatransError().reword(
                    f"The source says: {withhold(get_code(error.__cause__) or 'An error')}", self.role
                ) from None
            raise
        session.rollback()

    def _choose_instant(self, table: OracleTable, is_shared: bool) -> OracleTable:
        if is_shared:
            if self._may_look_back(table):
                return table
            table = OracleTable(self.session, replace(table.request, snapshot=None), [_OWN_INSTANT])
        return self._take_own_scn(table) if table.request.splitting else table

    def _take_own_scn(self, table: OracleTable) -> OracleTable:
        """Several streams see the same rows only as of one SCN. Without one, the table is read in a single stream."""
        as_of_scn = replace(table, request=replace(table.request, snapshot=self.take_snapshot().snapshot))
        reason = _NO_SCN
        try:
            if (
                as_of_scn.request.snapshot
                and as_of_scn.request.snapshot.name
                and self._may_look_back(as_of_scn)
            ):
                return as_of_scn
        except DatatransError as error:
            # For some seconds after DDL, a table cannot be read as of any SCN.
            if isinstance(error, PassingError) and not has_code(error, *SNAPSHOT_LOST):
                raise
            reason = str(error)
        table.note_fewer_streams(reason)
        return replace(table, request=replace(table.request, splitting=None))

    def _may_look_back(self, table: OracleTable) -> bool:
        with ignoring(*NOT_ALLOWED):
            self.session.has_rows(replace(table, request=replace(table.request, conditions=())).select_rows())
            return True
        return False

    def end_attempts(self, request: LoadRequest) -> None:
        """A reader holds no lock in Oracle, so an earlier attempt is in nobody's way."""

    def wait_for_replay(
        self, read_position: Callable[[], LogPosition | None], pause: Callable[[], None]
    ) -> None:
        """An Oracle standby is read as it stands."""
