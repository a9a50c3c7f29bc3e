import pytest

from datatrans import And, Cron, DefinitionError, Event, FixedDelay, FixedRate, Or
from tests.support.bench import E1, E2, START

T = Cron("10,20,30 0 * * * *", "UTC")
T2 = Cron("20,25 0 * * * *", "UTC")

# The trigger, when each event comes, and when it must fire.
CASES = {
    "and(T,E), the event first": (T & E1, {4: E1}, [10]),
    "and(T,E), the time first": (T & E1, {14: E1}, [20]),
    "and(T,E), no event": (T & E1, {}, []),
    "and(T,E), the event at the very instant": (T & E1, {10: E1}, [20]),
    "and(T,E), twice before one time": (T & E1, {4: E1, 6: E1, 24: E1}, [10, 30]),
    "or(T,E), the event first": (T | E1, {4: E1}, [4, 10, 20, 30]),
    "or(T,E), the time first": (T | E1, {14: E1}, [10, 14, 20, 30]),
    "and(T1,T2)": (T & T2, {}, [20]),
    "and(T2,T1)": (T2 & T, {}, [20]),
    "or(T1,T2)": (T | T2, {}, [10, 20, 25, 30]),
    "or(T2,T1)": (T2 | T, {}, [10, 20, 25, 30]),
    "and(E1,E2)": (E1 & E2, {3: E1, 5: E1, 7: E2, 9: E2}, [7]),
    "and(E1,E2), reversed": (E1 & E2, {3: E2, 7: E1, 9: E1, 11: E2}, [7, 11]),
    "or(E1,E2)": (E1 | E2, {3: E1, 7: E2}, [3, 7]),
    "or(E1,E2), reversed": (E1 | E2, {3: E2, 7: E1}, [3, 7]),
    "and(T,or(E1,E2))": (T & (E1 | E2), {4: E1, 24: E2}, [10, 30]),
    "and(T,or(E1,E2)), the time first": (T & (E1 | E2), {14: E2, 24: E1}, [20, 30]),
    "and(T,or(E1,E2)) clears both": (T & (E1 | E2), {4: E2, 6: E1}, [10]),
    "or(T,and(E1,E2))": (T | (E1 & E2), {3: E1, 7: E2}, [7, 10, 20, 30]),
    "or(T,and(E1,E2)), reversed": (T | (E1 & E2), {13: E2, 17: E1}, [10, 17, 20, 30]),
    "or(T,and(E1,E2)), the time between them clears the first": (
        T | (E1 & E2),
        {7: E1, 13: E2},
        [10, 20, 30],
    ),
    "two rates meet": (FixedRate("4s") & FixedRate("6s", "2s"), {}, [8, 20, 32]),
    "a rate meets a cron time": (FixedRate("4s") & T, {}, [20]),
}


@pytest.mark.parametrize("is_attended", [True, False], ids=["as it happens", "judged afterwards"])
@pytest.mark.parametrize("case", CASES)
def test_it_fires_when_the_whole_trigger_is_true(bench, case, is_attended):
    trigger, arrivals, expected = CASES[case]
    bench.add(trigger)
    for at in sorted({*arrivals, *expected, 10, 20, 30}):
        if at in arrivals:
            bench.publish(arrivals[at], at)
        if is_attended:
            bench.fire(at - 0.001)
            assert at not in bench.fired()
            bench.fire(at)
            assert (at in bench.fired()) == (at in expected)
    bench.fire(35)
    assert bench.fired() == expected


def test_an_event_is_held_without_expiry_and_subjects_ignore_case(any_bench):
    any_bench.add(Event("TABLE_UPDATED", '"Sales"."Orders"') & E2)
    any_bench.publish(Event("table_updated", " sales.orders "), 1)
    any_bench.publish(Event("data_updated", "two"), 2)
    any_bench.fire(3)
    report = any_bench.report()
    assert [part.held_since and part.held_since.timestamp() - START for part in report.trigger.parts] == [
        1,
        None,
    ]
    assert report.awaited == ("media_set_updated TWO",)
    any_bench.publish(E2, 10**8)
    any_bench.fire(10**8)
    assert any_bench.report().history[0].events == ("table_updated SALES.ORDERS", "media_set_updated TWO")


