"""Small tables share one transaction, and each still has its own result."""

import os
import random
import threading
from collections import Counter

import pytest
import sqlalchemy as sa

from datatrans.store.schema.schedules import events
from datatrans_workers.tasks.transfer import batch
from tests.support.batches import list_batched
from tests.support.databases import Gate, make_tables
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("full_batches")
SEEDS = range(int(os.environ.get("DATATRANS_TEST_SEEDS", "2")))
ACTIONS = ("SYNC", "TRUNCATE", "APPEND", "MERGE", "REPLACE", "SKIP")


def list_states(run):
    return {transfer.table.partition(".")[2]: transfer.state for transfer in run.transfers}


def count_commits(target, *tables):
    """Each row shows the transaction that wrote it."""
    return len({writer for table in tables for writer in target.column(f"SELECT xmin::text FROM {table}")})


def test_small_tables_arrive_in_one_commit_with_their_own_results(copy, inline, source, target):
    for rows, name in enumerate("abcd", 1):
        make_tables(source, name, rows=rows)
    run = copy(degree=1)
    assert count_commits(target, *"abcd") == 1
    assert {t.table: (t.rows, t.attempts) for t in run.transfers} == {
        f"public.{name}": (rows, 1) for rows, name in enumerate("abcd", 1)
    }
    with inline.store.read() as db:
        updated = db.scalars(sa.select(events.c.subject).where(events.c.type == "table_updated")).all()
    assert sorted(updated) == [f"PUBLIC.{name}" for name in "ABCD"]


def test_a_batch_has_a_limit(copy, source, target):
    names = [f"t{number}" for number in range(batch.MAX_TABLES + 2)]
    make_tables(source, *names, rows=1)
    copy(degree=1)
    assert count_commits(target, *names) == 2


def test_large_partitioned_and_hooked_tables_and_views_go_alone(copy, inline, source):
    make_tables(source, "a", "b", "hooked")
    make_tables(source, "large", rows=50_000)
    source.run(
        "CREATE TABLE parted (n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF parted DEFAULT"
    )
    source.run("CREATE VIEW seen AS TABLE a")
    tables = [f"public.{name}" for name in ("a", "b", "hooked", "large", "parted", "seen")]
    run = copy(degree=1, tables=tables, post_sql="public.hooked:SELECT 1")
    assert list_batched(inline.store, run) == ["a", "b"]


@pytest.mark.parametrize(
    ("fault", "parameters", "message"),
    [
        ("ALTER TABLE bad ADD CHECK (n < 5)", {}, "bad_n_check"),
        ("ALTER TABLE bad RENAME n TO m", {}, 'no column "n"'),
        ("CREATE TABLE up (n int PRIMARY KEY); ALTER TABLE bad ADD FOREIGN KEY (n) REFERENCES up INITIALLY DEFERRED NOT VALID", {}, "bad_n_fkey"),
        ("SELECT", {"min_rows": "public.bad:11"}, "min_rows"),
        ("SELECT", {"query": "public.bad:1 / (n - 9) < 9"}, "division by zero"),
    ],
    ids=["check", "column", "deferred key", "guard", "source"],
)  # fmt: skip
def test_a_bad_table_fails_alone_and_the_others_are_appended_once(
    copy, source, target, repository, fault, parameters, message
):
    make_tables(source, "a", "bad", "c")
    make_tables(target, "a", "bad", "c", rows=1)
    target.run(fault)
    repository.add("a", "bad", "c", status="READY")
    job = {"repository": repository, "until": "all", "table_action": "APPEND", "retries": 0, "degree": 1}
    run = copy(fails=message, foreseen=False, **job, **parameters)
    assert [target.value(f"SELECT count(*) FROM {name}") for name in ("a", "bad", "c")] == [11, 1, 11]
    assert repository.rows(
        "SELECT status, row_count, message IS NULL FROM dt_repo_table_status ORDER BY table_name"
    ) == [
        ("COMPLETED", 10, True),
        ("FAILED", None, False),
        ("COMPLETED", 10, True),
    ]
    assert [transfer.attempts for transfer in run.transfers] == [1, 1, 1]


