"""What a load checks and refuses, in the same words for every database."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

from datatrans.databases.requests import LoadRequest
from datatrans.errors import ChecksumError, DatatransError, RepeatedKeyError, name_some
from datatrans.job import TableAction
from datatrans.job.placeholders import fill_in
from datatrans.model.definition import PartKind
from datatrans.model.names import TableName

EXISTS = "It exists, and table_action is SKIP."
_ACTIONS = " or ".join(", ".join(TableAction).rsplit(", ", 1))
FILTER_READS_TARGET = "Its query= reads a table that this load locks. Use table_action=SYNC, APPEND or MERGE."
NO_INCREMENTAL_KEY = (
    "The source has no primary key. Add one on the target before the next load, since incremental needs it."
)
ALREADY_ADDED = "An earlier attempt has already added these rows."
_Column = TypeVar("_Column", bound=Any)


def find_columns(
    source: Sequence[str], target: Sequence[str], translate: Callable[[str], str] = str
) -> list[int | None]:
    """The place in `target` of each source column, if it has one. Letter case only counts where it has to."""
    free = {name: position for position, name in enumerate(target)}
    positions = [free.pop(translate(name), None) for name in source]
    for at, name in enumerate(source):
        alike = [other for other in free if other.upper() == name.upper()] if positions[at] is None else []
        if len(alike) == 1:
            positions[at] = free.pop(alike[0])
    return positions


def pair_columns(
    source: Sequence[_Column], target: Sequence[_Column], translate: Callable[[str], str] = str
) -> tuple[list[tuple[_Column, _Column | None]], list[_Column]]:
    """Each source column with the target's, if it has one; and the target's other columns."""
    positions = find_columns([c.name for c in source], [c.name for c in target], translate)
    pairs = [
        (column, None if at is None else target[at]) for column, at in zip(source, positions, strict=True)
    ]
    return pairs, [target[at] for at in sorted(set(range(len(target))).difference(positions))]


def match_columns(
    source: Sequence[str], target: Sequence[str], translate: Callable[[str], str] = str
) -> list[int]:
    positions = find_columns(source, target, translate)
    if None in positions:
        raise DatatransError(f'The target has no column "{translate(source[positions.index(None)])}".')
    return [position for position in positions if position is not None]


def list_hook(request: LoadRequest, key: str, table: str) -> list[str]:
    """The SQL of `pre_sql` or `post_sql`, if there is any."""
    sql = getattr(request.rules, key)
    return [fill_in(fill_in_table(sql, table), request.target._asdict())] if sql else []


def fill_in_table(sql: str, table: str) -> str:
    """`table` is quoted. Other braces are left alone, since SQL has uses for them."""
    return re.sub(r"(?i)\{table\}", lambda _: table, sql)


def run_hook(request: LoadRequest, key: str, table: str, run: Callable[[str], object]) -> None:
    try:
        for sql in list_hook(request, key, table):
            run(sql)
    except DatatransError as error:
        raise error.reword(f"Its {key} failed. {error}") from None


def withhold(error_name: str) -> str:
    return (
        f"{error_name}. The error's text is withheld, since it may hold a value that the job hides. "
        "Try the table's remap_data and query on the source."
    )


def refuse_rows(request: LoadRequest) -> DatatransError:
    """For a job without an action."""
    if request.rules.slice:
        return DatatransError(
            "The target table has rows in the slice. To replace them, give table_action=SYNC or TRUNCATE."
        )
    return DatatransError(f"The target table has rows. Give table_action={_ACTIONS}.")


def check_is_table(name: TableName, is_table: bool) -> None:
    if not is_table:
        raise DatatransError(f"{name} exists on the target, but is not a table.")


def list_unfilled_columns(required: Iterable[str], loaded: Collection[object]) -> list[str]:
    """A problem for each of the target's NOT NULL columns without a default that the load gives no value."""
    return [
        f'The target\'s column "{name}" needs a value, and the source has none for it.'
        for name in required
        if name not in loaded
    ]


def check_lost_columns(
    request: LoadRequest, unloaded: Iterable[str], left_out: Collection[str], check_unread: Callable[[list[str]], None] | None = None
) -> list[str]:  # fmt: skip
    """Refuse to leave empty what earlier loads filled, unless the job leaves it out. Where it says to follow, return a note instead."""
    unfilled = [] if request.job.reset else [name for name in unloaded if name not in left_out]
    names = [name for name in unfilled if name in request.history.names]
    lost = [f'"{name}"' for name in names]
    if lost and request.follows and check_unread:
        check_unread(names)
    if lost and not request.follows:
        raise DatatransError(
            f"The source no longer has column {name_some(lost)}, which earlier runs loaded. Rename or drop it in "
            "the target too, or start the job with schema_changes=follow to leave it unfilled."
        )
    return [f"Column {name} is left unfilled, since the source no longer has it." for name in lost]


def check_replaceable(
    lost: Iterable[str], request: LoadRequest, unmatched: Sequence[tuple[PartKind, str]]
) -> None:
    """Refuse to drop what depends on the table, or a part that the source lacks and no load has put there."""
    loaded, names = request.history.names if unmatched else (), request.run_table.placement.names
    own = (
        f"{part} {name}"
        for part, name in unmatched
        if part.named(name) not in loaded
        and not (
            part is PartKind.COLUMN and (name in loaded or request.job.column_rules.excludes(names, name))
        )
    )
    if lost := [*lost, *own]:
        raise DatatransError(
            f"REPLACE would also drop {name_some(lost)}. Drop that first, or use table_action=TRUNCATE with schema_changes=follow."
        )


def check_key(
    request: LoadRequest, key: Sequence[str], loaded: Collection[str], computed: Collection[str]
) -> None:
    """A key that the source does not supply shows that the table may hold the rows of other sources too.

    Under SYNC, a column that the target has `computed` from the loaded ones is supplied with them.
    """
    action = request.action
    if not action.updates or (action.deletes and not request.keeps_marks):
        return
    if not (key or action.deletes):
        raise DatatransError("MERGE needs a primary key on the target. Add one, or use TRUNCATE.")
    if missing := [name for name in key if name not in loaded and not (action.deletes and name in computed)]:
        raise DatatransError(
            f"{action.name} needs the key column {name_some(missing)} from the source, and the job must not leave it out. Without it, this job's rows "
            "cannot be told from others in the table. If the table is to hold only this job's rows, use TRUNCATE."
        )


def check_unique(columns: str, repeated: str | None) -> None:
    if repeated:
        raise RepeatedKeyError(f"The source has more than one row for the key ({columns}) = {repeated}.")


def check_key_is_set(columns: str, has_null: bool) -> None:
    if has_null:
        raise RepeatedKeyError(f"The source has a row with NULL in the key ({columns}).")


def check_counts(read: int, written: int) -> None:
    if read != written:
        raise DatatransError(f"The source sent {read:,} rows, but the target kept {written:,}.")


def check_sums(read: int, written: int, suspects: Sequence[str] = ()) -> None:
    """`suspects` are the columns whose type or expression on the target may change values."""
    if read != written:
        suspect = f"type or expression for column {name_some(suspects)}" if suspects else "triggers"
        raise ChecksumError(
            f"The loaded rows differ from the source's by checksum. Look at the target's {suspect}."
        )


def ask_administrator(error: DatatransError, statements: Iterable[str]) -> DatatransError:
    return DatatransError(f"{error}. Grant that, or have an administrator run: {'; '.join(statements)}")
