"""A foreign key or inheritance between two target tables, completed once neither is being loaded."""

from dataclasses import dataclass
from typing import Any

from datatrans.model.names import TableName


@dataclass(frozen=True)
class Link:
    child_key: str
    parent_key: str
    label: str
    detail: dict[str, Any]
    """What the target's own code needs to complete the link."""


def label_key(child: TableName, name: str) -> str:
    return f"foreign key {name} of {child}"
