"""One table's load, in one transaction of the target."""

import hashlib

from datatrans.errors import BusyError, DatatransError, PassingError
from datatrans.job import TableAction, Verify
from datatrans_workers import rules
from datatrans_workers.database import Loaded, Order, Progress, Source
from datatrans_workers.postgres import receipts, reload, sequences
from datatrans_workers.postgres.catalog import Tree, describe
from datatrans_workers.postgres.feed import Feed, open_feed
from datatrans_workers.postgres.keys import ForeignKey, list_keys, restore_key
from datatrans_workers.postgres.locks import Handle, Mode, find_handle, lock_tables
from datatrans_workers.postgres.merge import INCOMING
from datatrans_workers.postgres.native_feed import NativeFeed
from datatrans_workers.postgres.partitions import leave_out_alike
from datatrans_workers.postgres.plan import LoadPlan, choose_keys, plan_load
from datatrans_workers.postgres.session import Session, has_state, qualify
from datatrans_workers.postgres.split import Split, can_split, locate_staging
from datatrans_workers.postgres.supplies import ALREADY_EXISTS, create_supplies

# Below this size, dropping and rebuilding indexes costs more than it saves.
_REBUILD_ABOVE = 1024 * 1024


def begin_turn(session: Session, order: Order) -> None:
    """Begin once no other load of this table is open. This lock needs no privilege, and no table."""
    number = int.from_bytes(hashlib.sha256(qualify(order.target).encode()).digest()[:7])
    session.begin(order.session_name, then=f"SELECT pg_advisory_xact_lock({number})")


