"""Who starts when, under a connection's limits. One worker plays all tasks, so the order shows."""

import time

import pytest

from datatrans import Client, UsageError
from datatrans.model.states import TaskKind
from datatrans.operations.inspection import plan_job, verify_job
from datatrans.operations.runs import reports
from datatrans.operations.runs.runs import cancel_run, retry_run
from datatrans.store.admission.slot_holder import SlotHolder
from tests.support.databases import make_tables
from tests.support.guests import CLOSED, OPEN, Guest, hours_from_now, serve
from tests.support.inline import Inline, make_job
from tests.support.waiting import wait_for

# A hook keeps small tables out of batches.
ALONE = {"post_sql": "SELECT"}


@pytest.fixture(params=["sqlite", "postgresql"])
def inline(request, tmp_path, make_database, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("DATATRANS_STORE", make_database().url)
    runner = Inline(tmp_path / "home")
    serve(runner.store)
    yield runner
    runner.shut_down()


class Shared:
    def __init__(self, inline, source, target, folder):
        self.inline, self.source, self.target, self.guest = inline, source, target, Guest(source, folder)
        self.unseen_exits = []
        self.client = Client(home=inline.store.settings.home)

    def limit(self, **limits):
        self.client.save_connection("erp", **self.guest.define(**limits))
        self.source.run(f"ALTER ROLE {self.guest.name} CONNECTION LIMIT {limits.get('max_connections', -1)}")

    def start(self, name, tables, **parameters):
        self.source.run(f"CREATE SCHEMA {name}")
        make_tables(self.source, *(f"{name}.t{number}" for number in range(tables)))
        return self.inline.start(
            target=self.target, schemas=name, jobname=name, **{"source": "erp", **ALONE, **parameters}
        )

    def prepare(self, run_id):
        wait_for(lambda: self.inline.step(run_id, work=[TaskKind.PREPARE]).transfers)

    def finish(self, *run_ids):
        """Returns the first letter of each table's job, in the order of their starts."""
        results = [self.inline.finish(run_id) for run_id in run_ids]
        assert [result.error for result in results] == [None] * len(results)
        assert self.guest.count_turned_away() == 0
        assert self.unseen_exits == []
        wait_for(lambda: not self.client.list_connections()[0].slots, "all slots to be free")
        transfers = sorted(
            (each for result in results for each in result.transfers), key=lambda each: each.started_at
        )
        return "".join(each.table[0] for each in transfers)

    def report(self, run_id):
        return reports.report_run(self.inline.store, run_id)


@pytest.fixture
def shared(inline, source, target, tmp_path, monkeypatch):
    made, take_back = Shared(inline, source, target, tmp_path), SlotHolder.take_back

    def note_exit(holder, slot, is_gone):
        """Such a slot would stay taken for a whole lease."""
        made.unseen_exits += [] if is_gone else [slot]
        take_back(holder, slot, is_gone)

    monkeypatch.setattr(SlotHolder, "take_back", note_exit)
    yield made
    made.client.close()


def test_runs_of_one_priority_take_turns(shared):
    shared.limit(max_connections=1)
    assert shared.finish(*(shared.start(name, 3, snapshot="table") for name in "abc")) == "abcabcabc"


def test_a_higher_priority_goes_first_and_the_lower_is_not_starved(shared):
    shared.limit(max_connections=1)
    order = shared.finish(
        shared.start("low", 3, snapshot="table"), shared.start("high", 24, snapshot="table", priority=1)
    )
    assert order.startswith("h" * 18)
    assert "lh" in order


def test_snapshots_leave_room_for_work_and_go_by_priority(shared):
    shared.limit(max_connections=2)
    first = shared.start("a", 2)
    wait_for(lambda: shared.inline.step(first, limit=0) and shared.inline.count_messages())
    others = shared.start("b", 2), shared.start("c", 2), shared.start("d", 2, priority=1)
    assert shared.finish(first, *others) == "aaddbbcc"


def test_an_urgent_run_need_not_wait_for_the_end_of_a_long_one(shared):
    shared.limit(max_connections=4)
    long, equal = shared.start("long", 8), shared.start("equal", 2)
    wait_for(
        lambda: (
            "It is the turn of run 1 (long)"
            in ((shared.inline.step(equal, limit=1) and shared.report(equal).notice) or "")
        )
    )
    order = shared.finish(long, equal, shared.start("urgent", 2, priority=5))
    assert order.rindex("u") < order.rindex("l") < order.index("e")


def test_a_table_waits_for_a_worker_its_runs_degree_or_another_run(shared):
    shared.limit()
    first = shared.start("first", 2, degree=1)
    shared.prepare(first)
    again = shared.inline.start(
        source="erp", target=shared.target, tables="first.t0", table_action="TRUNCATE"
    )
    shared.prepare(again)
    assert [each.waits_for for run_id in (first, again) for each in shared.report(run_id).transfers] == [
        "a free worker",
        "a slot of its run (degree=1), held by first.t0",
        "run 1 (first), which has the same table",
    ]
    shared.finish(first, again)


def test_a_table_and_a_run_name_the_holders_of_a_full_connection(shared):
    shared.limit(max_connections=2)
    # While another run's task waits for the worker, that worker does not go on by itself.
    shared.prepare(shared.start("other", 1, source=shared.source))
    first = shared.start("first", 2)
    shared.prepare(first)
    second = shared.start("second", 1, snapshot="table")
    wait_for(lambda: shared.inline.step(first, limit=0) and shared.inline.count_messages() == 2)
    assert shared.report(first).transfers[1].waits_for == (
        "a slot of erp (max_connections=2), held by run 2 (first) for first.t0, run 2 (first) for its snapshot"
    )
    assert (
        shared.report(second).notice
        == "The run waits for a slot of erp (max_connections=2), held by run 2 (first)."
    )
    cancel_run(shared.inline.store, first, finish=False, force=False)
    shared.finish(second)


def test_outside_hours_a_run_waits_without_a_session_and_plan_does_not(shared):
    shared.limit(max_connections=2, hours=hours_from_now(*CLOSED))
    run_id = shared.start("a", 2)
    for _ in range(5):
        shared.inline.step(run_id)
    assert "outside the hours of erp" in shared.report(run_id).notice
    assert (shared.report(run_id).transfers, shared.guest.count_sessions()) == ((), 0)
    job = make_job(source="erp", target=shared.target, schemas="a")
    assert [plan.problems for plan in plan_job(job, shared.inline.store)] == [[], []]
    assert [each.equal for each in verify_job(job, shared.inline.store)] == [False, False]
    shared.limit(max_connections=2, hours=hours_from_now(*OPEN))
    assert shared.finish(run_id) == "aa"


def close_after_first_table(shared, **parameters):
    """The second table is on its way to a worker when the hours end."""
    shared.limit()
    run_id = shared.start("a", 3, degree=1, **parameters)
    wait_for(lambda: shared.inline.step(run_id, limit=1).totals.completed)
    shared.limit(hours=hours_from_now(*CLOSED))
    return run_id


def test_tables_at_their_own_instants_go_on_in_the_next_window(shared):
    run_id = close_after_first_table(shared, snapshot="table")
    for _ in range(5):
        shared.inline.step(run_id)
    assert [(each.waits_for or "")[:16] for each in shared.report(run_id).transfers] == [
        "",
        *["the hours of erp"] * 2,
    ]
    shared.limit(hours=hours_from_now(*OPEN))
    assert shared.finish(run_id) == "aaa"


def test_a_run_at_one_instant_ends_with_the_hours_and_names_the_tables_left(shared):
    result = shared.inline.finish(run_id := close_after_first_table(shared))
    assert (result.state, result.totals.completed) == ("failed", 1)
    assert "cannot pause" in result.error
    assert result.error.endswith("Stopped before copying a.t1, a.t2.")
    wait_for(
        lambda: (
            not shared.source.value(
                "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND xact_start IS NOT NULL",
                shared.guest.name,
            )
        )
    )
    shared.limit(hours=hours_from_now(*OPEN))
    assert shared.finish(retry_run(shared.inline.store, run_id).id) == "aa"


@pytest.mark.parametrize(
    "parameters", [{"publish": "together"}, {"split_above": 1}, {"post_sql": None}], ids=str
)
def test_two_slots_are_enough_for_a_group_a_split_table_and_batches(shared, parameters):
    shared.limit(max_connections=2)
    run_id = shared.start("a", 4, **parameters)
    shared.source.run("INSERT INTO a.t0 SELECT generate_series(1, 60000); INSERT INTO a.t1 TABLE a.t0")
    assert shared.finish(run_id) == "aaaa"
    assert shared.target.checksum("a.t1") == shared.source.checksum("a.t1")


def test_a_group_that_turns_ready_waits_its_turn_for_a_snapshot(shared, repository):
    shared.limit(max_connections=2)
    repository.add("t0", "t1", owner="group_")
    group = shared.start(
        "group_", 2, repository=repository, publish="together", until="all", polling_frequency=0.01
    )
    shared.inline.step(group)
    # Its message keeps the worker from going on by itself.
    shared.inline.step(shared.start("other", 1, source=shared.source), work=[TaskKind.PREPARE])
    shared.prepare(long := shared.start("long", 10))
    repository.set("t0", "t1")
    wait_for(lambda: any(each.waits_for for each in shared.inline.step(group, limit=0).transfers))
    wait_for(
        lambda: (
            shared.inline.step(group, limit=1)
            and "It is the turn of run 3 (long)" in (shared.report(group).notice or "")
        )
    )
    assert sorted(shared.finish(long, group)) == [*"gg", *"l" * 10]
    assert set(repository.statuses().values()) == {"COMPLETED"}


def test_a_status_table_on_the_limited_connection_is_polled_between_tables(shared):
    shared.limit(max_connections=3)
    shared.source.run(
        "CREATE TABLE dt_repo_table_status AS SELECT 'a' AS owner, 't' || n AS table_name, 'READY' AS status FROM generate_series(0, 2) n;"
        f"GRANT UPDATE ON dt_repo_table_status TO {shared.guest.name}"
    )
    assert shared.finish(shared.start("a", 3, repository="erp", until="all")) == "aaa"
    assert shared.source.column("SELECT DISTINCT status FROM dt_repo_table_status") == ["COMPLETED"]


def test_jobs_on_one_connection_share_its_rate(shared):
    shared.limit(max_rate="1MB/s")
    runs = [shared.start(name, 1) for name in "ab"]
    for name in "ab":
        shared.source.run(f"INSERT INTO {name}.t0 SELECT generate_series(1, 100000)")
    began = time.monotonic()
    shared.finish(*runs)
    size = sum(shared.report(run_id).totals.bytes for run_id in runs)
    assert size > 1e6
    # No machine is too slow for this. The benchmark measures the other side.
    assert time.monotonic() - began > size / 1e6 - 0.7


def test_runs_share_their_tries_of_a_refused_password(shared):
    shared.limit()
    runs = [shared.start(name, 2, snapshot="table") for name in "abcde"]
    for run_id in runs:
        shared.prepare(run_id)
    shared.source.run(f"ALTER ROLE {shared.guest.name} PASSWORD 'the-second-one'")
    shared.source.run(
        "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = %s", shared.guest.name
    )
    for run_id in runs:
        wait_for(lambda run_id=run_id: "when that file changes" in (shared.inline.step(run_id).notice or ""))
    assert 1 <= shared.guest.count_in_log("password authentication failed for user") <= 2
    shared.guest.password_file.write_text("the-second-one")
    assert len(shared.finish(*runs)) == 10


def test_a_run_that_has_not_begun_waits_only_for_a_password_file_that_has_worked(shared):
    shared.limit()
    right = shared.guest.password_file.read_text()
    shared.guest.password_file.write_text("")
    assert shared.inline.finish(shared.start("a", 1)).refused
    shared.guest.password_file.write_text(right)
    shared.finish(shared.start("b", 1))
    shared.guest.password_file.write_text("")
    run_id = shared.start("c", 1)
    wait_for(lambda: "is empty" in (shared.inline.step(run_id).notice or ""))
    shared.guest.password_file.write_text(right)
    assert shared.finish(run_id) == "c"


def hold_two_snapshots(shared, limit):
    shared.limit(max_connections=limit)
    # Its message keeps the worker from going on by itself.
    shared.prepare(shared.start("other", 1, source=shared.source))
    shared.prepare(first := shared.start("a", 2, degree=1))
    second = shared.start("b", 2, degree=1, priority=1)
    wait_for(lambda: shared.inline.step(second, limit=0) and shared.inline.count_messages() > 1)
    shared.prepare(second)
    return first, second


def test_a_limit_is_not_lowered_under_the_snapshots_that_are_held(shared):
    runs = hold_two_snapshots(shared, 6)
    with pytest.raises(UsageError, match="need 3 slots to end"):
        shared.client.save_connection("erp", **shared.guest.define(max_connections=2))
    shared.client.save_connection("erp", **shared.guest.define(max_connections=3))
    # A run that polls this connection has a slot kept spare, which the snapshots' runs cannot do without.
    shared.source.run("CREATE TABLE dt_repo_table_status (owner text, table_name text, status text)")
    shared.source.run(f"GRANT UPDATE ON dt_repo_table_status TO {shared.guest.name}")
    shared.source.run("INSERT INTO dt_repo_table_status VALUES ('c', 't0', 'WAITING')")
    watcher = shared.start("c", 1, source=shared.source, repository="erp", until="stopped")
    assert all(shared.inline.finish(run_id).succeeded for run_id in runs)
    assert not shared.report(watcher).state.has_ended
