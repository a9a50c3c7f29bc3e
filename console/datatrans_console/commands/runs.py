"""Commands that start, watch and stop runs."""

import gc
import os
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from datatrans.errors import UsageError
from datatrans_console.commands.options import AsJson, Quiet, RunName, Words, complete_job, open_store
from datatrans_console.display.output import print_json, say
from datatrans_console.display.transcript import copy_to_log, open_log

if TYPE_CHECKING:
    from datatrans.operations.runs.runs import Launcher
    from datatrans.store import Store

app = typer.Typer()
_MAX_RUNS = 30
# It is enough for a dead worker's table to be taken over, or for a run in an outage to give up settling.
_CANCEL_LEASES = 5


@app.command(hidden=True)
def run(words: Words, as_json: AsJson = False, quiet: Quiet = False) -> None:
    """Run a job and show its progress."""
    # Start-up makes almost no garbage. `follow` and the workers enable the collector again.
    gc.disable()
    from datatrans.job import Until
    from datatrans.operations.runs.runs import start_job
    from datatrans_console.commands.parameters import read_invocation

    job, logfile, stored = read_invocation(words)
    job, log = job.with_defaults(until=Until.STOPPED), open_log(logfile)
    store, file = open_store(), copy_to_log(None if quiet else _progress_file(as_json), log)

    def begin(owner: str | None) -> int:
        started = start_job(store, job, owner, stored)
        say(
            f"{'Resuming run' if started.is_resumed else 'Run'} {started.id} ({job.name}) for {started.date.day}: {job.source} -> {job.target}",
            file,
        )
        return started.id

    _report_and_exit(store, _make_launcher(file)(store, begin, job.degree), as_json, quiet, log)


@app.command()
def submit(
    words: Words,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the run, and exit with its status.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Start a stored job, or one given by its parameters, and print the run's id."""
    from datatrans.operations.runs.runs import submit_job
    from datatrans_console.commands.parameters import read_invocation
    from datatrans_console.local.launcher import follow

    job, logfile, stored = read_invocation(words)
    if logfile and not wait:
        raise UsageError("logfile: It is written by the command that follows the run. Add --wait.")
    log, store = open_log(logfile), open_store()
    run_id = submit_job(store, job, stored)
    if not wait:
        return print_json({"id": run_id}) if as_json else say(str(run_id))
    follow(store, run_id, copy_to_log(None if quiet else _progress_file(as_json), log), None)
    return _report_and_exit(store, run_id, as_json, quiet, log)


@app.command(hidden=True)
def serve(run_id: int) -> None:
    """Serve a submitted run for which there is no scheduler or no worker."""
    from datatrans.operations.runs import reports

    store = open_store()
    submitted = reports.get_run(store, run_id)
    _make_launcher(sys.stdout, submitted.owner)(store, lambda _: run_id, submitted.degree)


@app.command()
def status(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", autocompletion=complete_job)] = None,
    as_json: AsJson = False,
) -> None:
    """List the latest runs, or show one run's tables."""
    from datatrans.operations.runs import reports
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
    from datatrans.operations.runs import reports
    from datatrans.operations.runs.runs import cancel_run
    from datatrans_console.display.runs import print_summary

    store = open_store()
    run_id = reports.find_run(store, run).id
    wait_limit = None if finish else _CANCEL_LEASES * store.settings.lease
    began = time.monotonic()
    cancel_run(store, run_id, finish, force, _make_launcher(_progress_file(as_json), wait_limit=wait_limit))
    has_ended = reports.wait_for_end(
        store, run_id, wait_limit and max(0, began + wait_limit - time.monotonic())
    )
    result = reports.report_run(store, run_id)
    print_json(result) if as_json else print_summary(result)
    if not has_ended:
        say(
            f"datatrans: Run {run_id} has not ended yet. `datatrans cancel --force {run_id}` ends it at once.",
            sys.stderr,
        )
        raise typer.Exit(1)


@app.command()
def retry(
    run: RunName,
    accept: Annotated[
        bool, typer.Option("--accept", help="Let tables past max_shrink, min_rows and an empty slice once.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy the failed tables of a run again."""
    from datatrans.operations.runs import reports
    from datatrans.operations.runs.runs import retry_run
    from datatrans_console.display.runs import describe_retry

    store = open_store()
    retried = retry_run(
        store, reports.find_run(store, run).id, _make_launcher(_progress_file(as_json)), accept
    )
    if retried.is_new_run:
        _report_and_exit(store, retried.id, as_json)
    elif as_json:
        print_json({"id": retried.id, "queued": retried.queued, "left_out": retried.left_out})
    else:
        say(describe_retry(retried))


def _progress_file(as_json: bool) -> TextIO:
    return sys.stderr if as_json else sys.stdout


def _make_launcher(file: TextIO, owner: str | None = None, wait_limit: float | None = None) -> "Launcher":
    """The launcher serves the run in this process, shows its progress, and returns when it has ended or `wait_limit` is over."""
    from datatrans.monitoring.logs import configure_logging
    from datatrans_console.local.launcher import launch

    configure_logging("WARNING")
    return partial(launch, file=file, owner=owner, wait_limit=wait_limit)


def _report_and_exit(
    store: "Store", run_id: int, as_json: bool, quiet: bool = False, log: TextIO | None = None
) -> None:
    from datatrans.operations.runs import reports
    from datatrans.store import wait_for_store
    from datatrans_console.display.runs import find_exit_status, print_summary

    result = wait_for_store(lambda: reports.report_run(store, run_id))
    if as_json:
        print_json(result)
    if result.refused:
        say(f"datatrans: {result.error}", copy_to_log(sys.stderr, log))
    else:
        is_shown = not as_json and not (quiet and result.succeeded)
        with redirect_stdout(copy_to_log(sys.stdout if is_shown else None, log)):
            print_summary(result)
    # All is committed and closed, and unloading these libraries would take a quarter of a second.
    sys.stdout.flush()
    os._exit(find_exit_status(result))
