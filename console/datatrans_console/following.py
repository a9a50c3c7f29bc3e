"""Shows a run's progress: bars on a terminal, plain lines elsewhere."""

import time
from typing import TextIO

from datatrans.results import TransferResult
from datatrans.states import TaskState
from datatrans.store import Db, processes, reports
from datatrans.store.runs import RunRecord
from datatrans_console.output import COLOURS, count, one_line, say
from datatrans_console.summary import describe_transfer

# On a PostgreSQL store, transactions can commit out of the order of their timestamps.
_OVERLAP = 2


class Lines:
    def __init__(self, file: TextIO) -> None:
        self.file = file

    def tell(self, label: str, text: str) -> None:
        say(f"{time.strftime('%H:%M:%S')} {label:<9} {text}", self.file)

    def show_running(self, transfers: list[TransferResult], done: int, watched: int) -> None:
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

    def tell(self, label: str, text: str) -> None:
        from rich.text import Text

        line = Text.assemble(
            (time.strftime("%H:%M:%S "), "dim"), (f"{label:<9} ", COLOURS.get(label, "cyan")), text
        )
        self._live.console.print(line, soft_wrap=True)

    def show_running(self, transfers: list[TransferResult], done: int, watched: int) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        from datatrans.durations import format_duration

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
            ProgressBar(watched or None, done, width=24),
            f"{done:,} of {watched:,}",
        )
        self._live.update(table, refresh=True)

    def close(self) -> None:
        self._live.stop()


class Follower:
    """Tells each piece of news once."""

    def __init__(self, file: TextIO) -> None:
        self.display = Bars(file) if file.isatty() else Lines(file)
        self._since = 0.0
        self._told: dict[object, object] = {}
        self._done: set[str] = set()
        self._watched: int | None = None

    def update(self, db: Db, run: RunRecord) -> None:
        if run.prepared and self._watched is None:
            self._watched = reports.count_watched(db, run.id)
            doing = "watching" if run.until else "copying"
            self.display.tell(doing, count(self._watched, "table"))
        running = reports.list_begun_transfers(db, run.id)
        for transfer in reports.list_ended_transfers(db, run.id, self._since, self._told):
            self._tell(transfer.id, transfer.state, describe_transfer(transfer))
            if transfer.state is not TaskState.WITHDRAWN:
                self._done.add(transfer.table)
        self._since = run.read_at - _OVERLAP
        for transfer in running:
            if transfer.state is not TaskState.RUNNING:
                self._tell(("wait", transfer.id), "waiting", transfer.message and describe_transfer(transfer))
            elif (
                transfer.seconds > 0.5
                and transfer.id not in self._told
                and not isinstance(self.display, Bars)
            ):
                self._tell(("start", transfer.id), "running", one_line(transfer.table))
        for noted in reports.list_notices(db, run.id):
            self._tell(("notice", noted.table), "notice", one_line(f"{noted.table}  {noted.notice}"))
        if not run.state.has_ended:
            self._tell("notice", "notice", run.notice and one_line(run.notice))
            missing = processes.find_missing_roles(db) if run.owner is None else []
            self._tell(
                "roles",
                "notice",
                f"No {' and no '.join(missing)} is alive; the run waits." if missing else None,
            )
        self.display.show_running(running, len(self._done), self._watched or 0)

    def _tell(self, subject: object, label: str, text: str | None) -> None:
        if text and self._told.get(subject) != text:
            self.display.tell(label, text)
        self._told[subject] = text
