"""The commands that take a stored job's name, and what `apply` says and prunes."""

import json

from tests.support.databases import make_tables


def test_a_stored_job_by_its_name(datatrans, source, target, repository, tmp_path):
    make_tables(source, "a")
    job = {
        "source": source.url,
        "target": target.url,
        "schemas": "public",
        "table_action": {"public.a": "SYNC"},
    }
    trigger = {"trigger": {"cron": "0 2 * * *", "timezone": "UTC"}}
    file = tmp_path / "jobs.yaml"
    file.write_text(
        json.dumps(
            {
                "jobs": {"night": job, "old": {**job, "repository": repository.url}},
                "schedules": {"s": {"job": "old", **trigger}},
            }
        )
    )
    applied = datatrans.run("apply", file).stdout
    assert "A run ends when each table has been copied." in applied
    assert "as soon as no table is READY, without waiting for the others" in applied
    assert "CREATE TABLE" in datatrans.run("plan", "NIGHT").stdout
    assert "1 completed" in datatrans.run("submit", "night", "--wait").stdout
    assert "min_rows" in datatrans.run("submit", "night", "--wait", "--quiet", min_rows=11, status=1).stdout
    assert "1 equal" in datatrans.run("verify", "night").stdout
    shown = datatrans.run("job", "show", "night").stdout
    assert "table_action=public.a:SYNC" in shown
    assert source.server.password not in shown

    file.write_text(json.dumps({"jobs": {"night": job}}))
    assert datatrans.run("apply", file, "--prune", "--dry-run").stdout.count("deleted") == 2
    assert [
        item["name"]
        for item in datatrans.run("apply", file, "--prune", "--json").json()
        if item["change"] == "deleted"
    ] == ["s", "old"]
    assert [job["jobname"] for job in datatrans.run("job", "list", "--json").json()] == ["night"]


def test_help_and_completion(datatrans):
    assert all("table_action" in datatrans.run(word).stdout for word in ("-h", "HELP=Y"))
    file = datatrans.folder / "jobs.yaml"
    ends = "source: 'postgresql://u@a.example/d', target: 'postgresql://u@b.example/d'"
    file.write_text(f"jobs: {{max_load: {{{ends}, schemas: s, timeout: 72000}}}}")
    datatrans.run("apply", file)
    assert "timeout=20h\n" in datatrans.run("job", "show", "max_load").stdout

    def complete(line):
        variables = {"COMP_WORDS": f"datatrans {line}", "COMP_CWORD": str(len(line.split()))}
        done = datatrans.start(environment={"_DATATRANS_COMPLETE": "complete_bash", **variables}).wait(0)
        return done.stdout.split()

    assert complete("plan max_") == ["max_shrink=", "max_load"]
    assert complete("plan max_load max_") == ["max_shrink="]
    assert complete("cancel m") == complete("status m") == ["max_load"]


def test_a_run_leaves_nothing_in_the_temporary_folder(datatrans, source, target, tmp_path):
    source.run("CREATE TABLE t (id int)")
    (folder := tmp_path / "temporary").mkdir()
    datatrans.start(source=source, target=target, schemas="public", environment={"TMPDIR": str(folder)}).wait(
        0
    )
    assert list(folder.iterdir()) == []


def test_what_is_not_copied_is_said_in_a_few_lines(datatrans, source, target):
    source.run(
        "CREATE FUNCTION stamp() RETURNS int LANGUAGE sql RETURN 1; CREATE SCHEMA seen; CREATE VIEW seen.v AS SELECT 1"
    )
    source.run("; ".join(f"CREATE TABLE t{n} (c{n} int DEFAULT stamp())" for n in range(12)))
    summary = datatrans.run(source=source, target=target, schemas="public").stdout.partition(
        "succeeded after"
    )[2]
    assert "12 tables (" in summary
    assert "functions public.stamp" in summary
    assert summary.count("\n") == 4
    views = datatrans.run(source=source, target=target, schemas="seen").stdout
    assert ("views seen.v" in views, "repository" in views) == (True, False)


def test_one_more_rule_leaves_the_others_in_place(datatrans, source, target, tmp_path):
    source.run("CREATE TABLE t AS SELECT 1 AS id, 'secret' AS a, 'secret' AS b, 'secret' AS c, 'secret' AS d")
    target.run("CREATE TABLE other (n int); INSERT INTO other VALUES (1)")
    source.run("CREATE TABLE other (n int)")
    rules = "schemas=public\ntable_action=SYNC\nexclude_columns=*.*.a\nremap_data=public.t.b:'old'\nremap_data=public.t.c:'kept'\n"
    (tmp_path / "job.par").write_text(rules)
    words = ["exclude_columns=public.t.d", "remap_data=PUBLIC.T.B:'new'", "table_action=public.t:TRUNCATE"]
    datatrans.run(*words, parfile=tmp_path / "job.par", source=source, target=target)
    assert (target.rows("TABLE t"), target.rows("TABLE other")) == ([(1, "new", "kept")], [])


def test_retry_runs_a_final_sql_that_failed(datatrans, source, target):
    source.run("CREATE TABLE t AS SELECT 1 AS n")
    job = {"schemas": "public", "table_action": "APPEND", "final_sql": "INSERT INTO log VALUES (1)"}
    assert "datatrans retry 1" in datatrans.run(source=source, target=target, **job, status=1).output
    target.run("CREATE TABLE log (n int)")
    datatrans.run("retry", 1)
    assert target.rows("TABLE log") == target.rows("TABLE t") == [(1,)]
