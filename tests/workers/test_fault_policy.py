import pytest

from datatrans.errors import BusyError, DatatransError, PassingError, UsageError
from datatrans_workers.tasks.fault_policy import (
    Action,
    RunStoppedError,
    WorkerLeavingError,
    decide,
    describe_excess_deaths,
)


@pytest.mark.parametrize(
    ("error", "faults", "is_in_doubt", "action"),
    [
        (RunStoppedError(), 9, False, Action.WITHDRAW),
        (WorkerLeavingError(), 9, False, Action.HAND_BACK),
        (BusyError("locked"), 9, False, Action.POSTPONE),
        (PassingError("cut"), 2, False, Action.RETRY),
        (PassingError("cut"), 3, False, Action.FAIL),
        (PassingError("cut"), 9, True, Action.RETRY),
        (DatatransError("bad row"), 0, False, Action.FAIL),
        (DatatransError("bad row"), 0, True, Action.RETRY),
        (UsageError("wrong name"), 0, False, Action.FAIL),
        (KeyError("bug"), 0, False, Action.FAIL),
    ],
)
def test_what_follows_an_error_with_three_retries(error, faults, is_in_doubt, action):
    assert decide(error, faults, 3, is_in_doubt).action is action


def test_pauses_double_from_half_a_second_to_thirty():
    delays = [decide(PassingError("cut"), faults, 1000).delay for faults in (0, 1, 2, 5, 6, 999)]
    assert delays == [0.5, 1, 2, 16, 30, 30]


@pytest.mark.parametrize(
    ("deaths", "retries", "gives_up"), [(3, 0, False), (4, 0, True), (4, 4, False), (5, 4, True)]
)
def test_a_task_may_kill_as_many_workers_as_retries_allows_and_at_least_three(deaths, retries, gives_up):
    assert bool(describe_excess_deaths(deaths, retries)) == gives_up
