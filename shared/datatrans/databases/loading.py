"""Takes tables from any source to any target, up to the commit. A table alone is a batch of one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from datatrans.databases import checks, guards
from datatrans.databases.hiding import check_hiding
from datatrans.databases.protocol import Loaded, Progress, Source, Target, Transaction
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, PassingError
from datatrans.model.names import TableName


def load_tables(
    requests: Sequence[LoadRequest],
    source: Source,
    transaction: Transaction,
    progress: Mapping[TableName, Progress],
    on_locked: Callable[[], None] | None = None,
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
        opened = list(zip(wanted, reading.enter_context(source.open_tables(reads)), strict=True))
        layouts = [check_hiding(request, table) for request, table in opened]
        if (methods := transaction.plan(opened)) is None:
            # A schema or a type had to be committed first, which has released the locks.
            reading.close()
            return load_tables(requests, source, transaction, progress, on_locked)
        # One table after the other: a key, check or trigger that one suspends must be in force for the rest.
        for (request, table), layout, method in zip(opened, layouts, methods, strict=True):
            row_count = method.stage(progress[request.target])
            if method is methods[-1]:
                # Building a large table's indexes needs no snapshot.
                reading.close()
            guards.check_guards(request, row_count, old_rows.get(request.target, 0))
            result = method.publish()
            loaded[request.target] = replace(result, notes=[*result.notes, *table.notes], layout=layout)
    has_written = not all(each.is_idle or each.skipped for each in loaded.values())
    commit_xid = transaction.finish() if has_written else None
    return [replace(each, commit_xid=commit_xid) for each in loaded.values()]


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
