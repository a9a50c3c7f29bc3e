"""Begins a load's transaction, and locks its table and those that its foreign keys involve."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from datatrans.actions import Method, Recovery
from datatrans.databases import checks
from datatrans.databases.postgres import sequences
from datatrans.databases.postgres.catalog.handle import TableHandle, ask_handle, find_handle
from datatrans.databases.postgres.catalog.keys import ForeignKey, ask_has_keys, ask_keys, list_keys
from datatrans.databases.postgres.catalog.relation import PartitionTree, ask_tree, describe
from datatrans.databases.postgres.catalog.versions import ask_version
from datatrans.databases.postgres.ddl.dependencies import ask_schema
from datatrans.databases.postgres.load import commits, receipts
from datatrans.databases.postgres.load.constraints import key_checks
from datatrans.databases.postgres.load.constraints.foreign_keys import KeyChoice, choose_keys, find_peer
from datatrans.databases.postgres.load.hints import Hints
from datatrans.databases.postgres.locks import Mode, lock_tables
from datatrans.databases.postgres.session import Query, Session, has_state, qualify
from datatrans.databases.postgres.sync import marks
from datatrans.databases.requests import LoadRequest
from datatrans.errors import BusyError, DatatransError

# A table or its schema is gone, is no table any more, or may no longer be used.
_OUTDATED_HINT = ("42P01", "3F000", "42809", "42501")


@dataclass(frozen=True)
class LockedTable:
    handle: TableHandle
    tree: PartitionTree
    keys: list[ForeignKey] = field(default_factory=list)
    choice: KeyChoice = field(default_factory=KeyChoice)


def begin_with_advisory_lock(
    session: Session, request: LoadRequest, then: Sequence[str] = (), ask: Sequence[Query] = ()
) -> None:
    """Begin once no other load of this table is open. This lock needs no privilege, and no table."""
    number = int.from_bytes(hashlib.sha256(qualify(request.target).encode()).digest()[:7])
    session.begin(request.session_name, then=[f"SELECT pg_advisory_xact_lock({number})", *then], ask=ask)


def choose_for_table(
    session: Session, request: LoadRequest, table: TableHandle, keys: list[ForeignKey], hints: Hints
) -> KeyChoice:
    """Keys can only be checked later under the table's lock, which makes those who delete parents wait."""
    return choose_keys(
        request,
        keys,
        lambda: (
            table.is_lockable
            and hints.may_suspend_keys()
            and session.fetch_prepared(*key_checks.ask_unaffected(request.target))
        ),
    )


class Locker:
    def __init__(self, session: Session, request: LoadRequest, hints: Hints) -> None:
        self._session, self._request, self._hints = session, request, hints
        self._mode = Mode.SHARE_ROW_EXCLUSIVE if request.action.keeps_rows else Mode.ACCESS_EXCLUSIVE
        self._handle: TableHandle | None = None
        self._is_locked = False

    def begin(self) -> bool:
        """Returns whether the table exists."""
        session, request = self._session, self._request
        self._is_locked = self._begin_with_lock()
        if not self._is_locked:
            name = request.target
            more = [
                ask_handle(name),
                ask_schema(name.schema) if self._hints.is_missing(name) else ask_keys(name),
            ]
            begin_with_advisory_lock(session, request, ask=more + self._list_questions_for_any())
        self._handle = find_handle(session, request.target)
        return self._handle is not None

    def lock(self) -> LockedTable | None:
        session, request, table = self._session, self._request, self._handle
        if table is None:
            return None
        checks.check_is_table(table.name, table.kind in "rp")
        seen = [] if self._is_locked else list_keys(session, table.name)
        choice = choose_for_table(session, request, table, seen, self._hints)

        if not self._is_locked:
            wanted = [(table, self._mode), *self._list_other_locks(seen, choice)]
            lock_tables(
                session, wanted, request.lock_wait, ask=[ask_keys(table.name), *self._list_questions()]
            )
        # While we waited, another transfer may have validated a key, or made it NOT VALID.
        keys = {} if self._is_locked else {key.identity: key for key in list_keys(session, table.name)}
        tree = describe(session, table.name)
        if tree is None or tree.root.oid != table.oid or keys.keys() != {key.identity for key in seen}:
            raise BusyError("the table or its foreign keys were changed meanwhile")
        self._hints.note_table(table, bool(keys))
        current = (
            [keys[key.identity] for key in some]
            for some in (choice.dropped, choice.checked_later, choice.replaced)
        )
        return LockedTable(table, tree, list(keys.values()), KeyChoice(*current))

    def lock_again(self) -> LockedTable | None:
        """After a user's SQL, which may have changed anything."""
        self._is_locked, self._handle = False, find_handle(self._session, self._request.target)
        return self.lock()

    def _begin_with_lock(self) -> bool:
        """Returns False if the table is not known to be plain, or turns out not to be."""
        session, request, hints = self._session, self._request, self._hints
        if (
            request.action.method is None
            or request.lock_wait.since
            or not (table := hints.find_plain(request))
        ):
            return False
        questions = [ask_handle(table.name), ask_has_keys(table.name), *self._list_questions()]
        if request.keeps_marks and table.name.schema in hints.schemas_with_marks:
            questions.append(marks.ask_mark(request))
        try:
            lock_tables(
                session,
                [(table, self._mode)],
                None,
                lambda locks: begin_with_advisory_lock(session, request, locks, questions),
            )
        except DatatransError as error:
            if not has_state(error, *_OUTDATED_HINT):
                raise
            hints.schemas_with_marks.clear()
            return False
        found = find_handle(session, table.name)
        return (
            found is not None
            and (found.oid, found.names) == (table.oid, table.names)
            and not session.fetch_prepared(*ask_has_keys(table.name))
        )

    def _list_other_locks(self, keys: list[ForeignKey], choice: KeyChoice) -> list[tuple[TableHandle, Mode]]:
        request, action, wanted = self._request, self._request.action, []
        for key in keys:
            if key in choice.dropped or action.method is Method.CREATE:
                mode = Mode.ACCESS_EXCLUSIVE
            elif (
                action.method is Method.APPLY_CHANGES and request.lock_wait.since and find_peer(request, key)
            ):
                # It may have met that table's load, with each in the other's way. Now the two take turns.
                mode = Mode.SHARE_UPDATE_EXCLUSIVE
            elif action.method is Method.APPLY_CHANGES or (
                key.is_outgoing and key not in choice.checked_later
            ):
                mode = Mode.ROW_SHARE
            else:
                continue
            wanted += [(key.child, mode), (key.parent, mode)]
        return wanted

    def _list_questions(self) -> list[Query]:
        """What the load will ask about its table, once that is locked."""
        request, name = self._request, self._request.target
        questions = [
            ask_tree(name),
            sequences.ask_sequences(name),
            *self._list_questions_for_any(),
        ]
        return [*questions, ask_version(name)] if request.keeps_marks else questions

    def _list_questions_for_any(self) -> list[Query]:
        request, questions = self._request, []
        if request.keeps_marks:
            questions.append(marks.ask_access(request))
        if request.recovery is Recovery.RECEIPT:
            questions.append(receipts.ask_access(request))
        # It gives the transaction an id, which a load that finds nothing to write can do without.
        return questions if request.action.method is Method.APPLY_CHANGES else [*questions, commits.ASK_MARK]
