"""One load strategy for each `table_action`. No other code asks which action a job has.

A strategy decides what happens to a table that exists. A missing table is created under all of them.
"""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Protocol

from datatrans.job import TableAction


class TablePlanner(Protocol):
    """Each database turns these calls into its own statements, for one existing table."""

    def require_empty(self) -> None:
        """Fail if the table has rows."""

    def empty(self) -> None:
        """Remove the table's rows."""

    def insert(self) -> None:
        """Add the source's rows."""

    def merge(self) -> None:
        """Insert or update the source's rows by the table's primary key."""

    def sync(self) -> None:
        """Insert, update and delete rows until the table holds the source's."""

    def recreate(self) -> None:
        """Replace the table by one with the source's definition and rows."""


class RowChange(Enum):
    """What a load does to rows. It decides which triggers would fire, and which foreign keys are in the way."""

    INSERT = auto()
    UPDATE = auto()
    DELETE = auto()
    EMPTY = auto()


class Recovery(Enum):
    """How an attempt learns whether an earlier one, which was cleared to commit, did so."""

    REPEAT = auto()
    """It need not: loading again gives the same table."""
    RECEIPT = auto()
    """The load commits a receipt with its rows."""
    ROW_COUNT = auto()
    """The table was empty or missing, so its row count tells."""


class LoadStrategy(ABC):
    name: str
    recovery: Recovery
    changes = frozenset({RowChange.INSERT})
    keeps_rows = False
    """The old rows stay, so the load locks out writers only. Otherwise it locks out readers too."""
    drops_table = False
    skips_existing = False

    @abstractmethod
    def plan(self, table: TablePlanner) -> None:
        """Say what the load does to the table. `datatrans plan` prints the statements that come of it."""

    @property
    def empties(self) -> bool:
        return RowChange.EMPTY in self.changes

    @property
    def finds_changes(self) -> bool:
        """Whether it writes only the rows that differ."""
        return RowChange.UPDATE in self.changes

    @property
    def deletes(self) -> bool:
        return RowChange.DELETE in self.changes

    def catch_up(self) -> "LoadStrategy | None":
        """The strategy that brings a table which this one has loaded up to a later snapshot, if one can."""
        if self.recovery is Recovery.RECEIPT:
            return None
        return Sync() if self.loads_only_once else self

    @property
    def loads_only_once(self) -> bool:
        """Whether a table that it has loaded is refused or skipped the next time."""
        return self.recovery is Recovery.ROW_COUNT


class LoadIfEmpty(LoadStrategy):
    name, recovery = "LOAD", Recovery.ROW_COUNT

    def plan(self, table: TablePlanner) -> None:
        table.require_empty()
        table.insert()


class Truncate(LoadStrategy):
    name, recovery = "TRUNCATE", Recovery.REPEAT
    changes = frozenset({RowChange.EMPTY, RowChange.INSERT})

    def plan(self, table: TablePlanner) -> None:
        table.empty()
        table.insert()


class Append(LoadStrategy):
    name, recovery = "APPEND", Recovery.RECEIPT
    keeps_rows = True

    def plan(self, table: TablePlanner) -> None:
        table.insert()


class Merge(LoadStrategy):
    name, recovery = "MERGE", Recovery.REPEAT
    changes = frozenset({RowChange.UPDATE, RowChange.INSERT})
    keeps_rows = True

    def plan(self, table: TablePlanner) -> None:
        table.merge()


class Sync(LoadStrategy):
    name, recovery = "SYNC", Recovery.REPEAT
    changes = frozenset({RowChange.DELETE, RowChange.UPDATE, RowChange.INSERT})
    keeps_rows = True

    def plan(self, table: TablePlanner) -> None:
        table.sync()


class Replace(LoadStrategy):
    name, recovery = "REPLACE", Recovery.REPEAT
    drops_table = True

    def plan(self, table: TablePlanner) -> None:
        table.recreate()


class Skip(LoadStrategy):
    name, recovery = "SKIP", Recovery.ROW_COUNT
    skips_existing = True

    def plan(self, table: TablePlanner) -> None:
        """An existing table is left as it is."""


STRATEGIES: dict[TableAction | None, LoadStrategy] = {
    None: LoadIfEmpty(),
    TableAction.SYNC: Sync(),
    TableAction.TRUNCATE: Truncate(),
    TableAction.APPEND: Append(),
    TableAction.MERGE: Merge(),
    TableAction.REPLACE: Replace(),
    TableAction.SKIP: Skip(),
}


def choose_strategy(action: TableAction | None, is_catching_up: bool = False) -> LoadStrategy:
    strategy = STRATEGIES[action]
    return (is_catching_up and strategy.catch_up()) or strategy
