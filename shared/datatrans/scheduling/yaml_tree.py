"""Reads YAML into a tree that remembers its lines.

Every value stays text, so `no`, `010` and `12:30` are what they look like. The tree is built from the parser's
events, because PyYAML's own composer recurses without limit and shows lines that may hold passwords.
"""

from dataclasses import dataclass
from typing import Any

import yaml

from datatrans.errors import UsageError
from datatrans.scheduling.problems import Place, normalise_key
from datatrans.triggers import MOST_LEVELS

_DEEPEST = 2 * MOST_LEVELS + 20
# Characters, counting ten more for each value, and an alias as what it stands for.
_LARGEST = 30_000_000
_NULLS = ("", "~", "null", "Null", "NULL")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"This is nested too deeply. Triggers may have {MOST_LEVELS} levels."
_QUOTE = (
    "Put quotes around a value that starts with * or @, or that holds ${...} or a comma inside { } or [ ]."
)


class YamlError(UsageError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    size: int = 10
    depth: int = 0

    def find(self, step: str | int) -> "Node | None":
        if isinstance(self.value, list) and isinstance(step, int):
            return self.value[step]
        if isinstance(self.value, dict) and isinstance(step, str):
            alike = (node for key, node in self.value.items() if normalise_key(key) == normalise_key(step))
            return self.value.get(step) or next(alike, None)
        return None

    def find_line(self, place: Place) -> int:
        """That of the place, or of the nearest one above it that is in the file."""
        found = self.find(place[0]) if place else None
        return found.find_line(place[1:]) if found else self.line


def read_yaml(text: str) -> Node:
    try:
        documents = [node for node in _build(yaml.parse(text, _LOADER)) if node.value is not None]
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):
            raise YamlError(number + 1, _TOO_DEEP) from None
        line = "".join(text.split("\n")[number : number + 1])
        is_tabbed = "\t" in line[: len(line) - len(line.lstrip())]
        hint = "Indent with spaces, not tabs." if is_tabbed else f"Check the indentation. {_QUOTE}"
        raise YamlError(number + 1, f"This is not valid YAML: {error.problem}. {hint}") from None
    except yaml.YAMLError:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        number = text.count("\n", 0, found.start() if found else 0)
        raise YamlError(number + 1, "This line holds a control character. Remove it.") from None
    if len(documents) > 1:
        raise YamlError(documents[1].line, "A second YAML document starts here. Join the two into one.")
    return documents[0] if documents else Node(None, 1)


def _build(events: Any) -> list[Node]:
    anchors: dict[str, Node] = {}
    stack: list[tuple[Any, list[Node]]] = [(None, [])]
    total = 0
    for event in events:
        line = event.start_mark.line + 1
        if getattr(event, "tag", None) and not event.tag.endswith((":str", ":int", ":bool", ":map", ":seq")):
            raise YamlError(
                line, "YAML tags are not supported. Put quotes around a value that starts with !."
            )
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((event, []))
            node = None
        elif isinstance(event, yaml.CollectionEndEvent):
            event, items = stack.pop()
            value = _pair(items) if isinstance(event, yaml.MappingStartEvent) else items
            size, depth = sum(item.size for item in items), max((item.depth for item in items), default=0)
            node = Node(value, event.start_mark.line + 1, size + 10, depth + 1)
            total += 10
        elif isinstance(event, yaml.ScalarEvent):
            is_null = event.implicit[0] and event.value in _NULLS
            node = Node(None if is_null else event.value, line, 10 + len(event.value))
            total += node.size
        elif isinstance(event, yaml.AliasEvent):
            if (node := anchors.get(event.anchor or "")) is None:
                raise YamlError(line, f"This alias has no anchor before it. {_QUOTE}")
            total += node.size
        else:
            continue
        if len(stack) + (node.depth if node else 0) > _DEEPEST:
            raise YamlError(line, _TOO_DEEP)
        if total > _LARGEST:
            raise YamlError(line, f"With its aliases, the file is over {_LARGEST:,} characters. Split it.")
        if node:
            stack[-1][1].append(node)
            if event.anchor:
                anchors[event.anchor] = node
    return stack[0][1]


def _pair(items: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, node in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key.value, str):
            raise YamlError(key.line, f"A key must be text. {_QUOTE}")
        if (name := key.value.strip()) == "<<":
            for source in node.value if isinstance(node.value, list) else [node]:
                if not isinstance(source.value, dict):
                    raise YamlError(key.line, "<< takes a mapping, or a list of them.")
                merged = {**source.value, **merged}
        elif name in own:
            raise YamlError(key.line, f"The key {name} is also on line {own[name].line}. Give it once.")
        else:
            own[name] = Node(node.value, key.line, node.size, node.depth)
    return {**merged, **own}