class Load:
    def __init__(self, session: Session, order: Order, source: Source, progress: Progress) -> None:
        self._session, self._order, self._source, self._progress = session, order, source, progress
        self._keys: list[ForeignKey] = []
        self._dropped: list[ForeignKey] = []
        self.staging: str | None = None
        """A table that may have to be dropped if this load is rolled back."""

    def run(self) -> Loaded:
        session, order = self._session, self._order
        tried: list[str] = []
        while True:
            begin_turn(session, order)
            table = find_handle(session, order.target)
            if table and order.job.table_action is TableAction.SKIP:
                return Loaded(skipped=rules.EXISTS)
            old = self._lock(table) if table else None
            feed = open_feed(order, self._source, session)
            old = old and leave_out_alike(order, feed.tree, old)
            plan = plan_load(session, order, feed, old)
            if old and order.conditions:
                self._check_filter(feed, old)
            if misfits := feed.find_misfits():
                raise DatatransError(" ".join(misfits))
            if not plan.shared:
                break
            create_supplies(session, order.session_name, plan.shared, may_lose=plan.shared != tried)
            tried = plan.shared
        try:
            return self._execute(plan, feed, old)
        except DatatransError as error:
            raise self._reconsider(error, plan) from None

    def _check_filter(self, feed: Feed, old: Tree) -> None:
        """Within one database, a filter that reads the target would wait for this load's own lock for ever."""
        try:
            feed.check_readable()
        except BusyError:
            self._session.rollback()
            feed = open_feed(self._order, self._source, self._session)
            feed.match(old.root.columns)
            feed.check_readable()
            raise DatatransError(
                "Its query= reads a table that this load locks. Use table_action=APPEND or MERGE."
            ) from None

    def _lock(self, table: Handle) -> Tree:
        session, order = self._session, self._order
        rules.check_is_table(table.name, table.kind in "rp")
        keys = list_keys(session, table)
        dropped = choose_keys(order, keys)
        adds = order.job.table_action in (TableAction.APPEND, TableAction.MERGE)
        wanted = [(table, Mode.SHARE_ROW_EXCLUSIVE if adds else Mode.ACCESS_EXCLUSIVE)]
        for key in keys:
            if key in dropped or order.job.table_action is TableAction.REPLACE:
                wanted += [(key.child, Mode.ACCESS_EXCLUSIVE), (key.parent, Mode.ACCESS_EXCLUSIVE)]
            elif key.is_outgoing or order.job.table_action is TableAction.MERGE:
                wanted += [(key.child, Mode.ROW_SHARE), (key.parent, Mode.ROW_SHARE)]
        lock_tables(session, wanted)
        # While we waited, another transfer may have validated a key, or made it NOT VALID.
        self._keys = list_keys(session, table)
        old = describe(session, order.target)
        if old is None or old.root.oid != table.oid or _identify(self._keys) != _identify(keys):
            raise BusyError("the table or its foreign keys were changed meanwhile")
        self._dropped = [key for key in self._keys if _identify([key]) <= _identify(dropped)]
        return old

    def _execute(self, plan: LoadPlan, feed: Feed, old: Tree | None) -> Loaded:
        session, order = self._session, self._order
        is_new = old is None or plan.action == TableAction.REPLACE
        is_large = feed.tree.size > _REBUILD_ABOVE or feed.tree.root.kind == "v"
        if order.job.table_action is TableAction.APPEND:
            rules.check_first_landing(has_receipt=not receipts.write_receipt(session, order))
        if plan.uses_functions:
            session.open_path()
        # Rows may break a key that is NOT VALID only where the source has it so too.
        unchecked = feed.tree.root.list_unchecked()
        self._dropped = [
            k
            for k in self._dropped
            if k.is_valid or k.is_incoming or k.name in unchecked or k.find_peer(order)
        ]
        session.run(*(key.drop for key in self._dropped), *plan.before)
        if old and not is_new and plan.starts_empty and is_large:
            indexes = reload.set_indexes_aside(session, old)
            session.run(*indexes.before)
            plan.after[:0] = indexes.after

        opaque = feed.list_opaque()
        checksum = order.job.verify is Verify.CHECKSUM or bool(opaque)
        table = old
        if is_new and (checksum or sequences.has_sequences(feed.tree.root)):
            table = self._describe_new(feed)
        before = (
            self._sum_target(feed, table.select_rows())
            if table and checksum and plan.action == TableAction.APPEND
            else 0
        )
        if plan.merge:
            plan.merge.begin(session)
        rows = self._pour(plan, feed, old)
        if plan.merge:
            plan.merge.finish(session)
        if table and checksum:
            after = self._sum_target(feed, plan.merge.merged_rows if plan.merge else table.select_rows())
            rules.check_sums(feed.sum_source(), after - before, opaque)
        states = feed.read_sequences()
        feed.finish()

        # Deferred checks must run before their table can be altered, and fail here rather than at the commit.
        finishing = ["SET CONSTRAINTS ALL IMMEDIATE", *plan.after]
        if is_new or (old and old.root.is_owned):
            finishing.append(f"ANALYZE {qualify(order.target)}")
        else:
            plan.notes.append("fresh statistics (only the table's owner can ANALYZE)")
        session.run(*finishing)
        links = [link for key in self._dropped if (link := restore_key(session, order, key))]
        if table:
            loaded = {column.name for column in plan.columns}
            replaced = plan.starts_empty and not table.left_out
            plan.notes += sequences.move_sequences(session, table.root, loaded, states, replaced)
        return Loaded(rows, notes=plan.notes, links=[*plan.links, *links])

    def _pour(self, plan: LoadPlan, feed: Feed, old: Tree | None) -> int:
        into = INCOMING if plan.merge else qualify(self._order.target)
        # A key of the table to itself is checked after each statement, so its rows must come in one.
        is_linked = any(
            key.is_incoming and key.is_outgoing and key not in self._dropped for key in self._keys
        )
        if isinstance(feed, NativeFeed) and can_split(self._order, feed, old) and not is_linked:
            self.staging = locate_staging(self._order)
            return Split(self._order, feed, self._session, plan.columns, self._progress).pour(into)
        return feed.pour(into, self._progress)

    def _describe_new(self, feed: Feed) -> Tree:
        new = describe(self._session, self._order.target)
        assert new is not None
        return leave_out_alike(self._order, feed.tree, new)

    def _sum_target(self, feed: Feed, rows: str) -> int:
        if not any(column.type.startswith("reg") for column in feed.tree.root.columns):
            return feed.sum_target(rows)
        # How these types print depends on the search path.
        self._session.close_path()
        total = feed.sum_target(rows)
        self._session.open_path()
        return total

    def _reconsider(self, error: DatatransError, plan: LoadPlan) -> DatatransError:
        """Some errors only mean that another table of the run has to go first."""
        order = self._order
        if plan.action == "CREATE" and has_state(error, *ALREADY_EXISTS) and "pg_class_relname" in str(error):
            return BusyError(str(error))
        if has_state(error, "23503"):
            kept = [
                key
                for key in self._keys
                if key.is_outgoing and key not in self._dropped and key.find_peer(order)
            ]
            if any(key.is_droppable for key in kept):
                return BusyError(str(error))
            if kept:
                return PassingError(f"{error}. Only the table's owner can load it ahead of its parent.")
        if has_state(error, "23514") and "no partition" in str(error):
            return DatatransError(f"{error} Add the partition to the target.")
        if has_state(error, "22P02") and "for enum" in str(error):
            return DatatransError(
                f"{error}. Add the label to the target's type with ALTER TYPE ... ADD VALUE."
            )
        return error


def _identify(keys: list[ForeignKey]) -> set[tuple[int, str]]:
    return {(key.child.oid, key.name) for key in keys}
