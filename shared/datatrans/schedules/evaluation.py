"""One schedule's firings: its instants and events in time order, under its policies. No clock, no store."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from datatrans.model.events import Topic
from datatrans.model.schedule_states import FiringCause, FiringOutcome, Missed, Overlap
from datatrans.schedules.schedule import MAX_WAITING, Policy
from datatrans.triggers.timetable import NEVER, Origin, Timetable, is_met, tick_before
from datatrans.triggers.trigger import FixedDelay, Trigger, list_topics

# More missed instants in a row than about this many share one line of history.
_MAX_LISTED = 100


class Arrival(NamedTuple):
    """An event that a schedule has not looked at yet."""

    id: int
    event_id: int
    topic: Topic
    at: float


@dataclass(eq=False)
class LiveRun:
    id: int | None = None
    """The id is None until the store has the run."""
    is_waiting: bool = False
    is_new: bool = True


class Firing(NamedTuple):
    instant: float
    cause: FiringCause
    outcome: FiringOutcome
    reason: str | None = None
    run: LiveRun | None = None
    event_id: int | None = None
    events: tuple[Topic, ...] = ()
    """The held events that this firing cleared."""


@dataclass
class Evaluator:
    """An evaluator starts from what the store holds of a schedule, and ends as what is to be written back."""

    trigger: Trigger
    policy: Policy
    origin: Origin
    evaluated_until: float
    held: dict[Topic, float] = field(default_factory=dict)
    running: int = 0
    waiting: list[LiveRun] = field(default_factory=list)

    firings: list[Firing] = field(default_factory=list)
    released: list[LiveRun] = field(default_factory=list)
    """Stored runs that need wait no longer."""
    taken: list[Arrival] = field(default_factory=list)

    @property
    def next_at(self) -> float:
        return self._timetable.approach(self.evaluated_until)

    @property
    def recheck_below_running(self) -> int | None:
        """The schedule is evaluated again once fewer of its runs than this are running."""
        if self.waiting:
            return self.policy.max_running
        return 1 if self.origin.last_run_ended_at == NEVER else None

    def notice_ends(self, last_end: float) -> None:
        """Let waiting runs start where there is room, and a fixed delay count once none is left."""
        while self.waiting and self.running < self.policy.max_running:
            self.released.append(self.waiting.pop(0))
            self.running += 1
        if self.running:
            self._set_last_run_end(NEVER)
        elif self.origin.last_run_ended_at == NEVER:
            self._set_last_run_end(last_end)

    def advance(self, arrivals: Iterable[Arrival], until: float, up_since: float, limit: int) -> None:
        """Evaluate up to `until`, but at most `limit` instants. Those before `up_since` were missed."""
        coming = deque(arrivals)
        topics = list_topics(self.trigger) if coming else frozenset()
        while limit:
            instant = self.next_at
            if coming and coming[0].at < instant and coming[0].at <= until:
                self._take(coming.popleft(), topics)
            elif instant <= until:
                limit -= 1
                self.evaluated_until = instant
                if not self._timetable.has(instant):
                    continue
                if instant < up_since:
                    self._catch_up(instant, coming, up_since, until)
                else:
                    self.fire(instant, FiringCause.TIME)
            else:
                return

    def fire(
        self, instant: float, cause: FiringCause, event_id: int | None = None, is_owed: bool = False
    ) -> None:
        """One firing. One that `is_owed` a run of its own is not merged."""
        outcome, run, reason = self._admit(is_owed)
        cleared: tuple[Topic, ...] = ()
        if run:
            self._set_last_run_end(NEVER)
            if cause is not FiringCause.HAND:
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
        if matched := [topic for topic in topics if topic.matches(arrival.topic)]:
            self.evaluated_until = max(self.evaluated_until, arrival.at)
            for topic in matched:
                self.held.setdefault(topic, arrival.at)
            if is_met(self.trigger, self.held):
                self.fire(arrival.at, FiringCause.EVENT, arrival.event_id)

    def _admit(self, is_owed: bool) -> tuple[FiringOutcome, LiveRun | None, str | None]:
        policy = self.policy
        if self.running < policy.max_running:
            self.running += 1
            return FiringOutcome.STARTED, LiveRun(), None
        capacity = MAX_WAITING if is_owed and policy.overlap is Overlap.WAIT else policy.queue_capacity
        if len(self.waiting) < capacity:
            self.waiting.append(LiveRun(is_waiting=True))
            return FiringOutcome.STARTED, self.waiting[-1], "Its run was queued behind an earlier one."
        if policy.overlap is Overlap.WAIT:
            return FiringOutcome.MERGED, self.waiting[-1], "A run was already waiting."
        if policy.overlap is Overlap.SKIP:
            return FiringOutcome.SKIPPED, None, "The previous run had not ended (overlap: skip)."
        limits = f"max_running: {policy.max_running}, queue_capacity: {policy.queue_capacity}"
        return FiringOutcome.SKIPPED, None, f"The queue was full ({limits})."

    def _catch_up(self, instant: float, coming: deque[Arrival], up_since: float, until: float) -> None:
        missed = self.policy.missed
        if missed is Missed.ALL:
            return self.fire(instant, FiringCause.TIME, is_owed=True)
        # A fixed delay has only one instant at a time, so it must not stand for later ones.
        without_delays = Timetable(self.trigger, replace(self.origin, last_run_ended_at=NEVER), self.held)
        if missed is Missed.LATEST and not self._has_later(without_delays, instant, coming, up_since):
            return self.fire(instant, FiringCause.TIME)
        if any(Timetable(delay, self.origin, ()).has(instant) for delay in self._delays):
            self._set_last_run_end(up_since)
        end = min(up_since, until, coming[0].at if coming else NEVER)
        also = ""
        if end - instant > _MAX_LISTED * (without_delays.find_next(instant, end) - instant):
            last = without_delays.find_last(instant, end)
            self.evaluated_until = tick_before(last)
            also = f", nor at any instant before {datetime.fromtimestamp(last, UTC):%Y-%m-%d %H:%M:%S} UTC"
        reason = f"No scheduler was running then{also} (missed: {missed})."
        return self.firings.append(Firing(instant, FiringCause.TIME, FiringOutcome.MISSED, reason))

    def _has_later(self, timetable: Timetable, instant: float, coming: deque[Arrival], until: float) -> bool:
        held, topics = set(self.held), list_topics(self.trigger)
        if timetable.find_next(instant, until) != NEVER:
            return True
        for arrival in takewhile(lambda arrival: arrival.at < until, coming):
            if new := {topic for topic in topics - held if topic.matches(arrival.topic)}:
                held |= new
                if replace(timetable, held=held).find_next(max(instant, arrival.at), until) != NEVER:
                    return True
        return False

    def _set_last_run_end(self, at: float) -> None:
        if self._delays:
            self.origin = replace(self.origin, last_run_ended_at=at)
