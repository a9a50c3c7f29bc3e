"""Takes one table from any source to any target, up to the commit."""

from dataclasses import replace

from datatrans.databases import checks, guards
from datatrans.databases.protocol import Loaded, Progress, Source, Target
from datatrans.databases.requests import LoadRequest


def load_table(request: LoadRequest, source: Source, target: Target, progress: Progress) -> Loaded:
    """The lock comes before the snapshot, so that of two loads of one table the later has the later rows."""
    with target.open_load(request, progress) as load:
        while True:
            if (exists := load.begin()) and request.strategy.skips_existing:
                return Loaded(skipped=checks.EXISTS)
            load.lock()
            old_rows = load.count_rows() if exists and guards.needs_old_rows(request) else 0
            with source.open_table(
                request.read if exists else replace(request.read, is_created=True)
            ) as table:
                if load.prepare(table):
                    guards.check_guards(request, load.copy_rows(), old_rows)
                    break
        loaded = load.finish()
        loaded.notes += table.notes
        return loaded
