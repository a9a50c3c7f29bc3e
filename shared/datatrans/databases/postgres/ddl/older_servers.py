"""What a definition can hold that an older PostgreSQL does not understand."""

import re

_QUOTED = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*\"""")
# In the server's own spelling, with the version that brought each.
_SYNTAX = (
    (15, r"NULLS NOT DISTINCT"),
    (15, r"ON DELETE SET (NULL|DEFAULT)(?= \()"),
    (15, r"numeric\(\d+,-\d+\)"),
    (16, r"IS JSON|\bJSON_(OBJECT|ARRAY)(?=\()|\bSYSTEM_USER\b"),
    (16, r"(?<=, )rules(?= = )"),
    (17, r"\bJSON(_(EXISTS|QUERY|VALUE|SCALAR|SERIALIZE))?(?=\()|\bAT LOCAL\b"),
    (17, r"provider = builtin"),
    (18, r"WITHOUT OVERLAPS|\bPERIOD(?= )|NOT ENFORCED"),
    (18, r"\b(autovacuum_vacuum_max_threshold|vacuum_max_eager_freeze_failure_rate)(?==)"),
)
_NUMERIC = re.compile(r"numeric\((\d+),(\d+)\)")


def describe_too_new(sql: str, version: int) -> str | None:
    """Why a server of this version cannot take the SQL."""
    if version >= _SYNTAX[-1][0]:
        return None
    code = _QUOTED.sub("x", sql)
    found = [
        (since, match[0])
        for since, syntax in _SYNTAX
        if version < since and (match := re.search(syntax, code))
    ]
    if version < 15:
        found += ((15, match[0]) for match in _NUMERIC.finditer(code) if int(match[2]) > int(match[1]))
    if version < 18 and "provider = builtin" in code and "PG_UNICODE_FAST" in sql:
        found.append((18, "PG_UNICODE_FAST"))
    return describe_need(*max(found), version) if found else None


def describe_need(since: int, what: str, version: int) -> str:
    return f"{what} needs PostgreSQL {since}, and the target is {version}"
