"""Where the source's definition has moved away from the target's: what to follow, and what to say otherwise."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, PassingError, UnfitValueError
from datatrans.job import SchemaChanges
from datatrans.model.names import quote
from datatrans.model.parts import Part, is_part

ALWAYS = "1 = 1"
_Column = TypeVar("_Column", bound=Any)
_HasCode = Callable[[DatatransError, str], bool]


@dataclass
class Drift(Generic[_Column]):
    cause: str
    statements: list[str]
    condition: str | None = None
    """In the source's SQL, the rows that the target would refuse. None where the load has its own way to tell."""
    error: tuple[str, str] = ("", "")
    """The code with which it would refuse them, and a name that its message holds."""
    column: _Column | None = None
    """The target's column as it would then be."""
    relaxes: str | None = None
    """The column that would then take NULL."""
    after: list[str] = field(default_factory=list)
    """What has to wait for the rows."""
    prevents_load: bool = False
    is_shared: bool = False
    """It has to be committed before the load."""
    is_certain: bool = True
    """Otherwise it may undo what the target's owner has set up, and is followed only where rows need it."""
    may_follow: bool = True
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_missing(cls, name: str, statements: list[str], column: _Column) -> "Drift[_Column]":
        return cls(f'The target has no column "{name}".', statements, column=column, prevents_load=True)

    @classmethod
    def of_wider(cls, name: str, source_type: str, statement: str, column: _Column) -> "Drift[_Column]":
        cause = f"Column {quote(name)} is {source_type} in the source."
        return cls(cause, [statement], error=("", quote(name)), column=column)

    @classmethod
    def of_not_null(
        cls, request: LoadRequest, name: str, statement: str, condition: str, code: str
    ) -> "Drift[_Column]":
        cause = f'The target\'s column "{name}" is NOT NULL, and the source has rows with no value for it.'
        drift = cls(cause, [statement], condition, (code, f'"{name}"'), relaxes=name)
        return drift._classify_origin(request, Part.NOT_NULL, name)

    @classmethod
    def of_check(cls, name: str, statement: str, condition: str, code: str) -> "Drift[_Column]":
        cause = f'Some rows break the target\'s check "{name}", which the source does not have so.'
        return cls(cause, [statement], condition, (code, name), is_certain=False)

    def classify_check(self, request: LoadRequest, name: str, is_redefined: bool) -> "Drift[_Column]":
        """A check that the source has redefined may as well be stricter, so it is followed only where rows need it."""
        return self if is_redefined else self._classify_origin(request, Part.CONSTRAINT, name)

    def _classify_origin(self, request: LoadRequest, part: Part, name: str) -> "Drift[_Column]":
        """A rule that the source is known never to have had is the target's own, and is never dropped."""
        remembered = request.list_loaded_before()
        self.is_certain = part.named(name) in remembered
        self.may_follow = self.is_certain or not any(map(is_part, remembered))
        return self


def sort_drifts(
    request: LoadRequest, table: OpenTable, drifts: Iterable[Drift[_Column]], first: Sequence[str] = ()
) -> tuple[list[Drift[_Column]], list[Drift[_Column]]]:
    """Those that the load follows, and the others. `first` holds what their statements need, once they have been listed."""
    follows, followed, others = request.rules.schema_changes is SchemaChanges.FOLLOW, [], []
    for drift in drifts:
        if follows and drift.may_follow and (drift.is_certain or _is_needed(table, drift)):
            followed.append(drift)
        else:
            others.append(drift)
    if fatal := [drift for drift in others if drift.prevents_load]:
        raise DatatransError(f"{' '.join(drift.cause for drift in fatal[:10])} {_advise(fatal, first)}")
    return followed, others


def change_columns(columns: Iterable[_Column], followed: Sequence[Drift[_Column]]) -> tuple[_Column, ...]:
    """The columns as they are once these have been followed."""
    changed = {
        column.name: column for column in (*columns, *(drift.column for drift in followed if drift.column))
    }
    relaxed = {drift.relaxes for drift in followed}
    return tuple(
        replace(column, not_null=False) if name in relaxed else column for name, column in changed.items()
    )


def name_parts(
    columns: Sequence[Any], constraints: Iterable[str], translate: Callable[[str], str] = str
) -> list[str]:
    """The source's parts, by which a later load tells them from the target's own."""
    return [
        *(Part.COLUMN.named(translate(column.name)) for column in columns),
        *(Part.NOT_NULL.named(translate(column.name)) for column in columns if column.not_null),
        *map(Part.CONSTRAINT.named, constraints),
    ]


def list_problems(table: OpenTable, lossy: Iterable[str], unfollowed: Sequence[Drift[_Column]]) -> list[str]:
    """For `plan`: the values that do not fit, and the changes in the source that some row needs."""
    needed = [f"{drift.cause} {_advise([drift])}" for drift in unfollowed if _is_needed(table, drift)]
    return [add_advice(UnfitValueError(message), unfollowed) for message in lossy] + needed


def add_advice(
    error: DatatransError, unfollowed: Iterable[Drift[_Column]], has_code: _HasCode | None = None
) -> str:
    """The error's message. If a change in the source has caused it, that says how to follow it."""

    def is_cause(code: str, name: str) -> bool:
        # A value that does not fit is refused by our own check, which has no code.
        is_its_kind = (
            has_code(error, code) if code and has_code else not code and isinstance(error, UnfitValueError)
        )
        return is_its_kind and bool(name) and name in str(error)

    if not (causes := [drift for drift in unfollowed if is_cause(*drift.error)]):
        return str(error)
    unsaid = (drift.cause for drift in causes if not (drift.may_follow or drift.condition))
    return " ".join([f"{str(error).rstrip('.')}.", *unsaid, _advise(causes)])


def _advise(drifts: Sequence[Drift[_Column]], first: Sequence[str] = ()) -> str:
    how = "Give schema_changes=follow, or run"
    if own := [drift for drift in drifts if not drift.may_follow]:
        how = "Fix the rows, or run" if all(drift.condition not in (None, ALWAYS) for drift in own) else "Run"
    before = [*first, *(statement for drift in drifts for statement in drift.statements)]
    after = [statement for drift in drifts for statement in drift.after]
    return f"{how} on the target: {'; '.join(before)};" + (
        f" After the load, run: {'; '.join(after)};" if after else ""
    )


def _is_needed(table: OpenTable, drift: Drift[_Column]) -> bool:
    """Whether the source has a row that the target would refuse. A check that the source cannot evaluate does not count."""
    try:
        return drift.condition is not None and table.narrow(drift.condition).count_rows(limit=1) > 0
    except PassingError:
        raise
    except DatatransError:
        return False
