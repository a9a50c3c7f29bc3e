"""What each released datatrans stored opens whole, and its killed run finishes exactly once."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.formats.record import DATABASES, KEY, KILLED, TABLES, connect_to
from tests.support.waiting import wait_for

RECORDINGS = sorted(Path(__file__).parent.glob("[0-9]*/*"))


def restore(database, path):
    with database.connect() as connection:
        connection.execute(path.read_text())


def select_alike(found, recorded):
    """What was found, without the keys that reports have gained since."""
    if isinstance(recorded, dict):
        return {key: select_alike(found[key], value) for key, value in recorded.items() if value != []}
    if isinstance(recorded, list) and len(found) == len(recorded):
        return list(map(select_alike, found, recorded))
    return found


@pytest.fixture(params=RECORDINGS, ids=lambda path: f"{path.parent.name}-{path.name}")
def recording(request):
    return request.param


@pytest.fixture
def databases(recording, make_database):
    made = {role: make_database("", f"recorded_{role}") for role in DATABASES}
    for role, database in made.items():
        restore(database, recording / f"{role}.sql")
    return made


@pytest.fixture
def installation(request, recording, databases, postgres):
    if recording.name == "sqlite":
        made = request.getfixturevalue("datatrans")
        home = made.folder / "home"
        home.mkdir()
        (home / "secret.key").write_text((recording / "secret.key").read_text())
        with closing(sqlite3.connect(home / "store.db")) as store:
            store.executescript((recording / "store.sql").read_text())
    else:
        made = request.getfixturevalue("cluster")
        made.environment["DATATRANS_SECRET_KEY"] = KEY
        restore(request.getfixturevalue("store_database"), recording / "store.sql")
    made.environment.update(connect_to(postgres), DATATRANS_HISTORY="36500d")
    return made


def test_everything_is_there_and_the_killed_append_lands_once(recording, installation, databases):
    for words, recorded in json.loads((recording / "reports.json").read_text()).items():
        found = installation.run(*words.split(), "--json").json()
        if words == "event list":
            for report in (found, recorded):
                report["events"].sort(key=lambda event: (event["at"], event["type"]))
        assert select_alike(found, recorded) == select_alike(recorded, recorded), words
    tables = {table["name"]: table for table in installation.run("table", "list", "--json").json()}
    assert [
        [tables[name][key] for key in ("state", "run_id", "loaded_run_id", "rows", "live_run_id")]
        for name in ("past.bad", "past.good", "night.streaming")
    ] == [["failed", 1, None, None, None], ["completed", 2, 2, 1, None], ["never", None, None, None, 3]]
    schedules = {report["name"]: report for report in installation.run("schedule", "list", "--json").json()}
    assert schedules["both"]["awaited"] == ["media_set_updated B"]
    assert (schedules["paused"]["paused"], schedules["paused"]["policy"]["overlap"]) == (True, "skip")

    installation.start("scheduler")
    installation.start("worker", "--concurrency=2")
    databases["repository"].run("UPDATE dt_repo_table_status SET status = 'READY' WHERE table_name = 'later'")
    if recording.name == "sqlite":
        assert "Resuming run 3" in installation.run(**KILLED).stdout
    wait_for(lambda: installation.run("status", "3", "--json").json()["state"] == "succeeded")
    rows = {table: databases["target"].column(f"SELECT n FROM night.{table} ORDER BY n") for table in TABLES}
    assert rows == {table: [0, 1, 2, 3] for table in TABLES}
    assert databases["repository"].rows("SELECT DISTINCT status, row_count FROM dt_repo_table_status") == [
        ("COMPLETED", 3)
    ]
    events = installation.run("event", "list", "--limit=100", "--json").json()["events"]
    updated = [event["subject"] for event in events if event["subject"].startswith("NIGHT.")]
    assert sorted(updated) == sorted(f"NIGHT.{table.upper()}" for table in TABLES)

    def list_results(name):
        return [
            firing["run_state"] for firing in installation.run("schedule", "history", name, "--json").json()
        ]

    databases["target"].run("DROP TABLE past.bad")
    installation.run("event", "publish", "media_set_updated", "b")
    wait_for(
        lambda: list_results("both") == ["succeeded", "failed"] and list_results("wildcard") == ["succeeded"]
    )


def test_new_processes_wait_for_the_old_ones_to_stop_and_then_migrate(request, recording, installation):
    def keep_old_processes(until):
        alive = f"UPDATE processes SET alive_until = {until}"
        if recording.name == "sqlite":
            with closing(sqlite3.connect(installation.folder / "home/store.db")) as store, store:
                store.execute(alive)
        else:
            request.getfixturevalue("store_database").run(alive)

    keep_old_processes(until=1e11)
    assert "an older datatrans is using it" in installation.run("status", status=2).stderr
    newer = [installation.start("scheduler"), installation.start("worker", "--concurrency=1")]
    for process in newer:
        process.wait_for_output("an older datatrans is using it")
    keep_old_processes(until=0)
    installation.run("event", "publish", "media_set_updated", "b")
    wait_for(lambda: len(installation.run("schedule", "history", "both", "--json").json()) == 2)
    assert [process.status for process in newer] == [None, None]
