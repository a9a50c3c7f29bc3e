"""Where the target differs from the source's definition: what to follow, and what to say otherwise."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Generic, TypeVar

from datatrans.databases.follow.migration import Migration
from datatrans.databases.follow.three_way import ThreeWay
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.errors import (
    ChecksumError,
    DatatransError,
    KeyViolationError,
    PassingError,
    RepeatedKeyError,
    UnfitValueError,
)
from datatrans.job import ForeignKeys
from datatrans.model.definition import PartKind, Record
from datatrans.model.link import Link
from datatrans.model.names import quote

ALWAYS = "1 = 1"
UNFIT, REPEATED_KEY, BROKEN_KEY, WRONG_SUM = "unfit value", "repeated key", "broken key", "wrong checksum"
"""These stand in `Drift.errors` for errors of our own, which have no server's code."""
_Column = TypeVar("_Column", bound=Any)
_HasCode = Callable[[DatatransError, str], bool]
_MAX_CAUSES = 10


class Stage(IntEnum):
    """When a statement runs. After each stage but the last, the load reads the target's definition again."""

    SHARED = 0
    """It changes what other tables use too, and is committed before the load."""
    RENAME = 1
    DROP = 2
    LOAD = 3


@dataclass
class Drift(Generic[_Column]):
    cause: str
    statements: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    """What has to wait for the rows."""
    stage: Stage = Stage.LOAD
    migration: Migration | None = None
    """There is none where only the comparison of source and target shows the difference."""
    condition: str | None = None
    """In the source's SQL, the rows that the target would refuse. None where the load has its own way to tell."""
    errors: Sequence[tuple[str, str]] = ()
    """Each code with which the target may refuse rows because of it, and a name that the message then holds."""
    column: _Column | None = None
    """The target's column as it would then be."""
    relaxes: str | None = None
    """The column that would then take NULL."""
    links: list[tuple[Link, str]] = field(default_factory=list)
    """Each comes with the statement that it amounts to."""
    notes: list[str] = field(default_factory=list)
    prevents_load: bool = False
    may_follow: bool = True
    obstacle: str | None = None
    """Why following it is not safe, and the next step."""
    remedy: list[str] = field(default_factory=list)
    """The statements of that step, if the table's other migrations have to clear the way for them. They use no new column name."""

    @classmethod
    def of(cls, migration: Migration, statements: Iterable[str] = (), **more: Any) -> "Drift[_Column]":
        return cls(migration.cause, list(statements), migration=migration, **more)

    @classmethod
    def of_new_column(
        cls,
        migration: Migration,
        statements: Sequence[str],
        column: _Column,
        define_rename: Callable[[str, str], str],
    ) -> "Drift[_Column]":
        drift = cls.of(migration, statements, column=column, prevents_load=True)
        if suspects := migration.suspects:
            drift.obstacle = (
                f"Nothing proves whether that is {' or '.join(map(quote, suspects))} under a new name. If it is new, run on the target: "
                f"{_join(statements)} If it is {quote(suspects[0])}, run instead: {define_rename(suspects[0], column.name)};"
            )
        return drift

    @classmethod
    def of_wider(cls, name: str, source_type: str, statement: str, column: _Column) -> "Drift[_Column]":
        cause = f"Column {quote(name)} is {source_type} in the source."
        return cls(cause, [statement], errors=[(UNFIT, quote(name))], column=column)

    @classmethod
    def of_own_rule(cls, rule: str, condition: str, error: tuple[str, str]) -> "Drift[_Column]":
        """The target's owner has added the rule, so no statement is offered."""
        cause = f"Some rows break {rule}, which is the target's own."
        obstacle = "Fix the rows, or leave them out with query=."
        return cls(cause, condition=condition, errors=[error], may_follow=False, obstacle=obstacle)

    @property
    def is_news(self) -> bool:
        """Whether the source has moved, so that a run must name it."""
        return bool(self.migration or (self.stage is Stage.SHARED and self.statements))


