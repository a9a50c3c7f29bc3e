"""Evaluates the job's `check` conditions on a table's rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.client.diagnostics import has_state
from datatrans.databases.postgres.client.quoting import literal, qualify
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks, data_checks
from datatrans.errors import DatatransError, PassingError
from datatrans.model.names import quote

# A block catches the error, which would otherwise be in the server's log every night.
_TRY = """
BEGIN EXECUTE {}; PERFORM pg_catalog.set_config('datatrans.names_row', 'false', true);
EXCEPTION WHEN undefined_column OR undefined_table THEN PERFORM pg_catalog.set_config('datatrans.names_row', 'true', true); END
"""
_NAMES_ROW = "SELECT to_json(current_setting('datatrans.names_row')::bool)"


def run_checks(
    session: Session, request: LoadRequest, table: PartitionTree, redirect: Callable[[str], str] = str
) -> None:
    """Raises CheckError. `redirect` rewrites each query, so that it reads other tables."""
    key = [quote(column.name) for column in table.root.primary_key]
    for condition in request.checks:
        is_broken = _negate(condition, qualify(request.target))
        with _evaluating(condition):
            session.defer(f"DO {literal(_TRY.format(literal(f'SELECT WHERE {is_broken} LIMIT 0')))}")
            shown = key if (names_row := session.fetch_prepared(_NAMES_ROW)) else []
            rows = f"FROM {table.select_rows([is_broken])}" if names_row else f"WHERE {is_broken}"
            query = f"SELECT ROW({', '.join(shown)})::pg_catalog.text AS key {rows} LIMIT {data_checks.MAX_KEYS + 1}"
            if values := session.fetch_value(
                f"SELECT pg_catalog.json_agg(key) FROM ({redirect(query)}) broken"
            ):
                raise data_checks.refuse(condition, shown, values)


@contextmanager
def _evaluating(condition: str) -> Iterator[None]:
    with data_checks.evaluating(condition):
        try:
            yield
        except DatatransError as error:
            if has_state(error, "42803"):
                error.args = (
                    f"{error}. Put the aggregate in a subquery, as in (SELECT count(*) FROM {{table}}) > 0.",
                )
            raise


def parse_check(session: Session, condition: str, table: str, prefix: str = "") -> None:
    """No row is read. `prefix` is a WITH clause that stands in for a table which is not there yet."""
    with _evaluating(condition), session.savepoint():
        session.fetch_value(
            f"{prefix} SELECT NULL::pg_catalog.json FROM {table} WHERE {_negate(condition, table)} LIMIT 0"
        )


def selects_boolean(session: Session, sql: str, table: str, prefix: str = "") -> bool:
    """Whether a hook is one query for one boolean. It is only parsed."""
    if sql.lstrip("( ")[:4].upper() not in ("SELE", "WITH"):
        return False
    query = f"SELECT * FROM ({checks.fill_in_table(sql, table)}\n) hook LIMIT 0"
    try:
        with session.savepoint():
            return bool(
                session.fetch_value(f"{prefix} SELECT pg_catalog.to_json(pg_catalog.pg_typeof(({query})))")
                == "boolean"
            )
    except PassingError:
        raise
    except DatatransError:
        return False


def _negate(condition: str, table: str) -> str:
    """The line break ends a comment."""
    return f"({checks.fill_in_table(condition, table)}\n) IS NOT TRUE"


def check_declared_key(session: Session, source: PartitionTree, table: PartitionTree) -> None:
    """For a table that may lack the `primary_key` which the job has given its source."""
    names = {
        own.name for _, own in checks.pair_columns(source.root.primary_key, table.root.columns)[0] if own
    }
    if names != {column.name for column in table.root.primary_key}:
        key = ", ".join(map(quote, sorted(names)))
        rows = f"{table.select_rows()} GROUP BY {key} HAVING count(*) > 1 OR num_nulls({key}) > 0"
        has_null, shown = session.fetch_value(
            f"SELECT json_build_array(num_nulls({key}) > 0, ROW({key})::text) FROM {rows} LIMIT 1"
        ) or (False, None)
        checks.check_key_is_set(key, has_null)
        checks.check_unique(key, shown)
