"""What differs between database products in connecting, in errors and in a repository's sessions."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Protocol, cast

from datatrans.connections import Connection, Engine
from datatrans.errors import DatatransError


class Driver(Protocol):
    """Each engine has one module of this shape, imported only when it is used."""

    SQLALCHEMY_URL: str
    Error: type[Exception]
    SNAPSHOT: str
    """The first statement of a read-only transaction whose queries all see one snapshot."""

    def connect(self, connection: Connection, role: str) -> Any:
        """A DB-API connection. Raises PassingError if the server is away, UsageError if it says no."""

    def explain(self, error: Any) -> DatatransError:
        """The driver's error as one of ours, of the class that says whether to try again."""

    def limit_transaction(self, session: Any, statement: float, idle: float) -> None:
        """Bound, in seconds, each statement of the open transaction and each pause between them."""

    def spell(self, name: str, quoted: bool) -> str:
        """A name that a user wrote, or a cursor reported, as SQL."""


def load_driver(engine: Engine) -> Driver:
    return cast(Driver, import_module(f"datatrans.engines.{engine}"))


@contextmanager
def explained(engine: Engine, prefix: str = "") -> Iterator[None]:
    """Turn the driver's errors into ours, also where SQLAlchemy has wrapped them."""
    try:
        yield
    except Exception as error:
        driver = load_driver(engine)
        cause = getattr(error, "orig", error)
        if not isinstance(cause, driver.Error):
            raise
        ours = driver.explain(cause)
        raise type(ours)(f"{prefix}{ours}") from None
