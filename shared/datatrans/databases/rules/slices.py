"""What a load of a slice checks and refuses, in the same words for every database."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from datatrans.actions import Method
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, GuardError, RepeatedKeyError
from datatrans.job.values import AddedColumn
from datatrans.model.names import quote
from datatrans.parsing.sql import list_names


class Identifying(NamedTuple):
    """The target's columns in which a row must equal the one that replaces it."""

    everywhere: list[str]
    outside_slice: list[str]


def list_identifying(request: LoadRequest, columns: Collection[str]) -> Identifying:
    """`check_no_other_source` has already looked at the rows that an action would remove."""
    added = {each.name.text.upper(): each for each in request.added}
    own = [name for name in columns if name.upper() in added]
    literals = [name for name in own if added[name.upper()].is_literal]
    return Identifying([] if request.action.removes_rows else literals, own if request.rules.slice else [])


def check_added_key(request: LoadRequest, key: Collection[str], columns: Collection[str]) -> None:
    """A constant that is added to the key, such as a shop, shows that the table is to hold other values of it too."""
    in_slice, own = list_names(request.rules.slice or ""), {name.upper() for name in columns}
    in_key = {name.upper() for name in (*key, *(word.text for word in request.rules.primary_key or ()))}
    for added in request.added if request.action.removes_rows else ():
        name, sql = added.name, added.expression
        if name.text.upper() in in_key - in_slice and not list_names(sql) & own - {name.text.upper(), "DATE"}:
            raise DatatransError(
                f"The added column {name} is part of the key, so {request.action.name} would remove the rows that have another "
                f"value in it. To keep them, {_suggest_slice(request, added)}."
            )


def check_no_other_source(
    request: LoadRequest, columns: Iterable[str], has_other: Callable[[str, str], object]
) -> None:
    """`has_other` is given a column of the target and a value, and looks for a row to be removed that has another."""
    literals = {added.name.text.upper(): added for added in request.added if added.is_literal}
    for column in columns if request.action.removes_rows and not request.is_accepted else ():
        if (added := literals.get(column.upper())) and has_other(column, _read_literal(added.expression)):
            raise GuardError(
                f"The target has rows whose {added.name} is not {added.expression}, and {request.action.name} would remove them. "
                f"To keep them, {_suggest_slice(request, added)}."
            )


def _read_literal(sql: str) -> str:
    """Without its cast, which is in the source's SQL."""
    found = re.search(r"'((?:[^']|'')*)'|-?[0-9]+", sql)
    assert found is not None
    return found[0] if found[1] is None else found[1].replace("''", "'")


def _suggest_slice(request: LoadRequest, added: AddedColumn) -> str:
    """The job's own SQL is not shown: it has one day's date in it by now."""
    condition = f"{added.name} = {added.expression if added.is_literal else 'its expression in add_columns'}"
    if request.rules.slice:
        return f"put the slice's condition in brackets, and add AND {condition}"
    return f"{'use SYNC and ' if request.action.method is Method.CREATE else ''}give slice={request.source}:{condition}"


def check_zones(request: LoadRequest, zoned_columns: Iterable[str], is_one_zone: bool) -> None:
    """The day of an instant depends on the session's zone."""
    names = list_names(request.rules.slice or "")
    if not (is_one_zone or request.job.timezone) and (
        zoned := [c for c in zoned_columns if c.upper() in names]
    ):
        raise DatatransError(
            f"Its slice uses {quote(zoned[0])}, which has a time zone, and the two databases may not read that in the same one. "
            "Give the job a timezone."
        )


def check_landed(loaded: int, in_slice: int) -> None:
    if loaded != in_slice:
        raise DatatransError(
            f"The slice has {loaded:,} rows in the source, but once those are loaded its condition finds {in_slice:,} in the target. "
            "It must mean the same at both ends, and use only columns that the job copies or adds."
        )


def refuse_collision(key: Sequence[str], values: str, added: Sequence[str]) -> RepeatedKeyError:
    return RepeatedKeyError(
        f"The target has the key ({', '.join(map(quote, key))}) = {values} already, with another "
        f"{' or '.join(map(quote, added))}. If each source has keys of its own, make that part of the target's primary key."
    )


def refuse_blanking(column: str, statement: str) -> DatatransError:
    return DatatransError(
        f"The job now leaves out column {quote(column)}, and rows outside its slice still have values in it. To remove them, run "
        f"on the target: {statement}; If they are to stay, give reset=true once."
    )
