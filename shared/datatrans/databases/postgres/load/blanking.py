"""Empties a column that earlier loads filled, once the job leaves it out."""

from collections.abc import Sequence
from dataclasses import replace

from datatrans.databases.blanking import refuse_blanking
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.client.diagnostics import get_constraint_name, has_state
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.load.written_rows import RowCounts, WrittenRows
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import slices
from datatrans.errors import DatatransError, PassingError, name_some
from datatrans.model.names import quote


def define_blanking(table: PartitionTree, column: Column) -> str:
    """It gets its default, as after TRUNCATE."""
    name = quote(column.name)
    if column.not_null and not (column.default or column.identity):
        raise refuse_blanking(
            column.name, "it is NOT NULL", f"ALTER TABLE {table.root.sql} ALTER {name} DROP NOT NULL"
        )
    return f"UPDATE {table.root.only} SET {name} = DEFAULT" + (
        f" WHERE ({table.slice}\n)" if table.slice else ""
    )


def blank_column(
    session: Session, request: LoadRequest, table: PartitionTree, column: Column, keys: Sequence[ForeignKey]
) -> None:
    """No message shows the server's own, which may hold one of the values."""
    drop = f"ALTER TABLE {table.root.sql} DROP COLUMN {quote(column.name)}"
    if key := next((key for key in keys if key.is_incoming and column.name in key.parent_columns), None):
        raise refuse_blanking(
            column.name, f"foreign key {key.name} of {key.child.name} points at it", key.drop
        )
    if table.slice and not request.job.reset:
        is_filled = (
            f"{quote(column.name)}::text IS DISTINCT FROM ({column.default or 'NULL'})::{column.type}::text"
        )
        if session.fetch_value(
            f"SELECT to_json(true) FROM {table.root.only} WHERE ({table.slice}\n) IS NOT TRUE AND {is_filled} LIMIT 1"
        ):
            raise slices.refuse_blanking(column.name, define_blanking(replace(table, slice=None), column))
    statement, written = define_blanking(table, column), WrittenRows(session, [table], keys)
    try:
        rows = session.run("SET CONSTRAINTS ALL IMMEDIATE", statement)
    except PassingError:
        raise
    except DatatransError as error:
        if constraint := get_constraint_name(error):
            raise refuse_blanking(column.name, f"constraint {constraint} forbids that", drop) from None
        cause = (
            "this role lacks UPDATE on it" if has_state(error, "42501") else "the table refuses its default"
        )
        raise refuse_blanking(column.name, cause, drop) from None
    if unmeant := written.list_unmeant([RowCounts(updated=rows)]):
        raise refuse_blanking(
            column.name, f"that would change other rows, in {name_some(unmeant.values())}", drop
        )
