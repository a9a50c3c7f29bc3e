"""A `table_action` is its strategy, and nothing else."""

import re

from datatrans.job import TableAction
from datatrans.strategies import STRATEGIES, LoadStrategy, Recovery, RowChange
from tests.support.commands import ROOT


def test_each_action_has_a_strategy_of_its_name():
    assert [STRATEGIES[action].name for action in TableAction] == list(TableAction)


def test_no_other_code_asks_which_action_a_job_has():
    asks = re.compile(r"TableAction\.|table_action (is|==|!=|in|not) (?!SKIP\.)|strategy\.name (==|!=|in) ")
    files = [path.name for path in ROOT.glob("*/datatrans*/**/*.py") if asks.search(path.read_text())]
    assert sorted(files) == ["job.py", "strategies.py"]


class MergeIntoEmpty(LoadStrategy):
    name, recovery = "FILL", Recovery.ROW_COUNT
    changes = frozenset({RowChange.INSERT, RowChange.UPDATE})
    keeps_rows = True

    def plan(self, table):
        table.require_empty()
        table.merge()


def test_a_new_strategy_works_on_every_target_with_no_other_change(feeder, target, transfer, monkeypatch):
    monkeypatch.setitem(STRATEGIES, TableAction.SKIP, MergeIntoEmpty())
    feeder.run("CREATE TABLE {s}.t (id int)", "INSERT INTO {s}.t VALUES (1), (1)")
    target.run("CREATE TABLE {s}.t (id NUMERIC(9) PRIMARY KEY)")
    transfer(feeder, target, table_action="SKIP", fails="more than one row for the key", foreseen=False)

    feeder.run("TRUNCATE {s}.t", "INSERT INTO {s}.t VALUES (1)")
    transfer(feeder, target, table_action="SKIP", verify="checksum")
    transfer(feeder, target, table_action="SKIP", fails="has rows")
    assert target.rows("SELECT id FROM {s}.t") == [(1,)]
