"""Events, as the store records them."""

from datatrans.events import EventType
from datatrans.store.database import Db
from datatrans.store.schedule_schema import events
from datatrans.store.schema import now

_RECORD = events.insert().values(at=now())


def record_events(db: Db, *facts: tuple[EventType, str]) -> None:
    """Record (type, subject) pairs in the transaction that makes them true."""
    db.execute(_RECORD, [{"type": kind.value, "subject": subject.upper()} for kind, subject in facts])
