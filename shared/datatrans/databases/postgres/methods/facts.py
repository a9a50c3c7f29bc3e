"""What a load's plan rests on. The target's catalog is read once for all tables of a transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from datatrans.actions import Recovery
from datatrans.databases.postgres.catalog.handle import TableHandle, handles_query, to_handle
from datatrans.databases.postgres.catalog.keys import ForeignKey, keys_query, to_keys
from datatrans.databases.postgres.catalog.relation import PartitionTree, Relation, to_tree, trees_query
from datatrans.databases.postgres.catalog.versions import Version, versions_query
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.ddl.dependencies import HAS_SCHEMA
from datatrans.databases.postgres.load import receipts, staging_tables
from datatrans.databases.postgres.load.constraints.foreign_keys import KeyChoice, choose_keys, list_locks
from datatrans.databases.postgres.load.constraints.key_checks import unaffected_query
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.sequences import sequences_query
from datatrans.databases.postgres.sync import state
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import BusyError, blaming
from datatrans.model.names import TableName


@dataclass(frozen=True)
class SchemaFacts:
    exists: bool
    receipts: receipts.Access
    states: state.Access
    staging: Sequence[str]
    """The names of its staging tables."""

    def plan_own_tables(self, request: LoadRequest, keeps_state: bool) -> list[str]:
        """The statements that create the tables for receipts and sync states, where the load needs one that is missing."""
        creating = receipts.plan_table(request, self.receipts) if request.recovery is Recovery.RECEIPT else []
        return creating + (state.plan_table(request, self.states) if keeps_state else [])


@dataclass(frozen=True)
class TableFacts:
    handle: TableHandle
    tree: PartitionTree
    keys: list[ForeignKey]
    choice: KeyChoice
    sequences: list[list[Any]] | None
    """Its result of `sequences_query`."""
    version: Version | None
    """It is there if the job keeps a sync state."""
    state: dict[str, Any] | None
    """What the last SYNC or MERGE left."""
    partition: Relation | None = None
    """The one that its slice is loaded into."""


@dataclass(frozen=True)
class TargetFacts:
    schemas: dict[str, SchemaFacts]
    existing: set[TableName]
    tables: dict[TableName, TableFacts]
    """Those that exist and are to be loaded."""


def read_facts(
    session: Session,
    requests: Sequence[LoadRequest],
    fetch_first: Callable[..., list[Any]],
    may_suspend_keys: Callable[[], bool],
    is_dry: bool = False,
) -> TargetFacts:
    """Two round trips: one to learn what to lock, which `fetch_first` makes, and one to lock it and read the rest."""
    names = [request.target for request in requests]
    schema_names = {request.target.schema for request in requests}
    queries = [handles_query(names), keys_query(names), unaffected_query(names)]
    for schema in schema_names:
        queries += (HAS_SCHEMA, schema), receipts.access_query(schema), state.access_query(schema)
        queries.append(staging_tables.tables_query(schema))
    handles, all_keys, unaffected, *of_schemas = fetch_first(*queries)
    schemas = {
        schema: SchemaFacts(
            bool(exists), receipts.Access(*of_receipts), state.Access(*of_states), staging or ()
        )
        for schema, exists, of_receipts, of_states, staging in zip(
            schema_names, *[iter(of_schemas)] * 4, strict=True
        )
    }

    loads, wanted = [], []
    for request, found, own_keys, is_unaffected in zip(requests, handles, all_keys, unaffected, strict=True):
        if found and request.action.method:
            table, keys = to_handle(found), to_keys(own_keys)
            with blaming(request.target):
                checks.check_is_table(table.name, table.kind in "rp")
            # Keys can only be checked later under the table's lock, which makes those who delete parents wait.
            can_check_later = may_suspend_keys if table.is_lockable and is_unaffected else lambda: False
            choice = choose_keys(request, keys, can_check_later)
            loads.append((request.target, table, keys, choice))
            mode = Mode.SHARE_ROW_EXCLUSIVE if request.action.keeps_rows else Mode.ACCESS_EXCLUSIVE
            wanted += [(table, mode), *list_locks(request, keys, choice)]
    facts = TargetFacts(schemas, {name for name, found in zip(names, handles, strict=True) if found}, {})
    if not loads:
        return facts

    names = [name for name, *_ in loads]
    synced = [request.target for request in requests if request.keeps_marks and request.target in names]
    with_states = [name for name in synced if schemas[name.schema].states.may_use]
    locks, locked = ([], []) if is_dry else (wanted, names)
    queries = [keys_query(locked), trees_query(names), sequences_query(names), versions_query(synced)]
    all_keys, trees, all_sequences, all_versions, *all_states = lock_tables(
        session, locks, requests[0].lock_wait, [*queries, *state.list_queries(with_states)]
    )
    locked_keys = dict(zip(locked, map(to_keys, all_keys), strict=True))
    versions = {name: Version(*found) for name, found in zip(synced, all_versions, strict=True)}
    states = {TableName(schema, name): stored for found in all_states for schema, name, stored in found or ()}
    for (name, table, seen, choice), found, sequences in zip(loads, trees, all_sequences, strict=True):
        # While we waited, another transfer may have validated a key, or made it NOT VALID.
        tree, current = to_tree(found), {key.identity: key for key in locked_keys.get(name, seen)}
        if tree is None or tree.root.oid != table.oid or current.keys() != {key.identity for key in seen}:
            raise BusyError("the table or its foreign keys were changed meanwhile")
        keys, choice = list(current.values()), choice.refresh(current)
        facts.tables[name] = TableFacts(
            table, tree, keys, choice, sequences, versions.get(name), states.get(name)
        )
    return facts
