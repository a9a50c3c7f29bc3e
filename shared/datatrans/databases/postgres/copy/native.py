"""From PostgreSQL to PostgreSQL: no value is ever decoded here."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

from datatrans.databases.postgres import sequences
from datatrans.databases.postgres.catalog.dependencies import Dependencies, read_dependencies
from datatrans.databases.postgres.catalog.hiding import find_mask_type
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree, read_sql
from datatrans.databases.postgres.catalog.search_path import is_users_code
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID, BaseType, find_base
from datatrans.databases.postgres.client.diagnostics import has_state
from datatrans.databases.postgres.client.pipe import CopyOut, copy_in
from datatrans.databases.postgres.client.quoting import literal
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.copy.checksum import HashedTable, compare_tables
from datatrans.databases.postgres.copy.conversion import (
    INTEGERS,
    ColumnCast,
    choose_cast,
    read_exactly,
    refuse_infinity,
)
from datatrans.databases.postgres.copy.parallel import ParallelCopy
from datatrans.databases.postgres.copy.reader import CopyTarget
from datatrans.databases.postgres.scan import Scan
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.protocol import OpenTable, Progress
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, PassingError, UnfitValueError
from datatrans.model.inspection import Comparison
from datatrans.model.names import quote

# What built-in functions may depend on. From 15 on, a database's locale has more parts.
_ENVIRONMENT = """
SELECT jsonb_build_array(current_setting('server_version_num')::int / 10000, (
    SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(d)) WHERE key ~ 'encoding|coll|ctype|loc|icu'))
FROM pg_database d WHERE datname = current_database()
"""
_INVALID_TEXT = ("22P02", "22007")
_TEXTS = ("text", "character varying")
_NAMED_TYPE = read_sql("base_type").replace("$1", "to_regtype($1)")


@dataclass(frozen=True)
class ColumnPair:
    source: Column
    target: Column
    source_base: BaseType
    target_base: BaseType
    cast: ColumnCast

    @property
    def is_alike(self) -> bool:
        """Whether its values compare and compute in the same way at both ends."""
        source, target = self.source_base, self.target_base
        # A domain may have a collation of its own.
        is_same_type = _unqualify(self.source.type) == _unqualify(self.target.type) or (
            source.sql == target.sql and max(self.source.type_oid, self.target.type_oid) < FIRST_USER_OID
        )
        return (
            is_same_type
            and _unqualify(source.sql) == _unqualify(target.sql)
            and self.source.collation == self.target.collation
        )

    @property
    def keeps_keys_apart(self) -> bool:
        """Whether two values that differ in the source are sure to differ in the target."""
        is_plain = self.target.type_oid < FIRST_USER_OID and not (
            self.target.collation or self.target_base.is_array
        )
        families = {self.source_base.family, self.target_base.family}
        return self.is_alike or (is_plain and (families <= {*INTEGERS, "numeric"} or families <= set(_TEXTS)))

    @property
    def may_be_reshaped(self) -> bool:
        """A composite or range type may have narrower parts on the target, and an extension's type may round."""
        target = self.target_base
        is_other = _unqualify(self.source_base.sql) != _unqualify(target.sql)
        return target.has_parts or (is_other and not target.is_builtin and target.kind != "e")


def _unqualify(type_: str) -> str:
    return type_.rpartition(".")[2]


class NativeReader:
    def __init__(self, request: LoadRequest, table: PostgresTable, target: Session) -> None:
        self._request, self._table, self._target = request, table, target
        self.tree, self.session = table.tree, table.session
        self.identity, self.keeps_numbers = table.tree.root.oid or None, bool(table.tree.root.oid)

    def find_dependencies(self) -> Dependencies:
        return read_dependencies(
            self._table.session,
            self.tree,
            self._table.uses,
            self._target.version < self._table.session.version,
        )

    def quote(self, column: Column) -> str:
        return quote(column.name)

    def match(self, columns: Sequence[Column], is_new: bool = False) -> "NativeCopier":
        own, pairs = self.tree.root.columns, []
        positions = checks.match_columns([column.name for column in own], [column.name for column in columns])
        for source, target in zip(own, (columns[position] for position in positions), strict=True):
            base = find_base(source)
            other = self.find_new_base(target, base) if is_new or target.is_added else find_base(target)
            if source.name in self.tree.masked and base.is_builtin:
                base = replace(base, element=find_mask_type(source).removesuffix("[]"))
            cast = choose_cast(source.name, base, other, self._request.job.convert)
            if self._target.version < 17 <= self._table.session.version and other.family.startswith(
                "interval"
            ):
                cast = refuse_infinity(source.name, cast)
            if source.name in self.tree.masked:
                cast = replace(cast, hint=" Make its remap_data fit, or widen the target's column.")
            pairs.append(ColumnPair(source, target, base, other, cast))
        self._table.use_role_search_path()
        return NativeCopier(self._request, self._table, self._target, pairs)

    def find_new_base(self, column: Column, base: BaseType) -> BaseType:
        """The target may already have a domain of this name, over another type."""
        found = column.type_oid >= FIRST_USER_OID and self._target.fetch_prepared(_NAMED_TYPE, column.type)
        return find_base(replace(column, base=found)) if found else base


