"""Reads a little about every row of a table, in page ranges, so that each answer is a few large values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.protocol import Progress

if TYPE_CHECKING:
    from datatrans.databases.hashing.differences import Hashed, Numbers

PAGE = 8192
_PAGES_AT_ONCE = 4096
_GROUPS, _BYTES_AT_ONCE = 64, 8 << 20
_TID = [("page", ">u4"), ("item", ">u2")]


@dataclass(frozen=True)
class Scan:
    session: Session
    tree: PartitionTree
    conditions: Sequence[str] = ()
    progress: Progress | None = None
    is_slice: bool = False
    """The conditions hold a slice, which an index or a partition finds sooner than page ranges do."""

    def select_rows(self, *more_conditions: str) -> str:
        return self.tree.select_rows([*self.conditions, *more_conditions])

    def has_rows(self, *more_conditions: str) -> bool:
        return bool(
            self.session.fetch_value(
                f"SELECT to_json(true) FROM {self.select_rows(*more_conditions)} LIMIT 1"
            )
        )

    def count_rows(self) -> int:
        return self.start_count()()[0]

    def start_count(self, *conditions: str) -> Callable[[], list[int]]:
        """Its result is the number of rows, then the number that meet each condition."""
        counts = "".join(f", count(*) FILTER (WHERE {condition})" for condition in conditions)
        return self.session.start_fetch(
            f"SELECT json_build_array(count(*){counts}) FROM {self.select_rows()}"
        )

    def read_ranges(self, before: str, after: str) -> Iterator[list[bytes]]:
        """The binary results of a query for each range. The rows stand between the query's two halves."""
        sizes, first = [member.size // PAGE for member in self.tree.members], 0
        while first >= 0:
            end = first + max(1, _PAGES_AT_ONCE // max(1, sum(size > first for size in sizes)))
            is_last = end >= max(sizes)
            pages = f"ctid >= '({first},0)'" + ("" if is_last else f" AND ctid < '({end},0)'")
            found = self.session.fetch_binary(f"{before} {self.select_rows(pages)} {after}")
            if self.progress:
                self.progress.advance(0, sum(len(value) for row in found for value in row))
            yield from found
            first = -1 if is_last else end

    def read_hashes(self, row_hash: str) -> Iterator["Hashed"]:
        """Each ctid is packed as the partition's number, the page and the item, in 16, 32 and 16 bits.

        A view's rows have none, and are found again by their hashes.
        """
        import numpy as np

        numbers = {member.oid: number for number, member in enumerate(self.tree.members)}
        table, group = ("tableoid", "GROUP BY 1") if len(numbers) > 1 else (f"{self.tree.root.oid}::oid", "")
        has_ctid = self.tree.has_ctid
        if has_ctid and not (self.is_slice or self.tree.slice):
            found = self.read_ranges(
                f"SELECT {table}, string_agg(int8send({row_hash}), ''), string_agg(tidsend(ctid), '') FROM",
                group,
            )
        else:
            rows = f"SELECT {table}, {row_hash}, {'tidsend(ctid)' if has_ctid else 'NULL::bytea'} FROM {self.select_rows()} OFFSET 0"
            found = self._read_cursor(
                f"SELECT relation, string_agg(int8send(hash), ''), string_agg(tid, '') FROM ({rows}) r(relation, hash, tid) "
                f"GROUP BY 1, hash & {_GROUPS - 1}"
            )
        for oid, hashes, ctids in found:
            tids: Any = np.frombuffer(ctids, _TID)
            in_table = tids["page"].astype(np.uint64) << np.uint64(16) | tids["item"]
            if hashes and has_ctid:
                yield np.frombuffer(hashes, "<u8"), in_table | np.uint64(numbers[int.from_bytes(oid)] << 48)
            elif hashes:
                yield np.frombuffer(hashes, "<u8"), np.frombuffer(hashes, ">u8").astype(np.uint64)

    def _read_cursor(self, query: str) -> Iterator[list[bytes]]:
        """The first row's size tells how many may come at once."""
        session, wanted = self.session, 1
        # The planner cannot know how few the groups are.
        session.defer("SET LOCAL enable_sort = off")
        session.fetch_binary(f"DECLARE datatrans_hashes NO SCROLL CURSOR FOR {query}")
        while True:
            found = session.fetch_binary(f"FETCH {wanted} FROM datatrans_hashes")
            size = sum(len(value) for row in found for value in row)
            if self.progress:
                self.progress.advance(0, size)
            yield from found
            if len(found) < wanted:
                return session.defer("CLOSE datatrans_hashes", "SET LOCAL enable_sort = on")
            wanted = max(1, min(4 * _GROUPS, _BYTES_AT_ONCE * wanted // size))

    def select_ctids(self, ctids: "Numbers") -> str:
        """SQL that lists each row's `tableoid` and `ctid`."""
        return _select_pairs(self._write_oids(ctids), _write_tids(ctids))

    def is_at(self, ctids: "Numbers", row_hash: str = "") -> str:
        """A condition that is true of the rows at these ctids, or in a view of those with these values of `row_hash`."""
        if not self.tree.has_ctid:
            return f"({row_hash}) = ANY ('{{{','.join(map(str, ctids.view('int64').tolist()))}}}'::bigint[])"
        return self.is_among(self._write_oids(ctids), _write_tids(ctids))

    def is_among(self, oids: str, tids: str) -> str:
        """The same for two arrays in SQL. Each partition numbers its rows anew, so a ctid alone would match in all."""
        if len(self.tree.members) == 1:
            return f"ctid = ANY ({tids})"
        return f"(tableoid, ctid) IN ({_select_pairs(oids, tids)})"

    def _write_oids(self, ctids: "Numbers") -> str:
        oids = [str(member.oid) for member in self.tree.members]
        return "'{" + ",".join(oids[packed >> 48] for packed in ctids.tolist()) + "}'::oid[]"


def _select_pairs(oids: str, tids: str) -> str:
    return f"SELECT * FROM unnest({oids}, {tids}) stale(relation, tid)"


def _write_tids(ctids: "Numbers") -> str:
    return (
        "'{"
        + ",".join(f'"({packed >> 16 & 0xFFFFFFFF},{packed & 0xFFFF})"' for packed in ctids.tolist())
        + "}'::tid[]"
    )
