"""Clears the way for staged rows: decides which foreign keys and triggers have to be set aside."""

from datatrans.errors import BusyError, DatatransError
from datatrans.job import TableAction
from datatrans.names import TableName
from datatrans_workers.database import Order, Progress
from datatrans_workers.oracle.aside import Aside
from datatrans_workers.oracle.catalog import list_foreign_keys
from datatrans_workers.oracle.keys import is_within_run
from datatrans_workers.oracle.locks import lock_tables
from datatrans_workers.oracle.plan import list_firing
from datatrans_workers.oracle.refill import Refill
from datatrans_workers.oracle.session import NO_SUCH_TABLE, NOT_ALLOWED, Session, has_code
from datatrans_workers.portable.table import ForeignKey

# Staged rows are worth waiting for: giving up would mean reading them again.
_PATIENCE = 60


class Way:
    def __init__(self, session: Session, order: Order, progress: Progress) -> None:
        self._session, self._order, self._progress = session, order, progress
        self._aside = Aside(session, order)
        self._has_set_aside = False
        self.awaited: list[ForeignKey] = []
        """The dropped keys that come back once both their tables are loaded."""

    def clear_for_refill(self, refill: Refill, action: str) -> list[ForeignKey]:
        """End with the table locked and nothing in the way. Returns the foreign keys that stay in force."""
        session, order = self._session, self._order
        while True:
            ours = [key for key in list_foreign_keys(session, order.target) if is_within_run(order, key)]
            tables = [order.target, *(table for key in ours for table in (key.child, key.parent))]
            lock_tables(session, tables, _PATIENCE, lambda: self._progress.advance(0, 0))
            keys = list_foreign_keys(session, order.target)
            # Oracle checks the other keys well enough: they cannot cascade, and are never set aside.
            deletes = action == TableAction.TRUNCATE
            doubtful = (
                key for key in keys if is_within_run(order, key) or (deletes and key.parent == order.target)
            )
            broken = [key for key in doubtful if refill.breaks(session, key, keys)]
            if outside := [key for key in broken if not is_within_run(order, key)]:
                raise _blame(outside[0])
            triggers = list_firing(session, order, action)
            if not broken and not triggers:
                return keys
            # DDL ends the transaction and its locks, so everything is looked at again afterwards.
            session.rollback()
            for key in broken:
                self._drop_key(key)
            for trigger in triggers:
                self._disable_trigger(trigger)

    def clear_for_replace(self, refill: Refill) -> None:
        """A key would follow the old table through its rename."""
        session, order = self._session, self._order
        incoming = [key for key in list_foreign_keys(session, order.target) if key.child != order.target]
        for key in incoming:
            if not is_within_run(order, key) and refill.breaks(session, key, incoming):
                raise _blame(key)
        for key in incoming:
            self._drop_key(key)

    def put_back(self, has_landed: bool) -> str:
        """Returns what could not be put back, in words."""
        if not self._has_set_aside:
            return ""
        stuck = self._aside.put_back(only_own=True, but=tuple(self.awaited) if has_landed else ())
        return " ".join(
            f"Foreign key {key.name} of {key.child} stays set aside until the next load: {why}"
            for key, why in stuck.items()
        )

    def _drop_key(self, key: ForeignKey) -> None:
        self._has_set_aside = True
        try:
            self._aside.drop_key(key)
        except DatatransError as error:
            if has_code(error, NO_SUCH_TABLE):
                raise BusyError(f"foreign key {key.name} was changed meanwhile") from None
            raise
        if is_within_run(self._order, key):
            self.awaited.append(key)

    def _disable_trigger(self, trigger: TableName) -> None:
        self._has_set_aside = True
        try:
            self._aside.disable_trigger(trigger)
        except DatatransError as error:
            if not has_code(error, NOT_ALLOWED):
                raise
            raise DatatransError(
                f"Trigger {trigger} would fire, and this user cannot turn it off. "
                "Connect as its owner, or give fire_triggers=true."
            ) from None


def _blame(key: ForeignKey) -> DatatransError:
    remedy = "Mend the rows." if key.child == key.parent else "Copy both tables in one run, or mend the rows."
    return DatatransError(
        f"Rows of {key.child} would lose their parent in {key.parent} (foreign key {key.name}). {remedy}"
    )
