"""How a repository's transaction opens. A driver sends as much of it in one round trip as it can."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Opening:
    statement_seconds: float
    idle_seconds: float
    """The limits of each statement, and of each pause between them."""
    is_snapshot: bool
    """The transaction is read-only, and all its queries see one snapshot."""
    sql: str | None
    values: Mapping[str, object]
    """What each :name in `sql` stands for. The server reads it as its column's type: CHAR, or an enum."""
    commits: bool
