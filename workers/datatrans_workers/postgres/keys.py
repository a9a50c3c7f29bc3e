"""Foreign keys that are in a load's way: dropped, and added back in the same transaction."""

from dataclasses import dataclass

from datatrans.errors import DatatransError
from datatrans.names import TableName, quote
from datatrans.placement import Watch
from datatrans.store.links import Link
from datatrans_workers.database import Order
from datatrans_workers.postgres.links import add_key, build_key_link, list_leaves
from datatrans_workers.postgres.locks import Handle, select_handle, to_handle
from datatrans_workers.postgres.session import Session, has_state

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
    {select_handle("k.conrelid")}, {select_handle("k.confrelid")},
    k.conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'), k.convalidated, outgoing, incoming,
    has_any_column_privilege(k.confrelid, 'REFERENCES'),
    k.confupdtype IN ('c', 'n', 'd') AND NOT EXISTS (
        SELECT FROM pg_constraint p WHERE p.conrelid = k.confrelid AND p.contype = 'p' AND k.confkey <@ p.conkey
          -- In these types, equal keys are spelt alike, so a merge changes none.
          AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = p.conrelid AND attnum = ANY (k.confkey)
                          AND (atttypid NOT IN (20, 21, 23, 25, 1043, 1082, 1114, 1184, 2950) OR attcollation >= 16384)))
) ORDER BY k.conrelid, k.conname)
FROM (SELECT oid, bool_or(outgoing) AS outgoing, bool_or(incoming) AS incoming FROM touching
      WHERE parent = 0 GROUP BY oid) top, LATERAL (SELECT * FROM pg_constraint WHERE oid = top.oid OFFSET 0) k
"""


@dataclass(frozen=True)
class ForeignKey:
    child: Handle
    parent: Handle
    name: str
    definition: str
    comment: str | None
    is_valid: bool
    is_outgoing: bool
    is_incoming: bool
    may_refer: bool
    follows_updates: bool
    """Whether merging into the parent could change the child's rows."""

    @property
    def is_droppable(self) -> bool:
        return self.child.is_owned and self.may_refer

    @property
    def drop(self) -> str:
        return f"ALTER TABLE {self.child.sql} DROP CONSTRAINT {quote(self.name)}"

    def find_peer(self, order: Order) -> Watch | None:
        """The other table, if it is in the run."""
        if self.is_outgoing and self.is_incoming:
            return None
        other = self.parent if self.is_outgoing else self.child
        return order.scope.find_by_target(*other.names)


def list_keys(session: Session, table: Handle) -> list[ForeignKey]:
    found = session.query(_KEYS, table.oid) or ()
    return [ForeignKey(to_handle(child), to_handle(parent), *rest) for child, parent, *rest in found]


def restore_key(session: Session, order: Order, key: ForeignKey) -> Link | None:
    """Returns the link that is left to validate, if there is one."""
    peer = key.find_peer(order)
    add = add_key(key.child.name, key.name, key.definition, key.comment)
    if not key.is_valid:
        session.run(*add)
        return None
    if peer is None:
        try:
            session.run(*add)
        except DatatransError as error:
            if has_state(error, "23503"):
                raise DatatransError(f"{error} Copy both tables in one run, or mend the rows.") from None
            raise
        return None
    ours, theirs = order.watch.target_key, peer.target_key
    keys = (ours, theirs) if key.is_outgoing else (theirs, ours)
    children: list[TableName] = [key.child.name]
    if key.child.kind == "p":
        # A partitioned table takes no NOT VALID key. If the rows do not agree yet, its partitions stand in.
        try:
            session.run("SAVEPOINT key", *add, "RELEASE key")
            return None
        except DatatransError as error:
            if not has_state(error, "23503"):
                raise
            session.run("ROLLBACK TO key")
        children = list_leaves(session, key.child)
    for child in children:
        session.run(*add_key(child, key.name, f"{key.definition} NOT VALID", key.comment))
    return build_key_link(
        *keys, key.child.name, key.parent.name, key.name, key.definition, key.comment, is_added=True
    )
