"""The HTTP API, with which other programs start and stop stored jobs. The server has checked the token."""

import json
import logging
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from pydantic import Field, StrictInt

from datatrans.errors import ConflictError, UsageError
from datatrans.job import Job
from datatrans.model.events import EventType, Topic, parse_event_date, parse_event_id
from datatrans.operations import events, schedules
from datatrans.operations.runs import reports, requests, runs
from datatrans.parsing.parameters import Parameters
from datatrans.parsing.values import parse_name
from datatrans.store import Store
from datatrans_console.web import queries
from datatrans_console.web.api import as_json, get_run
from datatrans_console.web.openapi import RUN, describe_body
from datatrans_console.web.queries import Id, OpenStore

log = logging.getLogger(__name__)
router = APIRouter(prefix="/api")
MAX_BODY_BYTES = 16_384
_Body = TypeVar("_Body", bound=Parameters)


class StartBody(Parameters):
    advice = dict.fromkeys(Job.model_fields, "A request gives only the date. The rest is the stored job's.")

    date: str | StrictInt | None = Field(
        None, description="2027-03-01, today, yesterday, -2 or previous_open_day (the job's own)"
    )


class CancelBody(Parameters):
    finish: bool = Field(False, description="Let running transfers finish.")
    force: bool = Field(False, description="End the run at once, even if a commit is in doubt.")


class RetryBody(Parameters):
    accept: bool = Field(False, description="Let tables past max_shrink, min_rows and an empty slice once.")


class EventBody(Parameters):
    type: str = Field(description=", ".join(EventType))
    subject: str
    id: str | None = Field(None, description="Repeats with this id count once (the Idempotency-Key).")
    date: str | None = Field(None, description="The date for the runs that it starts.")


def _reading(kind: type[_Body]) -> Callable[[Request], Awaitable[_Body]]:
    """The body is JSON whatever its Content-Type says, since `curl -d` calls it a form."""

    async def read(request: Request) -> _Body:
        if request.query_params:
            # A date that was passed over would load the wrong day.
            raise UsageError("This request takes no query parameters. Give them in a JSON body.")
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BODY_BYTES:
                raise HTTPException(413, f"A body may have at most {MAX_BODY_BYTES:,} bytes.")
        try:
            given = json.loads(body) if body.strip() else {}
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            raise UsageError('The body must be a JSON object, such as {"date": "2027-03-01"}, or empty.')
        return kind(**given)

    return read


def _read_key(
    idempotency_key: Annotated[
        str | None, Header(description="A repeat with this key does nothing new.")
    ] = None,
) -> str | None:
    return None if idempotency_key is None else parse_name(idempotency_key, "Idempotency-Key", 255)


Key = Annotated[str | None, Depends(_read_key)]
_NEW_OR_EARLIER: dict[int | str, dict[str, Any]] = {
    201: {"description": "The new run.", **RUN},
    200: {"description": "The run that was there already.", **RUN},
}


@router.post(
    "/jobs/{name:path}/runs",
    status_code=201,
    responses=_NEW_OR_EARLIER,
    openapi_extra=describe_body(StartBody),
)
def start_run(
    request: Request,
    store: OpenStore,
    name: str,
    body: Annotated[StartBody, Depends(_reading(StartBody))],
    key: Key,
) -> Response:
    """Start a stored job."""
    with queries.or_not_found():
        job = schedules.get_stored_job(store, name)
    run_id, is_new = requests.start_once(store, job, body.date, key)
    return _answer(request, store, run_id, 201 if is_new else 200)


@router.post(
    "/runs/{run_id}/cancel", status_code=202, responses={202: RUN}, openapi_extra=describe_body(CancelBody)
)
def cancel_run(
    request: Request, store: OpenStore, run_id: Id, body: Annotated[CancelBody, Depends(_reading(CancelBody))]
) -> Response:
    """Ask a run to stop. Its state says when it has."""
    if _find_run(store, run_id).state.has_ended:
        raise ConflictError(f"Run {run_id} has already ended.")
    runs.cancel_run(store, run_id, body.finish, body.force)
    return _answer(request, store, run_id, 202)


@router.post(
    "/runs/{run_id}/retry", status_code=201, responses=_NEW_OR_EARLIER, openapi_extra=describe_body(RetryBody)
)
def retry_run(
    request: Request,
    store: OpenStore,
    run_id: Id,
    body: Annotated[RetryBody, Depends(_reading(RetryBody))],
    key: Key,
) -> Response:
    """Copy a run's failed tables again: within the run while it lives, and else in a new one."""
    retried, is_new = requests.retry_once(store, _find_run(store, run_id).id, body.accept, key)
    return _answer(request, store, retried, 201 if is_new else 200)


@router.post("/events", status_code=202, openapi_extra=describe_body(EventBody))
def publish_event(
    request: Request, store: OpenStore, body: Annotated[EventBody, Depends(_reading(EventBody))], key: Key
) -> Response:
    """Publish an event."""
    topic, event_id, date = (
        Topic.parse(body.type, body.subject),
        parse_event_id(body.id or key),
        parse_event_date(body.date),
    )
    events.publish_event(store, topic, event_id, date)
    _log(request, f"published {topic}")
    return as_json({**topic._asdict(), "id": event_id, "date": date}, 202)


def _find_run(store: Store, run_id: int) -> reports.RunRecord:
    with queries.or_not_found(queries.describe_missing_run(run_id)):
        return reports.get_run(store, run_id)


def _answer(request: Request, store: Store, run_id: int, status: int) -> Response:
    _log(request, f"{status} with run {run_id}")
    response = get_run(store, run_id)
    response.status_code, response.headers["Location"] = status, f"/api/runs/{run_id}"
    return response


def _log(request: Request, outcome: str) -> None:
    sender = request.client.host if request.client else "an unknown address"
    log.info("API request from %s: POST %r, %s", sender, request.scope["path"], outcome)
