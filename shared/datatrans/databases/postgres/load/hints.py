"""What one connection has learnt about the target. It only saves round trips: each load checks what it relies on."""

from datatrans.databases.postgres.catalog.handle import TableHandle
from datatrans.databases.postgres.load.constraints import key_checks
from datatrans.databases.postgres.session import Session
from datatrans.databases.requests import LoadRequest
from datatrans.model.names import TableName

_TABLES = """
SELECT json_agg(json_build_array(nspname, relname, CASE WHEN
    relkind = 'r' AND NOT relispartition AND has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE')
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgconstrrelid <> 0 OFFSET 0) THEN c.oid::bigint END))
FROM json_array_elements($1) wanted JOIN pg_namespace n ON nspname = (wanted ->> 0)::name,
     LATERAL (SELECT * FROM pg_class WHERE relname = (wanted ->> 1)::name AND relnamespace = n.oid OFFSET 0) c
"""


class Hints:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tables: dict[TableName, int | None] | None = None
        """The run's tables that exist, with the OIDs of the plain ones."""
        self._may_suspend_keys: bool | None = None
        self.schemas_with_marks: set[str] = set()

    def find_plain(self, request: LoadRequest) -> TableHandle | None:
        """The table, if it had neither foreign keys nor partitions. Then its lock can go with its first request."""
        if self._tables is None:
            names = [table.placement.target for table in request.scope.tables]
            found = self._session.fetch_alone(_TABLES, names) or ()
            self._tables = {TableName(schema, name): oid for schema, name, oid in found}
        oid = self._tables.get(request.target)
        return TableHandle(oid, oid, "r", True, True, False, (request.target,)) if oid else None

    def is_missing(self, table: TableName) -> bool:
        return self._tables is not None and table not in self._tables

    def note_table(self, table: TableHandle, has_keys: bool) -> None:
        is_plain = table.kind == "r" and len(table.names) == 1 and table.is_lockable and not has_keys
        if self._tables is not None:
            self._tables[table.name] = table.oid if is_plain else None

    def may_suspend_keys(self) -> bool:
        if self._may_suspend_keys is None:
            self._may_suspend_keys = key_checks.may_suspend(self._session)
        return self._may_suspend_keys
