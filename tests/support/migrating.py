"""A source whose schema moves at random, and a target's owner who adds objects. Neither knows anything of datatrans."""

from contextlib import suppress
from itertools import count

import psycopg

START = """
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TABLE parent (id int PRIMARY KEY, tag int, name varchar(12), amount numeric(8, 2));
CREATE TABLE child (id int PRIMARY KEY, tag int, ref int REFERENCES parent, day date, feel mood);
CREATE TABLE other (id int PRIMARY KEY, tag int, n int, twice int GENERATED ALWAYS AS (tag * 2) STORED, note text);
CREATE TABLE log (id int, tag int, n int, PRIMARY KEY (id)) PARTITION BY RANGE (id);
CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (100000);
"""
VALUES = {
    "integer": "{}",
    "bigint": "{}",
    "numeric(8,2)": "{} / 4.0",
    "character varying(12)": "'v' || {}",
    "character varying(30)": "'v' || {}",
    "text": "'v' || {}",
    "date": "date '2020-01-01' + {}",
    "timestamp without time zone": "date '2020-01-01' + {}",
    "mood": "(enum_range(NULL::mood))[1 + {} % cardinality(enum_range(NULL::mood))]",
}
DEFAULTS = {
    "text": "'none'",
    "integer": "7",
    "bigint": "8",
    "date": "'2021-02-03'",
    "character varying(12)": "'x y'",
}
TABLES = "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace = 2200 AND relname !~ '^datatrans' ORDER BY oid"
_CONSTRAINTS = "SELECT conname FROM pg_constraint WHERE conrelid = %s::regclass AND conparentid = 0"
_COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod), attgenerated <> '' FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


def list_columns(database, table):
    return database.rows(_COLUMNS, table)


