"""The broker's URL. It is read here alone, so that the scheduler's Redis client and Celery's cannot disagree."""

from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from datatrans import redaction
from datatrans.errors import UsageError, did_you_mean

_FORM = (
    "DATATRANS_BROKER must be a URL like redis://:password@HOST:6379/0, with %-escapes. rediss:// uses TLS."
)
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_KEYS = ("db", "username", "password", "ssl_cert_reqs", "ssl_check_hostname", *_TLS_FILES)


@dataclass(frozen=True)
class BrokerUrl:
    text: str = field(repr=False)
    host: str
    port: int
    db: int
    username: str | None
    password: str | None = field(repr=False)
    tls: dict[str, Any] | None
    """The keywords for redis-py's TLS, or None for a plain connection."""

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit(text)
            given = {
                key.lower(): value for key, value in parse_qsl(parts.query, strict_parsing=bool(parts.query))
            }
            port, db = parts.port, int(given.get("db") or parts.path.strip("/") or 0)
        except ValueError:
            raise UsageError(_FORM) from None
        if parts.scheme not in ("redis", "rediss") or not parts.hostname or port == 0:
            raise UsageError(f"{_FORM} Sentinel and Unix sockets are not supported.")
        password = unquote(parts.password or "") or given.get("password")
        redaction.remember(password)
        for key in given:
            if key not in _KEYS:
                raise UsageError(
                    f"DATATRANS_BROKER takes only the options {', '.join(_KEYS)}.{did_you_mean(key, _KEYS)}"
                )
            if key.startswith("ssl_") and parts.scheme == "redis":
                raise UsageError(f"DATATRANS_BROKER has {key}, but redis:// uses no TLS. Write rediss://.")
        username = unquote(parts.username or "") or given.get("username")
        tls = _read_tls(given) if parts.scheme == "rediss" else None
        return cls(text, parts.hostname, port or 6379, db, username, password, tls)

    def to_redis_keywords(self) -> dict[str, Any]:
        address = {"host": self.host, "port": self.port, "db": self.db}
        tls = {"ssl": True, **self.tls} if self.tls else {}
        return {**address, "username": self.username, "password": self.password, **tls}

    def to_celery_url(self) -> str:
        """A URL with nothing in it that kombu would read otherwise. TLS is set beside it."""
        user, password = (quote(part or "", safe="") for part in (self.username, self.password))
        host = f"[{self.host}]" if ":" in self.host else self.host
        login = f"{user}:{password}@" if user or password else ""
        return f"redis://{login}{host}:{self.port}/{self.db}"


def _read_tls(given: dict[str, str]) -> dict[str, Any]:
    """The certificate and the host's name are checked, unless the URL says otherwise."""
    required = given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if required not in ("required", "optional", "none"):
        raise UsageError("ssl_cert_reqs in DATATRANS_BROKER must be required, optional or none.")
    checks_name = required != "none" and given.get("ssl_check_hostname", "").lower() not in (
        "false",
        "no",
        "0",
    )
    files = {key: given[key] for key in _TLS_FILES if key in given}
    return {"ssl_cert_reqs": required, "ssl_check_hostname": checks_name, **files}
