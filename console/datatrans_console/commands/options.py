"""Arguments and flags that several commands take."""

import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from datatrans.errors import DatatransError

if TYPE_CHECKING:
    from datatrans.store import Store


def complete_key(incomplete: str) -> list[str]:
    from datatrans.job import Job

    keys = (*Job.model_fields, "parfile", "logfile")
    return [f"{key}=" for key in keys if key.startswith(incomplete.lower())]


def complete_job(incomplete: str) -> list[str]:
    from datatrans.operations.schedules import list_stored_jobs
    from datatrans.settings import Settings

    with suppress(DatatransError):
        # A key press must not set up a home.
        if Settings.load().home.exists():
            return [job.name for job in list_stored_jobs(open_store()) if job.name.startswith(incomplete)]
    return []


def complete_word(context: typer.Context, incomplete: str) -> list[str]:
    """Only the first word can name a job."""
    return complete_key(incomplete) + ([] if context.params.get("words") else complete_job(incomplete))


Words = Annotated[
    list[str],
    typer.Argument(
        metavar="[NAME] [KEY=VALUE]...",
        help="A stored job's name, or parameters; see `datatrans --help`.",
        autocompletion=complete_word,
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing unless something fails.")]
RunName = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="A run's id, or a job's name for its latest run.", autocompletion=complete_job
    ),
]
JobName = Annotated[str, typer.Argument(metavar="NAME", autocompletion=complete_job)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LogLevel = Annotated[str, typer.Option("--log-level", "--loglevel", envvar="DATATRANS_LOG_LEVEL")]
LogJson = Annotated[bool, typer.Option("--log-json", envvar="DATATRANS_LOG_JSON", help="Log JSON lines.")]


Host = Annotated[str, typer.Option(envvar="DATATRANS_LISTEN_HOST", help="The address to listen on.")]
Port = Annotated[int, typer.Option(envvar="DATATRANS_LISTEN_PORT", min=1, max=65535)]
HealthPort = Annotated[
    int | None,
    typer.Option(
        envvar="DATATRANS_LISTEN_PORT", min=1, max=65535, help="Serve /healthz and /metrics on this port."
    ),
]
LOOPBACK = "127.0.0.1"


def open_store(wait: bool = False) -> "Store":
    """The long-running processes `wait` for a store that is away."""
    from datatrans.settings import Settings
    from datatrans.store import Store, wait_for_store

    settings = Settings.load()
    if wait:
        # As PID 1, a process without a handler ignores the signal. Each sets its own once it has work to finish.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    return wait_for_store(lambda: Store(settings)) if wait else Store(settings)
