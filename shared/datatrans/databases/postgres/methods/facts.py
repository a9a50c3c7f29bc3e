"""What a load's plan rests on. The target's catalog is read once for all tables of a transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from datatrans.actions import Recovery
from datatrans.databases import checks
from datatrans.databases.postgres.catalog.handle import TableHandle, handles_query, to_handle
from datatrans.databases.postgres.catalog.keys import ForeignKey, keys_query, to_keys
from datatrans.databases.postgres.catalog.relation import PartitionTree, to_tree, trees_query
from datatrans.databases.postgres.catalog.versions import Version, versions_query
from datatrans.databases.postgres.ddl.dependencies import HAS_SCHEMA
from datatrans.databases.postgres.load import receipts
from datatrans.databases.postgres.load.constraints.foreign_keys import KeyChoice, choose_keys, list_locks
from datatrans.databases.postgres.load.constraints.key_checks import unaffected_query
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.sequences import sequences_query
from datatrans.databases.postgres.session import Query, Session
from datatrans.databases.postgres.sync import state
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError
from datatrans.model.names import TableName


@dataclass(frozen=True)
class SchemaFacts:
    exists: bool
    receipts: receipts.Access
    states: state.Access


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


@dataclass(frozen=True)
class TargetFacts:
    schemas: dict[str, SchemaFacts]
    existing: set[TableName]
    tables: dict[TableName, TableFacts]
    """Those that exist and are to be loaded."""


def read_facts(
    session: Session,
    requests: Sequence[LoadRequest],
    fetch_first: Callable[[Sequence[Query]], list[Any]],
    may_suspend_keys: Callable[[], bool],
    is_dry: bool = False,
) -> TargetFacts:
    """Two round trips: one to learn what to lock, which `fetch_first` makes, and one to lock it and read the rest."""
    names, schema_names = (
        [request.target for request in requests],
        {request.target.schema for request in requests},
    )
    queries = [handles_query(names), keys_query(names), unaffected_query(names)]
    for schema in schema_names:
        queries += (HAS_SCHEMA, schema), receipts.access_query(schema), state.access_query(schema)
    results = iter(fetch_first(queries))
    handles, all_keys, unaffected = next(results), next(results), next(results)
    schemas = {
        schema: SchemaFacts(
            bool(next(results)), receipts.Access(*next(results)), state.Access(*next(results))
        )
        for schema in schema_names
    }

    loads, wanted = [], []
    for request, found, found_keys, is_unaffected in zip(
        requests, handles, all_keys, unaffected, strict=True
    ):
        if found and request.action.method:
            table, keys = to_handle(found), to_keys(found_keys)
            checks.check_is_table(table.name, table.kind in "rp")
            # Keys can only be checked later under the table's lock, which makes those who delete parents wait.
            choice = choose_keys(
                request, keys, may_suspend_keys if table.is_lockable and is_unaffected else lambda: False
            )
            loads.append((request, table, keys, choice))
            wanted.append(
                (table, Mode.SHARE_ROW_EXCLUSIVE if request.action.keeps_rows else Mode.ACCESS_EXCLUSIVE)
            )
            wanted += list_locks(request, keys, choice)
    facts = TargetFacts(schemas, {name for name, found in zip(names, handles, strict=True) if found}, {})
    if not loads:
        return facts

    names = [request.target for request, *_ in loads]
    synced = [request.target for request, *_ in loads if request.keeps_marks]
    with_states = [name for name in synced if schemas[name.schema].states.may_use]
    queries = [keys_query(names), trees_query(names), sequences_query(names), versions_query(synced)]
    all_keys, trees, all_sequences, all_versions, *all_states = lock_tables(
        session, [] if is_dry else wanted, requests[0].lock_wait, [*queries, *state.list_queries(with_states)]
    )
    versions = {name: Version(*found) for name, found in zip(synced, all_versions, strict=True)}
    states = {TableName(schema, name): stored for found in all_states for schema, name, stored in found or ()}
    for (request, table, seen, choice), found_keys, found, sequences in zip(
        loads, all_keys, trees, all_sequences, strict=True
    ):
        # While we waited, another transfer may have validated a key, or made it NOT VALID.
        tree, current = to_tree(found), {key.identity: key for key in to_keys(found_keys)}
        if tree is None or tree.root.oid != table.oid or current.keys() != {key.identity for key in seen}:
            raise BusyError("the table or its foreign keys were changed meanwhile")
        name = request.target
        facts.tables[name] = TableFacts(
            table,
            tree,
            list(current.values()),
            choice.refresh(current),
            sequences,
            versions.get(name),
            states.get(name),
        )
    return facts


def plan_own_tables(request: LoadRequest, schema: SchemaFacts, keeps_state: bool) -> list[str]:
    """The statements that create the tables for receipts and sync states, where the load needs one that is missing."""
    return [
        *(receipts.plan_table(request, schema.receipts) if request.recovery is Recovery.RECEIPT else ()),
        *(state.plan_table(request, schema.states) if keeps_state else ()),
    ]
