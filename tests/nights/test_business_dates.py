"""The recipes for a table by business date and for many shops, a backfill through kills, and a run that outlasts its day."""

import os
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from datatrans import Client, Event, Job
from datatrans.errors import UsageError
from tests.support.commands import ROOT
from tests.support.databases import Gate
from tests.support.waiting import wait_for

SALES = """
CREATE SCHEMA sales; CREATE TABLE sales.facts (id int PRIMARY KEY, biz_date date, amount int); CREATE INDEX ON sales.facts (biz_date);
INSERT INTO sales.facts SELECT n, date '2026-03-01' + n % 10, n FROM generate_series(1, 100) n
"""
DAYS = "SELECT DISTINCT extract(day FROM biz_date)::int FROM sales.facts ORDER BY 1"


def save(installation, source, target, **parameters):
    environment = installation.environment
    settings = {
        key: environment.get(f"DATATRANS_{key.upper()}") for key in ("home", "store", "broker", "secret_key")
    }
    job = {
        "tables": "sales.facts",
        "table_action": "SYNC",
        "slice": "sales.facts:biz_date = {date}",
        **parameters,
    }
    client = Client(**settings)
    client.save_job("facts", Job(source=source.url, target=target.url, **job))
    return client


def list_outcomes(command):
    return [day["outcome"] for day in command.json()["days"]]


def test_the_recipe_for_a_table_by_business_date(make_installation, source, target):
    source.run(SALES)
    datatrans = make_installation(ERP=source.url, WAREHOUSE=target.url, DATATRANS_HISTORY="1s")
    datatrans.run("apply", ROOT / "tests" / "nights" / "files" / "daily.yaml")
    assert (
        "The run's date is 2026-03-03 (date=2026-03-03, in Asia/Seoul)"
        in datatrans.run("plan", "facts", "date=2026-03-03").stdout
    )
    assert (
        "(facts) for 2026-03-03 succeeded"
        in datatrans.run("submit", "facts", "date=2026-03-03", "--wait").stdout
    )
    words = ("backfill", "facts", "2026-03-01", "2026-03-05")
    output = datatrans.run(*words).stdout
    assert "[2/5]  2026-03-02  closed  Alternative holiday for Independence Movement Day" in output
    assert "2 loaded, 1 already done, 2 closed; 20 rows." in output
    assert target.column(DAYS) == [3, 4, 5]
    datatrans.run("verify", "facts", "date=2026-03-04")

    source.run("DELETE FROM sales.facts WHERE biz_date = '2026-03-04'; UPDATE sales.facts SET amount = 0")
    assert list_outcomes(datatrans.run(*words, "--json"))[2:] == ["already done"] * 3
    again = datatrans.run(*words, "--again", status=1).stdout
    assert ("2 loaded, 2 closed, 1 failed" in again, "may have purged it" in again) == (True, True)
    assert target.rows("SELECT count(*), count(*) FILTER (WHERE amount > 0) FROM sales.facts") == [(30, 10)]


def test_the_recipe_for_many_shops_and_a_join(make_installation, make_database, target):
    shops = {name: make_database() for name in ("NORTH", "SOUTH")}
    for amount, shop in enumerate(shops.values(), 1):
        shop.run(
            "CREATE SCHEMA pos; CREATE TABLE pos.items (id int PRIMARY KEY, name text); INSERT INTO pos.items VALUES (1, 'tea');"
            f"CREATE TABLE pos.sales (id int PRIMARY KEY, item int, amount int);"
            f"INSERT INTO pos.sales SELECT n, 1, {amount} FROM generate_series(1, 50) n"
        )
    datatrans = make_installation(WAREHOUSE=target.url, **{name: shop.url for name, shop in shops.items()})
    datatrans.run("apply", ROOT / "tests" / "nights" / "files" / "shops.yaml")
    for rows in (50, 40):
        shops["NORTH"].run(f"DELETE FROM pos.sales WHERE id > {rows}")
        for command in [
            datatrans.start("submit", name, "--wait") for name in ("north", "south", "bestsellers")
        ]:
            command.wait(0)
        assert target.rows("SELECT shop, sum(amount) FROM pos.sales GROUP BY 1 ORDER BY 1") == [
            ("north", rows),
            ("south", 100),
        ]
        assert target.rows("TABLE reports.bestsellers") == [(1, "tea", rows)]


