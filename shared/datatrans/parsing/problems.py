"""Collects all that is wrong with a definition, each problem with its location."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from datatrans.errors import UsageError, did_you_mean
from datatrans.redaction import redact, redact_connections

Location = tuple[str | int, ...]


class _Blank(str):
    pass


BLANK = _Blank()
"""The value of a YAML key with nothing after it. It is an empty text, which most keys take as absent."""


class ParameterError(UsageError):
    """Everything that is wrong with a set of parameters, as (key, message) pairs."""

    def __init__(self, problems: Iterable[tuple[str, str]]) -> None:
        self.problems = list(problems)
        lines = (text if text.startswith(f"{key} ") else f"{key}: {text}" for key, text in self.problems)
        super().__init__("\n".join(map(redact_connections, lines)))


class DefinitionError(UsageError):
    """Everything that is wrong with a file or a schedule. `problems` has one line for each."""

    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(self.problems))


class Problems:
    def __init__(self) -> None:
        self.found: dict[Location, str] = {}
        self._parents: set[Location] = set()

    def add(self, location: Location, message: str) -> None:
        """Only the first problem at a location counts: the rest follow from it."""
        self.found.setdefault(location, message)
        self._parents.add(location[:-1])

    @contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        try:
            yield
        except ParameterError as error:
            for key, message in error.problems:
                # An item that could not be filled in has been reported already.
                if (*location, key) not in self._parents:
                    self.add((*location, key), message)
        except UsageError as error:
            self.add(location, str(error))

    def read_mapping(self, value: object, location: Location, known: Sequence[str]) -> dict[str, Any]:
        """The known keys that have values. Their letter case does not count, and `-` may stand for `_`."""
        if not isinstance(value, dict):
            self.add(location, f"This must be a mapping, with keys from: {', '.join(known)}.")
            return {}
        given: dict[str, Any] = {}
        for written, item in value.items():
            key = normalise_key(written)
            if key not in known:
                hint = did_you_mean(key, known) or f" Use one of {', '.join(known)}."
                self.add((*location, written), f"No such key.{hint}")
            elif key in given:
                self.add((*location, written), "This key is given twice. Give it once.")
            else:
                given[key] = item
        return {key: item for key, item in given.items() if item is not None and item is not BLANK}

    def describe(self, location: Location) -> str:
        # A comma in a password that is not in quotes makes the rest of the connection a key.
        path = "".join(f"[{s}]" if isinstance(s, int) else ".***" if "@" in s else f".{s}" for s in location)
        return redact(f"{path[1:]}: {self.found[location]}" if location else self.found[location])

    def raise_any(self) -> None:
        if self.found:
            raise DefinitionError([self.describe(location) for location in self.found])


def normalise_key(written: str) -> str:
    return written.strip().lower().replace("-", "_")
