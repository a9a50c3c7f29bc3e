"""`plan` and `verify`, which change nothing."""

import signal
import sys
from typing import TYPE_CHECKING

import typer

from datatrans_console.commands.options import AsJson, Words, open_store
from datatrans_console.display.inspection import print_plan, print_verification
from datatrans_console.display.output import count, one_line, print_json, say

if TYPE_CHECKING:
    from datatrans.job import Job

app = typer.Typer()


def _read_job(words: list[str]) -> "Job":
    from datatrans_console.commands.parameters import read_job

    # Python would only notice Ctrl-C when a long query returns, and there is nothing to undo.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return read_job(words)


@app.command()
def plan(words: Words, as_json: AsJson = False) -> None:
    """List what a job would do to each table, and every problem that can be foreseen."""
    from datatrans.operations.inspection import plan_job

    tables = []
    notes: list[str] = []
    printed: set[str] = set()
    for table in plan_job(_read_job(words), open_store(), notes.append):
        tables.append(table)
        if not as_json:
            print_plan(table, printed)
            printed.update(table.shared)
    for note in notes:
        say(one_line(note), sys.stderr if as_json else None)
    troubled = sum(bool(table.problems) for table in tables)
    if as_json:
        print_json(tables)
    else:
        say(f"{count(len(tables), 'table')}, {troubled or 'none'} with problems. Nothing was changed.")
    raise typer.Exit(bool(troubled))


@app.command()
def verify(words: Words, as_json: AsJson = False) -> None:
    """Compare source and target by content."""
    from datatrans.operations.inspection import verify_job

    tables, unequal = [], 0
    for verified in verify_job(_read_job(words), open_store()):
        details = vars(verified.comparison) if verified.comparison else {}
        tables.append(
            {"table": verified.table, "equal": verified.equal, "problem": verified.problem, **details}
        )
        unequal += not verified.equal
        if not as_json:
            print_verification(verified)
    if as_json:
        print_json(tables)
    else:
        behind = sum(bool(table.get("definitions")) for table in tables)
        more = f" The definition differs in {count(behind, 'table')}." if behind else ""
        say(f"{count(len(tables), 'table')}: {len(tables) - unequal:,} equal, {unequal:,} not.{more}")
    raise typer.Exit(bool(unequal))
