"""Reads `key=value` words and parfiles into a Job."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.job.fields import REPEATABLE, WITH_COMMAS, WITH_SQL
from datatrans.job.overriding import override
from datatrans.job.pinning import pin_parameters
from datatrans.parsing.problems import normalise_key
from datatrans_console.commands.options import open_store
from datatrans_console.commands.parfile import read_parfile

_PAIR = re.compile(r"\s*([A-Za-z_][\w-]*)\s*=(.*)", re.DOTALL)
_COMMANDS = ("plan", "verify", "doctor", "submit")


class Invocation(NamedTuple):
    job: Job
    logfile: Path | None
    stored: Job | None
    """The stored job whose parameters the words override."""


def read_job(words: Sequence[str]) -> Job:
    return read_invocation(words).job


def read_words(words: Sequence[str]) -> tuple[dict[str, Any], Job | None]:
    """The words are key=value pairs. A first word that is none names a stored job, whose parameters they override."""
    # A stray connection string is not a name, and must not be repeated in a message.
    if words and not any(sign in words[0] for sign in "=@") and "://" not in words[0]:
        from datatrans.operations.schedules import get_stored_job

        given = read_parameters(words[1:], first_number=2)
        stored = get_stored_job(open_store(), words[0])
        return override(stored.to_dict(), given), stored
    return read_parameters(words), None


def read_invocation(words: Sequence[str]) -> Invocation:
    given, stored = read_words(words)
    if (logfile := given.pop("logfile", None)) == "":
        raise UsageError("logfile is empty, as if a variable were not set. Name a file, or leave it out.")
    job = Job.from_inline(given)
    if job.connection_keys:
        from datatrans.operations.connections import resolve_job

        job = resolve_job(open_store(), job)
    return Invocation(job, Path(logfile).expanduser() if logfile else None, stored)


def read_parameters(words: Sequence[str], first_number: int = 1) -> dict[str, Any]:
    pairs: list[tuple[str, str, str]] = []
    for number, word in enumerate(words, first_number):
        if match := _PAIR.fullmatch(word):
            pairs.append((Job.name_key(match[1]), match[2].strip(), f"word {number}"))
        elif pairs and (pairs[-1][1].endswith(",") or word.startswith(",")):
            # The shell has split a list at its spaces.
            key, value, place = pairs.pop()
            pairs.append((key, f"{value} {word}" if key in WITH_COMMAS else value + word, place))
        elif word in _COMMANDS:
            raise UsageError(f"`{word}` comes first, as in: datatrans {word} source=… target=…")
        else:
            # The word itself is not shown: it may be half of a password.
            raise UsageError(
                f"Word {number} is not of the form key=value. Put quotes around a value with spaces."
            )
    given = pin_parameters(_collect(pairs), Path())
    if (path := given.pop("parfile", None)) is not None:
        if not path:
            raise UsageError("parfile is empty, as if a variable were not set. Name a file, or leave it out.")
        parfile = Path(path).expanduser()
        given = override(pin_parameters(_collect(read_parfile(parfile)), parfile.parent), given)
    return given


def _collect(pairs: Iterable[tuple[str, str, str]]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, value, place in pairs:
        following = set(map(normalise_key, re.findall(r"\s([\w-]+)\s*=", value))) & Job.model_fields.keys()
        if following and key not in WITH_SQL:
            raise UsageError(
                f"{key} in {place} runs on into {min(following)}=. Give each key=value a line or word of its own."
            )
        if key in REPEATABLE:
            given.setdefault(key, []).append(value)
        elif given.setdefault(key, value) != value:
            raise UsageError(f"{key} is given twice, the second time in {place}. Give it once.")
    return given
