"""The Redis stream to which producers publish events."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from datatrans.errors import PassingError, UsageError
from datatrans.events import Topic, parse_event_id
from datatrans.redaction import describe_error, redact

STREAM = "datatrans:events"
START = "0-0"


class Entry(NamedTuple):
    entry: str
    topic: Topic
    id: str | None
    at: float
    """On Redis's own clock."""


class Malformed(NamedTuple):
    entry: str
    reason: str
    content: str


class Batch(NamedTuple):
    entries: list[Entry]
    malformed: list[Malformed]
    cursor: str
    cut_at: float | None = None
    """The time of the last entry, if more may follow it."""


class Stream:
    def __init__(self, url: str) -> None:
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        # No retries: an XADD whose answer was lost would be added twice.
        self._redis: Any = Redis.from_url(
            url, socket_timeout=5, socket_connect_timeout=2, retry=Retry(NoBackoff(), 0), protocol=2
        )

    def close(self) -> None:
        self._redis.close()

    def publish(self, topic: Topic, event_id: str | None) -> None:
        fields = {
            "type": topic.type.value,
            "subject": topic.subject,
            **({"id": event_id} if event_id else {}),
        }
        with _translating_errors():
            self._redis.xadd(STREAM, fields)

    def read(self, cursor: str, most: int, wait: float) -> Batch:
        with _translating_errors():
            commands = self._redis.pipeline(transaction=False)
            commands.xread({STREAM: cursor}, count=most, block=round(wait * 1000) or None)
            found, last = commands.xrevrange(STREAM, count=1).execute()
        if not found:
            # A stream that was wiped or restored may number its entries from before the cursor.
            is_new = last and _split(last[0][0].decode()) < _split(cursor)
            return self.read(START, most, 0) if is_new else Batch([], [], cursor)
        entries, malformed, at = [], [], 0.0
        for number, fields in found[0][1]:
            cursor = number.decode()
            # Rounded up, so that it cannot seem older than a schedule that was stored just before it.
            at = (_split(cursor)[0] + 1) / 1000
            try:
                entries.append(Entry(cursor, *_parse(fields), at))
            except UsageError as error:
                shown = {key[:40]: value[:200] for key, value in list(fields.items())[:8]}
                content = " ".join(f"{_show(key)}={_show(value)}" for key, value in shown.items())
                malformed.append(Malformed(cursor, redact(str(error)), redact(content)))
        return Batch(entries, malformed, cursor, at if len(found[0][1]) == most else None)

    def read_clock(self) -> float:
        with _translating_errors():
            seconds, micros = self._redis.time()
        return float(seconds + micros / 1e6)

    def trim(self, cursor: str) -> None:
        """Drop the entries before the cursor, if the stream is still the one that the cursor was moved in."""
        with _translating_errors():
            if self._redis.xrange(STREAM, cursor, cursor):
                self._redis.xtrim(STREAM, minid=cursor, approximate=False)


def _split(entry: str) -> tuple[int, int]:
    milliseconds, _, sequence = entry.partition("-")
    return int(milliseconds), int(sequence)


def _parse(fields: dict[bytes, bytes]) -> tuple[Topic, str | None]:
    given = {key.strip().lower(): value.decode(errors="surrogateescape") for key, value in fields.items()}
    return Topic.parse(given.get(b"type"), given.get(b"subject")), parse_event_id(given.get(b"id"))


def _show(text: bytes) -> str:
    return repr(text.decode(errors="replace"))[1:-1]


@contextmanager
def _translating_errors() -> Iterator[None]:
    from redis import RedisError

    try:
        yield
    except (RedisError, OSError) as error:
        raise PassingError(f"The event stream {STREAM} is unavailable: {describe_error(error)}") from None
