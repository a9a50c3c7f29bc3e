"""One snapshot for all tables of a run: holding it, reading in it, and noticing that it no longer serves."""

from collections.abc import Sequence

from datatrans.databases.postgres.session import Query, Session, has_state, literal, qualify
from datatrans.errors import DatatransError, PassingError, SnapshotLostError
from datatrans.model.names import TableName
from datatrans.model.snapshot import Snapshot

SNAPSHOT = "READ ONLY, ISOLATION LEVEL REPEATABLE READ"
_CHANGED = "has been emptied, rewritten or altered since the run's snapshot."
_EXPORT = "SELECT json_build_array(pg_export_snapshot(), pg_current_snapshot()::text)"
# A snapshot reads a table as empty if that was truncated or rewritten later. The catalog's tables show what
# the snapshot saw, and its functions what is there now.
_IS_INTACT = """
SELECT to_json(pg_current_snapshot()::text = $2 AND NOT EXISTS (
    SELECT FROM (SELECT to_regclass($1)::oid UNION ALL SELECT relid::oid FROM pg_partition_tree(to_regclass($1)) WHERE level > 0) member(oid)
    WHERE member.oid IS NOT NULL AND (
        SELECT relkind NOT IN ('r', 'm') OR relfilenode = pg_relation_filenode(oid) FROM pg_class WHERE oid = member.oid) IS NOT TRUE
) AND NOT EXISTS (
    SELECT FROM pg_class c WHERE c.oid = to_regclass($1) AND (
        ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), c.relname]::text[] COLLATE "C"
            <> (pg_identify_object_as_address('pg_class'::regclass, c.oid, 0)).object_names
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attname IS DISTINCT FROM
                   (pg_identify_object_as_address('pg_class'::regclass, c.oid, attnum)).object_names[3])
        OR c.relkind = 'p' AND (
            WITH RECURSIVE member(oid) AS (SELECT c.oid UNION ALL SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid)
            SELECT array_agg(oid ORDER BY oid) FROM member) <> ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid) ORDER BY 1))))
"""
# All that a statement has read is locked, below views too.
_ARE_OTHERS_INTACT = """
SELECT to_json(NOT EXISTS (
    SELECT FROM pg_locks l, LATERAL (SELECT max(relkind::text) AS kind, max(relfilenode) AS file FROM pg_class WHERE oid = l.relation) c
    WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND l.relation >= 16384
      AND CASE WHEN c.kind IS NULL THEN (pg_identify_object('pg_class'::regclass, l.relation, 0)).type !~ 'index|sequence'
               ELSE c.kind IN ('r', 'm') AND c.file <> pg_relation_filenode(l.relation) END))
"""


class ExportedSnapshot:
    """A connection of its own that only sits in its transaction. It takes no lock."""

    def __init__(self, like: Session) -> None:
        self._session = session = Session(like.connection, like.role, like.patience)
        # If its holder freezes, the server lets go.
        limit = f"SET LOCAL idle_in_transaction_session_timeout = {round(10_000 * like.patience)}"
        try:
            session.begin("datatrans snapshot", SNAPSHOT, [limit], [(_EXPORT,)])
            self.snapshot = Snapshot(*session.fetch_prepared(_EXPORT))
        except BaseException:
            session.close()
            raise

    def keep_alive(self) -> None:
        self._session.run("SELECT")

    def close(self) -> None:
        self._session.rollback()
        self._session.close()


def begin_snapshot(
    session: Session,
    table: TableName,
    name: str = "datatrans",
    shared: Snapshot | None = None,
    ask: Sequence[Query] = (),
) -> None:
    """Begin a transaction that reads the table, in a snapshot of its own unless one is `shared`."""
    joining = join_snapshot(shared)
    if shared and shared.name:
        ask = [ask_intact(table, shared), *ask]
    try:
        # A snapshot from before the lock would find a table that was just reloaded empty.
        session.begin(name, SNAPSHOT, [*joining, f"LOCK TABLE {qualify(table)} IN ACCESS SHARE MODE"], ask)
    except PassingError:
        raise
    except DatatransError as error:
        is_missing = has_state(error, "42P01", "3F000")
        # Materialised views and foreign tables take no LOCK, and column privileges allow none.
        if not (joining or is_missing or has_state(error, "42809", "42501")):
            raise
        try:
            session.begin(name, SNAPSHOT, joining)
        except DatatransError as refusal:
            if has_state(refusal, "22023", "42704", "55000"):
                raise SnapshotLostError("The session that held the run's snapshot has ended.") from None
            raise
        if joining and not is_missing:
            session.run(f"SELECT FROM {qualify(table)} LIMIT 0")
    if shared and shared.name and not session.fetch_prepared(*ask_intact(table, shared)):
        raise SnapshotLostError(f"{table} {_CHANGED}")


def join_snapshot(shared: Snapshot | None) -> list[str]:
    return [f"SET TRANSACTION SNAPSHOT {literal(shared.name)}"] if shared and shared.name else []


def ask_intact(table: TableName, shared: Snapshot) -> Query:
    return _IS_INTACT, qualify(table), shared.contents


def check_others_intact(session: Session, table: TableName, shared: Snapshot | None) -> None:
    """Call this after a view or a filter has read other tables."""
    if shared and shared.name and not session.fetch_prepared(_ARE_OTHERS_INTACT):
        raise SnapshotLostError(f"A table that {table} reads {_CHANGED}")
