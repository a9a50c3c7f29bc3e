from itertools import accumulate

import pytest

from datatrans.errors import BusyError, DatatransError, LockWaitError, OutageError, PassingError, UsageError
from datatrans.model.states import LockWait
from datatrans.store.runs.outages import find_pause
from datatrans_workers.tasks.fault_policy import (
    History,
    Limits,
    RunStoppedError,
    Transition,
    WorkerLeavingError,
    decide,
    describe_excess_deaths,
)


@pytest.mark.parametrize(
    ("error", "faults", "is_in_doubt", "action"),
    [
        (RunStoppedError(), 9, False, Transition.WITHDRAW),
        (WorkerLeavingError(), 9, False, Transition.HAND_BACK),
        (BusyError("locked"), 9, False, Transition.POSTPONE),
        (PassingError("cut"), 2, False, Transition.RETRY),
        (PassingError("cut"), 3, False, Transition.FAIL),
        (PassingError("cut"), 3, True, Transition.RETRY),
        (PassingError("cut"), 4, True, Transition.GIVE_UP_IN_DOUBT),
        (OutageError("away"), 9, False, Transition.WAIT_FOR_DATABASE),
        (OutageError("away"), 9, True, Transition.WAIT_FOR_DATABASE),
        (RunStoppedError(), 0, True, Transition.POSTPONE),
        (DatatransError("bad row"), 0, False, Transition.FAIL),
        (DatatransError("bad row"), 0, True, Transition.RETRY),
        (UsageError("wrong name"), 0, False, Transition.FAIL),
        (KeyError("bug"), 0, False, Transition.FAIL),
    ],
)
def test_what_follows_an_error_with_three_retries(error, faults, is_in_doubt, action):
    assert (
        decide(error, History(faults=faults, is_in_doubt=is_in_doubt), Limits(3, 3600)).transition is action
    )


def test_pauses_double_from_half_a_second_to_thirty():
    delays = [
        decide(PassingError("cut"), History(faults=faults), Limits(1000)).delay
        for faults in (0, 1, 2, 5, 6, 999)
    ]
    assert delays == [0.5, 1, 2, 16, 30, 30]


@pytest.mark.parametrize(
    ("deaths", "retries", "gives_up"), [(3, 0, False), (4, 0, True), (4, 4, False), (5, 4, True)]
)
def test_a_task_may_kill_as_many_workers_as_retries_allows_and_at_least_three(deaths, retries, gives_up):
    assert bool(describe_excess_deaths(deaths, retries)) == gives_up


def test_a_table_whose_load_keeps_ending_in_an_outage_fails_in_the_end():
    crash = OutageError("the server closed the connection")
    crash.is_at_login = False
    assert (
        decide(crash, History(faults=3, interruptions=9), Limits(3, 3600)).transition
        is Transition.WAIT_FOR_DATABASE
    )
    assert decide(crash, History(faults=3, interruptions=10), Limits(3, 3600)).transition is Transition.FAIL


@pytest.mark.parametrize(
    ("is_behind_ours", "action"), [(False, Transition.FAIL), (True, Transition.POSTPONE)]
)
def test_a_wait_for_a_lock_ends_with_outage_timeout_unless_another_load_holds_it(is_behind_ours, action):
    history = History(now=3700, lock_wait=LockWait(since=50), is_behind_ours=is_behind_ours)
    assert decide(LockWaitError("locked"), history, Limits(3, 3600)).transition is action


def count_attempts(worked, name_blocker):
    """How many attempts a load gets that meets a lock after `worked` seconds each time."""
    now, lock_wait = 1, LockWait()
    for attempt in range(1, 1000):
        error, now = LockWaitError("locked"), now + worked
        error.blockers = (name_blocker(attempt),)
        decision = decide(error, History(now=now, lock_wait=lock_wait, worked=worked), Limits(3, 3600))
        if decision.transition is Transition.FAIL:
            return attempt
        now, lock_wait = now + decision.delay, decision.lock_wait
    return None


def test_a_long_load_that_meets_a_new_blocker_each_time_gets_ten_more_attempts():
    assert count_attempts(worked=7200, name_blocker=str) == 11


def test_a_blocker_that_outlasts_a_long_load_has_been_waited_for_all_along():
    assert count_attempts(worked=7200, name_blocker=lambda _: "3/17") == 2


def test_a_refused_password_is_tried_less_than_ten_times_in_a_day():
    tries = [0, *accumulate(find_pause(number, number, True, lease=12) for number in range(1, 30))]
    assert (sum(at < 3600 for at in tries), sum(at < 86400 for at in tries)) == (6, 9)


@pytest.mark.parametrize(
    "error", [DatatransError("bad row"), PassingError("cut"), BusyError("locked"), KeyError("bug")]
)
@pytest.mark.parametrize("is_in_doubt", [False, True])
def test_a_failed_batch_blames_none_of_its_tables(error, is_in_doubt):
    decision = decide(error, History(is_in_doubt=is_in_doubt, is_batch=True), Limits(0, 3600))
    assert (decision.transition, decision.message, decision.delay) == (Transition.POSTPONE, None, 0)


def test_a_batch_waits_for_an_outage():
    assert (
        decide(OutageError("away"), History(is_batch=True), Limits(0, 3600)).transition
        is Transition.WAIT_FOR_DATABASE
    )