@dataclass(frozen=True)
class Following(Generic[_Column]):
    """What one load does about its table's drifts."""

    followed: Sequence[Drift[_Column]] = ()
    unfollowed: Sequence[Drift[_Column]] = ()
    notes: Sequence[str] = ()
    """These include the pending migrations that no run has named yet."""
    pending: Mapping[str, str] = field(default_factory=dict)
    """The note for each of those, named or not, by its cause."""
    record: Record | None = None
    needs: Sequence[str] = ()
    """The statements that those of `unfollowed` need first."""

    def list_statements(self, stage: Stage) -> list[str]:
        return _list_statements(drift for drift in self.followed if drift.stage is stage)

    def list_waiting(self) -> list[Migration]:
        return [drift.migration for drift in self.unfollowed if drift.migration]

    def list_all(self) -> list[str]:
        return [*_list_statements(self.followed), *_list_after(self.followed)]


def sort_drifts(
    request: LoadRequest,
    drifts: Iterable[Drift[_Column]],
    three_way: ThreeWay | None = None,
    needs: Sequence[str] = (),
    is_confirmed_later: Callable[[Drift[_Column]], bool] = lambda _: False,
) -> Following[_Column]:
    """Raises if the load cannot go on. `needs` is filled while the drifts are listed.

    A migration that `is_confirmed_later` stays in the record until the next load finds it in the target.
    """
    followed, others = list[Drift[_Column]](), list[Drift[_Column]]()
    for drift in sorted(drifts, key=lambda drift: drift.stage):
        is_wanted = request.follows or _is_unwanted_key(request, drift)
        drift.prevents_load |= bool(is_wanted and drift.migration and drift.obstacle and drift.may_follow)
        is_empty = not (drift.statements or drift.after or drift.links or drift.obstacle)
        (followed if is_empty or (is_wanted and drift.may_follow and not drift.obstacle) else others).append(
            drift
        )
    result = Following(followed, others, needs=needs)
    if fatal := [drift for drift in others if drift.prevents_load]:
        raise DatatransError(_explain(request, fatal, result))
    causes = [drift.cause for drift in others if drift.is_news]
    pending = {cause: _announce(request, [d for d in others if d.cause == cause], needs) for cause in causes}
    named = request.history.record.pending if request.history.record else {}
    notes = [note for drift in followed for note in drift.notes]
    notes += (note for cause, note in pending.items() if cause not in named)
    unconfirmed = [*others, *filter(is_confirmed_later, followed)]
    record = (
        three_way.make_record([d.migration for d in unconfirmed if d.migration], pending)
        if three_way
        else None
    )
    return replace(result, notes=notes, pending=pending, record=record)


def _is_unwanted_key(request: LoadRequest, drift: Drift[_Column]) -> bool:
    part = drift.migration and drift.migration.part
    return request.job.foreign_keys is ForeignKeys.NONE and bool(part and part.is_foreign_key)


def change_columns(columns: Iterable[_Column], followed: Sequence[Drift[_Column]]) -> tuple[_Column, ...]:
    """The columns as they are once these have been followed."""
    renames = {
        each.current.name: each.part.name
        for each in (drift.migration for drift in followed)
        if each and each.current and each.is_rename and each.part.kind is PartKind.COLUMN
    }
    changed = {renames.get(column.name, column.name): column for column in columns}
    changed |= {drift.column.name: drift.column for drift in followed if drift.column}
    relaxed = {drift.relaxes for drift in followed}
    return tuple(
        replace(c, name=name, not_null=c.not_null and name not in relaxed) for name, c in changed.items()
    )


def name_parts(
    columns: Sequence[Any], constraints: Iterable[str], translate: Callable[[str], str] = str
) -> list[str]:
    """The source's parts, by which a later load knows that they are not the target's own, even once the source has lost them."""
    return [
        *(PartKind.COLUMN.named(translate(column.name)) for column in columns),
        *map(PartKind.CONSTRAINT.named, constraints),
    ]


def list_problems(
    request: LoadRequest, table: OpenTable, lossy: Iterable[str], following: Following[_Column]
) -> list[str]:
    """For `plan`: the values that do not fit, and the changes in the source that some row needs."""
    needed = (
        _explain(request, [drift], following) for drift in following.unfollowed if _is_needed(table, drift)
    )
    return [*(explain_refusal(request, UnfitValueError(text), following) or text for text in lossy), *needed]


