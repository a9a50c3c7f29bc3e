"""Foreign keys and inheritance between two tables of a run, completed once both are in place."""

from typing import Any

from datatrans.databases.postgres.catalog.handle import TableHandle, ask_handle, find_handle
from datatrans.databases.postgres.catalog.relation import to_names
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.session import Session, has_state, literal, qualify
from datatrans.errors import DatatransError
from datatrans.model.link import Link
from datatrans.model.names import TableName, quote
from datatrans.model.run_table import RunTable

_IS_VALID = (
    "SELECT to_json(convalidated) FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2"
)
_SIZE = "SELECT to_json(pg_relation_size($1::oid))"
# Up to this size, validating a key takes about as long as the commit that would let writers in meanwhile.
_MAX_QUICK_BYTES = 1024 * 1024
_INHERITS = "SELECT to_json(true) FROM pg_inherits WHERE inhrelid = $1::oid AND inhparent = $2::oid"
_LAXER = """
SELECT json_agg(attname) FROM pg_attribute c JOIN pg_attribute p USING (attname)
WHERE c.attrelid = $1::oid AND p.attrelid = $2::oid AND p.attnotnull AND NOT c.attnotnull AND NOT EXISTS (
    SELECT FROM pg_constraint WHERE conrelid = p.attrelid AND contype = 'n' AND connoinherit AND conkey[1] = p.attnum)
"""
# pg_partition_tree would lock the partitions, out of the order that keeps transfers from deadlocking.
_LEAVES = """
WITH RECURSIVE member(oid) AS (
    SELECT to_regclass($1)::oid UNION ALL SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid)
SELECT json_agg(json_build_array(nspname, relname)) FROM member
JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'r'
"""


def label_key(child: TableName, name: str) -> str:
    return f"foreign key {name} of {child}"


def build_key_link(
    child_key: str, parent_key: str, child: TableName, parent: TableName, name: str, definition: str,
    comment: str | None, is_added: bool = False,
) -> Link:  # fmt: skip
    detail = {"child": child, "parent": parent, "name": name, "definition": definition, "comment": comment}
    return Link(child_key, parent_key, label_key(child, name), {**detail, "is_added": is_added})


def build_inherit_link(child: RunTable, parent: RunTable) -> Link:
    detail = {"child": child.placement.target, "parent": parent.placement.target}
    label = f"inheritance of {detail['child']} from {detail['parent']}"
    return Link(child.target_key, parent.target_key, label, detail)


def add_key(child: TableName, name: str, definition: str, comment: str | None) -> list[str]:
    statements = [f"ALTER TABLE {qualify(child)} ADD CONSTRAINT {quote(name)} {definition}"]
    if comment:
        statements.append(f"COMMENT ON CONSTRAINT {quote(name)} ON {qualify(child)} IS {literal(comment)}")
    return statements


def describe_link(detail: dict[str, Any]) -> str:
    """The statement that the link amounts to."""
    child, parent = to_names([detail["child"], detail["parent"]])
    if "name" in detail:
        return add_key(child, detail["name"], detail["definition"], None)[0]
    return f"ALTER TABLE {qualify(child)} INHERIT {qualify(parent)}"


def list_leaves(session: Session, table: TableName) -> list[TableName]:
    return list(to_names(session.fetch_prepared(_LEAVES, qualify(table))))


def complete_link(session: Session, detail: dict[str, Any]) -> bool:
    names = to_names([detail["child"], detail["parent"]])
    session.begin(ask=[*map(ask_handle, names), (_IS_VALID, qualify(names[0]), detail.get("name", ""))])
    child, parent = (find_handle(session, name) for name in names)
    session.open_path()
    if child is None or parent is None:
        session.commit()
        return False
    if "name" in detail:
        holders = [child.name, *(list_leaves(session, child.name) if child.kind == "p" else ())]
        # A key that was there and is gone has been dropped on purpose.
        if not detail["is_added"] or any(
            session.fetch_prepared(_IS_VALID, qualify(table), detail["name"]) is not None for table in holders
        ):
            _complete_key(session, child, parent, detail)
    else:
        _complete_inheritance(session, child, parent, describe_link(detail))
    session.commit()
    return True


