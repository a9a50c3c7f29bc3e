"""Which of the target's columns must be emptied, since earlier loads filled them and the job now leaves them out."""

from collections.abc import Sequence

from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, name_some
from datatrans.model.names import quote


def list_columns_to_blank(request: LoadRequest, table: OpenTable, unloaded: Sequence[str]) -> list[str]:
    """Of the target's columns that this load gives no value, those that the last one filled and the job now leaves out."""
    rules = request.job.column_rules
    if not (rules and unloaded and (filled := [name for name in unloaded if name in request.history.names])):
        return []
    # The source still has such a column, unless it has since lost it. One that is computed from an excluded one is among them.
    layout, translate = table.describe_layout(), request.scope.naming.translate
    in_source = {translate(column).upper() for column in layout.columns}
    return [name for name in filled if name.upper() in in_source or rules.excludes(layout.names, name)]


def check_unloaded(request: LoadRequest, table: OpenTable, unloaded: Sequence[str]) -> None:
    """For `verify`, which compares only the columns that the job copies."""
    if columns := list_columns_to_blank(request, table, unloaded):
        raise DatatransError(
            f"The target still holds the values of column {name_some(map(quote, columns))}, which the job now leaves out. Run the job."
        )
    checks.check_lost_columns(request, unloaded, ())


def refuse_blanking(column: str, cause: str, statement: str) -> DatatransError:
    return DatatransError(
        f"The job now leaves out column {quote(column)}, so its old values must go, but {cause}. Run on the target: {statement};"
    )
