"""A week under `datatrans up`, from examples/nightly.yaml."""

import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from datatrans import Client
from datatrans_console.demo.private_postgres import find_free_port
from tests.support.commands import ROOT
from tests.support.receivers import TOKEN, MailServer, Webhook
from tests.support.waiting import wait_for

FILE = ROOT / "examples" / "nightly.yaml"
SALES = """
    CREATE SCHEMA sales; SET search_path = sales; CREATE TYPE state AS ENUM ('open', 'paid');
    CREATE TABLE customers (id serial PRIMARY KEY, email text UNIQUE, password_hash text, name varchar(10));
    CREATE TABLE prices (id int PRIMARY KEY, price numeric);
    CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers, price int REFERENCES prices, state state);
    CREATE TABLE payments (id int, day int, "order" int REFERENCES orders, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE payments_1 PARTITION OF payments FOR VALUES FROM (1) TO (2);
    CREATE TABLE payments_2 PARTITION OF payments FOR VALUES FROM (2) TO (3);
    CREATE TABLE audit_log (id int PRIMARY KEY, what text);
    INSERT INTO customers (email, password_hash, name) VALUES ('kim@private.example', 'private-hash', 'Kim');
    INSERT INTO prices VALUES (1, 10); INSERT INTO orders VALUES (1, 1, 1, 'open');
    INSERT INTO payments VALUES (1, 1, 1), (2, 2, 1); INSERT INTO audit_log SELECT n, 'made' FROM generate_series(1, 10) n
"""
TABLES = ["CUSTOMERS", "PRICES", "ORDERS", "PAYMENTS", "AUDIT_LOG"]
REPORTS = """
    CREATE SCHEMA reports; CREATE TABLE reports.loads (name text, rows bigint, at timestamptz);
    CREATE MATERIALIZED VIEW reports.revenue AS SELECT 0 AS total
"""
VIEWS = """
    CREATE VIEW reports.open_orders AS SELECT * FROM sales.orders WHERE state = 'open'; DROP MATERIALIZED VIEW reports.revenue;
    CREATE MATERIALIZED VIEW reports.revenue AS SELECT count(*) AS total FROM sales.orders
"""


@pytest.fixture
def receivers():
    with closing(Webhook()) as webhook, closing(MailServer()) as mail:
        yield webhook, mail


