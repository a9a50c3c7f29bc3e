import json
import random
from urllib.parse import quote

import pytest

from datatrans.config.file import read_file
from datatrans.errors import UsageError
from datatrans.job import Job
from datatrans.model.connections import parse_connection
from datatrans.redaction import redact
from datatrans_console.commands.parameters import read_job

ERP, DW = "erp.example:1521/ERP", {"host": "dw.example", "dbname": "dw"}


@pytest.mark.parametrize(
    ("written", "engine", "parameters"),
    [
        ("postgresql://app@dw.example/dw", "postgresql", {**DW, "user": "app"}),
        (
            " POSTGRES://a:p@s/s@dw.example/dw?application_name=x@y ",
            "postgresql",
            {**DW, "user": "a", "password": "p@s/s", "application_name": "x@y"},
        ),
        ("host=dw.example dbname = dw password='a b'", "postgresql", {**DW, "password": "a b"}),
        (f"APP/p@s/s@{ERP}", "oracle", {"user": "APP", "password": "p@s/s", "dsn": ERP}),
        (f'APP/"p@ss"@{ERP}', "oracle", {"user": "APP", "password": "p@ss", "dsn": ERP}),
        (ERP, "oracle", {"dsn": ERP}),
        ("APP/pw@ERP_ALIAS", "oracle", {"user": "APP", "password": "pw", "dsn": "ERP_ALIAS"}),
        ("app/pw@dw.example:5432/dw", "postgresql", {**DW, "port": "5432", "user": "app", "password": "pw"}),
        ("dw.example:5432/dw", "postgresql", {**DW, "port": "5432"}),
        ('{"host": "dw.example", "database": "dw", "port": 5433}', "postgresql", {**DW, "port": "5433"}),
        (f"{{'dsn': '{ERP}', 'USER': 'a', 'password': None}}", "oracle", {"dsn": ERP, "user": "a"}),
        ({"dsn": "postgresql://dw.example/dw", "user": "a"}, "postgresql", {**DW, "user": "a"}),
        ({"host": "erp.example", "sid": "X"}, "oracle", {"host": "erp.example", "sid": "X"}),
        ({"dbtype": "PostgreSQL", "dsn": "dw.example:6432/dw"}, "postgresql", {**DW, "port": "6432"}),
        ({"dbtype": "oracle", "dsn": "erp.example:5432/ERP"}, "oracle", {"dsn": "erp.example:5432/ERP"}),
    ],
)
def test_forms(written, engine, parameters):
    connection = parse_connection(written)
    assert (connection.engine, connection.parameters) == (engine, parameters)
    assert parse_connection(connection.to_dict()) == connection


@pytest.mark.parametrize(
    "written",
    [
        "APP/s3cret",
        "mysql://app:s3cret@db.example/x",
        "app:s3cret@db.example:1521/x",
        "postgresql://app:s3cret/dw",
        "host=dw.example password=a s3cret",
        "{'password': 's3cret'",
        {"host": "db.example", "password": "s3cret"},
        {"dbname": "dw", "pasword": "s3cret"},
        {"dbtype": "oracle", "password": "s3cret"},
    ],
)
def test_a_bad_connection_is_refused_without_being_repeated(written):
    with pytest.raises(UsageError) as refusal:
        parse_connection(written)
    assert "s3cret" not in str(refusal.value)


def test_any_password_survives_every_form_and_is_never_shown():
    chance = random.Random(1)
    for _ in range(300):
        password = "Z" + "".join(chance.choices("ab@/:#?&=%' \\é", k=chance.randint(3, 12))) + "Z"
        escaped = password.replace("\\", "\\\\").replace("'", "\\'")
        for written in (
            f"app/{password}@{ERP}",
            f"postgresql://app:{quote(password, safe='')}@dw.example/dw",
            f"dbname=dw password='{escaped}'",
            json.dumps({"dbname": "dw", "password": password}),
        ):
            connection = parse_connection(written)
            assert connection.parameters["password"] == password
            assert password not in f"{connection} {connection!r} {redact(f'no: {password}.')}"


@pytest.mark.parametrize(
    "text", ["redis://:unseen@cache.example", "x password=unseen y", "at app/unseen@erp.example:1521/x"]
)
def test_passwords_that_we_never_parsed_are_redacted_by_their_shape(text):
    assert redact(text) == text.replace("unseen", "***")


def test_missing_credentials_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("DATATRANS_SOURCE_USER", "other")
    monkeypatch.setenv("DATATRANS_SOURCE_PASSWORD", "pw")
    job = Job(source=f"app@{ERP}", target=DW, schemas="x")
    assert job.source.parameters == {"user": "app", "password": "pw", "dsn": ERP}
    assert job.target.parameters == DW


@pytest.mark.parametrize(
    ("written", "variables", "address"),
    [
        ("postgresql:///dw", {"PGHOST": "a.example", "PGPORT": "6432"}, "a.example:6432/dw"),
        ({"dbtype": "postgresql"}, {"PGHOSTADDR": "127.0.0.2", "PGDATABASE": "dw"}, "127.0.0.2:5432/dw"),
        ("host=b.example dbname=dw", {"PGHOST": "a.example", "PGPORT": "6432"}, "b.example:6432/dw"),
        ("postgresql:///dw", {"PGSERVICE": "shop", "PGPORT": "6432"}, "shop:5432/dw"),
        ("service=shop dbname=dw", {"PGHOST": "a.example"}, "shop:5432/dw"),
        (ERP, {"PGHOST": "a.example", "PGPORT": "6432"}, ERP),
    ],
)
def test_an_address_from_the_environment_stays_with_the_job(
    monkeypatch, tmp_path, written, variables, address
):
    parameters = {"source": written, "target": DW, "schemas": "s"}
    (file := tmp_path / "jobs.yaml").write_text(
        json.dumps({"connections": {"erp": {"url": written}}, "jobs": {"j": parameters}})
    )
    text = json.dumps(written) if isinstance(written, dict) else written
    with monkeypatch.context() as shell:
        for name, value in variables.items():
            shell.setenv(name, value)
        definitions = read_file(file)
        typed = read_job([f"source={text}", "target=postgresql://dw.example/dw", "schemas=s"])
        stored = [job.to_dict() for job in (Job(**parameters), definitions.jobs["J"], typed)]
    monkeypatch.setenv("PGHOST", "worker.example")
    assert [Job.from_dict(each).source.address for each in stored] == [address] * 3
    assert definitions.connections["ERP"][0].address == address


def test_one_command_for_two_servers_is_two_jobs(monkeypatch):
    names = set()
    for host in ("north.example", "south.example"):
        monkeypatch.setenv("PGHOST", host)
        names.add(Job(source="postgresql:///shop", target=DW, schemas="s").name)
    assert len(names) == 2
