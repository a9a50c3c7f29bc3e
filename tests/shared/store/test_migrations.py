import re
from pathlib import Path

import pytest
import sqlalchemy as sa

from datatrans.store.connection import is_on_network
from datatrans.store.schema import metadata
from datatrans.store.upgrade import migrate
from tests.support.schemas import dump_schema


def build(url, make):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as db:
        make(db)
        db.exec_driver_sql("DROP TABLE IF EXISTS datatrans_version")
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


def test_another_programs_alembic_version_is_left_alone(cluster, store_database):
    store_database.run("CREATE TABLE alembic_version AS SELECT '3f2a9c1b7d10' AS version_num")
    for _ in range(2):
        cluster.run("status")
    assert store_database.column("TABLE alembic_version") == ["3f2a9c1b7d10"]


def test_a_home_on_a_network_disk_is_told_from_a_local_one(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text(
        "/dev/a / ext4 rw\nnas:/x /net/my\\040home nfs4 rw\n/dev/b /net/my\\040home/fast xfs rw\n"
    )
    paths = ("/net/store.db", "/net/my home/store.db", "/net/my home/fast/store.db")
    assert [is_on_network(Path(path), mounts) for path in paths] == [False, True, False]
