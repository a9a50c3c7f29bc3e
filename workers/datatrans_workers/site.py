"""A job's three databases, as one process sees them."""

from functools import cached_property

from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.placement import Placement, Watch
from datatrans.repository import Repository
from datatrans_workers.database import open_source, open_target
from datatrans_workers.naming import Naming
from datatrans_workers.scope import Catalog


class Site:
    def __init__(self, job: Job, lease: float) -> None:
        self.job = job
        self.source = open_source(job.source)
        self.target = open_target(job.target)
        self.repository = Repository(job, lease) if job.repository else None

    @cached_property
    def naming(self) -> Naming:
        naming = Naming(self.job, self.source, self.target)
        naming.read_catalog()
        return naming

    def read_catalog(self) -> Catalog:
        return Catalog(self.job, self.source, self.naming)

    def survey(self) -> tuple[list[Watch], bool]:
        """Find the watched tables, and whether source and target are one database. Changes nothing."""
        catalog = self.read_catalog()
        same_database = self.target.is_same_database(self.source)
        watches = catalog.resolve(self.repository.list_watched() if self.repository else None)
        if same_database:
            self.check_apart([w.placement for w in watches if not w.placement.problem])
        return watches, same_database

    def check_apart(self, placements: list[Placement]) -> None:
        """For a source and a target that are one database."""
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
