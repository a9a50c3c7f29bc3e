"""`publish=together`: every snapshot sees the whole of last night, or the whole of tonight."""

import pytest

from datatrans import Job
from datatrans.errors import UsageError
from datatrans.operations.events import list_events
from datatrans.operations.inspection import plan_job
from datatrans.operations.runs.runs import cancel_run, retry_run
from datatrans_console.demo.private_postgres import PrivatePostgres
from datatrans_workers.tasks.transfer import group
from tests.support.inline import make_job
from tests.support.schemas import dump_schema
from tests.support.shop import KEYS, NIGHTS, TABLES, open_shop, read_shop, rewrite, trade
from tests.support.swaps import STAGING, join_notes, list_swapped
from tests.support.waiting import wait_for

LARGE = 25_000
TOGETHER = {"table_action": "SYNC", "publish": "together"}
TOTALS = 'public.orders:total = (SELECT sum(amount) FROM lines WHERE "order" = orders.id)'


@pytest.fixture
def shop(source, target, copy):
    """Copies a shop of so many rows a table. In the end no staging table may be left."""

    def start(rows=20):
        open_shop(source, rows)
        copy(**TOGETHER)
        assert (read_shop(target), [is_valid for *_, is_valid in target.rows(KEYS)]) == (
            read_shop(source),
            [True, True],
        )

    yield start
    assert target.column(STAGING) == []


@pytest.fixture
def after_staging(monkeypatch):
    """Calls a function once, when all tables have been staged and none is published."""

    def call(function):
        load, calls = group.GroupTask._load_in_snapshot, [function]

        def load_later(task, transfers):
            if calls:
                calls.pop()()
            return load(task, transfers)

        monkeypatch.setattr(group.GroupTask, "_load_in_snapshot", load_later)

    return call


@pytest.fixture
def old_snapshot(target):
    """Takes a snapshot that reads nothing yet. Its result tells which nights that snapshot finds."""
    with target.connect() as reader:

        def take():
            reader.execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            return lambda: [night for (night,) in reader.execute(NIGHTS)]

        yield take


def retry(inline, run, **options):
    return inline.finish(retry_run(inline.store, run.id, lambda _, begin, __: begin(None), **options).id)


@pytest.mark.parametrize("action", ["SYNC", "TRUNCATE"])
@pytest.mark.parametrize("rows", [20, LARGE])
def test_row_changes_are_one_commit_that_no_reader_waits_for(
    source, target, copy, shop, old_snapshot, rows, action
):
    shop(rows)
    keys, find_nights = target.rows(KEYS), old_snapshot()
    trade(source, 1)
    with target.connect() as report:
        report.execute(f"BEGIN; {NIGHTS}")
        run = copy(**{**TOGETHER, "table_action": action}, check=TOTALS, verify="checksum")
    assert [(each.changes.inserted, each.changes.deleted, each.attempts) for each in run.transfers] == [
        (1, 1, 1)
    ] * 3
    assert (read_shop(target), target.rows(KEYS), find_nights()) == (read_shop(source), keys, [0])


