"""`plan` and `verify`, which change nothing."""

import signal
from typing import TYPE_CHECKING

import typer

from datatrans_console.options import AsJson, Words
from datatrans_console.output import count, format_size, one_line, print_json, say

if TYPE_CHECKING:
    from datatrans.job import Job

app = typer.Typer()


def _read_job(words: list[str]) -> "Job":
    from datatrans_console.parameters import read_job

    # Python would only notice Ctrl-C when a long query returns, and there is nothing to undo.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return read_job(words)


@app.command()
def plan(words: Words, as_json: AsJson = False) -> None:
    """List what a job would do to each table, and every problem that can be foreseen."""
    from datatrans_workers.inspection import plan_job

    tables, troubled = [], 0
    for planned in plan_job(_read_job(words)):
        watch, forecast = planned.watch, planned.forecast
        source, target = str(watch.placement.source), str(watch.placement.target)
        tables.append(
            {
                "table": source,
                "target": target,
                "size": watch.size,
                "rows": watch.expected_rows,
                **vars(forecast),
            }
        )
        troubled += bool(forecast.problems)
        if not as_json:
            rows = f", about {count(watch.expected_rows, 'row')}" if watch.expected_rows else ""
            say(one_line(f"{source} -> {target}  {forecast.action}  ({format_size(watch.size)}{rows})"))
            for statement in forecast.statements:
                say("    " + statement.replace("\n", "\n    ") + ";")
            for line in (*forecast.notes, *(f"PROBLEM: {problem}" for problem in forecast.problems)):
                say(f"  {one_line(line)}")
    if as_json:
        print_json(tables)
    else:
        say(f"{count(len(tables), 'table')}, {troubled or 'none'} with problems. Nothing was changed.")
    raise typer.Exit(bool(troubled))


@app.command()
def verify(words: Words, as_json: AsJson = False) -> None:
    """Compare source and target by content."""
    from datatrans_workers.inspection import verify_job

    tables, unequal = [], 0
    for verified in verify_job(_read_job(words)):
        name, found = str(verified.watch.placement.source), verified.comparison
        tables.append(
            {"table": name, "equal": False, "problem": verified.problem, **(vars(found) if found else {})}
        )
        unequal += not (found and found.equal)
        if as_json:
            continue
        if found is None:
            say(one_line(f"failed   {name}  {verified.problem}"))
        elif found.equal:
            say(one_line(f"equal    {name}  {count(found.source_rows, 'row')}"))
        else:
            say(
                one_line(
                    f"differs  {name}  {count(found.source_rows, 'row')} in the source, {found.target_rows:,} in the target"
                )
            )
            for sample in found.samples:
                say(one_line(f"  {sample.kind:<8} {sample.key}"))
    if as_json:
        print_json(tables)
    else:
        say(f"{count(len(tables), 'table')}: {len(tables) - unequal:,} equal, {unequal:,} not.")
    raise typer.Exit(bool(unequal))
