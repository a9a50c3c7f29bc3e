"""The pages in Chromium, while real processes copy, fail and die."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from datatrans_console.demo.private_postgres import find_free_port
from tests.support.browser import launch_chromium
from tests.support.databases import Gate, make_tables
from tests.support.http import wait_for_status
from tests.support.past import add_run
from tests.support.proxy import Proxy

SCRIPT = "<script>alert(1)</script>"
SCHEDULES = """
jobs:
  night:
    {source: "${SOURCE}", target: "${TARGET}", repository: "${REPOSITORY}", until: all, polling_frequency: 0.1,
     query: "public.big:gate(n)"}
schedules:
  <b>now</b>: {job: night, trigger: {fixed_rate: 1d}}
  morning:
    job: night
    trigger:
      and:
        - {cron: "0 9 29 2 *", timezone: Asia/Seoul}
        - {event: table_updated, subject: "public.[red]"}
        - {event: media_set_updated, subject: tapes}
"""
NIGHT = """
jobs:
  night:
    {source: "${SOURCE}", target: "${TARGET}", repository: "${REPOSITORY}", until: stopped, polling_frequency: 0.2,
     table_action: TRUNCATE, query: "public.big:gate(n)"}
schedules:
  leap: {job: night, trigger: {cron: "0 9 29 2 *"}}
