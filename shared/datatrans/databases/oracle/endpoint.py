"""What an Oracle source and target have in common."""

import re

from datatrans.databases.endpoint import Endpoint
from datatrans.databases.oracle.catalog.tables import OUR_TABLES
from datatrans.databases.oracle.session import Record, Session
from datatrans.errors import OutageError
from datatrans.model.connections import Connection
from datatrans.model.names import TableName
from datatrans.model.run_table import CatalogTable

_ORDINARY = re.compile(r"[^\W\d][\w$#]*")
# Oracle's own tables in users' schemas: the recycle bin, logs of materialised views, text indexes.
_INTERNAL = re.compile(r"BIN\$|MLOG\$_|RUPD\$_|DR\$")
_ROLE = "SELECT SYS_CONTEXT('USERENV', 'DATABASE_ROLE') FROM dual"
_NOT_OF_SYSTEM = "WHERE owner NOT IN ('SYS', 'SYSTEM')"


class OracleEndpoint(Endpoint[Session]):
    role: str

    def __init__(self, connection: Connection, patience: float) -> None:
        self.session = Session(connection, self.role, patience)

    def check(self) -> None:
        self.session.begin()
        if self.role == "target" and self.session.fetch_value(_ROLE) not in (
            None,
            "PRIMARY",
            "SNAPSHOT STANDBY",
        ):
            raise OutageError().reword(f"The target {self.session.connection} is a standby.", self.role)

    def list_tables(self) -> list[CatalogTable]:
        session, schemas = self.session, set(self.list_schemas())
        views = {
            TableName(*name)
            for source in ("view_name FROM all_views", "mview_name FROM all_mviews")
            for name in session.fetch_rows(f"SELECT owner, {source} {_NOT_OF_SYSTEM}")
        }
        tables = [
            _to_catalog_table(record)
            for record in session.read_records(f"SELECT * FROM all_tables {_NOT_OF_SYSTEM}")
            if _is_user_table(record)
        ]
        listed = [table for table in tables if table.name not in views] + [
            CatalogTable(name, True) for name in views
        ]
        return [table for table in listed if table.name.schema in schemas]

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
    rows = int(table.get("num_rows") or 0)
    return CatalogTable(
        TableName(table["owner"], table["table_name"]),
        is_view=table.get("external") == "YES",
        size=rows * int(table.get("avg_row_len") or 0),
        rows=rows,
    )
