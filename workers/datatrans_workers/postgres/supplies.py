"""What tables share on the target (schemas, types, extensions), created in a transaction of its own."""

import re
from collections.abc import Iterable

from datatrans.errors import DatatransError
from datatrans.names import TableName, quote
from datatrans_workers import rules
from datatrans_workers.naming import Naming
from datatrans_workers.postgres.needs import Need
from datatrans_workers.postgres.session import Session, has_state, literal, qualify

_FINDERS = {"pg_type": "to_regtype", "pg_class": "to_regclass", "pg_collation": "to_regcollation"}
_NOUNS = {"pg_type": "TYPE", "pg_class": "SEQUENCE", "pg_collation": "COLLATION"}
_HAS_SCHEMA = "SELECT to_json(true) FROM pg_namespace WHERE nspname = $1"
_EXTENSION_SCHEMA = """
SELECT json_build_array((SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = $1),
                        EXISTS (SELECT FROM pg_available_extensions WHERE name = $1))
"""
_WORD = r'(?:"(?:[^"]|"")*"|[^\W\d][\w$]*)'
_TOKEN = re.compile(rf"(?P<text>'(?:[^']|'')*')(?P<is_name>::reg(?:class|type)\b)?|{_WORD}(?:\.{_WORD})?")
ALREADY_EXISTS = ("23505", "42P06", "42P07", "42710")


class Supplies:
    """Collects the statements for what is missing, and rewrites the source's SQL to use the target's names."""

    def __init__(self, session: Session, naming: Naming) -> None:
        self._session, self._naming = session, naming
        self.statements: list[str] = []
        self.notes: list[str] = []
        self._lacking: dict[Need, Need | None] = {}
        self._schemas: set[str] = set()
        self._planned: set[tuple[str, TableName]] = set()
        self._extensions: dict[str, str | None] = {}
        self._renamed: dict[str, str] = {}

    def require_schema(self, schema: str) -> None:
        if schema not in self._schemas and not self._session.query(_HAS_SCHEMA, schema):
            self.statements.append(f"CREATE SCHEMA {quote(schema)}")
        self._schemas.add(schema)

    def rename(self, need: Need, name: TableName) -> None:
        """For an object that the table's own transaction creates."""
        self._renamed[need.sql] = qualify(name)
        self._lacking[need] = None

    def find_lacking(self, needs: Iterable[Need]) -> Need | None:
        """Arrange for all of these. Returns one that the target lacks and cannot be given."""
        for need in needs:
            if need not in self._lacking:
                self._lacking[need] = self._supply(need)
            if self._lacking[need]:
                return self._lacking[need]
        return None

    def rewrite(self, sql: str) -> str:
        def replace(token: re.Match[str]) -> str:
            if token["is_name"]:
                name = token["text"][1:-1].replace("''", "'")
                return literal(self._renamed.get(name, name)) + token["is_name"]
            return self._renamed.get(token[0], token[0])

        return _TOKEN.sub(replace, sql) if self._renamed else sql

    def _supply(self, need: Need) -> Need | None:
        if need.made_of:
            return self._supply_derived(need, need.made_of)
        if need.extension:
            return self._supply_extension(need, need.extension)
        if need.name is None:
            return None if self._exists(need, need.sql) else need
        name = TableName(self._naming.place_schema(need.name.schema), need.name.name)
        if name != need.name:
            self._renamed[need.sql] = qualify(name)
        if (need.catalog, name) in self._planned or self._exists(need, qualify(name)):
            return None
        if lacking := need if need.definition is None else self.find_lacking(need.needs):
            return lacking
        self.require_schema(name.schema)
        self._planned.add((need.catalog, name))
        what = f"{'DOMAIN' if need.is_domain else _NOUNS[need.catalog]} {qualify(name)}"
        self.statements.append(f"CREATE {what} {self.rewrite(need.definition or '')}")
        for check, definition, needs in need.checks:
            if lacking := self.find_lacking(needs):
                self.notes.append(f"check {check} of domain {need.sql} ({describe_lack(lacking)})")
            else:
                self.statements.append(
                    f"ALTER {what} ADD CONSTRAINT {quote(check)} {self.rewrite(definition)}"
                )
        if need.comment:
            self.statements.append(f"COMMENT ON {what} IS {literal(need.comment)}")
        return None

    def _supply_derived(self, need: Need, made_of: Need) -> Need | None:
        lacking = self.find_lacking([made_of])
        if need.name and made_of.sql in self._renamed and not need.sql.endswith("[]"):
            self._renamed[need.sql] = qualify(
                TableName(self._naming.place_schema(need.name.schema), need.name.name)
            )
        return lacking

    def _supply_extension(self, need: Need, extension: TableName) -> Need | None:
        if extension.name not in self._extensions:
            schema, is_available = self._session.query(_EXTENSION_SCHEMA, extension.name)
            if schema is None and is_available:
                schema = quote(extension.schema)
                self.require_schema(extension.schema)
                self.statements.append(
                    f"CREATE EXTENSION IF NOT EXISTS {quote(extension.name)} SCHEMA {schema} CASCADE"
                )
            self._extensions[extension.name] = schema
        schema = self._extensions[extension.name]
        # The target may keep the extension in another schema.
        if schema and (name := re.match(rf"{_WORD}\.({_WORD})", need.sql)):
            self._renamed[name[0]] = f"{schema}.{name[1]}"
        return None if schema else need

    def _exists(self, need: Need, sql: str) -> bool:
        if finder := _FINDERS.get(need.catalog):
            return bool(self._session.query(f"SELECT to_json({finder}($1) IS NOT NULL)", sql))
        found = f"SELECT to_json(true) FROM {need.catalog} WHERE oid >= 16384 AND (pg_identify_object(tableoid, oid, 0)).identity = $1"
        return bool(self._session.query(found, sql))


def describe_lack(need: Need) -> str:
    return f"the target lacks {f'extension {need.extension.name}' if need.extension else f'{need.kind} {need.sql}'}"


def create_supplies(session: Session, name: str, statements: list[str], may_lose: bool) -> None:
    """It `may_lose` a race to create one of them, if the caller will look again at what is missing."""
    session.begin(name)
    try:
        session.run(*statements)
        session.commit()
    except DatatransError as error:
        if has_state(error, "42501"):
            raise rules.ask_administrator(error, statements) from None
        if not (may_lose and has_state(error, *ALREADY_EXISTS)):
            raise
