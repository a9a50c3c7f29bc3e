"""Where this process finds its home, store, broker and key."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from datatrans import redaction
from datatrans.errors import UsageError
from datatrans.model.broker_url import BrokerUrl
from datatrans.model.connections import Connection, Engine, parse_connection
from datatrans.parsing.durations import parse_duration_with_unit


@dataclass(frozen=True)
class Settings:
    home: Path
    store: Connection | Path
    """A PostgreSQL database, or a SQLite file."""
    broker: BrokerUrl | None
    secret_key: str | None = field(repr=False)
    lease: float
    """Seconds for which a silent worker keeps its table."""
    history: float
    """Seconds for which ended runs, firings and events are kept."""

    @classmethod
    def load(
        cls,
        *,
        home: str | Path | None = None,
        store: str | None = None,
        broker: str | None = None,
        secret_key: str | None = None,
    ) -> Self:
        """What is not given comes from the environment."""
        state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        folder = Path(home or _variable("HOME") or state / "datatrans").expanduser().absolute()
        settings = cls(
            home=folder,
            store=_parse_store(store or _variable("STORE"), folder),
            broker=BrokerUrl.parse(broker) if (broker := broker or _variable("BROKER")) else None,
            secret_key=secret_key or _variable("SECRET_KEY"),
            lease=_duration("LEASE", "12s", minimum=1),
            history=_duration("HISTORY", "30d", minimum=1),
        )
        if settings.broker and isinstance(settings.store, Path):
            raise UsageError(
                "DATATRANS_BROKER is set but the store is SQLite, which other machines cannot share. "
                "Set DATATRANS_STORE to a PostgreSQL URL, or unset DATATRANS_BROKER."
            )
        redaction.remember(settings.secret_key)
        return settings

    def make_folder(self, folder: Path) -> Path:
        """The home or a folder in it, which only its owner can read."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot use {self.home}: {error.strerror}. Set DATATRANS_HOME.") from None
        return folder

    def locate_queue(self, owner: str | None) -> Path:
        """The embedded queue's folder: one for each command with its own workers, and a shared one."""
        return self.home / "queues" / (owner or "shared")

    def to_environment(self) -> dict[str, str]:
        """The environment of a child process that is to have these settings."""
        store = self.store
        ours = {
            "HOME": str(self.home),
            "STORE": f"sqlite:///{store}" if isinstance(store, Path) else json.dumps(store.to_dict()),
            "BROKER": self.broker.text if self.broker else "",
            "SECRET_KEY": self.secret_key or "",
        }
        return {**os.environ, **{f"DATATRANS_{name}": value for name, value in ours.items()}}


def find_oracle_client() -> str | None:
    """The folder of Oracle's client libraries. It holds for a whole process, so only the environment gives it."""
    folder = _variable("ORACLE_CLIENT")
    return folder and os.path.expanduser(folder)


def _variable(name: str) -> str | None:
    return os.environ.get(f"DATATRANS_{name}", "").strip() or None


def _duration(name: str, default: str, minimum: float) -> float:
    try:
        seconds = parse_duration_with_unit(_variable(name) or default).total_seconds()
    except UsageError as error:
        raise UsageError(f"DATATRANS_{name}: {error}") from None
    if seconds < minimum:
        raise UsageError(f"DATATRANS_{name} must be at least {minimum}s.")
    return seconds


def _parse_store(url: str | None, home: Path) -> Connection | Path:
    if url is None:
        return home / "store.db"
    if url.startswith("sqlite:///"):
        return Path(url.removeprefix("sqlite:///")).absolute()
    try:
        connection = parse_connection(url)
    except UsageError as error:
        raise UsageError(f"DATATRANS_STORE: {error}") from None
    if connection.engine is not Engine.POSTGRESQL:
        raise UsageError("DATATRANS_STORE must be a postgresql:// or sqlite:/// URL.")
    return connection