def test_a_week(make_installation, source, target, repository, receivers):
    webhook, mail = receivers
    source.run(SALES)
    target.run(REPORTS)
    repository.add(*TABLES, owner="SALES")
    far = datetime.now(UTC) + timedelta(hours=12)
    variables = {
        "ERP": source.url,
        "DW": target.url,
        "REPO": repository.url,
        "MAIL": mail.url,
        "WEBHOOK": webhook.url,
    }
    datatrans = make_installation(
        **variables, POLL="0.1", START=f"0 1 1 {(far.month + 5) % 12 + 1} *", DEADLINE=f"{far:%H:%M} UTC"
    )
    datatrans.start("up", FILE, f"--port={find_free_port()}").wait_for_output("The scheduler is ready")
    (second := datatrans.start("scheduler")).wait_for_output("The scheduler is ready")
    expected = []

    def begin_night(*tables):
        repository.set(*tables or TABLES)
        client.run_schedule("sales-nightly")
        return client.find_run("sales")

    def expect(title):
        expected.append(f"datatrans: sales: {title}")
        wait_for(lambda: len(webhook.titles) >= len(expected), lambda: webhook.titles)
        return webhook.alerts[-1][1]

    def check_equal():
        for table in ("prices", "orders", "payments"):
            assert target.texts(f"sales.{table}") == source.texts(f"sales.{table}")
        assert target.value("TABLE reports.revenue") == source.value("SELECT count(*) FROM sales.orders")
        assert not target.column("SELECT conname FROM pg_constraint WHERE NOT convalidated")

    with Client(home=datatrans.folder / "home") as client:
        # Monday: the first copy.
        assert begin_night().wait(60).succeeded
        target.run(VIEWS)
        assert target.value("SELECT email FROM sales.customers").endswith("@masked.example")

        # Tuesday: a column, a label, a longer name, and the partitions roll.
        source.run("ALTER TYPE state ADD VALUE 'held' BEFORE 'paid'")
        source.run("""
            ALTER TABLE orders ADD note text NOT NULL DEFAULT 'none'; ALTER TABLE customers ALTER name TYPE varchar(30);
            INSERT INTO customers (email, name) VALUES ('lee@private.example', 'Lee of the long name');
            INSERT INTO prices VALUES (2, 20); INSERT INTO orders VALUES (2, 2, 2, 'held', 'call first');
            DROP TABLE payments_1; CREATE TABLE payments_3 PARTITION OF payments FOR VALUES FROM (3) TO (4);
            INSERT INTO payments VALUES (3, 3, 2); DELETE FROM audit_log WHERE id > 1""")
        assert 'ADD COLUMN "note"' in datatrans.run("plan", "sales").stdout
        run = begin_night().wait(60)
        assert run.succeeded
        assert {t.table for t in run.transfers if t.message} == {
            "sales.customers",
            "sales.orders",
            "sales.payments",
        }
        check_equal()
        assert (len(target.texts("reports.open_orders")), len(target.texts("sales.audit_log"))) == (1, 10)

        # Wednesday: the upstream load of one table has failed.
        source.run(
            "CREATE TABLE public.kept AS TABLE payments; TRUNCATE payments; INSERT INTO orders VALUES (3, 1, 1, 'open')"
        )
        run = begin_night().wait(60)
        message = expect("sales.payments failed")
        assert all(
            part in message for part in (f"run {run.id}", "from 2 to 0 rows", f"datatrans retry {run.id}")
        )
        assert (len(target.texts("sales.payments")), target.value("TABLE reports.revenue")) == (2, 2)

        # Thursday: it is back, and a scheduler dies.
        source.run("INSERT INTO payments TABLE public.kept")
        wait_for(lambda: mail.titles == expected, lambda: mail.titles)
        wait_for(
            lambda: not _ask_store(datatrans, "SELECT * FROM deliveries"), "the alerts to be noted as sent"
        )
        second.kill()
        assert begin_night().wait(60).succeeded
        expect("sales.payments recovered")
        check_equal()

        # Friday: one table does not turn READY in time.
        night = begin_night(*TABLES[:-1])
        wait_for(lambda: night.status().totals.completed == 4, night.status)
        soon = datetime.now(UTC) + timedelta(seconds=5)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {**datatrans.environment, "DEADLINE": f"{soon:%H:%M:%S} UTC"}.items():
                patch.setenv(name, value)
            client.apply(FILE)
        assert "sales.audit_log: It has not turned READY" in expect("sales.audit_log late")
        repository.set("AUDIT_LOG")
        assert night.wait(60).succeeded

        # Saturday: a table is emptied on purpose, while the mail server is down.
        wait_for(lambda: mail.titles == expected, lambda: mail.titles)
        mail.close()
        source.run("TRUNCATE payments")
        run = begin_night().wait(60)
        expect("sales.payments failed")
        mail.start()
        datatrans.run("retry", run.id, "--accept")
        expect("sales.payments recovered")

        # Sunday.
        assert begin_night().wait(60).succeeded
        check_equal()

    wait_for(lambda: len(mail.titles) >= len(expected), lambda: mail.titles)
    wait_for(
        lambda: not _ask_store(datatrans, "SELECT * FROM alert_items"), "the last alerts to be dealt with"
    )
    assert webhook.titles == mail.titles == expected
    loads = target.rows("SELECT count(*), count(*) FILTER (WHERE name ~ 'payments') FROM reports.loads")
    assert loads == [(34, 6)]

    shown = [
        datatrans.run(*words).output
        for words in (
            ["job", "show", "sales"],
            ["job", "list", "--json"],
            ["verify", "sales", "exclude_tables=sales.audit_log"],
        )
    ]
    dump = subprocess.run(
        [target.server.binaries / "pg_dump", target.url], capture_output=True, text=True, check=True
    ).stdout
    files = [path.read_bytes().decode("latin-1") for path in datatrans.folder.rglob("*") if path.is_file()]
    everything = str(
        [
            *shown,
            dump,
            *files,
            webhook.alerts,
            [*map(str, mail.messages)],
            repository.rows("TABLE dt_repo_table_status"),
        ]
    )
    assert "masked.example" in everything
    assert [secret for secret in ("private.example", "private-hash", TOKEN) if secret in everything] == []


def _ask_store(datatrans, sql):
    with closing(sqlite3.connect(datatrans.folder / "home" / "store.db")) as store:
        return store.execute(sql).fetchall()
