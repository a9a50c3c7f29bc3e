"""A run that loses its snapshot says so, and loads again only what has changed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from datatrans.errors import UsageError
from datatrans.operations.events import list_events
from datatrans.operations.inspection import plan_job
from datatrans.operations.runs.runs import retry_run
from tests.support.databases import Database, Gate
from tests.support.inline import make_job
from tests.support.servers import start_standby
from tests.support.waiting import wait_for

# These tests act between one table and the next.
pytestmark = pytest.mark.usefixtures("no_batches")
TABLES = """
    CREATE TABLE calm (n int PRIMARY KEY); INSERT INTO calm SELECT generate_series(1, 9000);
    CREATE TABLE busy (n int PRIMARY KEY); INSERT INTO busy SELECT generate_series(1, 5000);
    CREATE TABLE slow (n int PRIMARY KEY); INSERT INTO slow SELECT generate_series(1, 1000);
    CREATE TABLE work (n int PRIMARY KEY); INSERT INTO work VALUES (1)
"""
NAMES = ("busy", "calm", "slow", "work")
HOOKS = {
    "pre_sql": "SELECT nextval('public.hooks')",
    "post_sql": "INSERT INTO public.loads VALUES ('{table}')",
}
END_HOLDER = "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE application_name = 'datatrans snapshot'"


@pytest.mark.parametrize("action", [None, "SYNC", "MERGE", "TRUNCATE", "REPLACE"])
@pytest.mark.parametrize("hooks", [{}, HOOKS], ids=["no hooks", "hooks"])
def test_only_a_table_that_has_changed_is_loaded_again(inline, source, target, action, hooks):
    source.run(TABLES)
    target.run("CREATE SEQUENCE hooks; CREATE TABLE loads (name text)")
    gate = Gate(source, at=1)
    job = {"schemas": "public", "query": "public.slow:gate(n)", "degree": 1, "table_action": action, **hooks}
    with ThreadPoolExecutor() as thread, gate.shut():
        finishing = thread.submit(inline.finish, inline.start(source=source, target=target, **job))
        gate.wait_for_copies()
        source.run("INSERT INTO busy VALUES (0); TRUNCATE work; INSERT INTO work VALUES (2)")
    run, loads = finishing.result(), ["busy", "busy", "calm", "slow", "work"]
    assert run.succeeded
    assert [target.texts(name) for name in NAMES] == [source.texts(name) for name in NAMES]
    assert sorted(transfer.table for transfer in run.transfers) == [f"public.{name}" for name in loads]
    assert (run.totals.completed, run.totals.rows, run.notice) == (4, 15_002, None)
    assert "snapshot was lost: public.work was truncated or rewritten" in str(run.warnings)
    events = list_events(inline.store, 100)[0]
    assert sorted(e.subject for e in events if e.type == "table_updated") == [
        f"PUBLIC.{name.upper()}" for name in loads
    ]
    if hooks:
        assert target.column("TABLE loads ORDER BY 1") == [f'"public"."{name}"' for name in loads]
        assert target.value("SELECT last_value FROM hooks") == 5


def test_pre_sql_runs_once_on_the_night_that_our_own_tables_are_created(source, target, copy):
    source.run("CREATE TABLE t AS SELECT 1 AS n")
    target.run("CREATE TABLE t (n int); CREATE SEQUENCE hooks")
    copy(table_action="SYNC", pre_sql="SELECT nextval('hooks')")
    assert target.value("SELECT last_value FROM hooks") == 1


def test_a_command_says_at_once_that_the_snapshot_was_lost(datatrans, source, target):
    source.run(TABLES)
    gate = Gate(source, at=1)
    source.run(
        "CREATE FUNCTION held() RETURNS bool LANGUAGE sql SET lock_timeout = 0 AS $$SELECT pg_advisory_xact_lock_shared(8)::text = ''$$"
    )
    with closing(source.connect()) as other:
        other.execute("SELECT pg_advisory_lock(8)")
        with gate.shut():
            run = datatrans.start(
                "query=public.work:held()",
                source=source,
                target=target,
                schemas="public",
                query="public.slow:gate(n)",
                degree=1,
            )
            gate.wait_for_copies()
            source.run("TRUNCATE work; INSERT INTO work VALUES (2)")
        run.wait_for_output("public.work was truncated or rewritten")
        assert run.status is None
    assert "4 completed; 15,001 rows" in run.wait(0).output


def finish_losing(inline, run, primary, source):
    """After each task, the source is written and the snapshot's holder is ended."""
    serve = inline._worker.serve

    def serve_and_lose(task_id):
        try:
            return serve(task_id)
        finally:
            primary.run("INSERT INTO busy SELECT min(n) - 1 FROM busy")
            wait_for(
                lambda: source.value("SELECT min(n) FROM busy") == primary.value("SELECT min(n) FROM busy")
            )
            source.run(f"{END_HOLDER} AND datname = current_database()")

    inline._worker.serve = serve_and_lose
    return inline.finish(run)


def test_a_run_that_keeps_losing_its_snapshot_fails_and_says_what_to_do(inline, source, target):
    source.run(TABLES)
    run = finish_losing(
        inline, inline.start(source=source, target=target, schemas="public", degree=1), source, source
    )
    assert not run.succeeded
    assert "give snapshot=table" in run.error
    assert "the session that held it has ended" in str(run.warnings)
    assert run.totals.completed == 4
    with pytest.raises(UsageError, match=r"several instants.*Run the job again"):
        retry_run(inline.store, run.id)


def test_a_standby_without_feedback_is_named_by_plan_and_after_the_second_loss(
    inline, make_lone_database, target
):
    primary = make_lone_database()
    primary.run(TABLES)
    with start_standby(primary.server) as server, closing(Database.at(server, primary.name)) as standby:
        job, notes = (
            {"source": standby, "target": target, "tables": "public.busy,public.work", "degree": 1},
            [],
        )
        list(plan_job(make_job(**job), note=notes.append))
        assert "Turn hot_standby_feedback on, or give snapshot=table" in str(notes)
        run = finish_losing(inline, inline.start(**job), primary, standby)
    assert "Turn hot_standby_feedback on, or give snapshot=table" in run.error
    assert len(run.transfers) == 2


def test_a_source_with_old_snapshot_threshold_gets_no_imported_snapshot(inline, make_lone_database, target):
    """PostgreSQL 17 has no such setting, and then a snapshot is shared."""
    source = make_lone_database(log_statement="all")
    if has_setting := source.value("SELECT count(*) FROM pg_settings WHERE name = 'old_snapshot_threshold'"):
        source.run("ALTER SYSTEM SET old_snapshot_threshold = '1min'")
        source.close()
        source.server.stop()
        source.server.start()
    source.run(f"{TABLES}; CREATE TABLE large AS SELECT n, repeat('x', 200) FROM generate_series(1, 9000) n")
    job, notes = {"source": source, "target": target, "schemas": "public", "split_above": 1}, []
    list(plan_job(make_job(**job), note=notes.append))
    run = inline.finish(inline.start(**job))
    assert run.succeeded
    assert target.checksum("large") == source.checksum("large")
    said = ["old_snapshot_threshold" in str(text) for text in (notes, run.notice)]
    log = (source.server.folder / "log").read_text()
    assert said == [bool(has_setting)] * 2
    assert ("SET TRANSACTION SNAPSHOT" in log, "ctid >=" in log) == (not has_setting, not has_setting)
