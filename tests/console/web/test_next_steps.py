"""Each trouble has the cause and the step that hold now, and the step's button does what it says."""

import time

import pytest

from datatrans import Client, Cron
from datatrans.alerts.lateness import raise_deadlines
from datatrans.errors import ConflictError, OutageError
from datatrans.operations.dashboard.tables import forget_misses, forget_table
from datatrans.operations.runs.runs import cancel_run, retry_run
from datatrans.operations.schedules import get_stored_job
from datatrans.store.runs import outages
from datatrans.store.schema.runs import runs
from datatrans_console.web.clicks import REPEAT_SECONDS, Clicks
from datatrans_scheduler.pruning import prune
from tests.support.databases import make_tables
from tests.support.inline import make_job
from tests.support.past import DAY, add_process, add_processes, add_run
from tests.support.waiting import wait_for


@pytest.fixture
def site(inline, make_site):
    add_processes(inline.store)
    return make_site(inline.store, has_actions=True)


@pytest.fixture
def client(inline):
    with Client(home=inline.store.settings.home) as made:
        yield made


@pytest.fixture
def job(source, target, repository):
    make_tables(source, "a", "b")
    repository.add("A", "B")
    return {
        "source": source,
        "target": target,
        "repository": repository,
        "jobname": "night",
        "table_action": "SYNC",
        "polling_frequency": 0.01,
    }


def describe(site, name):
    """The table's state, cause and next step."""
    [table] = site.json(f"/tables?find=public.{name}")["items"]
    return f"{table['state']}: {table['message']} {(table['next_step'] or {}).get('text')}"


def list_troubles(site):
    return [(trouble["kind"], trouble["run_id"]) for trouble in site.json("/overview")["troubles"]]


def retry(site, inline, run_id, query=""):
    answer = site.post(f"/actions/retry?run={run_id}{query}")
    assert answer.status == 200, answer.text
    return inline.finish(int(answer.headers["datatrans-run"]))


def time_out(inline, run_id):
    with inline.store.write() as db:
        db.execute(runs.update().where(runs.c.id == run_id).values(timeout=1e-6))
    inline.finish(run_id)


def test_a_late_table_has_its_present_reason(inline, site, job, repository, copy):
    run = inline.start(**job, until="all", deadline="1h", degree=1, fire_triggers=True)
    inline.step(run)
    raise_deadlines(inline.store, time.time() + 3700)
    assert describe(site, "a") == "late: It has not turned READY. Look at the job that fills it."
    assert "2 late" in site.read("/runs/1")
    repository.set("A", "B")
    wait_for(lambda: [t.state for t in inline.step(run, work=()).transfers] == ["sent", "queued"])
    assert "It waits for a slot of its run (degree=1), held by public.a" in describe(site, "b")
    assert "2 queued" in site.read("/runs/1")
    time_out(inline, run)
    assert describe(site, "b").startswith(
        "late: Run 1 timed out before the table was copied. Run `datatrans retry 1`"
    )
    copy(tables="public.a", jobname="by hand")
    assert describe(site, "a") == "fresh: None None"
    forget_table(inline.store, "b", "")
    assert (list_troubles(site), "datatrans_tables_late 0" in site.get("/metrics").text) == ([], True)


def test_a_table_that_fails_and_misses_its_deadline_is_counted_once(inline, site, job, repository, target):
    target.run("CREATE TABLE a (other int)")
    repository.set("A")
    run = inline.start(**job, until="all", deadline="1h")
    wait_for(lambda: inline.step(run).totals.failed)
    raise_deadlines(inline.store, time.time() + 3700)
    assert [table["state"] for table in site.json("/tables")["items"]] == ["failed", "late"]
    for path in ("/", "/runs/1"):
        assert "0 of 2 tables 1 failed 1 late" in site.read(path)


