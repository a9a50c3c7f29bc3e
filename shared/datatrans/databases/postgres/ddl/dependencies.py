"""What tables share on the target (schemas, types, extensions), created in a transaction of its own."""

import re
from collections.abc import Iterable

from datatrans.databases import checks
from datatrans.databases.postgres.catalog.dependencies import Dependency
from datatrans.databases.postgres.session import Query, Session, has_state, literal, qualify
from datatrans.errors import DatatransError
from datatrans.model.names import TableName, quote
from datatrans.scope.naming import Naming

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


def ask_schema(schema: str) -> Query:
    return _HAS_SCHEMA, schema


class DependencyPlanner:
    """A planner collects the statements for what is missing, and rewrites the source's SQL to use the target's names."""

    def __init__(self, session: Session, naming: Naming) -> None:
        self._session, self._naming = session, naming
        self.statements: list[str] = []
        self.notes: list[str] = []
        self._missing: dict[Dependency, Dependency | None] = {}
        self._schemas: set[str] = set()
        self._planned: set[tuple[str, TableName]] = set()
        self._extensions: dict[str, str | None] = {}
        self._renamed: dict[str, str] = {}

    def require_schema(self, schema: str) -> None:
        if schema not in self._schemas and not self._session.fetch_prepared(*ask_schema(schema)):
            self.statements.append(f"CREATE SCHEMA {quote(schema)}")
        self._schemas.add(schema)

    def rename(self, dependency: Dependency, name: TableName) -> None:
        """Record the name of an object that the table's own transaction creates."""
        self._renamed[dependency.sql] = qualify(name)
        self._missing[dependency] = None

    def find_missing(self, dependencies: Iterable[Dependency]) -> Dependency | None:
        """Arrange for all of these. Returns one that the target lacks and cannot be given."""
        for dependency in dependencies:
            if dependency not in self._missing:
                self._missing[dependency] = self._plan(dependency)
            if self._missing[dependency]:
                return self._missing[dependency]
        return None

    def rewrite(self, sql: str) -> str:
        def replace(token: re.Match[str]) -> str:
            if token["is_name"]:
                name = token["text"][1:-1].replace("''", "'")
                return literal(self._renamed.get(name, name)) + token["is_name"]
            return self._renamed.get(token[0], token[0])

        return _TOKEN.sub(replace, sql) if self._renamed else sql

    def _plan(self, dependency: Dependency) -> Dependency | None:
        if dependency.made_of:
            return self._plan_derived(dependency, dependency.made_of)
        if dependency.extension:
            return self._plan_extension(dependency, dependency.extension)
        if dependency.name is None:
            return None if self._exists(dependency, dependency.sql) else dependency
        name = TableName(self._naming.map_schema(dependency.name.schema), dependency.name.name)
        if name != dependency.name:
            self._renamed[dependency.sql] = qualify(name)
        if (dependency.catalog, name) in self._planned or self._exists(dependency, qualify(name)):
            return None
        if (
            missing := dependency
            if dependency.definition is None
            else self.find_missing(dependency.dependencies)
        ):
            return missing
        self.require_schema(name.schema)
        self._planned.add((dependency.catalog, name))
        what = f"{'DOMAIN' if dependency.is_domain else _NOUNS[dependency.catalog]} {qualify(name)}"
        self.statements.append(f"CREATE {what} {self.rewrite(dependency.definition or '')}")
        for check, definition, dependencies in dependency.checks:
            if missing := self.find_missing(dependencies):
                self.notes.append(f"check {check} of domain {dependency.sql} ({describe_missing(missing)})")
            else:
                self.statements.append(
                    f"ALTER {what} ADD CONSTRAINT {quote(check)} {self.rewrite(definition)}"
                )
        if dependency.comment:
            self.statements.append(f"COMMENT ON {what} IS {literal(dependency.comment)}")
        return None

    def _plan_derived(self, dependency: Dependency, made_of: Dependency) -> Dependency | None:
        missing = self.find_missing([made_of])
        if dependency.name and made_of.sql in self._renamed and not dependency.sql.endswith("[]"):
            self._renamed[dependency.sql] = qualify(
                TableName(self._naming.map_schema(dependency.name.schema), dependency.name.name)
            )
        return missing

    def _plan_extension(self, dependency: Dependency, extension: TableName) -> Dependency | None:
        if extension.name not in self._extensions:
            schema, is_available = self._session.fetch_prepared(_EXTENSION_SCHEMA, extension.name)
            if schema is None and is_available:
                schema = quote(extension.schema)
                self.require_schema(extension.schema)
                self.statements.append(
                    f"CREATE EXTENSION IF NOT EXISTS {quote(extension.name)} SCHEMA {schema} CASCADE"
                )
            self._extensions[extension.name] = schema
        schema = self._extensions[extension.name]
        # The target may keep the extension in another schema.
        if schema and (name := re.match(rf"{_WORD}\.({_WORD})", dependency.sql)):
            self._renamed[name[0]] = f"{schema}.{name[1]}"
        return None if schema else dependency

    def _exists(self, dependency: Dependency, sql: str) -> bool:
        if finder := _FINDERS.get(dependency.catalog):
            return bool(self._session.fetch_prepared(f"SELECT to_json({finder}($1) IS NOT NULL)", sql))
        found = f"SELECT to_json(true) FROM {dependency.catalog} WHERE oid >= 16384 AND (pg_identify_object(tableoid, oid, 0)).identity = $1"
        return bool(self._session.fetch_prepared(found, sql))


def describe_missing(dependency: Dependency) -> str:
    if dependency.extension:
        return f"the target lacks extension {dependency.extension.name}"
    return f"the target lacks {dependency.kind} {dependency.sql}"


def create_shared_objects(session: Session, name: str, statements: list[str], may_lose_race: bool) -> None:
    """`may_lose_race` lets another session create one of them first, if the caller will look again at what is missing."""
    session.begin(name)
    session.open_path()
    try:
        session.run(*statements)
        session.commit()
    except DatatransError as error:
        if has_state(error, "42501"):
            raise checks.ask_administrator(error, statements) from None
        if not (may_lose_race and has_state(error, *ALREADY_EXISTS)):
            raise
