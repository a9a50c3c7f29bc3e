"""The temporary tables that hold the candidates until they are applied. Filling them locks out no reader."""

from collections.abc import Sequence

from datatrans.databases.portable.table import Batches
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.copy.reader import CopyTarget, RowCopier
from datatrans.databases.postgres.portable.export_table import to_portable_columns
from datatrans.databases.postgres.portable.rows import PostgresRows
from datatrans.databases.postgres.session import Session
from datatrans.databases.protocol import OpenTable, Progress
from datatrans.model.names import quote


class StagingNames:
    """Each table of a transaction has its own."""

    def __init__(self, table: PartitionTree) -> None:
        self.incoming = f"pg_temp.datatrans_incoming_{table.root.oid}"
        """The source's rows that may differ."""
        self.stale = f"pg_temp.datatrans_stale_{table.root.oid}"
        """The `ctid` or key of each of the target's rows that the source may lack."""
        self.keys = f"pg_temp.datatrans_keys_{table.root.oid}"
        """All of the source's keys, for an incremental load."""
        self.unpaired = f"pg_temp.datatrans_unpaired_{table.root.oid}"
        """Without a key, the staged and the stale rows that have no equal on the other side."""

    def define_incoming(self, table: PartitionTree, columns: Sequence[Column]) -> str:
        return _define_like(self.incoming, table, columns)


def _define_like(name: str, table: PartitionTree, columns: Sequence[Column]) -> str:
    names = ", ".join(quote(column.name) for column in columns)
    return f"CREATE TEMP TABLE {name} ON COMMIT DROP AS SELECT {names} FROM {table.root.only} WITH NO DATA"


def join_by(key: Sequence[Column], one: str, other: str) -> str:
    return " AND ".join(f"{one}.{quote(column.name)} = {other}.{quote(column.name)}" for column in key)


class Staging:
    def __init__(
        self,
        session: Session,
        names: StagingNames,
        table: PartitionTree,
        copier: RowCopier,
        progress: Progress,
    ) -> None:
        self._session, self._table, self._copier, self._progress = session, table, copier, progress
        self._names, self.is_used = names, False
        self.rows = 0
        self.edited_condition = "false"
        """A condition for the target's rows that others have written since the last load."""
        self.witnesses: list[Column] = []
        """The columns outside the key that are staged with each key. A row in which they differ is not trusted."""

    def add_rows(self, table: OpenTable | None = None) -> int:
        """Without a table, all of the source's rows."""
        self._create()
        copier = self._copier.reading(table) if table else self._copier
        self.rows += (rows := copier.copy_into(CopyTarget(self._names.incoming), self._progress))
        return rows

    def clear_rows(self) -> None:
        self._session.run(f"TRUNCATE {self._names.incoming}")
        self.rows = 0

    def add_stale_ctids(self, select: str) -> None:
        self._create()
        self._session.run(f"INSERT INTO {self._names.stale} (relation, tid) {select}")

    def add_stale_keys(self, keys: str) -> None:
        self._create()
        self._session.run(f"INSERT INTO {self._names.stale} (key) SELECT unnest({keys})")

    def add_keys(self, table: OpenTable) -> int:
        key = [*self._table.root.primary_key, *self.witnesses]
        self._session.run(_define_like(self._names.keys, self._table, key))
        rows = self._copier.reading(table, key).copy_into(
            CopyTarget(self._names.keys), _BytesOnly(self._progress)
        )
        self._session.run(f"ANALYZE {self._names.keys}, {self._names.incoming}")
        return rows

    def read_missing_keys(self) -> Batches:
        key = self._table.root.primary_key
        names = ", ".join(quote(column.name) for column in (*key, *self.witnesses))
        trusted = f"(SELECT {names} FROM {self._table.select_rows([f'NOT {self.edited_condition}'])})"
        lacks = " AND ".join(
            f"NOT EXISTS (SELECT FROM {rows} t WHERE {join_by(columns, 't', 'k')})"
            for rows, columns in ((trusted, [*key, *self.witnesses]), (self._names.incoming, key))
        )
        return PostgresRows(self._session, f"{self._names.keys} k WHERE {lacks}").read(
            to_portable_columns(key)
        )

    def _create(self) -> None:
        if not self.is_used:
            self.is_used = True
            self._session.run(
                _define_like(self._names.incoming, self._table, self._copier.columns),
                f"CREATE TEMP TABLE {self._names.stale} (relation oid, tid tid, key bigint) ON COMMIT DROP",
            )


class _BytesOnly:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def advance(self, rows: int, size: int) -> None:
        self._progress.advance(0, size)