class NativeCopier:
    def __init__(
        self, request: LoadRequest, table: PostgresTable, target: Session, pairs: list[ColumnPair]
    ) -> None:
        self._request, self.table, self._target, self._pairs = request, table, target, pairs
        self._source, self._root = table.session, table.tree.root
        self._loaded = [pair for pair in pairs if not pair.target.generated]
        self._is_raw, self._target_encoding = self._source.encoding == "SQL_ASCII", target.encoding
        self.columns = [pair.target for pair in self._loaded]

    def check_readable(self) -> None:
        rows = f"SELECT {', '.join(pair.cast.value for pair in self._pairs)} FROM {self.table.select_rows()}"
        with self._source.savepoint():
            self._source.count_rows(f"({rows} LIMIT 0) nothing")

    def find_lossy_values(self) -> list[str]:
        found = (
            self._find_lossy_value(pair, pair.cast.is_lossy) for pair in self._loaded if pair.cast.is_lossy
        )
        return list(filter(None, found))

    def check_before_copy(self) -> None:
        """COPY would round such values without a word."""
        if lossy := self.find_lossy_values():
            raise UnfitValueError(" ".join(lossy))

    def _find_lossy_value(self, pair: ColumnPair, is_lossy: str) -> str | None:
        column, rows = quote(pair.source.name), self.table.select_rows(is_lossy)
        where = f"Column {column} does not fit the target's {pair.target.type}"
        try:
            with self._source.savepoint():
                value = self._source.fetch_value(
                    f"SELECT to_json(left({column}::text, 60)) FROM {rows} LIMIT 1"
                )
        except PassingError:
            raise
        except DatatransError as error:
            if not has_state(error, *_INVALID_TEXT):
                return f"{where}. {error}"
            hint = (
                pair.cast.hint
                or f" Make the target's column {pair.source.type}, or use table_action=REPLACE."
            )
            return f"{where}. {str(error).rstrip('.')}.{hint}"
        return None if value is None else f"{where}: {value!r} would be changed.{pair.cast.hint}"

    def copy_into(self, into: CopyTarget, progress: Progress) -> int:
        def copy_range(source: Session, target: Session, table: CopyTarget, *conditions: str) -> int:
            reading = CopyOut(source, self._build_copy_out(*conditions))
            written = copy_in(target, self.build_copy_in(table), reading, progress)
            checks.check_counts(reading.rows, written)
            return written

        if into.may_split and self.columns:
            parallel = ParallelCopy(
                self._request, self.table, self._target, self.columns, copy_range, progress
            )
            return parallel.copy_into(into)
        return copy_range(self._source, self._target, into)

    def _build_copy_out(self, *more_conditions: str) -> str:
        values = ", ".join(pair.cast.value for pair in self._loaded)
        root, conditions = self._root, [*self.table.request.conditions, *more_conditions]
        plain = all(
            pair.cast.value == quote(pair.source.name) and not pair.source.generated for pair in self._loaded
        )
        if root.kind == "r" and values and plain and not (conditions or self.table.tree.masking):
            rows = f"{root.sql} ({values})"
        else:
            rows = f"(SELECT {values} FROM {self.table.select_rows(*more_conditions)})"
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
            # The binary form of xml is read in the encoding that its declaration names.
            and pair.source_base.element != "xml"
            # What was the longest interval is infinity from 17 on.
            and not (pair.source_base.family.startswith("interval") and self._source.version < 17 <= self._target.version)
            # An array's binary form names its element type, which for a domain is not the base's.
            and not (pair.source_base.is_array and max(pair.source.type_oid, pair.target.type_oid) >= FIRST_USER_OID)
            for pair in self._loaded
        )  # fmt: skip
        return "FORMAT binary" if same else "FORMAT text"

    def list_needing_checksum(self) -> list[str]:
        return [
            quote(pair.target.name)
            for pair in self._pairs
            if pair.may_be_reshaped or (pair.target.generated and not self._generates_alike(pair))
        ]

    def _generates_alike(self, pair: ColumnPair) -> bool:
        """The same text gives the same values only with built-in functions, on the same version, types and locale."""
        expression = pair.target.default or ""
        return (
            bool(pair.source.generated)
            and pair.source.default == expression
            and not is_users_code(expression)
            and all(
                other.is_alike for other in self._pairs if other is pair or other.target.name in expression
            )
            and self._source.fetch_prepared(_ENVIRONMENT) == self._target.fetch_prepared(_ENVIRONMENT)
        )

    def list_unrepeatable(self) -> list[str]:
        return [quote(pair.source.name) for pair in self._pairs if pair not in self._summed]

    @cached_property
    def _summed(self) -> list[ColumnPair]:
        """A mask that gives other values at each reading cannot be checked by reading again, nor can what is computed from it."""
        names = {name for name, test in self.table.tree.mask_tests if self._source.fetch_value(test)}
        return [
            pair
            for pair in self._pairs
            if not (pair.source.name in names or (names and pair.source.generated))
        ]

    def sum_target(self, rows: str) -> int:
        with self.printing_alike():
            return self._target_side(rows, (), self._summed).sum_rows()

    def sum_source(self) -> int:
        return self._source_side((), self._summed).sum_rows()

    @property
    def source_zone(self) -> str:
        return self._source.find_zone(self.table.path)

    def printing_alike(self) -> AbstractContextManager[None]:
        """Within the block, the target prints times as the source does, so that hashes of their text agree."""
        return self._target.in_zone(self.source_zone)

    def compare(self, target: PartitionTree) -> Comparison:
        key = [p for p in self._pairs if p.source in self._root.primary_key] or self.find_pairs(
            target.root.primary_key
        )
        sides = self._source_side(key), self._target_side(target.select_rows(), key)
        scans = self.table.scan(), Scan(self._target, target)
        with self.printing_alike():
            return compare_tables(scans, self._build_hashes(secrets.randbits(63), self._pairs), sides)

    def reading(self, table: OpenTable, columns: Sequence[Column] = ()) -> "NativeCopier":
        assert isinstance(table, PostgresTable)
        return NativeCopier(self._request, table, self._target, self.find_pairs(columns) or self._pairs)

    def name_sources(self, columns: Sequence[Column]) -> list[str]:
        return [pair.source.name for pair in self.find_pairs(columns)]

    def build_hashes(self, seed: int, columns: Sequence[Column] = ()) -> tuple[str, str]:
        """For source and target, SQL for a hash of these columns, or of all that are loaded."""
        return self._build_hashes(seed, self.find_pairs(columns) or self._loaded)

    def find_pairs(self, columns: Sequence[Column]) -> list[ColumnPair]:
        by_name = {pair.target.name: pair for pair in self._loaded}
        return [by_name[column.name] for column in columns if column.name in by_name]

    def _build_hashes(self, seed: int, pairs: Sequence[ColumnPair]) -> tuple[str, str]:
        has_same_encoding = self._source.encoding == self._target_encoding
        types = [
            pair.source_base.family
            if pair.source_base == pair.target_base and not pair.source_base.is_array
            else ""
            for pair in pairs
        ]
        source, target = self._source_side(pairs), self._target_side("", pairs)
        return source.hash_key(types, has_same_encoding, seed), target.hash_key(
            types, has_same_encoding, seed
        )

    def _source_side(
        self, key: Sequence[ColumnPair], values: Sequence[ColumnPair] | None = None
    ) -> HashedTable:
        def show(pair: ColumnPair) -> str:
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
            self._source,
            self.table.select_rows(),
            [*map(show, self._pairs if values is None else values)],
            [*map(show, key)],
            encoding,
        )

    def _target_side(
        self, rows: str, key: Sequence[ColumnPair], values: Sequence[ColumnPair] | None = None
    ) -> HashedTable:
        names = [
            [read_exactly(quote(pair.target.name), pair.target_base) for pair in pairs]
            for pairs in (self._pairs if values is None else values, key)
        ]
        return HashedTable(self._target, rows, names[0], names[1])

    def read_sequences(self) -> dict[str, list[sequences.TableSequence]]:
        found = sequences.to_sequences(self._source, self.table.sequences)
        return {
            pair.target.name: [
                s for s in found if s.column == pair.source.name and s.column not in self.table.tree.masked
            ]
            for pair in self._loaded
        }
