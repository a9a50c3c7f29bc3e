"""Which built-in types hold every value of which others."""

import re

_RANKS = (
    ("smallint", "integer", "bigint", "numeric"),
    ("real", "double precision"),
    ("character varying", "text"),
)
_SIZED = ("character varying", "character", "bit varying", "timestamp", "time ", "interval")
_DIGITS = {"smallint": 5, "integer": 10, "bigint": 19}
_UNLIMITED = 10**9


def _read(type_: str) -> tuple[str, list[int]]:
    size = re.search(r"\((-?\d+)(?:,(-?\d+))?\)", type_)
    return re.sub(r"\(.*\)", "", type_), [int(part or 0) for part in size.groups()] if size else []


def is_wider(new: str, old: str, same_family: bool = False) -> bool:
    """Each is written as format_type does, without []."""
    (family, size), (old_family, old_size) = _read(new), _read(old)
    if new == old or (same_family and family != old_family):
        return False
    if family == "numeric" and (old_family == "numeric" or old_family in _DIGITS):
        if old_family == "numeric" and not old_size:
            return False
        digits, scale = old_size or (_DIGITS[old_family], 0)
        return not size or (size[1] >= scale and size[0] - size[1] >= digits - scale)
    if family == old_family:
        return family.startswith(_SIZED) and (size or [_UNLIMITED])[0] > (old_size or [_UNLIMITED])[0]
    if (family, old_family) == ("text", "character varying"):
        return bool(old_size)
    return any(family in rank and old_family in rank[: rank.index(family)] for rank in _RANKS)
