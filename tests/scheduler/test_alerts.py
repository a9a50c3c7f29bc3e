"""Alerts and deadlines, on the real store and receivers, with the clock passed in."""

import socket
import time
from contextlib import closing

import pytest

from datatrans import Client, Cron, Event, UsageError
from datatrans.alerts import receivers
from datatrans.alerts.lateness import raise_deadlines
from datatrans.alerts.receivers import Answer
from datatrans.job import AlertKind
from datatrans.monitoring.metrics import Metrics
from datatrans.operations.dashboard.tables import TableSearch, forget_table, search_tables
from datatrans.operations.dashboard.troubles import list_troubles
from datatrans.operations.events import list_events
from datatrans.store.alerts import outbox, troubles
from datatrans_scheduler.alerting import Alerter
from tests.support.databases import make_tables
from tests.support.inline import make_job
from tests.support.past import add_processes
from tests.support.receivers import TOKEN, Webhook
from tests.support.waiting import wait_for

DAY = 86400


@pytest.fixture
def webhook():
    with closing(Webhook()) as hook:
        yield hook


@pytest.fixture
def alerter(inline):
    with closing(Alerter(inline.store)) as made:
        yield made


@pytest.fixture
def client(inline):
    with Client(home=inline.store.settings.home) as made:
        yield made


def clock(seconds_ahead):
    return time.strftime("%H:%M:%S UTC", time.gmtime(time.time() + seconds_ahead))


def list_late(inline):
    with inline.store.read() as db:
        return [late.table for late in troubles.list_late(db)]


def test_failures_of_one_run_make_one_message_and_their_fix_another(
    source, target, inline, copy, webhook, alerter
):
    make_tables(source, "a", "b", '"<b>c\n"')
    job = {"notify": webhook.url, "jobname": "night", "table_action": "SYNC"}
    failed = copy(**job, min_rows="public.*:11,public.a:0", fails="min_rows")
    assert alerter.flush("night") == 0
    [(title, body)] = webhook.alerts
    assert title == "datatrans: night: public.\uff1cb\uff1ec , public.b failed"
    assert body.splitlines()[0] == f"Job night, run 1, for {failed.date}."
    assert "fewer than min_rows=11" in body
    assert body.splitlines()[2].startswith("Next: fix the cause, then run `datatrans retry 1`")
    for _ in range(2):
        copy(**job, notify_on="Recovery, success")
        alerter.flush("night")
    assert [title.split()[-1] for title in webhook.titles] == [
        "failed",
        "recovered",
        "succeeded",
        "succeeded",
    ]
    events = {(event.type, event.subject) for event in list_events(inline.store, 100)[0]}
    assert {("table_failed", "PUBLIC.B"), ("job_failed", "NIGHT")} <= events
    metrics = Metrics(inline.store).render().decode()
    assert 'datatrans_job_last_success_timestamp_seconds{name="night"} 1.' in metrics
    assert 'datatrans_runs_live{state="running"} 0' in metrics


def test_a_run_that_fails_by_itself_is_reported(source, copy, webhook, alerter):
    make_tables(source, "a")
    copy(
        notify=webhook.url,
        jobname="night",
        final_sql=["CREATE TABLE made ()", "VACUUM", "SELECT 1 / 0"],
        fails="final_sql 3",
        foreseen=False,
    )
    alerter.flush("night")
    [(title, body)] = webhook.alerts
    assert (title, "division by zero" in body) == ("datatrans: night failed", True)


def test_a_receiver_that_is_down_or_hangs_is_tried_again_once_it_is_due(
    source, inline, copy, webhook, alerter, caplog
):
    copy(notify=webhook.url, jobname="night", tables="public.missing", fails="no table")
    webhook.is_down = True
    assert (alerter.flush("night"), alerter.flush("night"), webhook.refused) == (1, 1, 1)
    assert "will be tried again" in caplog.text
    assert TOKEN not in caplog.text
    webhook.is_down = False
    webhook.may_answer.clear()
    with inline.store.write() as db:
        outbox.postpone_deliveries(db, [1], -1)
    with closing(Alerter(inline.store)) as other:
        for each in (alerter, other, alerter, other):
            each.step()
        webhook.may_answer.set()
        assert (alerter.flush("night"), other.flush("night")) == (0, 0)
    assert webhook.titles == ["datatrans: night failed"]


