"""One schedule's firings: its instants and events in time order, under its policies. No clock, no store."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from datatrans.events import Topic
from datatrans.scheduling.instants import NEVER, Origin, Timetable, is_met, tick_before
from datatrans.scheduling.schedule import MOST_WAITING, Policy
from datatrans.scheduling.states import Cause, Missed, Outcome, Overlap
from datatrans.triggers import FixedDelay, Trigger, list_topics

# More missed instants in a row than about this many share one line of history.
_MOST_LISTED = 100


class Arrival(NamedTuple):
    """An event that a schedule has not looked at yet."""

    id: int
    event_id: int
    topic: Topic
    at: float


@dataclass(eq=False)
class LiveRun:
    id: int | None = None
    """None until the store has it."""
    is_waiting: bool = False
    is_new: bool = True


class Firing(NamedTuple):
    instant: float
    cause: Cause
    outcome: Outcome
    reason: str | None = None
    run: LiveRun | None = None
    event_id: int | None = None
    events: tuple[Topic, ...] = ()
    """Those that it cleared."""


@dataclass
class Judge:
    """Starts from what the store holds of a schedule, and ends as what is to be written back."""

    trigger: Trigger
    policy: Policy
    origin: Origin
    judged_to: float
    held: dict[Topic, float] = field(default_factory=dict)
    running: int = 0
    waiting: list[LiveRun] = field(default_factory=list)

    firings: list[Firing] = field(default_factory=list)
    released: list[LiveRun] = field(default_factory=list)
    """Stored runs that need wait no longer."""
    taken: list[Arrival] = field(default_factory=list)

    @property
    def next_at(self) -> float:
        return self._timetable.approach(self.judged_to)

    @property
    def wake_below(self) -> int | None:
        """The schedule needs another look once fewer of its runs than this are running."""
        if self.waiting:
            return self.policy.max_running
        return 1 if self.origin.rested_at == NEVER else None

    def notice_ends(self, last_end: float) -> None:
        """Let waiting runs start where there is room, and a fixed delay count once none is left."""
        while self.waiting and self.running < self.policy.max_running:
            self.released.append(self.waiting.pop(0))
            self.running += 1
        if self.running:
            self._rest(NEVER)
        elif self.origin.rested_at == NEVER:
            self._rest(last_end)

    def advance(self, arrivals: Iterable[Arrival], until: float, attended_since: float, most: int) -> None:
        """Judge up to `until`, but at most `most` instants. Those before `attended_since` were missed."""
        coming = deque(arrivals)
        topics = list_topics(self.trigger) if coming else frozenset()
        while most:
            instant = self.next_at
            if coming and coming[0].at < instant and coming[0].at <= until:
                self._take(coming.popleft(), topics)
            elif instant <= until:
                most -= 1
                self.judged_to = instant
                if not self._timetable.has(instant):
                    continue
                if instant < attended_since:
                    self._catch_up(instant, coming, attended_since, until)
                else:
                    self.fire(instant, Cause.TIME)
            else:
                return

    def fire(self, instant: float, cause: Cause, event_id: int | None = None, is_owed: bool = False) -> None:
        """One firing. One that `is_owed` a run of its own is not merged."""
        outcome, run, reason = self._admit(is_owed)
        cleared: tuple[Topic, ...] = ()
        if run:
            self._rest(NEVER)
            if cause is not Cause.HAND:
                cleared, self.held = tuple(self.held), {}
        self.firings.append(Firing(instant, cause, outcome, reason, run, event_id, cleared))

    @property
    def _timetable(self) -> Timetable:
        return Timetable(self.trigger, self.origin, self.held)

    @cached_property
    def _delays(self) -> list[FixedDelay]:
        return [part for part in self.trigger.walk() if isinstance(part, FixedDelay)]

    def _take(self, arrival: Arrival, topics: frozenset[Topic]) -> None:
        self.taken.append(arrival)
        if arrival.topic in topics:
            self.judged_to = max(self.judged_to, arrival.at)
            self.held.setdefault(arrival.topic, arrival.at)
            if is_met(self.trigger, self.held):
                self.fire(arrival.at, Cause.EVENT, arrival.event_id)

    def _admit(self, is_owed: bool) -> tuple[Outcome, LiveRun | None, str | None]:
        policy = self.policy
        if self.running < policy.max_running:
            self.running += 1
            return Outcome.STARTED, LiveRun(), None
        capacity = MOST_WAITING if is_owed and policy.overlap is Overlap.WAIT else policy.queue_capacity
        if len(self.waiting) < capacity:
            self.waiting.append(LiveRun(is_waiting=True))
            return Outcome.STARTED, self.waiting[-1], "Its run was queued behind an earlier one."
        if policy.overlap is Overlap.WAIT:
            return Outcome.MERGED, self.waiting[-1], "A run was already waiting."
        if policy.overlap is Overlap.SKIP:
            return Outcome.SKIPPED, None, "The previous run had not ended (overlap: skip)."
        limits = f"max_running: {policy.max_running}, queue_capacity: {policy.queue_capacity}"
        return Outcome.SKIPPED, None, f"The queue was full ({limits})."

    def _catch_up(self, instant: float, coming: deque[Arrival], attended_since: float, until: float) -> None:
        missed = self.policy.missed
        if missed is Missed.ALL:
            return self.fire(instant, Cause.TIME, is_owed=True)
        # A fixed delay has only one instant at a time, so it must not stand for later ones.
        rested = Timetable(self.trigger, replace(self.origin, rested_at=NEVER), self.held)
        if missed is Missed.LATEST and not self._has_later(rested, instant, coming, attended_since):
            return self.fire(instant, Cause.TIME)
        if any(Timetable(delay, self.origin, ()).has(instant) for delay in self._delays):
            self._rest(attended_since)
        end = min(attended_since, until, coming[0].at if coming else NEVER)
        also = ""
        if end - instant > _MOST_LISTED * (rested.find_next(instant, end) - instant):
            last = rested.find_last(instant, end)
            self.judged_to = tick_before(last)
            also = f", nor at any instant before {datetime.fromtimestamp(last, UTC):%Y-%m-%d %H:%M:%S} UTC"
        reason = f"No scheduler was running then{also} (missed: {missed})."
        return self.firings.append(Firing(instant, Cause.TIME, Outcome.MISSED, reason))

    def _has_later(self, timetable: Timetable, instant: float, coming: deque[Arrival], until: float) -> bool:
        held = set(self.held)
        if timetable.find_next(instant, until) != NEVER:
            return True
        for arrival in takewhile(lambda arrival: arrival.at < until, coming):
            if arrival.topic not in held:
                held.add(arrival.topic)
                if replace(timetable, held=held).find_next(max(instant, arrival.at), until) != NEVER:
                    return True
        return False

    def _rest(self, at: float) -> None:
        if self._delays:
            self.origin = replace(self.origin, rested_at=at)
