"""Oracle through python-oracledb, in thin mode."""

import gc
import re
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import oracledb

from datatrans.drivers.opening import Opening
from datatrans.errors import (
    BusyError,
    ConnectionLimitError,
    DatatransError,
    LoginRefusedError,
    OutageError,
    PassingError,
    ReadOnlyError,
    UsageError,
)
from datatrans.model.connections import Connection
from datatrans.model.names import Identifier, split_outside_quotes
from datatrans.redaction import redact

Error = oracledb.Error
SNAPSHOT = "SET TRANSACTION READ ONLY"

# expire_time, in minutes, turns on the keepalives that notice a peer that vanished.
_DEFAULTS = {"tcp_connect_timeout": "10", "expire_time": "1"}
_NUMBERS = {"port": int, "expire_time": int, "tcp_connect_timeout": float}
_WITH_SID = re.compile(r"(?P<host>[\w.-]+):(?P<port>\d+):(?P<sid>[\w$#]+)")
_BUSY = re.compile("ORA-(00054|00060|04020|04021|08177|30006)")
_FULL = re.compile("ORA-(00018|00020|02391|1251[69]|12520)")
_READ_ONLY = re.compile("ORA-(16000|01552|00372)")
_PASSING = re.compile(
    "DPY-(1001|4011|4024|600[0-5])"  # no connection, or a call that timed out
    "|ORA-(000(18|20|28|31)|010(12|13|33|34|35|89|90|92)|01109|02396|031(13|14|35|56)|12[156]\\d\\d|2540\\d)"
    "|ORA-(01466|01555|08103)"  # the snapshot is gone
    "|ORA-(00257|0165[234]|0403[016]|30036)"  # out of space or memory
)
_ORDINARY = re.compile(r"[A-Z][A-Z0-9_$#]*")
# Oracle's reserved words, and the functions that need no parentheses.
_RESERVED = re.compile(
    "ACCESS|ADD|ALL|ALTER|AND|ANY|AS|ASC|AUDIT|BETWEEN|BY|CHAR|CHECK|CLUSTER|COLUMN|COLUMN_VALUE|COMMENT|COMPRESS"
    "|CONNECT|CREATE|CURRENT|DATE|DECIMAL|DEFAULT|DELETE|DESC|DISTINCT|DROP|ELSE|EXCLUSIVE|EXISTS|FILE|FLOAT|FOR"
    "|FROM|GRANT|GROUP|HAVING|IDENTIFIED|IMMEDIATE|IN|INCREMENT|INDEX|INITIAL|INSERT|INTEGER|INTERSECT|INTO|IS"
    "|LEVEL|LIKE|LOCK|LONG|MAXEXTENTS|MINUS|MLSLABEL|MODE|MODIFY|NESTED_TABLE_ID|NOAUDIT|NOCOMPRESS|NOT|NOWAIT"
    "|NULL|NUMBER|OF|OFFLINE|ON|ONLINE|OPTION|OR|ORDER|PCTFREE|PRIOR|PRIVILEGES|PUBLIC|RAW|RENAME|RESOURCE|REVOKE"
    "|ROW|ROWID|ROWNUM|ROWS|SELECT|SESSION|SET|SHARE|SIZE|SMALLINT|START|SUCCESSFUL|SYNONYM|SYSDATE|TABLE|THEN|TO"
    "|TRIGGER|UID|UNION|UNIQUE|UPDATE|USER|VALIDATE|VALUES|VARCHAR|VARCHAR2|VIEW|WHENEVER|WHERE|WITH"
    "|CASE|WHEN|END|CONSTRAINT|PRIMARY|FOREIGN|TRUE|FALSE"
    "|CURRENT_DATE|CURRENT_TIMESTAMP|DBTIMEZONE|LOCALTIMESTAMP|SESSIONTIMEZONE|SYSTIMESTAMP"
)


def connect(
    connection: Connection, role: str, patience: float, program: str = "datatrans"
) -> oracledb.Connection:
    """The driver bounds only the TCP handshake, so the logon runs in a thread that can be left behind."""
    keywords, logon = to_keywords(connection), Future[oracledb.Connection]()

    def log_on() -> None:
        try:
            logon.set_result(oracledb.connect(**keywords, program=program))
        except Exception as error:
            logon.set_exception(error)

    threading.Thread(target=log_on, name="logon", daemon=True).start()
    try:
        return logon.result(keywords["tcp_connect_timeout"] + patience)
    except (oracledb.Error, OSError) as error:
        logon.add_done_callback(lambda late: late.exception() or late.result().close())
        raise _explain_failed_logon(error, connection, role) from None


