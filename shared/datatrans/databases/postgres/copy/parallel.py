"""Copies one large table in several streams, where a single one leaves the target waiting.

The load's own connections take page ranges straight into the table. Further streams read other ranges in
the same snapshot and put them in a staging table, which the load's transaction takes over and drops.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Protocol

from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.client.quoting import literal, qualify
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.copy.reader import CopyTarget
from datatrans.databases.postgres.load.staging_tables import MAY_CREATE, make_private, name_staging
from datatrans.databases.postgres.scan import PAGE
from datatrans.databases.postgres.snapshots import IS_IMPORTABLE, SNAPSHOT
from datatrans.databases.postgres.source import PostgresTable, check_intact
from datatrans.databases.protocol import Progress
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, LoginRefusedError
from datatrans.model.names import quote

# Each range ends with the pipe running empty, so they are made long; but idle slots can only take new ones.
_FIRST_PAGES, _RANGE_SECONDS = 256, 2
_MAX_STREAMS = 16
# Streams are added if the target's backend is waiting for data in this share of the samples.
_SAMPLES, _SAMPLE_EVERY, _STARVED = 20, 0.02, 0.7
_IS_WAITING = "SELECT to_json(wait_event = 'ClientRead') FROM pg_stat_get_activity($1::int)"


class CopyRange(Protocol):
    def __call__(self, source: Session, target: Session, table: CopyTarget, *conditions: str) -> int:
        """Copy the rows that meet the conditions, and return their number."""


def locate_staging(request: LoadRequest) -> str:
    return qualify(name_staging(request, "s"))


def can_split(request: LoadRequest, source: PartitionTree, old: PartitionTree | None) -> bool:
    job = request.job
    return (
        job.degree > 1
        and 0 < job.split_above * 1_000_000 <= source.size
        and source.has_ctid
        # Several statements would fire triggers several times, and an INSERT would fire rules.
        and not job.fire_triggers
        and not (old and old.root.has_rules)
    )


class ParallelCopy:
    def __init__(
        self, request: LoadRequest, table: PostgresTable, target: Session, columns: list[Column],
        copy_range: CopyRange, progress: Progress,
    ) -> None:  # fmt: skip
        self._request, self._table, self._target = request, table, target
        self._columns, self._copy_range, self._progress = columns, copy_range, progress
        self._staging = locate_staging(request)
        self._pages, self._next_page = max(member.size for member in table.tree.members) // PAGE, 0
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self._streams: list[Future[int]] = []
        self._sessions: list[Session] = []

    def copy_into(self, into: CopyTarget) -> int:
        target = self._target
        may_log_in = target.client.watch.may_log_in and self._table.session.client.watch.may_log_in
        may_share = may_log_in and self._table.session.fetch_prepared(*IS_IMPORTABLE)
        if not (may_share and target.fetch_prepared(MAY_CREATE, self._request.target.schema)):
            return self._copy_range(self._table.session, target, into)
        snapshot = self._table.session.fetch_prepared("SELECT to_json(pg_export_snapshot())")
        backend = target.fetch_prepared("SELECT to_json(pg_backend_pid())")
        with ThreadPoolExecutor(_MAX_STREAMS, "stream") as pool:
            try:
                adding = pool.submit(self._add_streams, pool, snapshot, backend)
                own = self._copy_ranges(self._table.session, target, into)
                self._is_over.set()
                self._wait_for([adding])
                staged = sum(self._wait_for(self._streams))
            except BaseException:
                self._is_over.set()
                for session in self._sessions:
                    session.interrupt()
                raise
        if self._streams:
            columns = ", ".join(quote(column.name) for column in self._columns)
            if into.freeze:
                # An INSERT cannot freeze, and an older snapshot would see the frozen rows alone. So none stay frozen.
                own_rows = f"INSERT INTO {self._staging} SELECT {columns} FROM ONLY {into.table}"
                target.run(own_rows, "SET CONSTRAINTS ALL IMMEDIATE", f"TRUNCATE ONLY {into.table}")
                own, staged = 0, own + staged
            insert = f"INSERT INTO {into.table} ({columns}) OVERRIDING SYSTEM VALUE TABLE {self._staging}"
            checks.check_counts(staged, target.run(insert))
            target.run(f"DROP TABLE {self._staging}")
        return own + staged

    def _take_range(self, pages: int) -> str | None:
        """The last has no end, so every row is in exactly one, whatever the sizes said."""
        with self._lock:
            first = self._next_page
            if first > self._pages:
                return None
            if self._streams:
                # Smaller towards the end, so that the streams finish together.
                pages = min(pages, 1 + (self._pages - first) // (1 + len(self._streams)))
            self._next_page = end = first + pages
        return f"ctid >= '({first},0)'" + (f" AND ctid < '({end},0)'" if end <= self._pages else "")

    def _copy_ranges(self, source: Session, target: Session, into: CopyTarget) -> int:
        rows, pages = 0, max(1, min(self._pages // 64, _FIRST_PAGES))
        while condition := self._take_range(pages):
            began = time.monotonic()
            rows += self._copy_range(source, target, into, condition)
            pages = max(1, round(pages * min(2, _RANGE_SECONDS / (time.monotonic() - began))))
            for stream in self._streams:
                if stream.done():
                    stream.result()
        return rows

    def _wait_for(self, futures: list[Future[int]]) -> list[int]:
        while wait(futures, timeout=0.2).not_done:
            self._progress.advance(0, 0)
        return [future.result() for future in futures]

    @contextmanager
    def _open(self, like: Session) -> Iterator[Session]:
        self._sessions.append(session := like.copy())
        try:
            yield session
        except LoginRefusedError:
            # Each further table would cost another failed login.
            like.client.watch.may_log_in = False
            raise
        finally:
            session.rollback()
            session.close()

    def _add_streams(self, pool: ThreadPoolExecutor, snapshot: str, backend: int) -> int:
        """Add streams whenever the target starves and slots are idle. Failing to is not the fault of the load."""
        with suppress(DatatransError), self._open(self._target) as control:
            while not self._is_over.is_set():
                if self._is_starved(control, backend):
                    wanted = min(self._request.rest_of_run.borrow_slots(), _MAX_STREAMS - 1)
                    if wanted and not self._streams:
                        columns = ", ".join(f"{quote(column.name)} {column.type}" for column in self._columns)
                        control.begin(self._request.session_name)
                        control.run(
                            f"CREATE UNLOGGED TABLE {self._staging} ({columns}) WITH (autovacuum_enabled = off)"
                        )
                        make_private(control, self._staging)
                        control.commit()
                    self._streams += [
                        pool.submit(self._stream, snapshot) for _ in range(wanted - len(self._streams))
                    ]
                self._is_over.wait(2)
        return len(self._streams)

    def _is_starved(self, control: Session, backend: int) -> bool:
        control.begin(self._request.session_name, "READ ONLY")
        waiting, began, busy = 0, time.monotonic(), time.process_time()
        for _ in range(_SAMPLES):
            if self._is_over.wait(_SAMPLE_EVERY):
                return False
            control.run("SELECT pg_stat_clear_snapshot()")
            waiting += bool(control.fetch_prepared(_IS_WAITING, backend))
        control.commit()
        # If it is this process that the target waits for, more of its threads would not help.
        is_idle = time.process_time() - busy < (time.monotonic() - began) / 2
        return is_idle and waiting >= _STARVED * _SAMPLES

    def _stream(self, snapshot: str) -> int:
        name = self._request.session_name
        with self._open(self._table.session) as source, self._open(self._target) as target:
            try:
                source.begin(name, SNAPSHOT, [f"SET TRANSACTION SNAPSHOT {literal(snapshot)}"])
                target.begin(name)
            except DatatransError as error:
                self._target.client.watch.may_log_in &= not isinstance(error, LoginRefusedError)
                # No range is lost: the other streams take them all.
                return 0
            target.use_role_search_path()
            source.wire.withholds_errors = self._table.session.wire.withholds_errors
            if self._table.session.path.is_roles:
                source.use_role_search_path()
            rows = self._copy_ranges(source, target, CopyTarget(self._staging))
            if source.path.is_roles:
                # A function may have read a table for these rows alone.
                check_intact(source, [self._table])
            target.commit()
            return rows