def test_a_row_that_someone_else_has_changed_leaves_the_batch(inline, source, target, repository):
    make_tables(source, "a", "taken", "c")
    repository.add("a", "taken", "c", status="READY")
    job = {"source": source, "target": target, "repository": repository, "until": "stopped", "degree": 1}
    run_id = inline.start(**job)
    wait_for(lambda: len(inline.step(run_id, work=["prepare"]).transfers) == 3)
    repository.set("taken", status="HELD")
    wait_for(lambda: inline.step(run_id).totals.completed == 2)
    assert repository.statuses() == {"a": "COMPLETED", "taken": "HELD", "c": "COMPLETED"}
    assert (target.has_table("taken"), count_commits(target, "a", "c")) == (False, 1)


def test_a_locked_table_does_not_hold_up_the_others(inline, source, target):
    for database in (source, target):
        make_tables(database, "a", "locked", "c")
    with target.connect() as reader, reader.transaction():
        reader.execute("TABLE locked")
        run_id = inline.start(
            source=source, target=target, schemas="public", table_action="TRUNCATE", degree=1
        )
        run = wait_for(lambda: (run := inline.step(run_id)).totals.completed == 2 and run)
        assert list_states(run)["locked"] != "completed"
    assert inline.finish(run_id).succeeded


def test_a_slow_batch_lets_go_of_its_tables(copy, inline, source, target, monkeypatch):
    monkeypatch.setattr(batch, "MAX_SECONDS", 0.2)
    for database in (source, target):
        make_tables(database, "a", "slow", "c")
    gate = Gate(source, at=5)
    gate.close()

    def open_once_it_is_alone():
        names = "SELECT array_agg(DISTINCT relation::regclass::text) FROM pg_locks WHERE relation::regclass::text IN ('a', 'slow', 'c')"
        try:
            wait_for(lambda: gate.list_waiting() and target.value(names) == ["slow"])
        finally:
            gate.open()

    opener = threading.Thread(target=open_once_it_is_alone)
    opener.start()
    run = copy(degree=1, table_action="TRUNCATE", query="public.slow:gate(n)")
    opener.join()
    assert (list_batched(inline.store, run), count_commits(target, "a", "slow", "c")) == ([], 3)


def test_tables_that_a_key_ties_are_reloaded_with_that_key_valid(copy, source, target):
    source.run(
        "CREATE TABLE up (n int PRIMARY KEY); CREATE TABLE down (n int REFERENCES up); CREATE TABLE other (n int)"
    )
    for night, action in enumerate((None, "TRUNCATE", "SYNC", "REPLACE")):
        source.run(f"TRUNCATE up, down; INSERT INTO up VALUES ({night}); INSERT INTO down TABLE up")
        copy(degree=1, table_action=action)
        assert target.rows("SELECT * FROM up, down") == [(night, night)]
        assert target.column("SELECT convalidated FROM pg_constraint WHERE contype = 'f'") == [True]


def test_a_type_that_two_tables_need_is_created_once(copy, inline, source, target):
    source.run("CREATE SCHEMA s; CREATE TYPE s.mood AS ENUM ('calm')")
    source.run("CREATE TABLE s.a AS SELECT 'calm'::s.mood AS m; CREATE TABLE s.b AS TABLE s.a")
    run = copy(degree=1, schemas="s")
    assert (list_batched(inline.store, run), target.rows("SELECT * FROM s.a, s.b")) == (
        ["a", "b"],
        [("calm", "calm")],
    )


