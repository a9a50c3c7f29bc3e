"""Runs a stored job for each date of a range, in order. Each date has a run of its own."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from datatrans.errors import UsageError, name_some
from datatrans.job import Job
from datatrans.job.date_rule import DateRule
from datatrans.job.differences import digest_work
from datatrans.model.calendar import DAY
from datatrans.model.states import RunState
from datatrans.operations.dates import JobClock, read_job_clock
from datatrans.operations.runs import reports
from datatrans.operations.runs.backfill_checks import check_backfill
from datatrans.operations.runs.orphans import is_orphan
from datatrans.operations.runs.runs import Launcher, retry_run, start_job, submit_job
from datatrans.operations.slots import holding_job_slots
from datatrans.results import BackfillDay, BackfillOutcome, BackfillResult
from datatrans.store import Store, wait_for_store
from datatrans.store.runs import job_dates, runs
from datatrans.store.runs.records import RunRecord
from datatrans.store.schedules import jobs

_MAX_YEARS = 10
_MAX_FAILURES_IN_A_ROW = 5
_PAUSE = 0.2


@dataclass
class Backfill:
    store: Store
    job: Job
    clock: JobClock
    dates: list[date]
    is_repeatable: bool
    """Loading a table again for the same date gives the same rows."""
    on_wait: Callable[[int], None] = lambda _: None
    """It is called again and again with the id of another run of the job, until that has ended."""
    days: dict[date, BackfillDay] = field(default_factory=dict)

    @classmethod
    def plan(
        cls, store: Store, name: str, first: object, last: object, calendar: str | None, again: bool
    ) -> "Backfill":
        """Raises UsageError before anything is loaded. With `again`, its dates no longer count as done."""
        rules = DateRule.parse(first), DateRule.parse(last)
        with store.read() as db:
            job = jobs.get_job(db, name, store.cipher)
            clock = read_job_clock(db, job, calendar)
        today = clock.dating.find_day(clock.now, clock.schedule_zone)
        start, end = (rule.resolve(today, clock.calendar) for rule in rules)
        if end < start:
            raise UsageError(
                f"The backfill ends on {end}, before it begins on {start}. Give the earlier date first."
            )
        if (end.year - _MAX_YEARS, end.month, end.day) > (start.year, start.month, start.day):
            raise UsageError(f"A backfill may cover at most {_MAX_YEARS} years. Split it.")
        dates = [start + DAY * at for at in range((end - start).days + 1)]
        with holding_job_slots(store, "backfill", job) as held:
            is_repeatable = check_backfill(held, start, store.settings.lease)
        if again and not is_repeatable:
            raise UsageError(
                f"{job.name} only adds rows, so loading a date again would double its rows or fail. Use SYNC with a slice."
            )
        if again:
            with store.write() as db:
                job_dates.reopen(
                    db,
                    job.name,
                    [day for day in dates if not (clock.calendar and clock.calendar.explain_closed(day))],
                )
        return cls(store, job, clock, dates, is_repeatable)

    def run(
        self, launch: Launcher, report: Callable[[BackfillDay], None], is_stopped: Callable[[], bool] = bool
    ) -> BackfillResult:
        """`report` hears of each date as it is settled."""
        began, stop = time.monotonic(), None
        for day, live in self._list_turns(is_stopped):
            self.days[day] = settled = self._take_over(live, launch) if live else self._settle(day, launch)
            report(settled)
            if stop := self._find_reason_to_stop(settled):
                break
        if not stop and len(self.days) < len(self.dates):
            stop = "It was stopped."
        days = (self.days.get(day) or BackfillDay(day, BackfillOutcome.NOT_RUN) for day in self.dates)
        warning = self.clock.calendar.warn_of_end(self.dates[-1]) if self.clock.calendar else None
        return BackfillResult(self.job.name, tuple(days), time.monotonic() - began, stop, warning)

    def _list_turns(self, is_stopped: Callable[[], bool]) -> Iterator[tuple[date, RunRecord | None]]:
        """A run that a killed backfill has left comes first, since its job can have no other meanwhile."""
        for day in self.dates:
            while day not in self.days and not is_stopped():
                live, is_killed = wait_for_store(self._find_live_run)
                if live is None:
                    yield day, None
                elif (is_killed or live.owner is None) and self._is_ours(live):
                    yield live.run_date.day, live
                elif is_killed:
                    raise UsageError(
                        f"Run {live.id} of {live.name} was killed. Start it again as it was, "
                        f"or end it with `datatrans cancel {live.id}`."
                    )
                else:
                    self.on_wait(live.id)
                    time.sleep(_PAUSE)

    def _is_ours(self, run: RunRecord) -> bool:
        is_due = run.date in self.dates and run.date not in self.days
        return is_due and run.digest == digest_work(self.job) and not run.schedule

    def _find_live_run(self) -> tuple[RunRecord | None, bool]:
        with self.store.read() as db:
            live = runs.find_live_run(db, self.job.name)
            return live, bool(live and is_orphan(self.store, db, live))

    def _settle(self, day: date, launch: Launcher) -> BackfillDay:
        if reason := self.clock.calendar and self.clock.calendar.explain_closed(day):
            return BackfillDay(day, BackfillOutcome.CLOSED, message=str(reason))
        with self.store.read() as db:
            earlier = job_dates.find_job_dates(db, self.job.name, day)
        for each in earlier:
            # What was loaded ahead of its date is not all that the date has since brought.
            is_early = self._find_day(each.at) < day <= self._find_day(self.clock.now)
            if each.is_done and each.digest == digest_work(self.job) and not is_early:
                return BackfillDay(day, BackfillOutcome.ALREADY_DONE, each.run_id)
        if not self.is_repeatable and (begun := [each.run_id for each in earlier if each.has_rows]):
            return self._finish(day, begun[-1], launch)
        job = _set_date(self.job, day)
        return self._await(
            day, launch(self.store, lambda owner: start_job(self.store, job, owner, self.job).id, job.degree)
        )

    def _finish(self, day: date, run_id: int, launch: Launcher) -> BackfillDay:
        """Only the tables that the date's last run has not loaded are tried again."""
        with suppress(UsageError):
            is_same = reports.get_run(self.store, run_id).digest == digest_work(self.job)
            if is_same and (retried := retry_run(self.store, run_id, launch)).is_new_run:
                return self._await(day, retried.id)
        message = f"Run {run_id} has loaded rows for this date, and the job cannot replace them. Use SYNC with a slice."
        return BackfillDay(day, BackfillOutcome.FAILED, message=message)

    def _take_over(self, run: RunRecord, launch: Launcher) -> BackfillDay:
        """One that the shared scheduler serves has gone on by itself, and is only followed."""
        job = run.read_job(self.store.cipher).with_passwords_of(self.job)
        if run.owner:
            launch(self.store, lambda owner: start_job(self.store, job, owner, self.job).id, job.degree)
        return self._await(run.run_date.day, run.id)

    def _find_day(self, at: float) -> date:
        return self.clock.dating.find_day(at, self.clock.schedule_zone)

    def _await(self, day: date, run_id: int) -> BackfillDay:
        reports.wait_for_end(self.store, run_id, None)
        run = wait_for_store(lambda: reports.report_run(self.store, run_id))
        if run.succeeded and not run.waiting:
            return BackfillDay(day, BackfillOutcome.LOADED, run_id, run=run)
        message = (
            run.error or f"These tables were not loaded: {name_some(table.table for table in run.waiting)}."
        )
        return BackfillDay(day, BackfillOutcome.FAILED, run_id, message, run)

    def _find_reason_to_stop(self, last: BackfillDay) -> str | None:
        if last.run and (last.run.refused or last.run.state is RunState.CANCELLED):
            return (
                f"It stopped at {last.date}, whose run was {'refused' if last.run.refused else 'cancelled'}."
            )
        tried = [day.outcome for day in self.days.values() if day.run][-_MAX_FAILURES_IN_A_ROW:]
        if tried == [BackfillOutcome.FAILED] * _MAX_FAILURES_IN_A_ROW and len(self.days) < len(self.dates):
            return f"It stopped at {last.date}, since {_MAX_FAILURES_IN_A_ROW} dates in a row have failed."
        return None


def _set_date(job: Job, day: date) -> Job:
    """A deadline is for the night's own run."""
    return Job.from_inline({**job.to_dict(), "date": day, "deadline": None})


def start_date(store: Store, name: str, day: date) -> int:
    """Load one date, or load it again, under a backfill's checks. Returns the run, and does not wait for it."""
    backfill = Backfill.plan(store, name, day, day, None, again=False)
    with store.read() as db:
        loaded = [each.run_id for each in job_dates.find_job_dates(db, name, day) if each.has_rows]
    if loaded and not backfill.is_repeatable:
        raise UsageError(
            f"Run {loaded[-1]} has loaded rows for {day}, and {backfill.job.name} only adds rows, so they would be doubled. "
            f"If that run left tables out, run `datatrans retry {loaded[-1]}`."
        )
    return submit_job(store, _set_date(backfill.job, day), backfill.job)
