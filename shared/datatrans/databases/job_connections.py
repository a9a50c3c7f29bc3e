"""A job's three databases, as one process sees them."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from queue import SimpleQueue
from typing import TypeVar

from datatrans.databases.protocol import Source, Target
from datatrans.errors import ConnectionLimitError, DatatransError, UsageError
from datatrans.job import Job
from datatrans.job.fields import PER_TABLE, ROLES
from datatrans.model.connections import Connection, Engine
from datatrans.model.names import TableName
from datatrans.model.run_table import Placement, RunTable
from datatrans.model.slots import Purpose
from datatrans.repository.status_table import Poll, Repository
from datatrans.scope.naming import Naming
from datatrans.scope.order import order_tables
from datatrans.scope.scope import Scope
from datatrans.scope.selection import TableSelector

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_NO_TABLE = "(source_query)"


def open_source(
    connection: Connection,
    stall_timeout: float,
    may_read: Callable[[str], bool] = bool,
    timezone: str | None = None,
) -> Source:
    """Each driver takes a fifth of a second to import, so only those in use are."""
    if connection.engine is Engine.ORACLE:
        from datatrans.databases.oracle.source import OracleSource

        return OracleSource(connection, stall_timeout, may_read, timezone=timezone)
    from datatrans.databases.postgres.source import PostgresSource

    return PostgresSource(connection, stall_timeout, timezone)


def open_target(connection: Connection, stall_timeout: float, timezone: str | None = None) -> Target:
    if connection.engine is Engine.ORACLE:
        from datatrans.databases.oracle.target import OracleTarget

        return OracleTarget(connection, stall_timeout, timezone=timezone)
    from datatrans.databases.postgres.target import PostgresTarget

    return PostgresTarget(connection, stall_timeout, timezone)


def _check_apart(tables: Sequence[RunTable]) -> None:
    first: dict[str, RunTable] = {}
    for table in tables:
        if (
            other := first.setdefault(table.target_key, table)
        ) is not table and other.placement.target != table.placement.target:
            raise UsageError(
                f"publish: {other.placement.source} and {table.placement.source} belong to one partitioned table, which a "
                "group takes only once. Name that table, and leave its partitions out."
            )


class JobConnections:
    def __init__(self, job: Job, lease: float) -> None:
        self.job, self._lease = job, lease
        self._siblings: list[JobConnections] = []
        self.left_out: str | None = None
        """What the job's schemas hold besides tables, once `find_tables` has looked."""
        self.source = open_source(job.source, lease, self._may_mean_schema, job.timezone)
        self.target = open_target(job.target, lease, job.timezone)
        self.repository = Repository(job, lease) if job.repository else None

    def take_sessions(self, earlier: "JobConnections") -> None:
        """Go on with those of the same job, whose plans and catalog caches are warm. The rest of `earlier` is closed."""
        if all(
            getattr(earlier.job, key) == getattr(self.job, key) for key in ("source", "target", "timezone")
        ):
            self.source, earlier.source, self.target, earlier.target = (
                earlier.source,
                self.source,
                earlier.target,
                self.target,
            )
        earlier.close()

    def _may_mean_schema(self, schema: str) -> bool:
        """Whether the job may copy or name a table of this schema."""
        job = self.job
        if job.remap_table or not job.has_scope:
            return True
        named = (
            *job.tables,
            *job.exclude_tables,
            *(
                rule.table
                for rules in (job.query, job.check, job.incremental, job.add_columns, job.source_query)
                for rule in rules
            ),
            *(rule.table for key in PER_TABLE for rule in getattr(job, key) if rule.table),
            *(column.table for _, column in job.column_rules.list_references()),
        )
        return any(word.matches(schema) for word in (*job.schemas, *(table.owner for table in named)))

    @cached_property
    def naming(self) -> Naming:
        naming = Naming(self.job, self.source, self.target)
        naming.read_catalog()
        return naming

    def list_unconnected(self, roles: Iterable[str] = ROLES) -> list[str]:
        return [role for role in roles if (database := getattr(self, role)) and not database.is_connected]

    def check(self, roles: Iterable[str] = ROLES) -> None:
        """Connect where need be. Raises OutageError for a database that is away, or cannot be written.

        A full server is reported last, since it is waited for, and would hide another's wrong password meanwhile.
        """
        full = None
        for role in roles:
            try:
                if role != "repository":
                    getattr(self, role).check()
                elif self.repository:
                    self.repository.check_connection()
            except ConnectionLimitError as error:
                full = full or error
        if full:
            raise full

    def connect(self, roles: Iterable[str]) -> None:
        """The same, but whether the repository can be written is left for the next claim to show."""
        for role in roles:
            self.repository.connect() if role == "repository" and self.repository else self.check([role])

    def read_catalog(self) -> TableSelector:
        return TableSelector(self.job, self.source, self.naming)

    def find_tables(self, poll: Poll | None = None) -> tuple[list[RunTable], bool]:
        """Find the watched tables, and whether source and target are one database. Changes nothing."""
        if self.job.tablespace and self.job.target.engine is not Engine.ORACLE:
            raise UsageError(
                "tablespace is for an Oracle target. On PostgreSQL, leave it out and run: ALTER ROLE … SET default_tablespace = …"
            )
        catalog = self.read_catalog()
        same_database = self.target.is_same_database(self.source)
        tables = catalog.resolve(self.repository.list_watched(poll) if self.repository else None)
        self.left_out = catalog.describe_left_out(tables)
        if self.job.is_group:
            _check_apart(tables)
        if same_database:
            self.check_no_overlap([w.placement for w in tables if not w.placement.problem])
        return tables, same_database

    def order_tables(self, tables: Sequence[RunTable]) -> list[RunTable]:
        """No table of a group waits for its parents, since none is written before all are staged."""
        ordered = order_tables(tables, self.source.list_references(), self.target.list_references())
        return [replace(table, parents=()) for table in ordered] if self.job.is_group else ordered

    def carry_sequences(self, is_dry: bool = False) -> list[TableName]:
        """Those of the job's schemas that no table uses."""
        if not self.job.schemas:
            return []
        sequences = self.target.carry_sequences(self.source, self.job, Scope([], self.naming), is_dry)
        if sequences.notes:
            more = (
                [f"There are {len(sequences.notes) - 5} more such notes."] if len(sequences.notes) > 5 else []
            )
            self.left_out = " ".join(filter(None, (self.left_out, *sequences.notes[:5], *more)))
        return sequences.carried

    def check_no_overlap(self, placements: list[Placement]) -> None:
        """Refuse a job whose source and target are one database if it would load a table that it reads."""
        # A query's name is not that of a table which it reads.
        placements = [
            replace(each, source=each.source._replace(name=_NO_TABLE))
            if self.job.find_source_query(each.source)
            else each
            for each in placements
        ]
        if overlap := self.target.find_overlap(self.source, placements):
            read, loaded = (placement.source for placement in overlap)
            onto = "itself" if read == loaded else f"{read}, which this run reads"
            raise UsageError(
                f"The source and the target are the same database, so {loaded} would be copied onto {onto}. "
                "Give another target, or remap_schema or remap_table."
            )

    def map_in_parallel(
        self,
        work: Callable[["JobConnections", _Item], _Result],
        items: Sequence[_Item],
        degree: int,
        roles: Sequence[str],
    ) -> Iterator[_Result]:
        """The results in order. Up to `degree` threads have connections of their own, as far as the servers allow."""
        free: SimpleQueue[JobConnections] = SimpleQueue()
        free.put(self)
        optional = self.job.map_connections(lambda each: each.for_purpose(Purpose.STREAM))

        def take_turn(item: _Item) -> _Result:
            connections = free.get()
            try:
                return work(connections, item)
            finally:
                free.put(connections)

        def log_in() -> None:
            # One after the other, so that a password which has just been changed is tried once.
            with suppress(DatatransError):
                while len(self._siblings) + 1 < min(degree, len(items)) and not is_over.is_set():
                    self._siblings.append(sibling := JobConnections(optional, self._lease))
                    try:
                        sibling.check(roles)
                    except DatatransError:
                        self._siblings.pop().close()
                        raise
                    free.put(sibling)

        is_over, threads = threading.Event(), ThreadPoolExecutor(degree + 1, "parallel")
        try:
            threads.submit(log_in)
            yield from threads.map(take_turn, items)
        finally:
            is_over.set()
            threads.shutdown(cancel_futures=True)
            while self._siblings:
                self._siblings.pop().close()

    def interrupt(self) -> None:
        self.source.interrupt()
        self.target.interrupt()
        for sibling in list(self._siblings):
            sibling.interrupt()

    def rollback(self) -> None:
        self.target.rollback()
        self.source.rollback()

    def close(self) -> None:
        self.source.close()
        self.target.close()
        if self.repository:
            self.repository.close()
