"""How much faster several streams read one Oracle table, where each connection's rate is capped.

    python -m benchmarks.oracle_streams [DEGREE ...]

The source is the tests' Mirror, behind a proxy. Its own speed says nothing of a real server's, so the cap is
set far below it. The time is the transfer's, as `datatrans` reports it.
"""

import sys
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.links import SlowLink
from datatrans_console.demo.private_postgres import PrivatePostgres
from tests.support.commands import Datatrans
from tests.support.databases import Database
from tests.support.oracle import OracleSchema, start_mirror

ROWS, ROW_BYTES, RATE = 30_000, 1000, 1_000_000


def main(degrees):
    with ExitStack() as stack:
        postgres = stack.enter_context(PrivatePostgres({}))
        url = stack.enter_context(start_mirror(postgres))
        source, target = (
            stack.enter_context(closing(each)) for each in (OracleSchema(url), Database(postgres))
        )
        source.run(
            f"CREATE TABLE {{s}}.t (n NUMBER PRIMARY KEY, pad VARCHAR2({ROW_BYTES}))",
            f"INSERT INTO {{s}}.t SELECT n, RPAD(TO_CHAR(n), {ROW_BYTES}, 'x') "
            f"FROM (SELECT LEVEL AS n FROM dual CONNECT BY LEVEL <= {ROWS}) q",
            "BEGIN DBMS_STATS.GATHER_TABLE_STATS('{s}', 'T'); END;",
        )
        proxy = stack.enter_context(closing(SlowLink(int(url.rpartition(":")[2].partition("/")[0]), RATE)))
        datatrans = stack.enter_context(closing(Datatrans(Path(stack.enter_context(TemporaryDirectory())))))
        print(f"{ROWS:,} rows of {ROW_BYTES:,} bytes, at {RATE / 1e6:g} MB/s a connection")
        first = None
        for degree in degrees:
            job = {
                "source": proxy.reroute(url),
                "target": target,
                "schemas": source.name,
                "table_action": "REPLACE",
            }
            [transfer] = datatrans.run("--json", **job, degree=degree, split_above=1).json()["transfers"]
            assert target.rows(f"SELECT count(*), count(DISTINCT n) FROM {source.name}.t") == [(ROWS, ROWS)]
            began, ended = (datetime.fromisoformat(transfer[time]) for time in ("started_at", "finished_at"))
            seconds = (ended - began).total_seconds()
            first = first or seconds
            print(f"degree={degree}: {seconds:.1f} s, {first / seconds:.2f} times as fast as the first")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [1, 4])
