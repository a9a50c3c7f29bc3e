"""A run's transfers laid out by worker and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from datatrans.model.states import FAILURES
from datatrans.results import RunResult, TransferResult

# In percent of the width. Transfers that are narrower and have ended alike are drawn together.
_MIN_WIDTH = 0.4
# A failure must show on a phone.
_MIN_FAILURE_WIDTH = 2
_TICKS = 5


@dataclass(frozen=True)
class Bar:
    start: float
    end: float
    transfer: TransferResult
    number: int = 1

    @property
    def is_failure(self) -> bool:
        return self.transfer.state in FAILURES

    @property
    def width(self) -> float:
        return max(self.end - self.start, _MIN_FAILURE_WIDTH if self.is_failure else _MIN_WIDTH / 2)

    @property
    def left(self) -> float:
        return min(self.start, 100 - self.width)


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, list[Bar]]
    ticks: list[datetime]
    longest: TransferResult
    last_ready: TransferResult
    most_queued: TransferResult
    seconds_queued: float


def draw_timeline(run: RunResult, transfers: Sequence[TransferResult]) -> Timeline | None:
    begun = sorted((t.started_at, t.id, t) for t in transfers if t.started_at and t.worker)
    if not (begun and run.started_at):
        return None
    # A resumed run has transfers from before its latest start.
    first = min(run.started_at, begun[0][0])
    span = max(run.started_at + timedelta(seconds=run.seconds) - first, timedelta(seconds=0.01))
    lanes: dict[str, list[Bar]] = {}
    for started_at, _, transfer in begun:
        start = 100 * (started_at - first) / span
        bar = Bar(start, min(100, start + 100 * transfer.seconds / span.total_seconds()), transfer)
        lane = lanes.setdefault(transfer.worker or "", [])
        if lane and _can_join(lane[-1], bar):
            lane[-1] = replace(lane[-1], end=bar.end, number=lane[-1].number + 1)
        else:
            lane.append(bar)
    waited, _, most_queued = max(((at - t.queued_at).total_seconds(), t.id, t) for at, _, t in begun)
    return Timeline(
        # Failures are drawn last, on top of their neighbours.
        {worker: sorted(lanes[worker], key=lambda bar: bar.is_failure) for worker in sorted(lanes)},
        [first + span * tick / (_TICKS - 1) for tick in range(_TICKS)],
        longest=max((t for _, _, t in begun), key=lambda transfer: transfer.seconds),
        last_ready=max(transfers, key=lambda transfer: transfer.queued_at),
        most_queued=most_queued,
        seconds_queued=waited,
    )


def _can_join(last: Bar, bar: Bar) -> bool:
    is_alike = last.transfer.state is bar.transfer.state and bar.transfer.finished_at is not None
    is_small = bar.end - bar.start < _MIN_WIDTH and (last.number > 1 or last.end - last.start < _MIN_WIDTH)
    return is_alike and is_small and bar.start - last.end < _MIN_WIDTH
