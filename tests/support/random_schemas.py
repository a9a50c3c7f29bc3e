"""Seeded schemas that mix what a table's definition can hold. Each object's name is a letter and a number of its own."""

from itertools import count

# Only these are on the target too.
SHARED = """
CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION ltree SCHEMA ext;
CREATE FUNCTION public.inner_one(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
CREATE FUNCTION public.shared_one(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN inner_one($1); END';
"""
SOURCE_ONLY = """
CREATE FUNCTION public.lacking(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1';
CREATE FUNCTION public.apart(int, int) RETURNS float8 LANGUAGE sql IMMUTABLE AS 'SELECT $1 - $2';
CREATE FUNCTION public.fired() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
"""


class SchemaMaker:
    def __init__(self, chance, version):
        self._chance, self._version, self._numbers = chance, version, count(1)

    def make(self, schema):
        """The statements, to be run with the schema first on the search path."""
        self._first, self._last, self._tables = [f"CREATE SCHEMA {schema}"], [], []
        for _ in range(self._chance.randint(1, 4)):
            self._add_table()
        if self._maybe(0.3):
            self._add_sequence()
        return [*self._first, *self._last]

    def _name(self, letter):
        return f"{letter}{next(self._numbers)}"

    def _maybe(self, share=0.15, since=14):
        return self._chance.random() < share and self._version >= since

    def _pick(self, *choices):
        return self._chance.choice(choices)

    def _comment(self, what):
        if self._maybe():
            self._last.append(f"COMMENT ON {what} IS 'It''s a \\ note'")

    def _add_sequence(self):
        name, unlogged = self._name("q"), "UNLOGGED" if self._maybe(since=15) else ""
        options = self._pick(
            "", "AS int START 5", "INCREMENT -3", "MAXVALUE 900 CYCLE", "INCREMENT 10 MINVALUE 0"
        )
        self._first += [
            f"CREATE {unlogged} SEQUENCE {name} {options}",
            *[f"SELECT nextval('{name}')"] * self._chance.randint(0, 2),
        ]
        self._comment(f"SEQUENCE {name}")
        return name

    def _make_type(self):
        """A type, and a value for it."""
        name, kind = (
            self._name("y"),
            self._pick("plain", "plain", "plain", "enum", "domain", "composite", "range", "row"),
        )
        if kind == "enum":
            self._first += [
                f"CREATE TYPE {name} AS ENUM ('b', 'c')",
                f"ALTER TYPE {name} ADD VALUE 'a' BEFORE 'b'",
            ]
            found = self._pick((name, "'b'"), (f"{name}[]", "'{b,c}'"))
        elif kind == "domain":
            default = (
                self._pick("", "DEFAULT 3", "DEFAULT shared_one(3)")
                if not self._maybe()
                else f"DEFAULT nextval('{self._add_sequence()}')"
            )
            self._first.append(f"CREATE DOMAIN {name} AS int {default}")
            check, rule = (
                self._name("k"),
                self._pick(
                    "(VALUE > 0) NOT VALID", "(VALUE <> 0)", "(shared_one(VALUE) < 0)", "(lacking(VALUE) < 0)"
                ),
            )
            (self._last if "NOT VALID" in rule else self._first).append(
                f"ALTER DOMAIN {name} ADD CONSTRAINT {check} CHECK {rule}"
            )
            if "lacking" not in rule:
                self._comment(f"CONSTRAINT {check} ON DOMAIN {name}")
            found = name, "-1"
        elif kind == "composite":
            self._first.append(f'CREATE TYPE {name} AS (n numeric(5, 2), s text COLLATE "C")')
            self._comment(f"COLUMN {name}.s")
            found = name, "'(1.5,x)'"
        elif kind == "range":
            many, diff = self._name("y"), self._pick("", "", ", subtype_diff = apart")
            self._first.append(
                f"CREATE TYPE {name} AS RANGE (subtype = int, multirange_type_name = {many}{diff})"
            )
            found = self._pick((name, "'[1,2]'"), (many, "'{[1,2]}'"))
        elif kind == "row" and self._tables:
            return self._pick(*self._tables)[0], "NULL"
        else:
            return self._pick(
                ("citext", "'Ab'"),
                ("ltree", "'a.b'"),
                ('varchar(9) COLLATE "C"', "'x'"),
                ("interval day", "'3 days'"),
                ("numeric[]", "'{1.50}'"),
            )
        self._comment(f"TYPE {name}")
        return found

    def _add_table(self):
        table, key, number = self._name("t"), self._name("c"), self._name("c")
        columns = {key: ("int NOT NULL", "g"), number: ("int", "g - 2")}
        for _ in range(self._chance.randint(0, 3)):
            columns[self._name("c")] = self._make_type()
        layout = self._pick("plain", "plain", "plain", "list", "hash", "child")
        derived = [
            f"{self._name('c')} {self._make_derived(number)}" for _ in range(self._chance.randint(0, 2))
        ]
        parts = [
            *(f"{name} {kind}" for name, (kind, _) in columns.items()),
            *derived,
            f"CONSTRAINT {self._name('k')} PRIMARY KEY ({key})",
        ]
        is_partitioned = layout in ("list", "hash")
        is_unlogged = layout == "plain" and self._maybe()
        ending = (
            f"PARTITION BY {layout} ({key})"
            if is_partitioned
            else self._pick("", "", "WITH (fillfactor = 70, toast.autovacuum_enabled = off)")
        )
        if layout == "child":
            parent = self._name("t")
            self._first.append(
                f"CREATE TABLE {parent} ({key} int PRIMARY KEY, {number} int CONSTRAINT {self._name('k')} CHECK ({number} < 99))"
            )
            ending = f"INHERITS ({parent})"
        self._first.append(
            f"CREATE {'UNLOGGED' if is_unlogged else ''} TABLE {table} ({', '.join(parts)}) {ending}"
        )
        bounds = {
            "list": ["FOR VALUES IN (1, 2)", "DEFAULT"],
            "hash": [f"FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)],
        }
        self._first += (
            f"CREATE TABLE {self._name('t')} PARTITION OF {table} {bound}" for bound in bounds.get(layout, ())
        )
        values = ", ".join(f"({value})::{kind.removesuffix(' NOT NULL')}" for kind, value in columns.values())
        self._first.append(
            f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM generate_series(1, 4) g"
        )
        self._comment(f"TABLE {table}")
        self._comment(f"COLUMN {table}.{number}")
        if not is_unlogged:
            self._tables.append((table, key))
        for _ in range(self._chance.randint(0, 4)):
            self._add_attachment(table, key, number, is_partitioned)

    def _make_derived(self, number):
        choices = [
            "serial",
            "bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5)",
            "int DEFAULT lacking(4)",
            "text DEFAULT 'it''s' NOT NULL",
            f"int GENERATED ALWAYS AS (shared_one({number})) STORED",
            f"int GENERATED ALWAYS AS (lacking({number})) STORED",
            f"bool GENERATED ALWAYS AS (('A' || {number}::text)::citext IS DISTINCT FROM ('a' || {number}::text)::citext) STORED",
        ]
        if self._maybe(since=18):
            return self._pick(
                f"int GENERATED ALWAYS AS ({number} * 2) VIRTUAL",
                f"int DEFAULT 1 CONSTRAINT {self._name('k')} NOT NULL",
            )
        return f"bigint DEFAULT nextval('{self._add_sequence()}')" if self._maybe() else self._pick(*choices)

    def _add_attachment(self, table, key, number, is_partitioned):
        name, alter = self._name("k"), f"ALTER TABLE {table}"
        parent = self._pick(*self._tables)[0] if self._tables else table
        constraints = [
            f"CHECK ({number} > -9)",
            f"CHECK ({number} > 0) NOT VALID",
            f"CHECK (shared_one({number}) > -9)",
            f"UNIQUE ({key}, {number}) {self._pick('', 'DEFERRABLE', 'WITH (fillfactor = 80)')}",
            f"FOREIGN KEY ({key}) REFERENCES {parent} {self._pick('', 'ON DELETE CASCADE', 'DEFERRABLE INITIALLY DEFERRED', 'MATCH FULL')}",
        ]
        if not is_partitioned:
            constraints += [f"EXCLUDE ({number} WITH =)", f"CHECK ({number} < 9) NO INHERIT"]
        if not is_partitioned or self._version >= 18:
            constraints.append(f"FOREIGN KEY ({number}) REFERENCES {parent} NOT VALID")
        if self._version >= 18:
            constraints += [
                f"CHECK ({number} > 0) NOT ENFORCED",
                f"FOREIGN KEY ({number}) REFERENCES {parent} NOT ENFORCED",
            ]
        if self._maybe(0.5):
            self._last.append(f"{alter} ADD CONSTRAINT {name} {self._pick(*constraints)}")
            self._comment(f"CONSTRAINT {name} ON {table}")
            return
        others = [
            f"{alter} ADD CONSTRAINT {name} CHECK (lacking({number}) > -9)",
            f"CREATE INDEX {name} ON {table} ({number} DESC NULLS LAST) INCLUDE ({key}) WHERE {key} > 1; COMMENT ON INDEX {name} IS 'x'",
            f"CREATE INDEX {name} ON {table} (({number} + 1)); ALTER INDEX {name} ALTER COLUMN 1 SET STATISTICS 50",
            f"CREATE INDEX {name} ON {table} USING brin ({number}) WITH (pages_per_range = 4)",
            f"CREATE INDEX {name} ON {table} (NULLIF({number}::text::citext, 'a'))",
            f"{alter} ALTER {number} SET STATISTICS 20, ALTER {number} SET (n_distinct = 4)",
            f"{alter} REPLICA IDENTITY FULL",
            f"CREATE TRIGGER {name} AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION fired()",
            f"CREATE POLICY {name} ON {table} USING (true); {alter} ENABLE ROW LEVEL SECURITY",
            f"{alter} FORCE ROW LEVEL SECURITY",
            f"CREATE STATISTICS {name} ON {key}, {number} FROM {table}",
            f"CREATE RULE {name} AS ON UPDATE TO {table} DO NOTHING",
            f"GRANT SELECT ON {table} TO PUBLIC",
            f"CREATE VIEW {name} AS SELECT {key} FROM {table}",
        ]
        if not is_partitioned:
            others += [
                f"CREATE INDEX {name} ON {table} (lacking({number}))",
                f"CREATE INDEX {name} ON {table} ({number}); {alter} CLUSTER ON {name}",
            ]
        self._last.append(self._pick(*others))
