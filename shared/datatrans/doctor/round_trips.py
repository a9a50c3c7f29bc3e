"""The probes of values: each sample is read, copied and compared, and must stay what was written."""

from itertools import zip_longest

from datatrans.databases.portable.table import Kind
from datatrans.databases.portable.values import find_normaliser
from datatrans.doctor.findings import expect
from datatrans.doctor.scratch import Scratch
from datatrans.doctor.server import Sample, Value
from datatrans.errors import DatatransError
from datatrans.model.names import TableName


def _create_sample(scratch: Scratch, sample: Sample) -> tuple[TableName, list[tuple[Value | None, ...]]]:
    columns = ", ".join(f"c{at} {type_}" for at, type_ in enumerate(sample.columns))
    table = scratch.create(f"id NUMERIC(9) PRIMARY KEY, {columns}")
    rows = [*zip_longest(*sample.columns.values()), (None,) * len(sample.columns)]
    with scratch.setting_up():
        for key, row in enumerate(rows):
            scratch.origin.server.insert(
                table, [str(key), *(value.sql if value else "NULL" for value in row)]
            )
    return table, rows


def _expect_values(
    scratch: Scratch, table: TableName, sample: Sample, rows: list[tuple[Value | None, ...]], when: str
) -> None:
    found, columns = scratch.read(table), scratch.describe(table).columns[1:]
    expect(f"rows {when}", len(found), len(rows))
    for sent, read_back in zip(rows, found, strict=True):
        for type_, column, value, arrived in zip(sample.columns, columns, sent, read_back[1:], strict=True):
            normalise, wanted = find_normaliser(column.type), value and value.expected
            wanted = normalise(wanted) if normalise and wanted else wanted
            if column.type.kind is Kind.ZONED and isinstance(wanted, str) and arrived:
                # Servers differ in the letter case of a region's name.
                wanted, arrived = wanted.upper(), arrived.upper()
            expect(f"{type_} {when}", arrived, wanted)


def probe_sample(sample: Sample, scratch: Scratch) -> None:
    table, rows = _create_sample(scratch, sample)
    copy = scratch.name_copy(table)
    _expect_values(scratch, table, sample, rows, "as read")
    scratch.copy(table, verify="checksum")
    _expect_values(scratch, copy, sample, rows, "as copied")
    if sample.can_sync:
        moves = (f"UPDATE {{}} SET id = {new} WHERE id = {old}" for old, new in ((0, -1), (1, 0), (-1, 1)))
        scratch.set_up(copy, *moves)
        try:
            changes = scratch.copy(table, table_action="SYNC").changes
        except DatatransError as error:
            raise error.reword(f"It is copied whole, but SYNC cannot compare it. {error}") from None
        expect("rows that SYNC updated", changes and changes.updated, 2)
        _expect_values(scratch, copy, sample, rows, "after SYNC")


def probe_crossing(sample: Sample, scratch: Scratch) -> None:
    table, rows = _create_sample(scratch, sample)
    expect("rows copied", scratch.copy(table, verify="checksum").rows, len(rows))
