"""Printing for people and for programs. Users' names and messages are always plain text."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, TextIO

from datatrans.monitoring.logs import escape_controls
from datatrans.parsing.durations import format_duration

COLOURS = {
    "completed": "green",
    "succeeded": "green",
    "failed": "red",
    "unknown": "red",
    "cancelled": "yellow",
    "skipped": "yellow",
}


def say(text: str = "", file: TextIO | None = None) -> None:
    print(escape_controls(text), file=file or sys.stdout, flush=True)


def to_json(value: Any, indent: int | None = 2) -> str:
    def plain(item: Any) -> Any:
        if dataclasses.is_dataclass(item):
            return vars(item)
        return item.isoformat() if isinstance(item, datetime) else str(item)

    return json.dumps(value, default=plain, indent=indent)


def print_json(value: Any) -> None:
    print(to_json(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of whole numbers are set to the right. Nothing is wrapped or cut, so that grep finds it."""
    from rich.cells import cell_len

    rows = list(rows)
    numeric = [any(isinstance(row[column], int) for row in rows) for column in range(len(headings))]
    lines = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(headings))]
    for line in lines:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (
            gap + cell if right else cell + gap for cell, gap, right in zip(line, gaps, numeric, strict=True)
        )
        print("  ".join(cells).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return format_time(value)
    return f"{value:,}" if isinstance(value, int) else one_line("" if value is None else str(value))


def one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "\\n")


def format_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_distance(moment: datetime) -> str:
    """How far away a time is: `in 2h`, `now` or `5m ago`."""
    ahead = round((moment - datetime.now(UTC)).total_seconds())
    if not ahead:
        return "now"
    return f"in {format_duration(ahead)}" if ahead > 0 else f"{format_duration(-ahead)} ago"


def describe_missing_roles(roles: Iterable[str]) -> str:
    return f"No {' and no '.join(roles)} is alive"