def test_repeats_of_an_id_count_once_for_each_subject(any_bench):
    any_bench.add(E1 | E2)
    for at, event in enumerate([E1, E1, E2], 1):
        any_bench.publish(event, at, id="batch 7")
    any_bench.fire(5)
    assert any_bench.fired() == [1, 3]


def test_a_time_waits_for_the_stream_only_where_events_count(any_bench):
    any_bench.add(T | (E1 & E2), "mixed")
    any_bench.add(T, "plain")
    any_bench.fire(10.1, events_known_until=9)
    assert (any_bench.fired("mixed"), any_bench.fired("plain")) == ([], [10])
    any_bench.publish(E1, 9.9)
    any_bench.fire(10.2)
    assert any_bench.report("mixed").history[0].events == ("media_set_updated ONE",)


def test_an_event_that_commits_after_its_instant_still_counts_for_it(bench):
    bench.add(T & E1)
    bench.fire(11)
    bench.publish(E1, 9.9)
    bench.fire(21)
    assert bench.fired() == [10]


def test_a_hundred_levels_work_and_one_more_is_refused(bench):
    trigger = E1
    for level in range(100):
        trigger = Or(trigger, E2) if level % 2 else And(trigger, E1)
    bench.add(trigger)
    bench.publish(E1, 1)
    bench.fire(1)
    assert bench.fired() == [1]
    with pytest.raises(ValueError, match="100 levels"):
        trigger & E1


@pytest.mark.parametrize(
    "trigger",
    [
        Cron("0 0 31 2 *", "UTC") | E1,
        Cron("0 9 * * MON", "UTC") & Cron("0 9 * * TUE", "UTC"),
        Cron("30 2 8-14 3 SUN#2", "UTC") & Cron("0 30 2 ? 3 SUN#2", "America/New_York"),
        E1 | (FixedRate("2s") & FixedRate("2s", "1s")),
    ],
    ids=str,
)
def test_a_time_that_never_comes_is_refused(bench, trigger):
    with pytest.raises(DefinitionError, match="no instant"):
        bench.add(trigger)


def test_times_that_meet_only_after_months_are_found(bench):
    bench.add(Cron("0 9 * * *", "Europe/London") & Cron("0 8 * * *", "UTC") & Cron("0 * * * *", "UTC"))
    bench.fire(83.5 * 86400)
    assert [f"{firing.instant:%d %b %H:%M}" for firing in bench.report().history] == ["25 Mar 09:00"]


def test_misuse_is_refused_at_once():
    with pytest.raises(ValueError, match="not under `and`"):
        (FixedDelay("1s") | E1) & E2
    with pytest.raises(TypeError, match="with & and"):
        _ = T and E1
    with pytest.raises(ValueError, match="ambiguous"):
        FixedRate(5)
    assert FixedRate(5, time_unit="SECONDS") == FixedRate(5000) == FixedRate("PT5S") != FixedDelay("5s")


def test_one_event_that_matches_several_subjects_counts_for_each_and_fires_once(any_bench):
    wide, exact = Event("table_updated", "app.*"), Event("table_updated", "app.100%_!")
    any_bench.add_all({"both": {"trigger": wide & exact}, "either": {"trigger": wide | exact}})
    any_bench.add_all({"literal": {"trigger": Event("table_updated", "app.1%_!*")}})
    any_bench.publish(Event("table_updated", "other.app.t"), 1)
    any_bench.publish(exact, 2)
    any_bench.fire(3)
    assert [any_bench.fired(name) for name in ("both", "either", "literal")] == [[2], [2], []]
