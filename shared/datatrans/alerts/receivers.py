"""Sends one alert to one URL, through Apprise."""

import logging
import threading
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from datatrans.alerts.messages import shorten_message
from datatrans.errors import UsageError
from datatrans.job import AlertKind, Job
from datatrans.job.values import hide_notification_url

if TYPE_CHECKING:
    from apprise import NotifyBase

_TYPES = {
    AlertKind.FAILURE: "failure",
    AlertKind.LATE: "warning",
    AlertKind.LOST: "warning",
    AlertKind.RECOVERY: "success",
    AlertKind.SUCCESS: "success",
}
# Apprise puts a little markup around the title, and some services count that too.
_TITLE_MARKUP = 16
# Mail servers wait this many seconds for each other to confirm a message.
_MAIL_TIMEOUT = 600


class Answer(Enum):
    ACCEPTED = auto()
    REFUSED = auto()
    """The receiver said no, or could not be reached."""
    NONE = auto()
    """The receiver has the request and has not answered it, so another one could be a duplicate."""


def _open(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    # Their messages repeat parts of the URL.
    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).disabled = True
    asset = AppriseAsset(
        app_id="datatrans", app_desc="datatrans", interpret_emojis=False, image_url_mask="", image_url_logo=""
    )
    return Apprise.instantiate(url, asset=asset)


def check_urls(job: Job) -> None:
    """A URL that can never work is refused while someone is there to hear of it. Nothing is sent."""
    for number, url in enumerate(job.notify, 1):
        if _open(url) is None:
            raise UsageError(
                f"notify: Apprise cannot use URL {number} ({hide_notification_url(url)}). `apprise --details` lists its forms."
            )


def send(url: str, kind: AlertKind, title: str, body: str, timeout: float) -> Answer:
    """Send as much of the message as the receiver takes, and wait `timeout` seconds for its answer."""
    if (service := _open(url)) is None:
        return Answer.REFUSED
    # A service without titles gets the title as the body's first line.
    max_title = service.title_maxlen if service.title_maxlen > 0 else len(title)
    title, body = shorten_message(title, body, max_title, partial(_fits, service))
    if service.body_max_line_count:
        body = body.replace("\n", " ")
    timeout = _raise_timeouts(service, timeout)
    answers: SimpleQueue[Answer] = SimpleQueue()

    def notify() -> None:
        is_accepted = False
        # A plugin's exception may hold the URL, so it is not logged.
        with suppress(Exception):
            is_accepted = service.notify(body=body, title=title, notify_type=_TYPES[kind], body_format="text")
        answers.put(Answer.ACCEPTED if is_accepted else Answer.REFUSED)

    # Apprise's own time limit also counts the wait for a thread of its small pool, when nothing has been sent.
    threading.Thread(target=notify, name="alert", daemon=True).start()
    try:
        return answers.get(timeout=timeout)
    except Empty:
        return Answer.NONE


def _fits(service: "NotifyBase", title: str, body: str) -> bool:
    """Measure the text as Apprise escapes it. Some services count bytes, and some count the title in the body."""
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    form = service.resolve_format(NotifyFormat.TEXT)
    escaped = convert_between(NotifyFormat.TEXT, form, f"{title}\n{body}")  # type: ignore[no-untyped-call]
    text = service.dialect_convert(escaped, form)
    return len(text.encode()) + _TITLE_MARKUP <= service.body_maxlen


def _raise_timeouts(service: "NotifyBase", timeout: float) -> float:
    """Returns how long to wait for the answer.

    Apprise reports its time-outs as refusals. So one for connecting must end before our wait, and one for the answer after it.
    """
    from apprise.plugins.email import NotifyEmail

    if isinstance(service, NotifyEmail):
        # SMTP has one time-out for every step, and a mail that is not confirmed counts as not sent.
        service.socket_connect_timeout = max(service.socket_connect_timeout, _MAIL_TIMEOUT)
    # A service makes one request for each of its recipients.
    wait: float = max(timeout, service.socket_read_timeout) + len(service) * service.socket_connect_timeout
    service.socket_read_timeout = 2 * wait
    return wait
