"""Shows a run's progress: bars on a terminal, plain lines elsewhere."""

import time
from dataclasses import dataclass, field
from typing import TextIO

from datatrans.errors import name_some
from datatrans.model.states import TaskState
from datatrans.operations.runs import reports
from datatrans.operations.runs.reports import RunRecord
from datatrans.parsing.durations import format_duration
from datatrans.results import GROUP_HELD_BACK, TransferResult
from datatrans.store import Store
from datatrans_console.display.output import COLOURS, count, describe_missing_roles, one_line, say
from datatrans_console.display.runs import describe_transfer

# On a PostgreSQL store, transactions can commit out of the order of their timestamps.
_OVERLAP = 2
# For so many seconds after a failure, further ones with its cause are collected into one line.
_COLLECTING = 10


class Lines:
    def __init__(self, file: TextIO) -> None:
        self.file = file

    def report(self, label: str, text: str) -> None:
        say(f"{time.strftime('%H:%M:%S')} {label:<9} {text}", self.file)

    def show_running(self, transfers: list[TransferResult], done: int, tables: int) -> None:
        pass

    def close(self) -> None:
        pass


class Bars(Lines):
    def __init__(self, file: TextIO) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__(file)
        self._live = Live(
            console=Console(file=file, markup=False, highlight=False, emoji=False),
            auto_refresh=False,
            transient=True,
        )
        self._live.start()

    def report(self, label: str, text: str) -> None:
        from rich.text import Text

        line = Text.assemble(
            (time.strftime("%H:%M:%S "), "dim"), (f"{label:<9} ", COLOURS.get(label, "cyan")), text
        )
        self._live.console.print(line, soft_wrap=True)

    def show_running(self, transfers: list[TransferResult], done: int, tables: int) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        table = Table.grid(
            Column(no_wrap=True),
            Column(),
            *(Column(justify="right", no_wrap=True) for _ in range(3)),
            padding=(0, 2),
        )
        for transfer in transfers:
            left = transfer.seconds_left
            table.add_row(
                Text(one_line(transfer.table)),
                ProgressBar(transfer.expected_rows or None, transfer.rows, width=24),
                count(transfer.rows, "row"),
                f"{transfer.rate:,.0f}/s",
                "" if left is None else f"{format_duration(max(1, round(left)))} left",
            )
        table.add_row(
            Text("all tables", "bold"),
            ProgressBar(tables or None, done, width=24),
            f"{done:,} of {tables:,}",
        )
        self._live.update(table, refresh=True)

    def close(self) -> None:
        self._live.stop()


@dataclass
class _Repeats:
    """The tables that have failed as `first` did, and have not been reported yet."""

    first: str
    since: float
    tables: list[str] = field(default_factory=list)


class ProgressReporter:
    """It reports each change once."""

    def __init__(self, store: Store, file: TextIO) -> None:
        self._store = store
        self.display = Bars(file) if file.isatty() else Lines(file)
        self._since = 0.0
        self._reported: dict[object, object] = {}
        self._ended: dict[int, float] = {}
        self._done: set[str] = set()
        self._tables: int | None = None
        self._repeats: dict[str | None, _Repeats] = {}

    def update(self, run: RunRecord) -> None:
        update = reports.read_update(self._store, run, self._since, self._ended)
        if run.prepared and self._tables is None:
            self._tables = update.tables
            doing = "watching" if run.until else "copying"
            self.display.report(doing, count(self._tables, "table"))
        running = update.begun
        for transfer in update.ended:
            self._report_end(transfer, run.read_at)
            self._ended[transfer.id] = run.read_at
            for subject in ("wait", "start"):
                self._reported.pop((subject, transfer.id), None)
            if transfer.state is not TaskState.WITHDRAWN:
                self._done.add(transfer.table)
        self._report_repeats(run)
        self._since = run.read_at - _OVERLAP
        self._ended = {ended: at for ended, at in self._ended.items() if at > self._since - _OVERLAP}
        for transfer in running:
            if transfer.state is not TaskState.RUNNING:
                self._report(
                    ("wait", transfer.id), "waiting", transfer.message and describe_transfer(transfer)
                )
            elif (
                transfer.seconds > 0.5
                and transfer.id not in self._ended
                and not isinstance(self.display, Bars)
            ):
                self._report(("start", transfer.id), "running", one_line(transfer.table))
        for waiting in update.notices:
            self._report(("notice", waiting.table), "notice", one_line(f"{waiting.table}  {waiting.notice}"))
        for warning in update.summary.warnings:
            # The summary says what was left out. A run that polls may not come to its summary for days.
            if run.until or warning != run.left_out:
                self._report(warning, "notice", one_line(warning))
        if not run.state.has_ended:
            self._report("notice", "notice", update.summary.notice and one_line(update.summary.notice))
            missing = update.missing_roles
            self._report(
                "roles",
                "notice",
                f"{describe_missing_roles(missing)}; the run waits." if missing else None,
            )
        self.display.show_running(running, len(self._done), self._tables or 0)

    def _report_end(self, transfer: TransferResult, at: float) -> None:
        if transfer.state is TaskState.FAILED:
            if repeats := self._repeats.get(transfer.message):
                repeats.tables.append(transfer.table)
                return
            self._repeats[transfer.message] = _Repeats(transfer.table, at)
        self.display.report(transfer.state, describe_transfer(transfer))

    def _report_repeats(self, run: RunRecord) -> None:
        for message, repeats in list(self._repeats.items()):
            if run.state.has_ended or run.read_at > repeats.since + _COLLECTING:
                del self._repeats[message]
                if repeats.tables:
                    is_held_back = message and message.startswith(GROUP_HELD_BACK)
                    cause = message if is_held_back else f"The same cause as {repeats.first}."
                    text = f"{name_some(repeats.tables)}  {cause}"
                    self.display.report(TaskState.FAILED, one_line(text))

    def _report(self, subject: object, label: str, text: str | None) -> None:
        if text and self._reported.get(subject) != text:
            self.display.report(label, text)
        self._reported[subject] = text
