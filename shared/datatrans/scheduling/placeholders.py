"""${NAME} and ${NAME:default}, from the environment or the file's `properties:`. $${ is a plain ${."""

import re
from collections.abc import Mapping
from typing import Any

from datatrans.errors import UsageError, did_you_mean
from datatrans.scheduling.problems import Place, Problems

_DEEPEST = 20
_MOST_CHARACTERS = 30_000_000
_MOST_USES = 300_000
_OPENING = re.compile(r"\$?\$\{")
_BRACE = re.compile(r"[{}]")
_NAME = re.compile(r"[\w.-]{1,200}")


class TooLargeError(Exception):
    """Ends the reading of the file: each later value would only say the same."""


class Placeholders:
    def __init__(self, environment: Mapping[str, str], properties: Mapping[str, Any]) -> None:
        self._environment, self._properties = environment, properties
        self._characters = self._uses = 0

    def fill(self, value: Any, place: Place, problems: Problems) -> Any:
        """A value that cannot be filled is left as it is, with a problem at its place."""
        if isinstance(value, dict):
            return {key: self.fill(item, (*place, key), problems) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, (*place, index), problems) for index, item in enumerate(value)]
        if isinstance(value, str) and "${" in value:
            with problems.at(*place):
                return self._fill_text(value, ())
        return value

    def _fill_text(self, text: str, within: tuple[str, ...]) -> Any:
        parts, done = [], 0
        while opening := _OPENING.search(text, done):
            parts.append(text[done : opening.start()])
            if opening[0] == "$${":
                parts.append("${")
                done = opening.end()
                continue
            done = _find_end(text, opening.end())
            found = self._look_up(text[opening.end() : done - 1], within)
            if not isinstance(found, str):
                if text[opening.start() : done] != text.strip():
                    raise UsageError("A placeholder for a list or a mapping must be the whole value.")
                return found
            parts.append(found)
        return "".join([*parts, text[done:]])

    def _look_up(self, inside: str, within: tuple[str, ...]) -> Any:
        written, colon, default = inside.partition(":")
        if not _NAME.fullmatch(name := written.strip()):
            raise UsageError("A placeholder is ${NAME} or ${NAME:default}. Write $${ for a plain ${.")
        if len(within) > _DEEPEST:
            raise UsageError(f"Placeholders are nested more than {_DEEPEST} deep. Flatten them.")
        if name in self._environment:
            return self._count(self._environment[name])
        if name not in within and (found := _find_property(self._properties, name)) is not None:
            return self._fill_property(found, (*within, name))
        if colon:
            return self._count(self._fill_text(default, (*within, "")))
        if name in within:
            raise UsageError(f"${{{name}}} is not set in the environment, and its property refers to itself.")
        hint = did_you_mean(name, [*self._properties, *self._environment])
        raise UsageError(f"${{{name}}} is not set. Export it, or add it to `properties:`.{hint}")

    def _fill_property(self, value: Any, within: tuple[str, ...]) -> Any:
        if isinstance(value, str):
            return self._count(self._fill_text(value, within))
        self._count(value)
        if isinstance(value, dict):
            return {key: self._fill_property(item, within) for key, item in value.items()}
        return value and [self._fill_property(item, within) for item in value]

    def _count(self, value: Any) -> Any:
        self._uses += 1
        self._characters += len(value) if isinstance(value, str) else 0
        if self._uses > _MOST_USES or self._characters > _MOST_CHARACTERS:
            raise TooLargeError(
                f"The placeholders come to more than {_MOST_USES:,} values or {_MOST_CHARACTERS:,} characters."
            )
        return value


def _find_end(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise UsageError("A ${ is never closed. Add the }, or write $${ for a plain ${.")


def _find_property(properties: Any, name: str) -> Any:
    """A dot may stand between two levels, or be part of a key."""
    if not isinstance(properties, Mapping):
        return None
    if name in properties:
        return properties[name]
    for dot in (index for index, letter in enumerate(name) if letter == "."):
        if (found := _find_property(properties.get(name[:dot]), name[dot + 1 :])) is not None:
            return found
    return None
