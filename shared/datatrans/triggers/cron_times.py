"""The instants of a cron expression. A time that a clock change skips has none, and a repeated time has two."""

import math
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from datatrans.triggers.cron_fields import CronFields, parse_cron

# 29 February falls on a given weekday at least once in 40 years.
_YEARS = 41
_SECOND, _DAY = timedelta(seconds=1), timedelta(days=1)


@lru_cache(maxsize=16384)
def find_cron_instant(expression: str, timezone: str, start: int) -> float:
    """The first one from `start` on, in seconds since the epoch, or infinity."""
    fields, zone = parse_cron(expression), ZoneInfo(timezone)
    local = datetime.fromtimestamp(start, zone)
    wall = local.replace(tzinfo=None, fold=0)
    # In the first pass of a repeated hour, the wall times that are already behind will come once more.
    repeat = timedelta(seconds=local.replace(fold=1).timestamp() - start)
    return min(next(_iterate_instants(fields, zone, w, start), math.inf) for w in {wall, wall - repeat})


def _iterate_instants(fields: CronFields, zone: ZoneInfo, wall: datetime, start: int) -> Iterator[float]:
    for found in _iterate_wall_times(fields, wall):
        for fold in (0, 1):
            instant = found.replace(tzinfo=zone, fold=fold).timestamp()
            if instant >= start and datetime.fromtimestamp(instant, zone).replace(tzinfo=None) == found:
                yield instant


def _iterate_wall_times(fields: CronFields, wall: datetime) -> Iterator[datetime]:
    last_year = min(wall.year + _YEARS, datetime.max.year - 1)
    while wall.year <= last_year:
        day = wall.date()
        found = fields.has_day(day) and _find_time(fields.seconds, fields.minutes, fields.hours, wall.time())
        if found:
            yield (wall := datetime.combine(day, found))
            wall += _SECOND
        else:
            wall = datetime.combine(day + _DAY, time())


@lru_cache(maxsize=4096)
def _find_time(
    seconds: tuple[int, ...], minutes: tuple[int, ...], hours: tuple[int, ...], start: time
) -> time | None:
    """The day's first time from `start` on. croniter gets no zone, for it would fire skipped times."""
    from croniter import croniter

    sizes = ((seconds, 60), (minutes, 60), (hours, 24))
    plain = " ".join("*" if len(values) == size else ",".join(map(str, values)) for values, size in sizes)
    moment = datetime.combine(datetime(2000, 1, 2), start)
    found = croniter(f"{plain} * * *", moment - _SECOND, second_at_beginning=True).get_next(datetime)
    return found.time() if found.date() == moment.date() else None
