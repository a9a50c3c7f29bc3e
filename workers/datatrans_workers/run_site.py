"""What a worker keeps between the tasks of one run: its job, its tables and its connections."""

from functools import cached_property

from datatrans.placement import Watch
from datatrans.store import Db, Store, runs, watched
from datatrans_workers.scope import Scope
from datatrans_workers.site import Site


class RunSite(Site):
    def __init__(self, store: Store, db: Db, run_id: int) -> None:
        self.run = runs.get_run(db, run_id)
        self.watches = watched.read_watches(db, run_id)
        super().__init__(self.run.read_job(store.cipher), store.settings.lease)

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.watches.values(), self.naming)

    def get_id(self, watch: Watch) -> int:
        return self._ids[watch.key]

    def list_family(self, watch: Watch) -> list[Watch]:
        """The other watched tables of the same partition tree."""
        return [other for other in self._families.get(watch.target_key, []) if other.key != watch.key]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {watch.key: watched_id for watched_id, watch in self.watches.items()}

    @cached_property
    def _families(self) -> dict[str, list[Watch]]:
        families: dict[str, list[Watch]] = {}
        for watch in self.watches.values():
            families.setdefault(watch.target_key, []).append(watch)
        return families
