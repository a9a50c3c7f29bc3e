"""What must hold of the staged rows before they are written, and of the table afterwards."""

from collections.abc import Sequence

from datatrans.databases.oracle.session import Session, qualify, quote_name, quote_names
from datatrans.databases.oracle.sync.compare import find_difference, match_keys
from datatrans.databases.oracle.sync.staged import Change, Effect, StagedApply
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks, slices


def check_unique(session: Session, staged: StagedApply) -> None:
    """A source's key may not be the target's, so the rows that were not staged count too."""
    if not (key := staged.identity):
        return
    questions = [select_repeated(qualify(staged.key_table or staged.into), key)]
    if staged.matched:
        same = f"{match_keys(staged.table, key, 't', 's')} AND {is_matched(staged)}"
        questions.append(
            f"SELECT {quote_names(key)} FROM {staged.staging} s WHERE EXISTS (SELECT 1 FROM {staged.target} t WHERE {same})"
        )
    for question in questions:
        checks.check_unique(quote_names(key), _show_first(session, question))


def select_repeated(from_clause: str, key: Sequence[str]) -> str:
    known = " AND ".join(f"{quote_name(name)} IS NOT NULL" for name in key)
    return f"SELECT {quote_names(key)} FROM {from_clause} WHERE {known} GROUP BY {quote_names(key)} HAVING COUNT(*) > 1"


def _show_first(session: Session, query: str) -> str | None:
    with session.cursor() as cursor:
        cursor.execute(query)
        values = cursor.fetchone()
    return f"({', '.join(map(str, values))})" if values else None


def is_matched(staged: StagedApply) -> str:
    """Whether the target's row `t` was found equal to one of the source's by its hash."""
    is_stale = f"SELECT 1 FROM {qualify(staged.differences)} d WHERE d.kind = '{Change.STALE}' AND d.target_row = t.ROWID"
    return f"NOT EXISTS ({is_stale})" + (f" AND ({staged.slice}\n)" if staged.slice else "")


def check_collisions(session: Session, staged: StagedApply, request: LoadRequest) -> None:
    """A row that has moved into the slice replaces its old copy, unless that is another source's."""
    table, key, added = staged.table, staged.identity, slices.list_identifying(request, staged.loaded)
    if not (key and any(added)):
        return
    tests = (
        f"{where} AND {find_difference(table, [c for c in table.columns if c.name in names], has_long_lobs=False)}"
        for where, names in zip(
            ("1 = 1", f"CASE WHEN ({staged.slice}\n) THEN 1 ELSE 0 END = 0"), added, strict=True
        )
        if names
    )
    other = (
        f"SELECT 1 FROM {staged.target} t WHERE {match_keys(table, key, 't', 's')} AND ({' OR '.join(tests)})"
    )
    if values := _show_first(
        session, f"SELECT {quote_names(key)} FROM {staged.staging} s WHERE EXISTS ({other})"
    ):
        raise slices.refuse_collision(key, values, max(added, key=len))


def check_written(session: Session, staged: StagedApply, source_rows: int) -> None:
    if staged.slice and staged.empties:
        slices.check_landed(source_rows, session.count_rows(f"{staged.target} WHERE ({staged.slice}\n)"))
    elif staged.slice and staged.effect is Effect.MERGE:
        slices.check_landed(
            session.count_rows(staged.staging),
            session.count_rows(f"{staged.merged_from_clause} AND ({staged.slice}\n)"),
        )
    elif staged.empties:
        checks.check_counts(source_rows, session.count_rows(staged.target))
