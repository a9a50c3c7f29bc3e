"""What tables share on the target (schemas, types, extensions), created in a transaction of its own."""

import re
from collections.abc import Iterable

from datatrans.databases.postgres.catalog.dependencies import Dependency
from datatrans.databases.postgres.client.diagnostics import has_state
from datatrans.databases.postgres.client.quoting import literal, qualify
from datatrans.databases.postgres.client.session import SearchPath, Session
from datatrans.databases.postgres.ddl.older_servers import describe_too_new
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, describe_omission
from datatrans.model.names import TableName, quote
from datatrans.scope.scope import Scope

_FINDERS = {"pg_type": "to_regtype", "pg_class": "to_regclass", "pg_collation": "to_regcollation"}
_NOUNS = {"pg_type": "TYPE", "pg_class": "SEQUENCE", "pg_collation": "COLLATION"}
HAS_SCHEMA = "SELECT to_json(true) FROM pg_namespace WHERE nspname = $1"
_EXTENSION_SCHEMA = """
SELECT json_build_array((SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = $1),
                        EXISTS (SELECT FROM pg_available_extensions WHERE name = $1))
"""
_WORD = r'(?:"(?:[^"]|"")*"|[^\W\d][\w$]*)'
_TOKEN = re.compile(
    rf"(?P<text>'(?:[^']|'')*')(?P<is_name>::reg(?:class|type)\b)?|OPERATOR\({_WORD}\.[^)]+\)|{_WORD}(?:\.{_WORD})?"
)
ALREADY_EXISTS = ("23505", "42P06", "42P07", "42710")
_NO_PARTITION = "42P01"


