"""What `plan` can tell about a load into PostgreSQL."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from datatrans.actions import Method
from datatrans.databases.follow.advice import list_problems
from datatrans.databases.postgres.catalog.handle import find_handle
from datatrans.databases.postgres.catalog.keys import ForeignKey
from datatrans.databases.postgres.client.diagnostics import has_state
from datatrans.databases.postgres.client.quoting import qualify
from datatrans.databases.postgres.client.session import Session
from datatrans.databases.postgres.load.constraints import key_checks
from datatrans.databases.postgres.load.constraints.foreign_keys import (
    choose_keys,
    find_peer,
    is_loaded_together,
)
from datatrans.databases.postgres.load.data_checks import parse_check, selects_boolean
from datatrans.databases.postgres.load.rewrites import MAY_REWRITE
from datatrans.databases.postgres.methods.apply_changes import ApplyChanges
from datatrans.databases.postgres.methods.create import Create
from datatrans.databases.postgres.methods.existing import ExistingTableMethod
from datatrans.databases.postgres.methods.facts import read_facts
from datatrans.databases.postgres.methods.method import PostgresMethod
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.postgres.swap.obstacles import describe_in_place
from datatrans.databases.postgres.transaction import plan_method
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.databases.rules.data_checks import BOOLEAN_HOOK
from datatrans.errors import DatatransError, PassingError
from datatrans.job import Swap
from datatrans.model.inspection import TablePlan
from datatrans.model.names import quote

_MAY = """
SELECT json_build_object(
    'database', has_database_privilege(current_database(), 'CREATE'),
    'temporary', has_database_privilege(current_database(), 'TEMPORARY'),
    'schema', (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
    'INSERT', bool_and(has_column_privilege($2::oid, name, 'INSERT')), 'TRUNCATE', has_table_privilege($2::oid, 'TRUNCATE'),
    'SELECT', bool_and(has_column_privilege($2::oid, name, 'SELECT')), 'DELETE', has_table_privilege($2::oid, 'DELETE'),
    'UPDATE', bool_and(has_column_privilege($2::oid, name, 'UPDATE')), 'hides_rows', row_security_active($2::oid))
FROM json_array_elements_text($3) c(name)
"""
_UNDEFINED = ("42P01", "42704", "3F000")
_IS_READ_BY = """
SELECT to_json(true) FROM pg_locks WHERE pid = $1::int AND relation = $2::oid
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_LACKS_KEY = """
SELECT to_json(to_regclass($1) IS NOT NULL AND NOT EXISTS (
    SELECT FROM pg_index WHERE indrelid = to_regclass($1) AND indisunique AND indpred IS NULL AND indexprs IS NULL
      AND (SELECT jsonb_agg(attname) <@ $2::jsonb AND count(*) = jsonb_array_length($2::jsonb) FROM pg_attribute
           WHERE attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1]))))
"""


def dry_run(session: Session, request: LoadRequest, table: OpenTable, result: TablePlan) -> None:
    may_suspend_keys = cache(partial(key_checks.may_suspend, session))
    begin = partial(session.begin, "", "READ ONLY", ())
    facts = read_facts(session, [request], lambda *queries: begin(queries), may_suspend_keys, is_dry=True)
    method = plan_method(session, request, table, facts)
    old, keys = method.inputs.old, method.keys
    result.statements, result.shared = method.describe(), list(method.inputs.shared.statements)
    result.notes = list(dict.fromkeys((*method.result.notes, *method.following.pending.values())))
    if old and old.partition:
        result.notes.append(f"The slice is loaded into partition {old.partition.name}.")
    if isinstance(method, ApplyChanges):
        result.notes.append(
            "Where the rows that differ can be found beforehand, only those are copied and compared."
        )
        result.notes += _describe_swap(method)
        if request.job.is_group and any(drift.column for drift in method.following.followed):
            result.notes.append(MAY_REWRITE)
        result.notes += (_describe_key(request, key) for key in keys)
    elif old and choose_keys(request, keys, lambda: old.handle.is_lockable).checked_later:
        result.notes += [] if may_suspend_keys() else [key_checks.advise_grant(session)]

    _parse_users_sql(method, result)
    result.problems += _find_missing_privileges(method)
    if isinstance(method, ExistingTableMethod):
        relaxed = {drift.relaxes for drift in (*method.following.followed, *method.following.unfollowed)}
        required = (
            c.name for c in method.target.root.columns if c.not_null and not (c.default or c.identity)
        )
        result.problems += checks.list_unfilled_columns(required, {*method.result.columns, *relaxed})
    result.problems += _find_missing_parent_keys(method)
    method.copier.check_readable()
    if old and request.read.conditions and isinstance(table, PostgresTable) and not request.action.keeps_rows:
        pid = table.session.fetch_prepared("SELECT to_json(pg_backend_pid())")
        # The savepoint of that check has ended, but its locks are still held.
        if session.fetch_prepared(_IS_READ_BY, pid, old.handle.oid):
            result.problems.append(checks.FILTER_READS_TARGET)
    result.problems += list_problems(request, table, method.copier.find_lossy_values(), method.following)


def _describe_swap(method: ApplyChanges) -> Iterator[str]:
    if not method.changes.deletes or method.request.rules.swap is Swap.NEVER or method.request.rules.slice:
        return
    if obstacle := method.find_swap_obstacle():
        yield describe_in_place(obstacle)
    elif method.source.is_large or method.target.is_large:
        yield "If many rows differ, a copy of the table is loaded beside it and swapped in."


def _describe_key(request: LoadRequest, key: ForeignKey) -> str:
    if is_loaded_together(request, key):
        return f"Foreign key {key.name} stays in force, and rows that break it fail the group."
    fails = f"the table fails, since this role does not own {key.child.name}"
    then = "it is dropped and added again" if key.is_droppable else fails
    if (peer := find_peer(request, key)) and replace(request, run_table=peer).action.updates:
        then = f"both its tables are loaded in one transaction. If the other is not queued, {then}"
    return f"If the changes break or fire foreign key {key.name}, {then}."


def _parse_users_sql(method: PostgresMethod, result: TablePlan) -> None:
    """A table that the load would create or alter is stood in for, as far as the target has its types."""
    session, request, table, prefix = method.session, method.request, qualify(method.request.target), ""
    if isinstance(method, Create) or method.result.followed:
        columns = (
            f"NULL::{column.type} AS {quote(column.name)}" for column in method.definition.root.columns
        )
        table = quote(request.target.name)
        prefix = f"WITH {table} AS (SELECT {', '.join(columns)})"
    method.use_target()
    if selects_boolean(session, request.rules.post_sql or "", table, prefix):
        result.notes.append(BOOLEAN_HOOK)
    for condition in request.checks:
        try:
            parse_check(session, condition, table, prefix)
        except PassingError:
            raise
        except DatatransError as error:
            if has_state(error, *_UNDEFINED) and _may_be_created(
                method, condition, is_type=has_state(error, "42704", "3F000")
            ):
                result.notes.append(
                    f"A check could not be tried, since the run has yet to create what it reads. {error}"
                )
            else:
                result.problems.append(str(error))


def _may_be_created(method: PostgresMethod, condition: str, is_type: bool) -> bool:
    named = (each.placement.target for each in method.request.scope.tables)
    missing = (
        name
        for name in named
        if name.name.lower() in condition.lower() and not find_handle(method.session, name)
    )
    return (is_type and bool(method.inputs.shared.statements)) or any(missing)


def _find_missing_parent_keys(method: PostgresMethod) -> Iterator[str]:
    request = method.request
    linked = {link.detail.get("name"): link.detail["parent"] for link in method.result.links}
    for key in method.source.root.constraints:
        peer = request.scope.find_by_source(*key.other)
        is_kept = (
            peer
            and key.name in linked
            and replace(request, run_table=peer).action.method is not Method.CREATE
        )
        if is_kept and method.session.fetch_prepared(
            _LACKS_KEY, qualify(linked[key.name]), key.other_columns
        ):
            columns = ", ".join(map(quote, key.other_columns or ()))
            yield f"Foreign key {key.name} needs a key that the target lacks: ALTER TABLE {qualify(linked[key.name])} ADD UNIQUE ({columns});"


def _find_missing_privileges(method: PostgresMethod) -> list[str]:
    name, action, old, missing = method.request.target, method.request.action, method.inputs.old, []
    creates, applies_changes = isinstance(method, Create), isinstance(method, ApplyChanges)
    stored = {column.name for column in old.tree.root.columns} if old else set()
    columns = [column.name for column in method.copier.columns if creates or column.name in stored]
    may = method.session.fetch_prepared(
        _MAY, name.schema, old.handle.oid if old and not creates else 0, columns
    )
    if may["schema"] is None and not may["database"]:
        missing.append("CREATE on the database")
    if may["schema"] is False and (
        creates or any(sql.startswith("CREATE") for sql in method.inputs.shared.statements)
    ):
        missing.append(f"CREATE on schema {name.schema}")
    if applies_changes and not may["temporary"]:
        missing.append("TEMPORARY on the database")
    if old and creates and not old.handle.is_owned:
        missing.append(f"ownership of {name}")
    needed = [
        "INSERT",
        *(["SELECT"] if applies_changes else ()),
        *(["UPDATE"] if applies_changes and action.updates else ()),
    ]
    needed += ["TRUNCATE"] if action.empties else ["DELETE"] if action.deletes else []
    missing += (f"{privilege} on {name}" for privilege in needed if may[privilege] is False)
    if may["hides_rows"]:
        missing.append(f"BYPASSRLS, since {name} has row-level security")
    return [f"The target's role lacks {privilege}." for privilege in missing]
