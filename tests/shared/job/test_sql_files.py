"""A parameter that takes SQL may name a file, which is read once, where the job is given."""

import json
import re
from pathlib import Path

import pytest

from datatrans import Client, DefinitionError, Job, UsageError
from datatrans.config.file import read_file
from datatrans.databases.oracle.load.hooks import to_statement
from datatrans.job.fields import WITH_SQL
from datatrans.job.overriding import rebase
from datatrans.job.sql_checks import check_sql
from datatrans.job.sql_files import MAX_CHARACTERS
from datatrans_console.commands.parameters import read_job

BASE = {role: f"postgresql://{role}.example/db" for role in ("source", "target", "repository")}
WORDS = [f"{key}={value}" for key, value in BASE.items()]
QUERY = "SELECT a, b -- the names\nFROM t WHERE s = '; -- /' AND day = {date}"
SUBJECTS = {
    **dict.fromkeys(("query", "check", "slice", "source_query", "post_sql"), "HR.EMP:"),
    **dict.fromkeys(("add_columns", "remap_data"), '"Hr".EMP.C:'),
}


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Writes a file under the working directory, which is the test's own."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("DATATRANS_HOME", str(tmp_path / "home"))
    with Client() as made:
        yield made


@pytest.mark.parametrize("key", WITH_SQL)
def test_each_entrance_reads_a_file_from_its_own_folder(write, key):
    subject = SUBJECTS.get(key, "")
    given = {**BASE, key: f"{subject}sql/q.sql", "jobname": "night"}
    words = [f"{name}={value}" for name, value in given.items()]
    write("sql/q.sql", "SELECT f(1, 'here');\n")
    write("etc/sql/q.sql", "SELECT f(1, 'there');\n")
    write("etc/job.par", "\n".join(words))
    write("etc/jobs.yaml", json.dumps({"jobs": {"night": given}}))
    here, there = (Job(**{**given, key: f"{subject}SELECT f(1, '{at}')"}) for at in ("here", "there"))
    assert Job(**given) == read_job(words) == here
    assert read_job(["parfile=etc/job.par"]) == read_file(Path("etc/jobs.yaml")).jobs["NIGHT"] == there


def test_a_word_over_a_parfile_starts_at_the_working_directory(write):
    write("f.sql", "n > 1")
    write("etc/f.sql", "n > 2")
    write("etc/job.par", "\n".join([*WORDS, "slice=s.a:f.sql", "slice=s.b:f.sql"]))
    assert read_job(["parfile=etc/job.par", "slice=s.a:f.sql"]).to_dict()["slice"] == [
        "s.b:n > 2",
        "s.a:n > 1",
    ]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        *(("q.sql", form) for form in (" q.sql ", "@q.sql", "@@q.sql", "@ q.sql;", '"q.sql"', "~/q.sql")),
        *(("a b (2).sql", form) for form in ("@a b (2).sql", '@"a b (2).sql"', "./a b (2).sql")),
        *((name, name) for name in ("Q.SQL", "상태/01-ready.v2.Sql")),
        ("a, b.sql", "@a, b.sql"),
        ("month end.txt", Path("month end.txt")),
    ],
)
def test_a_file_may_be_named_in_several_ways(write, monkeypatch, name, written):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    write(name, "n > 1")
    job = Job(**BASE, Status_Filter=written, query={"s.t": written}, final_sql=[written])
    assert job == Job(**BASE, status_filter="n > 1", query="s.t:n > 1", final_sql="n > 1")


def test_files_and_inline_sql_may_share_a_value(write):
    write("a.sql", "f(a, b) -- a comment must not swallow the next rule")
    write("b.sql", "g(b)")
    job = Job(**BASE, query="s.a:a.sql, s.b:n IN (1, 2),s.c: @b.sql", final_sql="a.sql, b.sql")
    assert job.to_dict()["query"] == ["s.a:f(a, b)", "s.b:n IN (1, 2)", "s.c:g(b)"]
    assert job.final_sql == ("f(a, b)", "g(b)")
    with pytest.raises(UsageError, match="query is empty"):
        Job(**BASE, query=["s.a:a.sql", ""])


