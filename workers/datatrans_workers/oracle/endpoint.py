"""What an Oracle source and target have in common."""

import re

from datatrans.connections import Connection
from datatrans.names import TableName
from datatrans_workers.database import Listed
from datatrans_workers.oracle.catalog import OUR_TABLES
from datatrans_workers.oracle.session import Record, Session

ORDINARY = re.compile(r"[^\W\d][\w$#]*")
# Oracle's own tables in users' schemas: the recycle bin, logs of materialised views, text indexes.
_ORACLES = re.compile(r"BIN\$|MLOG\$_|RUPD\$_|DR\$")
_NOT_OF_SYSTEM = "WHERE owner NOT IN ('SYS', 'SYSTEM')"


class Endpoint:
    role: str

    def __init__(self, connection: Connection) -> None:
        self.session = Session(connection, self.role)

    def list_tables(self) -> list[Listed]:
        session, schemas = self.session, set(self.list_schemas())
        views = {
            TableName(*name)
            for source in ("view_name FROM all_views", "mview_name FROM all_mviews")
            for name in session.query(f"SELECT owner, {source} {_NOT_OF_SYSTEM}")
        }
        tables = [
            _to_listed(record)
            for record in session.read_records(f"SELECT * FROM all_tables {_NOT_OF_SYSTEM}")
            if _holds_users_rows(record)
        ]
        listed = [table for table in tables if table.name not in views] + [
            Listed(name, True) for name in views
        ]
        return [table for table in listed if table.name.schema in schemas]

    def list_schemas(self) -> list[str]:
        self.session.begin()
        users = self.session.read_records("SELECT * FROM all_users")
        return [user["username"] for user in users if user.get("oracle_maintained") != "Y"]

    def rollback(self) -> None:
        self.session.rollback()

    def interrupt(self) -> None:
        self.session.interrupt()

    def close(self) -> None:
        self.session.close()


def _holds_users_rows(table: Record) -> bool:
    is_part = table["iot_name"] or table.get("nested") == "YES" or table.get("secondary") == "Y"
    is_temporary = table["duration"] is not None
    return not (
        is_part
        or is_temporary
        or OUR_TABLES.fullmatch(table["table_name"])
        or _ORACLES.match(table["table_name"])
    )


def _to_listed(table: Record) -> Listed:
    rows = int(table.get("num_rows") or 0)
    return Listed(
        TableName(table["owner"], table["table_name"]),
        is_view=table.get("external") == "YES",
        size=rows * int(table.get("avg_row_len") or 0),
        rows=rows,
    )
