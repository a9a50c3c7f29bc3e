"""Reads `key=value` words and parfiles into a Job."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.job.job import PER_TABLE, WITH_SQL
from datatrans.job.overriding import override
from datatrans.parsing.problems import normalise_key
from datatrans.parsing.text_files import read_text
from datatrans_console.commands.options import open_store

_PAIR = re.compile(r"\s*([A-Za-z_][\w-]*)\s*=(.*)", re.DOTALL)
_MAX_PARFILE_CHARACTERS = 10_000_000
# In these, "Name" is a quoted name. Elsewhere, quotes around a value only mark its ends.
_NAME_KEYS = {
    "schemas",
    "scratch_schema",
    "tables",
    "exclude_tables",
    "remap_schema",
    "remap_table",
    "status_table",
    "status_columns",
    "exclude_columns",
}


_REPEATABLE = {
    "query",
    "remap_data",
    "final_sql",
    "notify",
    "exclude_columns",
    "remap_schema",
    "remap_table",
    "incremental",
    *PER_TABLE,
}


class Invocation(NamedTuple):
    job: Job
    logfile: Path | None


def read_job(words: Sequence[str]) -> Job:
    return read_invocation(words).job


def read_invocation(words: Sequence[str]) -> Invocation:
    """The words are key=value pairs. A first word that is none names a stored job, whose parameters they override."""
    # A stray connection string is not a name, and must not be repeated in a message.
    if words and not any(sign in words[0] for sign in "=@") and "://" not in words[0]:
        from datatrans.operations.schedules import get_stored_job

        given = read_parameters(words[1:], first_number=2)
        given = override(get_stored_job(open_store(), words[0]).to_dict(), given)
    else:
        given = read_parameters(words)
    if (logfile := given.pop("logfile", None)) == "":
        raise UsageError("logfile is empty, as if a variable were not set. Name a file, or leave it out.")
    return Invocation(Job(**given), Path(logfile).expanduser() if logfile else None)


def read_parameters(words: Sequence[str], first_number: int = 1) -> dict[str, Any]:
    pairs: list[tuple[str, str, str]] = []
    for number, word in enumerate(words, first_number):
        if match := _PAIR.fullmatch(word):
            pairs.append((Job.name_key(match[1]), match[2].strip(), f"word {number}"))
        elif pairs and (pairs[-1][1].endswith(",") or word.startswith(",")):
            # The shell has split a list at its spaces.
            pairs[-1] = (pairs[-1][0], pairs[-1][1] + word, pairs[-1][2])
        else:
            # The word itself is not shown: it may be half of a password.
            raise UsageError(
                f"Word {number} is not of the form key=value. Put quotes around a value with spaces."
            )
    given = _collect(pairs)
    if (path := given.pop("parfile", None)) is not None:
        if not path:
            raise UsageError("parfile is empty, as if a variable were not set. Name a file, or leave it out.")
        given = override(_collect(_read_parfile(Path(path).expanduser())), given)
    return given


def _collect(pairs: list[tuple[str, str, str]]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, value, place in pairs:
        following = set(map(normalise_key, re.findall(r"\s([\w-]+)\s*=", value))) & Job.model_fields.keys()
        if following and key not in WITH_SQL:
            raise UsageError(
                f"{key} in {place} runs on into {min(following)}=. Give each key=value a line or word of its own."
            )
        if key in _REPEATABLE:
            given.setdefault(key, []).append(value)
        elif given.setdefault(key, value) != value:
            raise UsageError(f"{key} is given twice, the second time in {place}. Give it once.")
    return given


def _read_parfile(path: Path) -> list[tuple[str, str, str]]:
    pairs = []
    lines = iter(enumerate(read_text(path, _MAX_PARFILE_CHARACTERS).split("\n"), 1))
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        place = f"{path}, line {number}"
        match = _PAIR.fullmatch(line)
        if match is None:
            raise UsageError(f"{place} is not of the form key=value. Quote a value that spans lines.")
        key, value = Job.name_key(match[1]), match[2].strip()
        if key == "parfile":
            raise UsageError(f"{place}: A parfile cannot name another.")
        parts = [value]
        if value[:1] in ("'", '"') and value.count(value[0]) % 2:
            for _, more in lines:
                parts.append(more.rstrip())
                if more.count(value[0]) % 2:
                    break
            else:
                raise UsageError(f"{place}: The quote is never closed.")
        else:
            parts = [_strip_comment(value)]
            while parts[-1].endswith(",") and (more := next(lines, (0, ""))[1].strip()):
                if _PAIR.fullmatch(more):
                    raise UsageError(f"{place}: The list ends with a comma.")
                parts += [] if more.startswith("#") else [_strip_comment(more)]
        pairs.append((key, _unquote(key, _strip_comment("\n".join(parts))), place))
    return pairs


def _strip_comment(value: str) -> str:
    """A comment starts with a # that follows a space and is outside quotes: names and passwords have # too."""
    for token in re.finditer(r"""'[^']*'|"[^"]*"|\s#""", value):
        if token[0].endswith("#"):
            return value[: token.start()].rstrip()
    return value


def _unquote(key: str, value: str) -> str:
    mark = value[:1]
    if len(value) < 2 or mark not in "'\"" or not value.endswith(mark):
        return value
    inside = value[1:-1]
    if mark == '"' and key in _NAME_KEYS and ('"' in inside or not re.search(r"[,.:*]", inside)):
        return value
    return value if key in _REPEATABLE and re.match(r'[^:]*"\s*[.:]', inside) else inside
