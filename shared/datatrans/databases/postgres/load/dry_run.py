"""What `plan` can tell about a load into PostgreSQL."""

from collections.abc import Iterator
from dataclasses import replace

from datatrans.actions import Method
from datatrans.databases import checks
from datatrans.databases.drift import add_advice, list_problems
from datatrans.databases.postgres.catalog.handle import ask_handle, find_handle
from datatrans.databases.postgres.catalog.keys import ForeignKey, ask_keys, list_keys
from datatrans.databases.postgres.catalog.relation import ask_tree, describe
from datatrans.databases.postgres.ddl.drift import NULL_VIOLATION
from datatrans.databases.postgres.ddl.links import describe_link
from datatrans.databases.postgres.load.blanking import define_blanking
from datatrans.databases.postgres.load.constraints import key_checks
from datatrans.databases.postgres.load.constraints.foreign_keys import KeyChoice, choose_keys, define_restore
from datatrans.databases.postgres.load.hints import Hints
from datatrans.databases.postgres.load.locking import choose_for_table
from datatrans.databases.postgres.load.plan import LoadPlan, plan_load
from datatrans.databases.postgres.session import Session, qualify
from datatrans.databases.postgres.source import PostgresTable
from datatrans.databases.postgres.sync.staging import INCOMING, define_like
from datatrans.databases.protocol import OpenTable
from datatrans.databases.requests import LoadRequest
from datatrans.model.inspection import TablePlan
from datatrans.model.names import quote

_MAY = """
SELECT json_build_object(
    'database', has_database_privilege(current_database(), 'CREATE'),
    'temporary', has_database_privilege(current_database(), 'TEMPORARY'),
    'schema', (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1))
"""
_MAY_ON_TABLE = "SELECT to_json(has_table_privilege($1::oid, $2))"
_MAY_ON_COLUMNS = """
SELECT to_json(bool_and(has_column_privilege($1::oid, name, $2))) FROM json_array_elements_text($3) c(name)
"""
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
_HIDES_ROWS = "SELECT to_json(row_security_active($1::oid))"


def dry_run(
    session: Session, request: LoadRequest, table: OpenTable, result: TablePlan, hints: Hints
) -> None:
    name = request.target
    session.begin(
        mode="READ ONLY", ask=[ask_handle(name), ask_keys(name), ask_tree(name), (_MAY, name.schema)]
    )
    keys: list[ForeignKey] = []
    if handle := find_handle(session, request.target):
        checks.check_is_table(handle.name, handle.kind in "rp")
        keys = list_keys(session, name)
    old = describe(session, name)
    choice = choose_for_table(session, request, handle, keys, hints) if handle else KeyChoice()
    plan = plan_load(session, request, table, old, choice)
    unchecked = plan.source.root.list_unchecked()
    changes = plan.changes
    pre_sql, post_sql = checks.list_hooks(request, qualify(name))
    result.statements = [
        *plan.shared.statements,
        *([*pre_sql, *plan.before] if old else [*plan.before, *pre_sql]),
        *(define_blanking(plan.old, column) for column in plan.blanked if plan.old),
        *([define_like(INCOMING, changes.table, plan.copier.columns)] if changes else ()),
        plan.copier.build_copy_in(plan.into),
        *(
            [*changes.define_pairing("true"), changes.build_change("true", changes.deletes)]
            if changes
            else ()
        ),
        *plan.after,
        *plan.analyze,
        *filter(None, (key_checks.define_check(request, key, unchecked) for key in plan.checked_keys)),
        *(statement for key in plan.dropped_keys for statement in define_restore(request, key)),
        *post_sql,
        *(describe_link(link.detail) for link in plan.links),
    ]
    result.notes = [f"Not carried over: {note}" for note in plan.notes]
    may_lock = handle is not None and handle.is_lockable
    if choose_keys(request, keys, lambda: may_lock).checked_later and not (
        changes or hints.may_suspend_keys()
    ):
        result.notes.append(key_checks.advise_grant(session))
    if changes:
        result.notes.append(
            "Where the rows that differ can be found beforehand, only those are copied and compared."
        )
        result.notes += (
            f"If the changes break or set off foreign key {key.name}, "
            + (
                "it is dropped and added again."
                if key.is_droppable
                else f"the table fails, since this role does not own {key.child.name}."
            )
            for key in keys
        )
    result.problems += _find_missing_privileges(session, request, plan)
    if plan.old and not plan.is_new:
        required = (c.name for c in plan.old.root.columns if c.not_null and not (c.default or c.identity))
        relaxed = {
            drift.error[1] for drift in (*plan.followed, *plan.unfollowed) if drift.error[0] == NULL_VIOLATION
        }
        loaded = {c.name for c in plan.copier.columns}
        result.problems += checks.list_unfilled_columns(
            (name for name in required if f'"{name}"' not in relaxed), loaded
        )
    result.problems += _find_missing_parent_keys(session, request, plan)
    plan.copier.check_readable()
    if old and request.read.conditions and isinstance(table, PostgresTable) and not request.action.keeps_rows:
        pid = table.session.fetch_prepared("SELECT to_json(pg_backend_pid())")
        # The savepoint of that check has ended, but its locks are still held.
        if session.fetch_prepared(_IS_READ_BY, pid, old.root.oid):
            result.problems.append(checks.FILTER_READS_TARGET)
    result.problems += (add_advice(lossy, plan.unfollowed) for lossy in plan.copier.find_lossy_values())
    result.problems += list_problems(table, plan.unfollowed)


