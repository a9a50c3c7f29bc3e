"""Keeps the store and the stream from growing for ever."""

from datatrans.store import Store, events, firings, intake, processes, runs, shifts
from datatrans.stream import Stream

_PAUSE, _PAUSE_WITH_MORE = 60, 0.05


def prune(store: Store, stream: Stream | None) -> float:
    """One round, in short transactions. Returns the seconds until the next."""
    age, pruned = store.settings.history, []
    for prune_some in (firings.prune_firings, events.prune_events, intake.prune_rejects, runs.prune_runs):
        with store.write() as db:
            pruned.append(prune_some(db, age))
    with store.write() as db:
        events.prune_arrivals(db)
        shifts.prune_shifts(db)
        processes.prune_processes(db)
        cursor = intake.read_cursor(db)
    if stream:
        stream.trim(cursor)
    return _PAUSE_WITH_MORE if max(pruned) >= 100 else min(_PAUSE, age)
