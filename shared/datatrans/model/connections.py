"""Connection strings and dicts, parsed. No message here repeats its input, which may hold a password."""

import ast
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, Protocol, runtime_checkable
from urllib.parse import unquote

from datatrans import redaction
from datatrans.errors import UsageError, did_you_mean
from datatrans.model.slots import Gate, Purpose


class Engine(StrEnum):
    POSTGRESQL = "postgresql"
    ORACLE = "oracle"


FORMS = "postgresql://USER:password@HOST/DB, host=HOST dbname=DB, USER/password@HOST:PORT/SERVICE, or a dict"
_URL = re.compile(r"(?i)postgres(?:ql)?(?:\+\w+)?://")
_JDBC_OPTIONS = {
    "ssl=true": "sslmode=verify-full",
    "ApplicationName=": "application_name=",
    "connectTimeout=": "connect_timeout=",
    "currentSchema=": "options=-csearch_path%3D",
}
_JAVA_ONLY = re.compile(
    r"ssl=false|(socketTimeout|loginTimeout|tcpKeepAlive|reWriteBatchedInserts|prepareThreshold|defaultRowFetchSize|stringtype)=.*"
)
_JDBC_ORACLE = re.compile(r"(?i)jdbc:oracle:(?:thin|oci):")
_KEYWORDS = re.compile(r"\w+\s*=")
_ADDRESS = re.compile(r"(?://)?(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(?::(?P<port>\d+))?/(?P<service>[^@\s]+)")
_ORACLE_KEYS = [
    *("user", "password", "dsn", "host", "port", "service_name", "sid", "protocol", "config_dir"),
    *("wallet_location", "wallet_password", "expire_time", "tcp_connect_timeout", "ssl_server_dn_match"),
]
_SECRET_KEYS = ("password", "sslpassword", "wallet_password")
_ADDRESS_VARIABLES = {"host": "PGHOST", "hostaddr": "PGHOSTADDR", "port": "PGPORT", "dbname": "PGDATABASE"}
NAME = re.compile(r"[^\W\d][\w-]{0,62}")


@runtime_checkable
class Refusals(Protocol):
    """Which password each named connection's server has refused, as all processes know it."""

    def take_turn(self, key: str, password: str) -> bool:
        """Whether this password may be tried now."""

    def record(self, key: str, password: str, is_refused: bool) -> None: ...


@dataclass(frozen=True)
class Connection:
    engine: Engine
    parameters: Mapping[str, str] = field(repr=False)
    """The driver's keyword arguments."""
    name: str | None = None
    """Its name under `connections:`."""
    password_file: str | None = None
    gate: Gate | None = field(default=None, repr=False)
    """Where its sessions get their slots, if it has `max_connections`."""
    purpose: Purpose = Purpose.WORK
    refusals: Refusals | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for key in _SECRET_KEYS:
            redaction.remember(self.parameters.get(key))

    def __hash__(self) -> int:
        return hash((self.engine, *sorted(self.parameters.items())))

    @property
    def is_reference(self) -> bool:
        """Whether it is only a name, which is still to be looked up in the store. Its engine then means nothing."""
        return self.name is not None and not self.parameters

    def for_purpose(self, purpose: Purpose) -> "Connection":
        return replace(self, purpose=purpose)

    @property
    def address(self) -> str:
        """Which database this is, whoever logs in."""
        get = self.parameters.get
        if dsn := get("dsn"):
            return dsn
        if self.engine is Engine.ORACLE:
            return f"{get('host')}:{get('port', '1521')}/{get('service_name') or get('sid')}"
        host = get("host") or get("hostaddr") or get("service") or "localhost"
        return f"{host}:{get('port', '5432')}/{get('dbname') or get('user', '')}"

    @property
    def key(self) -> str:
        """A text that is equal for the same login to the same database. Only Oracle's names ignore letter case."""
        if self.engine is Engine.ORACLE:
            return self.url.upper()
        host, _, database = self.address.rpartition("/")
        return f"{self.parameters.get('user', '')}@{host.lower()}/{database}"

    def __str__(self) -> str:
        if self.name is None:
            return self.url
        return self.name if self.is_reference else f"{self.name} ({self.url})"

    @property
    def url(self) -> str:
        """It holds no secret."""
        user = f"{self.parameters['user']}@" if "user" in self.parameters else ""
        return f"{self.engine}://{user}{self.address}"

    def with_credentials_of(self, role: str) -> "Connection":
        """Fill in a missing user or password from DATATRANS_<ROLE>_USER and _PASSWORD. A named one has its own."""
        if self.name:
            return self
        found = {key: os.environ.get(f"DATATRANS_{role}_{key}".upper()) for key in ("user", "password")}
        return replace(self, parameters={**{k: v for k, v in found.items() if v}, **self.parameters})

    def with_address_from_environment(self) -> "Connection":
        """Fill in what libpq would take from PGHOST and the like, so that every process means the same database by it."""
        if self.engine is Engine.ORACLE or self.is_reference or "service" in self.parameters:
            return self
        # A service's file comes before the other variables.
        variables = {"service": "PGSERVICE"} if os.environ.get("PGSERVICE") else _ADDRESS_VARIABLES
        found = {key: value for key, name in variables.items() if (value := os.environ.get(name))}
        return replace(self, parameters={**found, **self.parameters})

    def to_dict(self) -> dict[str, str]:
        ours = {"connection_name": self.name, "password_file": self.password_file}
        engine = {} if self.is_reference else {"dbtype": self.engine.value}
        return {**engine, **self.parameters, **{key: value for key, value in ours.items() if value}}


