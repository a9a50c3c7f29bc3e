"""The DDL with which an Oracle target follows the source's definition. It commits at once, ahead of the load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from datatrans.databases import checks
from datatrans.databases.drift import ALWAYS, Drift, change_columns
from datatrans.databases.oracle.catalog.definition import ColumnDetail, OracleDefinition
from datatrans.databases.oracle.catalog.tables import complete
from datatrans.databases.oracle.ddl.columns import adapt_column
from datatrans.databases.oracle.session import Session, qualify, quote_name
from datatrans.databases.portable.table import Column, Kind, Table, Type
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.model.parts import Part

NULL_VIOLATION = "ORA-01400"
_UNLIMITED = 10**9


def find_drifts(
    session: Session, request: LoadRequest, table: OpenTable, source: Table, old: OracleDefinition
) -> Iterator[Drift[Column]]:
    alter, translate = f"ALTER TABLE {qualify(old.name)}", request.scope.naming.translate

    def relax(column: Column, condition: str) -> Drift[Column]:
        drift = Drift[Column].of_not_null(
            column.name, f"{alter} MODIFY ({quote_name(column.name)} NULL)", condition, NULL_VIOLATION
        )
        return drift.classify_origin(request, Part.NOT_NULL, column.name)

    positions = checks.find_columns(
        [c.name for c in source.columns], [c.name for c in old.columns], translate
    )
    for theirs, position in zip(source.columns, positions, strict=True):
        ours = None if position is None else old.columns[position]
        if ours and (ours.is_generated or theirs.type.kind is Kind.UNREADABLE):
            continue
        wanted = adapt_column(session, request, source, theirs)[0]
        if ours is None:
            # The rows that are there have no value for it.
            drift = Drift.of_missing(
                wanted.name,
                [f"{alter} ADD ({quote_name(wanted.name)} {wanted.type.sql})"],
                Column(wanted.name, wanted.type),
            )
            if theirs.not_null or theirs.has_default or theirs.is_identity or theirs.is_generated:
                drift.notes.append(f'all but the type of the new column "{wanted.name}"')
            yield drift
            continue
        if _is_wider(wanted.type, ours.type):
            statement = f"{alter} MODIFY ({quote_name(ours.name)} {wanted.type.sql})"
            cause = f'Column "{theirs.name}" is {theirs.type.sql} in the source.'
            yield Drift(
                cause, [statement], error=("", f'"{theirs.name}"'), column=replace(ours, type=wanted.type)
            )
        if ours.not_null and not (theirs.not_null or ours.is_identity or ours.name in old.primary_key):
            yield relax(ours, f"{table.quote(theirs.name)} IS NULL")
    for ours in (column for at, column in enumerate(old.columns) if at not in positions):
        if (
            ours.not_null
            and not (ours.has_default or ours.is_identity)
            and (drift := relax(ours, ALWAYS)).is_certain
        ):
            yield drift
    if isinstance(source, OracleDefinition):
        yield from _compare_definitions(request, source, complete(session, old))


def _is_wider(new: Type, old: Type) -> bool:
    """Only what MODIFY allows on a column that has values."""
    if (
        new.sql.partition("(")[0] != old.sql.partition("(")[0]
        or new.kind is not old.kind
        or new.sql == old.sql
    ):
        return False

    def measure(type_: Type) -> list[int]:
        scale = _UNLIMITED if type_.scale is None else type_.scale
        whole = _UNLIMITED if type_.precision is None else type_.precision - (type_.scale or 0)
        return [whole, scale, type_.length or type_.size or _UNLIMITED, type_.size or _UNLIMITED]

    return measure(new) != measure(old) and all(
        ours >= theirs for ours, theirs in zip(measure(new), measure(old), strict=True)
    )


def _compare_definitions(
    request: LoadRequest, source: OracleDefinition, old: OracleDefinition
) -> Iterator[Drift[Column]]:
    alter, theirs = (
        f"ALTER TABLE {qualify(old.name)}",
        {check.name: check.condition.strip() for check in source.checks},
    )
    for check in old.checks:
        if (
            check.name
            and check.state.is_enabled
            and check.condition.strip() not in {each.condition.strip() for each in source.checks}
        ):
            drift = Drift[Column].of_check(
                check.name,
                f"{alter} DROP CONSTRAINT {quote_name(check.name)}",
                f"NOT ({check.condition})",
                "ORA-02290",
            )
            if check.name in theirs:
                drift.statements.append(
                    f"{alter} ADD CONSTRAINT {quote_name(check.name)} CHECK ({theirs[check.name]}) ENABLE NOVALIDATE"
                )
                drift.is_certain = False
            yield (
                drift if check.name in theirs else drift.classify_origin(request, Part.CONSTRAINT, check.name)
            )


def define_missing_partitions(source: Table, old: OracleDefinition) -> list[str]:
    """Those that the source has gained. A range can only be added past the last one."""
    theirs, ours = source.partitioning if isinstance(source, OracleDefinition) else None, old.partitioning
    if not (
        theirs
        and ours
        and ours.method != "HASH"
        and (ours.method, ours.columns, ours.growth) == (theirs.method, theirs.columns, "")
    ):
        return []
    bounds, their_bounds = [bound for _, bound in ours.partitions], [bound for _, bound in theirs.partitions]
    if bounds[-1] not in their_bounds or "DEFAULT" in bounds:
        return []
    values, taken = (
        "VALUES LESS THAN" if ours.method == "RANGE" else "VALUES",
        {name for name, _ in ours.partitions},
    )
    return [
        f"ALTER TABLE {qualify(old.name)} ADD PARTITION {'' if name in taken or name.startswith('SYS_P') else quote_name(name)} {values} ({bound})"
        for name, bound in theirs.partitions[their_bounds.index(bounds[-1]) + 1 :]
        if bound not in bounds
    ]


def apply_drifts(old: OracleDefinition, drifts: Sequence[Drift[Column]]) -> OracleDefinition:
    columns = change_columns(old.columns, drifts)
    return replace(
        old, columns=columns, details={c.name: old.details.get(c.name, ColumnDetail()) for c in columns}
    )


def list_parts(request: LoadRequest, source: Table) -> list[str]:
    translate = request.scope.naming.translate
    checked = source.checks if isinstance(source, OracleDefinition) else ()
    return [
        *(Part.COLUMN.named(translate(column.name)) for column in source.columns),
        *(Part.NOT_NULL.named(translate(column.name)) for column in source.columns if column.not_null),
        *(Part.CONSTRAINT.named(check.name) for check in checked if check.name),
        *(
            Part.INDEX.named(",".join(map(translate, part.columns)))
            for parts in (source.indexes, source.keys)
            for part in parts
        ),
    ]
