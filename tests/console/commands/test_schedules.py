"""The commands that need no other process, called in this one."""

import json

import pytest
from typer.testing import CliRunner

from datatrans import UsageError
from datatrans_console.commands import jobs, schedules
from datatrans_console.main import app
from tests.shared.config.test_file import CLEAN


@pytest.fixture
def say(client, write, monkeypatch):
    monkeypatch.setattr("datatrans.Client", lambda: client, raising=False)
    for commands in (jobs, schedules):
        monkeypatch.setattr(commands, "open_store", lambda: client.store)

    def say(*words, status=0):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    assert "created   schedule morning: at 09:00 on Mon to Fri (Asia/Seoul) AND" in say("apply", write(CLEAN))
    return say


def test_explain_draws_the_tree_and_says_why_it_has_not_fired(say):
    lines = say("schedule", "explain", "morning").splitlines()
    assert lines[1] == "and"
    assert (
        lines[2].startswith("├─ at 09:00 on Mon to Fri (Asia/Seoul)  [next ") and "09:00:00+09:00" in lines[2]
    )
    assert lines[3] == "└─ table_updated SALES.ORDERS  [awaited]"
    assert lines[4].startswith("It waits for events: table_updated SALES.ORDERS.")
    assert lines[5].startswith("No scheduler and no worker is alive")
    say("event", "publish", "table_updated", "sales.orders")
    assert "SALES.ORDERS  [held since " in say("schedule", "explain", "morning")
    assert say("schedule", "explain", "morning", "--json")["trigger"]["parts"][1]["is_met"]
    assert "table_updated  SALES.ORDERS" in say("event", "list")


def test_a_schedule_is_listed_paused_run_and_deleted(say):
    assert "awaits events" in say("schedule", "list")
    assert len(say("schedule", "next", "morning", "-n", 3, "--json")) == 3
    say("schedule", "pause", "morning")
    assert "It is paused" in say("schedule", "next", "morning")
    assert "Started run 1" in say("schedule", "run", "morning")
    assert "overlap: skip" in say("schedule", "run", "morning", status=1)
    assert "It waits for events" in say("schedule", "resume", "morning")
    history = say("schedule", "history", "morning", "--json")
    assert [(firing["outcome"], firing["run_state"]) for firing in history] == [
        ("skipped", None),
        ("started", "running"),
    ]
    assert "hand  skipped" in say("schedule", "history", "morning")
    with pytest.raises(UsageError, match="Did you mean morning"):
        say("schedule", "delete", "mornig")
    say("schedule", "delete", "morning")
    assert say("schedule", "list", "--json") == []
    assert "postgresql://app@erp.example:5432/erp" in say("job", "list")


def test_next_previews_a_bare_expression(say):
    instants = say("schedule", "next", "0 9 * * 2L", "--timezone", "Asia/Kolkata", "--json")
    assert [instant[10:] for instant in instants] == ["T09:00:00+05:30"] * 5


def test_apply_prints_every_problem_as_plain_text(say, write):
    text = "schedules:\n" + "".join(f'  "[red]\\e{n}": {{job: sales}}\n' for n in range(100))
    output = say("apply", path := write(text), status=2)
    assert f"{path}:101: schedules.[red]\\x1b99.trigger: A schedule needs a trigger" in output
    assert output.endswith("200 problems. Nothing was stored.\n")
