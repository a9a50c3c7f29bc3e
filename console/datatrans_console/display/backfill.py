"""A backfill and its dates, in words."""

from collections import Counter

from datatrans.errors import name_some
from datatrans.model.states import FAILURES
from datatrans.parsing.durations import format_duration
from datatrans.results import BackfillDay, BackfillOutcome, BackfillResult
from datatrans_console.display.output import count, one_line, say
from datatrans_console.display.runs import group_by_message

_MAX_EXPLAINED = 10
_MAX_CAUSES = 3


def find_exit_status(result: BackfillResult) -> int:
    return 2 if any(day.run and day.run.refused for day in result.days) else int(not result.succeeded)


def describe_day(day: BackfillDay, number: int, total: int) -> str:
    if day.run and day.outcome is BackfillOutcome.LOADED:
        detail = f"{count(day.run.totals.rows, 'row')} in {format_duration(day.run.seconds)}"
    else:
        detail = _explain(day)
    run = f"run {day.run_id}" if day.run_id else ""
    return one_line("  ".join(filter(None, (f"[{number}/{total}]", str(day.date), day.outcome, run, detail))))


def _explain(day: BackfillDay) -> str:
    if not (day.run and (failed := [each for each in day.run.transfers if each.state in FAILURES])):
        return day.message or ""
    causes = (f"{tables}: {message}" for tables, message in group_by_message(failed)[:_MAX_CAUSES])
    return " ".join(filter(None, (day.run.other_error, *causes)))


def print_backfill(result: BackfillResult) -> None:
    days, outcomes = result.days, Counter(day.outcome for day in result.days)
    tally = ", ".join(f"{outcomes[outcome]:,} {outcome}" for outcome in BackfillOutcome if outcomes[outcome])
    rows = count(sum(day.run.totals.rows for day in days if day.run), "row")
    verb = "succeeded" if result.succeeded else "failed"
    say(
        one_line(
            f"The backfill of {result.name} from {days[0].date} to {days[-1].date} {verb} after {format_duration(result.seconds)}: {tally}; {rows}."
        )
    )
    failed = [day for day in days if day.outcome is BackfillOutcome.FAILED]
    for day in failed[:_MAX_EXPLAINED]:
        say(one_line(f"  {day.date}: {_explain(day)}"))
    if others := failed[_MAX_EXPLAINED:]:
        say(f"  Also failed: {name_some(day.date for day in others)}.")
    notes = {
        f"{each.table}: {note}": None
        for day in days
        if day.run
        for each in day.run.transfers
        for note in each.notes
    }
    for remark in filter(None, (*list(notes)[:_MAX_EXPLAINED], result.warning, result.error)):
        say(one_line(f"  {remark}"))
    if not result.succeeded:
        say("  The same command, without --again, goes on with the dates that are not done.")
