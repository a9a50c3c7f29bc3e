"""Commands that start, watch and stop runs."""

import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from datatrans.errors import UsageError
from datatrans_console.options import AsJson, RunName, Words, open_store
from datatrans_console.output import print_json, print_table, say

if TYPE_CHECKING:
    from datatrans.results import RunResult
    from datatrans.store import Store

app = typer.Typer()
_CANCEL_WAIT = 30


@app.command(hidden=True)
def run(words: Words, as_json: AsJson = False) -> None:
    """Run a job and show its progress."""
    from datatrans.job import Until
    from datatrans.starting import start_job
    from datatrans_console.parameters import read_job

    job = read_job(words).with_defaults(until=Until.STOPPED)
    store, file = open_store(), _progress_file(as_json)

    def begin(owner: str | None) -> int:
        run_id, resumed = start_job(store, job, owner)
        say(
            f"{'Resuming run' if resumed else 'Run'} {run_id} ({job.name}): {job.source} -> {job.target}",
            file,
        )
        return run_id

    _close(_launch(store, begin, job.degree, file), as_json)


@app.command(hidden=True)
def serve(run_id: int) -> None:
    """Serve a submitted run for which there is no scheduler or no worker."""
    from datatrans.store import runs

    store = open_store()
    with store.read() as db:
        submitted = runs.get_run(db, run_id)
    _launch(store, lambda _: run_id, submitted.degree, sys.stdout, submitted.owner)


@app.command()
def status(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None, as_json: AsJson = False
) -> None:
    """List the latest runs, or show one run's tables."""
    from datatrans.durations import format_duration
    from datatrans.starting import flag_orphan
    from datatrans.store import reports, runs
    from datatrans_console.summary import print_summary, print_transfers

    store = open_store()
    with store.read() as db:
        if run is not None:
            result = reports.report_run(db, flag_orphan(store, db, runs.find_run(db, run)))
        else:
            recent = [
                reports.summarise_run(flag_orphan(store, db, r)) for r in reports.list_recent_runs(db, 30)
            ]
    if as_json:
        print_json(recent if run is None else result)
    elif run is not None:
        print_transfers(result)
        print_summary(result, most_notes=sys.maxsize)
    elif recent:
        print_table(
            ("RUN", "JOB", "STATE", "STARTED", "TIME", "MESSAGE"),
            (
                (str(r.id), r.name, r.state, r.started_at, format_duration(r.seconds), r.error or r.notice)
                for r in recent
            ),
        )
    else:
        say("No runs yet.")


@app.command()
def cancel(
    run: RunName,
    finish: Annotated[bool, typer.Option("--finish", help="Let running transfers finish.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop a run: roll its running transfers back, and restore their status."""
    from datatrans.starting import adopt_run, is_orphan
    from datatrans.states import Stop, StopCause
    from datatrans.store import reports, runs
    from datatrans_console.summary import print_summary

    store = open_store()
    with store.write() as db:
        found = runs.find_run(db, run)
        runs.stop_run(db, found.id, Stop.FINISH if finish else Stop.ABORT, StopCause.CANCEL)
        was_killed = is_orphan(store, db, found)

    def adopt(owner: str | None) -> int:
        with store.write() as db:
            if not is_orphan(store, db, latest := runs.lock_run(db, found.id)):
                raise UsageError(f"Run {found.id} has just been started again. Cancel it once more.")
            adopt_run(store, db, latest, owner)
        return found.id

    if was_killed:
        _launch(store, adopt, found.degree, _progress_file(as_json))
    deadline = time.monotonic() + _CANCEL_WAIT
    while True:
        with store.read() as db:
            found = runs.get_run(db, found.id)
            if found.state.has_ended or finish or time.monotonic() > deadline:
                result = reports.report_run(db, found)
                break
        time.sleep(0.1)
    print_json(result) if as_json else print_summary(result)
    if not (as_json or result.state.has_ended):
        say("  It has been told to stop.")


@app.command()
def retry(run: RunName, as_json: AsJson = False) -> None:
    """Copy the failed tables of a run again."""
    from datatrans.starting import requeue_failures, start_job
    from datatrans.store import reports, runs

    store, file = open_store(), _progress_file(as_json)
    with store.read() as db:
        found = runs.find_run(db, run)
        failures = len(reports.list_unmended(db, found))
    job = found.read_job(store.cipher).with_defaults(jobname=found.name)
    if failures and not requeue_failures(store, found):
        result = _launch(store, lambda owner: start_job(store, job, owner, found.id)[0], job.degree, file)
        _close(result, as_json)
    if as_json:
        print_json({"id": found.id, "queued": failures})
    else:
        say(
            f"Queued {failures} again in run {found.id}."
            if failures
            else f"Run {found.id} has no failed table that is still to be copied."
        )


def _progress_file(as_json: bool) -> TextIO:
    return sys.stderr if as_json else sys.stdout


def _launch(
    store: "Store", begin: Callable[[str | None], int], degree: int, file: TextIO, owner: str | None = None
) -> "RunResult":
    from datatrans.logs import configure_logging
    from datatrans_console.launcher import launch

    configure_logging("WARNING")
    return launch(store, begin, degree, file, owner)


def _close(result: "RunResult", as_json: bool) -> None:
    from datatrans_console.summary import find_exit_status, print_summary

    if as_json:
        print_json(result)
    if result.refused:
        say(f"datatrans: {result.error}", sys.stderr)
    elif not as_json:
        print_summary(result)
    # All is committed and closed, and unloading these libraries would take a quarter of a second.
    sys.stdout.flush()
    os._exit(find_exit_status(result))
