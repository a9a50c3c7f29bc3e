"""A run's transfers laid out by worker and time."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from datatrans.model.states import TaskState
from datatrans.results import RunResult, TransferResult

# In percent of the width. Completed transfers that are narrower are drawn together.
_MIN_WIDTH = 0.4
_TICKS = 5


@dataclass(frozen=True)
class Bar:
    start: float
    end: float
    transfer: TransferResult
    number: int = 1

    @property
    def width(self) -> float:
        return max(self.end - self.start, _MIN_WIDTH / 2)


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, list[Bar]]
    ticks: list[datetime]
    longest: TransferResult
    last_ready: TransferResult
    most_queued: TransferResult
    seconds_queued: float


def draw_timeline(run: RunResult) -> Timeline | None:
    begun = sorted((t.started_at, t.id, t) for t in run.transfers if t.started_at and t.worker)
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
        dict(sorted(lanes.items())),
        [first + span * tick / (_TICKS - 1) for tick in range(_TICKS)],
        longest=max((t for _, _, t in begun), key=lambda transfer: transfer.seconds),
        last_ready=max(run.transfers, key=lambda transfer: transfer.queued_at),
        most_queued=most_queued,
        seconds_queued=waited,
    )


def _can_join(last: Bar, bar: Bar) -> bool:
    is_plain = last.transfer.state is bar.transfer.state is TaskState.COMPLETED
    is_small = bar.end - bar.start < _MIN_WIDTH and (last.number > 1 or last.end - last.start < _MIN_WIDTH)
    return is_plain and is_small and bar.start - last.end < _MIN_WIDTH
