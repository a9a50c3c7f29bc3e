"""The PostgreSQL that the tests run on: the system's, unless `make versions` names the folders of others."""

import os
import re
import subprocess
from pathlib import Path

from datatrans_console.demo.private_postgres import find_binaries


def read_version(binaries):
    printed = subprocess.run([binaries / "postgres", "-V"], capture_output=True, text=True, check=True).stdout
    return int(re.search(r"\d+", printed)[0])


SOURCE, TARGET = (
    Path(os.environ.get(f"DATATRANS_TEST_{role}") or find_binaries()) for role in ("SOURCE", "TARGET")
)
SOURCE_VERSION, TARGET_VERSION = read_version(SOURCE), read_version(TARGET)
IS_SYSTEM = SOURCE == TARGET == find_binaries()
