"""The pages, and the same data as JSON under /api."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException as AnyHTTPError

from datatrans.durations import format_duration
from datatrans.errors import UsageError
from datatrans.metrics import Metrics
from datatrans.results import RunResult
from datatrans.scheduling.reports import ScheduleReport
from datatrans.starting import flag_orphan
from datatrans.states import TaskState
from datatrans.store import Store, StoreUnavailableError, reports, runs, schedule_reports
from datatrans.store.progress import RunProgress, measure_progress
from datatrans_console import output, schedule_text
from datatrans_console.web.overview import read_overview
from datatrans_console.web.timeline import draw_timeline

_TABLES_A_PAGE, _SCHEDULES_A_PAGE = 250, 25
_ATTENTION = [TaskState.FAILED, TaskState.RUNNING, TaskState.SENT, TaskState.QUEUED]
_Page = Annotated[int, Query(ge=1, le=1_000_000)]
_RunId = Annotated[int, Path(ge=1, le=2**62)]


def _describe_distance(moment: datetime) -> str:
    ahead = round((moment - datetime.now(UTC)).total_seconds())
    return (
        "now"
        if not ahead
        else f"in {format_duration(ahead)}"
        if ahead > 0
        else f"{format_duration(-ahead)} ago"
    )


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
    distance=_describe_distance,
    instant=schedule_text.format_instant,
    wait=schedule_text.describe_wait,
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
        with store.read() as db:
            try:
                run = flag_orphan(store, db, runs.get_run(db, run_id))
            except UsageError:
                raise HTTPException(404, f"There is no run {run_id}. It may have been pruned.") from None
            return reports.report_run(db, run), measure_progress(db, [run])[run_id]

    def read_schedules(name: str | None, page: int) -> tuple[list[ScheduleReport], int]:
        depth, offset = (10, 50) if name else (3, 5), (page - 1) * _SCHEDULES_A_PAGE
        with store.read() as db:
            try:
                found = schedule_reports.report_schedules(
                    db,
                    name or None,
                    most=_SCHEDULES_A_PAGE,
                    offset=offset,
                    instants=depth[0],
                    history=depth[1],
                )
            except UsageError as error:
                raise HTTPException(404, str(error)) from None
            return found, 1 if name else math.ceil(schedule_reports.count_schedules(db) / _SCHEDULES_A_PAGE)

    @app.get("/")
    def overview_page() -> Response:
        with store.read() as db:
            return _render("overview", overview=read_overview(store, db))

    @app.get("/api/overview")
    def overview_data() -> Response:
        with store.read() as db:
            return _as_json(read_overview(store, db))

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
        shown = slice((page - 1) * _TABLES_A_PAGE, page * _TABLES_A_PAGE)
        return _render(
            "run",
            run=run,
            progress=progress,
            timeline=draw_timeline(run),
            transfers=transfers[shown],
            waiting=waiting[shown],
            find=find,
            page=page,
            pages=math.ceil(max(len(transfers), len(waiting)) / _TABLES_A_PAGE),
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

    @app.get("/metrics")
    def metrics_text() -> Response:
        return PlainTextResponse(metrics.render(), media_type="text/plain; version=0.0.4")

    @app.get("/healthz")
    def health() -> Response:
        trouble = find_trouble()
        return PlainTextResponse(f"{trouble or 'ok'}\n", 503 if trouble else 200)

    return app