def test_a_refused_alert_holds_up_no_later_one(copy, inline, webhook, alerter):
    webhook.refuses = lambda alert: "first" in alert["title"]
    for name in ("first", "second"):
        copy(notify=webhook.url, jobname=name, tables="public.missing", fails="no table")
    assert (alerter.flush("first"), alerter.flush("second")) == (1, 0)
    assert webhook.titles == ["datatrans: second failed"]


def test_a_receiver_may_take_longer_than_apprise_would_wait(copy, webhook, alerter):
    copy(notify=f"{webhook.url}?rto=0.01", jobname="night", tables="public.missing", fails="no table")
    webhook.may_answer.clear()
    alerter.step()
    wait_for(lambda: webhook.requests)
    time.sleep(0.2)
    webhook.may_answer.set()
    assert (alerter.flush("night"), len(webhook.requests)) == (0, 1)


def test_an_alert_that_is_never_answered_is_logged_and_not_repeated(
    copy, webhook, alerter, monkeypatch, caplog
):
    monkeypatch.setattr("datatrans_scheduler.alerting._ANSWER_TIMEOUT", 0)
    copy(notify=f"{webhook.url}?cto=1&rto=0.01", jobname="night", tables="public.missing", fails="no table")
    webhook.may_answer.clear()
    assert alerter.flush("night") == 0
    assert "not sent again: datatrans: night failed" in caplog.text
    wait_for(lambda: len(webhook.requests) == 1)


def test_a_receiver_that_cannot_be_reached_counts_as_refusing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for scheme in ("json://", "mailto://dba:pw@"):
            url = (
                f"{scheme}127.0.0.1:{closed.getsockname()[1]}?from=a@dw.example&to=b@dw.example&mode=insecure"
            )
            assert receivers.send(url, AlertKind.FAILURE, "night failed", "It failed.", 0) is Answer.REFUSED


def test_many_causes_are_cut_to_the_receivers_limit_and_row_values_stay_text(
    source, target, copy, webhook, alerter
):
    for n in range(12):
        value = f"@channel [click](http://x.example) {n}{'x' * 400}"
        source.run(f"CREATE TABLE t{n} AS SELECT '{value}'::text AS v")
        target.run(f"CREATE TABLE t{n} (v uuid)")
    copy(notify=f"mmost://127.0.0.1:{webhook.port}/token", jobname="night", fails="uuid", foreseen=False)
    assert alerter.flush("night") == 0
    [text] = (request["text"] for request in webhook.requests)
    assert 3900 < len(text.encode()) <= 4000
    assert text.endswith("then run `datatrans retry 1`. `datatrans status 1` shows every table.")
    assert "(at)channel \uff3bclick\uff3d(http\uff1a//x\uff0eexample)" in text


def test_a_url_that_cannot_work_is_refused_without_being_shown(source, target, inline):
    with pytest.raises(UsageError, match="URL 2") as refusal:
        inline.start(
            source=source,
            target=target,
            schemas="public",
            notify=["json://hook.example", f"nosuch://{TOKEN}"],
        )
    assert TOKEN not in str(refusal.value)


@pytest.mark.parametrize(
    ("trigger", "is_paused", "reason"),
    [
        (Event("media_set_updated", "dump"), False, "schedule explain"),
        (Cron("0 * * * *", "UTC"), True, "schedule resume"),
        (Cron(f"0 0 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *", "UTC"), False, None),
    ],
)
def test_a_run_that_was_expected_and_never_started_is_late(
    source, target, inline, client, webhook, alerter, trigger, is_paused, reason
):
    job = make_job(source=source, target=target, schemas="public", notify=webhook.url, deadline=clock(7200))
    client.schedule("night", trigger, job=job)
    if is_paused:
        client.pause("night")
    for ahead in (7000, 7300, 7400):
        raise_deadlines(inline.store, time.time() + ahead)
        alerter.flush("night")
        assert len(webhook.alerts) == (bool(reason) and ahead > 7200)
    assert [reason in body for _, body in webhook.alerts] == [True] * bool(reason)
    assert list_late(inline) == [None] * bool(reason)
    client.run_schedule("night")
    inline.finish(client.find_run("night").id)
    assert not list_late(inline)


