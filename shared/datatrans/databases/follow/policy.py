"""Decides which of a table's drifts a load follows, which stay pending, and which fail it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from datatrans.actions import Method
from datatrans.databases.follow.advice import announce, explain_drifts
from datatrans.databases.follow.drift import Drift, Following, Stage
from datatrans.databases.follow.migration import Migration
from datatrans.databases.follow.three_way import ThreeWay
from datatrans.databases.requests import LoadRequest
from datatrans.errors import (
    DatatransError,
)
from datatrans.job import ForeignKeys

_Column = TypeVar("_Column", bound=Any)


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
        is_wanted = request.follows or _is_implied(request, drift)
        drift.prevents_load |= bool(is_wanted and drift.migration and drift.obstacle and drift.may_follow)
        if drift.migration and drift.statements and _is_unwanted_key(request, drift.migration):
            drift.notes.append(
                f"Foreign key {drift.migration.part.name} is dropped, since the job has foreign_keys=none."
            )
        is_empty = not (drift.statements or drift.after or drift.links or drift.obstacle)
        (followed if is_empty or (is_wanted and drift.may_follow and not drift.obstacle) else others).append(
            drift
        )
    result = Following(followed, others, needs=needs)
    if fatal := [drift for drift in others if drift.prevents_load]:
        raise DatatransError(explain_drifts(request, fatal, result))
    causes = [drift.cause for drift in others if drift.is_news]
    pending = {cause: announce(request, [d for d in others if d.cause == cause], needs) for cause in causes}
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


def _is_implied(request: LoadRequest, drift: Drift[_Column]) -> bool:
    """REPLACE asks for the source's definition of its table, and `foreign_keys=none` for none of its keys."""
    if not drift.migration:
        return False
    if request.action.method is Method.CREATE:
        return drift.stage is not Stage.SHARED
    return _is_unwanted_key(request, drift.migration)


def _is_unwanted_key(request: LoadRequest, migration: Migration) -> bool:
    return request.job.foreign_keys is ForeignKeys.NONE and migration.part.is_foreign_key