def test_a_time_out_is_listed_until_each_table_is_loaded(inline, site, job, repository, target):
    target.run("CREATE TABLE a (other int)")
    repository.set("A")
    run = inline.start(**job, until="all")
    wait_for(lambda: inline.step(run).totals.failed)
    time_out(inline, run)
    assert list_troubles(site) == [("failed_tables", 1)]
    target.run("DROP TABLE a")
    second = retry(site, inline, 1)
    assert "Not copied: public.b. Its status row is WAITING" in second.error
    assert "Run 1 timed out before the table was copied. Its status row is WAITING" in describe(site, "b")
    assert (list_troubles(site), "Retry" in site.read("/runs/1")) == ([("failed_tables", 2)], False)
    assert (
        site.json("/runs/1")["sequel"]
        == "Run 2 has since loaded public.a. Run 2 has not loaded public.b either."
    )
    repository.set("B")
    assert retry(site, inline, 2).succeeded
    assert (list_troubles(site), site.read("/runs").count("failed, since fixed")) == ([], 2)


@pytest.mark.parametrize(
    ("change", "words"),
    [("COMPLETED", "Its status row is COMPLETED"), ("gone", "The source no longer has it")],
)
def test_a_retry_that_cannot_copy_a_table_keeps_its_cause_and_says_what_to_do(
    inline, site, job, source, repository, copy, change, words
):
    repository.set("A", "B")
    source.run("DELETE FROM a WHERE n > 1")
    plain = {"table_action": "SYNC"} if change == "gone" else job
    copy(**plain, min_rows="*.*:5", fails="min_rows")
    source.run("DROP TABLE a") if change == "gone" else repository.set("A", status=change)
    assert words in retry(site, inline, 1).error
    assert "fewer than min_rows" in describe(site, "a") and words in describe(site, "a")
    assert (forget_misses(inline.store, 2), list_troubles(site)) == (1, [])


def test_two_runs_that_load_all_tables_between_them_are_not_late(inline, site, job, repository):
    deadline = time.strftime("%H:%M:%S UTC", time.gmtime(time.time() + 600))
    for table in "AB":
        repository.set(table)
        inline.finish(inline.start(**job, deadline=deadline, date="2030-01-01"))
    raise_deadlines(inline.store, time.time() + 700)
    assert list_troubles(site) == []


def test_a_cancelled_run_links_to_the_run_that_loaded_its_tables(inline, site, source, target):
    make_tables(source, "a")
    inline.step(run := inline.start(source=source, target=target, schemas="public"), limit=1)
    cancel_run(inline.store, run, finish=False, force=False)
    inline.finish(run)
    assert describe(site, "a").startswith("failed: Run 1 was cancelled before the table was copied.")
    retry(site, inline, run)
    shown = site.read("/runs/1")
    assert ("cancelled, since fixed" in shown, "public.a fixed by run 2" in shown, "Retry" in shown) == (
        True,
        True,
        False,
    )


def test_a_guard_offers_to_accept_and_a_check_does_not(inline, site, copy, source):
    make_tables(source, "a", "b")
    copy(tables="public.a", min_rows=99, fails="min_rows")
    copy(tables="public.b", check="*.*:n < 0", fails="check", foreseen=False)
    assert describe(site, "a").startswith("stopped:") and "`datatrans retry 1 --accept`" in describe(
        site, "a"
    )
    assert describe(site, "b").endswith(
        "Correct the source's rows or the check, and run `datatrans retry 2`."
    )
    assert site.get("/").text.count('hx-confirm="Load the tables that max_shrink') == 1
    assert site.json("/tables?state=failed")["total"] == 2
    assert retry(site, inline, 1, "&accept=true").succeeded


def test_final_sql_and_a_retry_that_never_began_have_one_step_with_its_button(
    inline, site, copy, source, target
):
    make_tables(source, "a")
    copy(final_sql="TABLE missing", outage_timeout="1s", fails="final_sql", foreseen=False)
    add_run(
        inline.store, inline.finish(1).name, {}, state="failed", error="Gave up.", prepared=False, retry_of=1
    )
    assert list_troubles(site) == [("failed_run", 1)]
    for path in ("/", "/runs/1", "/runs/2"):
        assert site.read(path).count("Next step: Remove the cause, and run datatrans retry 1. Retry") == 1
    assert "Its retry, run 2, did not get to copy. Gave up." in site.read("/")
    target.run("CREATE TABLE missing ()")
    assert (retry(site, inline, 2).succeeded, list_troubles(site)) == (True, [])


