"""Collects all that is wrong with a definition, each problem with its place."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from datatrans.errors import UsageError, did_you_mean
from datatrans.job import ParameterError
from datatrans.redaction import redact

Place = tuple[str | int, ...]


class DefinitionError(UsageError):
    """Everything that is wrong with a file or a schedule. `problems` has one line for each."""

    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(self.problems))


class Problems:
    def __init__(self) -> None:
        self.found: dict[Place, str] = {}

    def add(self, place: Place, message: str) -> None:
        """Only the first one at a place counts: the rest follow from it."""
        self.found.setdefault(place, message)

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        try:
            yield
        except ParameterError as error:
            for key, message in error.problems:
                self.add((*place, key), message)
        except UsageError as error:
            self.add(place, str(error))

    def read_mapping(self, value: object, place: Place, known: Sequence[str]) -> dict[str, Any]:
        """The known keys that have values. Their letter case does not count, and `-` may stand for `_`."""
        if not isinstance(value, dict):
            self.add(place, f"This must be a mapping, with keys from: {', '.join(known)}.")
            return {}
        given: dict[str, Any] = {}
        for written, item in value.items():
            key = normalise_key(written)
            if key not in known:
                hint = did_you_mean(key, known) or f" Use one of {', '.join(known)}."
                self.add((*place, written), f"No such key.{hint}")
            elif key in given:
                self.add((*place, written), "This key is given twice. Give it once.")
            else:
                given[key] = item
        return {key: item for key, item in given.items() if item is not None}

    def describe(self, place: Place) -> str:
        # A comma in a password that is not in quotes makes the rest of the connection a key.
        path = "".join(f"[{s}]" if isinstance(s, int) else ".***" if "@" in s else f".{s}" for s in place)
        return redact(f"{path[1:]}: {self.found[place]}" if place else self.found[place])

    def raise_any(self) -> None:
        if self.found:
            raise DefinitionError([self.describe(place) for place in self.found])


def normalise_key(written: str) -> str:
    return written.strip().lower().replace("-", "_")