@pytest.mark.parametrize(
    "sql",
    [
        *("t.sql IS NULL", "NOT t.sql", "a||t.sql", "a=t.sql", "a / t.sql", "a::t.sql", "~t.sql", "(t.sql)"),
        *("'load.sql'", '"T".sql', "/* x */ t.sql", "1 -- from q.sql", "f(a.sql,b.sql)", "t.sql_text"),
    ],
)
def test_sql_that_mentions_such_a_name_stays_sql(sql):
    job = Job(**BASE, remap_data=f"s.t.c:{sql}", status_filter=sql)
    assert job.remap_data[0].expression == job.status_filter == sql
    check_sql(job)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + f"{QUERY};\n".replace("\n", "\r\n"),
        QUERY.replace("\n", "\r"),
        f"{QUERY}\n/\n",
        f"{QUERY};\n  /  \n\n",
        f"\n\n-- It's ready: s.t\n/* by\n   Kim; */\n{QUERY}; -- done\n/\n/* end */\n-- ;",
    ],
)
def test_a_file_as_people_save_it_reads_like_inline_sql(write, text):
    job = Job(**BASE, working_target_query=write("q.sql", text), source_query="s.t:q.sql")
    assert job == Job(**BASE, working_target_query=QUERY, source_query=f"s.t:{QUERY}")
    assert job.is_dated


def test_a_block_runs_with_its_last_semicolon_and_a_hint_is_kept(write):
    block = "BEGIN\n  n := a\n  /\n  b;\nEND"
    job = Job(**BASE, post_sql=write("block.sql", f"-- Nightly\n{block};\n/\n-- done\n"))
    assert to_statement(job.post_sql[0].value) == f"{block}\n;"
    hinted = "/*+ SeqScan(t) */ SELECT 1 /* a /* nested */ comment */"
    assert Job(**BASE, final_sql=write("q.sql", hinted)).final_sql == (hinted,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read {}: No such file"),
        ("", "{} holds no SQL"),
        ("-- to do\n;\n/\n", "{} holds no SQL"),
        ("SELECT 'é'".encode("cp1252"), "{} is not UTF-8 text"),
        ("SELECT 1".encode("utf-16"), "{} is not UTF-8 text"),
        pytest.param("1" * (MAX_CHARACTERS + 1), "{} has more than 1,000,000 characters", id="large"),
        ("BEGIN a; END;\n/\nBEGIN b; END;\n/\n", "{} goes on after a / line"),
    ],
)
def test_a_bad_file_is_refused_with_its_parameter_and_path(write, content, message):
    if content is not None:
        write("q.sql", content)
    with pytest.raises(UsageError, match=re.escape(f"pre_sql: {message.format(Path.cwd() / 'q.sql')}")):
        Job(**BASE, pre_sql="s.t:q.sql")


def test_a_stored_job_never_reads_a_file(write, client):
    write("q.sql", "SELECT 'private'")
    stored = Job.from_dict({**BASE, "pre_sql": "q.sql"})
    for job in (stored, stored.with_defaults(degree=2), stored.on_date(-1), rebase(stored, stored, stored)):
        assert job.to_dict()["pre_sql"] == "q.sql"
        with pytest.raises(UsageError, match=r"pre_sql: q\.sql is a file's name"):
            check_sql(job, stored)
    with pytest.raises(DefinitionError, match=r"q\.sql is a file's name"):
        client.save_job("night", stored)


def test_a_file_cannot_name_another(write):
    write("inner.sql", "SELECT 1")
    with pytest.raises(UsageError, match=r"final_sql: @inner\.sql is a file's name"):
        check_sql(read_job([*WORDS, f"final_sql={write('outer.sql', '@inner.sql')}"]))


