"""A parameter that takes SQL may name a `.sql` file. The file is read once, where the job is given."""

import os
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from datatrans.errors import UsageError
from datatrans.job.declaration import get_declaration
from datatrans.job.fields import WITH_SQL, JobFields
from datatrans.job.values import SUBJECT, split_rules
from datatrans.parsing.problems import ParameterError, normalise_key
from datatrans.parsing.sql import scan
from datatrans.parsing.text_files import read_text

MAX_CHARACTERS = 1_000_000
# `NOT t.sql` is SQL, so a name with spaces or signs must begin as a path does, or with @.
_FILE = re.compile(
    rf"""(?xi)
    (?P<subject> {SUBJECT.pattern} : )?? \s*+
    (?P<at> @@?+ \s*+ )?+ (?P<quote> "? )
    (?P<name> (?: (?(at) | (?: \.{{0,2}} | ~ ) / (?!\*) ) [^"\n\0]* | [\w./\\-]+ ) \.sql )
    (?P=quote) [\s;]*+
    """
)
# No SQL begins so.
_PATH = re.compile(
    rf"(?x) (?: {SUBJECT.pattern} : )?? \s* @{{0,2}} (?P<name> (?: \.{{0,2}} | ~ ) / [\w./-]+ ) \s*"
)


def is_file_name(text: str) -> bool:
    """The name may follow a rule's table or column."""
    return bool(_FILE.fullmatch(text))


def read_sql_files(parameters: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The parameters get each file's SQL in place of its name. A relative path starts at `folder`."""
    inline, problems = dict(parameters), []
    for written, value in parameters.items():
        if (key := normalise_key(written)) in WITH_SQL:
            try:
                inline[written] = _replace_names(
                    value, folder, get_declaration(JobFields.model_fields[key]).subject
                )
            except UsageError as error:
                problems.append((key, str(error)))
    if problems:
        raise ParameterError(problems)
    return inline


def _replace_names(value: object, folder: Path, subject: str) -> object:
    items = value if isinstance(value, list | tuple | set) else [value]
    replaced = [_replace_in_rule(rule, folder, subject) for item in items for rule in _split(item)]
    return replaced if items is value or len(replaced) > 1 else replaced[0]


def _split(item: object) -> list[Any]:
    """One text may hold several files or rules. One that names no file stays whole."""
    if not isinstance(item, str):
        return [item]
    if all(map(is_file_name, names := item.split(","))):
        return names
    return rules if any(map(is_file_name, rules := split_rules(item))) else [item]


def _replace_in_rule(rule: object, folder: Path, subject: str) -> object:
    if isinstance(rule, Mapping):
        return {name: _replace_name(value, folder) for name, value in rule.items()}
    if subject and isinstance(rule, str) and (found := _FILE.fullmatch(rule)) and not found["subject"]:
        raise UsageError(f"Say what the file is for, as in {subject}:{rule.strip()}")
    return _replace_name(rule, folder)


def _replace_name(item: object, folder: Path) -> object:
    if isinstance(item, os.PathLike):
        return _read(os.fspath(item), folder)
    if isinstance(item, str) and (found := _FILE.fullmatch(item)):
        return (found["subject"] or "") + _read(found["name"], folder)
    if isinstance(item, str) and (found := _PATH.fullmatch(item)):
        raise UsageError(f"{found['name']} is a path, but only a .sql file is read. Rename the file.")
    return item


def _read(name: str, folder: Path) -> str:
    path = (folder / os.path.expanduser(name)).absolute()
    # Windows' `copy` ends a file with Ctrl-Z.
    text = read_text(path, MAX_CHARACTERS).removesuffix("\x1a")
    code = [token for token in scan(text) if not _is_blank(token)]
    while code and (_is_terminator(code[-1]) or _ends_with_exit(code)):
        code.pop()
    if not code:
        raise UsageError(f"{path} holds no SQL. Write it there, or leave the file out.")
    if any(one[0] == ";" and other[0] == "/" for one, other in pairwise(code)):
        raise UsageError(
            f"{path} goes on after a / line. Remove that line, and put several blocks inside one BEGIN … END;"
        )
    return text[code[0].start() : code[-1].end()]


def _is_blank(token: re.Match[str]) -> bool:
    """An optimizer hint only looks like a comment."""
    return token.lastgroup in ("space", "comment") and not token[0].startswith("/*+")


def _ends_with_exit(code: list[re.Match[str]]) -> bool:
    """A script for SQL*Plus often has one after its last statement."""
    return bool(re.search(r"(?i)(;|; /) (EXIT|QUIT)$", " ".join(token[0] for token in code[-3:])))


def _is_terminator(token: re.Match[str]) -> bool:
    """A PL/SQL block gets its last semicolon back when it runs, as one that is given inline does."""
    return token[0] == ";" or (token[0] == "/" and not token.string.endswith("*", 0, token.start()))
