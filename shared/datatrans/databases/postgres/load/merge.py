"""MERGE: the rows go to a temporary table, and from there into the target by primary key."""

from collections.abc import Sequence

from datatrans.databases import checks
from datatrans.databases.postgres.catalog.relation import Column, Relation
from datatrans.databases.postgres.session import Session
from datatrans.errors import DatatransError
from datatrans.model.names import quote

INCOMING = "pg_temp.datatrans_incoming"


class Merge:
    def __init__(self, table: Relation, loaded: Sequence[Column]) -> None:
        key = table.primary_key
        checks.check_merge_key([column.name for column in key], [column.name for column in loaded])
        if table.has_rules:
            raise DatatransError("MERGE would set off the target's rules. Use TRUNCATE.")
        self._table = table
        self._key = [quote(column.name) for column in key]
        self._columns = [quote(column.name) for column in loaded]
        # The key is among them, since equal keys can be written differently: 1.0 and 1.00, or in a case-blind collation.
        self._updated = [quote(column.name) for column in loaded if column.identity != "a"]
        self._joined = " AND ".join(f"t.{name} = s.{name}" for name in self._key)

    @property
    def merged_rows(self) -> str:
        return f"{self._table.only} t WHERE EXISTS (SELECT FROM {INCOMING} s WHERE {self._joined})"

    def define_incoming(self) -> str:
        columns = ", ".join(self._columns)
        return f"CREATE TEMP TABLE {INCOMING} ON COMMIT DROP AS SELECT {columns} FROM {self._table.only} WITH NO DATA"

    def check_incoming(self, session: Session) -> None:
        key = ", ".join(self._key)
        repeated = (
            f"SELECT to_json(ROW({key})::text) FROM {INCOMING} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
        )
        checks.check_unique(key, session.fetch_value(repeated))
        for name in self._columns:
            rows = f"{self._table.only} t, {INCOMING} s WHERE {self._joined} AND t.{name} <> s.{name}"
            if name not in (*self._updated, *self._key) and session.fetch_value(
                f"SELECT to_json(true) FROM {rows} LIMIT 1"
            ):
                raise DatatransError(f"Column {name} differs, and is an identity that cannot be updated.")

    def list_statements(self) -> list[str]:
        table, columns = self._table, ", ".join(self._columns)
        old, new = (", ".join(f"{side}.{name}" for name in self._updated) for side in "ts")
        update = f"UPDATE {table.only} t SET ({', '.join(self._updated)}) = ROW({new}) FROM {INCOMING} s "
        update += f"WHERE {self._joined} AND ROW({old})::text <> ROW({new})::text RETURNING 1"
        # One statement, so that a key of the table to itself is checked after both halves. Counting the
        # updates makes them come first, which frees the unique values that new rows may take.
        return [
            f"ANALYZE {INCOMING}",
            f"WITH updated AS ({update if self._updated else 'SELECT'}) "
            f"INSERT INTO {table.sql} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {INCOMING} s "
            f"WHERE (SELECT count(*) FROM updated) >= 0 AND NOT EXISTS (SELECT FROM {table.only} t WHERE {self._joined})",
        ]
