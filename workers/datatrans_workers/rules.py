"""What a load checks and refuses, in the same words for every database."""

from collections.abc import Callable, Collection, Iterable, Sequence

from datatrans.errors import DatatransError, PassingError, name_some
from datatrans.names import TableName

EXISTS = "It exists, and table_action is SKIP."


def match_columns(
    source: Sequence[str], target: Sequence[str], translate: Callable[[str], str] = str
) -> list[int]:
    """The place in `target` of each source column. Letter case only counts where it has to."""
    free = {name: place for place, name in enumerate(target)}
    exact = [free.pop(translate(name), None) for name in source]
    places = []
    for name, place in zip(source, exact, strict=True):
        if place is None:
            alike = [other for other in free if other.upper() == name.upper()]
            if len(alike) != 1:
                raise DatatransError(
                    f'The target has no column "{translate(name)}". Add it, or use table_action=REPLACE.'
                )
            place = free.pop(alike[0])
        places.append(place)
    return places


def check_is_table(name: TableName, is_table: bool) -> None:
    if not is_table:
        raise DatatransError(f"{name} exists on the target, but is not a table.")


def check_empty(has_rows: bool) -> None:
    if has_rows:
        raise DatatransError(
            "The target table has rows. Give table_action=TRUNCATE, APPEND, MERGE, REPLACE or SKIP."
        )


def check_first_landing(has_receipt: bool) -> None:
    if has_receipt:
        raise PassingError("An earlier attempt has already added these rows.")


def check_replaceable(lost: Collection[str]) -> None:
    if lost:
        raise DatatransError(f"REPLACE would also drop {name_some(lost)}. Use table_action=TRUNCATE.")


def check_merge_key(key: Sequence[str], loaded: Collection[str]) -> None:
    if not key:
        raise DatatransError("MERGE needs a primary key on the target. Add one, or use TRUNCATE.")
    if missing := [name for name in key if name not in loaded]:
        raise DatatransError(f"MERGE needs the key column {name_some(missing)} from the source.")


def check_unique(columns: str, repeated: str | None) -> None:
    if repeated:
        raise DatatransError(f"The source has more than one row for the key ({columns}) = {repeated}.")


def check_counts(read: int, written: int) -> None:
    if read != written:
        raise DatatransError(f"The source sent {read:,} rows, but the target kept {written:,}.")


def check_sums(read: int, written: int, doubtful: Sequence[str] = ()) -> None:
    """`doubtful` are the columns whose type or expression on the target may change values."""
    if read != written:
        suspect = f"type or expression for column {name_some(doubtful)}" if doubtful else "triggers"
        raise DatatransError(
            f"The loaded rows differ from the source's by checksum. Look at the target's {suspect}."
        )


def ask_administrator(error: DatatransError, statements: Iterable[str]) -> DatatransError:
    return DatatransError(f"{error}. Grant that, or have an administrator run: {'; '.join(statements)}")
