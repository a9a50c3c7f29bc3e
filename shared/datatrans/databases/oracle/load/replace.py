"""What REPLACE would lose with the old table. It is refused for what others depend on, and notes the rest."""

from collections.abc import Iterator

from datatrans.databases.oracle.catalog.attachments import list_attachments, list_triggers
from datatrans.databases.oracle.catalog.constraints import list_foreign_keys
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.privileges import check_sees_children, copy_grants
from datatrans.databases.oracle.context import Load
from datatrans.databases.oracle.ddl.steps import Step
from datatrans.databases.oracle.ddl.tables import Definition, to_own_terms
from datatrans.databases.rules import checks
from datatrans.errors import name_some
from datatrans.model.definition import PartKind
from datatrans.model.names import TableName


def plan_replace(load: Load, old: OracleDefinition, new: Definition, built_as: TableName) -> None:
    """Give the new table the old one's grants, and a note for each thing that it does not get."""
    session, privileges = load.session, load.privileges
    lost = [f"trigger {trigger.name.name}" for trigger in list_triggers(session, privileges, old.name)]
    if old.all_keys:
        check_sees_children(session, privileges, old.name, drops=True)
    for key in list_foreign_keys(session, old.name, disabled_too=True):
        parents = (own.key.columns for own in new.keys if own.state.is_enabled or not key.is_enabled)
        if key.child != old.name and key.parent_columns not in parents:
            lost.append(f"foreign key {key.name} of {key.child}")
    attachments, unseen = list_attachments(session, old.name)
    if old.is_partitioned and not new.is_partitioned:
        lost.append("its partitioning")
    if old.has_row_archival:
        lost.append("its archived rows")
    checks.check_replaceable([*lost, *attachments], load.request, _list_unmatched(load, old, new))
    new.notes += (f"The old table's {part} is not kept." for part in _list_losses(load, old, new))
    grants, is_complete = copy_grants(session, old.name, built_as, [column.name for column in new.columns])
    new.after += map(Step, grants)
    if not is_complete:
        new.notes.append(f"Any grants on the old table that {session.user} cannot see are not kept.")
    if grants and unseen:
        new.notes.append(f"Any {' or '.join(unseen)} of the old table is lost, unseen by {session.user}.")


def _list_unmatched(load: Load, old: OracleDefinition, new: Definition) -> list[tuple[PartKind, str]]:
    """The old table's columns and indexes that the source lacks. An index goes by its columns, since its name may differ."""
    _, columns = checks.pair_columns(new.columns, old.columns)
    translate, remembered = load.request.scope.naming.translate, load.request.history.names
    indexed = {tuple(map(translate, each.index.columns)) for each in to_own_terms(load.source).all_indexes}
    indexed |= {own.key.columns for own in new.keys}
    return [
        *((PartKind.COLUMN, column.name) for column in columns),
        *(
            (PartKind.INDEX, own.index.name)
            for own in old.all_indexes
            if own.index.columns not in indexed
            and PartKind.INDEX.named(",".join(own.index.columns)) not in remembered
        ),
    ]


def _list_losses(load: Load, old: OracleDefinition, new: Definition) -> Iterator[str]:
    """What else only the old table has."""
    translate, source = load.request.scope.naming.translate, to_own_terms(load.source)
    new_columns = {column.name: column for column in new.columns}
    for column in old.columns:
        new_column = new_columns.get(column.name, column)
        if column.has_default and not new_column.has_default:
            yield f'default of column "{column.name}"'
        if column.is_identity and not new_column.is_identity:
            yield f'identity of column "{column.name}"'
    if old.is_compressed:
        yield "compression"
    if old.tablespaces[1:]:
        yield f"division among the tablespaces {name_some(old.tablespaces)}"
    yield from (check.label for check in old.list_checks_beyond(source))
    referring = {tuple(map(translate, key.columns)) for key in source.all_foreign_keys}
    yield from (f"foreign key {key.name}" for key in old.all_foreign_keys if key.columns not in referring)