def test_a_long_lived_run_owes_each_table_each_day(source, repository, inline, job, webhook, alerter):
    make_tables(source, "a", "b", "c")
    repository.add("A", "B", "C")
    repository.set("A", "C")
    add_processes(inline.store)
    run = inline.start(
        **job,
        until="stopped",
        notify=webhook.url,
        notify_on="late",
        deadline=clock(60),
        min_rows="public.c:99",
    )
    wait_for(lambda: (totals := inline.step(run).totals).completed + totals.failed == 2, "two tables")
    raise_deadlines(inline.store, time.time() + 100)
    assert list_late(inline) == ["public.b", "public.c"]
    repository.set("B")
    wait_for(lambda: inline.step(run).totals.completed == 2, "the late table")
    assert list_late(inline) == ["public.c"]
    alerter.flush("night")
    raise_deadlines(inline.store, time.time() + 100 + DAY)
    alerter.flush("night")
    first, second = webhook.alerts
    assert "public.b: It has not turned READY" in first[1]
    assert "public.c: It failed. The source has 10 rows" in first[1]
    assert second[0] == "datatrans: night: public.a, public.b, public.c late"
    assert not inline.step(run).state.has_ended


def test_a_duration_counts_from_the_start_and_covers_a_run_without_workers(
    source, target, inline, copy, webhook, alerter
):
    make_tables(source, "a")
    copy(deadline="1h", notify=webhook.url, jobname="quick")
    inline.start(
        source=source, target=target, schemas="public", deadline="1h", notify=webhook.url, jobname="stuck"
    )
    for ahead in (3500, 3700, 3700 + DAY):
        raise_deadlines(inline.store, time.time() + ahead)
    alerter.flush("stuck")
    [(title, body)] = webhook.alerts
    assert (title, "No scheduler and no worker is alive" in body) == ("datatrans: stuck late", True)


def test_a_command_sends_its_own_alerts_before_it_ends(datatrans, source, target, webhook, tmp_path):
    make_tables(source, "a")
    job = {
        "source": source,
        "target": target,
        "schemas": "public",
        "notify": webhook.url,
        "logfile": tmp_path / "log",
    }
    failed = datatrans.run("--quiet", **job, min_rows=11, status=1)
    assert [line.split()[0] for line in failed.stdout.splitlines()] == ["Run", "Failed:", "Next"]
    assert len(webhook.alerts) == 1
    assert datatrans.run("-q", **job).output == ""
    assert [title.split()[-1] for title in webhook.titles] == ["failed", "recovered"]
    assert all(
        word in (tmp_path / "log").read_text() for word in ("copying", "failed after", "succeeded after")
    )


def test_a_lost_table_is_reported_by_each_run_until_it_is_dropped_or_forgotten(
    inline, alerter, webhook, source, target, copy
):
    def look():
        warnings = copy(table_action="SYNC", notify=webhook.url, jobname="night").warnings
        with inline.store.read() as db:
            listed = [
                (table.name, table.state)
                for trouble in list_troubles(inline.store, db)
                for table in trouble.tables
            ]
        return " ".join(warnings), sorted(listed)

    source.run("CREATE TABLE a (n int); CREATE TABLE b (n int); CREATE TABLE c (n int)")
    assert look() == ("", [])
    source.run("DROP TABLE a; ALTER TABLE b RENAME TO d")
    warning, listed = look()
    assert listed == [("public.a", "lost"), ("public.b", "lost")]
    assert "The source no longer has public.a, so public.a in the target is stale." in warning
    assert 'ALTER TABLE "public"."b" RENAME TO "d";' in warning
    assert alerter.flush("night") == 0
    assert webhook.titles == ["datatrans: night: public.a, public.b lost"]

    forget_table(inline.store, "a", "")
    assert look()[1] == [("public.b", "lost")]
    target.run("DROP TABLE b")
    assert look() == ("", [])
    assert [table.name for table in search_tables(inline.store, TableSearch()).tables] == [
        "public.c",
        "public.d",
    ]
