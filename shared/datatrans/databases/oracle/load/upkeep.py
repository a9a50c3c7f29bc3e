"""What a reloaded table needs once its rows are committed: its identity moved on, and fresh statistics."""

from datatrans.databases.oracle.catalog.privileges import Privileges
from datatrans.databases.oracle.catalog.tables import read_storage
from datatrans.databases.oracle.ddl import identities
from datatrans.databases.oracle.ddl.steps import Step, gather_statistics, run_steps
from datatrans.databases.oracle.load.plan import LoadPlan
from datatrans.databases.oracle.session import Session

# Fewer changes than this share of the rows are left to Oracle's own gathering of statistics.
_GATHER_ABOVE = 0.1


class PostLoad:
    def __init__(self, session: Session, privileges: Privileges, plan: LoadPlan, written: int) -> None:
        """Make this before the commit, while `notes` can still reach the result."""
        assert plan.old is not None
        self._session, self._table = session, plan.old
        self.notes: list[str] = []
        name = plan.old.name
        self._identities = [column for column in plan.column_mapping.targets if column.identity]
        if self._identities and not privileges.allows("ALTER", name):
            self.notes += (
                f"{identities.describe_position(c)} (it needs ALTER on the table)" for c in self._identities
            )
            self._identities = []
        is_stale = written > _GATHER_ABOVE * (read_storage(session, name).get("num_rows") or 0)
        self._gathers = is_stale and privileges.may_analyze(name.schema)
        if is_stale and privileges.are_known and not self._gathers:
            self.notes.append("fresh statistics (they need ANALYZE ANY, or the table's owner)")

    def run(self) -> list[str]:
        """Each step commits. Returns what the server refused."""
        session, table, steps = self._session, self._table, list[Step]()
        for column in self._identities:
            steps += identities.plan_move(session, table.name, column, table.details[column.name])
        return run_steps(session, [*steps, gather_statistics(table.name)] if self._gathers else steps)