@pytest.mark.parametrize("how", ["kill", "interrupt", "kill beside a cluster"])
def test_after_a_stop_the_same_command_goes_on(request, source, target, how):
    datatrans = request.getfixturevalue("cluster" if "cluster" in how else "datatrans")
    if "cluster" in how:
        datatrans.start("scheduler"), datatrans.start("worker")
    source.run(SALES)
    gate, words = Gate(source, at=2), ("backfill", "facts", "2026-03-01", "2026-03-05", "--json")
    save(
        datatrans,
        source,
        target,
        table_action="APPEND",
        slice=None,
        query="sales.facts:biz_date = {date} AND gate(id)",
    ).close()
    with gate.shut():
        first = datatrans.start(*words)
        gate.wait_for_copies()
        if how == "interrupt":
            os.kill(first.process.pid, signal.SIGINT)
            wait_for(lambda: datatrans.run("status", "--json").json()[0]["date"] == "2026-03-03")
        else:
            first.kill()
    if how == "interrupt":
        assert list_outcomes(first.wait(1))[3:] == ["not run"] * 2
    outcomes = list_outcomes(datatrans.run(*words))
    assert (outcomes[:2], outcomes[3:]) == (["already done"] * 2, ["loaded"] * 2)
    assert (target.column(DAYS), target.value("SELECT count(*) FROM sales.facts")) == ([1, 2, 3, 4, 5], 50)


@pytest.mark.parametrize(
    ("parameters", "words", "cause"),
    [
        ({"slice": None, "query": "sales.facts:biz_date = {date}"}, {}, "each date would erase the others"),
        (
            {"slice": "amount > 0", "table_action": "TRUNCATE", "add_columns": "*.*.seen:{date}"},
            {},
            "would erase",
        ),
        ({"slice": None, "table_action": "APPEND", "post_sql": "SELECT {date}"}, {}, "add all rows"),
        ({"table_action": "APPEND"}, {"again": True}, "would double its rows"),
        (
            {"table_action": "APPEND", "slice": "to_char(biz_date, 'YYYYMM') = {date:YYYYMM}"},
            {},
            "add all rows",
        ),
        (
            {"table_action": "APPEND", "slice": None, "query": "*.*:biz_date <= {date}"},
            {},
            "would add rows again",
        ),
        (
            {"query": "*.*:biz_date = {date}", "slice": "biz_date BETWEEN {date} - 2 AND {date}"},
            {},
            "would erase rows",
        ),
        ({"table_action": "SKIP"}, {}, "only the first date"),
        ({"slice": None}, {}, "does not use {date}"),
        ({}, {"last": "2036-03-02"}, "at most 10 years"),
        ({}, {"last": "2026-02-28"}, "before it begins"),
        ({}, {"last": "2026-02-30"}, "There is no day"),
        ({}, {"calendar": "kr"}, "There is no calendar"),
    ],
)
def test_a_backfill_that_would_do_harm_is_refused_before_any_load(
    datatrans, source, target, parameters, words, cause
):
    source.run(SALES)
    with save(datatrans, source, target, **parameters) as client, pytest.raises(UsageError, match=cause):
        client.backfill("facts", **{"first": "2026-03-01", "last": "2026-03-02", **words})
    assert not target.has_table("sales.facts")


def test_under_append_a_failed_date_gets_only_the_tables_that_are_left(datatrans, source, target):
    source.run(f"{SALES}; CREATE TABLE sales.more AS TABLE sales.facts")
    target.run(
        "CREATE SCHEMA sales; CREATE TABLE sales.more (id int CONSTRAINT low CHECK (id < 0), biz_date date, amount int)"
    )
    save(
        datatrans, source, target, tables="sales.*", table_action="APPEND", slice="biz_date = {date}"
    ).close()
    words = ("backfill", "facts", "2026-03-01", "2026-03-07", "--json")
    assert list_outcomes(datatrans.run(*words, status=1)) == ["failed"] * 5 + ["not run"] * 2
    said = datatrans.run("backfill", "facts", "2026-03-01", "2026-03-01", status=1).stdout
    assert "  2026-03-01: sales.more: " in said and "Failed: sales.more" not in said
    target.run("ALTER TABLE sales.more DROP CONSTRAINT low")
    assert list_outcomes(datatrans.run(*words)) == ["loaded"] * 7
    assert list_outcomes(datatrans.run(*words)) == ["already done"] * 7
    assert [target.value(f"SELECT count(*) FROM sales.{table}") for table in ("facts", "more")] == [70, 70]


