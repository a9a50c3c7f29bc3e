"""What people and programs are told about schedules. A schedule's times are in its own zone."""

from dataclasses import dataclass
from datetime import datetime

from datatrans.scheduling.schedule import Policy
from datatrans.scheduling.states import Cause, Outcome
from datatrans.states import RunState


@dataclass(frozen=True)
class TriggerReport:
    kind: str
    """Its key in the file: cron, fixed_rate, fixed_delay, event, and, or."""
    words: str
    is_met: bool
    """Whether the held events make it true, without any time."""
    held_since: datetime | None = None
    """For an event. None while it is awaited."""
    next_at: datetime | None = None
    """For a time. None for a fixed delay during a run."""
    parts: tuple["TriggerReport", ...] = ()


@dataclass(frozen=True)
class FiringReport:
    instant: datetime
    recorded_at: datetime
    cause: Cause
    outcome: Outcome
    reason: str | None
    events: tuple[str, ...]
    """Those that it cleared."""
    run_id: int | None
    run_state: RunState | None
    run_error: str | None


@dataclass(frozen=True)
class ScheduleReport:
    name: str
    job: str | None
    function: str | None
    paused: bool
    error: str | None
    """Why the scheduler cannot judge it."""
    policy: Policy
    running: int
    waiting: int
    timezone: str = "UTC"
    """That of its first cron time, or UTC."""
    trigger: TriggerReport | None = None
    """None if the stored one cannot be read."""
    awaited: tuple[str, ...] = ()
    """The events that could still bring it nearer to firing."""
    fires_at: datetime | None = None
    """Its next firing if no further event comes. In the past while no scheduler has judged it."""
    next_instants: tuple[datetime, ...] = ()
    """The coming times at which it fires if its events are held by then."""
    history: tuple[FiringReport, ...] = ()
    """The latest first."""


@dataclass(frozen=True)
class UpcomingFiring:
    schedule: str
    at: datetime
