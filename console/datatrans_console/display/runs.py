"""A run and its transfers, in words."""

from collections import Counter
from collections.abc import Sequence

from datatrans.errors import name_some
from datatrans.model.states import TaskState
from datatrans.parsing.durations import format_duration
from datatrans.results import RunResult, TransferResult, describe_failures
from datatrans_console.display.output import count, format_size, one_line, print_table, say

_SUMMED = (TaskState.COMPLETED, TaskState.FAILED, TaskState.SKIPPED)


def find_exit_status(run: RunResult) -> int:
    return 2 if run.refused else 1 if run.error else 0


def describe_transfer(transfer: TransferResult) -> str:
    """What follows a transfer's state on its line."""
    if transfer.state is TaskState.COMPLETED:
        took = f"{count(transfer.rows, 'row')} in {format_duration(transfer.seconds)}"
        return one_line(f"{transfer.table}  {took}" + (f": {transfer.changes}" if transfer.changes else ""))
    return one_line(f"{transfer.table}  {transfer.message or ''}".rstrip())


def print_summary(run: RunResult, max_notes: int = 5) -> None:
    states = Counter({state: getattr(run.totals, state) for state in _SUMMED})
    states = +states + Counter(transfer.state for transfer in run.transfers if transfer.state not in _SUMMED)
    done = [transfer for transfer in run.transfers if transfer.state is TaskState.COMPLETED]
    totals = f"{count(run.totals.rows, 'row')}, {format_size(run.totals.bytes)}"
    tally = ", ".join(f"{number:,} {state}" for state, number in states.items()) or "no transfers"
    verb = f"{run.state} after" if run.state.has_ended else f"is {run.state}, for"
    say(f"Run {run.id} ({run.name}) {verb} {format_duration(run.seconds)}: {tally}; {totals}.")
    latest = {t.table: t for t in run.transfers if t.state is not TaskState.WITHDRAWN}
    failed = [transfer for transfer in latest.values() if transfer.state is TaskState.FAILED]
    for transfer in failed:
        say(f"  Failed: {describe_transfer(transfer)}")
    for transfer in latest.values():
        if transfer.state is TaskState.UNKNOWN:
            say(f"  Unknown: {describe_transfer(transfer)}")
    for table, notes in {transfer.table: transfer.notes for transfer in done if transfer.notes}.items():
        more = f"; and more, which `datatrans status {run.id}` lists" if notes[max_notes:] else ""
        say(one_line(f"  Not carried over to {table}: {'; '.join(notes[:max_notes])}{more}"))
    if rewritten := [t.table for t in latest.values() if t.changes and t.changes.is_mostly_rewritten]:
        say(
            one_line(
                f"  Most rows of {name_some(rewritten)} changed. If that is usual, table_action=TRUNCATE is quicker."
            )
        )
    for waiting in run.waiting:
        if waiting.notice:
            say(one_line(f"  {waiting.table}: {waiting.notice}"))
    if never := [waiting.table for waiting in run.waiting if not waiting.notice]:
        say(
            one_line(f"  {'Never ready' if run.state.has_ended else 'Waiting for READY'}: {name_some(never)}")
        )
    rest = (run.error or "").replace(describe_failures(t.table for t in failed), "").strip()
    for remark in (*run.warnings, run.notice, rest):
        if remark:
            say(f"  {remark}")


def print_transfers(run: RunResult) -> None:
    if run.transfers:
        print_table(
            ("TABLE", "STATE", "ROWS", "TIME", "ATTEMPTS", "MESSAGE"),
            (
                (
                    t.table,
                    t.state,
                    t.rows,
                    format_duration(t.seconds) if t.started_at else "",
                    t.attempts,
                    t.message or (t.changes and str(t.changes)),
                )
                for t in run.transfers
            ),
        )
        say()


def print_runs(runs: Sequence[RunResult]) -> None:
    if not runs:
        say("No runs yet.")
        return
    rows = (
        (str(r.id), r.name, r.state, r.started_at, format_duration(r.seconds), r.error or r.notice)
        for r in runs
    )
    print_table(("RUN", "JOB", "STATE", "STARTED", "TIME", "MESSAGE"), rows)
