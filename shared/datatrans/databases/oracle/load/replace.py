"""What REPLACE would lose with the old table. It is refused for what others depend on, and notes the rest."""

from collections.abc import Iterator

from datatrans.databases import checks
from datatrans.databases.oracle.catalog.attachments import list_attachments, list_triggers
from datatrans.databases.oracle.catalog.constraints import list_foreign_keys
from datatrans.databases.oracle.catalog.definition import OracleDefinition
from datatrans.databases.oracle.catalog.privileges import Privileges, check_sees_children
from datatrans.databases.oracle.ddl.tables import Definition, to_own_terms
from datatrans.databases.oracle.session import Session
from datatrans.databases.portable.table import Table
from datatrans.databases.requests import LoadRequest
from datatrans.model.parts import Part


def check_replaceable(
    session: Session, privileges: Privileges, old: OracleDefinition, new: Definition
) -> list[str]:
    """Returns the kinds of attachment that the login cannot see."""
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
    checks.check_replaceable([*lost, *attachments])
    return unseen


def list_unmatched(
    request: LoadRequest, old: OracleDefinition, source: Table, new: Definition
) -> list[tuple[Part, str]]:
    """The old table's columns and indexes that the source lacks. An index goes by its columns, since its name may differ."""
    positions = checks.find_columns(
        [column.name for column in new.columns], [column.name for column in old.columns]
    )
    indexed = {
        tuple(map(request.scope.naming.translate, each.index.columns))
        for each in to_own_terms(source).all_indexes
    }
    indexed |= {own.key.columns for own in new.keys}
    remembered = request.list_loaded_before()
    return [
        *((Part.COLUMN, column.name) for at, column in enumerate(old.columns) if at not in positions),
        *(
            (Part.INDEX, own.index.name)
            for own in old.all_indexes
            if own.index.columns not in indexed
            and Part.INDEX.named(",".join(own.index.columns)) not in remembered
        ),
    ]


def list_own_parts(
    request: LoadRequest, old: OracleDefinition, source: Table, new: Definition
) -> Iterator[str]:
    """What else only the old table has."""
    translate, theirs = request.scope.naming.translate, to_own_terms(source)
    columns = {column.name: column for column in new.columns}
    for column in old.columns:
        ours = columns.get(column.name)
        if ours and column.has_default and not ours.has_default:
            yield f'the old table\'s default of column "{column.name}"'
        if ours and column.is_identity and not ours.is_identity:
            yield f'the old table\'s identity of column "{column.name}"'
    conditions = {check.condition.strip() for check in theirs.checks}
    for check in (check for check in old.checks if check.condition.strip() not in conditions):
        yield f"the old table's check {check.name or f'({check.condition})'}"
    referring = {tuple(map(translate, key.columns)) for key in theirs.all_foreign_keys}
    yield from (
        f"the old table's foreign key {k.name}" for k in old.all_foreign_keys if k.columns not in referring
    )
