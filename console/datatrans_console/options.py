"""Arguments and flags that several commands take."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from datatrans.store import Store

Words = Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="See `datatrans --help`.")]
RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, or a job's name for its latest run.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LogLevel = Annotated[str, typer.Option("--log-level", "--loglevel", envvar="DATATRANS_LOG_LEVEL")]
LogJson = Annotated[bool, typer.Option("--log-json", envvar="DATATRANS_LOG_JSON", help="Log JSON lines.")]


def open_store() -> "Store":
    from datatrans.settings import Settings
    from datatrans.store import Store

    return Store(Settings.load())
