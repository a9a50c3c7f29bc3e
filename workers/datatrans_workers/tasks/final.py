"""A run's last task, once all else has succeeded."""

from datatrans.errors import DatatransError
from datatrans.model.states import TaskOutcome, TaskState
from datatrans_workers.tasks.lease import Lease
from datatrans_workers.tasks.login import log_in
from datatrans_workers.tasks.run_context import RunContext


def finish_run(lease: Lease, context: RunContext) -> None:
    """Each `final_sql` commits by itself. A later attempt starts after the last one that is known to have."""
    connections = context.connections
    lease.counters[0].rows = lease.attempt.rows
    log_in(lease, connections, ["target"])
    # The source may have drawn from them while its tables were read.
    with lease.interruptible(connections.interrupt):
        connections.carry_sequences()
    for number, sql in enumerate(context.job.final_sql[lease.attempt.rows :], 1 + lease.attempt.rows):
        try:
            with lease.interruptible(connections.interrupt):
                connections.target.run_statement(sql)
        except DatatransError as error:
            raise error.reword(
                f"The tables are loaded, but final_sql {number} failed. {str(error).rstrip('.')}. `datatrans retry {context.run.id}` runs it again."
            ) from None
        lease.record_steps(number)
    lease.finish(TaskOutcome(TaskState.COMPLETED))
