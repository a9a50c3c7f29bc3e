"""The `schedule` commands."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

import datatrans
from datatrans.errors import UsageError
from datatrans_console.commands.options import AsJson, open_store
from datatrans_console.display.output import describe_missing_roles, print_json, print_table, say

app, commands = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(commands, name="schedule", help="Look at, pause, run and delete schedules.")
Name = Annotated[str, typer.Argument(metavar="NAME")]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="The most to show.")]


@commands.command("list")
def list_schedules(
    limit: Limit = 1000, offset: Annotated[int, typer.Option(min=0, max=10**9)] = 0, as_json: AsJson = False
) -> None:
    """List the schedules by name."""
    from datatrans.operations import schedules
    from datatrans_console.display.schedules import print_schedules

    store = open_store()
    found, total = schedules.list_schedules(store, limit, offset), schedules.count_schedules(store)
    if as_json:
        print_json(found)
    elif total:
        print_schedules(found)
    else:
        say("No schedules yet. `datatrans apply FILE` stores some.")
    if total > offset + limit:
        say(f"There are {total:,}. --offset {offset + limit} shows the next ones.", sys.stderr)


@commands.command("next")
def preview(
    name: Annotated[str | None, typer.Argument(metavar="[NAME | CRON]")] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=10_000)] = 5,
    timezone: Annotated[str | None, typer.Option(help="The zone of a CRON expression.")] = None,
    as_json: AsJson = False,
) -> None:
    """Preview the fire times of a schedule, of a cron expression, or of all schedules."""
    from datatrans.operations import schedules
    from datatrans_console.display.schedules import describe_wait, format_instant

    if name is None:
        upcoming = schedules.list_upcoming(open_store(), count)
        rows = ((format_instant(firing.at.astimezone()), firing.schedule) for firing in upcoming)
        return print_json(upcoming) if as_json else print_table(("TIME", "SCHEDULE"), rows)
    if name.lstrip().startswith("@") or len(name.split()) >= 5 or "*" in name:
        cron, instants = datatrans.Cron(name, timezone), [datetime.now(UTC)]
        while len(instants) <= count:
            instants.append(cron.next_after(instants[-1]))
        instants, remark = instants[1:], str(cron)
    elif timezone:
        raise UsageError("--timezone is for a cron expression. A schedule has its own zone.")
    else:
        report = datatrans.Client().explain(name, instants=count, history=0)
        instants = list(report.next_instants)
        remark = "" if instants and report.fires_at == instants[0] else describe_wait(report)
    if as_json:
        return print_json(instants)
    for line in filter(None, [*map(format_instant, instants), remark]):
        say(line)
    return None


@commands.command()
def explain(name: Name, as_json: AsJson = False) -> None:
    """Draw a schedule's trigger, with what it holds and what it still waits for."""
    from datatrans_console.display.schedules import print_explanation

    client = datatrans.Client()
    report = client.explain(name, history=1)
    print_json(report) if as_json else print_explanation(report)
    _warn_of_missing_roles(client)


@commands.command()
def history(name: Name, limit: Limit = 50, as_json: AsJson = False) -> None:
    """Show what became of a schedule's latest firings, and how their runs ended."""
    from datatrans_console.display.schedules import print_history

    firings = datatrans.Client().explain(name, instants=0, history=limit).history
    print_json(firings) if as_json else print_history(firings)


@commands.command()
def pause(name: Name, as_json: AsJson = False) -> None:
    """Forget a schedule's held events, and ignore times and events until it is resumed."""
    (client := datatrans.Client()).pause(name)
    print_json(client.explain(name, history=0)) if as_json else say(f"Paused {name}.")


@commands.command()
def resume(name: Name, as_json: AsJson = False) -> None:
    """Start a paused schedule again, from now."""
    from datatrans_console.display.schedules import describe_wait

    (client := datatrans.Client()).resume(name)
    report = client.explain(name, history=0)
    print_json(report) if as_json else say(f"Resumed {name}. {describe_wait(report)}")


@commands.command()
def run(name: Name, as_json: AsJson = False) -> None:
    """Fire a schedule now, under its overlap policy. Exit status 1 if that skips it."""
    from datatrans_console.display.schedules import describe_firing

    firing = (client := datatrans.Client()).run_schedule(name)
    print_json(firing) if as_json else say(describe_firing(firing))
    _warn_of_missing_roles(client)
    raise typer.Exit(int(firing.run_id is None))


@commands.command()
def delete(name: Name, as_json: AsJson = False) -> None:
    """Delete a schedule with its history, and cancel its waiting runs."""
    datatrans.Client().delete_schedule(name)
    print_json({"deleted": name}) if as_json else say(f"Deleted the schedule {name}.")


def _warn_of_missing_roles(client: "datatrans.Client") -> None:
    from datatrans.operations.runs.reports import list_missing_roles

    if missing := list_missing_roles(client.store):
        say(f"{describe_missing_roles(missing)}, so nothing runs. `datatrans up` starts both.", sys.stderr)
