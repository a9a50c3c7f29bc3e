"""The Celery side of things. A message is only a nudge: losing or repeating one changes nothing."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from celery import Celery

from datatrans.errors import PassingError
from datatrans.redaction import describe_error
from datatrans.settings import Settings
from datatrans.store.slots import Nudge

# Celery's default, so that a plain client reaches the workers with only the broker's URL.
QUEUE = "celery"


def make_app(settings: Settings, owner: str | None = None) -> Celery:
    app = Celery("datatrans", set_as_current=False, fixups=[])
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    options: dict[str, Any]
    if settings.broker:
        options = {"socket_timeout": 5, "socket_connect_timeout": 2, "socket_keepalive": True}
        app.conf.update(
            broker_url=settings.broker, worker_disable_prefetch=True, worker_send_task_events=True
        )
    else:
        folder = str(settings.make_folder(settings.locate_queue(owner)) / "messages")
        Path(folder).mkdir(exist_ok=True)
        options = {
            "data_folder_in": folder,
            "data_folder_out": folder,
            "control_folder": f"{folder}-control",
            "polling_interval": 0.02,
        }
        app.conf.update(broker_url="filesystem://", worker_enable_remote_control=False)
    app.conf.broker_transport_options = options
    return app


class Queue:
    def __init__(self, app: Celery) -> None:
        self._app = app
        self._connection: Any = None

    def send(self, nudges: Iterable[Nudge]) -> None:
        try:
            producer = self._app.amqp.Producer(self._connect(), auto_declare=False)
            for nudge in nudges:
                self._app.send_task(
                    f"datatrans.{nudge.kind}",
                    args=[nudge.task_id],
                    task_id=f"{nudge.token}-{nudge.attempt + 1}",
                    argsrepr=repr((nudge.run_name, nudge.label)),
                    producer=producer,
                    ignore_result=True,
                )
        except Exception as error:
            raise self._lose(error) from None

    def count_messages(self) -> int:
        try:
            return int(self._connect().default_channel.queue_declare(QUEUE).message_count)
        except Exception as error:
            raise self._lose(error) from None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.collect()
            self._connection = None

    def _connect(self) -> Any:
        if self._connection is None:
            self._connection = self._app.connection_for_write()
            self._connection.ensure_connection(max_retries=0)
        return self._connection

    def _lose(self, error: Exception) -> PassingError:
        self.close()
        return PassingError(f"The broker is unavailable: {describe_error(error)}")
