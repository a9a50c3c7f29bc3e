"""Brings a store to this version's schema, safely when several processes start together."""

import fcntl
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from datatrans.errors import UsageError
from datatrans.store import schedule_schema, schema

if TYPE_CHECKING:
    from datatrans.store.database import Store

REVISION = "0001"
_LOCK = 0x64617461_7472616E
_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


def upgrade(store: "Store") -> str:
    """Returns the installation's id. A current store is only read."""
    with store.read() as db:
        is_current = _revision(db) == REVISION
    if not is_current:
        with open(store.settings.home / "upgrade.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _change_schema(store)
    with store.read() as db:
        installation = db.execute(schema.installation.select()).one()
    store.cipher.decrypt(installation.key_check)
    return str(installation.id)


def _change_schema(store: "Store") -> None:
    if isinstance(store.settings.store, Path):
        with store.read() as db:
            db.exec_driver_sql("PRAGMA journal_mode = WAL")
    with store.write() as db:
        if db.dialect.name == "postgresql":
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
        if revision := _revision(db):
            if revision != REVISION:
                migrate(db)
            return
        # A new store skips Alembic, whose import would take longer than a small job.
        schedule_schema.metadata.create_all(db, checkfirst=False)
        _version.create(db)
        db.execute(_version.insert().values(version_num=REVISION))
        db.execute(
            schema.installation.insert().values(id=secrets.token_hex(8), key_check=store.cipher.encrypt(""))
        )


def _revision(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table(_version.name):
        return None
    revision: str | None = db.scalar(_version.select())
    if revision is not None and revision > REVISION:
        raise UsageError(
            f"The store has format {revision}, and this datatrans knows formats up to {REVISION}. "
            "Upgrade datatrans on this machine."
        )
    return revision


def migrate(db: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "datatrans.store:migrations")
    command.upgrade(config, REVISION)
