"""Sends one alert to one URL, through Apprise."""

import logging
from typing import TYPE_CHECKING

from datatrans.errors import UsageError
from datatrans.job import AlertKind, Job
from datatrans.job.values import hide_notification_url

if TYPE_CHECKING:
    from apprise import Apprise

_TYPES = {
    AlertKind.FAILURE: "failure",
    AlertKind.LATE: "warning",
    AlertKind.RECOVERY: "success",
    AlertKind.SUCCESS: "success",
}


def _open(url: str) -> "Apprise | None":
    from apprise import Apprise, AppriseAsset

    # Their messages repeat parts of the URL.
    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):
        logging.getLogger(name).disabled = True
    receiver = Apprise(
        asset=AppriseAsset(
            app_id="datatrans", app_desc="datatrans", async_mode=False, image_url_mask="", image_url_logo=""
        )
    )
    return receiver if receiver.add(url) else None


def check_urls(job: Job) -> None:
    """A URL that can never work is refused while someone is there to hear of it. Nothing is sent."""
    for number, url in enumerate(job.notify, 1):
        if _open(url) is None:
            raise UsageError(
                f"notify: Apprise cannot use URL {number} ({hide_notification_url(url)}). `apprise --details` lists its forms."
            )


def send(url: str, kind: AlertKind, title: str, body: str) -> bool:
    """Returns whether the receiver took it. Apprise escapes the text for those that read markup."""
    receiver = _open(url)
    return bool(receiver and receiver.notify(body, title, _TYPES[kind], body_format="text"))
