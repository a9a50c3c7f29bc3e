"""Long lists, a page at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Page(Generic[_Item]):
    items: Sequence[_Item]
    page: int
    pages: int
    total: int
    """The number of items on all pages."""


@dataclass(frozen=True)
class Paging:
    """Which page is wanted, counting from 1. One beyond the last is empty."""

    number: int
    size: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def wrap(self, items: Sequence[_Item], total: int) -> Page[_Item]:
        """The page, from its own items."""
        return Page(items, self.number, max(1, math.ceil(total / self.size)), total)

    def cut(self, items: Sequence[_Item]) -> Page[_Item]:
        """The page, from all items."""
        return self.wrap(items[self.offset : self.offset + self.size], len(items))
