"""Oracle as a target."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from datatrans.actions import Recovery
from datatrans.databases.blanking import check_unloaded
from datatrans.databases.oracle.attempts import end_earlier_attempts, name_attempt
from datatrans.databases.oracle.catalog import same_database
from datatrans.databases.oracle.catalog.tables import describe, look_up
from datatrans.databases.oracle.ddl import staging
from datatrans.databases.oracle.ddl.foreign_keys import read_key
from datatrans.databases.oracle.ddl.journal import DdlJournal, restore_key
from datatrans.databases.oracle.ddl.tables import OptionalFeature
from datatrans.databases.oracle.endpoint import OracleEndpoint
from datatrans.databases.oracle.load import receipts
from datatrans.databases.oracle.load.dry_run import dry_run
from datatrans.databases.oracle.load.hooks import to_statement
from datatrans.databases.oracle.load.load import OracleLoad
from datatrans.databases.oracle.load.locks import lock_tables
from datatrans.databases.oracle.rows.fetch import OracleRows
from datatrans.databases.oracle.session import qualify
from datatrans.databases.oracle.source import OracleSource
from datatrans.databases.portable import checksum
from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.protocol import FindDead, OpenTable, Source
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError
from datatrans.model.inspection import Comparison, TablePlan
from datatrans.model.names import TableName
from datatrans.model.run_table import Placement

log = logging.getLogger(__name__)


class OracleTarget(OracleEndpoint):
    role = "target"
    keeps_partitions = takes_batches = False
    _load: OracleLoad | None = None

    @cached_property
    def _refusals(self) -> dict[str, dict[OptionalFeature, str]]:
        """By token, what the server refused to the transfers that will be tried again."""
        return {}

    def is_same_database(self, source: Source) -> bool:
        return isinstance(source, OracleSource) and same_database.is_same_database(
            source.session, self.session
        )

    def find_overlap(
        self, source: Source, placements: Sequence[Placement]
    ) -> tuple[Placement, Placement] | None:
        assert isinstance(source, OracleSource)
        source.session.begin()
        by_target = {placement.target: placement for placement in placements}
        for read in placements:
            for table in same_database.list_read_tables(source.session, read.source) & by_target.keys():
                return read, by_target[table]
        return None

    def end_attempts(self, request: LoadRequest) -> None:
        end_earlier_attempts(self.session, request)

    @contextmanager
    def transaction(self, requests: Sequence[LoadRequest]) -> Iterator["_Transaction"]:
        [request] = requests
        transaction = _Transaction(self, request)
        self._load = load = transaction.load
        refusals = load._refusals
        try:
            yield transaction
        except DatatransError as error:
            if refusals and isinstance(error, BusyError):
                self._refusals[request.token] = refusals
            remedy, left = load.suggest_remedy(error), load.abandon()
            if not left:
                self._load = None
            if (message := load.add_advice(error)) != str(error) or remedy or left:
                sentence = message if message.endswith(";") else f"{message.rstrip('.')}."
                raise error.reword(" ".join(filter(None, (sentence, remedy, left)))) from None
            raise
        finally:
            if self._load:
                self.rollback()

    def commit(self) -> None:
        assert self._load is not None
        self._load.commit()
        self._load = None

    def rollback(self) -> None:
        load, self._load = self._load, None
        if load and (left := load.abandon()):
            log.warning(left)
        self.session.set_action(None)
        super().rollback()

    def has_committed(self, request: LoadRequest, rows: int, mark: str | None) -> bool | None:
        session, recovery, committed = self.session, request.recovery, False
        session.begin(name_attempt(request))
        # An earlier attempt takes effect by renaming its staging table, or by committing with the table locked.
        staging.drop_left_over(session, request)
        if look_up(session, request.target):
            lock_tables(session, [request.target])
            if recovery is Recovery.RECEIPT:
                committed = receipts.has_receipt(session, request)
            elif recovery is Recovery.ROW_COUNT:
                committed = self.count_rows(request) == rows
        session.rollback()
        return None if recovery is Recovery.REPEAT else committed

    def end_dead_attempts(self, find_dead: FindDead) -> None:
        """Ending a session takes ALTER SYSTEM, which only a transfer's own next attempt tries."""

    def clean_up(self, request: LoadRequest) -> None:
        self.session.begin(name_attempt(request))
        staging.drop_left_over(self.session, request)
        for key, reason in DdlJournal(self.session, request).restore().items():
            log.warning("Foreign key %s of %s stays dropped: %s", key.name, key.child, reason)

    def complete_link(self, detail: dict[str, Any]) -> bool:
        self.session.begin()
        return restore_key(self.session, read_key(detail))

    def run_statement(self, sql: str) -> None:
        self.session.begin()
        self.session.run(to_statement(sql))
        self.session.commit()

    def count_rows(self, request: LoadRequest) -> int:
        return int(self.session.fetch_value(f"SELECT COUNT(*) FROM {qualify(request.target)}"))

    def has_table(self, name: TableName) -> bool:
        self.session.begin()
        return look_up(self.session, name) is not None

    def dry_run(self, request: LoadRequest, table: OpenTable, plan: TablePlan) -> None:
        dry_run(self.session, request, table, plan)

    def compare(self, request: LoadRequest, table: OpenTable) -> Comparison:
        self.session.begin()
        ours = describe(self.session, request.target)
        if ours is None:
            raise DatatransError(f"The target has no table {request.target}.")
        theirs, rows = table.to_portable()
        column_mapping = ColumnMapping.by_name(
            theirs.columns, ours.columns, request.scope.naming.translate, request.job.convert
        )
        check_unloaded(request, table, column_mapping.list_unloaded(ours.columns))
        keys = theirs.primary_key, ours.primary_key
        return checksum.compare(rows, OracleRows(self.session, qualify(request.target)), column_mapping, keys)


class _Transaction:
    def __init__(self, target: "OracleTarget", request: LoadRequest) -> None:
        self._target, self._request, self._progress = target, request, None
        self.load = OracleLoad(target.session, request, self, target._refusals.pop(request.token, {}))

    def advance(self, rows: int, size: int) -> None:
        if self._progress:
            self._progress.advance(rows, size)

    def lock(self) -> list[TableName]:
        exists = self.load.begin()
        if self._request.action.method:
            self.load.lock()
        return [self._request.target] if exists else []

    def count_rows(self, request: LoadRequest) -> int:
        return self.load.count_rows()

    def plan(self, tables: Sequence[tuple[LoadRequest, OpenTable]]) -> "list[_Transaction] | None":
        return [self] if self.load.prepare(tables[0][1]) else None

    def describe(self) -> list[str]:
        raise NotImplementedError

    def stage(self, progress: Any) -> int:
        self._progress = progress
        return self.load.copy_rows()

    def publish(self) -> Any:
        return self.load.finish()

    def finish(self) -> None:
        pass

    def commit(self) -> None:
        self._target.commit()
