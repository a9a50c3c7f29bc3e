"""Commands that start, watch and stop runs."""

import os
import sys
import time
from functools import partial
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from datatrans_console.commands.options import AsJson, RunName, Words, open_store
from datatrans_console.display.output import print_json, say

if TYPE_CHECKING:
    from datatrans.operations.runs import Launcher
    from datatrans.store import Store

app = typer.Typer()
_MAX_RUNS = 30
# It is enough for a dead worker's table to be taken over, or for a run in an outage to give up settling.
_CANCEL_LEASES = 5


@app.command(hidden=True)
def run(words: Words, as_json: AsJson = False) -> None:
    """Run a job and show its progress."""
    from datatrans.job import Until
    from datatrans.operations.runs import start_job
    from datatrans_console.commands.parameters import read_job

    job = read_job(words).with_defaults(until=Until.STOPPED)
    store, file = open_store(), _progress_file(as_json)

    def begin(owner: str | None) -> int:
        started = start_job(store, job, owner)
        say(
            f"{'Resuming run' if started.is_resumed else 'Run'} {started.id} ({job.name}): {job.source} -> {job.target}",
            file,
        )
        return started.id

    _report_and_exit(store, _make_launcher(file)(store, begin, job.degree), as_json)


@app.command(hidden=True)
def serve(run_id: int) -> None:
    """Serve a submitted run for which there is no scheduler or no worker."""
    from datatrans.operations import reports

    store = open_store()
    submitted = reports.get_run(store, run_id)
    _make_launcher(sys.stdout, submitted.owner)(store, lambda _: run_id, submitted.degree)


@app.command()
def status(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None, as_json: AsJson = False
) -> None:
    """List the latest runs, or show one run's tables."""
    from datatrans.operations import reports
    from datatrans_console.display.runs import print_runs, print_summary, print_transfers

    store = open_store()
    if run is None:
        return (print_json if as_json else print_runs)(reports.list_runs(store, _MAX_RUNS))
    result = reports.report_run(store, reports.find_run(store, run).id)
    if as_json:
        return print_json(result)
    print_transfers(result)
    return print_summary(result, max_notes=sys.maxsize)


@app.command()
def cancel(
    run: RunName,
    finish: Annotated[bool, typer.Option("--finish", help="Let running transfers finish.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="End it at once, even if a commit is in doubt.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Stop a run: roll its running transfers back, and restore their status. Exit status 0 once it has ended."""
    from datatrans.operations import reports
    from datatrans.operations.runs import cancel_run
    from datatrans_console.display.runs import print_summary

    store = open_store()
    run_id, patience = (
        reports.find_run(store, run).id,
        None if finish else _CANCEL_LEASES * store.settings.lease,
    )
    began = time.monotonic()
    cancel_run(store, run_id, finish, force, _make_launcher(_progress_file(as_json), patience=patience))
    has_ended = reports.wait_for_end(store, run_id, patience and max(0, began + patience - time.monotonic()))
    result = reports.report_run(store, run_id)
    print_json(result) if as_json else print_summary(result)
    if not has_ended:
        say(
            f"datatrans: Run {run_id} has not ended yet. `datatrans cancel --force {run_id}` ends it at once.",
            sys.stderr,
        )
        raise typer.Exit(1)


@app.command()
def retry(run: RunName, as_json: AsJson = False) -> None:
    """Copy the failed tables of a run again."""
    from datatrans.operations import reports
    from datatrans.operations.runs import retry_run

    store = open_store()
    retried = retry_run(store, reports.find_run(store, run).id, _make_launcher(_progress_file(as_json)))
    if retried.is_new_run:
        _report_and_exit(store, retried.id, as_json)
    elif as_json:
        print_json({"id": retried.id, "queued": retried.queued})
    elif retried.queued:
        say(f"Queued {retried.queued} again in run {retried.id}.")
    else:
        say(f"Run {retried.id} has no failed table that is still to be copied.")


def _progress_file(as_json: bool) -> TextIO:
    return sys.stderr if as_json else sys.stdout


def _make_launcher(file: TextIO, owner: str | None = None, patience: float | None = None) -> "Launcher":
    """The launcher serves the run in this process, shows its progress, and returns when it has ended or `patience` is over."""
    from datatrans.monitoring.logs import configure_logging
    from datatrans_console.local.launcher import launch

    configure_logging("WARNING")
    return partial(launch, file=file, owner=owner, patience=patience)


def _report_and_exit(store: "Store", run_id: int, as_json: bool) -> None:
    from datatrans.operations import reports
    from datatrans.store import wait_for_store
    from datatrans_console.display.runs import find_exit_status, print_summary

    result = wait_for_store(lambda: reports.report_run(store, run_id))
    if as_json:
        print_json(result)
    if result.refused:
        say(f"datatrans: {result.error}", sys.stderr)
    elif not as_json:
        print_summary(result)
    # All is committed and closed, and unloading these libraries would take a quarter of a second.
    sys.stdout.flush()
    os._exit(find_exit_status(result))
