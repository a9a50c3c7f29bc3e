"""Oracle as a target."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from datatrans.errors import DatatransError
from datatrans.job import TableAction
from datatrans.placement import Placement
from datatrans_workers.database import Comparison, Forecast, Loaded, Order, Progress, Source
from datatrans_workers.oracle import receipts, sameness, staging
from datatrans_workers.oracle.aside import Aside, restore_key
from datatrans_workers.oracle.catalog import describe, look_up
from datatrans_workers.oracle.endpoint import ORDINARY, Endpoint
from datatrans_workers.oracle.foresight import foresee
from datatrans_workers.oracle.keys import read_key
from datatrans_workers.oracle.load import Load, name_program
from datatrans_workers.oracle.locks import lock_tables
from datatrans_workers.oracle.rows import OracleRows
from datatrans_workers.oracle.session import NO_SUCH_TABLE, NOT_ALLOWED, ignoring, qualify
from datatrans_workers.oracle.source import OracleSource
from datatrans_workers.portable import digest
from datatrans_workers.portable.pairing import Pairing

log = logging.getLogger(__name__)
_ATTEMPTS = "SELECT sid, serial#, program FROM v$session WHERE username = :login AND program LIKE :program"
_ENDED_OR_ENDING = ("ORA-00030", "ORA-00031")


class OracleTarget(Endpoint):
    role = "target"
    _load: Load | None = None

    def from_portable_name(self, name: str) -> str:
        return name.upper() if ORDINARY.fullmatch(name) and name.upper().lower() == name else name

    def is_same_database(self, source: Source) -> bool:
        return isinstance(source, OracleSource) and sameness.is_same_database(source.session, self.session)

    def find_overlap(
        self, source: Source, placements: Sequence[Placement]
    ) -> tuple[Placement, Placement] | None:
        assert isinstance(source, OracleSource)
        source.session.begin()
        by_target = {placement.target: placement for placement in placements}
        for read in placements:
            for table in sameness.list_read_tables(source.session, read.source) & by_target.keys():
                return read, by_target[table]
        return None

    def end_attempts(self, order: Order) -> None:
        session = self.session
        session.begin()
        with ignoring(NO_SUCH_TABLE, NOT_ALLOWED):
            for sid, serial, program in session.query(
                _ATTEMPTS, login=session.user, program=name_program(order, "%")
            ):
                if int(program.rpartition("-")[2]) < order.attempt and sid != session.client.session_id:
                    with ignoring(*_ENDED_OR_ENDING):
                        session.run(f"ALTER SYSTEM KILL SESSION '{sid:d},{serial:d}' IMMEDIATE")

    def load(self, order: Order, source: Source, progress: Progress) -> Loaded:
        self._load = load = Load(self.session, _whole(order), progress)
        try:
            return load.run(source)
        except DatatransError as error:
            if left := load.abandon():
                raise type(error)(f"{error} {left}") from None
            self._load = None
            raise

    def commit(self) -> None:
        assert self._load is not None
        self._load.commit()
        self._load = None

    def rollback(self) -> None:
        load, self._load = self._load, None
        if load and (left := load.abandon()):
            log.warning(left)
        super().rollback()

    def has_landed(self, order: Order, rows: int) -> bool:
        session, action, landed = self.session, order.job.table_action, False
        session.begin()
        # An earlier attempt lands by renaming its staging table, or by committing with the table locked.
        staging.sweep(session, order)
        if look_up(session, order.target):
            lock_tables(session, [order.target])
            if action is TableAction.APPEND:
                landed = receipts.has_receipt(session, order)
            elif action in (None, TableAction.SKIP):
                landed = session.ask(f"SELECT COUNT(*) FROM {qualify(order.target)}") == rows
        session.rollback()
        return landed

    def clear_up(self, order: Order) -> None:
        self.session.begin()
        staging.sweep(self.session, order)
        for key, reason in Aside(self.session, order).put_back().items():
            log.warning("Foreign key %s of %s stays set aside: %s", key.name, key.child, reason)

    def complete_link(self, detail: dict[str, Any]) -> bool:
        self.session.begin()
        return restore_key(self.session, read_key(detail))

    def foresee(self, order: Order, source: Source) -> Forecast:
        return foresee(self.session, _whole(order), source)

    def compare(self, order: Order, source: Source) -> Comparison:
        self.session.begin()
        ours = describe(self.session, order.target)
        if ours is None:
            raise DatatransError(f"The target has no table {order.target}.")
        theirs, rows = source.open_portable(_whole(order))
        pairing = Pairing.by_name(
            theirs.columns, ours.columns, order.scope.naming.translate, order.job.convert
        )
        keys = theirs.primary_key, ours.primary_key
        return digest.compare(rows, OracleRows(self.session, qualify(order.target)), pairing, keys)


def _whole(order: Order) -> Order:
    """Here a partition that is copied by itself gets a table of its own, so its parent still needs its rows."""
    return replace(order, leave_out=order.watch.placement.excluded)
