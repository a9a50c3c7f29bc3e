"""The long-running processes, and the demo."""

from typing import Annotated

import typer

from datatrans_console.options import LogJson, LogLevel, open_store

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def worker(
    context: typer.Context,
    drain: Annotated[str, typer.Option(help="How long running transfers may go on after SIGTERM.")] = "60s",
    log_level: LogLevel = "INFO",
    log_json: LogJson = False,
    owner: Annotated[str | None, typer.Option(hidden=True)] = None,
    child_of: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Copy tables and call scheduled functions. Takes Celery's flags, such as --concurrency and --autoscale."""
    from datatrans.durations import parse_duration
    from datatrans.logs import configure_logging
    from datatrans_workers.app import die_with, run_worker

    if child_of:
        die_with(child_of)
    configure_logging(log_level, log_json)
    run_worker(open_store(), owner, context.args, parse_duration(drain).total_seconds())


@app.command()
def demo() -> None:
    """Copy sample tables as they turn READY, on a throwaway PostgreSQL server, and verify the result."""
    from datatrans_console.demo import run_demo

    raise typer.Exit(run_demo())
