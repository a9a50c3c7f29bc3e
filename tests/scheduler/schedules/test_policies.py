import pytest
import sqlalchemy as sa

from datatrans import Cron, Event, FixedDelay, FixedRate
from datatrans.model.states import Stop, StopCause
from datatrans.store.runs import runs
from datatrans.store.schedules import firings, schedules
from datatrans.store.schema.schedules import firings as firings_table
from datatrans.store.schema.schedules import schedules as schedules_table
from tests.support.bench import E1, E2, JOB, START

TENS = Cron("*/10 * * * * *", "UTC")


@pytest.mark.parametrize(
    ("trigger", "overlap", "starts"),
    [
        (FixedDelay("2s"), None, [0, 4, 8]),
        (FixedRate("2s"), None, [0, 2, 4, 6, 8]),
        (FixedRate("1s"), None, [0, 2, 4, 6, 8]),
        (FixedRate("1s"), "allow", list(range(9))),
        (FixedRate("1500ms"), "skip", [0, 3, 6]),
        (FixedDelay("2s", initial_delay="3s"), None, [3, 7]),
        (FixedRate("3s", initial_delay="1s"), None, [1, 4, 7]),
    ],
    ids=str,
)
def test_when_a_function_of_two_seconds_starts(any_bench, trigger, overlap, starts):
    any_bench.add(trigger, overlap=overlap)
    any_bench.live(0, 8, lasting=2, step=0.5)
    assert any_bench.starts() == starts


def test_a_rate_does_not_drift_when_the_scheduler_is_late(bench):
    bench.add(FixedRate("100ms"))
    for at in (0.03, 0.27, 0.31):
        bench.fire(at)
    assert [round(at, 4) for at in bench.fired()] == [0, 0.1, 0.2, 0.3]


def test_a_delay_counts_from_the_end_of_the_run_and_not_from_when_that_was_seen(any_bench):
    any_bench.add(FixedDelay("10s"))
    any_bench.fire(0)
    any_bench.end_runs(3)
    any_bench.come_back(9)
    any_bench.fire(20)
    assert any_bench.fired() == [0, 13]


def test_a_run_for_an_event_starts_the_delay_afresh(bench):
    bench.add(FixedDelay("10s") | E1)
    bench.publish(E1, 5)
    bench.live(0, 17, lasting=1)
    assert bench.starts() == [0, 5, 16]


@pytest.mark.parametrize(("missed", "starts"), [("latest", [0, 100]), ("all", [0, 100]), ("skip", [0, 110])])
def test_a_delay_goes_on_after_it_was_missed(bench, missed, starts):
    bench.add(FixedDelay("10s"), missed=missed)
    bench.live(0, 1)
    bench.come_back(100)
    bench.fire(110)
    assert bench.starts() == starts


def test_firings_during_a_run_start_one_run_after_it(any_bench):
    any_bench.add(TENS)
    any_bench.fire(30)
    assert any_bench.history() == [(0, "started"), (10, "started"), (20, "merged"), (30, "merged")]
    any_bench.end_runs(33)
    any_bench.fire(34)
    history = any_bench.report().history
    assert [firing.run_state for firing in history] == ["running", "running", "running", "succeeded"]
    assert any_bench.starts() == [30, 34]


def test_allow_keeps_to_its_limits(any_bench):
    any_bench.add(TENS, overlap="allow", max_running=2, queue_capacity=1)
    any_bench.fire(30)
    report = any_bench.report()
    assert (report.running, report.waiting) == (2, 1)
    assert (report.history[0].outcome, report.history[0].run_id) == ("skipped", None)
    assert "queue_capacity: 1" in report.history[0].reason
    any_bench.add(TENS, at=31, overlap="allow", max_running=3)
    any_bench.fire(32)
    assert any_bench.starts() == [30, 30, 32]


def test_a_skipped_firing_keeps_its_events(bench):
    bench.add(TENS & E1, overlap="skip")
    bench.publish(E1, 1)
    bench.publish(E1, 11)
    bench.fire(20)
    bench.end_runs(25)
    bench.fire(40)
    assert bench.history() == [(10, "started"), (20, "skipped"), (30, "started")]


def test_cancelling_a_run_lets_the_schedule_go_on(bench):
    bench.add(TENS)
    bench.fire(10)
    with bench.store.write() as db:
        runs.stop_run(db, bench.report().history[0].run_id, Stop.ABORT, StopCause.CANCEL)
    bench.fire(20)
    assert [firing.run_state for firing in bench.report().history] == ["waiting", "cancelled", "running"]


def test_a_waiting_run_gets_the_job_as_it_is_when_it_starts(bench):
    bench.add(TENS)
    bench.fire(10)
    bench.add(TENS, at=11, job={**JOB, "degree": 9})
    bench.end_runs(12)
    bench.fire(12)
    with bench.store.read() as db:
        run = runs.get_run(db, bench.report().history[0].run_id)
    assert run.degree == run.read_job(bench.store.cipher).degree == 9