def test_while_the_jobs_next_run_is_live_the_step_is_to_set_the_row_ready(
    inline, site, job, repository, target, copy
):
    target.run("CREATE TABLE a (other int)")
    repository.set("A")
    copy(**job, fails="no column")
    inline.step(run := inline.start(**job, until="stopped"))
    step = "set the status row READY. Run 2 then copies the table."
    assert (step in describe(site, "a"), "Retry" in site.read("/")) == (True, False)
    assert "public.a failed The target has no column" in site.read("/runs/2")
    with pytest.raises(ConflictError, match=step):
        retry_run(inline.store, 1)
    target.run("DROP TABLE a")
    repository.set("A")
    wait_for(lambda: inline.step(run).totals.completed)
    assert list_troubles(site) == []


def test_one_shops_load_does_not_hide_anothers_failure(inline, site, copy, source, target, make_database):
    other = make_database()
    for database in (source, other):
        make_tables(database, "sales")

    def load(shop, database, **more):
        rules = {"add_columns": f"*.*.shop:{shop}", "slice": f"*.*:shop = {shop}"}
        return copy(source=database, jobname=f"shop {shop}", table_action="SYNC", **rules, **more)

    load(1, source, min_rows=99, fails="min_rows")
    load(2, other)
    assert list_troubles(site) == [("failed_tables", 1)]
    load(1, source)
    assert list_troubles(site) == []


def test_a_group_shows_its_progress_and_the_check_that_held_it_back(inline, site, copy, source, target):
    make_tables(source, "a", "b")
    inline.step(
        run := inline.start(
            source=source, target=target, schemas="public", publish="together", check="public.b:n < 0"
        ),
        limit=1,
    )
    assert "Group not published 2 of 2 tables queued, and 0 staged." in site.read("/runs/1")
    inline.finish(run)
    shown = site.read("/runs/1")
    assert ("public.b held it back." in shown, "public.a held it back" in shown, "n < 0" in shown) == (
        True,
        False,
        True,
    )
    assert [table["name"] for table in site.json("/overview")["troubles"][0]["tables"]] == [
        "public.b",
        "public.a",
    ]
    copy(publish="together")
    source.run("ALTER TABLE a ADD more int")
    copy(publish="together", table_action="SYNC", schema_changes="follow")
    assert (
        "Group published Migrations followed 1 table public.a Followed the source: ALTER TABLE"
        in site.read("/runs/3")
    )


def test_a_job_has_a_calendar_whose_days_can_be_run(inline, site, client, source, target):
    source.run("CREATE TABLE f AS SELECT date '2020-02-01' + n AS day FROM unnest('{0, 1, 3}'::int[]) n")
    client.save_job(
        "daily",
        make_job(
            source=source,
            target=target,
            tables="public.f",
            table_action="SYNC",
            slice="*.*:day = {date}",
            min_rows=1,
        ),
    )
    assert "daily no run yet" in site.read("/jobs")
    for day in (2, 3):
        answer = site.post(f"/actions/submit?job=daily&date=2020-02-0{day}")
        assert answer.status == 200, answer.text
        inline.finish(day - 1)
    days = site.json("/jobs/daily?month=2020-02")["days"]
    assert [(day["state"], day["run_id"]) for day in days[:4]] == [
        ("not due", None),
        ("done", 1),
        ("failed", 2),
        ("missing", None),
    ]
    assert (
        len(days),
        "2 done Run again 3 failed Run again 4 missing Run" in site.read("/jobs/daily?month=2020-02"),
    ) == (29, True)
    assert target.column("SELECT day::text FROM f") == ["2020-02-02"]
    assert [site.get(f"/jobs/daily?month={month}").status for month in ("2020-13", "0001-01", "")] == [
        400,
        400,
        200,
    ]


