"""`add_columns`, `primary_key` and `source_query`, which give a source table another shape, for every database."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from datatrans.databases.requests import ReadRequest
from datatrans.errors import DatatransError, PassingError, did_you_mean
from datatrans.job.values import KeyColumns
from datatrans.model.names import TableName, quote

REKEYED = "the job gives that table another primary key"
_TEXT = re.compile(r"'(?:[^']|'')*'")
# The next source's text may be longer than the first's, which creates the column.
_TEXT_LENGTH = 255


def name_added(request: ReadRequest, columns: Sequence[str], fold: Callable[[str], str]) -> dict[str, str]:
    """The SQL for each added column, by its name. `fold` gives an unquoted name the source's letter case."""
    added = {}
    for _, name, _, sql in request.added:
        if any(map(name.matches, columns)):
            raise DatatransError(
                f"add_columns: The source has a column {name} already. To give it other values, use remap_data."
            )
        typed = (
            f"CAST({sql} AS VARCHAR({max(_TEXT_LENGTH, len(sql.encode()))}))"
            if _TEXT.fullmatch(sql)
            else f"({sql}\n)"
        )
        added[name.text if name.quoted else fold(name.text)] = typed
    return added


def name_key(key: KeyColumns, columns: Sequence[str]) -> tuple[str, ...]:
    names = []
    for word in key:
        if len(found := [name for name in columns if word.matches(name)]) > 1:
            raise DatatransError(f"primary_key: {word} matches several columns. Write it in double quotes.")
        if not found:
            raise DatatransError(
                f"primary_key: The job copies no column {word}.{did_you_mean(word.text, columns)}"
            )
        names += found
    return tuple(names)


def is_rekeyed(request: ReadRequest, parent: Sequence[TableName], columns: Sequence[str]) -> bool:
    """Whether a foreign key to these columns would find no key for them in the parent's copy."""
    key = request.find_key(parent)
    return key is not None and not (
        len(key) == len(columns) and all(any(map(word.matches, columns)) for word in key)
    )


def check_result_names(names: Sequence[str]) -> None:
    if repeated := [name for name, number in Counter(names).items() if number > 1]:
        raise DatatransError(
            f"Its source_query has several columns named {quote(repeated[0])}. Name each with AS."
        )
    if not names or "?column?" in names:
        raise DatatransError("Its source_query has a column without a name. Name each with AS.")


@contextmanager
def evaluating(what: str, role: str) -> Iterator[None]:
    try:
        yield
    except PassingError:
        raise
    except DatatransError as error:
        raise error.reword(f"Its {what} cannot be evaluated on the {role}. {error}") from error.__cause__