def test_each_table_keeps_its_own_filter_mask_and_zone(copy, inline, source, target):
    source.run("CREATE TABLE a (id int PRIMARY KEY, at timestamptz, secret text)")
    source.run(
        "INSERT INTO a SELECT n, timestamptz '2027-01-01 00:00+00' + n * interval '8h', 'real' FROM generate_series(1, 3) n"
    )
    for name in ("filtered", "masked", "z"):
        source.run(f"CREATE TABLE {name} (LIKE a INCLUDING ALL); INSERT INTO {name} TABLE a")
    job = {"timezone": "Asia/Seoul", "query": "public.filtered:at::date = '2027-01-01'", "verify": "checksum"}
    for action in (None, "SYNC", "TRUNCATE"):
        run = copy(degree=1, table_action=action, remap_data="public.masked.secret:at::date::text", **job)
        assert list_batched(inline.store, run) == ["a", "filtered", "masked", "z"]
        assert target.texts("a") == target.texts("z") == source.texts("a")
        assert target.column("SELECT id FROM filtered") == [1]
        assert target.column("SELECT secret FROM masked ORDER BY id") == [
            "2027-01-01",
            "2027-01-02",
            "2027-01-02",
        ]


def apply_by_hand(action, old, new):
    """The rows that the manual promises."""
    if old is None or action in ("SYNC", "TRUNCATE", "REPLACE"):
        return new
    return {"APPEND": old + new, "MERGE": list({**dict(old), **dict(new)}.items()), "SKIP": old}[action]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_nights_with_an_action_for_each_table(inline, source, target, seed):
    chance, batched = random.Random(seed), set()
    actions = {f"t{number}": ACTIONS[number % len(ACTIONS)] for number in range(12)}
    expected = dict.fromkeys(actions)
    for name, action in actions.items():
        source.run(f"CREATE TABLE {name} (id int {'' if action == 'APPEND' else 'PRIMARY KEY'}, v int)")
    for night in range(8):
        for name in chance.sample(list(actions), 6):
            rows = [(key, chance.randrange(3)) for key in chance.sample(range(8), chance.randrange(6))]
            source.run(f"DELETE FROM {name}")
            source.run(
                f"INSERT INTO {name} SELECT * FROM unnest(%s::int[], %s::int[])",
                [k for k, _ in rows],
                [v for _, v in rows],
            )
        if night and (dropped := chance.choice(list(actions))):
            target.run(f"DROP TABLE IF EXISTS {dropped}")
            expected[dropped] = None
        bad = chance.choice([None, None, *(name for name in ("t0", "t1", "t2") if night % 2)])
        run = inline.finish(
            inline.start(
                source=source, target=target, schemas="public", degree=chance.choice([1, 1, 4]), min_rows=bad and f"public.{bad}:99",
                table_action=[f"public.{name}:{action}" for name, action in actions.items()],
            )
        )  # fmt: skip
        assert [name for name, state in list_states(run).items() if state == "failed"] == (
            [bad] if bad else []
        )
        for name in actions.keys() - {bad}:
            expected[name] = apply_by_hand(actions[name], expected[name], source.rows(f"TABLE {name}"))
        for name, rows in expected.items():
            found = Counter(target.rows(f"TABLE {name}")) if target.has_table(name) else None
            assert found == (None if rows is None else Counter(rows)), (night, name)
        batched.update(list_batched(inline.store, run) if night else ())
    assert {actions[name] for name in batched} == set(ACTIONS)


