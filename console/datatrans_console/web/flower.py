"""Flower, with safe settings in place of its own defaults: read-only, on loopback or behind a login."""

import logging
import os
import signal
from contextlib import suppress

from flower.app import Flower
from flower.options import options
from flower.urls import settings as flower_settings
from tornado.httputil import HTTPHeaders
from tornado.web import OutputTransform

from datatrans.errors import UsageError
from datatrans.monitoring.health import Address
from datatrans.settings import Settings
from datatrans_console.web.login import read_login
from datatrans_workers.runtime.celery_app import make_app

log = logging.getLogger(__name__)


class _SameOriginOnly(OutputTransform):
    """Without a login, Flower would let any web site that the operator visits read its API."""

    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers.pop("Access-Control-Allow-Origin", None)
        return status_code, headers, chunk


def run_flower(settings: Settings, address: Address) -> None:
    if not settings.broker:
        raise UsageError(
            "Flower watches a cluster. Set DATATRANS_BROKER, or use `datatrans web` on one machine."
        )
    login = read_login(address.host)
    options.address, options.port = address
    options.basic_auth = [login] if login else []
    options.read_only, options.enable_events, options.max_tasks = True, False, 20_000
    options.tasks_columns = "name,args,state,result,runtime,started,worker"
    # The API shows no more than the pages do, so it is open where they are.
    os.environ["FLOWER_UNAUTHENTICATED_API"] = str(login is None)
    flower = Flower(capp=make_app(settings), options=options, **flower_settings)
    flower.add_transform(_SameOriginOnly)
    try:
        flower.start_http_server()
    except OSError as error:
        raise address.refuse(error) from None
    log.info("Flower is at http://%s:%d", *address)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        flower.start()
    # Its threads may be in the middle of waiting for the broker, and there is nothing to save.
    os._exit(0)
