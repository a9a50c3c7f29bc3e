"""A job's three databases, as one process sees them."""

from collections.abc import Iterable
from functools import cached_property

from datatrans.databases.protocol import Source, Target
from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.model.connections import Connection, Engine
from datatrans.model.run_table import Placement, RunTable
from datatrans.repository.status_table import Repository
from datatrans.scope.naming import Naming
from datatrans.scope.selection import TableSelector

ROLES = ("source", "target", "repository")


def open_source(connection: Connection, patience: float) -> Source:
    """Each driver takes a fifth of a second to import, so only those in use are."""
    if connection.engine is Engine.ORACLE:
        from datatrans.databases.oracle.source import OracleSource

        return OracleSource(connection, patience)
    from datatrans.databases.postgres.source import PostgresSource

    return PostgresSource(connection, patience)


def open_target(connection: Connection, patience: float) -> Target:
    if connection.engine is Engine.ORACLE:
        from datatrans.databases.oracle.target import OracleTarget

        return OracleTarget(connection, patience)
    from datatrans.databases.postgres.target import PostgresTarget

    return PostgresTarget(connection, patience)


class JobConnections:
    def __init__(self, job: Job, lease: float) -> None:
        self.job = job
        self.source = open_source(job.source, lease)
        self.target = open_target(job.target, lease)
        self.repository = Repository(job, lease) if job.repository else None

    @cached_property
    def naming(self) -> Naming:
        naming = Naming(self.job, self.source, self.target)
        naming.read_catalog()
        return naming

    def list_unconnected(self, roles: Iterable[str] = ROLES) -> list[str]:
        return [role for role in roles if (database := getattr(self, role)) and not database.is_connected]

    def check(self, roles: Iterable[str] = ROLES) -> None:
        """Connect where need be. Raises OutageError for a database that is away, or cannot be written."""
        for role in roles:
            if role != "repository":
                getattr(self, role).check()
            elif self.repository:
                self.repository.check_connection()

    def read_catalog(self) -> TableSelector:
        return TableSelector(self.job, self.source, self.naming)

    def find_tables(self) -> tuple[list[RunTable], bool]:
        """Find the watched tables, and whether source and target are one database. Changes nothing."""
        catalog = self.read_catalog()
        same_database = self.target.is_same_database(self.source)
        tables = catalog.resolve(self.repository.list_watched() if self.repository else None)
        if same_database:
            self.check_no_overlap([w.placement for w in tables if not w.placement.problem])
        return tables, same_database

    def check_no_overlap(self, placements: list[Placement]) -> None:
        """Refuse a job whose source and target are one database if it would load a table that it reads."""
        if overlap := self.target.find_overlap(self.source, placements):
            read, loaded = (placement.source for placement in overlap)
            onto = "itself" if read == loaded else f"{read}, which this run reads"
            raise UsageError(
                f"The source and the target are the same database, so {loaded} would be copied onto {onto}. "
                "Give another target, or remap_schema or remap_table."
            )

    def interrupt(self) -> None:
        self.source.interrupt()
        self.target.interrupt()

    def rollback(self) -> None:
        self.target.rollback()
        self.source.rollback()

    def close(self) -> None:
        self.source.close()
        self.target.close()
        if self.repository:
            self.repository.close()
