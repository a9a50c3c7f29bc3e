"""The pages, and the same data as JSON under /api."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException as AnyHTTPError

from datatrans.errors import StoreUnavailableError, UsageError
from datatrans.model.states import TaskState
from datatrans.monitoring.health import CONTENT_TYPE, answer_probe
from datatrans.monitoring.metrics import Metrics
from datatrans.operations import reports, schedules
from datatrans.operations.overview import read_overview
from datatrans.parsing.durations import format_duration
from datatrans.results import RunProgress, RunResult
from datatrans.schedules.reports import ScheduleReport
from datatrans.store import Store
from datatrans_console.display import output
from datatrans_console.display.schedules import describe_wait, format_instant
from datatrans_console.web.timeline import draw_timeline

_TABLES_PER_PAGE, _SCHEDULES_PER_PAGE = 250, 25
_ATTENTION = [TaskState.UNKNOWN, TaskState.FAILED, TaskState.RUNNING, TaskState.SENT, TaskState.QUEUED]
_Page = Annotated[int, Query(ge=1, le=1_000_000)]
_RunId = Annotated[int, Path(ge=1, le=2**62)]


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    count=output.count,
    number="{:,.0f}".format,
    duration=format_duration,
    time=output.format_time,
    clock=lambda moment: moment.astimezone().strftime("%H:%M:%S"),
    distance=output.format_distance,
    missing_roles=output.describe_missing_roles,
    instant=format_instant,
    wait=describe_wait,
)


def _render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _templates.get_template(f"{template}.html").render(now=datetime.now().astimezone(), **values)
    return HTMLResponse(page, status)


def _as_json(value: object, status: int = 200) -> Response:
    return Response(output.to_json(value), status, media_type="application/json")


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, AnyHTTPError):
        status, message = error.status_code, error.detail
    elif isinstance(error, StoreUnavailableError):
        status, message = 503, str(error)
    else:
        status, message = 404, "There is no such page."
    return (
        _as_json({"error": message}, status)
        if request.url.path.startswith("/api")
        else _render("error", status, message=message)
    )


def build_app(store: Store, find_trouble: Callable[[], str | None]) -> FastAPI:
    app, metrics = FastAPI(openapi_url=None), Metrics(store)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    for kind in (AnyHTTPError, StoreUnavailableError, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    def read_run(run_id: int) -> tuple[RunResult, RunProgress]:
        try:
            return reports.report_run(store, run_id), reports.report_progress(store, run_id)
        except UsageError:
            raise HTTPException(404, f"There is no run {run_id}. It may have been pruned.") from None

    def read_schedules(name: str | None, page: int) -> tuple[list[ScheduleReport], int]:
        """Returns the schedules to show, and the number of pages."""
        if not name:
            found = schedules.list_schedules(
                store, _SCHEDULES_PER_PAGE, (page - 1) * _SCHEDULES_PER_PAGE, instants=3, history=5
            )
            return found, math.ceil(schedules.count_schedules(store) / _SCHEDULES_PER_PAGE)
        try:
            return [schedules.explain_schedule(store, name, instants=10, history=50)], 1
        except UsageError as error:
            raise HTTPException(404, str(error)) from None

    @app.get("/")
    def overview_page() -> Response:
        return _render("overview", overview=read_overview(store))

    @app.get("/api/overview")
    def overview_data() -> Response:
        return _as_json(read_overview(store))

    @app.get("/runs/{run_id}")
    def run_page(run_id: _RunId, page: _Page = 1, find: str = "") -> Response:
        run, progress = read_run(run_id)
        wanted = find.strip().upper()
        transfers = sorted(
            (transfer for transfer in run.transfers if wanted in transfer.table.upper()),
            key=lambda t: (
                _ATTENTION.index(t.state) if t.state in _ATTENTION else len(_ATTENTION),
                -t.seconds,
                t.id,
            ),
        )
        waiting = sorted(
            (t for t in run.waiting if wanted in t.table.upper()), key=lambda table: not table.notice
        )
        shown = slice((page - 1) * _TABLES_PER_PAGE, page * _TABLES_PER_PAGE)
        return _render(
            "run",
            run=run,
            progress=progress,
            timeline=draw_timeline(run),
            transfers=transfers[shown],
            waiting=waiting[shown],
            find=find,
            page=page,
            pages=math.ceil(max(len(transfers), len(waiting)) / _TABLES_PER_PAGE),
        )

    @app.get("/api/runs/{run_id}")
    def run_data(run_id: _RunId) -> Response:
        run, progress = read_run(run_id)
        return _as_json({**vars(run), "progress": progress})

    @app.get("/schedules")
    def schedules_page(name: str | None = None, page: _Page = 1) -> Response:
        found, pages = read_schedules(name, page)
        return _render("schedules", schedules=found, page=page, pages=pages, find="")

    @app.get("/api/schedules")
    def schedules_data(name: str | None = None, page: _Page = 1) -> Response:
        found, pages = read_schedules(name, page)
        return _as_json({"schedules": found, "pages": pages})

    @app.get("/healthz")
    @app.get("/metrics")
    def probe(request: Request) -> Response:
        status, body = answer_probe(request.scope["path"], find_trouble, metrics.render)
        return Response(body, status, media_type=CONTENT_TYPE)

    return app
