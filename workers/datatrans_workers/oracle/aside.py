"""Foreign keys and triggers that are in a load's way.

DDL cannot be rolled back, so each is written into a table of the target before it is set aside. Whoever
comes next puts it back.
"""

import json
from dataclasses import asdict, replace
from typing import Any

from datatrans.errors import DatatransError, PassingError
from datatrans.names import TableName
from datatrans_workers.database import Order
from datatrans_workers.oracle.catalog import look_up
from datatrans_workers.oracle.keys import choose_name, define_key, has_key, read_key
from datatrans_workers.oracle.session import (
    NAME_TAKEN,
    NOT_ALLOWED,
    Session,
    has_code,
    ignoring,
    qualify,
    spell,
)
from datatrans_workers.portable.table import ForeignKey

_COLUMNS = "target VARCHAR2(512) NOT NULL, attempt VARCHAR2(100) NOT NULL, detail VARCHAR2(4000) NOT NULL"
_NO_SUCH_CONSTRAINT = "ORA-02443"
_NO_SUCH_TRIGGER = "ORA-04080"


class Aside:
    """What the loads of one table have set aside. Each method commits."""

    def __init__(self, session: Session, order: Order) -> None:
        self._session, self._order = session, order
        self._journal = _locate(order.target.schema)

    def drop_key(self, key: ForeignKey) -> None:
        self._note(asdict(key))
        # The load of its other table may have been quicker.
        with ignoring(_NO_SUCH_CONSTRAINT):
            self._session.run(f"ALTER TABLE {qualify(key.child)} DROP CONSTRAINT {spell(key.name)}")

    def disable_trigger(self, trigger: TableName) -> None:
        self._note({"trigger": trigger})
        try:
            self._session.run(f"ALTER TRIGGER {qualify(trigger)} DISABLE")
        except DatatransError as error:
            # Enabling it would be refused too, and would stop every later load.
            if has_code(error, NOT_ALLOWED):
                _strike_out(self._session, self._journal, {"trigger": trigger})
            raise

    def put_back(self, only_own: bool = False, but: tuple[ForeignKey, ...] = ()) -> dict[ForeignKey, str]:
        """Returns the keys that cannot come back yet, with the reason."""
        session, stuck = self._session, {}
        if look_up(session, self._journal) is None:
            return {}
        sql = f"SELECT attempt, detail FROM {qualify(self._journal)} WHERE target = :target"
        for attempt, text in session.query(sql, target=self._order.target.name):
            detail = json.loads(text)
            if only_own and attempt != self._order.session_name:
                continue
            if "trigger" in detail:
                with ignoring(_NO_SUCH_TRIGGER):
                    session.run(f"ALTER TRIGGER {qualify(TableName(*detail['trigger']))} ENABLE")
                _strike_out(session, self._journal, detail)
            elif (key := read_key(detail)) not in but:
                try:
                    if not restore_key(session, key):
                        _strike_out(session, self._journal, detail)
                except DatatransError as error:
                    if type(error) is PassingError:
                        raise
                    stuck[key] = str(error)
        return stuck

    def _note(self, detail: dict[str, Any]) -> None:
        session, order, journal = self._session, self._order, qualify(self._journal)
        if look_up(session, self._journal) is None:
            with ignoring(*NAME_TAKEN):
                session.run(f"CREATE TABLE {journal} ({_COLUMNS})")
        session.run(
            f"INSERT INTO {journal} (target, attempt, detail) VALUES (:target, :attempt, :detail)",
            target=order.target.name,
            attempt=order.session_name,
            detail=json.dumps(detail),
        )
        session.commit()


def restore_key(session: Session, key: ForeignKey) -> bool:
    """Add the key unless it is there. False if one of its tables is missing."""
    if not (look_up(session, key.child) and look_up(session, key.parent)):
        return False
    if not has_key(session, key):
        session.run(define_key(replace(key, name=choose_name(session, key.child, key.name))))
    for journal in {_locate(key.child.schema), _locate(key.parent.schema)}:
        if look_up(session, journal):
            _strike_out(session, journal, asdict(key))
    return True


def _locate(schema: str) -> TableName:
    return TableName(schema, "DATATRANS_ASIDE")


def _strike_out(session: Session, journal: TableName, detail: dict[str, Any]) -> None:
    session.run(f"DELETE FROM {qualify(journal)} WHERE detail = :detail", detail=json.dumps(detail))
    session.commit()