def explain_refusal(
    request: LoadRequest,
    error: DatatransError,
    following: Following[_Column],
    has_code: _HasCode | None = None,
) -> str | None:
    """The message for an error that a drift has caused, or the following of one."""
    own_codes = {
        UNFIT: UnfitValueError,
        REPEATED_KEY: RepeatedKeyError,
        BROKEN_KEY: KeyViolationError,
        WRONG_SUM: ChecksumError,
    }

    def is_cause(drift: Drift[_Column]) -> bool:
        return any(
            name in str(error)
            and (
                isinstance(error, own_codes[code])
                if code in own_codes
                else has_code and has_code(error, code)
            )
            for code, name in drift.errors
        )

    said = f"{str(error.violation if isinstance(error, KeyViolationError) else error).rstrip('.')}."
    if causes := list(filter(is_cause, following.unfollowed)):
        is_blame = isinstance(error, RepeatedKeyError)
        return f"{'The rows cannot be told apart by the old key.' if is_blame else said} {_explain(request, causes, following)}"
    if causes := [
        drift for drift in following.followed if drift.migration and drift.migration.new and is_cause(drift)
    ]:
        return f"{said} {causes[0].cause} {advise_on_kept_rows(request)}"
    return None


def advise_on_kept_rows(request: LoadRequest) -> str:
    table, leave = request.source, f"schema_changes={request.source}:fail to leave it pending"
    if request.action.removes_rows:
        return f"The rows as the job loads them do not fit that. Give {leave}."
    return (
        f"The rows that {request.action.name} keeps do not fit that. Fix them in the target, give {leave}, "
        f"or give table_action={table}:TRUNCATE once to replace them."
    )


def _announce(request: LoadRequest, steps: Sequence[Drift[_Column]], needs: Sequence[str]) -> str:
    blocked = next((step for step in steps if step.obstacle), None)
    statements = blocked.remedy if blocked else [*_list_statements(steps), *_list_after(steps)]
    advice = _advise(_name_ways(request, steps), [*needs, *statements], ()) if statements else None
    return " ".join(
        filter(
            None, ("A migration is pending.", steps[0].cause, blocked.obstacle if blocked else None, advice)
        )
    )


def _explain(request: LoadRequest, causes: Sequence[Drift[_Column]], following: Following[_Column]) -> str:
    """The statements are those of all pending migrations, since one may need another, and the next load any of them."""
    if blocked := next((drift for drift in causes if drift.obstacle), None):
        drops = [
            d
            for d in (*following.followed, *following.unfollowed)
            if d.stage is Stage.DROP and not d.obstacle
        ]
        advice = _advise(
            "Run", [*following.needs, *_list_statements(drops), *blocked.remedy], _list_after(drops)
        )
        return f"{blocked.cause} {blocked.obstacle} {advice if blocked.remedy else ''}".rstrip()
    said = " ".join(dict.fromkeys(drift.cause for drift in causes[:_MAX_CAUSES]))
    drifts = [d for d in following.unfollowed if (d.is_news or d in causes) and not d.obstacle]
    before = [*following.needs, *_list_statements(drifts)]
    return f"{said} {_advise(_name_ways(request, causes), before, _list_after(drifts))}"


def _advise(how: str, before: Sequence[str], after: Sequence[str]) -> str:
    return f"{how} on the target: {_join(before)}" + (
        f" After the load, run: {_join(after)}" if after else ""
    )


def _name_ways(request: LoadRequest, drifts: Sequence[Drift[_Column]]) -> str:
    may_follow = all(drift.may_follow and not drift.obstacle for drift in drifts) and not request.follows
    return "Give schema_changes=follow, or run" if may_follow else "Run"


def _list_statements(drifts: Iterable[Drift[_Column]]) -> list[str]:
    return list(dict.fromkeys(sql for drift in drifts for sql in drift.statements))


def _list_after(drifts: Sequence[Drift[_Column]]) -> list[str]:
    return [
        *(sql for drift in drifts for sql in drift.after),
        *(sql for drift in drifts for _, sql in drift.links),
    ]


def _join(statements: Iterable[str]) -> str:
    return f"{'; '.join(statements)};"


def _is_needed(table: OpenTable, drift: Drift[_Column]) -> bool:
    """Whether the source has a row that the target would refuse. A check that the source cannot evaluate does not count."""
    try:
        return drift.condition is not None and table.narrow(drift.condition).count_rows(limit=1) > 0
    except PassingError:
        raise
    except DatatransError:
        return False
