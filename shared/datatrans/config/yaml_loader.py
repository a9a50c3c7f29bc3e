"""Reads YAML, and remembers the line of each value.

Every value stays text, so `no`, `010` and `12:30` are what they look like. No message shows a line of the file,
which may hold a password.
"""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml
from yaml.composer import Composer

from datatrans.errors import UsageError
from datatrans.parsing.problems import BLANK, Location, normalise_key
from datatrans.triggers.trigger import MAX_LEVELS

_MAX_DEPTH = 2 * MAX_LEVELS + 20
# Each value counts ten characters more, and an alias counts as what it stands for.
_MAX_CHARACTERS = 30_000_000
_NULLS = ("~", "null", "Null", "NULL")
_TOO_DEEP = f"This is nested too deeply. Triggers may have {MAX_LEVELS} levels."
_QUOTE = (
    "Put quotes around a value that starts with * or @, or that holds ${...} or a comma inside { } or [ ]."
)
_ODD_SPACE = re.compile(r"""^ *+(?:-|(?:- +)?(?:"[^"]*"|[^\s#:]++):)?[ \t]*+[^\S \t]""")
_REPLACE_SPACE = (
    "This line has a no-break space, or another unusual one, where YAML needs a plain space. Type it again."
)
_NO_ANCHOR = f"This alias has no anchor before it. {_QUOTE}"


class YamlError(UsageError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _Loader(Composer, yaml.CBaseLoader):
    """libyaml's own composer would overflow the stack, and refuses an anchor that is used again."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)
        self._depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event: Any = self.peek_event()
        line = event.start_mark.line + 1
        if self._depth > _MAX_DEPTH:
            raise YamlError(line, _TOO_DEEP)
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        elif event.anchor not in self.anchors or self.anchors[event.anchor].end_mark is None:
            raise YamlError(line, _NO_ANCHOR)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.MappingStartEvent) and isinstance(node, yaml.MappingNode):
            node.value = _merge_entries(node)
        return node


@dataclass(frozen=True)
class Document:
    value: Any
    root: yaml.Node

    def find_line(self, location: Location) -> int:
        """The line of the location, or of the nearest one above it that is in the file."""
        node, line = self.root, _line(self.root)
        for step in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = _line(node)
            elif isinstance(node, yaml.MappingNode) and isinstance(step, str):
                entries = node.value
                alike = (entry for key, entry in entries.items() if normalise_key(key) == normalise_key(step))
                if (entry := entries.get(step) or next(alike, None)) is None:
                    break
                line, node = entry
            else:
                break
        return line


class _Converted(NamedTuple):
    value: Any
    size: int
    depth: int


def read_yaml(text: str) -> Document | None:
    """Returns None for an empty file."""
    try:
        roots = [root for root in yaml.compose_all(text, _Loader) if root.value not in ("", *_NULLS)]
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):
            raise YamlError(number + 1, _TOO_DEEP) from None
        lines = text.split("\n")[: number + 1]
        # YAML takes a no-break space for a letter, and stumbles over that only further down.
        if odd := [at for at, line in enumerate(lines, 1) if _ODD_SPACE.search(line)]:
            raise YamlError(odd[-1], _REPLACE_SPACE) from None
        is_tabbed = "\t" in lines[-1].removesuffix(lines[-1].lstrip())
        hint = "Indent with spaces, not tabs." if is_tabbed else f"Check the indentation. {_QUOTE}"
        raise YamlError(number + 1, f"This is not valid YAML: {error.problem}. {hint}") from None
    except yaml.YAMLError:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        number = text.count("\n", 0, found.start() if found else 0)
        raise YamlError(number + 1, "This line holds a control character. Remove it.") from None
    if len(roots) > 1:
        raise YamlError(_line(roots[1]), "A second YAML document starts here. Join the two into one.")
    return Document(_convert(roots[0], {}).value, roots[0]) if roots else None


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line + 1)


def _convert(node: yaml.Node, done: dict[yaml.Node, _Converted]) -> _Converted:
    """An alias shares its anchor's value, so a file that multiplies them is measured without being expanded."""
    if not node.tag.endswith((":str", ":int", ":bool", ":map", ":seq")):
        raise YamlError(
            _line(node), "YAML tags are not supported. Put quotes around a value that starts with !."
        )
    if isinstance(node, yaml.ScalarNode):
        if node.style:
            return _Converted(node.value, 10 + len(node.value), 0)
        return _Converted(None if node.value in _NULLS else node.value or BLANK, 10 + len(node.value), 0)
    if node not in done:
        entries = node.value if isinstance(node, yaml.MappingNode) else None
        children = node.value if entries is None else [child for _, child in entries.values()]
        items = [_convert(child, done) for child in children]
        size = 10 + sum(item.size for item in items)
        depth = 1 + max((item.depth for item in items), default=0)
        if depth > _MAX_DEPTH:
            raise YamlError(_line(node), _TOO_DEEP)
        if size > _MAX_CHARACTERS:
            raise YamlError(
                _line(node), f"With its aliases, the file is over {_MAX_CHARACTERS:,} characters. Split it."
            )
        values = [item.value for item in items]
        done[node] = _Converted(
            values if entries is None else dict(zip(entries, values, strict=True)), size, depth
        )
    return done[node]


def _merge_entries(mapping: yaml.MappingNode) -> dict[str, tuple[int, yaml.Node]]:
    """Each key's line and value, with what `<<` brings in. The mappings within have been through this."""
    own: dict[str, tuple[int, yaml.Node]] = {}
    merged: dict[str, tuple[int, yaml.Node]] = {}
    for key, node in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or not key.value:
            raise YamlError(_line(key), f"A key must be text. {_QUOTE}")
        if (name := key.value.strip()) == "<<":
            for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
                if not isinstance(source, yaml.MappingNode):
                    raise YamlError(_line(key), "<< takes a mapping, or a list of them.")
                merged = {**source.value, **merged}
        elif name in own:
            raise YamlError(_line(key), f"The key {name} is also on line {own[name][0]}. Give it once.")
        else:
            own[name] = (_line(key), node)
    return {**merged, **own}
