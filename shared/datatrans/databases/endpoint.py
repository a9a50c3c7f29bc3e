"""What every source and target does by way of its session."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Generic, Protocol, TypeVar

from datatrans.model.inspection import SchemaSequences
from datatrans.model.run_table import Reference


class _Session(Protocol):
    @property
    def is_connected(self) -> bool: ...

    def rollback(self) -> None: ...

    def interrupt(self) -> None: ...

    def close(self) -> None: ...


_SessionType = TypeVar("_SessionType", bound=_Session)


class Endpoint(Generic[_SessionType]):
    session: _SessionType

    @property
    def is_connected(self) -> bool:
        return self.session.is_connected

    def list_references(self) -> list[Reference]:
        return []

    @contextmanager
    def open_table(self, request: Any) -> Iterator[Any]:
        with self.open_tables([request]) as [table]:
            yield table

    def open_tables(self, requests: Any) -> AbstractContextManager[Sequence[Any]]:
        raise NotImplementedError

    def describe_snapshot_caveat(self) -> str | None:
        return None

    def working_for(self, token: str, attempt: int, names_blockers: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def read_snapshot_limit(self) -> int | None:
        return None

    def check_spare_connection(self) -> None:
        pass

    def complete_small_links(self, details: Sequence[Any]) -> list[bool]:
        return [False] * len(details)

    def carry_sequences(self, source: Any, job: Any, scope: Any, is_dry: bool) -> SchemaSequences:
        return SchemaSequences()

    def rollback(self) -> None:
        self.session.rollback()

    def interrupt(self) -> None:
        self.session.interrupt()

    def close(self) -> None:
        self.session.close()
