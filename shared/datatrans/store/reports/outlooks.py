"""What has become of the work that a run left undone, and the one step that is left for a person."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from datatrans.errors import name_some
from datatrans.job import Until
from datatrans.model.states import MissKind, RunState, StopCause
from datatrans.results import NextStep
from datatrans.store.reports.run_reports import list_latest_failures, list_undone
from datatrans.store.runs import links, runs, tasks
from datatrans.store.runs.records import RECORDS, RunRecord
from datatrans.store.runs.unsettled import list_unsettled
from datatrans.store.schedules import jobs
from datatrans.store.schema import runs as schema
from datatrans.store.statements import Db
from datatrans.store.tables import misses
from datatrans.store.tables.misses import Miss

_c = schema.runs.c


@dataclass(frozen=True)
class Outlook:
    misses: Sequence[Miss] = ()
    fault: str | None = None
    """What went wrong that no load of those tables would put right, unless a later run of the job has had its turn."""
    failed_retry: RunRecord | None = None
    """Its last retry, if that ended before it had any tables."""
    step: NextStep | None = None
    is_fixed: bool = False
    """It failed or was cancelled, and all that it missed has been loaded since."""

    @property
    def standing(self) -> list[Miss]:
        """The misses that are still this run's to answer for, and that no transfer is making good now."""
        return [miss for miss in self.misses if miss.is_standing and not miss.retried_in]

    def describe_sequel(self, run_id: int) -> str | None:
        fates = defaultdict(list)
        for miss in self.misses:
            if miss.fixed_by:
                fate = f"Run {miss.fixed_by} has since loaded {{}}." if miss.fixed_by != run_id else None
            elif miss.retried_in:
                fate = f"Run {miss.retried_in} is loading {{}} again."
            else:
                fate = f"Run {miss.repeated_in} has not loaded {{}} either." if miss.repeated_in else None
            if fate:
                fates[fate].append(miss.label)
        said = [fate.format(name_some(sorted(labels))) for fate, labels in fates.items()]
        return " ".join(filter(None, (*said, self.describe_failed_retry()))) or None

    def describe_failed_retry(self) -> str | None:
        retry = self.failed_retry
        return (
            f"Its retry, run {retry.id}, did not get to copy. {retry.error or ''}".rstrip() if retry else None
        )


def read_outlooks(db: Db, records: Sequence[RunRecord]) -> dict[int, Outlook]:
    by_run = defaultdict(list)
    for miss in misses.list_of_runs(db, [run.id for run in records]):
        by_run[miss.run_id].append(miss)
    return {
        run.id: _read_outlook(db, run, by_run[run.id]) if by_run[run.id] or run.error else Outlook()
        for run in records
    }


def _read_outlook(db: Db, run: RunRecord, missed: Sequence[Miss]) -> Outlook:
    if run.retry_of and run.state.has_ended and not run.prepared:
        # It has left the work where it was.
        earlier = _read_runs(db, _c.id == run.retry_of)
        return Outlook(step=read_outlooks(db, earlier)[run.retry_of].step if earlier else None)
    has_last_steps = run.state.has_ended and has_steps_to_retry(db, run)
    is_own = (
        bool(run.other_error)
        and run.state is RunState.FAILED
        and (has_last_steps or not _is_about_tables(db, run))
    )
    fault = run.other_error if is_own and list_last_failures(db, _c.id == run.id) else None
    retries = _read_runs(db, _c.name == run.name, _c.id > run.id, _c.retry_of == run.id)
    outlook = Outlook(
        missed,
        fault,
        is_fixed=bool(missed) and not is_own and run.state.has_ended and all(m.fixed_by for m in missed),
    )
    if not (outlook.standing or fault):
        return outlook
    failed_retry = next(
        (retry for retry in retries[:1] if retry.state is RunState.FAILED and not retry.prepared), None
    )
    is_retried = bool(outlook.standing) or has_last_steps
    step = (
        advise_retry(db, run, outlook.standing) if is_retried else _advise_start(db, run.name, run.schedule)
    )
    return replace(outlook, failed_retry=failed_retry, step=step)


def has_steps_to_retry(db: Db, run: RunRecord) -> bool:
    """Whether it has left a foreign key invalid, a status unwritten or its `final_sql` undone."""
    return (
        any(link.error for link in links.list_links(db, run.id))
        or tasks.has_failed_final(db, run.id)
        or any(task.run_id == run.id and task.claimed for task in list_unsettled(db))
    )


