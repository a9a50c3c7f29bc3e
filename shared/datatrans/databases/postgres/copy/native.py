"""From PostgreSQL to PostgreSQL: no value is ever decoded here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from datatrans.databases import checks
from datatrans.databases.comparison import compare
from datatrans.databases.postgres import sequences
from datatrans.databases.postgres.catalog.dependencies import Dependencies, read_dependencies
from datatrans.databases.postgres.catalog.relation import Column
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID, BaseType, find_base
from datatrans.databases.postgres.copy.checksum import HashedTable
from datatrans.databases.postgres.copy.conversion import ColumnCast, choose_cast
from datatrans.databases.postgres.copy.parallel import ParallelCopy
from datatrans.databases.postgres.copy.reader import CopyTarget
from datatrans.databases.postgres.pipe import CopyOut, copy_in
from datatrans.databases.postgres.session import Session, literal
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.protocol import Progress
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, PassingError
from datatrans.model.inspection import Comparison
from datatrans.model.names import quote

_TYPE_OID = "SELECT to_json(to_regtype($1)::oid::bigint)"


@dataclass(frozen=True)
class _Pair:
    source: Column
    target: Column
    source_base: BaseType
    target_base: BaseType
    cast: ColumnCast


class NativeReader:
    def __init__(self, request: LoadRequest, table: PostgresTable, target: Session) -> None:
        self._request, self._table, self._target = request, table, target
        self.tree = table.tree

    def find_dependencies(self) -> Dependencies:
        return read_dependencies(self._table.session, self.tree)

    def match(self, columns: Sequence[Column], is_new: bool = False) -> "NativeCopier":
        own, pairs = self.tree.root.columns, []
        positions = checks.match_columns([column.name for column in own], [column.name for column in columns])
        for source, target in zip(own, (columns[position] for position in positions), strict=True):
            base = find_base(self._table.session, source)
            other = self._find_new_base(target, base) if is_new else find_base(self._target, target)
            cast = choose_cast(source.name, base, other, self._request.job.convert)
            pairs.append(_Pair(source, target, base, other, cast))
        self._table.open_path()
        return NativeCopier(self._request, self._table, self._target, pairs)

    def _find_new_base(self, column: Column, base: BaseType) -> BaseType:
        """The target may already have a domain of this name, over another type."""
        oid = column.type_oid >= FIRST_USER_OID and self._target.fetch_prepared(_TYPE_OID, column.type)
        return find_base(self._target, replace(column, type_oid=oid)) if oid else base


class NativeCopier:
    def __init__(
        self, request: LoadRequest, table: PostgresTable, target: Session, pairs: list[_Pair]
    ) -> None:
        self._request, self._table, self._target, self._pairs = request, table, target, pairs
        self._source, self._root = table.session, table.tree.root
        self._loaded = [pair for pair in pairs if not pair.target.generated]
        self._is_raw, self._target_encoding = self._source.encoding == "SQL_ASCII", target.encoding
        self.columns = [pair.target for pair in self._loaded]

    def check_readable(self) -> None:
        rows = f"SELECT {', '.join(pair.cast.value for pair in self._pairs)} FROM {self._table.select_rows()}"
        with self._source.savepoint():
            self._source.fetch_value(f"SELECT to_json(count(*)) FROM ({rows} LIMIT 0) nothing")

    def find_lossy_values(self) -> list[str]:
        found = (
            self._find_lossy_value(pair, pair.cast.is_lossy) for pair in self._loaded if pair.cast.is_lossy
        )
        return list(filter(None, found))

    def check_before_copy(self) -> None:
        """COPY would round such values without a word."""
        if lossy := self.find_lossy_values():
            raise DatatransError(" ".join(lossy))

    def _find_lossy_value(self, pair: _Pair, is_lossy: str) -> str | None:
        column, rows = quote(pair.source.name), self._table.select_rows(is_lossy)
        where = f"Column {column} does not fit the target's {pair.target.type}"
        try:
            with self._source.savepoint():
                value = self._source.fetch_value(
                    f"SELECT to_json(left({column}::text, 60)) FROM {rows} LIMIT 1"
                )
        except PassingError:
            raise
        except DatatransError as error:
            return f"{where}. {error}"
        return None if value is None else f"{where}: {value!r} would be changed.{pair.cast.hint}"

    def copy_into(self, into: CopyTarget, progress: Progress) -> int:
        def copy_range(source: Session, target: Session, table: CopyTarget, *conditions: str) -> int:
            reading = CopyOut(source, self._build_copy_out(*conditions))
            written = copy_in(target, self.build_copy_in(table), reading, progress)
            checks.check_counts(reading.rows, written)
            return written

        if into.may_split and self.columns:
            parallel = ParallelCopy(
                self._request, self._table, self._target, self.columns, copy_range, progress
            )
            return parallel.copy_into(into)
        return copy_range(self._source, self._target, into)

    def _build_copy_out(self, *more_conditions: str) -> str:
        values = ", ".join(pair.cast.value for pair in self._loaded)
        root, conditions = self._root, [*self._table.request.conditions, *more_conditions]
        plain = all(
            pair.cast.value == quote(pair.source.name) and not pair.source.generated for pair in self._loaded
        )
        if root.kind == "r" and values and plain and not conditions:
            rows = f"{root.sql} ({values})"
        else:
            rows = f"(SELECT {values} FROM {self._table.select_rows(*more_conditions)})"
        return f"COPY {rows} TO STDOUT ({self._options('SQL_ASCII')})"

    def build_copy_in(self, into: CopyTarget) -> str:
        columns = ", ".join(quote(pair.target.name) for pair in self._loaded)
        options = self._options(self._request.job.source_encoding or self._target_encoding)
        return f"COPY {into.table} {columns and f'({columns})'} FROM STDIN ({options}{', FREEZE' if into.freeze else ''})"

    def _options(self, raw_encoding: str) -> str:
        if self._is_raw:
            # The bytes pass as they are. CSV, since a backslash can be half of a character in some encodings.
            return f"FORMAT csv, ENCODING {literal(raw_encoding)}"
        same = all(
            pair.source_base == pair.target_base and pair.source_base.travels_in_binary
            # An array's binary form names its element type, which for a domain is not the base's.
            and not (pair.source_base.is_array and max(pair.source.type_oid, pair.target.type_oid) >= FIRST_USER_OID)
            for pair in self._loaded
        )  # fmt: skip
        return "FORMAT binary" if same else "FORMAT text"

    def list_needing_checksum(self) -> list[str]:
        """A composite or range type may have narrower parts on the target, or a column another expression."""
        return [
            quote(pair.target.name)
            for pair in self._pairs
            if pair.target_base.has_parts
            or (
                pair.target.generated
                and (not pair.source.generated or pair.source.default != pair.target.default)
            )
        ]

    def sum_target(self, rows: str) -> int:
        return self._target_side(rows, ()).sum_rows()

    def sum_source(self) -> int:
        return self._source_side(()).sum_rows()

    def compare(self, rows: str, key: Sequence[Column]) -> Comparison:
        own = {column.name for column in self._root.primary_key}
        theirs = {column.name for column in key}
        chosen = [p for p in self._pairs if p.source.name in own] or [
            p for p in self._pairs if p.target.name in theirs
        ]
        return compare(self._source_side(chosen), self._target_side(rows, chosen))

    def _source_side(self, key: Sequence[_Pair]) -> HashedTable:
        def show(pair: _Pair) -> str:
            cast, column = pair.cast, quote(pair.source.name)
            if cast.is_lossy is None:
                return cast.value
            # A value that does not fit keeps its own text, so that it differs from the rounded one.
            text = "CASE WHEN {0} IS NOT NULL THEN format('%s', {0}) END".format
            return f"CASE WHEN {cast.is_lossy} THEN {text(column)} ELSE {text(cast.value)} END"

        encoding = None
        if self._is_raw and self._target_encoding != "SQL_ASCII":
            encoding = self._request.job.source_encoding or self._target_encoding
        return HashedTable(
            self._source, self._table.select_rows(), [*map(show, self._pairs)], [*map(show, key)], encoding
        )

    def _target_side(self, rows: str, key: Sequence[_Pair]) -> HashedTable:
        names = [[quote(pair.target.name) for pair in pairs] for pairs in (self._pairs, key)]
        return HashedTable(self._target, rows, names[0], names[1])

    def read_sequences(self) -> dict[str, sequences.SequenceState]:
        states = sequences.read_states(self._source, self._root)
        return {
            pair.target.name: states[pair.source.name] for pair in self._pairs if pair.source.name in states
        }