def _find_missing_parent_keys(session: Session, request: LoadRequest, plan: LoadPlan) -> Iterator[str]:
    linked = {link.detail.get("name"): link.detail["parent"] for link in plan.links}
    for key in plan.source.root.constraints:
        peer = request.scope.find_by_source(*key.other)
        if (
            key.name not in linked
            or not peer
            or replace(request, run_table=peer).action.method is Method.CREATE
        ):
            continue
        if session.fetch_prepared(_LACKS_KEY, qualify(linked[key.name]), key.other_columns):
            columns = ", ".join(map(quote, key.other_columns or ()))
            yield f"Foreign key {key.name} needs a key that the target lacks: ALTER TABLE {qualify(linked[key.name])} ADD UNIQUE ({columns});"


def _find_missing_privileges(session: Session, request: LoadRequest, plan: LoadPlan) -> list[str]:
    may, missing = session.fetch_prepared(_MAY, request.target.schema), []
    old, creates = plan.old, plan.is_new
    if may["schema"] is None and not may["database"]:
        missing.append("CREATE on the database")
    if may["schema"] is False and (
        creates or any(statement.startswith("CREATE") for statement in plan.shared.statements)
    ):
        missing.append(f"CREATE on schema {request.target.schema}")
    if plan.changes and not may["temporary"]:
        missing.append("TEMPORARY on the database")
    if old and creates and not old.root.is_owned:
        missing.append(f"ownership of {request.target}")
    if old and not creates:
        oid, columns = old.root.oid, [column.name for column in plan.copier.columns if not column.is_added]
        on_columns = ("INSERT", *(("SELECT", "UPDATE") if plan.changes else ()))
        session.prefetch(
            *((_MAY_ON_COLUMNS, oid, privilege, columns) for privilege in on_columns),
            *((_MAY_ON_TABLE, oid, privilege) for privilege in ("TRUNCATE", "DELETE")),
            (_HIDES_ROWS, oid),
        )
        for privilege in on_columns:
            if session.fetch_prepared(_MAY_ON_COLUMNS, oid, privilege, columns) is False:
                missing.append(f"{privilege} on {request.target}")
        if request.action.empties and not session.fetch_prepared(_MAY_ON_TABLE, oid, "TRUNCATE"):
            missing.append(f"TRUNCATE on {request.target}")
        if request.action.deletes and not session.fetch_prepared(_MAY_ON_TABLE, oid, "DELETE"):
            missing.append(f"DELETE on {request.target}")
        if session.fetch_prepared(_HIDES_ROWS, oid):
            missing.append(f"BYPASSRLS, since {request.target} has row-level security")
    return [f"The target's role lacks {privilege}." for privilege in missing]
