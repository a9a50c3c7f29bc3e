"""Raises deadlines and sends alerts. Receivers are spoken to in threads of their own, so a slow one holds up nothing."""

import logging
import time
from functools import partial

from datatrans.alerts import receivers
from datatrans.alerts.lateness import raise_deadlines
from datatrans.alerts.messages import compose_due_messages
from datatrans.job import AlertKind
from datatrans.job.values import hide_notification_url
from datatrans.store import Store
from datatrans.store.alerts import outbox
from datatrans.store.alerts.outbox import Delivery
from datatrans.store.statements import read_clock
from datatrans_scheduler.pool import Pool

log = logging.getLogger(__name__)

_THREADS = 4
_GIVE_UP_AFTER = 3 * 86400
# In leases: the longest pause between two tries. The default gives five minutes.
_MAX_PAUSE = 25


class Alerter:
    def __init__(self, store: Store) -> None:
        self._store, self._lease = store, store.settings.lease
        self._pool = Pool(_THREADS, "alerting-")
        self._in_hand: set[int] = set()

    def step(self) -> float:
        """One round. Returns the seconds until the next."""
        raise_deadlines(self._store)
        compose_due_messages(self._store)
        self._send_due()
        return min(self._lease / 6, 2)

    def flush(self, job: str) -> int:
        """Try once to send what is due, for a command that is about to end. Returns how many of the job's alerts are left."""
        deadline = time.monotonic() + 2.5 * self._lease
        self.step()
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(0.02)
        with self._store.read() as db:
            return outbox.count_deliveries(db, job)

    def close(self) -> None:
        self._pool.close(wait=2)

    def _send_due(self) -> None:
        if in_hand := list(self._in_hand):
            with self._store.write() as db:
                outbox.postpone_deliveries(db, in_hand, self._lease)
        with self._store.read() as db:
            due = outbox.list_due_deliveries(db, 100)
        by_url: dict[str, list[Delivery]] = {}
        for delivery in due:
            by_url.setdefault(self._store.cipher.decrypt(delivery.url), []).append(delivery)
        for url, deliveries in by_url.items():
            if not self._pool.is_busy_with(key := hash(url)):
                with self._store.write() as db:
                    won = [
                        delivery for delivery in deliveries if outbox.take_delivery(db, delivery, self._lease)
                    ]
                self._in_hand.update(delivery.id for delivery in won)
                self._pool.submit(
                    key, partial(self._deliver, url, sorted(won, key=lambda delivery: delivery.id))
                )

    def _deliver(self, url: str, deliveries: list[Delivery]) -> None:
        """In order. Once the receiver has refused one, the others wait with it."""
        try:
            while deliveries and receivers.send(
                url, AlertKind(deliveries[0].kind), deliveries[0].title, deliveries[0].body
            ):
                self._store.write_with_retry(partial(outbox.end_delivery, delivery=deliveries[0]))
                self._in_hand.discard(deliveries.pop(0).id)
            if deliveries:
                self._postpone(url, deliveries)
        finally:
            self._in_hand.difference_update(delivery.id for delivery in deliveries)

    def _postpone(self, url: str, deliveries: list[Delivery]) -> None:
        first = deliveries[0]
        log.warning(
            "An alert of %s could not be sent to %s, and will be tried again.",
            first.job,
            hide_notification_url(url),
        )
        with self._store.write() as db:
            pause = self._lease * min(0.25 * 2 ** min(first.attempts, 10), _MAX_PAUSE)
            outbox.postpone_deliveries(db, [delivery.id for delivery in deliveries], pause)
            for delivery in deliveries:
                if read_clock(db) > delivery.created_at + _GIVE_UP_AFTER and delivery.attempts:
                    log.error("Gave up on an alert after three days: %s", delivery.title)
                    outbox.end_delivery(db, delivery)
