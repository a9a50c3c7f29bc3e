import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from datatrans_console.demo.private_postgres import find_free_port
from tests.support.databases import Gate
from tests.support.http import get, wait_for_status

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


@pytest.fixture
def page():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or "chromium", args=quiet
        )
        expect.set_options(timeout=60_000)
        yield browser.new_page()
        browser.close()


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
    up = datatrans.start("up", tmp_path / "file.yaml", f"--port={port}", environment=connections)
    wait_for_status(port, "/healthz")
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on("console", lambda message: complaints.append(message.text))

    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator(".failure")).to_contain_text(f'public.{SCRIPT} The target has no column "{SCRIPT}"')
    expect(page.locator(".card .facts")).to_contain_text("1 not ready yet")
    expect(page.locator(".card .facts")).to_contain_text("left for what is ready")
    expect(page.locator(".badge.alive")).to_have_count(2)
    expect(page.locator("aside")).to_contain_text("<b>now</b>")

    page.get_by_role("link", name="night").click()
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
    expect(morning).to_contain_text("-02-29 09:00:00+09:00")
    expect(page.locator("article", has_text="<b>now</b>").get_by_role("link", name="run 1")).to_be_visible()
    assert complaints == []

    paths = ("/", "/runs/1", "/schedules", "/api/overview", "/api/runs/1", "/api/schedules", "/metrics")
    texts = {path: wait_for_status(port, path).text for path in paths}
    assert [path for path, text in texts.items() if source.server.password in text] == []
    assert json.loads(texts["/api/runs/1"])["progress"]["states"] == {"completed": 3, "failed": 1}
    up.signal()
    up.wait(0)
    expect(page.locator("#stale")).to_be_visible()


def test_a_runs_page_says_what_a_sync_changed(datatrans, source, target):
    source.run("CREATE TABLE t AS SELECT generate_series(1, 10) AS n")
    target.run("CREATE TABLE t AS SELECT generate_series(0, 8) AS n")
    datatrans.run(source=source, target=target, schemas="public", table_action="SYNC")
    datatrans.start("web", f"--port={(port := find_free_port())}")
    assert "2 inserted, 0 updated, 1 deleted, 8 unchanged, found by" in wait_for_status(port, "/runs/1").text
    assert json.loads(get(port, "/api/runs/1").text)["transfers"][0]["changes"]["deleted"] == 1


def test_the_page_is_read_only_and_answers_only_to_localhost(datatrans):
    port = find_free_port()
    web = datatrans.start("web", f"--port={port}")
    assert "No runs yet" in wait_for_status(port, "/").text
    assert "No schedules yet" in get(port, "/schedules").text
    assert [
        get(port, path).status for path in ("/runs/7", "/runs/x", "/api/runs/7", "/schedules?name=no")
    ] == [404] * 4
    assert get(port, "/", method="POST").status == 405
    assert get(port, "/", Host="other.example").status == 403
    assert "Cannot listen" in datatrans.run("web", f"--port={port}", status=2).stderr
    web.process.terminate()
    web.wait(0)


def test_beyond_loopback_a_login_is_needed(datatrans):
    for command in ("web", "up"):
        assert "DATATRANS_LOGIN" in datatrans.run(command, "--host=web.example", status=2).stderr
    port = find_free_port()
    datatrans.start("web", f"--port={port}", environment={"DATATRANS_LOGIN": "ops:open sesame"})
    wait_for_status(port, "/healthz")
    for path in ("/", "/api/overview", "/metrics"):
        assert [get(port, path, login).status for login in (None, "ops:no", "ops:open sesame")] == [
            401,
            401,
            200,
        ]
