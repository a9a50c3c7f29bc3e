"""A connection to Redis whose calls are bounded, and whose errors are ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from datatrans.errors import PassingError, UsageError
from datatrans.model.broker_url import BrokerUrl
from datatrans.redaction import describe_error


class RedisClient:
    def __init__(self, url: BrokerUrl, what: str) -> None:
        """`what` begins the message of each error."""
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        self._what = what
        # No retries: an XADD whose answer was lost would be added twice.
        self._redis = Redis(
            **url.to_redis_keywords(),
            socket_timeout=5,
            socket_connect_timeout=2,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )

    @contextmanager
    def use(self) -> Iterator[Any]:
        from redis import RedisError

        try:
            yield self._redis
        except (RedisError, OSError) as error:
            # After a failover the old primary still answers, with READONLY. A new connection looks its name up again.
            self._redis.connection_pool.disconnect(inuse_connections=False)
            raise PassingError(f"{self._what} is unavailable: {describe_error(error)}") from None

    def check_channels(self) -> None:
        """Celery needs channels, and Redis 7 gives a new user none. Without them a worker would take no task."""
        from redis.exceptions import NoPermissionError

        with self.use() as redis, redis.pubsub() as listener:
            try:
                listener.psubscribe("/0.celery.pidbox")
                listener.get_message(timeout=5)
            except NoPermissionError:
                raise UsageError("The broker's user may not use channels. Add `&*` to its ACL.") from None

    def close(self) -> None:
        self._redis.close()
