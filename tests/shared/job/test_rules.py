"""How per-table rules and the other parameters of a night are read."""

import random

import pytest

from datatrans import Job, UsageError
from datatrans.config.file import read_file
from datatrans.model.names import TableName
from datatrans_console.commands.parameters import read_job

BASE = {"source": "postgresql://erp.example/erp", "target": "postgresql://dw.example/dw", "schemas": "s"}
WORDS = [f"{key}={value}" for key, value in BASE.items()]


def choose(job, *names):
    return job.choose_rules([TableName(*name.split(".")) for name in names])


def test_the_most_specific_rule_wins_in_any_order():
    rules = ["0", "*.*:1", "s.*:2", "s.ord*:3", "s.orders_*:4", "S.Orders_1:5", '"s"."Mixed":6']
    for seed in range(20):
        job = Job(**BASE, min_rows=random.Random(seed).sample(rules, len(rules)))
        tables = ("t.x", "s.x", "s.order", "s.orders_2", "s.orders_1", "s.Mixed", "s.mixed")
        assert [choose(job, table).min_rows for table in tables] == [1, 2, 3, 4, 5, 6, 2]
        assert choose(job, "s.part", "s.orders_1").min_rows == 5
        assert Job.from_dict(job.to_dict()) == job


def test_rules_that_match_equally_well_are_refused():
    with pytest.raises(UsageError, match=r"s\.a\* and s\.\*z match s\.az equally well"):
        choose(Job(**BASE, table_action="s.a*:SYNC, s.*z:MERGE"), "s.az")
    with pytest.raises(UsageError, match="two values for all tables"):
        Job(**BASE, table_action=["SYNC", "MERGE"])


def test_each_entrance_gives_the_same_job(tmp_path):
    sql = "UPDATE {table} SET degree = a.b::int, note = 'x: y, z' WHERE verify = 1"
    job = Job(
        **BASE, table_action={"*": "sync", "s.t": "truncate"}, post_sql={"*": sql, "s.t": "SELECT 1"}, max_shrink="12.5%",
        remap_data={"s.t.c": "f(a, ':')"}, exclude_columns=["s.*.a", "s.t.b"], deadline="6:00 asia/seoul",
        notify=["json://one.example/a,b", "json://two.example"],
    )  # fmt: skip
    words = [
        *WORDS, "table_action=SYNC", "TABLE_ACTION= s.t : TRUNCATE", f"post_sql={sql};", "post_sql=s.t:SELECT 1",
        "max_shrink=12.5 %", "remap_data=s.t.c:f(a, ':')", "exclude_columns=s.*.a, s.t.b", "deadline=06:00 Asia/Seoul",
        "notify=json://one.example/a,b", "notify=json://two.example",
    ]  # fmt: skip
    (tmp_path / "job.par").write_bytes("\ufeff".encode() + "\r\n\r\n".join(words).encode())
    (tmp_path / "jobs.yaml").write_text(f"""
jobs:
  night:
    {"; ".join(f"{key}: {value}" for key, value in BASE.items()).replace("; ", chr(10) + "    ")}
    table_action: {{default: SYNC, s.t: TRUNCATE}}
    post_sql: ["{sql}", "s.t:SELECT 1"]
    max_shrink: 12.5%
    remap_data: {{s.t.c: "f(a, ':')"}}
    exclude_columns: s.*.a, s.t.b
    deadline: 06:00 Asia/Seoul
    notify: ["json://one.example/a,b", json://two.example]
""")
    stored = read_file(tmp_path / "jobs.yaml").jobs["NIGHT"].to_dict()
    assert stored.pop("jobname") == "night"
    assert (
        read_job(words).to_dict()
        == read_job([f"parfile={tmp_path / 'job.par'}"]).to_dict()
        == stored
        == job.to_dict()
    )
    assert choose(job, "s.other").post_sql == sql
    assert "one.example" not in f"{job!r} {job.to_public()}"


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("max_shrink=50", "not a percentage"),
        ("max_shrink=s.t:", "OWNER.TABLE:value"),
        ("min_rows=-1", "whole number"),
        ("deadline=6", "ambiguous"),
        ("deadline=25:00", "neither a time"),
        ("deadline=06:00 Seoul", "not a time zone"),
        ("notify=hunter2", "Give a URL"),
        ("notify_on=success", "Add notify=URL"),
        ("exclude_columns=s.t", "OWNER.TABLE.COLUMN"),
        ("rescan=10m", "needs a repository"),
        ("DUMPFILE=x.dmp", "straight from source="),
        ("EXCLUDE=TABLE", "exclude_tables="),
    ],
)
def test_a_wrong_value_names_its_cause(word, message):
    with pytest.raises(UsageError, match=message) as refusal:
        read_job([*WORDS, word])
    assert "hunter2" not in str(refusal.value)


def test_data_pumps_spellings_and_jdbc_urls_are_understood():
    words = [
        "PARALLEL=3",
        "TABLE_EXISTS_ACTION=truncate",
        "JOB_NAME=night",
        'QUERY=s.t:"WHERE id < 5"',
        "SCHEMAS=s",
    ]
    job = read_job(
        [
            *words,
            "source=jdbc:oracle:thin:app/pw@//erp.example:1521/ERP",
            "target=jdbc:postgresql://dw.example/dw?user=app&password=pw",
        ]
    )
    plain = Job(
        source="app/pw@//erp.example:1521/ERP", target="postgresql://app:pw@dw.example/dw", schemas="s", degree=3,
        table_action="TRUNCATE", jobname="night", query="s.t:id < 5",
    )  # fmt: skip
    assert job == plain


@pytest.mark.parametrize(
    "source",
    ["postgresql://app:ab${Xyz}cd@erp.example/erp", "{host: erp.example, dbname: erp, password: 'a${Xyz}'}"],
)
def test_a_placeholder_within_a_password_is_not_repeated(tmp_path, source):
    (tmp_path / "jobs.yaml").write_text(
        f"jobs:\n  night:\n    source: {source}\n    target: postgresql://u:${{DW_PASSWORD}}@dw.example/dw\n    schemas: s\n"
    )
    with pytest.raises(UsageError, match="DW_PASSWORD") as refusal:
        read_file(tmp_path / "jobs.yaml").raise_problems()
    assert "Xyz" not in str(refusal.value)


def test_jdbc_options_are_translated_or_ignored():
    options = (
        "user=app&ssl=false&currentSchema=sales&ApplicationName=night&connectTimeout=5&tcpKeepAlive=true"
    )
    plain = "host=erp.example dbname=erp user=app options=-csearch_path=sales application_name=night connect_timeout=5"
    job = Job(source=f"jdbc:postgresql://erp.example/erp?{options}", target=plain, schemas="s")
    assert job.source == job.target
