from tests.support.oracle import make_schema, oracle, shared_database
from tests.support.oracle_stub import stub

__all__ = ["make_schema", "oracle", "shared_database", "stub"]
