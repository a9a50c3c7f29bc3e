"""PostgreSQL as a target."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from datatrans.errors import DatatransError
from datatrans.job import TableAction
from datatrans.placement import Placement
from datatrans_workers.database import Comparison, Forecast, Loaded, Order, Progress, Source
from datatrans_workers.postgres import links, receipts
from datatrans_workers.postgres.catalog import describe
from datatrans_workers.postgres.endpoint import Endpoint
from datatrans_workers.postgres.feed import open_feed
from datatrans_workers.postgres.foresight import foresee
from datatrans_workers.postgres.load import Load, begin_turn
from datatrans_workers.postgres.partitions import leave_out_alike
from datatrans_workers.postgres.session import qualify
from datatrans_workers.postgres.source import SNAPSHOT, PostgresSource
from datatrans_workers.postgres.split import list_left_over

_SEES_LOCK = """
SELECT to_json(true) FROM pg_locks WHERE locktype = 'advisory' AND classid = $1::oid AND objid = $2::oid
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# For each [source, target] pair: the tables that reading the one touches, and that loading the other does.
_OVERLAP = """
WITH RECURSIVE reach(pair, side, oid) AS (
    SELECT pair, side, to_regclass(name)::oid FROM json_array_elements($1) WITH ORDINALITY p(names, pair),
           json_array_elements_text(names) WITH ORDINALITY s(name, side)
    UNION
    SELECT pair, side, below.oid FROM reach, LATERAL (
        SELECT inhrelid FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
        WHERE inhparent = reach.oid AND c.relispartition
        UNION ALL
        SELECT d.refobjid FROM pg_rewrite r JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
        WHERE r.ev_class = reach.oid) below(oid))
SELECT json_build_array(min(pair) FILTER (WHERE side = 1), min(pair) FILTER (WHERE side = 2))
FROM reach WHERE oid IS NOT NULL GROUP BY oid HAVING count(DISTINCT side) = 2 LIMIT 1
"""


class PostgresTarget(Endpoint):
    role = "target"
    _load: Load | None = None

    def from_portable_name(self, name: str) -> str:
        return name

    def is_same_database(self, source: Source) -> bool:
        """A restored clone has the same identifier and OIDs; only a lock seen from both sides proves it."""
        high, low = secrets.randbits(31), secrets.randbits(31)
        self.session.begin(mode="READ ONLY", then=f"SELECT pg_advisory_xact_lock({high}, {low})")
        same = isinstance(source, PostgresSource) and bool(source.look(_SEES_LOCK, high, low))
        self.session.commit()
        return same

    def find_overlap(
        self, source: Source, placements: Sequence[Placement]
    ) -> tuple[Placement, Placement] | None:
        numbers = self.look(_OVERLAP, [[qualify(p.source), qualify(p.target)] for p in placements])
        return (placements[numbers[0] - 1], placements[numbers[1] - 1]) if numbers else None

    def load(self, order: Order, source: Source, progress: Progress) -> Loaded:
        self._load = Load(self.session, order, source, progress)
        return self._load.run()

    def commit(self) -> None:
        self.session.commit()
        self._load = None

    def rollback(self) -> None:
        load, self._load = self._load, None
        if load and load.staging:
            # If this fails too, the next attempt or the table's next split load drops it.
            with suppress(DatatransError):
                self.session.begin(then=f"DROP TABLE IF EXISTS {load.staging}")
                self.session.commit()
        self.session.rollback()

    def has_landed(self, order: Order, rows: int) -> bool:
        session, action, landed = self.session, order.job.table_action, False
        begin_turn(session, order)
        if action is TableAction.APPEND:
            landed = not receipts.write_receipt(session, order)
        elif action in (None, TableAction.SKIP) and (tree := describe(session, order.target)):
            left_out = (order.scope.naming.place(name, (order.source,)) for name in order.leave_out)
            count = session.ask(f"SELECT to_json(count(*)) FROM {tree.without(left_out).select_rows()}")
            landed = count == rows
        session.rollback()
        return landed

    def clear_up(self, order: Order) -> None:
        begin_turn(self.session, order)
        self.session.run(*(f"DROP TABLE {table}" for table in list_left_over(self.session, order)))
        self.session.commit()

    def complete_link(self, detail: dict[str, Any]) -> bool:
        return links.complete_link(self.session, detail)

    def foresee(self, order: Order, source: Source) -> Forecast:
        return foresee(self.session, order, source)

    def compare(self, order: Order, source: Source) -> Comparison:
        self.session.begin(mode=SNAPSHOT)
        table = describe(self.session, order.target)
        if table is None:
            raise DatatransError(f"The target has no table {order.target}.")
        feed = open_feed(order, source, self.session)
        feed.match(table.root.columns)
        return feed.compare(leave_out_alike(order, feed.tree, table).select_rows(), table.root.primary_key)
