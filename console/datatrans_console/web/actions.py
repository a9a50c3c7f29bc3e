"""What the page's buttons do, through the same operations as the commands. Each answers with a sentence."""

import datetime
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse

from datatrans.errors import UsageError
from datatrans.operations import schedules
from datatrans.operations.runs import reports, runs
from datatrans.operations.runs.backfill import start_date
from datatrans.redaction import describe_error
from datatrans_console.display.runs import describe_retry
from datatrans_console.display.schedules import describe_firing
from datatrans_console.web.queries import OpenStore

log = logging.getLogger(__name__)
RunId = Annotated[int, Query(ge=1, le=2**62)]


def _check_allowed(request: Request) -> None:
    if not request.app.state.has_actions:
        raise HTTPException(403, "This page is read-only. Start it with --actions to allow this.")
    if not _is_from_own_page(request):
        log.warning("Refused an action from %s that did not come from the page", _name_sender(request))
        raise HTTPException(403, "An action must come from the page itself.")


def _is_from_own_page(request: Request) -> bool:
    """A browser adds the login to other sites' requests too. But it says whose they are, and allows them no extra header."""
    headers = request.headers
    if "Sec-Fetch-Site" in headers:
        is_same_origin = headers["Sec-Fetch-Site"] == "same-origin"
    else:
        is_same_origin = headers.get("Origin", "").partition("://")[2] == headers.get("Host")
    return is_same_origin and "HX-Request" in headers


def _name_sender(request: Request) -> str:
    user, address = request.app.state.user, request.client.host if request.client else "an unknown address"
    return f"{user or 'someone without a login'} at {address}"


@contextmanager
def _logging(request: Request, action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.info("Action by %s: %s. It failed: %s", _name_sender(request), action, describe_error(error))
        raise
    log.info("Action by %s: %s", _name_sender(request), action)


router = APIRouter(
    prefix="/actions", dependencies=[Depends(_check_allowed)], default_response_class=PlainTextResponse
)


def _act_once(request: Request, action: str, act: Callable[[], tuple[str, int | None]]) -> Response:
    """`act` returns its sentence, and the run to link to."""

    def log_and_act() -> tuple[str, int | None]:
        with _logging(request, action):
            return act()

    text, run_id = request.app.state.clicks.answer(action, log_and_act)
    return PlainTextResponse(text, headers={"Datatrans-Run": str(run_id)} if run_id else None)


@router.post("/retry")
def retry(request: Request, store: OpenStore, run: RunId, accept: bool = False) -> Response:
    def act() -> tuple[str, int]:
        retried = runs.retry_run(store, run, accept=accept)
        return describe_retry(retried), retried.id

    return _act_once(request, f"retry run {run}{' past its guards' if accept else ''}", act)


@router.post("/cancel")
def cancel(request: Request, store: OpenStore, run: RunId) -> Response:
    def act() -> tuple[str, int]:
        if reports.get_run(store, run).state.has_ended:
            raise UsageError(f"Run {run} has already ended.")
        runs.cancel_run(store, run, finish=False, force=False)
        return f"Run {run} has been asked to stop.", run

    return _act_once(request, f"cancel run {run}", act)


@router.post("/submit")
def submit(request: Request, store: OpenStore, job: str, date: datetime.date | None = None) -> Response:
    def act() -> tuple[str, int]:
        if date:
            run_id = start_date(store, job, date)
        else:
            run_id = runs.submit_job(store, schedules.get_stored_job(store, job))
        return f"Started run {run_id}.", run_id

    return _act_once(request, f"submit job {job!r}{f' for {date}' if date else ''}", act)


@router.post("/run")
def fire(request: Request, store: OpenStore, schedule: str) -> Response:
    def act() -> tuple[str, int | None]:
        firing = schedules.fire_schedule(store, schedule)
        return describe_firing(firing), firing.run_id

    return _act_once(request, f"run schedule {schedule!r}", act)


@router.post("/pause")
def pause(request: Request, store: OpenStore, schedule: str) -> str:
    with _logging(request, f"pause schedule {schedule!r}"):
        schedules.pause_schedule(store, schedule)
    return f"Paused {schedule}."


@router.post("/resume")
def resume(request: Request, store: OpenStore, schedule: str) -> str:
    with _logging(request, f"resume schedule {schedule!r}"):
        schedules.resume_schedule(store, schedule)
    return f"Resumed {schedule}."
