"""A source table in an open snapshot, as the job sees it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from datatrans.databases.hashing.row_hash import NoHashesError, RowHash
from datatrans.databases.oracle.catalog.attachments import list_filters
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.hiding import hide_columns, select_masked
from datatrans.databases.oracle.catalog.privileges import Privileges
from datatrans.databases.oracle.catalog.reshaping import add_columns, declare_key, describe_query
from datatrans.databases.oracle.catalog.tables import complete, describe
from datatrans.databases.oracle.hashes.forms import write_hash
from datatrans.databases.oracle.rows.fetch import OracleRows, PickedRows
from datatrans.databases.oracle.rows.parallel import MAX_STREAMS, Division, ParallelRows
from datatrans.databases.oracle.rows.ranges import Chunk, divide_by_partition, divide_by_rowid, hint_ranges
from datatrans.databases.oracle.session import (
    CARRIED_ROWID,
    Session,
    find_refusal,
    qualify,
    quote_name,
)
from datatrans.databases.portable.table import PortableTable
from datatrans.databases.protocol import Progress
from datatrans.databases.requests import ReadRequest
from datatrans.databases.rules.reshaping import evaluating
from datatrans.drivers.oracle import NO_SPACE
from datatrans.errors import DatatransError
from datatrans.model.layout import Layout, Referenced
from datatrans.model.names import TableName
from datatrans.parsing.sql import list_names

# With several chunks each, the streams end at about the same time, and a slot that turns idle still finds work.
_CHUNKS_PER_STREAM = 8
# SQL with these would give other values, or read the whole table, for each part of it.
_ACROSS_ROWS = {"ROWNUM", "OVER"}

if TYPE_CHECKING:
    from datatrans.databases.hashing.differences import Hashed, Numbers
    from datatrans.databases.oracle.hashes.scan import HashScan


@dataclass(frozen=True)
class OracleTable:
    session: Session
    request: ReadRequest
    notes: list[str] = field(default_factory=list)
    visible: OracleDefinition | None = None
    """Its definition as the job has it, if that leaves out or adds columns, or gives it a key."""
    masking: str | None = None
    """If columns are masked or added, a query that stands for the table. It holds the job's filters, which see the real values."""
    picked: Sequence[str] | None = None
    """The ROWIDs of the only rows to read."""

    def to_portable(self) -> PortableTable:
        session, table = self.session, self._definition
        for policy in () if self.request.query else list_filters(session, Privileges(session), table.name):
            self._note(f"Whatever the source's {policy} hides is not copied.")
        if table.has_row_archival:
            self._note("The archived rows are not copied, since ROW ARCHIVAL hides them.")
        return PortableTable(table, self.read_rows())

    zoned_literal = "TIMESTAMP"

    def describe_layout(self) -> Layout:
        columns = self._describe_whole().columns
        return Layout((self.request.table,), {column.name: at for at, column in enumerate(columns)})

    def list_referenced(self) -> list[Referenced]:
        describe_once, name = cache(partial(describe, self.session)), self.request.table
        reached = [Referenced(column.name, (name,), column.name) for column in self._definition.columns]
        own = len(reached)
        for column, (table,), other in reached:
            parent = describe_once(table)
            for key in parent.all_foreign_keys if parent else ():
                if other in key.columns:
                    found = Referenced(column, (key.parent,), key.parent_columns[key.columns.index(other)])
                    reached += [] if found in reached else [found]
        return reached[own:]

    def quote(self, name: str) -> str:
        return quote_name(name)

    def narrow(self, condition: str) -> "OracleTable":
        return replace(self, request=replace(self.request.narrow(condition), splitting=None))

    def read_rows(self, aggregates: str = "") -> OracleRows:
        from_clause, splitting = self.select_rows(), self.request.splitting
        if aggregates:
            return OracleRows(self.session, f"(SELECT {aggregates} FROM {from_clause}) a")
        if self.picked is not None:
            return PickedRows(
                self.session, lambda test: self.narrow(f"{self._rowid} {test}").select_rows(), self.picked
            )
        if splitting and self._division:
            return ParallelRows(self.session, from_clause, self._division, splitting, self.note_fewer_streams)
        return OracleRows(self.session, from_clause)

    @contextmanager
    def hash_rows(self, row_hash: RowHash, progress: Progress | None) -> Iterator["OracleHashes"]:
        from datatrans.databases.oracle.hashes.scan import holding_rows, scan_hashes

        session, snapshot = self.session, self.request.snapshot
        if not (rowid := self._rowid) or self._is_across_rows:
            raise NoHashesError("the source's rows cannot be found again by ROWID")
        sql = write_hash(row_hash, session)
        with (
            nullcontext() if snapshot and snapshot.name else holding_rows(session),
            scan_hashes(session, row_hash, sql, rowid, self.select_rows(), progress) as scan,
        ):
            yield OracleHashes(self, scan)

    @property
    def _rowid(self) -> str | None:
        """The SQL for a row's ROWID, if it has a physical one."""
        return (CARRIED_ROWID if self.masking else "ROWID") if self._definition.is_heap else None

    @property
    def _carried(self) -> list[str]:
        """What a query that stands for these rows selects beside their columns."""
        return [f"{self._rowid} AS {CARRIED_ROWID}"] if self._rowid else []

    @property
    def _is_across_rows(self) -> bool:
        return any(list_names(sql) & _ACROSS_ROWS for sql in (*self.request.conditions, self.masking or ""))

    def count_rows(self, limit: int | None = None) -> int:
        return self.session.count_rows(self.select_rows(), limit)

    def reshape(self) -> tuple["OracleTable", bool]:
        """Also returns whether a column is hidden. Filters see the real values, and added columns and the slice what is left."""
        table, is_hiding = self._hide_columns() if self.request.column_rules else (self, False)
        if self.request.added or (self.request.slice and is_hiding):
            visible, masking = add_columns(
                self.session, table._definition, table.request, table.select_rows(), table._carried
            )
            request = replace(table.request, conditions=())
            table = replace(table, request=request, visible=visible, masking=masking)
        if self.request.primary_keys:
            visible, notes = declare_key(table._definition, table.request)
            self.notes.extend(notes)
            table = replace(table, visible=visible)
        if self.request.slice:
            with evaluating("slice", "source"):
                (table := table.narrow(self.request.slice)).narrow("1 = 0").count_rows()
        return table, is_hiding

    def _hide_columns(self) -> tuple["OracleTable", bool]:
        """Also returns whether any is hidden."""
        visible, hidden, notes = hide_columns(self._definition, self.request.column_rules)
        self.notes.extend(notes)
        table = replace(self, visible=visible)
        if hidden.masks:
            masking = select_masked(visible, hidden.masks, table.select_rows(), table._carried)
            table = replace(table, masking=masking, request=replace(table.request, conditions=()))
        if hidden:
            # With no row read, an error is about the SQL itself, and may be shown.
            table.narrow("1 = 0").count_rows()
        return table, bool(hidden)

    def select_rows(self, chunk: Chunk | None = None) -> str:
        """The SQL that follows FROM. The line break ends a comment in a user's condition."""
        request, chunk = self.request, chunk or Chunk()
        from_clause = f"({request.query}\n)" if request.query else qualify(request.table)
        if chunk.partition:
            from_clause += f" PARTITION ({quote_name(chunk.partition)})"
        if request.snapshot and request.snapshot.name:
            from_clause += f" AS OF SCN {int(request.snapshot.name)}"
        if request.query:
            from_clause += f" {quote_name(request.table.name)}"
        if self.masking:
            from_clause = f"({self.masking}) masked"
        bounds = chunk.list_conditions(CARRIED_ROWID if self.masking else "ROWID")
        where = " AND ".join([*(f"({each}\n)" for each in request.conditions), *bounds])
        return f"{from_clause} WHERE {where}" if where else from_clause

    def describe_other(self, name: TableName) -> OracleDefinition:
        return (
            (self.visible or self._describe_whole())
            if name == self.request.table
            else _describe(self.session, name)
        )

    def _describe_whole(self) -> OracleDefinition:
        return (
            describe_query(self.session, self.request)
            if self.request.query
            else _describe(self.session, self.request.table)
        )

    def note_fewer_streams(self, reason: str) -> None:
        self._note(f"The table was read in fewer streams ({reason.rstrip('.')}).")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    @cached_property
    def _definition(self) -> OracleDefinition:
        if self.visible or self.request.query:
            return self.describe_other(self.request.table)
        return complete(self.session, self._describe_whole())

    @cached_property
    def _division(self) -> Division | None:
        if self._is_across_rows:
            self.note_fewer_streams("the ROWNUM or OVER in its SQL would start anew in each")
            return None
        found: list[Chunk] = []
        if refusal := find_refusal(lambda: found.extend(self._divide()), *NO_SPACE):
            self.note_fewer_streams(refusal)
        elif not found:
            self.note_fewer_streams("the table has neither partitions nor ROWIDs to divide it by")
        if refusal or not found:
            return None
        chunks = [self.select_rows(chunk) for chunk in found]
        if found[0].partition:
            return Division(chunks)
        rests = [self.select_rows(replace(chunk, end=None)) for chunk in found]
        return Division(chunks, hint_ranges(self.request.table), rests)

    def _divide(self) -> list[Chunk]:
        session, table, splitting = self.session, self._definition, self.request.splitting
        assert splitting is not None
        streams = min(splitting.streams, MAX_STREAMS)
        chunks = divide_by_partition(session, table.name) if table.is_partitioned and not self.masking else []
        if table.is_heap and len(chunks) < 2 * streams:
            chunks = divide_by_rowid(session, table.name, splitting.rows, streams * _CHUNKS_PER_STREAM)
        if chunks:
            session.has_rows(self.narrow("1 = 0").select_rows(chunks[-1]))
        return chunks


@dataclass(frozen=True)
class OracleHashes:
    table: OracleTable
    scan: "HashScan"
    max_picked = math.inf

    def read_hashes(self) -> Iterator["Hashed"]:
        return self.scan.read_hashes()

    def pick(self, locators: "Numbers") -> OracleTable:
        return replace(self.table, visible=self.table._definition, picked=self.scan.list_rowids(locators))


def _describe(session: Session, name: TableName) -> OracleDefinition:
    if (table := describe(session, name)) is None:
        raise DatatransError(f"The source has no table {name}.")
    return table
