"""Foreign keys that are in a load's way: dropped, and added back in the same transaction."""

from contextlib import nullcontext
from dataclasses import dataclass

from datatrans.databases.postgres.ddl.links import add_key, build_key_link, list_leaves
from datatrans.databases.postgres.locks import TableHandle, select_handle, to_handle
from datatrans.databases.postgres.session import Session, has_state
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError
from datatrans.model.link import Link
from datatrans.model.names import quote
from datatrans.model.run_table import RunTable

_NAMES = """ARRAY(SELECT attname FROM unnest(k.{1}) WITH ORDINALITY u(number, place)
    JOIN pg_attribute ON attrelid = k.{0} AND attnum = number ORDER BY place)"""
# pg_partition_tree would wait for locks, so the partitions are found through pg_inherits.
_KEYS = f"""
WITH RECURSIVE member(oid) AS (
    SELECT $1::oid
    UNION ALL
    SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid
    WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid)
), touching(oid, parent, outgoing, incoming) AS (
    SELECT k.oid, k.conparentid, k.conrelid IN (SELECT oid FROM member), k.confrelid IN (SELECT oid FROM member)
    FROM member, LATERAL (SELECT DISTINCT tgconstraint FROM pg_trigger WHERE tgrelid = member.oid) t,
         LATERAL (SELECT * FROM pg_constraint WHERE oid = t.tgconstraint AND contype = 'f' OFFSET 0) k
    UNION
    SELECT k.oid, k.conparentid, outgoing, incoming
    FROM touching, LATERAL (SELECT * FROM pg_constraint WHERE oid = touching.parent OFFSET 0) k
)
SELECT json_agg(json_build_array(
    k.oid::bigint, {select_handle("k.conrelid")}, {select_handle("k.confrelid")},
    k.conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'), k.convalidated, outgoing, incoming,
    has_any_column_privilege(k.confrelid, 'REFERENCES'),
    k.confdeltype <> 'a', k.confupdtype <> 'a', {_NAMES.format("conrelid", "conkey")}, {_NAMES.format("confrelid", "confkey")},
    (SELECT greatest(relpages, 0) * (NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = ANY (k.conkey)))::int
     FROM pg_class c WHERE c.oid = k.conrelid)
) ORDER BY k.conrelid, k.conname)
FROM (SELECT oid, bool_or(outgoing) AS outgoing, bool_or(incoming) AS incoming FROM touching
      WHERE parent = 0 GROUP BY oid) top, LATERAL (SELECT * FROM pg_constraint WHERE oid = top.oid OFFSET 0) k
"""


@dataclass(frozen=True)
class ForeignKey:
    oid: int
    child: TableHandle
    parent: TableHandle
    name: str
    definition: str
    comment: str | None
    is_valid: bool
    is_outgoing: bool
    is_incoming: bool
    may_refer: bool
    acts_on_delete: bool
    acts_on_update: bool
    """Whether the key does more than check at the statement's end: it cascades, sets a value or restricts."""
    columns: list[str]
    parent_columns: list[str]
    unindexed_pages: int
    """The child's size, if no index serves the key. Otherwise 0."""

    @property
    def is_droppable(self) -> bool:
        return self.child.is_owned and self.may_refer

    @property
    def drop(self) -> str:
        return f"ALTER TABLE {self.child.sql} DROP CONSTRAINT {quote(self.name)}"

    def find_peer(self, request: LoadRequest) -> RunTable | None:
        """The other table, if it is in the run."""
        if self.is_outgoing and self.is_incoming:
            return None
        other = self.parent if self.is_outgoing else self.child
        return request.scope.find_by_target(*other.names)


def list_keys(session: Session, table: TableHandle) -> list[ForeignKey]:
    found = session.fetch_prepared(_KEYS, table.oid) or ()
    return [
        ForeignKey(oid, to_handle(child), to_handle(parent), *rest) for oid, child, parent, *rest in found
    ]


def choose_keys(request: LoadRequest, keys: list[ForeignKey]) -> list[ForeignKey]:
    """The foreign keys to drop for the load. One that writes only changes decides once it has seen them."""
    strategy, chosen = request.strategy, []
    for key in [] if strategy.finds_changes else keys:
        if key.is_incoming and (strategy.drops_table or strategy.empties) and not key.is_outgoing:
            check_droppable(request, key)
            chosen.append(key)
        elif key.is_outgoing and key.is_droppable and _is_better_dropped(request, key):
            chosen.append(key)
    return chosen


def check_droppable(request: LoadRequest, key: ForeignKey) -> None:
    if not key.is_droppable:
        raise DatatransError(
            f"Foreign key {key.name} of {key.child.name} must be dropped and added again for {request.strategy.name}, "
            "which only that table's owner can do. Connect as the owner."
        )


def may_drop(request: LoadRequest, key: ForeignKey, unchecked: set[str]) -> bool:
    """Rows may break a key that is NOT VALID only where the source has it so too, among its `unchecked`."""
    return bool(key.is_valid or key.is_incoming or key.name in unchecked or key.find_peer(request))


def _is_better_dropped(request: LoadRequest, key: ForeignKey) -> bool:
    """Whether one of the table's own keys could refuse rows that are right."""
    if request.strategy.drops_table:
        return False
    if not key.is_valid or (key.is_incoming and not request.strategy.keeps_rows):
        return True
    peer = key.find_peer(request)
    return peer is not None and request.rest_of_run.is_pending(peer)


def define_restore(request: LoadRequest, key: ForeignKey) -> list[str]:
    """A key to another table of the run comes back NOT VALID, except on a partitioned table, which takes none."""
    is_deferred = key.is_valid and key.find_peer(request) and key.child.kind != "p"
    return add_key(
        key.child.name,
        key.name,
        f"{key.definition} NOT VALID" if is_deferred else key.definition,
        key.comment,
    )


def restore_key(session: Session, request: LoadRequest, key: ForeignKey) -> Link | None:
    """Returns the link that is left to validate, if there is one."""
    peer, add = key.find_peer(request) if key.is_valid else None, define_restore(request, key)
    try:
        with session.savepoint() if peer and key.child.kind == "p" else nullcontext():
            session.run(*add)
        if peer is None or key.child.kind == "p":
            return None
    except DatatransError as error:
        if not has_state(error, "23503"):
            raise
        if peer is None:
            raise DatatransError(f"{error} Copy both tables in one run, or fix the rows.") from None
        # The rows do not agree yet, so the partitions hold the key in their table's place.
        for child in list_leaves(session, key.child):
            session.run(*add_key(child, key.name, f"{key.definition} NOT VALID", key.comment))
    ours, theirs = request.run_table.target_key, peer.target_key
    keys = (ours, theirs) if key.is_outgoing else (theirs, ours)
    return build_key_link(
        *keys, key.child.name, key.parent.name, key.name, key.definition, key.comment, is_added=True
    )
