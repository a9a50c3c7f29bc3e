import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from datatrans import Cron

CASES = json.loads(Path(__file__).with_name("cron_cases.json").read_text())
ZONES = [
    *("America/New_York", "Europe/London", "Australia/Lord_Howe", "America/Santiago", "America/Havana"),
    *("Africa/Casablanca", "Antarctica/Troll", "Pacific/Chatham", "Pacific/Apia"),
]


def take(cron, moment, count):
    return [(moment := cron.next_after(moment)).astimezone(UTC) for _ in range(count)]


@pytest.mark.parametrize("case", [case for case in CASES if "next" in case], ids=lambda case: case["id"])
def test_an_expression_gives_its_instants(case):
    found = take(
        Cron(case["cron"], case["timezone"]), datetime.fromisoformat(case["after"]), len(case["next"])
    )
    assert found == [datetime.fromisoformat(text) for text in case["next"]]


@pytest.mark.parametrize(
    "expression",
    [case["cron"] for case in CASES if "error" in case]
    + ["20-10 * * * *", "0 0 W1 * *", "0 0 * * FRI-MON", "@reboot", "0 0 * * 1#6", "? * * * *", "1," * 600],
    ids=lambda expression: expression[:20],
)
def test_a_bad_expression_is_a_value_error(expression):
    with pytest.raises(ValueError, match=r"(?i)cron"):
        Cron(expression, "UTC")


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 0 31W * *", ["01-29", "03-31", "05-31", "07-30"]),
        ("0 0 * * sat-sun", ["01-02", "01-03", "01-09", "01-10"]),
        ("0 0 * * 7-1", ["01-03", "01-04", "01-10", "01-11"]),
        ("0 0 * * */2", ["01-02", "01-03", "01-05", "01-07"]),
        ("0 0 0 * * */2", ["01-03", "01-04", "01-06", "01-08"]),
        ("0 0 ? * thuL", ["01-28", "02-25", "03-25", "04-29"]),
        ("  @Weekly ", ["01-03", "01-10", "01-17", "01-24"]),
    ],
)
def test_rarer_signs(expression, days):
    assert [
        f"{day:%m-%d}" for day in take(Cron(expression, "utc"), datetime(2027, 1, 1, tzinfo=UTC), 4)
    ] == days


def test_a_time_without_a_zone_or_an_answer_is_refused():
    with pytest.raises(ValueError, match="no zone"):
        Cron("@daily", "UTC").next_after(datetime(2027, 1, 1))
    with pytest.raises(ValueError, match="no instant"):
        Cron("0 0 30 2 *", "UTC").next_after(datetime(2027, 1, 1, tzinfo=UTC))


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 9 * * MON-FRI", "at 09:00 on Mon to Fri"),
        ("* * * * * *", "every second"),
        ("* 9 * * *", "every minute of hour 9 every day"),
        ("0 9 20 * 2L", "at 09:00 on day 20 or the last Tue"),
        ("0 0 9 20 DEC 4", "at 09:00 on day 20 if it is Thu in Dec"),
    ],
)
def test_words_say_what_the_fields_mean(expression, words):
    assert str(Cron(expression, "asia/seoul")) == f"{words} (Asia/Seoul)"


def list_changes(zone, year):
    days = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=number) for number in range(365)]
    offsets = [day.astimezone(zone).utcoffset() for day in days]
    return [day for day, before, after in zip(days, offsets, offsets[1:], strict=False) if before != after]


def pick_field(chance, size):
    """A field, and the values that it stands for."""
    low, high = sorted(chance.choices(range(size), k=2))
    step, some = chance.randint(1, size // 2), {*chance.sample(range(size), 2), chance.randrange(4)}
    return chance.choice(
        [
            ("*", range(size)),
            (f"{low}-{high}", range(low, high + 1)),
            (f"{low}/{step}", range(low, size, step)),
            (",".join(map(str, some)), some),
        ]
    )


@pytest.mark.parametrize("name", ZONES)
def test_it_agrees_with_a_walk_through_every_minute_around_clock_changes(name):
    chance, zone = random.Random(name), ZoneInfo(name)
    changes = list_changes(zone, 2011) + list_changes(zone, 2025)
    assert len(changes) >= 3
    for day in changes:
        minutes = [day + timedelta(minutes=number) for number in range(-720, 2880)]
        walls = [(minute, minute.astimezone(zone)) for minute in minutes]
        change = next(minute for minute, wall in walls if wall.utcoffset() != walls[0][1].utcoffset())
        for _ in range(25):
            (minute, in_hour), (hour, in_day) = pick_field(chance, 60), pick_field(chance, 24)
            weekday, in_week = chance.choice([("*", range(7)), pick_field(chance, 7)])
            cron = Cron(f"{chance.choice(['', '0 '])}{minute} {hour} * * {weekday.partition('/')[0]}", name)
            in_week = in_week[:1] if "/" in weekday else in_week
            start = change + timedelta(seconds=chance.uniform(-9000, 5000))
            expected = [
                instant
                for instant, wall in walls
                if wall.minute in in_hour
                and wall.hour in in_day
                and wall.isoweekday() % 7 in in_week
                and instant > start
            ][:150]
            *found, beyond = take(cron, start, len(expected) + 1)
            assert found == expected, (cron, start)
            assert len(expected) == 150 or beyond > minutes[-1], (cron, start)
