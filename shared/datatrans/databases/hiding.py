"""What a job has hidden stays hidden when the source moves. Where a value may have escaped its rule, the table fails."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, name_some
from datatrans.job import Job
from datatrans.job.column_rules import ColumnRules
from datatrans.model.definition import is_part
from datatrans.model.layout import Layout
from datatrans.model.names import TableName, quote


def check_hiding(request: LoadRequest, table: OpenTable) -> Layout | None:
    """Call this before any row is read. Returns what the next load will need to know.

    A job without rules is checked too, since its last rule may have been dropped only because its column was renamed.
    """
    rules, name = request.job.column_rules, request.source
    if not (request.job.hides_values or request.list_layouts):
        return None
    now = table.describe_layout()
    earlier = request.list_layouts(now) if request.list_layouts else ()
    if not (request.job.hides_values or earlier):
        return None
    own = next(
        (layout for layout, target in earlier if (layout.names[0], target) == (name, request.target)), None
    )
    before = own or _infer_layout(request, now)
    others = [found for found in earlier if _was_once(now, found.layout)]
    former = [name for layout, _ in others for name in layout.names]
    check_former_filters(request, now, former)
    check_former_parents(request, now, [*before.names, *request.run_table.placement.ancestors, *former])
    for layout, target in others if own is None or own.identity != now.identity else ():
        # What went to another place was hidden by another job.
        if request.scope.naming.map_table(layout.names[0], layout.names[1:]) == target:
            _check_escapes(rules, now, layout.names[0], layout.hidden)
            _check_renames(request.job, layout, now)
    gone = _check_renames(request.job, before, now)
    _check_computed(rules, before, now)
    for column, names, other in table.list_referenced() if rules else ():
        if rules.hides(names, other) and not rules.decides(now.names, column):
            cause = f"Column {quote(column)} points at {names[0]}.{other}, which the job hides, and so holds its real values."
            raise _refuse(cause, name, [column])
    return replace(now, hidden=(*gone, *(column for column in now.columns if rules.hides(now.names, column))))


def check_former_parents(request: LoadRequest, now: Layout, former: Iterable[TableName]) -> None:
    """A rule for a table holds for its partitions and children, but not for one that has been detached or renamed."""
    rules = request.job.column_rules
    for parent in (name for name in former if name not in now.names):
        _check_escapes(
            rules, now, parent, [column for column in now.columns if rules.hides([parent], column)]
        )


def _was_once(now: Layout, other: Layout) -> bool:
    """A source that is restored from a dump may give one table the identity that quite another had."""
    shared = len(now.columns.keys() & other.columns.keys())
    return other.names[0] not in now.names and 2 * shared >= min(len(now.columns), len(other.columns))


def _check_escapes(rules: ColumnRules, now: Layout, former: TableName, hidden: Sequence[str]) -> None:
    if escaped := [name for name in hidden if name in now.columns and not rules.decides(now.names, name)]:
        cause = f"{now.names[0]} was part of {former} or had its name, and there column {name_some(map(quote, escaped))} was hidden."
        raise _refuse(cause, now.names[0], escaped)


def check_former_filters(request: LoadRequest, now: Layout, parents: Iterable[TableName]) -> None:
    filters = request.job.query
    if any(query.table.matches(name) for query in filters for name in now.names):
        return
    for parent in parents:
        if any(query.table.matches(parent) for query in filters):
            raise DatatransError(
                f"{now.names[0]} was part of {parent} or had its name, and there the job filters its rows. Give it a filter of its own, as in "
                f"query={now.names[0]}:true for all its rows, or leave it out with exclude_tables."
            )


def _check_renames(job: Job, before: Layout, now: Layout) -> list[str]:
    """Returns the hidden columns that have gone, and that no other has replaced yet."""
    rules = job.column_rules

    def stayed(column: str) -> bool:
        is_same_table = before.identity is not None and before.identity == now.identity
        is_in_both = column in before.columns and column in now.columns
        return is_in_both and (not is_same_table or before.columns[column] == now.columns[column])

    hidden = {*before.hidden, *(column for column in before.columns if rules.hides(before.names, column))}
    gone = sorted(column for column in hidden if not stayed(column))
    new = [c for c in now.columns if not stayed(c)]
    if gone and (unknown := [column for column in new if not rules.decides(now.names, column)]):
        cause = (
            f"The hidden column {name_some(map(quote, gone))} is gone from the source or has moved, and "
            f"{name_some(map(quote, unknown))} has come, which may hold its values."
        )
        raise _refuse(cause, now.names[0], unknown)
    # include_columns may have meant the column that had this name before.
    moved = {before.columns.get(column) for column in gone}
    for column in (c for c in new if c in before.columns and now.columns[c] in moved):
        if not (rules.hides(now.names, column) or job.reset):
            raise DatatransError(
                f"A hidden column now has the name {quote(column)}, which another column had. Hide it, or if its values may be copied, give reset=true once."
            )
    return [] if len(new) >= len(gone) else gone


def _check_computed(rules: ColumnRules, before: Layout, now: Layout) -> None:
    """A generated column that has become a plain one keeps what it computed from a hidden column."""
    by_number = {number: name for name, number in now.columns.items() if before.identity == now.identity}
    names = (
        by_number.get(before.columns[name], name) for name, is_hidden in before.computed.items() if is_hidden
    )
    plain = (name for name in names if name in now.columns and name not in now.computed)
    if escaped := [name for name in plain if not rules.decides(now.names, name)]:
        cause = f"Column {name_some(map(quote, escaped))} was computed from a hidden column, and now holds those values itself."
        raise _refuse(cause, now.names[0], escaped)


def _infer_layout(request: LoadRequest, now: Layout) -> Layout:
    """Loads that had no rules, or were made by an earlier release, have noted the columns that they read."""
    noted, translate = request.history.names, request.scope.naming.translate
    if not (loaded := [name for name in noted if not is_part(name)]):
        return now
    own = {translate(column).upper(): column for column in now.columns}
    return Layout(now.names, {own.get(name.upper(), name): 0 for name in loaded})


def _spell(name: str) -> str:
    return name if name.isidentifier() else quote(name)


def _refuse(cause: str, table: TableName, columns: Sequence[str]) -> DatatransError:
    named = ".".join(map(_spell, table))
    references = ",".join(f"{named}.{_spell(column)}" for column in columns)
    return DatatransError(
        f"{cause} Hide it with exclude_columns={references} or with remap_data. "
        f"If its values may be copied, say so with include_columns={named}.*,{references}"
    )
