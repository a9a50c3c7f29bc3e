"""Telling from `xmin` which rows have been written since the last load, and when that cannot be trusted."""

from typing import NamedTuple

from datatrans.databases.postgres.catalog.relation import PartitionTree
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID
from datatrans.databases.postgres.session import INCARNATION, Session
from datatrans.databases.postgres.sync.marks import Version

# A restore, a failover and a clone all start the server anew, and a rewrite gives the table another file.
# An enum's label can be renamed under every row that holds it.
_VERSION = f"""
SELECT json_build_array(md5(concat(
    {INCARNATION}, (SELECT oid FROM pg_database WHERE datname = current_database()),
    (SELECT array_agg(ROW(oid, relfilenode, relpersistence) ORDER BY oid) FROM pg_class
     WHERE oid = ANY (ARRAY(SELECT value::oid FROM json_array_elements_text($1)))),
    (SELECT array_agg(ROW(attnum, attname, atttypid, atttypmod) ORDER BY attnum) FROM pg_attribute
     WHERE attrelid = ($1::json ->> 0)::oid AND attnum > 0),
    (SELECT md5(string_agg(concat(oid, ' ', enumlabel), ' ' ORDER BY oid)) FROM pg_enum WHERE $2::bool))),
    pg_current_snapshot()::text)
"""
# Transaction ids in rows have 32 bits, and can only be compared across half of that.
_MAX_DISTANCE = 2**30


class _Snapshot(NamedTuple):
    oldest: int
    end: int
    running: frozenset[int]

    @classmethod
    def parse(cls, text: str) -> "_Snapshot":
        oldest, end, running = text.split(":")
        return cls(int(oldest), int(end), frozenset(map(int, filter(None, running.split(",")))))


def read_version(session: Session, tree: PartitionTree) -> Version:
    has_own_types = any(column.type_oid >= FIRST_USER_OID for column in tree.root.columns)
    return Version(*session.fetch_prepared(_VERSION, [member.oid for member in tree.members], has_own_types))


def find_newer(then: Version, now: Version, is_standby: bool = False) -> str | None:
    """A condition that is true of every row written since `then`. None if row versions cannot tell.

    It starts at the oldest transaction that was running then, since that one may have committed since.
    """
    old, new = _Snapshot.parse(then.snapshot), _Snapshot.parse(now.snapshot)
    # A run's snapshot may be older than the one that the last load read. A standby lists no running transactions.
    is_later = new.end > old.end or (
        new.end == old.end and (new.oldest == new.end if is_standby else new.running <= old.running)
    )
    if then.signature != now.signature or not is_later or new.end - old.oldest > _MAX_DISTANCE:
        return None
    return f"(age(xmin) <= (SELECT age('{old.oldest % 2**32}'::xid)) AND xmin <> '{int(then.writer)}'::xid)"