def _is_about_tables(db: Db, run: RunRecord) -> bool:
    """Whether it was stopped, and has left nothing undone but tables. Those may have been given up since."""
    if not (run.stop and run.prepared):
        return False
    if list_undone(db, run) or list_latest_failures(db, run.id):
        return True
    has_more = run.until not in (None, Until.ALL) or run.has_final or links.list_links(db, run.id)
    return run.stop_cause is StopCause.TIMEOUT and not has_more


def list_last_failures(db: Db, *conditions: sa.ColumnElement[bool]) -> list[RunRecord]:
    """Each job's last result, if that is a failure with more to say than which tables failed."""
    other = schema.runs.alias("other")
    of_job = sa.exists().where(other.c.name == _c.name)
    is_overtaken = of_job.where(
        other.c.id > _c.id,
        other.c.state.in_((RunState.SUCCEEDED, RunState.FAILED)),
        other.c.prepared | other.c.retry_of.is_(None),
    )
    # A command that has never worked, and was refused before its user's eyes, is a typing error.
    is_mistyped = sa.and_(_c.refused, _c.owner.is_not(None), ~of_job.where(other.c.prepared))
    has_failed = sa.and_(_c.state == RunState.FAILED, _c.other_error.is_not(None))
    return _read_runs(db, has_failed, ~is_overtaken, ~is_mistyped, *conditions)


def _read_runs(db: Db, *conditions: sa.ColumnElement[bool]) -> list[RunRecord]:
    """The latest first."""
    return [RunRecord(*row) for row in db.execute(RECORDS.where(*conditions).order_by(_c.id.desc()))]


def advise_retry(db: Db, run: RunRecord, missed: Sequence[Miss]) -> NextStep:
    retry, kinds = f"datatrans retry {run.id}", {miss.kind for miss in missed if not miss.obstacle}
    if run.stop and not run.state.has_ended:
        return NextStep(f"Wait for run {run.id} to stop, and then run `{retry}`.")
    if run.state.has_ended and (live := runs.find_live_run(db, run.name)):
        if (
            live.until
            and not live.stop
            and (live.date == run.date or not any(m.date and m.is_partial for m in missed))
        ):
            return NextStep(
                f"Remove the cause, and set the status row READY. Run {live.id} then copies the table."
            )
        return NextStep(f"Wait for run {live.id} to end. If that has not put it right, run `{retry}`.")
    if not kinds and (obstacle := next((miss.obstacle for miss in missed), None)):
        if not run.state.has_ended:
            return NextStep(f"{obstacle} Then run `{retry}`, once that run has ended.")
        return NextStep(
            f"{obstacle} Then run `{retry}`. To give it up instead, run `datatrans table forget --run {run.id}`.",
            run.id,
        )
    if MissKind.GUARD in kinds:
        text = f"If the source is right, run `{retry} --accept`. Otherwise correct it, and run `{retry}`."
        return NextStep(text, retry=run.id, accept=run.id)
    if kinds == {MissKind.UNFINISHED}:
        when = " once the status rows are READY" if run.until else ""
        return NextStep(
            f"Run `{retry}`{when}. To give the tables up instead, run `datatrans table forget --run {run.id}`.",
            run.id,
        )
    first = "Correct the source's rows or the check" if kinds == {MissKind.CHECK} else "Remove the cause"
    return NextStep(f"{first}, and run `{retry}`.", run.id)


def advise_without_run(db: Db, miss: Miss) -> NextStep:
    """The run has been pruned, so it cannot be retried."""
    forget = f"To give it up instead, run `datatrans table forget --run {miss.run_id}`."
    if miss.date and miss.is_partial:
        return NextStep(f"Remove the cause, and start the job again with date={miss.date}. {forget}")
    step = _advise_start(db, miss.job, None)
    return replace(step, text=f"{step.text} {forget}")


def _advise_start(db: Db, job: str, schedule: str | None) -> NextStep:
    if live := runs.find_live_run(db, job):
        return NextStep(f"Remove the cause. Run {live.id} of the job is live now.")
    if job in jobs.list_job_names(db):
        return NextStep(f"Remove the cause, and run `datatrans submit {shlex.quote(job)}`.", submit=job)
    again = f"run `datatrans schedule run {shlex.quote(schedule)}`" if schedule else "start the job again"
    return NextStep(f"Remove the cause, and {again}.")
