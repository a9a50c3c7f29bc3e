"""The partitions that an Oracle source has gained."""

from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.session import qualify, quote_name
from datatrans.databases.portable.table import Table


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
