"""Takes tables from any source to any target, up to the commit. A table alone is a batch of one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from datatrans.databases.hiding import check_hiding
from datatrans.databases.protocol import Loaded, Progress, Source, Target, Transaction
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks, guards
from datatrans.errors import DatatransError, PassingError, StartOverError, blaming
from datatrans.model.names import TableName


def load_tables(
    requests: Sequence[LoadRequest],
    source: Source,
    transaction: Transaction,
    progress: Mapping[TableName, Progress],
    on_locked: Callable[[], None] | None = None,
) -> list[Loaded]:
    while True:
        try:
            return _load_tables(requests, source, transaction, progress, on_locked)
        except StartOverError:
            source.rollback()


def _load_tables(
    requests: Sequence[LoadRequest],
    source: Source,
    transaction: Transaction,
    progress: Mapping[TableName, Progress],
    on_locked: Callable[[], None] | None,
) -> list[Loaded]:
    """The locks come before the snapshot, so that of two loads of one table the later has the later rows."""
    existing = transaction.lock()
    if on_locked:
        on_locked()
    wanted = [request for request in requests if request.action.method or request.target not in existing]
    loaded = {request.target: Loaded(skipped=checks.EXISTS) for request in requests}
    if not wanted:
        return list(loaded.values())
    old_rows = {
        request.target: transaction.count_rows(request)
        for request in wanted
        if request.target in existing and guards.needs_old_rows(request)
    }
    with ExitStack() as reading:
        reads = [request.read_for(request.target in existing) for request in wanted]
        opened = dict(
            zip(
                (each.target for each in wanted),
                reading.enter_context(source.open_tables(reads)),
                strict=True,
            )
        )
        layouts = {}
        for request in wanted:
            with blaming(request.target):
                layouts[request.target] = check_hiding(request, opened[request.target])
        if not transaction.plan([(request, opened[request.target]) for request in wanted]):
            # A schema or a type had to be committed first, which has released the locks.
            reading.close()
            return _load_tables(requests, source, transaction, progress, on_locked)
        # A batch goes table by table: a key, check or trigger that one suspends must be in force for the rest.
        units = [wanted] if wanted[0].together else [[request] for request in wanted]
        for unit in units:
            row_counts = transaction.stage({request.target: progress[request.target] for request in unit})
            if unit is units[-1]:
                # Building a large table's indexes needs no snapshot.
                reading.close()
            for request, row_count in zip(unit, row_counts, strict=True):
                with blaming(request.target):
                    guards.check_guards(request, row_count, old_rows.get(request.target, 0))
            for request, result in zip(unit, transaction.publish(), strict=True):
                notes = [*result.notes, *opened[request.target].notes]
                notes += (
                    ["The source has no rows in the slice."]
                    if request.rules.slice and not result.rows
                    else []
                )
                loaded[request.target] = replace(result, notes=notes, layout=layouts[request.target])
    if all(each.is_idle or each.skipped for each in loaded.values()):
        return list(loaded.values())
    commit_xid, is_unit = transaction.finish(), bool(wanted[0].together)
    # A unit's commit is settled once for all its tables, so each of them must be noted before it.
    return [
        replace(each, commit_xid=commit_xid, is_idle=each.is_idle and not is_unit) for each in loaded.values()
    ]


def stage_table(
    request: LoadRequest, source: Source, transaction: Transaction, progress: Progress
) -> dict[str, Any]:
    """Stage one table of a group, for `load_tables` to publish. The result is empty if that must copy the rows itself."""
    # A hook may change any row, so the rows cannot be compared before it has run.
    if (
        request.target not in transaction.lock()
        or request.former
        or request.rules.pre_sql
        or not request.action.method
    ):
        return {}
    with source.open_table(request.read) as table:
        check_hiding(request, table)
        staged = transaction.stage_ahead(request, table, progress)
    transaction.commit()
    return staged


def is_equal(request: LoadRequest, source: Source, target: Target) -> bool:
    """Whether the target is known to hold the source's rows. This changes nothing."""
    try:
        with source.open_table(request.read) as table:
            return target.compare(request, table).equal
    except PassingError:
        raise
    except DatatransError:
        # The role may not read the target, or the definitions differ. The load will tell what matters.
        return False
    finally:
        target.rollback()
        source.rollback()
