"""The points of the charts of duration and rows, which static/charts.js draws."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from datatrans.model.states import FAILURES, RunState, TaskState
from datatrans.operations.dashboard.runs import RunCard
from datatrans.operations.dashboard.tables import PastTransfer
from datatrans.parsing.durations import format_duration
from datatrans_console.display.tables import format_zoned_time


class Point(NamedTuple):
    tick: str
    title: str
    seconds: float
    duration: str
    rows: int | None
    has_failed: bool


def _make_point(at: datetime, run_id: int, seconds: float, rows: int | None, has_failed: bool) -> Point:
    title = f"Run {run_id}, {format_zoned_time(at)}"
    return Point(f"{at.astimezone():%m-%d %H:%M}", title, seconds, format_duration(seconds), rows, has_failed)


def chart_transfers(transfers: Sequence[PastTransfer]) -> list[Point]:
    """The transfers come the latest first, and the points the oldest first."""
    return [
        _make_point(
            transfer.finished_at,
            past.run_id,
            transfer.seconds,
            transfer.rows if transfer.state is TaskState.COMPLETED else None,
            transfer.state in FAILURES,
        )
        for past in reversed(transfers)
        if (transfer := past.transfer).finished_at
    ]


def chart_runs(cards: Sequence[RunCard]) -> list[Point]:
    """Retries are left out, since they copy only some of the tables."""
    return [
        _make_point(run.started_at, run.id, run.seconds, card.progress.rows, run.state is RunState.FAILED)
        for card in reversed(cards)
        if (run := card.run).started_at and run.finished_at and not card.retry_of
    ]