def test_a_date_whose_rows_would_be_doubled_is_not_run_again(inline, site, client, source, target):
    source.run("CREATE TABLE f AS SELECT date '2020-02-01' AS day")
    client.save_job(
        "daily",
        make_job(
            source=source, target=target, tables="public.f", table_action="APPEND", query="*.*:day = {date}"
        ),
    )
    inline.finish(inline.start(**get_stored_job(inline.store, "daily").to_dict(), date="2020-02-01"))
    answer = site.post("/actions/submit?job=daily&date=2020-02-01")
    assert (answer.status, "would be doubled" in answer.text) == (400, True)


def test_a_button_that_is_clicked_again_and_again_acts_once(inline, site, client, source, target):
    make_tables(source, "a")
    client.schedule(
        "night",
        Cron("0 9 29 2 *", "UTC"),
        job=make_job(source=source, target=target, schemas="public", table_action="APPEND"),
    )
    site.app.state.clicks = Clicks(lambda: 0)
    for path in ("/actions/run?schedule=night", "/actions/submit?job=night"):
        first = site.post(path)
        inline.finish(int(first.headers["datatrans-run"]))
        assert (site.post(path).text, first.status) == (first.text, 200)
    assert site.json("/runs")["total"] == 2


def test_a_later_click_and_one_after_an_error_act_again():
    now, acts = [0], iter(range(9))
    clicks = Clicks(lambda: now[0])
    with pytest.raises(ZeroDivisionError):
        clicks.answer("button", lambda: 1 / 0)
    answers = []
    for pause in (0, REPEAT_SECONDS - 1, REPEAT_SECONDS - 1, REPEAT_SECONDS + 1):
        now[0] += pause
        answers.append(clicks.answer("button", lambda: next(acts)))
    assert answers == [0, 0, 0, 1]


def test_a_run_that_cannot_move_has_one_state_and_reason_on_every_page(bench, make_site):
    site, store = make_site(bench.store), bench.store
    run = add_run(store, "night", {"a.t": "queued"}, state="running")

    def expect(badge, reason):
        for path in ("/", "/runs", "/runs/1", "/jobs/night"):
            assert f" {badge} " in site.read(path) and reason in site.read(path), path
        assert reason in site.read("/tables")

    expect("stalled", "No scheduler and no worker is alive")
    assert "No scheduler and no worker is alive" in site.get("/runs/9").text
    add_processes(store)
    with store.write() as db:
        outages.record_outage(db, run, "worker", OutageError().reword("It is away.", "target"), 12)
    expect("waiting", "It is away.")
    cancel_run(store, run, finish=False, force=False)
    expect("stopping", "It is away.")


def test_things_are_found(bench, make_site):
    site, store = make_site(bench.store), bench.store
    add_run(store, "night", {"a.t5432": "completed"}, ago=DAY, seconds=20)
    add_run(store, "night 2", {"a.u": "completed"})
    assert "usually" not in site.read("/tables/1")
    add_run(store, "night", {"a.t5432": "completed"}, seconds=200)
    assert "slow: usually 20s" in site.read("/tables/1")
    for query in ("job=night", "find=5432"):
        assert [table["name"] for table in site.json(f"/tables?{query}")["items"]] == ["a.t5432"]
    assert [
        [card["run"]["id"] for card in site.json(f"/runs?find={find}")["items"]]
        for find in ("1", "run+3", "2")
    ] == [[1], [3], [2]]
    assert [job["name"] for job in site.json("/jobs")["items"]] == ["night", "night 2"]
    add_process(store, "worker", "old", started_ago=600, silent_for=300)
    add_process(store, "worker", "new", started_ago=60, silent_for=-DAY)
    assert [process["name"] for process in site.json("/overview")["processes"]] == ["new"]


def test_a_late_table_links_to_no_run_that_has_been_pruned(bench, make_site):
    site, store = make_site(bench.store), bench.store
    add_run(store, "night", {"a.t": None}, ago=40 * DAY, until="idle", deadline="1h")
    raise_deadlines(store, time.time() - 40 * DAY + 4000)
    assert list_troubles(site) == [("late", 1)]
    prune(store, None)
    assert list_troubles(site) == [("late", None)]
