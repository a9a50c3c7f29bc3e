"""The DDL with which an Oracle target follows the source's definition. It commits at once, ahead of the load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from datatrans.databases import checks
from datatrans.databases.drift import ALWAYS, Drift, change_columns, name_parts
from datatrans.databases.oracle.catalog.definition import ColumnDetail, OracleDefinition
from datatrans.databases.oracle.catalog.tables import complete
from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.ddl.columns import adapt_column
from datatrans.databases.oracle.session import qualify, quote_name
from datatrans.databases.portable.table import Column, Kind, Table, Type
from datatrans.databases.requests import LoadRequest
from datatrans.model.parts import Part

_NULL_VIOLATION, _CHECK_VIOLATION = "ORA-01400", "ORA-02290"
_UNLIMITED = 10**9


def find_drifts(load: Load, old: OracleDefinition) -> Iterator[Drift[Column]]:
    request, source = load.request, load.source
    alter, translate = f"ALTER TABLE {qualify(old.name)}", request.scope.naming.translate

    def relax(column: Column, condition: str) -> Drift[Column]:
        statement = f"{alter} MODIFY ({quote_name(column.name)} NULL)"
        return Drift.of_not_null(request, column.name, statement, condition, _NULL_VIOLATION)

    pairs, unmatched = checks.pair_columns(source.columns, old.columns, translate)
    for column, target in pairs:
        if target and (target.is_generated or column.type.kind is Kind.UNREADABLE):
            continue
        wanted = adapt_column(load, column)[0]
        if target is None:
            # The rows that are there have no value for it.
            statement = f"{alter} ADD ({quote_name(wanted.name)} {wanted.type.sql})"
            drift = Drift.of_missing(wanted.name, [statement], Column(wanted.name, wanted.type))
            if column.not_null or column.has_default or column.is_identity or column.is_generated:
                drift.notes.append(f'The new column "{wanted.name}" gets only its type from the source.')
            yield drift
            continue
        if _is_wider(wanted.type, target.type):
            statement = f"{alter} MODIFY ({quote_name(target.name)} {wanted.type.sql})"
            yield Drift.of_wider(column.name, column.type.sql, statement, replace(target, type=wanted.type))
        if target.not_null and not (column.not_null or target.is_identity or target.name in old.primary_key):
            yield relax(target, f"{load.table.quote(column.name)} IS NULL")
    required = (c for c in unmatched if c.not_null and not (c.has_default or c.is_identity))
    yield from (drift for column in required if (drift := relax(column, ALWAYS)).is_certain)
    if isinstance(source, OracleDefinition):
        yield from _compare_checks(request, source, complete(load.session, old))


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
        wanted >= had for wanted, had in zip(measure(new), measure(old), strict=True)
    )


def _compare_checks(
    request: LoadRequest, source: OracleDefinition, old: OracleDefinition
) -> Iterator[Drift[Column]]:
    alter = f"ALTER TABLE {qualify(old.name)}"
    source_checks = {check.name: check.condition.strip() for check in source.checks}
    for check in old.list_checks_beyond(source):
        if check.name and check.state.is_enabled:
            name, redefined = quote_name(check.name), source_checks.get(check.name)
            drop, condition = f"{alter} DROP CONSTRAINT {name}", f"NOT ({check.condition})"
            drift = Drift[Column].of_check(check.name, drop, condition, _CHECK_VIOLATION)
            if redefined:
                drift.statements.append(
                    f"{alter} ADD CONSTRAINT {name} CHECK ({redefined}) ENABLE NOVALIDATE"
                )
            yield drift.classify_check(request, check.name, is_redefined=bool(redefined))


def define_missing_partitions(source: Table, old: OracleDefinition) -> list[str]:
    """Those that the source has gained. A range can only be added past the last one."""
    wanted, had = source.partitioning if isinstance(source, OracleDefinition) else None, old.partitioning
    if not (wanted and had) or had.method == "HASH":
        return []
    if (had.method, had.columns, had.growth) != (wanted.method, wanted.columns, ""):
        return []
    bounds, source_bounds = [bound for _, bound in had.partitions], [bound for _, bound in wanted.partitions]
    if bounds[-1] not in source_bounds or "DEFAULT" in bounds:
        return []
    values = "VALUES LESS THAN" if had.method == "RANGE" else "VALUES"
    taken = {name for name, _ in had.partitions}
    return [
        f"ALTER TABLE {qualify(old.name)} ADD PARTITION {'' if name in taken or name.startswith('SYS_P') else quote_name(name)} {values} ({bound})"
        for name, bound in wanted.partitions[source_bounds.index(bounds[-1]) + 1 :]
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
    indexed = (
        ",".join(map(translate, each.columns)) for group in (source.indexes, source.keys) for each in group
    )
    constraints = (check.name for check in checked if check.name)
    return [*name_parts(source.columns, constraints, translate), *map(Part.INDEX.named, indexed)]
