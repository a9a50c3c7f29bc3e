"""After each step of a random history, every reader of the tables' states agrees with the others and with the target's rows."""

import json
import os
import random
import re
import time
from collections import Counter

import pytest
from typer.testing import CliRunner

from datatrans.alerts.lateness import raise_deadlines
from datatrans.operations.runs.reports import report_run
from datatrans.operations.runs.runs import cancel_run, retry_run
from datatrans.store.schema.alerts import alert_items
from datatrans.store.schema.runs import runs
from datatrans_console.commands import tables as table_commands
from tests.support.inline import Inline
from tests.support.past import add_processes
from tests.support.waiting import wait_for

SEEDS, STEPS = range(int(os.environ.get("DATATRANS_TEST_SEEDS", "3"))), 22
WHOLE, SLICED, DAYS = ("a", "b", "c"), "facts", ("2030-01-01", "2030-01-02")
IN_TROUBLE = {"failed", "stopped", "late", "lost"}
# Each makes a load of new rows fail, and has its cure.
FAULTS = {
    "constraint": (
        "target",
        "ALTER TABLE {} ADD CONSTRAINT no CHECK (v = 0) NOT VALID",
        "ALTER TABLE {} DROP CONSTRAINT no",
    ),
    "guard": ("source", "DELETE FROM {} WHERE n = 3", "INSERT INTO {} SELECT 3, day, v FROM {} WHERE n = 1"),
    "check": ("source", "UPDATE {} SET n = -1 WHERE n = 2", "UPDATE {} SET n = 2 WHERE n = -1"),
}


