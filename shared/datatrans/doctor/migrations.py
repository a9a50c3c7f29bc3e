"""The probes of the statements with which a target follows the source's migrations."""

from dataclasses import replace

from datatrans.databases.portable.table import Table
from datatrans.doctor.findings import expect
from datatrans.doctor.scratch import Scratch
from datatrans.model.connections import Engine
from datatrans.model.definition import LostTable
from datatrans.model.names import TableName
from datatrans.scope.scope import Scope

_FOLLOW = {"table_action": "SYNC", "schema_changes": "follow"}
_COLUMNS = "id NUMERIC(9), shop NUMERIC(9), name VARCHAR(9), n NUMERIC(9)"
# Each step is followed before the next is made. {name} is the table's bare name, and {index} that as CREATE INDEX takes it.
_STEPS = {
    "a renamed column, a new index and a wider key": [
        [
            "ALTER TABLE {} RENAME COLUMN name TO title",
            "CREATE INDEX {index}_i ON {} (title)",
            "ALTER TABLE {} DROP CONSTRAINT {name}_p",
            "ALTER TABLE {} ADD CONSTRAINT {name}_p PRIMARY KEY (id, shop)",
            "INSERT INTO {} VALUES (1, 2, 'b', 2)",
        ],
    ],
    "constraints and indexes that come, are renamed and go": [
        ["ALTER TABLE {} ADD CONSTRAINT {name}_u UNIQUE (name)", "CREATE INDEX {index}_i ON {} (n)"],
        [
            "ALTER TABLE {} RENAME CONSTRAINT {name}_u TO {name}_v",
            "ALTER INDEX {schema}.{name}_i RENAME TO {name}_j",
        ],
        [
            "ALTER TABLE {} DROP CONSTRAINT {name}_v",
            "DROP INDEX {schema}.{name}_j",
            "INSERT INTO {} VALUES (2, 1, 'a', 1)",
        ],
    ],
}
_ATTRIBUTES = {
    Engine.POSTGRESQL: [
        ["ALTER TABLE {} ALTER n SET NOT NULL, ALTER name TYPE VARCHAR(5), ALTER shop SET DEFAULT 3", "COMMENT ON COLUMN {}.n IS 'x'"],
        ["ALTER TABLE {} ALTER n DROP NOT NULL, ALTER shop DROP DEFAULT, ADD more NUMERIC(9) DEFAULT 4", "COMMENT ON COLUMN {}.n IS ''"],
    ],
    Engine.ORACLE: [
        ["ALTER TABLE {} MODIFY (n NOT NULL, name VARCHAR2(5), shop DEFAULT 3)", "COMMENT ON COLUMN {}.n IS 'x'"],
        ["ALTER TABLE {} MODIFY (n NULL, shop DEFAULT NULL)", "ALTER TABLE {} ADD (more NUMBER(9) DEFAULT 4)", "COMMENT ON COLUMN {}.n IS ''"],
    ],
}  # fmt: skip


def list_steps(scratch: Scratch) -> dict[str, list[list[str]]]:
    """Defaults are carried only between databases of one engine."""
    engine = scratch.origin.server.connection.engine
    is_alike = engine is scratch.destination.server.connection.engine
    return _STEPS | (
        {"a column's type, default, NOT NULL and comment": _ATTRIBUTES[engine]} if is_alike else {}
    )


def probe_steps(steps: list[list[str]], scratch: Scratch) -> None:
    table = scratch.name_table()
    schema = scratch.qualify(table).rpartition(".")[0]
    is_oracle = scratch.origin.server.connection.engine is Engine.ORACLE
    names = {
        "name": table.name,
        "schema": schema,
        "index": f"{schema}.{table.name}" if is_oracle else table.name,
    }
    first = [
        f"CREATE TABLE {{}} ({_COLUMNS}, CONSTRAINT {{name}}_p PRIMARY KEY (id))",
        "INSERT INTO {} VALUES (1, 1, 'a', 1)",
    ]
    for statements in (first, *steps):
        scratch.set_up(table, *(sql.replace("{}", "{{}}").format(**names) for sql in statements))
        scratch.copy(table, **_FOLLOW)
        _expect_alike(scratch, table)


def probe_renamed_table(scratch: Scratch) -> None:
    old, new = scratch.create(_COLUMNS, "(1, 1, 'a', 1)"), scratch.name_table()
    scratch.copy(old, **_FOLLOW)
    scratch.set_up(old, f"ALTER TABLE {{}} RENAME TO {new.name}")
    [request] = scratch.request(new, **_FOLLOW)
    lost = LostTable(old, scratch.name_copy(old), new)
    scratch.commit(replace(request, scope=Scope(request.scope.tables, request.scope.naming, [lost])))
    expect("whether the old name is still there", scratch.target.has_table(lost.target), False)
    _expect_alike(scratch, new)


def _expect_alike(scratch: Scratch, table: TableName) -> None:
    copy = scratch.name_copy(table)
    expect("the copy's definition", _summarise(scratch.describe(copy)), _summarise(scratch.describe(table)))
    expect("the copy's rows", scratch.read(copy), scratch.read(table))


def _summarise(table: Table) -> str:
    """A constraint's name ends with a letter of its own, and begins with its table's."""
    columns = [(c.name, c.type.length, c.not_null, c.has_default, c.comment) for c in table.columns]
    keys = sorted((key.name[-1], key.columns, key.is_primary) for key in table.keys)
    return repr((columns, keys, sorted((index.name[-1], index.columns) for index in table.indexes))).lower()
