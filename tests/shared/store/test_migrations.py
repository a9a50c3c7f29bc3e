import re

import pytest
import sqlalchemy as sa

from datatrans.store.schema import metadata
from datatrans.store.upgrade import migrate
from tests.support.schemas import dump_schema


def build(url, make):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as db:
        make(db)
        db.exec_driver_sql("DROP TABLE IF EXISTS alembic_version")
        found = db.exec_driver_sql("SELECT sql FROM sqlite_master").scalars().all() if "sqlite" in url else []
    engine.dispose()
    # Quotes, line breaks and the order of a table's constraints mean nothing.
    return sorted(
        sorted(" ".join(part.split()) for part in re.split("[,()]", sql.replace('"', "")))
        for sql in found
        if sql
    )


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_migrations_add_up_to_the_declared_schema(make_database, kind):
    """A new store is made from the declared schema, and an old one by the migrations."""
    if kind == "sqlite":
        migrated, declared = (build("sqlite://", make) for make in (migrate, metadata.create_all))
    else:
        databases = make_database(), make_database()
        for database, make in zip(databases, (migrate, metadata.create_all), strict=True):
            build(database.url, make)
        migrated, declared = map(dump_schema, databases)
    assert len(declared) > len(metadata.tables)
    assert migrated == declared