def _complete_inheritance(session: Session, child: TableHandle, parent: TableHandle, statement: str) -> None:
    """Before 18, a child could drop a NOT NULL that it had inherited, but it cannot join its parent without it."""
    lock_tables(session, [(child, Mode.ACCESS_EXCLUSIVE), (parent, Mode.SHARE_UPDATE_EXCLUSIVE)])
    if session.fetch_prepared(_INHERITS, child.oid, parent.oid):
        return
    if laxer := session.fetch_prepared(_LAXER, child.oid, parent.oid) or []:
        lock_tables(session, [(parent, Mode.ACCESS_EXCLUSIVE)])
    alters = [f"ALTER TABLE ONLY {parent.sql} ALTER {quote(name)}" for name in laxer]
    session.run(
        *(f"{alter} DROP NOT NULL" for alter in alters),
        statement,
        *(f"{alter} SET NOT NULL" for alter in alters),
    )


def _complete_key(session: Session, child: TableHandle, parent: TableHandle, detail: dict[str, Any]) -> None:
    name, definition, comment = detail["name"], detail["definition"], detail["comment"]

    def is_valid(table: TableName) -> bool | None:
        found: bool | None = session.fetch_prepared(_IS_VALID, qualify(table), name)
        return found

    stays_unchecked = definition.endswith((" NOT VALID", " NOT ENFORCED"))
    if is_valid(child.name) is None and (child.kind != "p" or stays_unchecked):
        ask_size = _SIZE, child.oid
        lock_tables(
            session, [(child, Mode.SHARE_ROW_EXCLUSIVE), (parent, Mode.SHARE_ROW_EXCLUSIVE)], ask=[ask_size]
        )
        is_quick = (
            not stays_unchecked
            and parent.kind != "p"
            and session.fetch_prepared(*ask_size) <= _MAX_QUICK_BYTES
        )
        if is_quick and _try_adding(session, add_key(child.name, name, definition, comment)):
            return
        session.defer(
            *add_key(child.name, name, definition if stays_unchecked else f"{definition} NOT VALID", comment)
        )
        # The key guards new rows from here on, even if the old ones fail its validation.
        session.commit()
        detail["is_added"] = True
        session.begin(ask=[(_IS_VALID, child.sql, name)])
        session.open_path()
    if stays_unchecked or is_valid(child.name):
        return
    if "p" not in (child.kind, parent.kind):
        lock_tables(session, [(child, Mode.SHARE_UPDATE_EXCLUSIVE), (parent, Mode.ROW_SHARE)])
        session.defer(f"ALTER TABLE {child.sql} VALIDATE CONSTRAINT {quote(name)}")
        return
    # VALIDATE does not reach the hidden copies that a key has for partitions, so it is made anew.
    lock_tables(session, [(child, Mode.ACCESS_EXCLUSIVE), (parent, Mode.ACCESS_EXCLUSIVE)])
    if not is_valid(child.name):
        holders = list_leaves(session, child.name) if child.kind == "p" else [child.name]
        drops = [f"ALTER TABLE {qualify(table)} DROP CONSTRAINT IF EXISTS {quote(name)}" for table in holders]
        try:
            with session.savepoint():
                session.defer(*drops, *add_key(child.name, name, definition, comment))
        except DatatransError as error:
            if has_state(error, "23503") and child.kind == "p":
                _add_to_partitions(session, holders, detail)
            raise


def _try_adding(session: Session, statements: list[str]) -> bool:
    """Returns False if a row breaks the key."""
    try:
        with session.savepoint():
            session.defer(*statements)
    except DatatransError as error:
        if not has_state(error, "23503"):
            raise
        return False
    return True


def _add_to_partitions(session: Session, leaves: list[TableName], detail: dict[str, Any]) -> None:
    """Before 18 a partitioned table takes no NOT VALID key, so its partitions guard new rows until the old ones pass."""
    name = detail["name"]
    session.prefetch(*((_IS_VALID, qualify(leaf), name) for leaf in leaves))
    for leaf in [leaf for leaf in leaves if session.fetch_prepared(_IS_VALID, qualify(leaf), name) is None]:
        session.defer(*add_key(leaf, name, f"{detail['definition']} NOT VALID", detail["comment"]))
    session.commit()
    detail["is_added"] = True
