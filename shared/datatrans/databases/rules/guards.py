"""`min_rows`, `max_shrink` and the refusal of an empty slice, which keep a failed upstream load from emptying the target."""

from datatrans.databases.requests import LoadRequest
from datatrans.errors import GuardError


def needs_old_rows(request: LoadRequest) -> bool:
    rules = request.rules
    return request.action.removes_rows and bool(rules.max_shrink or rules.slice) and not request.is_accepted


def find_refusal(request: LoadRequest, rows: int, old_rows: int) -> str | None:
    rules = request.rules
    if rows < (rules.min_rows or 0):
        return f"The source has {rows:,} rows, fewer than min_rows={rules.min_rows}."
    if rules.slice and old_rows and not rows:
        return f"The slice is empty in the source, which may have purged it, and has {old_rows:,} rows in the target."
    if rules.max_shrink and 100 * (old_rows - rows) > old_rows * float(rules.max_shrink.removesuffix("%")):
        return f"The {'slice' if rules.slice else 'table'} would shrink from {old_rows:,} to {rows:,} rows, by more than max_shrink={rules.max_shrink}."
    return None


def find_mass_delete(rows: int, old_rows: int) -> str | None:
    """For `plan`. A filter that was meant as a slice, or a target that others fill too, looks like this."""
    if 2 * rows >= old_rows:
        return None
    return (
        f"SYNC would delete at least {old_rows - rows:,} of the target's {old_rows:,} rows, since it leaves only those that the "
        "job reads. To keep the others, give slice= in place of query=, or use MERGE. If that is meant, say how many may go with max_shrink."
    )


def check_guards(request: LoadRequest, rows: int, old_rows: int) -> None:
    if not request.is_accepted and (refusal := find_refusal(request, rows, old_rows)):
        raise GuardError(f"{refusal} It keeps its old rows.")
