"""Empties a column that earlier loads filled, once the job leaves it out. No key of Oracle's acts on an update."""

from datatrans.databases.blanking import refuse_blanking
from datatrans.databases.oracle.session import Session, qualify, quote_name
from datatrans.databases.portable.table import Column
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import slices
from datatrans.drivers.oracle import get_code
from datatrans.errors import DatatransError, PassingError


def define_blanking(request: LoadRequest, column: Column) -> str:
    table, name, condition = request.target, quote_name(column.name), request.rules.slice
    if column.not_null and not (column.has_default or column.is_identity):
        raise refuse_blanking(
            column.name, "it is NOT NULL", f"ALTER TABLE {qualify(table)} MODIFY ({name} NULL)"
        )
    return f"UPDATE {qualify(table)} SET {name} = DEFAULT" + (f" WHERE ({condition}\n)" if condition else "")


def blank_column(session: Session, request: LoadRequest, column: Column) -> None:
    """No message shows the server's own, which may hold one of the values."""
    table, name, statement = request.target, quote_name(column.name), define_blanking(request, column)
    outside = f"{qualify(table)} WHERE CASE WHEN ({request.rules.slice}\n) THEN 1 ELSE 0 END = 0 AND {name} IS NOT NULL"
    if request.rules.slice and not request.job.reset and session.has_rows(outside):
        raise slices.refuse_blanking(column.name, f"UPDATE {qualify(table)} SET {name} = NULL")
    try:
        session.run(statement)
    except PassingError:
        raise
    except DatatransError as error:
        drop = f"ALTER TABLE {qualify(table)} DROP COLUMN {quote_name(column.name)}"
        raise refuse_blanking(
            column.name, f"the table refuses its default with {get_code(error.__cause__)}", drop
        ) from None