class MigratingSource:
    """Each table's first column is its row number, and `tag` is that number too, under a name that never changes."""

    def __init__(self, database, chance):
        self.database, self._chance, self._numbers, self._rows = database, chance, count(1), count(1)
        self.log = []
        database.run(START)

    def _try(self, sql):
        with suppress(psycopg.Error):
            self.database.run(sql)
            self.log.append(sql)
            return True
        return False

    def change_rows(self, replaces_all):
        tables = self.database.column(TABLES)
        numbers = [next(self._rows) for _ in range(3)]
        if replaces_all:
            self.database.run(f"TRUNCATE {', '.join(tables)}")
        for table in tables:
            columns = [
                (name, type_)
                for name, type_, is_generated in list_columns(self.database, table)
                if not is_generated
            ]
            for number in numbers:
                values = ", ".join(f"({VALUES[type_].format(number)})::{type_}" for _, type_ in columns)
                with suppress(psycopg.Error):
                    self.database.run(
                        f"INSERT INTO {table} ({', '.join(name for name, _ in columns)}) VALUES ({values})"
                    )
        for table in tables:
            if column := self._pick_column(table):
                name, type_ = column
                value = self._chance.choice(
                    [
                        "NULL",
                        f"({VALUES[type_].format(1)})::{type_}",
                        f"({VALUES[type_].format(-9)})::{type_}",
                    ]
                )
                self._try(f"UPDATE {table} SET {name} = {value} WHERE tag >= {numbers[1]}")
        for table in reversed(tables):
            self._try(f"DELETE FROM {table} WHERE tag = {numbers[0] - self._chance.randint(1, 4)}")

    def _pick_column(self, table, first=1):
        columns = [
            (name, type_) for name, type_, _ in list_columns(self.database, table)[first:] if name != "tag"
        ]
        return self._chance.choice(columns) if columns else None

    def _pick(self, sql, *values):
        return self._chance.choice(self.database.column(sql, *values) or ["nothing"])

    def migrate(self):
        while not self._try(self._chance.choice(self._list_migrations())):
            pass

    def _list_migrations(self):
        chance, table, new = self._chance, self._pick(TABLES), f"x{next(self._numbers)}"
        alter, key = f"ALTER TABLE {table}", list_columns(self.database, table)[0][0]
        (one, type_), (two, _) = (self._pick_column(table) or ("nothing", "text") for _ in range(2))
        new_type, parent = chance.choice(list(VALUES)), self._pick(TABLES)
        constraint = self._pick(f"{_CONSTRAINTS} AND contype IN ('c', 'u', 'f') ORDER BY oid", table)
        primary = self._pick(f"{_CONSTRAINTS} AND contype = 'p'", table)
        index = self._pick(
            "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = %s::regclass ORDER BY indexrelid",
            table,
        )
        label = self._pick("SELECT enumlabel FROM pg_enum ORDER BY enumsortorder")
        filled = f"{alter} ADD {new} {new_type}; UPDATE {table} SET {new} = {VALUES[new_type].format('tag')}"
        bound = 100000 * next(self._numbers)
        return [
            filled,
            f"{filled}; {alter} ALTER {new} SET NOT NULL",
            f"{alter} ADD {new} {new_type} NOT NULL DEFAULT {DEFAULTS.get(new_type)}",
            f"{alter} ADD {new} int GENERATED ALWAYS AS (tag + 1) STORED",
            f"{alter} RENAME {one} TO {new}",
            f"{alter} RENAME {chance.choice([one, key])} TO {new}",
            f"{alter} RENAME {one} TO {new}; {alter} RENAME {two} TO {one}; {alter} RENAME {new} TO {two}",
            f"{alter} RENAME {one} TO {new}; {alter} ADD {one} {new_type}",
            f"{alter} DROP {one}; {alter} RENAME {two} TO {one}",
            f"{alter} DROP {one}",
            f"{alter} ALTER {one} TYPE {new_type}",
            f"{alter} ALTER {one} TYPE {new_type} USING {VALUES[new_type].format('tag')}",
            f"{alter} ALTER {key} TYPE bigint",
            f"{alter} ALTER {one} DROP EXPRESSION",
            f"{alter} ALTER {one} SET DEFAULT {DEFAULTS.get(type_)}",
            f"{alter} ALTER {one} DROP DEFAULT",
            f"{alter} ALTER {one} SET NOT NULL",
            f"{alter} ALTER {one} DROP NOT NULL",
            f"COMMENT ON COLUMN {table}.{one} IS {chance.choice(['NULL', repr(f'{new}; b')])}",
            f"COMMENT ON TABLE {table} IS '{new}'",
            f"{alter} ADD CONSTRAINT {new} CHECK ({one} > 0)",
            f"{alter} ADD CHECK ({one}::text NOT IN ('v-9', 'w') OR {two} IS NULL)",
            f"{alter} ADD UNIQUE ({one})",
            f"{alter} ADD CONSTRAINT {new} UNIQUE ({one}, {key})",
            f"{alter} DROP CONSTRAINT {constraint}",
            f"{alter} DROP CONSTRAINT {constraint}, ADD CONSTRAINT {constraint} CHECK (tag > -{next(self._numbers)})",
            f"{alter} RENAME CONSTRAINT {chance.choice([constraint, primary])} TO {new}",
            f"{alter} DROP CONSTRAINT {primary} CASCADE, ADD PRIMARY KEY ({key}, {chance.choice(['tag', one])})",
            f"{alter} DROP CONSTRAINT {primary} CASCADE, ADD PRIMARY KEY ({key})",
            f"{alter} ADD FOREIGN KEY (tag) REFERENCES {parent} {chance.choice(['', 'ON DELETE CASCADE'])}",
            f"CREATE {chance.choice(['', 'UNIQUE'])} INDEX ON {table} ({one})",
            f"CREATE INDEX {new} ON {table} ({one} DESC, {two}) WHERE {one} IS NOT NULL",
            f"CREATE INDEX {new} ON {table} (lower({one}))",
            f"DROP INDEX {index}",
            f"ALTER INDEX {index} RENAME TO {new}",
            f"ALTER TYPE mood ADD VALUE '{new}' BEFORE '{label}'",
            f"ALTER TYPE mood RENAME VALUE '{label}' TO '{new}'",
            f"CREATE TABLE {new} PARTITION OF {table} FOR VALUES FROM ({bound}) TO ({bound + 1})",
            f"{alter} RENAME TO {new}",
            f"DROP TABLE {table} CASCADE" if len(self.database.column(TABLES)) > 3 and chance.random() < 0.3 else "nothing",
        ]  # fmt: skip


def add_owners_object(target, chance, name):
    table = chance.choice(target.column(TABLES))
    column = chance.choice(list_columns(target, table))[0]
    target.run(
        chance.choice(
            [
                f"CREATE VIEW {name} AS SELECT {column} AS value FROM {table}",
                f"CREATE INDEX {name} ON {table} (tag, {column}) WITH (fillfactor = 77)",
                f"ALTER TABLE {table} ADD {name} int",
                f"ALTER TABLE {table} ADD CONSTRAINT {name} CHECK (tag <> -77)",
                f"GRANT SELECT ON {table} TO PUBLIC",
            ]
        )
    )
