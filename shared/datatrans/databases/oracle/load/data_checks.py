"""Evaluates the job's `check` conditions on a table's rows."""

from collections.abc import Sequence
from functools import partial

from datatrans.actions import Method
from datatrans.databases.oracle.load.slices import select_rows
from datatrans.databases.oracle.session import Session, find_refusal, qualify, quote_name
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks, data_checks
from datatrans.errors import DatatransError
from datatrans.model.names import TableName
from datatrans.parsing.sql import scan


def has_subquery(request: LoadRequest) -> bool:
    return any(token[0].upper() == "SELECT" for condition in request.checks for token in scan(condition))


def refuse_unseen_rows(request: LoadRequest) -> None:
    if request.action.method in (Method.CREATE, None) and has_subquery(request):
        raise DatatransError(
            f"On Oracle, {request.action.name} renames a table into place, so a check's subquery would not see its rows. "
            "Use table_action=SYNC or TRUNCATE."
        )


def run_checks(session: Session, request: LoadRequest, rows: TableName, key: Sequence[str]) -> None:
    """Raises CheckError. `rows` is the table, or the staging table that will take its name."""
    columns = [quote_name(name) for name in key]
    in_slice = f" AND ({request.rules.slice}\n)" if request.rules.slice else ""
    for condition in request.checks:
        with data_checks.evaluating(condition):
            is_broken = _negate(request, condition)
            if not find_refusal(partial(session.has_rows, f"dual WHERE 1 = 0 AND {is_broken}")):
                if session.has_rows(f"dual WHERE {is_broken}"):
                    raise data_checks.refuse(condition)
            elif broken := session.fetch_rows(
                f"SELECT {', '.join(columns) or 1} FROM {_name_rows(request, rows)} WHERE {is_broken}{in_slice} "
                f"FETCH FIRST {data_checks.MAX_KEYS + 1} ROWS ONLY"
            ):
                raise data_checks.refuse(
                    condition, columns, [f"({','.join(map(str, row))})" for row in broken]
                )


def parse_check(session: Session, request: LoadRequest, condition: str) -> None:
    with data_checks.evaluating(condition):
        session.has_rows(f"{qualify(request.target)} WHERE 1 = 0 AND {_negate(request, condition)}")


def _name_rows(request: LoadRequest, rows: TableName) -> str:
    return qualify(rows) if rows == request.target else f"{qualify(rows)} {quote_name(request.target.name)}"


def _negate(request: LoadRequest, condition: str) -> str:
    """The line break ends a comment."""
    return f"CASE WHEN ({checks.fill_in_table(condition, qualify(request.target))}\n) THEN 1 ELSE 0 END = 0"


def check_declared_key(session: Session, request: LoadRequest, names: Sequence[str]) -> None:
    """For a table that may lack the `primary_key` which the job has given its source."""
    key, is_null = (
        ", ".join(map(quote_name, names)),
        " OR ".join(f"{quote_name(name)} IS NULL" for name in names),
    )
    repeated = f"{select_rows(request)} GROUP BY {key} HAVING COUNT(*) > 1 OR {is_null}"
    for values in session.fetch_rows(f"SELECT {key} FROM {repeated} FETCH FIRST 1 ROWS ONLY"):
        checks.check_key_is_set(key, None in values)
        checks.check_unique(key, f"({', '.join(map(str, values))})")
