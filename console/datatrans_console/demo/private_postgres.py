"""A throwaway PostgreSQL server on loopback, from the system's own binaries."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psycopg

from datatrans.errors import DatatransError

_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)


def find_binaries() -> Path:
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    found = [path.parent for place in _PLACES for path in Path("/").glob(f"{place}/initdb")]
    if not found:
        raise DatatransError(
            "PostgreSQL's server is not installed. Run `sudo apt-get install postgresql`, or `make demo`."
        )
    return max(found, key=lambda path: (len(str(path)), path))


def find_free_port() -> int:
    """One below those that the system gives to outgoing connections, which could take it before the server starts."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := 10_000 + secrets.randbelow(22_000)))
            return port


class PrivatePostgres:
    def __init__(self, settings: Mapping[str, str] | None = None, binaries: Path | None = None) -> None:
        self.binaries = binaries or find_binaries()
        self.port = find_free_port()
        self.password = secrets.token_hex(12)
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **(settings or {})}
        self._server: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root.
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self.as_user: dict[str, Any] = (
            {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
        )

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="datatrans-postgres-"))
        try:
            (self.folder / "password").write_text(self.password)
            for path in (self.folder, self.folder / "password") if self.as_user else ():
                os.chown(path, self.as_user["user"], self.as_user["group"])
            options = "-U postgres -A scram-sha-256 -E UTF8 --no-locale --no-sync --pwfile=password -D data"
            command = [str(self.binaries / "initdb"), *options.split()]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.as_user)
            if done.returncode:
                raise DatatransError(f"initdb failed: {done.stderr.strip()}")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        options = [f"--{key}={value}" for key, value in self._settings.items()]
        command = [str(self.binaries / "postgres"), "-D", "data", "-p", str(self.port), *options]
        with open(self.folder / "log", "ab") as log:
            self._server = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, start_new_session=True, **self.as_user
            )
        deadline = time.monotonic() + 60
        while self._server.poll() is None and time.monotonic() < deadline:
            try:
                psycopg.connect(self.url()).close()
                return
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise DatatransError(f"PostgreSQL did not start: {(self.folder / 'log').read_text()[-500:]}")

    def stop(self) -> None:
        """Stop the server at once, as in a crash."""
        if self._server:
            self._server.send_signal(signal.SIGQUIT)
            self._server.wait()
            self._server = None