@pytest.mark.parametrize("other", ["a", "z"], ids=["before", "after"])
@pytest.mark.parametrize(
    ("rule", "action", "message"),
    [
        ("ALTER TABLE {} ADD UNIQUE (p) DEFERRABLE", "TRUNCATE", "duplicate key"),
        (
            "ALTER TABLE {} DROP id, ADD id int, ADD FOREIGN KEY (p) REFERENCES outside",
            "APPEND",
            "foreign key",
        ),
        ("ALTER TABLE {} ADD FOREIGN KEY (p) REFERENCES outside", "SYNC", "foreign key"),
        ("CREATE TABLE kid (id int REFERENCES {}); INSERT INTO kid VALUES (7)", "SYNC", "foreign key"),
    ],
    ids=["deferrable unique", "appended orphan", "synced orphan", "orphan outside"],
)
def test_keys_that_one_table_checks_later_are_in_force_for_the_others(
    copy, source, target, other, rule, action, message
):
    for database in (source, target):
        database.run(
            "; ".join(f"CREATE TABLE {name} (id int PRIMARY KEY, p int)" for name in sorted(("keyed", other)))
        )
    source.run(f"INSERT INTO keyed VALUES (1, 1); INSERT INTO {other} VALUES (1, 99), (2, 99)")
    target.run(
        f"CREATE TABLE outside (id int PRIMARY KEY); INSERT INTO outside VALUES (1); INSERT INTO {other} VALUES (7, 1)"
    )
    target.run(f"ALTER TABLE keyed ADD FOREIGN KEY (p) REFERENCES outside; {rule.format(other)}")
    before = target.texts(other)
    run = copy(
        fails=message,
        foreseen=False,
        degree=1,
        retries=0,
        table_action=["TRUNCATE", f"public.{other}:{action}"],
    )
    assert (list_states(run), target.texts(other)) == ({"keyed": "completed", other: "failed"}, before)


@pytest.mark.parametrize("other", ["a", "z"], ids=["before", "after"])
def test_a_domains_check_that_one_table_suspends_is_in_force_for_the_others(copy, source, target, other):
    for database, type_ in ((source, "int"), (target, "amount")):
        database.run(
            f"CREATE DOMAIN amount AS int; CREATE TABLE legacy (v amount); CREATE TABLE {other} (v {type_})"
        )
    source.run(f"INSERT INTO legacy VALUES (-1); INSERT INTO {other} VALUES (-5)")
    for database in (source, target):
        database.run("ALTER DOMAIN amount ADD CONSTRAINT positive CHECK (VALUE > 0) NOT VALID")
    run = copy(fails="positive", foreseen=False, degree=1, table_action="TRUNCATE")
    assert list_states(run) == {"legacy": "completed", other: "failed"}


def test_tables_whose_triggers_may_fire_go_alone(copy, inline, source):
    make_tables(source, "a", "b")
    assert list_batched(inline.store, copy(degree=1, fire_triggers=True)) == []


def test_a_label_that_is_followed_is_reported_although_another_table_fails(copy, source, target):
    source.run("CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE a (m mood); CREATE TABLE bad (n int)")
    copy()
    source.run("ALTER TYPE mood ADD VALUE 'cross'")
    source.run("INSERT INTO a VALUES ('cross')")
    run = copy(
        fails="min_rows", degree=1, table_action="TRUNCATE", schema_changes="follow", min_rows="public.bad:1"
    )
    assert ["ADD VALUE" in t.message for t in run.transfers if t.table == "public.a"] == [True]


def test_a_table_that_goes_singly_is_timed_from_its_own_start(copy, source):
    make_tables(source, "a", "bad", "c")
    run = copy(fails="min_rows", degree=1, min_rows="public.bad:99")
    first, second, third = sorted(run.transfers, key=lambda transfer: transfer.finished_at)
    assert first.finished_at <= second.started_at <= second.finished_at <= third.started_at


def test_batches_shrink_as_the_degree_grows(copy, source, target):
    names = [f"t{number}" for number in range(200)]
    make_tables(source, *names, rows=1)
    copy(degree=8)
    writers = Counter(target.value(f"SELECT xmin::text FROM {name}") for name in names)
    assert max(writers.values()) == 25


def test_a_batch_that_finds_its_snapshot_lost_is_read_at_one_new_instant(inline, source, target):
    make_tables(source, "a", "b", "c")
    run_id = inline.start(source=source, target=target, schemas="public", degree=1)
    wait_for(lambda: inline.step(run_id, work=["prepare"]).transfers)
    source.run("DELETE FROM a WHERE n = 1; TRUNCATE c; INSERT INTO c VALUES (7)")
    run = inline.finish(run_id)
    assert run.succeeded
    assert "public.c was truncated" in str(run.warnings)
    assert [target.texts(name) for name in "abc"] == [source.texts(name) for name in "abc"]
