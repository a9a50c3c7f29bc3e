"""What an Oracle source and target have in common."""

import re
from collections.abc import Callable, Iterator, Sequence

from datatrans.databases.endpoint import Endpoint
from datatrans.databases.oracle.catalog.tables import OUR_TABLES
from datatrans.databases.oracle.session import NO_SUCH_TABLE, Record, Session, ignoring
from datatrans.errors import OutageError
from datatrans.model.connections import Connection
from datatrans.model.names import TableName
from datatrans.model.run_table import CatalogTable

_ORDINARY = re.compile(r"[^\W\d][\w$#]*")
# Oracle's own tables in users' schemas: the recycle bin, logs of materialised views, text indexes.
_INTERNAL = re.compile(r"BIN\$|MLOG\$_|RUPD\$_|DR\$")
_ROLE = "SELECT SYS_CONTEXT('USERENV', 'DATABASE_ROLE') FROM dual"
_FUNCTIONS = (
    "SELECT owner, object_name FROM all_objects WHERE object_type IN ('FUNCTION', 'PROCEDURE', 'PACKAGE')"
)
_MAX_IN_LIST = 500


class OracleEndpoint(Endpoint[Session]):
    role: str

    def __init__(
        self,
        connection: Connection,
        stall_timeout: float,
        is_wanted: Callable[[str], bool] = bool,
        timezone: str | None = None,
    ) -> None:
        """Only the tables of wanted schemas are listed, since a whole dictionary may take minutes to read."""
        self._is_wanted = is_wanted
        self.session = Session(connection, self.role, stall_timeout, timezone)

    def check(self) -> None:
        self.session.begin()
        if self.role == "target" and self.session.fetch_value(_ROLE) not in (
            None,
            "PRIMARY",
            "SNAPSHOT STANDBY",
        ):
            raise OutageError().reword(f"The target {self.session.connection} is a standby.", self.role)

    def list_tables(self) -> list[CatalogTable]:
        """ALL_TABLES leaves out tables of objects, which must fail rather than be passed over."""
        schemas = list(filter(self._is_wanted, self.list_schemas()))
        views = {
            TableName(record["owner"], record[column])
            for column, view in (("view_name", "all_views"), ("mview_name", "all_mviews"))
            for record in self._read_owned(f"SELECT owner, {column} FROM {view}", schemas)
        }
        records = list(self._read_owned("SELECT * FROM all_tables", schemas))
        with ignoring(NO_SUCH_TABLE):
            records += self._read_owned("SELECT * FROM all_object_tables", schemas)
        tables = [_to_catalog_table(record) for record in records if _is_user_table(record)]
        return [table for table in tables if table.name not in views] + [
            CatalogTable(name, True) for name in views
        ]

    def list_functions(self) -> list[TableName]:
        schemas = list(filter(self._is_wanted, self.list_schemas()))
        found = self._read_owned(f"SELECT * FROM ({_FUNCTIONS}) f", schemas)
        return [TableName(record["owner"], record["object_name"]) for record in found]

    def list_columns(self, tables: Sequence[TableName]) -> list[tuple[TableName, str]]:
        self.session.begin()
        found = self._read_owned(
            "SELECT owner, table_name, column_name FROM all_tab_cols",
            sorted({table.schema for table in tables}),
        )
        return [(TableName(record["owner"], record["table_name"]), record["column_name"]) for record in found]

    def _read_owned(self, query: str, schemas: list[str]) -> Iterator[Record]:
        for start in range(0, len(schemas), _MAX_IN_LIST):
            owners = {f"owner{at}": name for at, name in enumerate(schemas[start : start + _MAX_IN_LIST])}
            binds = ", ".join(f":{name}" for name in owners)
            yield from self.session.read_records(f"{query} WHERE owner IN ({binds})", **owners)

    def to_portable_name(self, name: str) -> str:
        return name.lower() if _ORDINARY.fullmatch(name) and name.lower().upper() == name else name

    def from_portable_name(self, name: str) -> str:
        return name.upper() if _ORDINARY.fullmatch(name) and name.upper().lower() == name else name

    def list_schemas(self) -> list[str]:
        self.session.begin()
        users = self.session.read_records("SELECT * FROM all_users")
        return [user["username"] for user in users if user.get("oracle_maintained") != "Y"]


def _is_user_table(table: Record) -> bool:
    is_part = table["iot_name"] or table.get("nested") == "YES" or table.get("secondary") == "Y"
    is_temporary = table["duration"] is not None
    return not (
        is_part
        or is_temporary
        or OUR_TABLES.fullmatch(table["table_name"])
        or _INTERNAL.match(table["table_name"])
    )


def _to_catalog_table(table: Record) -> CatalogTable:
    row_count = int(table.get("num_rows") or 0)
    return CatalogTable(
        TableName(table["owner"], table["table_name"]),
        is_view=table.get("external") == "YES",
        size=row_count * int(table.get("avg_row_len") or 0),
        rows=row_count,
    )
