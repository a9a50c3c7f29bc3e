"""One SCN for all tables of a run. The server keeps it readable for as long as its undo lasts."""

from dataclasses import dataclass

from datatrans.databases.oracle.session import Session
from datatrans.errors import DatatransError, PassingError
from datatrans.model.snapshot import Snapshot

# The snapshot is too old, or the table was truncated, moved or altered after it.
SNAPSHOT_LOST = ("ORA-01555", "ORA-01466", "ORA-08180", "ORA-08181", "ORA-08103", "ORA-08176", "ORA-01410")
_CURRENT_SCN = (
    "SELECT TO_CHAR(DBMS_FLASHBACK.GET_SYSTEM_CHANGE_NUMBER) FROM dual",
    "SELECT TO_CHAR(current_scn) FROM v$database",
)


@dataclass(frozen=True)
class SystemChangeNumber:
    snapshot: Snapshot

    @classmethod
    def read(cls, session: Session) -> "SystemChangeNumber":
        """Each way needs a grant."""
        for query in _CURRENT_SCN:
            session.begin()
            try:
                scn = str(int(session.fetch_value(query)))
                return cls(Snapshot(scn, scn))
            except PassingError:
                raise
            except DatatransError:
                continue
        return cls(Snapshot(None))

    def keep_alive(self) -> None:
        """Nothing holds it."""

    def close(self) -> None:
        """Nothing holds it."""
