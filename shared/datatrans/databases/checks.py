"""What a load checks and refuses, in the same words for every database."""

from collections.abc import Callable, Collection, Iterable, Sequence

from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, name_some
from datatrans.job import SchemaChanges, TableAction
from datatrans.model.names import TableName

EXISTS = "It exists, and table_action is SKIP."
_ACTIONS = " or ".join(", ".join(TableAction).rsplit(", ", 1))
NOT_EMPTY = f"The target table has rows. Give table_action={_ACTIONS}."
NO_INCREMENTAL_KEY = (
    "a primary key (the source has none; add one before the next load, since incremental needs it)"
)
ALREADY_ADDED = "An earlier attempt has already added these rows."


def match_columns(
    source: Sequence[str], target: Sequence[str], translate: Callable[[str], str] = str
) -> list[int]:
    """The place in `target` of each source column. Letter case only counts where it has to."""
    free = {name: position for position, name in enumerate(target)}
    exact = [free.pop(translate(name), None) for name in source]
    positions = []
    for name, position in zip(source, exact, strict=True):
        if position is None:
            alike = [other for other in free if other.upper() == name.upper()]
            if len(alike) != 1:
                raise DatatransError(
                    f'The target has no column "{translate(name)}". Add it, or use table_action=REPLACE.'
                )
            position = free.pop(alike[0])
        positions.append(position)
    return positions


def check_is_table(name: TableName, is_table: bool) -> None:
    if not is_table:
        raise DatatransError(f"{name} exists on the target, but is not a table.")


def list_unfilled_columns(required: Iterable[str], loaded: Collection[str]) -> list[str]:
    """A problem for each of the target's NOT NULL columns without a default that the load gives no value."""
    return [
        f'The target\'s column "{name}" needs a value, and the source has none for it.'
        for name in required
        if name not in loaded
    ]


def check_lost_columns(request: LoadRequest, existing: Iterable[str], loaded: Collection[str]) -> list[str]:
    """Refuse to leave empty what earlier loads filled. Where the job says to follow, return a note instead."""
    unfilled = [name for name in existing if name not in loaded and not request.job.reset]
    loaded_before = request.list_loaded_before() if unfilled else ()
    lost = [f'"{name}"' for name in unfilled if name in loaded_before]
    if lost and request.job.schema_changes is SchemaChanges.FAIL:
        raise DatatransError(
            f"The source no longer has column {name_some(lost)}, which earlier runs loaded. Rename or drop it in "
            "the target too, or start the job with schema_changes=follow to leave it unfilled."
        )
    return [f"column {name} (the source no longer has it)" for name in lost]


def check_replaceable(lost: Collection[str]) -> None:
    if lost:
        raise DatatransError(f"REPLACE would also drop {name_some(lost)}. Use table_action=TRUNCATE.")


def check_merge_key(key: Sequence[str], loaded: Collection[str]) -> None:
    if not key:
        raise DatatransError("MERGE needs a primary key on the target. Add one, or use TRUNCATE.")
    if missing := [name for name in key if name not in loaded]:
        raise DatatransError(f"MERGE needs the key column {name_some(missing)} from the source.")


def check_incremental_key(key: Sequence[object]) -> None:
    if not key:
        raise DatatransError(
            "incremental needs a primary key on the target, of columns that the source has. Add one."
        )


def check_unique(columns: str, repeated: str | None) -> None:
    if repeated:
        raise DatatransError(f"The source has more than one row for the key ({columns}) = {repeated}.")


def check_counts(read: int, written: int) -> None:
    if read != written:
        raise DatatransError(f"The source sent {read:,} rows, but the target kept {written:,}.")


def check_sums(read: int, written: int, suspects: Sequence[str] = ()) -> None:
    """`doubtful` are the columns whose type or expression on the target may change values."""
    if read != written:
        suspect = f"type or expression for column {name_some(suspects)}" if suspects else "triggers"
        raise DatatransError(
            f"The loaded rows differ from the source's by checksum. Look at the target's {suspect}."
        )


def ask_administrator(error: DatatransError, statements: Iterable[str]) -> DatatransError:
    return DatatransError(f"{error}. Grant that, or have an administrator run: {'; '.join(statements)}")
