"""Finds, for many small tables at once, those that neither end has written since the last SYNC or MERGE.

Their loads would do nothing, and cost five times as much. A table about which there is any doubt is left to its load.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from datatrans.databases.postgres import intact
from datatrans.databases.postgres.catalog.versions import Version, ask_version
from datatrans.databases.postgres.sequences import Position, ask_sequences, list_sequences
from datatrans.databases.postgres.session import Session, qualify
from datatrans.databases.postgres.snapshots import ASK_CONTENTS, SNAPSHOT, join_snapshot
from datatrans.databases.postgres.sync import marks
from datatrans.databases.postgres.sync.marks import SyncState
from datatrans.databases.postgres.sync.row_versions import find_newer, is_aging, write_is_newer
from datatrans.databases.protocol import Loaded
from datatrans.databases.requests import LoadRequest
from datatrans.databases.together import call_together
from datatrans.errors import BusyError, DatatransError, PassingError
from datatrans.model.changes import Changes, FoundBy
from datatrans.model.names import TableName
from datatrans.model.snapshot import Snapshot

# A batch holds all its tables' locks, which the server has limited room for.
_BATCH = 50
_MAX_SIZE = 2 * 1024 * 1024
_EXISTING = "SELECT json_agg(name) FROM json_array_elements_text($1) name WHERE to_regclass(name) IS NOT NULL"

_Sequences = list[tuple[str, Position | None]]


class _Marked(NamedTuple):
    request: LoadRequest
    columns: list[str]
    source: Version
    target: Version


def find_unchanged(
    source: Session, target: Session, requests: Sequence[LoadRequest]
) -> Iterator[tuple[LoadRequest, Loaded]]:
    small = [request for request in requests if request.run_table.size <= _MAX_SIZE and request.only_compares]
    marked = list(_read_marks(target, small)) if len(small) >= _BATCH else []
    for start in range(0, len(marked), _BATCH):
        batch = marked[start : start + _BATCH]
        ours, theirs = call_together(
            partial(
                _inspect,
                source,
                {table.request.source: table.source for table in batch},
                batch[0].request.snapshot,
            ),
            partial(_inspect, target, {table.request.target: table.target for table in batch}),
        )
        for request, columns, version, _ in batch:
            if request.source in ours and ours[request.source] == theirs.get(request.target):
                changes = Changes.of(version.rows, FoundBy.ROW_VERSIONS)
                yield request, Loaded(version.rows, columns=columns, changes=changes, is_idle=True)


def _read_marks(session: Session, requests: Sequence[LoadRequest]) -> Iterator[_Marked]:
    existing = set(session.fetch_alone(_EXISTING, [qualify(request.target) for request in requests]) or ())
    by_schema = defaultdict(list)
    for request in requests:
        if qualify(request.target) in existing:
            by_schema[request.target.schema].append(request)
    for first, *others in by_schema.values():
        if not session.fetch_alone(*marks.ask_access(first))[0]:
            continue
        stored = (
            session.fetch_alone(f"SELECT json_object_agg(target, mark) FROM {marks.locate_marks(first)}")
            or {}
        )
        for request in (first, *others):
            mark = request.target.name in stored and SyncState.from_json(stored[request.target.name])
            is_same = mark and mark.subject == request.digest(mark.columns, None)
            if (
                is_same
                and mark
                and mark.columns
                and mark.source
                and mark.source.rows >= (request.rules.min_rows or 0)
            ):
                yield _Marked(request, mark.columns, mark.source, mark.target)


def _inspect(
    session: Session, tables: dict[TableName, Version], shared: Snapshot | None = None
) -> dict[TableName, _Sequences]:
    """Those of the tables that are as their versions say, each with where its sequences stand."""
    try:
        return _read_batch(session, tables, shared)
    except DatatransError as error:
        if isinstance(error, PassingError) and not isinstance(error, BusyError):
            raise
        # One of them is locked, gone or forbidden, which its own load will deal with.
        return {}
    finally:
        session.rollback()


def _read_batch(
    session: Session, tables: dict[TableName, Version], shared: Snapshot | None
) -> dict[TableName, _Sequences]:
    session.begin(mode=SNAPSHOT if shared else "READ ONLY", then=join_snapshot(shared))
    session.open_path()
    counts = (
        f"(SELECT count(*) = {int(then.rows)} AND count(*) FILTER (WHERE {write_is_newer(then)}) = 0 FROM ONLY {qualify(name)})"
        for name, then in tables.items()
    )
    # The rows come first: reading them locks the tables, so that the versions cannot change any more.
    untouched = [
        name
        for name, is_same in zip(
            tables,
            session.fetch_value(f"SELECT pg_catalog.json_build_array({', '.join(counts)})"),
            strict=True,
        )
        if is_same
    ]
    checks = [ASK_CONTENTS, *map(intact.ask_table, untouched)] if shared else []
    session.prefetch(*map(ask_version, untouched), *map(ask_sequences, untouched), *checks)
    if shared and shared.name and session.fetch_prepared(*ASK_CONTENTS) != shared.contents:
        return {}
    found = {}
    for name in untouched:
        then, now = tables[name], Version(*session.fetch_prepared(*ask_version(name)))
        is_intact = not shared or not intact.find_change_of_table(session, name)
        if (
            is_intact
            and find_newer(then, now, bool(shared) and session.is_standby)
            and not is_aging(then, now)
        ):
            found[name] = [(sequence.column, sequence.position) for sequence in list_sequences(session, name)]
    return found
