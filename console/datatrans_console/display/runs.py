"""A run and its transfers, in words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from datatrans.errors import find_reason, name_some
from datatrans.model.states import TaskState
from datatrans.parsing.durations import format_duration
from datatrans.results import RunResult, TransferResult
from datatrans_console.display.output import count, format_size, one_line, print_table, say

if TYPE_CHECKING:
    from datatrans.operations.runs.runs import Retried

_SUMMED = (TaskState.COMPLETED, TaskState.FAILED, TaskState.SKIPPED)


def find_exit_status(run: RunResult) -> int:
    return 2 if run.refused else 1 if run.error else 0


def describe_transfer(transfer: TransferResult) -> str:
    """What follows a transfer's state on its line."""
    if transfer.state is TaskState.COMPLETED:
        took = f"{count(transfer.rows, 'row')} in {format_duration(transfer.seconds)}"
        changes = f": {transfer.changes}" if transfer.changes else ""
        return one_line(
            f"{transfer.table}  {took}{changes}" + (f". {transfer.message}" if transfer.message else "")
        )
    return one_line(f"{transfer.table}  {transfer.message or ''}".rstrip())


def describe_retry(retried: "Retried") -> str:
    if retried.queued:
        text = f"Run {retried.id} copies {count(retried.queued, 'table')} again."
    elif retried.is_new_run:
        text = f"Run {retried.id} {'checks the invalid foreign keys' if retried.checks_keys else 'runs final_sql'} again."
    elif retried.left_out:
        text = f"Run {retried.id} has queued nothing."
    else:
        text = f"Run {retried.id} has no failed table that is still to be copied."
    if retried.left_out:
        text += f" Left out for lack of a single status row: {name_some(retried.left_out)}. Give each one row, and set it READY."
    return one_line(text)


def print_summary(run: RunResult, max_notes: int = 5) -> None:
    states = Counter({state: getattr(run.totals, state) for state in _SUMMED})
    states = +states + Counter(transfer.state for transfer in run.transfers if transfer.state not in _SUMMED)
    done = [transfer for transfer in run.transfers if transfer.state is TaskState.COMPLETED]
    totals = f"{count(run.totals.rows, 'row')}, {format_size(run.totals.bytes)}"
    tally = ", ".join(f"{number:,} {state}" for state, number in states.items()) or "no transfers"
    verb = f"{run.state} after" if run.state.has_ended else f"is {run.state}, for"
    say(
        f"Run {run.id} ({run.name}){f' for {run.date}' if run.date else ''} {verb} {format_duration(run.seconds)}: {tally}; {totals}."
    )
    latest = {t.table: t for t in run.transfers if t.state is not TaskState.WITHDRAWN}
    failed = [transfer for transfer in latest.values() if transfer.state is TaskState.FAILED]
    unknown = [transfer for transfer in latest.values() if transfer.state is TaskState.UNKNOWN]
    remarked = [transfer for transfer in done if transfer.message]
    for line in (
        *(f"Failed: {tables}  {message}" for tables, message in group_by_message(failed)),
        *(f"Unknown: {tables}  {message}" for tables, message in group_by_message(unknown)),
        *(f"{tables}: {message}" for tables, message in group_by_message(remarked)),
    ):
        say(one_line(f"  {line}".rstrip()))
    _print_notes(run.id, {transfer.table: transfer.notes for transfer in done if transfer.notes}, max_notes)
    for waiting in run.waiting:
        if waiting.notice:
            say(one_line(f"  {waiting.table}: {waiting.notice}"))
    if never := [waiting.table for waiting in run.waiting if not waiting.notice]:
        say(
            one_line(f"  {'Never ready' if run.state.has_ended else 'Waiting for READY'}: {name_some(never)}")
        )
    for remark in (*run.warnings, run.notice, run.other_error):
        if remark:
            say(f"  {remark}")
    for line in filter(None, (run.sequel, f"Next step: {run.next_step.text}" if run.next_step else None)):
        say(one_line(f"  {line}"))


def group_by_message(transfers: Sequence[TransferResult]) -> list[tuple[str, str]]:
    """Each message once, after the names of its tables."""
    tables: dict[str, dict[str, None]] = defaultdict(dict)
    for transfer in transfers:
        tables[transfer.message or ""][transfer.table] = None
    return [(name_some(names), message) for message, names in tables.items()]


def _print_notes(run_id: int, notes: Mapping[str, Sequence[str]], limit: int) -> None:
    """What is said of many tables, or for one reason, takes one line."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for table, own in notes.items():
        for note in own:
            alike[find_reason(note)][table] = note
    common = {reason: of_tables for reason, of_tables in alike.items() if len(of_tables) > limit}
    lines = [
        f"{len(of_tables):,} tables ({name_some(of_tables, 3)}) have a note like this: {next(iter(of_tables.values()))}"
        for of_tables in common.values()
    ]
    is_cut = bool(lines)
    for table, own in notes.items():
        if rest := [note for note in own if find_reason(note) not in common]:
            lines.append(f"{table}: {' '.join(rest[:limit])}")
            is_cut |= len(rest) > limit
    for line in lines[: 4 * limit]:
        say(one_line(f"  {line}"))
    if is_cut or len(lines) > 4 * limit:
        say(f"  `datatrans status {run_id}` lists all notes.")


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
                    f"It waits for {t.waits_for}. {t.message or ''}".rstrip()
                    if t.waits_for
                    else t.message or (t.changes and str(t.changes)),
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
        (
            str(r.id),
            r.name,
            r.date,
            r.state,
            r.started_at,
            format_duration(r.seconds),
            " ".join(filter(None, (r.error or r.notice, r.sequel))),
        )
        for r in runs
    )
    print_table(("RUN", "JOB", "DATE", "STATE", "STARTED", "TIME", "MESSAGE"), rows)
