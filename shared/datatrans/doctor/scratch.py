"""Tables of the doctor's own in a scratch schema, and copies between them by the product's source and target."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from datatrans.databases.job_connections import open_source, open_target
from datatrans.databases.loading import load_tables
from datatrans.databases.portable.table import Table
from datatrans.databases.portable.values import find_normaliser
from datatrans.databases.protocol import Loaded, Source, Target, Transaction
from datatrans.databases.requests import LoadRequest, ReadRequest
from datatrans.doctor.findings import NotTriedError
from datatrans.doctor.server import STALL_TIMEOUT, Server
from datatrans.errors import DatatransError, PassingError
from datatrans.job import Job
from datatrans.model.definition import History
from datatrans.model.names import TableName
from datatrans.model.run_table import Placement, RunTable
from datatrans.scope.naming import Naming
from datatrans.scope.scope import Scope

Row = tuple[Any, ...]


@dataclass(frozen=True)
class ScratchSchema:
    server: Server
    schemas: Sequence[str]


class _Naming(Naming):
    def __init__(self, job: Job, scratch: "Scratch") -> None:
        super().__init__(job, scratch.source, scratch.target)
        self._scratch = scratch

    def map_table(self, table: TableName, ancestors: tuple[TableName, ...] = ()) -> TableName:
        return self._scratch.name_copy(table)


class Scratch:
    """`close` removes all that was made."""

    def __init__(self, origin: ScratchSchema, destination: ScratchSchema, check: Callable[[], None]) -> None:
        """`check` raises if the doctor is to stop."""
        self.origin, self.destination, self.check = origin, destination, check
        self.source: Source = open_source(origin.server.connection, STALL_TIMEOUT)
        self.target: Target = open_target(destination.server.connection, STALL_TIMEOUT)
        self._copy_reader = open_source(destination.server.connection, STALL_TIMEOUT)
        self._prefix, self._count = f"datatrans_dr{secrets.token_hex(3)}_", 0
        self._tables: list[TableName] = []
        self._unfinished: list[LoadRequest] = []
        self._side_tables = [
            TableName(schema, name)
            for schema in destination.schemas
            for name in destination.server.side_tables
        ]
        self._were_missing: list[TableName] = []
        self._histories: dict[Placement, History] = defaultdict(History)

    def note_side_tables(self) -> None:
        self._were_missing = [table for table in self._side_tables if not self.target.has_table(table)]

    def name_table(self, schema: str | None = None) -> TableName:
        """A new name in the source. It is noted first, so that no fault can leave its table unnoted."""
        self._count += 1
        name = self.source.from_portable_name(f"{self._prefix}{self._count}")
        self._tables.append(table := TableName(schema or self.origin.schemas[0], name))
        return table

    def name_copy(self, table: TableName) -> TableName:
        schema = table.schema if self.origin is self.destination else self.destination.schemas[0]
        return TableName(schema, self.target.from_portable_name(f"{table.name.lower()}c"))

    def create(self, columns: str, *rows: str, schema: str | None = None) -> TableName:
        table = self.name_table(schema)
        self.set_up(
            table, f"CREATE TABLE {{}} ({columns})", *(f"INSERT INTO {{}} VALUES {row}" for row in rows)
        )
        return table

    def create_copy(self, table: TableName, columns: str, *rows: str) -> TableName:
        """The table that a copy of this one will find in the target."""
        copy = self.name_copy(table)
        self.set_up(
            copy, f"CREATE TABLE {{}} ({columns})", *(f"INSERT INTO {{}} VALUES {row}" for row in rows)
        )
        return copy

    def qualify(self, table: TableName) -> str:
        return self._find_server(table).qualify(table)

    def set_up(self, table: TableName, *statements: str) -> None:
        """In each statement, {} stands for the table."""
        with self.setting_up():
            self._find_server(table).run(*(sql.replace("{}", self.qualify(table)) for sql in statements))

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except PassingError:
            raise
        except DatatransError as error:
            raise NotTriedError(str(error)) from None

    def request(self, *tables: TableName, **parameters: object) -> list[LoadRequest]:
        """A run of these tables, with the parameters of a job."""
        connections = {"source": self.origin.server.connection, "target": self.destination.server.connection}
        job = Job(**connections, schemas="*", outage_timeout="30s", **parameters)
        placements = [Placement(table, self.name_copy(table)) for table in tables]
        run_tables = [RunTable(str(each.source), each, str(each.target), None) for each in placements]
        scope = Scope(run_tables, _Naming(job, self))
        return [
            LoadRequest(
                job,
                each,
                scope,
                (),
                secrets.token_hex(8),
                1,
                receipt_key=each.placement.target.name,
                find_history=self._histories.__getitem__,
            )
            for each in run_tables
        ]

    @contextmanager
    def load(self, request: LoadRequest) -> Iterator[tuple[Transaction, Loaded]]:
        """Load up to the commit."""
        self.check()
        self._unfinished.append(request)
        try:
            with self.target.transaction([request]) as transaction:
                yield transaction, load_tables([request], self.source, transaction, {request.target: self})[0]
        finally:
            self.roll_back()

    def commit(self, request: LoadRequest) -> Loaded:
        with self.load(request) as (transaction, loaded):
            if not loaded.skipped:
                transaction.commit()
            self._unfinished.pop()
            names = request.history.add_names((*loaded.columns, *loaded.parts))
            self._histories[request.run_table.placement] = History(
                names, loaded.record or request.history.record
            )
            return loaded

    def copy(self, *tables: TableName, **parameters: object) -> Loaded:
        """Load these in turn, and complete the links between them. Returns the last load."""
        loads = [self.commit(request) for request in self.request(*tables, **parameters)]
        for link in (link for loaded in loads for link in loaded.links):
            self.target.complete_link(link.detail)
        return loads[-1]

    @contextmanager
    def in_timezone(self, name: str) -> Iterator[None]:
        """Copy as a job with this `timezone` does."""
        usual = self.source, self.target
        with (
            closing(open_source(self.origin.server.connection, STALL_TIMEOUT, timezone=name)) as self.source,
            closing(open_target(self.destination.server.connection, STALL_TIMEOUT, name)) as self.target,
        ):
            try:
                yield
            finally:
                self.source, self.target = usual

    def advance(self, rows: int, size: int) -> None:
        self.check()

    def roll_back(self) -> None:
        self.target.rollback()
        self.source.rollback()

    def describe(self, table: TableName) -> Table:
        with self._find_reader(table).open_table(_ask_for(table)) as opened:
            return opened.to_portable().table

    def read(self, table: TableName) -> list[Row]:
        """The rows in portable form, sorted by their first column, which is a number."""
        with self._find_reader(table).open_table(_ask_for(table)) as opened:
            columns = opened.describe_other(table).columns
            with closing(opened.read_rows().read(columns)) as batches:
                rows = [row for batch in batches for row in zip(*batch.columns, strict=True)]
        normalisers = [find_normaliser(column.type) or (lambda value: value) for column in columns]
        normalised = (
            tuple(v and normalise(v) for normalise, v in zip(normalisers, row, strict=True)) for row in rows
        )
        return sorted(normalised, key=lambda row: (int(row[0]), repr(row)))

    def clear(self) -> list[str]:
        """Remove the tables made so far, and what their loads have left. Returns what could not be removed."""
        self.roll_back()
        self._copy_reader.rollback()
        tables, requests, destination = self._tables, self._unfinished, self.destination.server
        self._tables, self._unfinished = [], []
        copies = [self.name_copy(table) for table in tables]
        steps = [(f"the staging tables of {r.target}", partial(self.target.clean_up, r)) for r in requests]
        # Children were made after their parents.
        steps += ((str(table), partial(destination.drop, table)) for table in reversed(copies))
        steps += ((str(table), partial(self.origin.server.drop, table)) for table in reversed(tables))
        return _try_all(steps)

    def close(self) -> list[str]:
        """Returns what could not be removed."""
        try:
            left = self.clear()
            return left + _try_all(
                [(str(table), partial(self._clear_side_table, table)) for table in self._side_tables]
            )
        finally:
            for endpoint in (self.source, self.target, self._copy_reader):
                endpoint.close()

    def _clear_side_table(self, table: TableName) -> None:
        """Remove our rows, and the table too if it is new and then empty."""
        if not (self._count and self.target.has_table(table)):
            return
        self.target.rollback()
        server = self.destination.server
        names = [self.target.from_portable_name(f"{self._prefix}{n}c") for n in range(1, self._count + 1)]
        keys = ", ".join(
            f"'{key}'" for name in names for key in (name, hashlib.sha256(name.encode()).hexdigest())
        )
        server.run(f"DELETE FROM {server.qualify(table)} WHERE target IN ({keys})")
        if table in self._were_missing and not server.has_rows(table):
            server.drop(table)

    def _is_copy(self, table: TableName) -> bool:
        return table.name.lower().endswith("c")

    def _find_server(self, table: TableName) -> Server:
        return (self.destination if self._is_copy(table) else self.origin).server

    def _find_reader(self, table: TableName) -> Source:
        return self._copy_reader if self._is_copy(table) else self.source


def _ask_for(table: TableName) -> ReadRequest:
    return ReadRequest(table, (), (), None, "datatrans doctor", is_created=True)


def _try_all(steps: Sequence[tuple[str, Callable[[], object]]]) -> list[str]:
    failures = []
    for what, step in steps:
        try:
            step()
        except DatatransError as error:
            failures.append(f"{what} ({error})")
    return failures
