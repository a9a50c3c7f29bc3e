"""`backfill`, which runs a stored job for each date of a range."""

import os
import sys
from contextlib import closing
from functools import cache
from typing import Annotated

import typer

from datatrans_console.commands.options import AsJson, JobName, Quiet, open_store
from datatrans_console.display.output import print_json, say

app = typer.Typer()


# An offset such as -7 is no option.
@app.command(context_settings={"ignore_unknown_options": True})
def backfill(
    name: JobName,
    first: Annotated[str, typer.Argument(metavar="FROM")],
    last: Annotated[str, typer.Argument(metavar="TO")],
    calendar: Annotated[
        str | None,
        typer.Option("--calendar", help="Skip its closed days, in place of those of the job's own."),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Also load the dates that are done.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Run a stored job for each date from FROM to TO, in order. After a kill, the same command goes on."""
    from datatrans.monitoring.logs import configure_logging
    from datatrans.operations.runs.backfill import Backfill
    from datatrans_console.display.backfill import describe_day, find_exit_status, print_backfill
    from datatrans_console.local.launcher import Server

    configure_logging("WARNING")
    plan = Backfill.plan(open_store(), name, first, last, calendar, again)
    with open(os.devnull, "w") as nowhere:
        file = nowhere if quiet else sys.stderr if as_json else sys.stdout
        plan.on_wait = cache(lambda run_id: say(f"Waiting for run {run_id} of the same job to end.", file))
        # A terminal shows each run's tables as they load. A log gets one line for each date.
        with closing(Server(file if file.isatty() else nowhere)) as server:
            result = plan.run(
                server.launch,
                lambda day: say(describe_day(day, len(plan.days), len(plan.dates)), file),
                lambda: server.is_signalled,
            )
    if as_json:
        print_json(result)
    elif not (quiet and result.succeeded):
        print_backfill(result)
    # All is committed and closed, and unloading these libraries would take a quarter of a second.
    sys.stdout.flush()
    os._exit(find_exit_status(result))
