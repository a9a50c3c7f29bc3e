"""Gathers the facts about one table, and plans the method that they call for."""

from dataclasses import replace

from datatrans.actions import Facts, Method, choose_method
from datatrans.databases import checks
from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.catalog.search_path import prepare_path
from datatrans.databases.postgres.copy.converting import ConvertingReader
from datatrans.databases.postgres.copy.native import NativeReader
from datatrans.databases.postgres.copy.reader import TableReader
from datatrans.databases.postgres.ddl.dependencies import DependencyPlanner
from datatrans.databases.postgres.ddl.partitions import exclude_same_partitions
from datatrans.databases.postgres.load.neighbours import set_apart
from datatrans.databases.postgres.methods.append import Append
from datatrans.databases.postgres.methods.apply_changes import ApplyChanges
from datatrans.databases.postgres.methods.create import Create
from datatrans.databases.postgres.methods.facts import TableFacts, TargetFacts
from datatrans.databases.postgres.methods.method import Inputs, PostgresMethod
from datatrans.databases.postgres.methods.reload import Reload
from datatrans.databases.postgres.session import SearchPath, Session
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError

_METHODS: dict[Method, type[PostgresMethod]] = {
    Method.CREATE: Create,
    Method.RELOAD: Reload,
    Method.APPEND: Append,
    Method.APPLY_CHANGES: ApplyChanges,
}


def open_reader(request: LoadRequest, table: OpenTable, target: Session) -> TableReader:
    if isinstance(table, PostgresTable):
        table.session.path = table.path
        return NativeReader(request, table, target)
    return ConvertingReader(request, table, target)


def plan_method(
    session: Session, request: LoadRequest, table: OpenTable, target: TargetFacts
) -> PostgresMethod:
    """This changes nothing. `plan` and the load both use it."""
    session.path, reader = SearchPath(), open_reader(request, table, session)
    shared = DependencyPlanner(
        session, request.scope, [name for name, schema in target.schemas.items() if schema.exists]
    )
    old, facts, detaching = target.tables.get(request.target), Facts(exists=False), list[str]()
    if old:
        tree, detaching = set_apart(session, request, table, old.tree)
        old = replace(old, tree=exclude_same_partitions(request, reader.tree, tree))
        prepare_path(session, old.tree)
        if request.action.needs_empty and _has_rows(session, reader.tree, old.tree):
            raise DatatransError(checks.NOT_EMPTY)
        facts = Facts(exists=True, is_quicker_to_fill=_is_quicker_to_fill(session, request, reader.tree, old))
    shared.statements += detaching
    inputs = Inputs(session, request, table, reader, target.schemas[request.target.schema], old, shared)
    method = _METHODS[choose_method(request.action, facts)](inputs)
    method.followed_first += detaching
    return method


def _is_quicker_to_fill(
    session: Session, request: LoadRequest, source: PartitionTree, old: TableFacts
) -> bool:
    if request.action.method is not Method.APPLY_CHANGES or not source.is_large:
        return False
    # Otherwise rows that refer to others are staged: a key that is in their way would lock its parent for the whole copy.
    refers = any(key.kind == "f" for member in old.tree.members for key in member.constraints)
    checks_keys_later = old.choice.checked_later and old.tree.root.is_owned
    return (bool(checks_keys_later) or not refers) and not _has_rows(session, source, old.tree)


def _has_rows(session: Session, source: PartitionTree, target: PartitionTree) -> bool:
    """Children that only the target has are where it keeps this table's rows."""
    from_clause = (
        target.root.sql if target.root.children and not source.root.children else target.select_rows()
    )
    return bool(session.fetch_value(f"SELECT to_json(true) FROM {from_clause} LIMIT 1"))