def test_apply_sees_a_changed_file_as_a_changed_job(write, client):
    file = write("etc/jobs.yaml", f"jobs:\n  night:\n    <<: {json.dumps(BASE)}\n    post_sql: q.sql\n")
    with pytest.raises(DefinitionError, match=r"jobs.yaml:4: jobs.night.post_sql: Cannot read .*etc/q\.sql"):
        client.apply(file)
    changes = []
    for text in ("SELECT 1", "SELECT 1;\r\n", "SELECT 2"):
        write("etc/q.sql", text)
        changes += (applied.change for applied in client.apply(file))
    assert changes == ["created", "unchanged", "changed"]


def test_a_calendar_reads_its_query_from_a_file(write, client, repository):
    write("etc/closed.sql", "SELECT DATE '2030-01-01';\n")
    calendar = {"query": "closed.sql", "connection": repository.url}
    file = write("etc/jobs.yaml", json.dumps({"calendars": {"bank": calendar}}))
    assert [applied.change for applied in client.apply(file)] == ["created"]
    assert client.save_calendar("bank", **{**calendar, "query": "etc/closed.sql"}).change == "unchanged"


def test_a_job_runs_from_its_files_and_a_stored_one_without_them(
    write, datatrans, source, target, repository
):
    source.run("CREATE TABLE t AS SELECT n, DATE '2030-01-01' + n AS day FROM generate_series(0, 3) n")
    source.run("CREATE TABLE other (n int)")
    repository.add("T", "OTHER", status="READY")
    listed = "SELECT owner, table_name\r\nFROM dt_repo_table_status WHERE table_name = 'T'"
    files = [
        write("watched.sql", f"\ufeff-- Kim's list\r\n{listed};\r\n"),
        write("READY.SQL", f"{listed} AND status = 'READY'\r\n/\r\n"),
        write("day.sql", "WHERE day = {date}; -- one day\n"),
        write("post.sql", "UPDATE {table} SET n = n * 10;\nUPDATE {table} SET n = n + 1;\n"),
    ]
    job = {
        "source": source.url,
        "target": target.url,
        "repository": repository.url,
        "completed_target_query": "watched.sql",
        "working_target_query": "@READY.SQL",
        "query": "public.t:day.sql",
        "post_sql": "post.sql",
        "table_action": "TRUNCATE",
        "until": "all",
    }
    parfile = write("job.par", "".join(f"{key}={value}\n" for key, value in job.items()))
    datatrans.run(parfile=parfile, date="2030-01-02", post_sql=files[-1])
    assert target.column("SELECT n FROM t") == [11]
    assert not target.has_table("other")

    datatrans.run("apply", write("jobs.yaml", json.dumps({"jobs": {"night": job}})))
    for file in files:
        file.unlink()
    repository.set("T")
    datatrans.run("submit", "night", "--wait", date="2030-01-03")
    assert target.column("SELECT n FROM t") == [21]
    assert f"Cannot read {files[0]}" in datatrans.run("plan", parfile=parfile, status=2).stderr


@pytest.mark.parametrize("end", [";\nEXIT;\n", ";\r\nquit\r\n", ";\r\n\x1a"])
def test_the_end_of_a_script_is_no_second_statement(write, end):
    write("q.sql", f"SELECT exit FROM t{end}")
    assert Job(**BASE, source_query="s.q:q.sql").source_query[0].sql == "SELECT exit FROM t"


def test_a_file_without_its_column_or_with_commands_before_its_query_is_told_so(write):
    write("q.sql", "REM at 10:30\nSELECT 1")
    with pytest.raises(UsageError, match=r"as in OWNER\.TABLE\.COLUMN:q\.sql"):
        Job(**BASE, remap_data="q.sql")
    with pytest.raises(UsageError, match="such as REM"):
        Job(**BASE, source_query="s.q:q.sql")


@pytest.mark.parametrize("value", ["./hooks/pre.txt", "HR.EMP:/etc/hooks/pre", "@~/pre.pls"])
def test_a_path_that_is_no_sql_file_does_not_reach_the_server(value):
    with pytest.raises(UsageError, match=r"is a path, but only a \.sql file is read"):
        Job(**BASE, pre_sql=value)