class History:
    """The source's rows change only just before a run that owes them. So a table is loaded if it equals its source."""

    def __init__(self, seed, inline, site, source, target, repository):
        self.chance, self.inline, self.store, self.site = random.Random(seed), inline, inline.store, site
        self.databases, self.repository = {"source": source, "target": target}, repository
        self.faults, self.run_ids, self.live, self.steps, self.seen = {}, [], None, [], Counter()
        for database in (source, target):
            for table in (*WHOLE, SLICED):
                days = DAYS if table == SLICED else DAYS[:1]
                database.run(f"CREATE TABLE {table} (n int, day date, v int)")
                database.run(
                    f"INSERT INTO {table} SELECT n, day, 0 FROM generate_series(1, 3) n, unnest(%s::date[]) day",
                    list(days),
                )
        repository.add(*map(str.upper, WHOLE))
        add_processes(self.store)

    def take_step(self):
        choices = (
            [self.work, self.finish, self.cancel, self.time_out, self.pass_deadline]
            if self.live
            else [self.start] * 2
        )
        step = self.chance.choice([*choices, self.retry])
        self.steps.append(step.__name__)
        step()
        wait_for(lambda: not self.inline.is_polling(self.live), "the poll")
        if self.live and report_run(self.store, self.live).state.has_ended:
            self.live = None

    def start(self):
        kind = self.chance.choice(["plain", "ready", "group", "dated", "other"])
        owed = [SLICED] if kind == "dated" else self.chance.sample(WHOLE, 1) if kind == "other" else WHOLE
        job = {
            **self.databases,
            "tables": [f"public.{table}" for table in owed],
            "table_action": "SYNC",
            "jobname": owed[0] if kind == "other" else kind,
            "min_rows": 3,
            "check": "*.*:n > 0",
            "deadline": "1h",
            "notify": "json://hook.example",
            "degree": 1,
            # Batches would load all tables in one step.
            "fire_triggers": True,
        }
        rows = ""
        if kind == "dated":
            job |= {"date": (day := self.chance.choice(DAYS)), "slice": "public.facts:day = {date}"}
            rows = f" WHERE day = '{day}'"
        elif kind == "group":
            job |= {"publish": "together", "fire_triggers": False}
        elif kind == "ready":
            job |= {"repository": self.repository, "until": "all", "polling_frequency": 0.01}
            self.repository.set(*map(str.upper, WHOLE), status="WAITING")
            self.repository.set(*map(str.upper, self.chance.sample(WHOLE, self.chance.randint(1, 3))))
        for table in owed:
            self._cure(table) if self.chance.random() < 0.5 else None
            if table not in self.faults and self.chance.random() < 0.3:
                self._break(table)
            self.databases["source"].run(f"UPDATE {table} SET v = v + 1{rows}")
        self.steps[-1] += f" {kind} {owed} {rows} {self.faults}"
        self._begin(self.inline.start(**job))

    def _break(self, table):
        self.faults[table] = fault = "constraint" if table == SLICED else self.chance.choice(list(FAULTS))
        self.databases[FAULTS[fault][0]].run(FAULTS[fault][1].replace("{}", table))

    def _cure(self, table):
        if fault := self.faults.pop(table, None):
            self.databases[FAULTS[fault][0]].run(FAULTS[fault][2].replace("{}", table))

    def _begin(self, run_id):
        self.live = run_id
        self.run_ids.append(run_id)
        self.inline.step(run_id, limit=1)

    def work(self):
        self.inline.step(self.live, limit=1)

    def finish(self):
        waiting = [table for table, status in self.repository.statuses().items() if status == "WAITING"]
        self.repository.set(*waiting)
        self.inline.finish(self.live)

    def cancel(self):
        cancel_run(self.store, self.live, finish=self.chance.random() < 0.3, force=False)
        self.inline.finish(self.live)

    def time_out(self):
        with self.store.write() as db:
            db.execute(runs.update().where(runs.c.id == self.live).values(timeout=1e-6))
        self.inline.finish(self.live)

    def pass_deadline(self):
        raise_deadlines(self.store, time.time() + 3700)

    def retry(self):
        """Press a button that the page offers, and see that it does something."""
        offered = [
            t for t in self.site.json("/tables")["items"] if t["next_step"] and t["next_step"]["retry"]
        ]
        if not offered:
            return
        table = self.chance.choice(offered)
        step, name = table["next_step"], table["name"].removeprefix("public.")
        if self.live and step["retry"] != self.live:
            return
        is_accepted = bool(step["accept"]) and self.chance.random() < 0.5
        if not is_accepted and self.faults.get(name) == "constraint" and self.chance.random() < 0.7:
            self._cure(name)
        if table["job"] == "group" and not self.live:
            # A group is copied whole.
            self.databases["source"].run("; ".join(f"UPDATE {each} SET v = v + 1" for each in WHOLE))
        retried = retry_run(
            self.store, step["retry"], lambda _store, begin, _degree: begin(None), is_accepted
        )
        self.steps[-1] += f" {step['retry']} {is_accepted} {self.faults}"
        assert retried.queued
        if retried.is_new_run:
            self._begin(retried.id)

    def check(self):
        site, (source, target) = self.site, self.databases.values()
        tables = site.json("/tables")["items"]
        states = {table["name"].removeprefix("public."): table["state"] for table in tables}
        self.seen.update(states.values())
        for name, state in states.items():
            rows = f"TABLE {name} ORDER BY 1, 2"
            assert (state == "fresh") == (source.rows(rows) == target.rows(rows)), (name, state)
            assert self.live or state not in ("running", "waiting"), (name, state)
        troubled = {
            table["name"]: (table["state"], table["message"], table["next_step"])
            for table in tables
            if table["state"] in IN_TROUBLE
        }
        assert all(message for _, message, _ in troubled.values())

        listed = CliRunner().invoke(table_commands.app, ["table", "list", "--json"], catch_exceptions=False)
        assert json.loads(listed.output) == tables
        assert [site.json(f"/tables/{table['id']}")["table"] for table in tables] == tables
        troubles = site.json("/overview")["troubles"]
        assert all(trouble["tables"] for trouble in troubles if trouble["kind"] != "late"), troubles
        assert {
            t["name"]: (t["state"], t["cause"], trouble["next_step"])
            for trouble in troubles
            for t in trouble["tables"]
        } == troubled
        assert ("Nothing needs attention" in site.read("/")) == (not troubles)
        assert self.live or bool(troubles) == bool(troubled)
        gauges = re.findall(r'datatrans_tables\{state="(\w+)"\} ([1-9])', site.get("/metrics").text)
        assert {state: int(count) for state, count in gauges} == Counter(states.values())
        self._check_runs(tables)
        self._check_alerts(tables)

    def _check_runs(self, tables):
        """`status` has a step for a run whose tables need one, and `retry` does nothing for a run whose tables are fresh."""
        by_source = {table["source"]: table for table in tables}
        for run_id in self.run_ids[-4:]:
            run = report_run(self.store, run_id)
            own = [by_source[each.table] for each in (*run.transfers, *run.waiting)]
            assert self.site.json(f"/runs/{run_id}")["next_step"] == (run.next_step and vars(run.next_step))
            assert ("Next step" in self.site.read(f"/runs/{run_id}")) == bool(run.next_step)
            if any(table["state"] in ("failed", "stopped") and table["run_id"] == run_id for table in tables):
                assert run.next_step, run
            if own and run.state.has_ended and all(table["state"] == "fresh" for table in by_source.values()):
                assert not run.next_step, run
                assert not retry_run(self.store, run_id, pytest.fail).queued

    def _check_alerts(self, tables):
        """No scheduler sends them, so each step finds its own in the store."""
        with self.store.write() as db:
            items = db.execute(alert_items.select().where(alert_items.c.label != "")).all()
            db.execute(alert_items.delete())
        by_source = {table["source"]: table for table in tables}
        for item in {item.label: item for item in items}.values():
            table = by_source[item.label]
            self.seen[f"alert {item.kind}"] += 1
            assert (table["state"] == "fresh") == (item.kind == "recovery"), (item, table)
            assert item.kind != "late" or table["message"] in item.text, (
                item,
                table,
            )


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_all_readers_agree_with_each_other_and_with_the_target(
    request, seed, tmp_path, make_site, source, target, repository, monkeypatch
):
    settings = {"store": request.getfixturevalue("store_database").url} if seed % 2 else {}
    inline = Inline(tmp_path / "home", **settings)
    request.addfinalizer(inline.shut_down)
    monkeypatch.setattr(table_commands, "open_store", lambda: inline.store)
    history = History(seed, inline, make_site(inline.store), source, target, repository)
    for _ in range(STEPS):
        history.take_step()
        print(history.steps[-1])
        history.check()
    print(history.seen)
    assert len(history.seen) > 3
