import os
import pty
import re
import select
import subprocess

import pytest

from tests.support.commands import EXECUTABLE
from tests.support.databases import Gate
from tests.support.waiting import wait_for


def test_a_terminal_gets_bars_and_names_stay_text(datatrans, source, target):
    source.run(
        "CREATE TABLE \"[red]:smile:\" AS SELECT n, repeat('x', 99) AS pad FROM generate_series(1, 40000) n; ANALYZE"
    )
    source.run('CREATE TABLE "\x1b[2J<script>" AS SELECT 1 AS n')
    gate = Gate(source)
    gate.close()
    ours, theirs = pty.openpty()
    words = [f"source={source.url}", f"target={target.url}", "schemas=public", "query=public.*:gate(n)"]
    environment = {**datatrans.environment, "TERM": "xterm", "COLUMNS": "120"}
    screen = bytearray()

    def shows(pattern):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return re.search(pattern, re.sub(r"\x1b\[[\d;]*m", "", screen.decode(errors="replace")))

    with subprocess.Popen([EXECUTABLE, *words], env=environment, stdout=theirs, stderr=theirs) as run:
        try:
            wait_for(
                lambda: shows(r"public\.\[red\]:smile: +━.* 1\d,\d{3} rows +[\d,]+/s +\d+s left"),
                screen.decode,
            )
            gate.open()
            wait_for(lambda: shows("succeeded"), screen.decode)
        finally:
            run.kill()
    assert shows(r"completed public\.\[red\]:smile:  40,000 rows")
    assert shows(r"completed public\.\\x1b\[2J<script>")
    assert b"\x1b[2J" not in screen
    for end in (ours, theirs):
        os.close(end)


def test_failures_with_one_cause_share_their_lines(datatrans, source, target):
    source.run("".join(f"CREATE TABLE t{n} (n int);" for n in range(30)))
    lines = datatrans.run(
        source=source, target=target, schemas="public", min_rows=1, status=1
    ).stdout.splitlines()
    [summary] = (line for line in lines if line.startswith("  Failed: "))
    assert " and 20 more  The source has 0 rows" in summary
    assert any("The same cause as public.t" in line for line in lines)
    assert len([line for line in lines if "The source has 0 rows" in line]) < 10
    assert [line for line in lines if "--accept" in line] == [lines[-1]]


@pytest.mark.slow
def test_the_tables_that_a_group_holds_back_name_the_one_that_failed(datatrans, source, target):
    source.run("".join(f"CREATE TABLE t{n} AS SELECT {n} AS n;" for n in range(4)))
    job = {"schemas": "public", "publish": "together", "check": "public.t0:n > 0"}
    said = datatrans.run(source=source, target=target, **job, status=1).stdout
    assert "The group was not published, since public.t0 failed." in said
    assert "The same cause" not in said


@pytest.mark.slow
def test_what_a_run_leaves_out_is_said_once(datatrans, source, target):
    source.run("CREATE TABLE t (n int); CREATE VIEW v AS TABLE t")
    output = datatrans.run(source=source, target=target, schemas="public").output
    assert output.count("these are left out: views public.v") == 1
