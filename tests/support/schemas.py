"""Reads a database's definitions through pg_dump, which shares no code with what is being tested."""

import re
import subprocess


def dump_schema(database, *options):
    """The statements, as a sorted list."""
    command = [database.server.binaries / "pg_dump", "--schema-only", *options, database.url]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    text = re.sub(r"(?m)^(--.*|\\\w+ .*|SET .*|SELECT pg_catalog.*)\n", "", text)
    return sorted(statement.strip() for statement in text.split(";\n") if statement.strip())
