"""What the store keeps of a load: before its commit, for a successor, and after it, for later loads and for triggers."""

from datatrans.actions import Method
from datatrans.databases.protocol import Loaded
from datatrans.databases.requests import LoadRequest
from datatrans.store import Db
from datatrans.store.events import record_table_updated
from datatrans.store.runs import links, run_tables
from datatrans.store.runs.layouts import save_layout
from datatrans.store.runs.loaded_columns import save_loaded_columns
from datatrans_workers.tasks.lease import Lease


def note_load(db: Db, lease: Lease, request: LoadRequest, loaded: Loaded) -> None:
    """A column that is being blanked counts as filled until the commit is known."""
    snapshot, placement = request.snapshot, request.run_table.placement
    lease.record_load(db, loaded, snapshot.as_of if snapshot and snapshot.name else None)
    links.save_links(db, request.run_id, request.run_table.target_key, loaded.links)
    save_loaded_columns(db, request.job, placement, [*loaded.columns, *loaded.blanked], loaded.parts)
    if loaded.layout:
        save_layout(db, request.job, placement, loaded.layout)


def note_commit(db: Db, lease: Lease, request: LoadRequest, loaded: Loaded | None, run_name: str) -> None:
    """`loaded` is None if the commit was an earlier attempt's."""
    if loaded and loaded.blanked:
        save_loaded_columns(db, request.job, request.run_table.placement, loaded.columns, loaded.parts)
    rows, changes = (loaded.rows, loaded.changes) if loaded else run_tables.find_result(db, lease.attempt.id)
    action = request.action
    has_written = (
        changes.written > 0 if changes else rows > 0 or action.empties or action.method is Method.CREATE
    )
    record_table_updated(db, request.target, run_name, has_written)
