"""What a database must offer to be a source or a target. Each has a folder that implements it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from datatrans.connections import Connection, Engine
from datatrans.job import Job
from datatrans.names import TableName
from datatrans.placement import Placement, Watch
from datatrans.store.links import Link
from datatrans_workers.portable.table import OpenTable, Table

if TYPE_CHECKING:
    from datatrans_workers.scope import Scope

RECEIPTS = "datatrans_receipts"


@dataclass(frozen=True)
class Listed:
    """A table or view in a catalog."""

    name: TableName
    is_view: bool = False
    ancestors: tuple[TableName, ...] = ()
    """The partitioned tables above it, the root last."""
    size: int = 0
    rows: int = 0


@dataclass(frozen=True)
class Order:
    """One attempt's instructions."""

    job: Job
    watch: Watch
    scope: "Scope"
    leave_out: tuple[TableName, ...] = ()
    """Source partitions that are neither read nor emptied."""
    token: str = "plan"
    """The same for all attempts of a transfer."""
    attempt: int = 0
    receipt_key: str = ""
    """Transfers with this key never overlap, so the target need only remember the last one's token."""
    is_pending: Callable[[Watch], bool] = lambda _: True
    """Whether another table of the run is still to be loaded."""
    borrow_slots: Callable[[], int] = lambda: 0
    """Takes the run's idle slots until this attempt ends, and returns their number."""

    @property
    def source(self) -> TableName:
        return self.watch.placement.source

    @property
    def target(self) -> TableName:
        return self.watch.placement.target

    @property
    def session_name(self) -> str:
        return f"{self.session_prefix}{self.attempt}"

    @property
    def session_prefix(self) -> str:
        return f"datatrans {self.token} #"

    @property
    def conditions(self) -> list[str]:
        """The job's row filters for this table, as SQL of the source."""
        names = (self.source, *self.watch.placement.ancestors)
        return [query.condition for query in self.job.query if any(map(query.table.matches, names))]


class Progress(Protocol):
    def advance(self, rows: int, size: int) -> None:
        """Count rows and bytes that have been sent. Raises if the attempt is to stop."""


@dataclass
class Loaded:
    """A load that awaits its commit."""

    rows: int = 0
    skipped: str | None = None
    """Why nothing was loaded."""
    notes: list[str] = field(default_factory=list)
    """What was not carried over."""
    links: list[Link] = field(default_factory=list)


@dataclass
class Forecast:
    """What a load would do."""

    action: str = ""
    statements: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Difference:
    key: str
    kind: str
    """changed, missing (in the target) or extra."""


@dataclass(frozen=True)
class Comparison:
    source_rows: int
    target_rows: int
    equal: bool
    samples: Sequence[Difference] = ()


class Database(Protocol):
    """One connection, made when first needed and again after it breaks. Errors are DatatransErrors."""

    def list_tables(self) -> list[Listed]:
        """Leaves out the database's own tables, and RECEIPTS."""

    def list_schemas(self) -> list[str]: ...

    def end_attempts(self, order: Order) -> None:
        """End the sessions of this transfer's earlier attempts, where that is allowed."""

    def rollback(self) -> None:
        """Never fails: a connection that cannot roll back is closed."""

    def interrupt(self) -> None:
        """Called from another thread, to make whatever this connection is doing fail soon."""

    def close(self) -> None: ...


class Source(Database, Protocol):
    def to_portable_name(self, name: str) -> str:
        """The name as other engines should get it: lower case, if it is an ordinary one here."""

    def open_portable(self, order: Order) -> OpenTable:
        """The table for a target of any engine. `rollback` ends the reading."""

    def describe_table(self, name: TableName) -> Table:
        """Another table, while one is open."""


class Target(Database, Protocol):
    def from_portable_name(self, name: str) -> str: ...

    def is_same_database(self, source: Source) -> bool: ...

    def find_overlap(
        self, source: Source, placements: Sequence[Placement]
    ) -> tuple[Placement, Placement] | None:
        """Within one database: a table whose source is read, and one whose load would change that."""

    def load(self, order: Order, source: Source, progress: Progress) -> Loaded:
        """Lock, prepare, stream and check, all in one transaction that is left open."""

    def commit(self) -> None: ...

    def has_landed(self, order: Order, rows: int) -> bool:
        """Wait until no earlier attempt can still commit. False if none did, or if copying again is safe."""

    def clear_up(self, order: Order) -> None:
        """Remove what earlier attempts left outside their transaction."""

    def complete_link(self, detail: dict[str, Any]) -> bool:
        """Add or validate a link that `load` returned. False while one of its tables is missing."""

    def foresee(self, order: Order, source: Source) -> Forecast:
        """Changes nothing."""

    def compare(self, order: Order, source: Source) -> Comparison:
        """Changes nothing, and uses bounded memory."""


def _implementation(engine: Engine, role: str) -> Any:
    folder = {Engine.POSTGRESQL: "postgres", Engine.ORACLE: "oracle"}[engine]
    return getattr(import_module(f"datatrans_workers.{folder}.{role}"), f"{folder.title()}{role.title()}")


def open_source(connection: Connection) -> Source:
    source: Source = _implementation(connection.engine, "source")(connection)
    return source


def open_target(connection: Connection) -> Target:
    target: Target = _implementation(connection.engine, "target")(connection)
    return target
