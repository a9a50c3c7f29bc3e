"""A PostgreSQL store hands out a task without reading its whole queue, whatever its statistics say."""

import pytest

from datatrans.model.states import TaskKind
from datatrans.store.runs import run_status, slots
from tests.support.inline import Inline

ROWS_READ = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'tasks'"


@pytest.fixture
def inline(tmp_path, monkeypatch, store_database):
    monkeypatch.setenv("DATATRANS_STORE", store_database.url)
    monkeypatch.setenv("DATATRANS_SECRET_KEY", "the tests' key")
    runner = Inline(tmp_path / "home")
    store_database.run("ALTER TABLE tasks SET (autovacuum_enabled = off)")
    yield runner
    runner.shut_down()


@pytest.mark.parametrize("tables", [150, 300])
def test_the_next_task_is_found_without_pairing_all_of_them(inline, source, target, tables):
    source.run("; ".join(f"CREATE TABLE t{number} ()" for number in range(tables)))
    run_id = inline.start(source=source, target=target, schemas="public", degree=1)
    inline.step(run_id, work=[TaskKind.PREPARE])
    with inline.store.write() as db:
        before = db.exec_driver_sql(ROWS_READ).scalar()
        # The driver prepares a statement after five uses, and the server may keep its plan after five more.
        sent = {slots.fill_slot(db, run_id, "job", slot).label for slot in range(1, 13)}
        [status] = run_status.list_run_statuses(db, None)
        assert len(sent) == 12
        assert status.has_queued
        assert db.exec_driver_sql(ROWS_READ).scalar() - before < 15 * 4 * tables
