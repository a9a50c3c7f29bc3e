"""A source that is a standby is read only once it has what READY announced."""

import time

from datatrans.operations.runs.ending import abort_run
from datatrans.parsing.durations import format_duration
from datatrans_workers.tasks.fault_policy import RunStoppedError
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.run_context import RunContext

_LAGGING = "The source is a standby that has not yet replayed what came before READY."


def wait_for_standby(lease: Lease, context: RunContext) -> None:
    connections, limit = context.connections, context.run.outage_timeout
    lagging_since: float | None = None

    def pause() -> None:
        nonlocal lagging_since
        if lagging_since is None:
            lagging_since = time.monotonic()
            lease.record_message(_LAGGING)
        elif time.monotonic() - lagging_since > limit:
            abort_run(
                lease.store,
                context.run.id,
                f"Gave up after {format_duration(limit)} (outage_timeout). {_LAGGING}",
            )
            raise RunStoppedError
        lease.check()
        time.sleep(0.2)

    if connections.repository:
        connections.source.wait_for_replay(connections.repository.read_log_position, pause)
    if lagging_since is not None:
        lease.record_message(None)
