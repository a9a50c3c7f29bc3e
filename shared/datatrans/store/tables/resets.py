"""The tables that wait for another round of their run, according to the status table."""

import sqlalchemy as sa

from datatrans.store.schema.tables import reset_tables
from datatrans.store.statements import Db, in_chunks, insert_many


def record_resets(db: Db, run_id: int, run_table_ids: set[int]) -> None:
    """Replace the run's list. The caller has locked the run."""
    table_id = reset_tables.c.run_table_id
    stored = set(db.scalars(sa.select(table_id).where(reset_tables.c.run_id == run_id)))
    for gone in in_chunks(list(stored - run_table_ids)):
        db.execute(reset_tables.delete().where(table_id.in_(gone)))
    insert_many(db, reset_tables, [{"run_table_id": new, "run_id": run_id} for new in run_table_ids - stored])
