"""Logging for the long-running processes: text or JSON lines, without passwords or control characters."""

import json
import logging
import re
from datetime import UTC, datetime

from datatrans.errors import UsageError
from datatrans.redaction import redact

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_controls(text: str) -> str:
    """A name must not move a terminal's cursor or change its colours."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = redact(super().format(record))
        if self._as_json:
            fields = {"time": time, "level": record.levelname, "logger": record.name, "pid": record.process}
            return json.dumps({**fields, "message": message}, ensure_ascii=False)
        return f"{time} {record.levelname:<7} " + escape_controls(message).replace("\n", "\n    ")


class _RepeatFilter(logging.Filter):
    """During an outage, the same warning would come several times a second. It passes once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._minute, self._seen = 0.0, set[str]()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        if record.created - self._minute > 60:
            self._minute, self._seen = record.created, set()
        is_new = (message := record.getMessage()) not in self._seen
        self._seen.add(message)
        return is_new


def configure_logging(level: str = "INFO", as_json: bool = False) -> None:
    """`level` is for our own lines. Libraries only get to warn."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    handler.addFilter(_RepeatFilter())
    # A log on a full disk must not fill the terminal with tracebacks.
    logging.raiseExceptions = False
    number = logging.getLevelNamesMapping().get(level.strip().upper())
    if number is None:
        raise UsageError(f"{level!r} is not a log level. Use DEBUG, INFO, WARNING or ERROR.")
    logging.captureWarnings(True)
    logging.basicConfig(level=max(number, logging.WARNING), handlers=[handler], force=True)
    for package in ("datatrans", "datatrans_scheduler", "datatrans_workers", "datatrans_console"):
        logging.getLogger(package).setLevel(number)
