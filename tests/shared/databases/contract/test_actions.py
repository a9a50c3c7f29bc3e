"""A `table_action` is a row of one table, and one function chooses its method."""

import re
from dataclasses import replace

import pytest

from datatrans.actions import ACTIONS, Facts, Method, choose_method
from datatrans.job import TableAction
from tests.support.commands import ROOT


def test_each_action_has_a_row_of_its_name():
    assert [ACTIONS[action].name for action in TableAction] == list(TableAction)


def test_no_other_code_asks_which_action_a_job_has():
    asks = re.compile(r"TableAction\.|table_action (is|==|!=|in|not) (?!SKIP\.)|action\.name (==|!=|in) ")
    files = [path.name for path in ROOT.glob("*/datatrans*/**/*.py") if asks.search(path.read_text())]
    assert sorted(files) == ["actions.py", "job.py"]


@pytest.mark.parametrize(
    ("action", "usual", "quicker_to_fill", "quicker_to_compare"),
    [
        (None, Method.RELOAD, Method.RELOAD, Method.RELOAD),
        (TableAction.TRUNCATE, Method.RELOAD, Method.RELOAD, Method.APPLY_CHANGES),
        (TableAction.SYNC, Method.APPLY_CHANGES, Method.RELOAD, Method.APPLY_CHANGES),
        (TableAction.MERGE, Method.APPLY_CHANGES, Method.RELOAD, Method.APPLY_CHANGES),
        (TableAction.APPEND, Method.APPEND, Method.APPEND, Method.APPEND),
        (TableAction.REPLACE, Method.CREATE, Method.CREATE, Method.CREATE),
    ],
)
def test_the_method_follows_from_action_and_facts(action, usual, quicker_to_fill, quicker_to_compare):
    facts = (
        Facts(exists=False),
        Facts(True),
        Facts(True, is_quicker_to_fill=True),
        Facts(True, is_quicker_to_compare=True),
    )
    chosen = [choose_method(ACTIONS[action], each) for each in facts]
    assert chosen == [Method.CREATE, usual, quicker_to_fill, quicker_to_compare]


def test_a_new_action_works_on_every_target_with_no_other_change(feeder, target, transfer, monkeypatch):
    merge_into_empty = replace(ACTIONS[TableAction.MERGE], name="FILL", needs_empty=True)
    monkeypatch.setitem(ACTIONS, TableAction.SKIP, merge_into_empty)
    feeder.run("CREATE TABLE {s}.t (id int)", "INSERT INTO {s}.t VALUES (1), (1)")
    target.run("CREATE TABLE {s}.t (id NUMERIC(9) PRIMARY KEY)")
    transfer(feeder, target, table_action="SKIP", fails="more than one row for the key", foreseen=False)

    feeder.run("TRUNCATE {s}.t", "INSERT INTO {s}.t VALUES (1)")
    transfer(feeder, target, table_action="SKIP", verify="checksum")
    transfer(feeder, target, table_action="SKIP", fails="has rows")
    assert target.rows("SELECT id FROM {s}.t") == [(1,)]
