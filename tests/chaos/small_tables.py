"""Small tables that turn READY together, and so load in batches. In every other round, one of them cannot be loaded.

All rows of a round carry its number, so a table's right contents follow from that number and its action.
"""

from contextlib import suppress

import psycopg

ROWS = 20
ACTIONS = {
    f"{action.lower()}{number}": action
    for action, tables in {"APPEND": 8, "TRUNCATE": 4, "SYNC": 4, "MERGE": 2, "REPLACE": 2}.items()
    for number in range(tables)
}
BAD = "append3"
# In each round, two of their columns swap names and an index takes the last one's place.
MIGRATING = ("append0", "truncate0", "sync0", "merge0")
_DEFINITION = """
SELECT (SELECT string_agg(attname, '' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 2),
       ARRAY(SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = c.oid AND NOT indisprimary)
FROM pg_class c WHERE oid = %s::regclass
"""


class SmallTables:
    def __init__(self, databases, violations):
        self._source, self._target, self._repository = databases.values()
        self._violations = violations
        self.round = 0
        for database in (self._source, self._target):
            database.run("CREATE SCHEMA small")
            for name, action in ACTIONS.items():
                database.run(
                    f"CREATE TABLE small.{name} (n int {'' if action == 'APPEND' else 'PRIMARY KEY'}, round int)"
                )
                database.run(f"INSERT INTO small.{name} SELECT generate_series(1, {ROWS}), 0")
            for name in MIGRATING:
                database.run(
                    f"ALTER TABLE small.{name} ADD a int, ADD b int; CREATE INDEX {name}_0 ON small.{name} (round, n)"
                )
        self._target.run(f"ALTER TABLE small.{BAD} ADD CONSTRAINT only_even CHECK (round % 2 = 0)")
        self._repository.add(*ACTIONS, owner="small", status="COMPLETED")

    def describe_job(self):
        """The filter passes every row, slowly, so that faults find batches under way."""
        return {
            "schemas": "small",
            "table_action": [f"small.{name}:{action}" for name, action in ACTIONS.items()],
            "query": "small.*:n <> 1 OR pg_sleep(0.02)::text = ''",
            "schema_changes": "follow",
            "until": "stopped",
        }

    def tend(self, go_on=True):
        """Check each table against its status, and begin the next round once all have ended. True if they had."""
        statuses = self._repository.rows(
            "SELECT table_name, status, row_count, message FROM dt_repo_table_status WHERE owner = 'small'"
        )
        with suppress(psycopg.errors.LockNotAvailable):
            for name, *status in statuses:
                self._check(name, *status)
            if all(status in ("COMPLETED", "FAILED") for _, status, *_ in statuses):
                if go_on:
                    self._begin_round()
                return True
        return False

    def _expect(self, name, last_round):
        rounds = (
            range(0, last_round + 1, 2 if name == BAD else 1) if ACTIONS[name] == "APPEND" else [last_round]
        )
        return [(number, ROWS, ROWS) for number in rounds]

    def _check(self, name, status, row_count, message):
        found = self._target.rows(
            f"SELECT round, count(*), count(DISTINCT n) FROM small.{name} GROUP BY 1 ORDER BY 1"
        )
        old, new = self._expect(name, self.round - 1), self._expect(name, self.round)
        must_fail = name == BAD and self.round % 2
        if status == "COMPLETED":
            is_true = found == new and not must_fail and (row_count == ROWS or not self.round)
        elif status == "FAILED":
            is_true = found == old and must_fail and "only_even" in message
        else:
            is_true = found in (old, new)
        if name in MIGRATING and status == "COMPLETED":
            found = self._target.rows(_DEFINITION, f"small.{name}")
            step = max(self.round - 1, 0)
            is_true &= found == [("ba" if step % 2 else "ab", [f"small.{name}_{step}"])]
        violation = f"small.{name} is {status} in round {self.round} with {found[-3:]}: {message}"
        if not is_true and violation not in self._violations:
            self._violations.append(violation)

    def _begin_round(self):
        """The first round shows the job the definitions, and each later one brings migrations."""
        step = self.round
        statements = [f"UPDATE small.{name} SET round = {step + 1}" for name in ACTIONS]
        for name in MIGRATING if step else ():
            statements += (
                f"ALTER TABLE small.{name} RENAME {old} TO {new}" for old, new in ("ac", "ba", "cb")
            )
            statements.append(f"DROP INDEX small.{name}_{step - 1}")
            statements.append(f"CREATE INDEX {name}_{step} ON small.{name} (round, n) WHERE round <> -{step}")
        self._source.run("; ".join(statements))
        self.round += 1
        self._repository.set(*ACTIONS)
