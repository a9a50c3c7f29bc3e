"""Names of tables: as a catalog has them (TableName) and as people write them (Reference)."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from datatrans.errors import UsageError

_QUOTED = re.compile(r'"(?:[^"]|"")+"')


class TableName(NamedTuple):
    """The exact spelling in a database's catalog."""

    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(quote(part) if re.search(r'[.",]', part) else part for part in self)


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def split_outside_quotes(text: str, separator: str, most: int = -1) -> list[str]:
    """Split where `separator` stands outside a double-quoted name. A quote inside a word is just a letter."""
    parts: list[str] = []
    start = 0
    for match in re.finditer(rf'(?<![^\s.,:])"(?:[^"]|"")+"|{re.escape(separator)}', text):
        if match[0] == separator and len(parts) != most:
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


@dataclass(frozen=True)
class Word:
    """One part of a written name. Unless it is double-quoted, its case does not count."""

    text: str
    quoted: bool = False

    @classmethod
    def parse(cls, written: str) -> Self:
        written = written.strip()
        if _QUOTED.fullmatch(written):
            return cls(written[1:-1].replace('""', '"'), quoted=True)
        if not written:
            raise UsageError("A name is empty.")
        return cls(written)

    @property
    def is_wildcard(self) -> bool:
        return not self.quoted and "*" in self.text

    def matches(self, actual: str) -> bool:
        if self.quoted:
            return actual == self.text
        if not self.is_wildcard:
            return actual.upper() == self.text.upper()
        first, *middle, last = self.text.upper().split("*")
        rest = actual.upper()
        if not rest.startswith(first):
            return False
        rest = rest[len(first) :]
        for piece in middle:
            if piece not in rest:
                return False
            rest = rest[rest.index(piece) + len(piece) :]
        return rest.endswith(last)

    def __str__(self) -> str:
        return quote(self.text) if self.quoted else self.text


@dataclass(frozen=True)
class Reference:
    """OWNER.TABLE as written, still to be looked up in a catalog."""

    owner: Word
    table: Word

    @classmethod
    def parse(cls, written: str) -> Self:
        parts = split_outside_quotes(written.strip(), ".", 1)
        if len(parts) != 2 or not all(part.strip() for part in parts):
            raise UsageError(f"{written.strip()!r} is not of the form OWNER.TABLE.")
        return cls(Word.parse(parts[0]), Word.parse(parts[1]))

    @classmethod
    def exactly(cls, table: TableName) -> Self:
        return cls(Word(table.schema, quoted=True), Word(table.name, quoted=True))

    @property
    def key(self) -> str:
        """Equal for all spellings that mean the same."""
        return ".".join(str(word) if word.quoted else word.text.upper() for word in (self.owner, self.table))

    @property
    def is_wildcard(self) -> bool:
        return self.owner.is_wildcard or self.table.is_wildcard

    def matches(self, table: TableName) -> bool:
        return self.owner.matches(table.schema) and self.table.matches(table.name)

    def __str__(self) -> str:
        return f"{self.owner}.{self.table}"
