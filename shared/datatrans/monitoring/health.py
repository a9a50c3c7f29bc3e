"""A process's own port: /healthz for probes, and /metrics for Prometheus."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from datatrans.errors import PassingError, UsageError

STUCK_AFTER_LEASES = 6
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Address(NamedTuple):
    host: str
    port: int

    def refuse(self, error: OSError) -> UsageError:
        return UsageError(f"Cannot listen on {self.host}:{self.port}: {error.strerror}. Give another --port.")


def answer_probe(
    path: str, find_trouble: Callable[[], str | None], read_metrics: Callable[[], bytes]
) -> tuple[int, bytes]:
    """The HTTP status and body for /healthz or /metrics."""
    if path == "/healthz":
        trouble = find_trouble()
        return 503 if trouble else 200, f"{trouble or 'ok'}\n".encode()
    if path != "/metrics":
        return 404, b"Only /healthz and /metrics are here.\n"
    try:
        return 200, read_metrics()
    except PassingError:
        return 503, b"The store is unavailable.\n"


def serve_health(
    address: Address, find_trouble: Callable[[], str | None], read_metrics: Callable[[], bytes]
) -> None:
    """Answer from threads of their own, until the process ends."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = answer_probe(self.path, find_trouble, read_metrics)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object, **__: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer(address, Handler)
    except OSError as error:
        raise address.refuse(error) from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
