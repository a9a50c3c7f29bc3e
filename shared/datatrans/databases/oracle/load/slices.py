"""The part of a target table that a `slice` means."""

from contextlib import nullcontext

from datatrans.databases.oracle.session import Session, literal, qualify, quote_name
from datatrans.databases.portable.table import Kind, Table
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import slices
from datatrans.databases.rules.reshaping import evaluating
from datatrans.model.names import TableName


def select_rows(request: LoadRequest, table: TableName | None = None) -> str:
    """The SQL that follows FROM. `table` holds the rows of one that is yet to get its name."""
    condition = request.rules.slice
    return qualify(table or request.target) + (f" WHERE ({condition}\n)" if condition else "")


def count_rows(session: Session, request: LoadRequest, table: TableName | None = None) -> int:
    with evaluating("slice", "target") if request.rules.slice else nullcontext():
        return session.count_rows(select_rows(request, table))


def check_zones(request: LoadRequest, source: Table) -> None:
    zoned = (column.name for column in source.columns if column.type.kind in (Kind.INSTANT, Kind.ZONED))
    slices.check_zones(request, zoned, is_one_zone=False)


def check_no_other_source(session: Session, request: LoadRequest, table: Table) -> None:
    def has_other(column: str, value: str) -> bool:
        return session.has_rows(
            f"(SELECT * FROM {select_rows(request)}) r WHERE {quote_name(column)} <> {literal(value)}"
        )

    slices.check_no_other_source(request, (column.name for column in table.columns), has_other)
