"""PostgreSQL through psycopg."""

import re
from typing import Any

import psycopg

from datatrans.errors import BusyError, DatatransError, PassingError, UsageError
from datatrans.model.connections import Connection
from datatrans.model.names import quote
from datatrans.redaction import redact

SQLALCHEMY_URL = "postgresql+psycopg://"
Error = psycopg.Error
SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"

# Keepalives notice a peer that vanished without closing its socket.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "application_name": "datatrans",
}
_REFUSAL = re.compile("authentication failed|no password supplied|does not exist|pg_hba|permi(ssion|tted)")
_BUSY = ("55P03", "40P01", "40001")
_PASSING = ("08", "53", "57", "58", "25P03", "25P04", "25006")


def connect(connection: Connection, role: str) -> psycopg.Connection[Any]:
    parameters: dict[str, Any] = {**_DEFAULTS, **connection.parameters, "client_encoding": "UTF8"}
    try:
        return psycopg.connect(**parameters)
    except psycopg.Error as error:
        lines = str(error).splitlines() or [""]
        cause = redact(re.sub(r"^.*failed: (FATAL: +)?", "", lines[0]).rstrip("."))
        where = f"Cannot connect to the {role} {connection}: {cause}."
        if _REFUSAL.search(cause) or isinstance(error, psycopg.ProgrammingError):
            raise UsageError(f"{where} Check the user, the password and the database's name.") from None
        raise PassingError(f"{where} Check the host and port, and that the server is up.") from None


def translate_error(error: psycopg.Error) -> DatatransError:
    diagnosis, state = error.diag, error.sqlstate
    message = diagnosis.message_primary or " ".join(str(error).split())
    place = re.search(r"COPY .*?, line \d+, (column .*?)(?:: \"|$)", diagnosis.context or "", re.MULTILINE)
    if place:
        message = f"{place[1]}: {message}"
    if diagnosis.message_detail:
        message += f" ({' '.join(diagnosis.message_detail.split())[:500]})"
    message = redact(message)
    if state in _BUSY:
        return BusyError(message)
    if state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError):
        return PassingError(message)
    return DatatransError(message)


def limit_transaction(session: psycopg.Connection[Any], statement: float, idle: float) -> None:
    session.execute(
        "SELECT set_config('statement_timeout', %s, true), "
        "set_config('idle_in_transaction_session_timeout', %s, true)",
        [f"{statement * 1000:.0f}", f"{idle * 1000:.0f}"],
    )


def quote_name(name: str, quoted: bool) -> str:
    return quote(name if quoted else name.lower())