def test_a_date_counts_as_done_only_for_the_same_work(datatrans, source, target):
    source.run(SALES)
    with save(datatrans, source, target) as client:
        datatrans.run("submit", "facts", "date=2026-03-01", "query=sales.facts:id < 50", "--wait")
        datatrans.run("submit", "facts", "date=2026-03-02", "degree=1", "--wait")
        result = client.backfill("facts", "2026-03-01", "2026-03-02")
    assert ([day.outcome for day in result.days], result.succeeded) == (["loaded", "already done"], True)
    assert target.value("SELECT count(*) FROM sales.facts") == 20


def test_a_dated_runs_events_pass_its_date_on(cluster, source, target):
    source.run(SALES)
    with save(cluster, source, target) as client:
        client.schedule("first", Event("media_set_updated", "ledger"), job="facts")
        client.schedule(
            "second",
            Event("table_updated", "sales.facts") & Event("job_succeeded", "facts"),
            function="time:time",
        )
        cluster.start("scheduler"), cluster.start("worker")
        for day in ("2026-03-04", "2026-03-02"):
            cluster.run("event", "publish", "media_set_updated", "ledger", "--id=1", f"--date={day}")
        history = wait_for(lambda: len(found := client.explain("second").history) == 2 and found)
    assert ([str(firing.run_date) for firing in history], target.column(DAYS)) == (
        ["2026-03-02", "2026-03-04"],
        [2, 4],
    )


def test_a_status_driven_run_keeps_its_date_across_midnight_a_clock_change_and_a_kill(
    make_installation, source, target, repository
):
    """The system's zone is made up, so that its day ends in a few seconds. Its clocks then go forward by an hour."""
    midnight = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=15)
    day = midnight.date() - timedelta(days=1)
    change = midnight.timetuple().tm_yday - 1
    datatrans = make_installation(TZ=f"AAA+{midnight:%H:%M:%S}BBB,{change}/00:00:01,{(change + 100) % 365}")
    source.run(
        "CREATE TABLE early (n int); CREATE TABLE late (n int); CREATE TABLE last (n int); INSERT INTO late VALUES (1)"
    )
    repository.add("EARLY", "LATE", "LAST")
    repository.run(f"ALTER TABLE dt_repo_table_status ADD load_date date DEFAULT '{day}'")
    repository.run(
        f"INSERT INTO dt_repo_table_status (owner, table_name, status, load_date) VALUES ('PUBLIC', 'LATE', 'WAITING', '{midnight.date()}')"
    )
    job = {
        "source": source,
        "target": target,
        "repository": repository,
        "until": "all",
        "polling_frequency": 0.1,
    }
    job |= {"status_filter": "load_date = {date}", "add_columns": "public.*.loaded_for:{date}"}

    def copy(table):
        row = f"table_name = '{table}' AND load_date = '{day}'"
        repository.run(f"UPDATE dt_repo_table_status SET status = 'READY' WHERE {row}")
        wait_for(
            lambda: repository.value(f"SELECT status FROM dt_repo_table_status WHERE {row}") == "COMPLETED"
        )

    first = datatrans.start(**job)
    first.wait_for_output(f"for {day}")
    copy("EARLY")
    time.sleep(max(0, midnight.timestamp() + 2 - time.time()))
    assert datatrans.run("+%F %H", program=("date",)).stdout.strip() == f"{midnight.date()} 01"
    copy("LATE")
    first.kill()
    second = datatrans.start(**job)
    copy("LAST")
    assert f"keeps its date. Start the job again to load {midnight.date()}" in second.wait(0).stdout
    assert target.column("SELECT loaded_for FROM late") == [day]