def _explain_failed_logon(error: oracledb.Error | OSError, connection: Connection, role: str) -> OutageError:
    failure, advice = OutageError(), "Check the host, the port and the service, and that the server is up."
    if _FULL.search(str(error)):
        failure, advice = ConnectionLimitError(), "Raise its limit of sessions, or end other sessions."
    elif not (isinstance(error, OSError) or isinstance(translate_error(error), PassingError)):
        failure, advice = LoginRefusedError(), "Check the user, the password and the service's name."
    failure.is_at_login, failure.has_answered = True, get_code(error).startswith("ORA-")
    cause = _describe(error).rstrip(".") or "it does not answer"
    return failure.reword(f"Cannot connect to the {role} {connection}: {cause}. {advice}", role)


def cut(client: oracledb.Connection) -> None:
    """Shut the connection's socket down, from another thread. The driver does not offer it, so it is searched for."""
    level: list[object] = [vars(client)["_impl"]]
    for _ in range(4):
        level = [found for found in gc.get_referents(*level) if not isinstance(found, type | dict)]
        for found in level:
            if isinstance(found, socket.socket):
                with suppress(OSError):
                    socket.socket.shutdown(found, socket.SHUT_RDWR)
                return


def to_keywords(connection: Connection) -> dict[str, Any]:
    keywords: dict[str, Any] = {**_DEFAULTS, **connection.parameters}
    # The driver would take HOST:PORT:SID for an alias in tnsnames.ora.
    if with_sid := _WITH_SID.fullmatch(keywords.get("dsn", "")):
        del keywords["dsn"]
        keywords.update(with_sid.groupdict())
    for key in keywords.keys() & _NUMBERS.keys():
        try:
            keywords[key] = _NUMBERS[key](keywords[key])
        except ValueError:
            raise UsageError(f"The {key} of an Oracle connection must be a number.") from None
    if "ssl_server_dn_match" in keywords:
        is_off = keywords["ssl_server_dn_match"].lower() in ("false", "no", "off", "0")
        keywords["ssl_server_dn_match"] = not is_off
    return keywords


def translate_error(error: oracledb.Error) -> DatatransError:
    code = get_code(error)
    if _BUSY.fullmatch(code):
        return BusyError(_describe(error))
    if _READ_ONLY.fullmatch(code):
        return ReadOnlyError(_describe(error))
    if _PASSING.fullmatch(code) or getattr(error.args[0], "is_session_dead", False):
        return PassingError(_describe(error))
    return DatatransError(_describe(error))


def get_code(error: BaseException | None) -> str:
    """The error's code, such as ORA-00942."""
    return str(getattr(error.args[0], "full_code", "")) if error and error.args else ""


def _describe(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if not line.startswith("Help: ")]
    return redact(" ".join(" ".join(lines).split())[:1000])


def begin(session: oracledb.Connection, opening: Opening) -> oracledb.Cursor:
    """Only an administrator's profile can bound the pauses."""
    session.call_timeout = round(opening.statement_seconds * 1000)
    cursor = session.cursor()
    if opening.is_snapshot:
        cursor.execute(SNAPSHOT)
    if opening.sql:
        cursor.execute(opening.sql, dict(opening.values))
    if opening.commits:
        session.commit()
    return cursor


def read_log_position(session: oracledb.Connection) -> None:
    """An Oracle standby is not compared with its primary."""


def quote_name(name: str, quoted: bool) -> str:
    """Quotes a name only where Oracle needs that."""
    name = name if quoted else name.upper()
    if '"' in name or "\0" in name:
        raise DatatransError(f"Oracle allows no double quote in the name {name!r}. Rename or remap it.")
    return name if _ORDINARY.fullmatch(name) and not _RESERVED.fullmatch(name) else f'"{name}"'


def find_broken_check(cursor: oracledb.Cursor, table: str, column: str, value: str) -> str | None:
    """A table that is reached through a synonym shows no checks."""
    *owner, name = (Identifier.parse(part).text for part in split_outside_quotes(table, "."))
    cursor.execute(
        "SELECT c.constraint_name, c.search_condition FROM all_constraints c "
        "WHERE c.owner = NVL(:owner_name, USER) AND c.table_name = :table_name AND c.constraint_type = 'C' AND c.status = 'ENABLED' "
        "AND :column_name = (SELECT CASE WHEN COUNT(*) = 1 THEN MIN(k.column_name) END FROM all_cons_columns k "
        "WHERE k.owner = c.owner AND k.constraint_name = c.constraint_name)",
        {
            "owner_name": next(iter(owner), None),
            "table_name": name,
            "column_name": Identifier.parse(column).text,
        },
    )
    for check, condition in cursor.fetchall():
        cursor.execute(
            f"SELECT 1 FROM (SELECT :word AS {column} FROM dual) t WHERE NOT ({condition})", {"word": value}
        )
        if cursor.fetchall():
            return f"check {check} does not allow it"
    return None
