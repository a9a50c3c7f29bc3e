"""Random trees, events and outages, against a model that looks at every second in turn."""

import random

import pytest

from datatrans import And, Cron, FixedRate, Or
from tests.support.bench import E1, E2, E3

END = 180
BY_EVENTS, BY_TIME = 1, 2


def all_of(truths):
    return min(truths) and max(truths)


def grow(chance, depth):
    """A trigger, and its model: a function of the second (None at an event) and the held events."""
    if depth and chance.random() < 0.75:
        triggers, models = zip(*(grow(chance, depth - 1) for _ in range(chance.randint(2, 3))), strict=True)
        join, combine = chance.choice([(And, all_of), (Or, max)])
        return join(*triggers), lambda second, held: combine([model(second, held) for model in models])
    kind, step = chance.random(), chance.choice([2, 3, 5, 7, 12, 30])
    if kind < 0.3:
        return Cron(
            f"*/{step} * * * * *", "UTC"
        ), lambda at, _: BY_TIME * (at is not None and at % 60 % step == 0)
    if kind < 0.45:
        delay = chance.choice([0, step * 4])
        return FixedRate(
            f"{step}s", f"{delay}s"
        ), lambda at, _: BY_TIME * (at is not None and at >= delay and at % step == 0)
    event = chance.choice([E1, E2, E3])
    return event, lambda _, held: BY_EVENTS * (event in held)


def predict(model, missed, arrivals, outages):
    held, history = set(), []

    def has_later(second, end):
        return any(
            model(later, held | {event for at, event in arrivals.items() if second < at < later}) == BY_TIME
            for later in range(second + 1, end)
        )

    for second in range(END + 1):
        if model(second, held):
            end = next((end for start, end in outages if start <= second < end), None)
            is_missed = end and (missed == "skip" or (missed == "latest" and has_later(second, end)))
            history.append((second, not is_missed))
            held = held if is_missed else set()
        if (event := arrivals.get(second + 0.5)) is not None:
            held.add(event)
            if model(None, held):
                history.append((second + 0.5, True))
                held = set()
    return history


@pytest.mark.parametrize("seed", range(3))
def test_random_trees_events_and_outages_follow_the_model(any_bench, seed):
    chance = random.Random(f"{seed} {type(any_bench.store.settings.store).__name__}")
    grown = {f"s{n}": (*grow(chance, 3), chance.choice(["latest", "all", "skip"])) for n in range(40)}
    any_bench.add_all(
        {name: {"trigger": trigger, "missed": missed} for name, (trigger, _, missed) in grown.items()}
    )
    arrivals = {second + 0.5: chance.choice([E1, E2, E3]) for second in sorted(chance.sample(range(END), 35))}
    edges = sorted(chance.sample(range(1, END), 6))
    outages = list(zip(edges[::2], edges[1::2], strict=True))

    for second in range(END + 1):
        if (event := arrivals.get(second - 0.5)) is not None:
            any_bench.publish(event, second - 0.5)
        if second in edges[1::2]:
            any_bench.come_back(second)
        elif any(start <= second < end for start, end in outages):
            continue
        # A scheduler that is merely slow skips rounds, but not the last before it goes.
        if chance.random() < 0.3 or second + 1 in edges or second == END:
            any_bench.fire(second)
        if chance.random() < 0.05:
            any_bench.end_runs(second)

    seen = set()
    for name, (trigger, model, missed) in grown.items():
        history = any_bench.history(name)
        found = [(at, outcome != "missed") for at, outcome in history]
        assert found == predict(model, missed, arrivals, outages), (str(trigger), missed, outages)
        seen |= {outcome for _, outcome in history}
    assert seen == {"started", "merged", "missed"}
