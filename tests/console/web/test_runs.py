"""The lists of runs, a job's page and a run's page."""

import re
from datetime import date, timedelta

from datatrans.databases.postgres.copy import native
from datatrans.operations.runs.runs import retry_run
from datatrans.store.schema.runs import run_tables
from tests.support.databases import make_tables
from tests.support.past import DAY, add_process, add_run


def list_ids(site, path):
    return [card["run"]["id"] for card in site.json(path)["items"]]


def test_old_runs_are_found_and_compared_with_the_usual(any_site):
    store, table = any_site.store, {"a.t": "completed"}
    for night in range(25, 1, -1):
        add_run(store, "Übernacht/1", table, ago=night * DAY, seconds=3000 if night == 5 else 600)
    add_run(store, "100%", {"b.t": "failed"}, ago=DAY)
    add_run(store, "Übernacht/1", table, ago=DAY, seconds=5, retry_of=24)
    add_run(store, "Übernacht/1", table, seconds=1800)
    assert list_ids(any_site, "/runs?page=2") == [7, 6, 5, 4, 3, 2, 1]
    assert list_ids(any_site, "/runs?page=3") == []
    assert list_ids(any_site, "/runs?state=+FAILED") == list_ids(any_site, "/runs?find=%25") == [25]
    assert any_site.json("/runs?find=+%C3%BCBER&state=&until=")["total"] == 26
    assert list_ids(any_site, f"/runs?until={date.today() - timedelta(15)}")[0] in (10, 11, 12)
    assert [card["usual_seconds"] for card in any_site.json("/runs")["items"][:4]] == [600, None, None, 600]
    shown = any_site.read("/jobs/%C3%BCbernacht%2F1")
    assert ("26 runs" in shown, shown.count("slow: usually 10m"), "30m slow" in shown) == (True, 2, True)


def test_a_runs_date_and_schedule_are_separate_words(site):
    add_run(site.store, "sales", {"a.t": "completed"}, date=date(2027, 1, 3), schedule="nightly")
    for path in ("/", "/runs", "/runs/1"):
        assert "for 2027-01-03 by nightly" in " ".join(re.sub(r"<[^>]*>", "", site.get(path).text).split())


def test_a_page_beyond_the_last_leads_to_the_last_and_bad_input_is_explained(site):
    for _ in range(21):
        add_run(site.store, "night", {"a.t": "completed"})
    beyond = {
        "/runs?find=night&page=9": "?find=night&page=2",
        **{f"{path}?page=4": "?page=1" for path in ("/schedules", "/tables", "/tables/1", "/runs/1")},
    }
    assert {path: site.get(path).headers["location"] for path in beyond} == beyond
    refusals = {
        "/runs?state=faild": (400, "Did you mean failed?"),
        "/runs?until=yesterday": (400, "is not a date"),
        "/runs?until=9999-12-31": (400, "is not a date"),
        "/tables?sort=size": (400, "Use one of state, name"),
        "/jobs/nigth": (404, "Did you mean night?"),
        "/jobs/%00": (404, "There is no job"),
        "/runs/99": (404, "There is no run 99"),
        "/runs/x": (404, "no such page"),
        "/tables/99": (404, "There is no table 99"),
        "/schedules?name=no": (404, "datatrans schedule list"),
    }
    for path, (status, words) in refusals.items():
        for answer in (site.get(path), site.get(f"/api{path}")):
            assert (answer.status, words in answer.text) == (status, True), path
        assert "`" not in site.get(path).text


def test_a_failure_shows_the_run_that_fixed_it(any_site):
    store, names = any_site.store, [f"a.t{number}" for number in range(6)]
    add_run(store, "night", dict.fromkeys(names, "failed"), ago=4 * DAY)
    progress = any_site.json("/runs/1")["progress"]
    assert (progress["tables_done"], progress["fraction"], progress["fixed"]) == (0, 0, 0)
    assert "0 of 6 tables 6 failed" in any_site.read("/runs/1")
    for ago in (3, 2):
        add_run(store, "night", dict.fromkeys(names, "completed"), ago=ago * DAY)
    shown = any_site.read("/runs/1")
    assert ("failed, since fixed" in shown, shown.count("fixed by run 2")) == (True, 6)
    assert [card["failures"] for card in any_site.json("/overview")["runs"]] == [[], [], []]
    add_run(store, "night", {names[0]: "failed"})
    assert "It was loaded, and failed again in run 4: Bad data." in any_site.read("/runs/1")


def test_a_retry_counts_only_its_own_tables(inline, copy, make_site, source, target):
    make_tables(source, "good", "bad")
    target.run("CREATE TABLE bad (other int)")
    first, site = copy(fails="no column", table_action="TRUNCATE"), make_site(inline.store)
    target.run("DROP TABLE bad")
    inline.finish(retry_run(inline.store, first.id, lambda _store, begin, _degree: begin(None)).id)
    assert "retry of run 1 succeeded 1 of 1 table 10 rows" in site.read("/runs/2")
    assert "public.bad fixed by run 2" in site.read("/runs/1")


def test_a_run_in_which_nothing_was_ready_says_so_and_sets_no_standard(any_site):
    add_run(any_site.store, "night", {"a.t": None}, until="idle")
    for path in ("/", "/runs", "/runs/1"):
        assert "nothing ready" in any_site.read(path)
    add_run(any_site.store, "night", {"a.t": "completed"}, until="idle", seconds=600)
    assert "usually" not in any_site.read("/runs/2")


def test_a_run_has_at_least_as_long_left_as_its_slowest_table(site):
    for role in ("scheduler", "worker"):
        add_process(site.store, role, role, started_ago=1, silent_for=-DAY)
    states = {f"a.t{number}": "completed" for number in range(30)} | {"a.slow": "running"}
    add_run(site.store, "night", states, seconds=80, rows=1, state="running")
    with site.store.write() as db:
        db.execute(run_tables.update().values(expected_rows=361))
    assert 3600 <= site.json("/overview")["runs"][0]["progress"]["seconds_left"] < DAY
    of_run, of_table = re.findall(r"(\d+h(?: \d+m)?) left", site.read("/runs/1"))
    assert of_run == of_table


def test_a_running_table_never_shows_more_rows_than_it_has(copy, source, monkeypatch):
    counted, copy_in = [], native.copy_in

    class Counter:
        def advance(self, rows, _size):
            counted.append(rows)

    monkeypatch.setattr(native, "copy_in", lambda to, sql, blocks, _: copy_in(to, sql, blocks, Counter()))
    make_tables(source, "t", rows=100)
    copy()
    assert sum(counted) == 100
