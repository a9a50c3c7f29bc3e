import pytest


@pytest.fixture
def sync(copy):
    """SYNC the schema `public`. Returns the changes of its one table, or of each by name."""

    def run(**parameters):
        result = copy(**{"table_action": "SYNC", **parameters})
        changes = {transfer.table.partition(".")[2]: transfer.changes for transfer in result.transfers}
        return changes if len(changes) > 1 else changes.popitem()[1]

    return run