"""


@pytest.fixture
def page():
    with sync_playwright() as playwright, closing(launch_chromium(playwright)) as browser:
        expect.set_options(timeout=60_000)
        yield browser.new_page()


def click(page, label):
    page.get_by_role("button", name=label).click()


def follow(page, label):
    page.get_by_role("link", name=label, exact=True).first.click()


def confirm(page, label, accept=True):
    """Returns the question that the button asks."""
    questions = []

    def answer(dialog):
        questions.append(dialog.message)
        dialog.accept() if accept else dialog.dismiss()

    page.once("dialog", answer)
    click(page, label)
    return questions[0]


def test_the_pages_follow_a_real_run(datatrans, source, target, repository, page, tmp_path):
    source.run(f"""
        CREATE TABLE big AS SELECT n, repeat('x', 99) AS pad FROM generate_series(1, 40000) n; ANALYZE big;
        CREATE TABLE "[red]" (n int); CREATE TABLE late (n int); CREATE TABLE "{SCRIPT}" ("{SCRIPT}" int)""")
    target.run(f'CREATE TABLE "{SCRIPT}" (other int)')
    repository.add("BIG", "[red]", SCRIPT, status="READY")
    repository.add("LATE")
    gate, port, complaints = Gate(source), find_free_port(), []
    gate.close()
    (tmp_path / "file.yaml").write_text(SCHEDULES)
    connections = {"SOURCE": source.url, "TARGET": target.url, "REPOSITORY": repository.url}
    up = datatrans.start(
        "up", tmp_path / "file.yaml", f"--port={port}", environment={**connections, "TZ": "Europe/Berlin"}
    )
    wait_for_status(port, "/healthz")
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on("console", lambda message: complaints.append(message.text))

    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator("#troubles .cause")).to_contain_text(
        f'public.{SCRIPT} The target has no column "{SCRIPT}"'
    )
    expect(page.locator(".card .facts")).to_contain_text("1 not ready yet")
    expect(page.locator(".card .facts")).to_contain_text("left for what is ready")
    expect(page.locator(".badge.alive")).to_have_count(2)
    expect(page.locator("#upcoming")).to_contain_text("<b>now</b>")
    expect(page.get_by_role("button")).to_have_count(0)

    follow(page, "run 1")
    expect(page.locator("#transfers .name")).to_have_text([f"public.{SCRIPT}", "public.big", "public.[red]"])
    expect(page.locator("#waiting li")).to_have_text(["public.late"])
    expect(page.locator(".timeline svg.running text")).to_have_text("public.big")
    gate.open()
    repository.set("LATE")
    expect(page.locator("h2 .badge")).to_have_text("failed")
    expect(page.locator("#transfers tr", has_text="public.big")).to_contain_text("40,000")
    page.get_by_role("searchbox").fill("[RED")
    page.keyboard.press("Enter")
    expect(page.locator("#transfers .name")).to_have_text(["public.[red]"])

    page.get_by_role("link", name="Schedules").click()
    morning = page.locator("article", has_text="morning")
    expect(morning.locator(".tree li li .badge")).to_have_text(["held", "awaited"])
    expect(morning).to_contain_text(re.compile(r"-02-29 01:00:00 CET\s+\w+ 09:00 in Asia/Seoul"))
    expect(page.locator("article", has_text="<b>now</b>").get_by_role("link", name="run 1")).to_be_visible()
    assert complaints == []

    shown = ("/tables", "/tables/1", "/runs", "/runs/1", "/jobs/night", "/schedules")
    paths = ("/", "/api/overview", "/metrics", *shown, *(f"/api{path}" for path in shown))
    texts = {path: wait_for_status(port, path).text for path in paths}
    assert [path for path, text in texts.items() if source.server.password in text] == []
    assert json.loads(texts["/api/runs/1"])["progress"]["states"] == {"completed": 3, "failed": 1}
    words = re.sub(r"<[^>]*>", "", "".join(texts[path] for path in ("/", *shown)))
    assert set(re.findall(r"\d\d:\d\d:\d\d(...)", words)) == {" CE"}
    up.signal()
    up.wait(0)
    expect(page.locator("#stale")).to_be_visible()


@pytest.mark.parametrize("kind", ["datatrans", "cluster"], ids=["sqlite", "cluster"])
def test_an_operator_sees_a_night_through(
    request, kind, postgres, source, target, repository, page, tmp_path
):
    installation, port = request.getfixturevalue(kind), find_free_port()
    source.run(
        "CREATE TABLE big AS SELECT n, repeat('x', 99) AS pad FROM generate_series(1, 40000) n; ANALYZE big"
    )
    make_tables(source, "good", "bad")
    target.run("CREATE TABLE bad (n int CONSTRAINT tiny CHECK (n < 5))")
    repository.add("GOOD", "BAD", "BIG", status="READY")
    gate, file = Gate(source), tmp_path / "file.yaml"
    file.write_text(NIGHT)
    installation.environment.update(SOURCE=source.url, TARGET=target.url, REPOSITORY=repository.url)
    proxy, settings = Proxy(postgres.port), {"DATATRANS_LOGIN": "ops:sesame"}
    request.addfinalizer(proxy.close)
    if kind == "cluster":
        settings["DATATRANS_STORE"] = proxy.reroute(installation.environment["DATATRANS_STORE"])

    def start_processes():
        if kind == "cluster":
            return [installation.start("scheduler", file), installation.start("worker", "--concurrency=1")]
        return [installation.start("up", file, "--concurrency=1", f"--port={find_free_port()}")]

    web, processes = (
        installation.start("web", "--actions", f"--port={port}", environment=settings),
        start_processes(),
    )
    result, troubles, facts = (page.locator(part) for part in ("#result", "#troubles", "#run .facts"))
    wait_for_status(port, "/healthz")
    page.goto(f"http://ops:sesame@127.0.0.1:{port}/schedules")

    # A schedule is paused, resumed and run.
    assert "forgets the events" in confirm(page, "Pause")
    expect(page.locator("h2 .badge")).to_have_text("paused")
    click(page, "Resume")
    expect(page.locator("h2 .badge")).to_have_text("active")
    click(page, "Run now")
    expect(result).to_contain_text("Started run 1")

    # A table fails, and is fixed within its run.
    repository.wait_for("GOOD", "BIG")
    follow(page, "datatrans")
    expect(troubles).to_contain_text(
        re.compile(r"failed to load 1 table.*public.bad.*tiny.*datatrans retry 1", re.S)
    )
    target.run("ALTER TABLE bad DROP CONSTRAINT tiny")
    click(page, "Retry")
    expect(troubles).to_contain_text("Nothing needs attention")
    follow(page, "run 1")
    expect(facts).to_contain_text("3 of 3 tables")
    expect(page.locator("#transfers .badge")).to_have_text(["completed"] * 3)

    # The second round agrees with the status table.
    gate.close()
    repository.set("GOOD", "BAD", status="WAITING")
    repository.set("BIG")
    expect(page.locator("#waiting li")).to_have_text(["public.bad", "public.good"])
    expect(page.locator("#transfers .badge")).to_have_text(["running"])
    expect(facts).to_contain_text(re.compile(r"0 of 3 tables.*left", re.S))

    # The processes are killed.
    for process in processes:
        process.kill()
    expect(page.locator("#missing")).to_contain_text("No scheduler and no worker is alive")
    expect(page.locator(".badge")).to_have_text(["stalled"] * 2)
    expect(page.locator("main")).not_to_contain_text("left")
    for section in ("Tables", "Runs", "Schedules", "datatrans"):
        follow(page, section)
        expect(page.locator("#missing")).to_be_visible()
    expect(troubles.locator("h2")).to_contain_text(["The scheduler", "The worker"])

    # The store is away.
    if kind == "cluster":
        proxy.refuses = True
        proxy.cut()
        expect(page.locator("#stale")).to_contain_text("the store does not answer")
        expect(troubles).to_contain_text("has gone silent")
        confirm(page, "Cancel")
        expect(result).to_have_class("banner alarm")
        proxy.refuses = False
        expect(page.locator("#stale")).to_be_hidden()
    else:
        with closing(sqlite3.connect(installation.folder / "home/store.db")) as store:
            store.execute("BEGIN IMMEDIATE")
            confirm(page, "Cancel")
            expect(result).to_contain_text("The store is unavailable")

    # New processes end the alarm, and the run is cancelled at the second asking.
    start_processes()
    expect(troubles).to_contain_text("Nothing needs attention")
    assert "rolled back" in confirm(page, "Cancel", accept=False)
    confirm(page, "Cancel")
    expect(page.locator("#runs .badge")).to_have_text("cancelled")
    assert repository.statuses()["BIG"] == "READY"
    gate.open()
    follow(page, "night")
    click(page, "Run now")
    expect(result).to_contain_text("Started run 2")
    repository.wait_for("BIG")
    assert re.findall(r"Action by ops at 127.0.0.1: (.*?)(?:\. It (failed).*)?\n", web.stderr) == [
        *((f"{verb} schedule 'leap'", "") for verb in ("pause", "resume", "run")),
        *(("retry run 1", ""), ("cancel run 1", "failed"), ("cancel run 1", ""), ("submit job 'night'", "")),
    ]


def test_lists_are_paged_and_a_refresh_disturbs_nothing(site, page):
    names = [f"warehouse_staging.customer_order_line_history_{number:03}" for number in range(150)]
    for night in range(44, 0, -1):
        add_run(site.store, "night", {names[0]: "completed"}, ago=night * 86400)
    states = dict.fromkeys(names) | dict.fromkeys(names[:60], "completed") | {names[30]: "failed"}
    add_run(site.store, "watch", states, seconds=6000, state="running")
    page.set_viewport_size({"width": 375, "height": 700})

    page.goto(f"http://127.0.0.1:{site.port}/runs?find=NIGHT")
    follow(page, "Next")
    expect(page.locator("#pager")).to_contain_text("Page 2 of 3")
    follow(page, "Last")
    expect(page.locator("#runs .name")).to_have_text([f"run {number} of night" for number in (4, 3, 2, 1)])

    page.goto(f"http://127.0.0.1:{site.port}/tables/1")
    bars = "() => Chart.getChart(document.querySelector('canvas')).data.datasets[1].data.length"
    assert page.evaluate(bars) == 45
    add_run(site.store, "night", {names[0]: "completed"})
    expect(page.locator("h1")).to_have_text("46 transfers")
    assert page.evaluate(bars) == 46

    for path in ("/", "/tables", "/tables/1", "/runs", "/jobs/night", "/runs/45"):
        page.goto(f"http://127.0.0.1:{site.port}{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
    assert page.locator(".timeline .failed rect").bounding_box()["width"] >= 4

    page.get_by_role("searchbox").press_sequentially("half a wor")
    page.evaluate("chips.scrollTop = 300; scrollTo(0, 900)")
    view = "[document.activeElement.name, document.activeElement.value, chips.scrollTop, scrollY]"
    expect(page.locator("#as-of")).not_to_have_text(page.locator("#as-of").inner_text())
    assert page.evaluate(view) == ["find", "half a wor", 300, 900]
    page.locator("#transfers .failure").select_text()
    expect(page.locator("#as-of")).not_to_have_text(page.locator("#as-of").inner_text())
    assert page.evaluate("getSelection().toString().trim()") == "Bad data."

    page.evaluate("scrollTo(0, 3000)")
    site.close()
    expect(page.locator("#stale")).to_contain_text("the server does not answer")
    expect(page.locator("#stale")).to_be_in_viewport()