@pytest.mark.parametrize(
    ("missed", "outcomes"),
    [("latest", ["missed", "missed", "started"]), ("all", ["started"] * 3), ("skip", ["missed"] * 3)],
)
def test_missed_instants(any_bench, missed, outcomes):
    any_bench.add(TENS, at=1, missed=missed)
    any_bench.come_back(35)
    any_bench.live(36, 39)
    assert any_bench.history() == list(zip([10, 20, 30], outcomes, strict=True))
    assert len(any_bench.starts()) == outcomes.count("started")


@pytest.mark.parametrize("missed", ["latest", "all"])
def test_a_later_event_never_satisfies_an_earlier_instant(bench, missed):
    bench.add(TENS & E1, missed=missed)
    bench.publish(E1, 33)
    bench.come_back(35)
    assert bench.history() == []
    bench.fire(40)
    assert bench.fired() == [40]


def test_a_year_of_missed_seconds_takes_a_few_lines_of_history(bench):
    year = 365 * 86400
    bench.add(Cron("* * * * * *", "Europe/London"))
    bench.come_back(year + 0.5)
    assert bench.history() == [(0, "missed"), (year, "started")]
    assert "nor at any instant before 2041-01-01 00:00:00 UTC" in bench.report().history[1].reason


def test_pausing_forgets_events_and_resuming_starts_from_now(any_bench):
    any_bench.add(TENS | (E1 & E2), at=1, missed="all")
    any_bench.publish(E1, 2)
    any_bench.fire(3)
    any_bench.publish(E1, 4)
    any_bench.pause()
    any_bench.publish(E1, 5)
    any_bench.fire(25)
    any_bench.resume(31)
    # It was in the stream during the pause, and is read only now.
    any_bench.publish(E1, 30.5)
    any_bench.publish(E2, 32)
    any_bench.fire(40)
    assert any_bench.history() == [(40, "started")]
    assert any_bench.report().history[0].events == ("media_set_updated TWO",)


def test_applying_again_keeps_timing_pause_and_events(bench):
    bench.add(FixedRate("10s") & E1)
    bench.publish(E1, 1)
    bench.fire(2)
    bench.add(FixedRate("10s") & E1, at=3, missed="skip")
    bench.fire(10)
    bench.publish(E1, 11)
    bench.fire(12)
    bench.add(E1 & E2, at=13)
    bench.publish(E2, 14)
    bench.fire(30)
    bench.pause()
    bench.add(TENS, at=31)
    bench.fire(60)
    assert bench.fired() == [10, 14]


def test_a_firing_by_hand_follows_overlap_and_leaves_events(bench):
    bench.add(E1 & E2, overlap="skip")
    bench.publish(E1, 1)
    bench.fire(1)
    with bench.store.write() as db:
        assert [firings.fire_by_hand(db, "S", START + 2).outcome for _ in range(2)] == ["started", "skipped"]
    assert bench.report().awaited == ("media_set_updated TWO",)


def test_deleting_cancels_the_waiting_run_only(any_bench):
    any_bench.add(TENS)
    any_bench.fire(10)
    ids = [firing.run_id for firing in any_bench.report().history]
    with any_bench.store.write() as db:
        schedules.delete_schedule(db, "s")
        assert [runs.get_run(db, run_id).state for run_id in ids] == ["cancelled", "running"]


@pytest.mark.parametrize("damage", ["trigger", "history"])
def test_a_broken_schedule_holds_up_no_other(any_bench, damage):
    any_bench.add_all({name: {"trigger": TENS} for name in ("a", "broken", "z")}, at=1)
    with any_bench.store.write() as db:
        if damage == "trigger":
            db.execute(schedules_table.update().where(schedules_table.c.name == "broken").values(trigger="{"))
        else:
            row = {"instant": START + 10, "recorded_at": START, "cause": "time", "outcome": "missed"}
            db.execute(
                firings_table.insert().values(schedule_id=schedules.find_schedule(db, "broken").id, **row)
            )
    any_bench.fire(10)
    assert any_bench.fired("a") == any_bench.fired("z") == [10]
    assert any_bench.starts() == [10, 10]
    assert any_bench.report("broken").error
    any_bench.add(TENS, "broken", at=11)
    any_bench.fire(20)
    assert (any_bench.fired("broken"), any_bench.report("broken").error) == ([20], None)


def test_more_schedules_and_events_than_one_batch_takes(any_bench):
    mappings = {f"s{n}": {"trigger": TENS & E1 & Event("media_set_updated", "two")} for n in range(1100)}
    any_bench.add_all(mappings, at=1)
    for at, event in enumerate([E1] * 10 + [E2], 20):
        any_bench.publish(event, at / 10)
    any_bench.fire(20)
    assert any_bench.starts() == [20] * 1100
    with any_bench.store.read() as db:
        counted = sa.select(
            sa.func.count(sa.distinct(firings_table.c.run_id)), sa.func.max(firings_table.c.instant)
        )
        assert tuple(db.execute(counted).one()) == (1100, START + 10)
