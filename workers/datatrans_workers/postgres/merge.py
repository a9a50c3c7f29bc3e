"""MERGE: the rows go to a temporary table, and from there into the target by primary key."""

from collections.abc import Sequence

from datatrans.errors import DatatransError
from datatrans.names import quote
from datatrans_workers import rules
from datatrans_workers.postgres.catalog import Column, Relation
from datatrans_workers.postgres.session import Session

INCOMING = "pg_temp.datatrans_incoming"


class Merge:
    def __init__(self, table: Relation, loaded: Sequence[Column]) -> None:
        key = table.primary_key
        rules.check_merge_key([column.name for column in key], [column.name for column in loaded])
        if table.has_rules:
            raise DatatransError("MERGE would set off the target's rules. Use TRUNCATE.")
        self._table = table
        self._key = [quote(column.name) for column in key]
        self._columns = [quote(column.name) for column in loaded]
        self._joined = " AND ".join(f"t.{name} = s.{name}" for name in self._key)

    @property
    def merged_rows(self) -> str:
        return f"{self._table.only} t WHERE EXISTS (SELECT FROM {INCOMING} s WHERE {self._joined})"

    def begin(self, session: Session) -> None:
        columns = ", ".join(self._columns)
        session.run(
            f"CREATE TEMP TABLE {INCOMING} ON COMMIT DROP AS SELECT {columns} FROM {self._table.only} WITH NO DATA"
        )

    def finish(self, session: Session) -> None:
        table, key, columns = self._table, ", ".join(self._key), ", ".join(self._columns)
        twice = session.ask(
            f"SELECT to_json(ROW({key})::text) FROM {INCOMING} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
        )
        rules.check_unique(key, twice)
        # Keys that are equal can still be spelt differently: 1.0 and 1.00, or in a case-blind collation.
        changing = [
            quote(c.name) for c in table.columns if quote(c.name) in self._columns and c.identity != "a"
        ]
        old, new = (", ".join(f"{side}.{name}" for name in changing) for side in "ts")
        fixed = [name for name in self._columns if name not in changing and name not in self._key]
        for name in fixed:
            if session.ask(
                f"SELECT to_json(true) FROM {table.only} t, {INCOMING} s WHERE {self._joined} AND t.{name} <> s.{name} LIMIT 1"
            ):
                raise DatatransError(f"Column {name} differs, and is an identity that cannot be updated.")
        update = f"UPDATE {table.only} t SET ({', '.join(changing)}) = ROW({new}) FROM {INCOMING} s "
        update += f"WHERE {self._joined} AND ROW({old})::text <> ROW({new})::text RETURNING 1"
        # One statement, so that a key of the table to itself is checked after both halves. Counting the
        # updates makes them come first, which frees the unique values that new rows may take.
        session.run(
            f"ANALYZE {INCOMING}",
            f"WITH updated AS ({update if changing else 'SELECT'}) "
            f"INSERT INTO {table.sql} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {INCOMING} s "
            f"WHERE (SELECT count(*) FROM updated) >= 0 AND NOT EXISTS (SELECT FROM {table.only} t WHERE {self._joined})",
        )