def test_large_tables_are_staged_by_attempts_of_their_own(source, target, copy, shop, after_staging):
    shop(LARGE)
    trade(source, 1)
    seen = []
    target.run("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    readable = f"SELECT has_table_privilege('public', oid, 'SELECT') FROM pg_class WHERE relname IN ({STAGING}) AND relkind = 'r'"
    after_staging(lambda: seen.extend(target.column(readable)))
    copy(**TOGETHER)
    assert seen == [False] * 6
    run = copy(**TOGETHER)
    assert {(each.changes.written, each.changes.found_by) for each in run.transfers} == {(0, "row versions")}


@pytest.mark.parametrize("degree", [1, 4])
def test_a_group_is_swapped_whole(source, target, copy, shop, old_snapshot, degree):
    shop(LARGE)
    target.run(
        'CREATE VIEW sold AS SELECT o.id, sum(amount) FROM orders o JOIN lines ON "order" = o.id GROUP BY 1'
    )
    before, find_nights = dump_schema(target), old_snapshot()
    rewrite(source, 1, ["orders", "lines"])
    trade(source, 1)
    checks = [TOTALS, "public.customers:(SELECT sum FROM sold WHERE id = -1) = 7"]
    run = copy(**TOGETHER, check=checks, degree=degree)
    assert list_swapped(run) == sorted(TABLES), join_notes(run)
    assert (read_shop(target), dump_schema(target), find_nights()) == (read_shop(source), before, [1])


def test_a_table_that_has_not_changed_is_swapped_only_for_an_older_snapshot(
    source, target, copy, shop, old_snapshot
):
    shop(LARGE)
    rewrite(source, 1, ["lines"])
    assert list_swapped(copy(**TOGETHER)) == ["lines"]
    find_nights = old_snapshot()
    source.run("UPDATE customers SET night = 2 WHERE id = 1; UPDATE orders SET night = 2 WHERE id = 1")
    copy(**TOGETHER)
    rewrite(source, 2, ["lines"])
    copy(**TOGETHER)
    assert find_nights() == [2]


@pytest.mark.parametrize("obstacle", ["report", "CREATE MATERIALIZED VIEW m AS TABLE customers", "new table"])
def test_one_table_that_cannot_be_swapped_keeps_all_in_place(
    source, target, copy, shop, old_snapshot, obstacle
):
    shop(LARGE)
    rewrite(source, 1, ["lines"])
    trade(source, 1)
    with target.connect() as report:
        if obstacle == "new table":
            source.run("CREATE TABLE more AS SELECT 1 AS n")
        else:
            report.execute("BEGIN; TABLE customers" if obstacle == "report" else obstacle)
        find_nights = old_snapshot()
        run = copy(**TOGETHER)
    assert (list_swapped(run), find_nights(), read_shop(target)) == ([], [0], read_shop(source))
    assert "in place and not by a swap" in join_notes(run)


@pytest.mark.parametrize("rows", [20, LARGE])
@pytest.mark.parametrize(
    ("fault", "parameters", "blamed", "cause"),
    [
        (
            "UPDATE lines SET amount = 9 WHERE id = 5",
            {"check": TOTALS},
            "orders",
            'is not true for ("id") = (5)',
        ),
        (
            "UPDATE lines SET amount = 0 WHERE id = 5",
            {"query": "public.lines:1 / amount >= 0"},
            "lines",
            "division by zero",
        ),
        ("UPDATE lines SET amount = 99 WHERE id = 5", {}, "lines", '"small"'),
        (
            "UPDATE orders SET total = 0 WHERE id = 5",
            {"query": "public.orders:total > 0"},
            "lines",
            "foreign key",
        ),
    ],
)
def test_one_failure_changes_nothing_and_retry_stages_all_again(
    source, target, inline, copy, shop, rows, fault, parameters, blamed, cause
):
    shop(rows)
    target.run("ALTER TABLE lines ADD CONSTRAINT small CHECK (amount < 99)")
    before, events = read_shop(target), set(list_events(inline.store, 99)[0])
    trade(source, 1)
    source.run(fault)
    run = copy(**TOGETHER, **parameters, fails=cause, foreseen=False)
    others = [each.message for each in run.transfers if each.table != f"public.{blamed}"]
    assert others == [f"The group was not published, since public.{blamed} failed."] * 2
    assert (read_shop(target), target.column(STAGING)) == (before, [])
    assert {event.type for event in set(list_events(inline.store, 99)[0]) - events} <= {
        "table_failed",
        "job_failed",
    }
    source.run("UPDATE lines SET amount = 10 WHERE id = 5; UPDATE orders SET total = 10 WHERE id = 5")
    trade(source, 2)
    assert retry(inline, run).totals.completed == 3
    assert read_shop(target) == read_shop(source)


def test_a_first_night_that_breaks_a_key_creates_nothing(source, target, copy):
    open_shop(source)
    copy(**TOGETHER, query="public.orders:id > 1", fails="foreign key", foreseen=False)
    assert not any(map(target.has_table, TABLES))


def test_each_retry_accepts_what_the_last_one_did(source, target, inline, copy, shop):
    shop()
    source.run("DELETE FROM lines; DELETE FROM orders")
    run = copy(**TOGETHER, max_shrink="50%", fails="max_shrink")
    run = retry(inline, retry(inline, run, accept=True), accept=True)
    assert (run.succeeded, read_shop(target)) == (True, read_shop(source))


@pytest.mark.parametrize(
    "meddling",
    [
        "UPDATE customers SET name = 'edited' WHERE id = 9; DELETE FROM lines WHERE id = 9",
        "VACUUM FULL orders",
        "CREATE INDEX own ON lines (amount)",
        "DO $$ BEGIN EXECUTE (SELECT 'DROP TABLE ' || min(relname::text) FROM pg_class WHERE relname ~ '^datatrans_staging'); END $$",
    ],
)
@pytest.mark.parametrize("is_rewritten", [False, True])
def test_what_was_staged_is_not_trusted_once_the_target_has_moved(
    source, target, copy, shop, after_staging, meddling, is_rewritten
):
    shop(LARGE)
    trade(source, 1)
    if is_rewritten:
        rewrite(source, 1)
    dumps = []
    after_staging(
        lambda: (
            target.run(meddling) and dumps.append(dump_schema(target, "--exclude-table=datatrans_staging*"))
        )
    )
    copy(**TOGETHER)
    assert (read_shop(target), dump_schema(target)) == (read_shop(source), dumps[0])


def test_a_lost_snapshot_has_all_tables_staged_again(source, target, copy, shop, after_staging):
    shop(LARGE)
    trade(source, 1)

    def lose():
        trade(source, 2)
        source.run(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'datatrans snapshot'"
        )

    after_staging(lose)
    copy(**TOGETHER)
    assert read_shop(target) == read_shop(source)


def test_a_cancelled_group_leaves_nothing(source, target, inline, shop):
    shop(LARGE)
    before = read_shop(target)
    rewrite(source, 1)
    run_id = inline.start(source=source, target=target, schemas="public", degree=2, **TOGETHER)
    wait_for(lambda: inline.step(run_id, limit=1) and target.column(STAGING), "a table to be staged")
    cancel_run(inline.store, run_id, finish=False, force=False)
    assert (inline.finish(run_id).state, read_shop(target)) == ("cancelled", before)


def test_the_next_load_drops_what_a_lost_store_has_left(source, target, inline, copy, shop):
    shop(LARGE)
    rewrite(source, 1)
    run_id = inline.start(source=source, target=target, schemas="public", degree=2, **TOGETHER)
    wait_for(lambda: inline.step(run_id, limit=1) and target.column(STAGING), "a table to be staged")
    cancel_run(inline.store, run_id, finish=False, force=True)
    assert target.column(STAGING)
    copy(table_action="TRUNCATE")


def test_every_action_and_hooks_share_the_commit(source, target, copy, shop, old_snapshot):
    shop()
    source.run(
        "CREATE TABLE log AS SELECT 1 AS n; CREATE TABLE kept AS TABLE log; CREATE TABLE filled AS TABLE log"
    )
    target.run(
        "CREATE TABLE log AS SELECT 0 AS n; CREATE TABLE kept AS TABLE log; CREATE TABLE filled (n int); CREATE TABLE seen (n bigint)"
    )
    trade(source, 1)
    source.run("DELETE FROM lines WHERE id = 7")
    actions = {
        "*": "SYNC",
        "public.log": "APPEND",
        "public.kept": "SKIP",
        "public.customers": "MERGE",
        "public.filled": "TRUNCATE",
    }
    source.run("UPDATE customers SET name = 'new' WHERE id = -1")
    find_nights = old_snapshot()
    copy(
        publish="together",
        table_action=actions,
        verify="checksum",
        post_sql="public.customers:INSERT INTO seen SELECT count(*) FROM lines",
    )
    assert [target.column(f"TABLE {table}") for table in ("log", "kept", "filled", "seen")] == [
        [0, 1],
        [0],
        [1],
        [19],
    ]
    assert (read_shop(target)[1:], target.value("SELECT count(*) FROM customers"), find_nights()) == (
        read_shop(source)[1:],
        21,
        [0],
    )


def test_migrations_are_followed_by_the_same_commit(source, target, copy, shop):
    shop(LARGE)
    trade(source, 1)
    source.run(
        "ALTER TABLE customers RENAME id TO key; ALTER TABLE orders ADD paid bool DEFAULT true; ALTER TABLE lines DROP CONSTRAINT lines_order_fkey"
    )
    before = dump_schema(target)
    copy(
        **TOGETHER,
        schema_changes="follow",
        check="public.orders:NOT paid",
        fails="is not true",
        foreseen=False,
    )
    assert dump_schema(target) == before
    copy(**TOGETHER, schema_changes="follow", check="public.orders:paid")
    assert (read_shop(target), dump_schema(target, "--exclude-table=datatrans_*")) == (
        read_shop(source),
        dump_schema(source),
    )


@pytest.mark.parametrize(
    ("migration", "rewrites"),
    [
        ("ALTER amount TYPE bigint", True),
        ("ADD stamp timestamptz DEFAULT clock_timestamp()", True),
        ("ADD stamp timestamptz DEFAULT now()", False),
    ],
)
def test_a_rewritten_table_is_not_published_under_an_older_snapshot(
    source, target, copy, shop, migration, rewrites
):
    shop()
    last_night = read_shop(target)
    trade(source, 1)
    source.run(f"ALTER TABLE lines {migration}")
    with target.connect() as report:
        report.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        refusal = f"process {report.info.backend_pid} holds a snapshot" if rewrites else None
        copy(**TOGETHER, schema_changes="follow", fails=refusal, foreseen=False)
        assert report.execute("TABLE lines").rowcount == 20
    assert (read_shop(target) == last_night) == rewrites
    copy(**TOGETHER, schema_changes="follow")
    assert read_shop(target) == read_shop(source)


def start_polling(inline, source, target, repository):
    databases = {"source": source, "target": target, "repository": repository}
    return inline.start(**databases, **TOGETHER, check=TOTALS, polling_frequency=0.01, until="stopped")


@pytest.mark.parametrize("rows", [20, LARGE])
def test_with_a_repository_the_group_waits_until_all_are_ready(
    source, target, repository, inline, shop, after_staging, rows
):
    shop(rows)
    names = [table.upper() for table in TABLES]
    repository.add(*names)
    run_id = start_polling(inline, source, target, repository)
    seen = []
    for night, status in ((1, "COMPLETED"), (2, "FAILED"), (3, "COMPLETED")):
        before = read_shop(target)
        seen.clear()
        trade(source, night)
        source.run(f"UPDATE orders SET total = {0 if status == 'FAILED' else 10} WHERE id = 9")
        repository.set(*names[:2])
        wait_for(
            lambda: "waits for the rest of its group" in str(inline.step(run_id).waiting),
            "a notice",
        )
        assert read_shop(target) == before
        after_staging(lambda: seen.extend(repository.statuses().values()))
        repository.set("LINES")
        wait_for(
            lambda goal={status}: inline.step(run_id) and set(repository.statuses().values()) == goal, status
        )
        assert (seen, read_shop(target)) == (
            ["RUNNING"] * 3,
            before if status == "FAILED" else read_shop(source),
        )
    cancel_run(inline.store, run_id, finish=True, force=False)
    assert inline.finish(run_id).totals.completed == 6


def test_a_live_group_is_retried_with_a_table_that_is_ready_again(source, target, repository, inline, shop):
    shop()
    repository.add(*map(str.upper, TABLES), status="READY")
    source.run("UPDATE orders SET total = 0")
    run_id = start_polling(inline, source, target, repository)
    wait_for(lambda: inline.step(run_id).totals.failed == 3, "the group to fail")
    source.run("UPDATE orders SET total = 10, night = 1")
    repository.set("ORDERS")
    retry_run(inline.store, run_id)
    wait_for(lambda: inline.step(run_id).totals.completed == 3, "the group to be published")
    assert (read_shop(target), set(repository.statuses().values())) == (read_shop(source), {"COMPLETED"})


def test_a_role_that_reads_all_tables_finds_no_staged_row(source, target, copy, shop, after_staging):
    shop(LARGE)
    rewrite(source, 1, ["lines"])
    trade(source, 1)
    counts = []
    with target.connect(target.add_role("GRANT pg_read_all_data TO {role}")) as auditor:
        tables = f"{STAGING} AND relkind = 'r'"
        after_staging(
            lambda: counts.extend(auditor.execute(f"TABLE {name}").rowcount for name in target.column(tables))
        )
        copy(**TOGETHER)
        assert (counts, auditor.execute("TABLE lines").rowcount) == ([0] * 5, LARGE)


def test_plan_says_what_weakens_a_group(source, target, copy, shop):
    shop()
    source.run("ALTER TABLE lines ALTER amount TYPE bigint")
    job = {"tables": "public.lines", "snapshot": "table", "check": TOTALS, "schema_changes": "follow"}
    notes = []
    [plan] = plan_job(make_job(source=source, target=target, **TOGETHER, **job), note=notes.append)
    for text in ("at its own instant", "applies to no table of this run", "rewrites the table"):
        assert text in " ".join([*notes, *plan.notes])


def test_a_ready_that_comes_while_the_group_is_staged_is_kept(source, target, repository, inline, shop):
    shop(LARGE)
    repository.add(*map(str.upper, TABLES), status="READY")
    trade(source, 1)
    first = read_shop(source)
    run_id = inline.start(
        source=source, target=target, repository=repository, until="all", degree=2, **TOGETHER
    )
    wait_for(lambda: inline.step(run_id, limit=1) and target.column(STAGING), "a table to be staged")
    trade(source, 2)
    repository.set("LINES")
    assert (inline.finish(run_id).succeeded, read_shop(target)) == (True, first)
    assert repository.statuses() == {"CUSTOMERS": "COMPLETED", "ORDERS": "COMPLETED", "LINES": "READY"}


def test_two_groups_over_the_same_tables_take_turns(source, target, inline, shop):
    shop(LARGE)
    trade(source, 1)
    runs = [
        inline.start(source=source, target=target, schemas="public", jobname=name, degree=2, **TOGETHER)
        for name in "ab"
    ]
    assert [inline.finish(run_id).succeeded for run_id in runs] == [True, True]
    assert read_shop(target) == read_shop(source)


def test_plan_tells_the_disk_and_foresees_too_few_locks(source, target):
    source.run("; ".join(f"CREATE TABLE t{n} (id text PRIMARY KEY)" for n in range(70)))
    notes = []
    plans = plan_job(
        make_job(source=source, target=target, tables="public.t1*", **TOGETHER), note=notes.append
    )
    assert (any(plan.problems for plan in plans), "MB of free disk" in " ".join(notes)) == (False, True)
    with PrivatePostgres(
        {"fsync": "off", "max_locks_per_transaction": "10", "max_connections": "10"}
    ) as small:
        plans = list(plan_job(make_job(source=source, target=small.url(), schemas="public", **TOGETHER)))
    assert "Set max_locks_per_transaction to" in plans[0].problems[0]


def test_replace_is_refused():
    with pytest.raises(UsageError, match="SYNC with schema_changes=follow"):
        Job(
            source="postgresql://erp.example/erp",
            target="postgresql://dw.example/dw",
            schemas="s",
            publish="Together",
            table_action="REPLACE",
        )