class DependencyPlanner:
    """A planner collects the statements for what is missing, and rewrites the source's SQL to use the target's names."""

    def __init__(self, session: Session, scope: Scope, schemas: Iterable[str] = ()) -> None:
        """`schemas` are known to exist."""
        self._session, self._scope, self._naming = session, scope, scope.naming
        self.operator_schemas: set[str] = set()
        """SQL cannot give every operator its schema, so these have to be on the search path."""
        self.statements: list[str] = []
        self.notes: list[str] = []
        self._missing: dict[Dependency, str | None] = {}
        self._schemas = set(schemas)
        self._planned: set[tuple[str, TableName]] = set()
        self._extensions: dict[str, str | None] = {}
        self._renamed: dict[str, str] = {}

    def require_schema(self, schema: str) -> None:
        if schema not in self._schemas and not self._session.fetch_prepared(HAS_SCHEMA, schema):
            self.statements.append(f"CREATE SCHEMA {quote(schema)}")
        self._schemas.add(schema)

    def rename(self, dependency: Dependency, name: TableName) -> None:
        """Record the name of an object that the table's own transaction creates."""
        self._renamed[dependency.sql] = qualify(name)
        self._missing[dependency] = None

    def find_missing(self, dependencies: Iterable[Dependency], sql: str = "") -> str | None:
        """Arrange for all that the SQL uses. Returns what the target lacks and cannot be given, in words."""
        if too_new := describe_too_new(sql, self._session.version):
            return too_new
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

    def define_sequence(self, sequence: Dependency, name: TableName) -> list[str]:
        is_unlogged = sequence.is_unlogged and self._session.version >= 15
        return [
            f"CREATE {'UNLOGGED ' if is_unlogged else ''}SEQUENCE {qualify(name)} {sequence.definition}",
            *self.define_comments(sequence, name),
        ]

    def define_comments(self, dependency: Dependency, name: TableName) -> list[str]:
        comments = [
            (f"{_name_kind(dependency)} {qualify(name)}", dependency.comment),
            *(
                (f"COLUMN {qualify(name)}.{quote(column)}", text)
                for column, text in dependency.attribute_comments
            ),
        ]
        return [f"COMMENT ON {what} IS {literal(comment)}" for what, comment in comments if comment]

    def _plan(self, dependency: Dependency) -> str | None:
        if dependency.made_of:
            return self._plan_derived(dependency, dependency.made_of)
        if dependency.extension:
            return self._plan_extension(dependency, dependency.extension)
        lack = f"the target lacks {dependency.kind} {dependency.sql}"
        if dependency.name is None:
            if dependency.catalog == "pg_operator" and (schema := re.match(_WORD, dependency.sql)):
                self.operator_schemas.add(schema[0])
            return None if self._exists(dependency, dependency.sql) else lack
        if dependency.is_row_type and (peer := self._scope.find_by_source(dependency.name)):
            # That table loads first.
            self._renamed[dependency.sql] = qualify(peer.placement.target)
            return None
        name = self._map(dependency.name)
        if name != dependency.name:
            self._renamed[dependency.sql] = qualify(name)
        if (dependency.catalog, name) in self._planned:
            return None
        if self._exists(dependency, qualify(name)):
            self._note_losses(dependency)
            return None
        if dependency.definition is None:
            return lack
        definition = dependency.definition
        if missing := self.find_missing(dependency.dependencies, definition):
            return missing
        self.require_schema(name.schema)
        self._planned.add((dependency.catalog, name))
        self._note_losses(dependency)
        if dependency.catalog == "pg_class":
            self.statements += self.define_sequence(dependency, name)
            return None
        definition = self.rewrite(definition)
        if dependency.multirange:
            self.require_schema((multirange := self._map(dependency.multirange)).schema)
            definition = f"{definition[:-1]}, multirange_type_name = {qualify(multirange)})"
        self.statements.append(f"CREATE {_name_kind(dependency)} {qualify(name)} {definition}")
        self._add_checks(dependency, qualify(name))
        self.statements += self.define_comments(dependency, name)
        return None

    def _add_checks(self, domain: Dependency, name: str) -> None:
        for check in domain.checks:
            if not self.find_missing(check.dependencies, check.definition):
                self.statements += add_domain_check(
                    name, check.name, self.rewrite(check.definition), check.comment
                )

    def _note_losses(self, dependency: Dependency) -> None:
        """Also for one that is there, since a load creates it and then plans again."""
        planner = DependencyPlanner(self._session, self._scope)
        planner.find_missing(dependency.dependencies)
        self.notes += (
            *planner.notes,
            *(
                describe_omission(f"{trait} of {dependency.kind} {dependency.sql}")
                for trait in dependency.traits
            ),
        )
        self.notes += (
            describe_omission(f"check {check.name} of domain {dependency.sql}", missing)
            for check in dependency.checks
            if (missing := planner.find_missing(check.dependencies, check.definition))
        )

    def _map(self, name: TableName) -> TableName:
        return TableName(self._naming.map_schema(name.schema), name.name)

    def _plan_derived(self, dependency: Dependency, made_of: Dependency) -> str | None:
        if dependency.name and not dependency.sql.endswith("[]"):
            self._renamed[dependency.sql] = qualify(self._map(dependency.name))
        return self.find_missing([made_of])

    def _plan_extension(self, dependency: Dependency, extension: TableName) -> str | None:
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
        if schema and (name := re.match(rf"({_WORD})\.([^\w\"(]+)\(", dependency.sql)):
            self._renamed[f"OPERATOR({name[1]}.{name[2]})"] = f"OPERATOR({schema}.{name[2]})"
            self.operator_schemas.add(schema)
        return None if schema else f"the target lacks extension {extension.name}"

    def _exists(self, dependency: Dependency, sql: str) -> bool:
        if finder := _FINDERS.get(dependency.catalog):
            return bool(self._session.fetch_prepared(f"SELECT to_json({finder}($1) IS NOT NULL)", sql))
        if dependency.catalog == "pg_proc" and sql.startswith("pg_catalog."):
            return bool(self._session.fetch_prepared("SELECT to_json(to_regprocedure($1) IS NOT NULL)", sql))
        found = f"SELECT to_json(true) FROM {dependency.catalog} WHERE oid >= 16384 AND (pg_identify_object(tableoid, oid, 0)).identity = $1"
        return bool(self._session.fetch_prepared(found, sql))


def _name_kind(dependency: Dependency) -> str:
    return "DOMAIN" if dependency.is_domain else _NOUNS[dependency.catalog]


def add_domain_check(domain: str, name: str, definition: str, comment: str | None) -> list[str]:
    statements = [f"ALTER DOMAIN {domain} ADD CONSTRAINT {quote(name)} {definition}"]
    if comment:
        statements.append(f"COMMENT ON CONSTRAINT {quote(name)} ON DOMAIN {domain} IS {literal(comment)}")
    return statements


def create_shared_objects(
    session: Session, statements: list[str], path: SearchPath, may_lose_race: bool
) -> None:
    """`may_lose_race` lets another session create or detach one of them first, if the caller will look again at what is missing."""
    session.begin()
    session.path = path
    try:
        session.run(*statements)
        session.commit()
    except DatatransError as error:
        if has_state(error, "42501"):
            raise checks.ask_administrator(error, statements) from None
        if not (may_lose_race and has_state(error, *ALREADY_EXISTS, _NO_PARTITION)):
            raise
