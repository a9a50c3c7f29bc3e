"""Serves the pages: on loopback, or behind a login."""

import base64
import logging
import re
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable

import uvicorn
from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from datatrans.monitoring.health import Address
from datatrans.store import Store
from datatrans_console.web.app import build_app
from datatrans_console.web.login import is_loopback

log = logging.getLogger(__name__)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
}


def listen(address: Address) -> socket.socket:
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except OSError as error:
        raise address.refuse(error) from None


class WebServer:
    def __init__(
        self,
        store: Store,
        listener: socket.socket,
        login: str | None,
        has_actions: bool,
        find_trouble: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._socket, self._login = listener, login
        app = build_app(store, has_actions, find_trouble)
        app.state.user = login and login.partition(":")[0]
        app.middleware("http")(self._guard)
        self._server = uvicorn.Server(
            uvicorn.Config(
                app, log_config=None, proxy_headers=False, access_log=False, timeout_graceful_shutdown=2
            )
        )
        log.info("The web page is at http://%s:%d", *listener.getsockname()[:2])
        if has_actions and not login:
            log.warning("Without DATATRANS_LOGIN, every user of this machine can use the page's actions.")

    def run(self) -> None:
        """Serve in the main thread, until SIGTERM or SIGINT."""
        self._server.run([self._socket])

    def start(self) -> None:
        """Serve in a thread of its own, until the process ends."""
        threading.Thread(target=self.run, name="web", daemon=True).start()

    async def _guard(self, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refuse(request) or await answer(request)
        response.headers.update(_HEADERS)
        is_static = request.scope["path"].startswith("/static/")
        response.headers["Cache-Control"] = "no-cache" if is_static else "no-store"
        return response

    def _refuse(self, request: Request) -> Response | None:
        if request.scope["path"] == "/healthz":
            return None
        if self._login is None:
            # Any web site can point a name of its own at 127.0.0.1, and then read what is served there.
            if is_loopback(re.sub(r":[0-9]+$", "", request.headers.get("Host", "")).strip("[]")):
                return None
            return PlainTextResponse("Without DATATRANS_LOGIN, this page answers only to localhost.\n", 403)
        expected = b"Basic " + base64.b64encode(self._login.encode())
        if secrets.compare_digest(request.headers.get("Authorization", "").encode(), expected):
            return None
        return PlainTextResponse("A login is needed.\n", 401, {"WWW-Authenticate": 'Basic realm="datatrans"'})
