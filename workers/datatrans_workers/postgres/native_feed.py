"""From PostgreSQL to PostgreSQL: no value is ever decoded here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from datatrans.errors import DatatransError, PassingError
from datatrans.names import quote
from datatrans_workers import rules
from datatrans_workers.database import Comparison, Order, Progress
from datatrans_workers.postgres import digest, sequences
from datatrans_workers.postgres.catalog import Column
from datatrans_workers.postgres.fit import Fit, find_fit
from datatrans_workers.postgres.needs import Needs, read_needs
from datatrans_workers.postgres.pipe import CopyOut, copy_in
from datatrans_workers.postgres.session import Session, literal
from datatrans_workers.postgres.source import PostgresSource
from datatrans_workers.postgres.types import FIRST_USER_OID, Base, find_base

_TYPE_OID = "SELECT to_json(to_regtype($1)::oid::bigint)"


@dataclass(frozen=True)
class _Pair:
    source: Column
    target: Column
    source_base: Base
    target_base: Base
    fit: Fit


class NativeFeed:
    def __init__(self, order: Order, source: PostgresSource, target: Session) -> None:
        self._order, self.source, self._target = order, source.session, target
        self.tree = source.open_table(order)
        self._rows = self.tree.select_rows(order.conditions)
        self._pairs: list[_Pair] = []
        self._is_raw, self._target_encoding = self.source.encoding == "SQL_ASCII", target.encoding

    def find_needs(self) -> Needs:
        return read_needs(self.source, self.tree)

    def match(self, columns: Sequence[Column], is_new: bool = False) -> list[Column]:
        self._pairs = []
        own = self.tree.root.columns
        places = rules.match_columns([column.name for column in own], [column.name for column in columns])
        for source, target in zip(own, (columns[place] for place in places), strict=True):
            base = find_base(self.source, source)
            other = self._find_new_base(target, base) if is_new else find_base(self._target, target)
            self._pairs.append(
                _Pair(
                    source, target, base, other, find_fit(source.name, base, other, self._order.job.convert)
                )
            )
        if self._order.conditions or self.tree.root.kind == "v":
            self.source.open_path()
        return [pair.target for pair in self._loaded]

    def _find_new_base(self, column: Column, base: Base) -> Base:
        """The target may already have a domain of this name, over another type."""
        oid = column.type_oid >= FIRST_USER_OID and self._target.query(_TYPE_OID, column.type)
        return find_base(self._target, replace(column, type_oid=oid)) if oid else base

    def check_readable(self) -> None:
        values = ", ".join(pair.fit.value for pair in self._pairs)
        self.source.ask(f"SELECT to_json(count(*)) FROM (SELECT {values} FROM {self._rows} LIMIT 0) nothing")

    @property
    def _loaded(self) -> list[_Pair]:
        return [pair for pair in self._pairs if not pair.target.generated]

    def find_misfits(self) -> list[str]:
        return [message for pair in self._loaded if pair.fit.misfit and (message := self._find_misfit(pair))]

    def _find_misfit(self, pair: _Pair) -> str | None:
        column = quote(pair.source.name)
        rows = self.tree.select_rows([*self._order.conditions, pair.fit.misfit or ""])
        where = f"Column {column} does not fit the target's {pair.target.type}"
        self.source.run("SAVEPOINT fit")
        try:
            value = self.source.ask(f"SELECT to_json(left({column}::text, 60)) FROM {rows} LIMIT 1")
        except PassingError:
            raise
        except DatatransError as error:
            self.source.run("ROLLBACK TO fit", "RELEASE fit")
            return f"{where}. {error}"
        self.source.run("RELEASE fit")
        return None if value is None else f"{where}: {value!r} would be changed.{pair.fit.hint}"

    def pour(self, into: str, progress: Progress) -> int:
        return self.pour_between(self.source, self._target, into, progress)

    def pour_between(
        self, source: Session, target: Session, into: str, progress: Progress, *conditions: str
    ) -> int:
        """The same for some of the rows, over sessions that are set up like this feed's own."""
        copy_out, statement = self._build_copy_out(*conditions), self._build_copy_in(into)
        reading = CopyOut(source, copy_out)
        written = copy_in(target, statement, reading, progress)
        rules.check_counts(reading.rows, written)
        return written

    def _build_copy_out(self, *more_conditions: str) -> str:
        values = ", ".join(pair.fit.value for pair in self._loaded)
        root, conditions = self.tree.root, [*self._order.conditions, *more_conditions]
        plain = all(
            pair.fit.value == quote(pair.source.name) and not pair.source.generated for pair in self._loaded
        )
        if root.kind == "r" and values and plain and not conditions:
            rows = f"{root.sql} ({values})"
        else:
            rows = f"(SELECT {values} FROM {self.tree.select_rows(conditions)})"
        return f"COPY {rows} TO STDOUT ({self._options('SQL_ASCII')})"

    def _build_copy_in(self, into: str) -> str:
        columns = ", ".join(quote(pair.target.name) for pair in self._loaded)
        options = self._options(self._order.job.source_encoding or self._target_encoding)
        return f"COPY {into} {columns and f'({columns})'} FROM STDIN ({options})"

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

    def list_opaque(self) -> list[str]:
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
        return digest.sum_rows(self._target_side(rows, ()))

    def sum_source(self) -> int:
        return digest.sum_rows(self._source_side(()))

    def compare(self, rows: str, key: Sequence[Column]) -> Comparison:
        own = {column.name for column in self.tree.root.primary_key}
        theirs = {column.name for column in key}
        chosen = [p for p in self._pairs if p.source.name in own] or [
            p for p in self._pairs if p.target.name in theirs
        ]
        return digest.compare(self._source_side(chosen), self._target_side(rows, chosen))

    def _source_side(self, key: Sequence[_Pair]) -> digest.Side:
        def show(pair: _Pair) -> str:
            fit, column = pair.fit, quote(pair.source.name)
            if fit.misfit is None:
                return fit.value
            # A value that does not fit keeps its own text, so that it differs from the rounded one.
            text = "CASE WHEN {0} IS NOT NULL THEN format('%s', {0}) END".format
            return f"CASE WHEN {fit.misfit} THEN {text(column)} ELSE {text(fit.value)} END"

        encoding = None
        if self._is_raw and self._target_encoding != "SQL_ASCII":
            encoding = self._order.job.source_encoding or self._target_encoding
        return digest.Side(self.source, self._rows, [*map(show, self._pairs)], [*map(show, key)], encoding)

    def _target_side(self, rows: str, key: Sequence[_Pair]) -> digest.Side:
        names = [[quote(pair.target.name) for pair in pairs] for pairs in (self._pairs, key)]
        return digest.Side(self._target, rows, names[0], names[1])

    def read_sequences(self) -> dict[str, sequences.SequenceState]:
        states = sequences.read_states(self.source, self.tree.root)
        return {
            pair.target.name: states[pair.source.name] for pair in self._pairs if pair.source.name in states
        }

    def finish(self) -> None:
        self.source.commit()