def parse_connection_or_name(value: object) -> Connection:
    if isinstance(value, str) and NAME.fullmatch(value.strip()):
        value = {"connection_name": value.strip()}
    if isinstance(value, Mapping) and value.keys() == {"connection_name"}:
        return Connection(Engine.POSTGRESQL, {}, str(value["connection_name"]))
    return parse_connection(value)


def parse_connection(value: object) -> Connection:
    if isinstance(value, Connection):
        return value
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"Give a connection: {FORMS}.")
    text = value.strip()
    if text.startswith("{"):
        return _from_mapping(_read_dict(text))
    if jdbc := _JDBC_ORACLE.match(text):
        return _easy_connect(text[jdbc.end() :], Engine.ORACLE)
    if text.lower().startswith("jdbc:postgresql://"):
        return _postgres_url(_translate_jdbc(text[len("jdbc:") :]))
    if _URL.match(text):
        return _postgres_url(text)
    if _KEYWORDS.match(text):
        return _postgres(text)
    return _easy_connect(text)


def _read_dict(text: str) -> Mapping[object, object]:
    for read in (json.loads, ast.literal_eval):
        try:
            mapping = read(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(mapping, dict):
            return mapping
    raise UsageError("The connection starts with { but is neither JSON nor a Python dict. Check its quotes.")


def _postgres(conninfo: str, **more: str) -> Connection:
    from psycopg import ProgrammingError
    from psycopg import conninfo as libpq

    try:
        parameters = libpq.conninfo_to_dict(conninfo, **more)
    except (ProgrammingError, UnicodeError):
        raise UsageError(
            "This is not a valid PostgreSQL connection string. Check its keywords, and quote or escape "
            "spaces and % signs in the password."
        ) from None
    return Connection(Engine.POSTGRESQL, {key: str(value) for key, value in parameters.items() if value})


def _translate_jdbc(url: str) -> str:
    address, _, query = url.rpartition("?") if "?" in url else (url, "", "")
    options = [
        next(
            (
                libpq_name + option[len(jdbc_name) :]
                for jdbc_name, libpq_name in _JDBC_OPTIONS.items()
                if option.startswith(jdbc_name)
            ),
            option,
        )
        for option in query.split("&")
        if option and not _JAVA_ONLY.fullmatch(option)
    ]
    # Of two values the later counts, and an sslmode overrides ssl=true.
    options.sort(key=lambda option: option != _JDBC_OPTIONS["ssl=true"])
    return f"{address}?{'&'.join(options)}" if options else address


def _postgres_url(url: str) -> Connection:
    # libpq ends a password at its first @ or /, and would show the rest of it as a host name.
    head, *query = re.split(r"(?=\?[a-z_]+=)", _URL.sub("", url, count=1), maxsplit=1)
    credentials, _, address = head.rpartition("@")
    user, _, password = credentials.partition(":")
    hosts = address.partition("/")[0].split(",")
    if not all(re.fullmatch(r"(\[[^\]]*\]|[^:]*)(:[0-9]*)?", host) for host in hosts):
        raise UsageError("The URL's port is not a number. Write postgresql://USER:password@HOST:PORT/DB.")
    given = {key: unquote(part) for key, part in (("user", user), ("password", password)) if part}
    return _postgres(f"postgresql://{address}{''.join(query)}", **given)


def _easy_connect(text: str, engine: Engine | None = None) -> Connection:
    credentials, at, address = text.rpartition("@")
    user, _, password = credentials.partition("/")
    match = _ADDRESS.fullmatch(address)
    # Without an @, USER/password looks just like HOST/SERVICE; a port tells them apart.
    plain = bool(at or engine or address.startswith("(") or (match and match["port"]))
    if not plain or not address or "://" in user or ":" in user:
        raise UsageError(f"This is not a connection that datatrans knows. Use {FORMS}.")
    if re.fullmatch(r'".+"', password):
        password = password[1:-1]
    given = {key: part for key, part in (("user", user), ("password", password)) if part}
    engine = engine or _by_port(address)
    if match and engine is Engine.POSTGRESQL:
        host = match["host"].strip("[]")
        return _postgres("", host=host, port=match["port"] or "5432", dbname=match["service"], **given)
    if engine is Engine.POSTGRESQL:
        raise UsageError("The dsn is not a PostgreSQL connection string.")
    return Connection(Engine.ORACLE, {**given, "dsn": address})


def _from_mapping(mapping: Mapping[object, object]) -> Connection:
    given = {str(k).strip().lower(): str(v) for k, v in mapping.items() if v is not None and v != ""}
    for alias, key in (("database", "dbname"), ("username", "user")):
        if alias in given:
            given[key] = given.pop(alias)
    engine = _named_engine(given.pop("dbtype", None))
    name, password_file = given.pop("connection_name", None), given.pop("password_file", None)
    if dsn := given.pop("dsn", "").strip():
        is_postgres = _URL.match(dsn) or _KEYWORDS.match(dsn)
        if is_postgres and engine is Engine.ORACLE:
            raise UsageError("dbtype is oracle, but the dsn is a PostgreSQL connection string.")
        parsed = parse_connection(dsn) if is_postgres else _easy_connect(dsn, engine or _by_port(dsn))
        engine, given = parsed.engine, {**parsed.parameters, **given}
    elif engine is None:
        if given.keys() & {"service_name", "sid"}:
            engine = Engine.ORACLE
        elif "dbname" in given:
            engine = Engine.POSTGRESQL
        else:
            raise UsageError(
                "The dict does not say which database it is for. Add dbtype: postgresql or oracle."
            )
    return replace(_checked(engine, given), name=name, password_file=password_file)


def _by_port(dsn: str) -> Engine:
    match = _ADDRESS.fullmatch(dsn.rpartition("@")[2])
    return Engine.POSTGRESQL if match and match["port"] == "5432" else Engine.ORACLE


def _named_engine(dbtype: str | None) -> Engine | None:
    if dbtype is None:
        return None
    word = dbtype.strip().lower()
    try:
        return Engine("postgresql" if word == "postgres" else word)
    except ValueError:
        raise UsageError(f"dbtype must be postgresql or oracle.{did_you_mean(word, Engine)}") from None


def _checked(engine: Engine, given: dict[str, str]) -> Connection:
    if engine is Engine.POSTGRESQL:
        from psycopg import pq

        known = [option.keyword.decode() for option in pq.Conninfo.get_defaults()]
    else:
        known = _ORACLE_KEYS
        if "dsn" not in given and not ("host" in given and given.keys() & {"service_name", "sid"}):
            raise UsageError("An Oracle connection needs a dsn, or a host with a service_name or sid.")
    for key in given:
        if key not in known:
            raise UsageError(f"A connection to {engine} has no key {key!r}.{did_you_mean(key, known)}")
    return Connection(engine, given)


class LogPosition(NamedTuple):
    """A point in a server's write-ahead log."""

    cluster: str
    """The identifier that a primary shares with its standbys."""
    position: str
