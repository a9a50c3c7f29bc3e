"""Reads a database's definitions through pg_dump, which shares no code with what is being tested."""

import re
import subprocess

from datatrans.operations.inspection import plan_job, verify_job
from tests.support.inline import make_job


def dump_schema(database, *options):
    """The statements, as a sorted list."""
    command = [database.server.binaries / "pg_dump", "--schema-only", *options, database.url]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    text = re.sub(r"(?m)^(--.*|\\\w+ .*|SET .*|SELECT pg_catalog.*)\n", "", text)
    return sorted(statement.strip() for statement in text.split(";\n") if statement.strip())


ACTIONS = ("TRUNCATE", "TRUNCATE", "SYNC", "MERGE", "APPEND", "REPLACE", "SYNC")
TABLES = """
SELECT oid::regclass::text FROM pg_class c WHERE relkind = 'r' AND relnamespace::regnamespace::text ~ %s AND relname !~ '^datatrans_'
AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')
"""


def read_contents(database, schemas="^app$"):
    """Each table's own rows, and where each sequence stands."""
    contents = {table: database.texts(f"ONLY {table}") for table in database.column(TABLES, schemas)}
    sequences = "SELECT format('%%I.%%I', schemaname, sequencename), last_value FROM pg_sequences WHERE schemaname ~ %s"
    return contents | dict(database.rows(sequences, schemas))


def check_every_action(source, target, copy, actions, **job):
    """`plan` sees no problem, the load gives the source's rows and sequences, and `verify` agrees. Returns the notes."""
    job, notes = {"schemas": "app", **job}, []
    for action in actions:
        if action == "APPEND":
            target.run(f"TRUNCATE {', '.join(target.column(TABLES, '^app$'))} CASCADE")
        parameters = {**job, "table_action": action, "verify": "checksum"}
        assert [
            plan.problems
            for plan in plan_job(make_job(source=source, target=target, **parameters))
            if plan.problems
        ] == [], action
        notes += (note for transfer in copy(**parameters).transfers for note in transfer.notes)
        assert read_contents(target) == read_contents(source), action
    assert [
        found for found in verify_job(make_job(source=source, target=target, **job)) if not found.equal
    ] == []
    return notes
