"""Where a run's lines go: to the terminal, to a log file, or nowhere."""

import io
from pathlib import Path
from typing import TextIO

from datatrans.errors import UsageError


class Transcript(io.StringIO):
    """It stands in for a stream, and copies what that gets to the end of a file."""

    def __init__(self, shown: TextIO | None, log: TextIO | None) -> None:
        super().__init__()
        self._files = [file for file in (shown, log) if file]

    def write(self, text: str) -> int:
        for file in self._files:
            file.write(text)
            file.flush()
        return len(text)


def open_log(path: Path | None) -> TextIO | None:
    try:
        return path.open("a", encoding="utf-8") if path else None
    except OSError as error:
        raise UsageError(f"logfile: {path} cannot be written: {error.strerror}.") from None


def copy_to_log(shown: TextIO | None, log: TextIO | None) -> TextIO:
    return shown if shown and not log else Transcript(shown, log)
