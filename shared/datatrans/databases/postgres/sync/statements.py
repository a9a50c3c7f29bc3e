"""The SQL that writes what differs between the staged rows `s` and the target's rows `t`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from datatrans.actions import Action
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.catalog.reshaping import with_primary_key
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID
from datatrans.databases.postgres.client.quoting import qualify
from datatrans.databases.postgres.load.staging_tables import name_staging
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.errors import DatatransError, name_some
from datatrans.model.names import quote

_TEMPORARY = "pg_temp."
_CONSTANT = re.compile(r"""(-?[0-9.]+|true|false|NULL|'([^']|'')*')(::[\w ."]+(\([0-9,]+\))?(\[\])?)*""")


class StagingNames(NamedTuple):
    incoming: str
    """The source's rows that may differ."""
    stale: str
    """The `ctid` or key of each of the target's rows that the source may lack."""
    keys: str
    """All of the source's keys, for an incremental load."""
    unpaired: str
    """Without a key, the staged and the stale rows that have no equal on the other side."""

    @classmethod
    def temporary(cls, table: PartitionTree) -> Self:
        return cls(*(f"{_TEMPORARY}datatrans_{part}_{table.root.oid}" for part in cls._fields))

    @classmethod
    def lasting(cls, request: LoadRequest) -> Self:
        """Another session can read these once they are committed."""
        return cls(*(qualify(name_staging(request, part[:3])) for part in cls._fields))


def is_temporary(name: str) -> bool:
    return name.startswith(_TEMPORARY)


def define_staging(name: str, query: str) -> str:
    """No publication takes in an unlogged table."""
    if is_temporary(name):
        return f"CREATE TEMP TABLE {name} ON COMMIT DROP AS {query}"
    return f"CREATE UNLOGGED TABLE {name} WITH (autovacuum_enabled = off) AS {query}"


def select_nothing(table: PartitionTree, columns: Sequence[Column]) -> str:
    return f"SELECT {_list(columns)} FROM {table.root.only} WITH NO DATA"


def join_by(key: Sequence[Column], one: str, other: str) -> str:
    return " AND ".join(f"{one}.{quote(column.name)} = {other}.{quote(column.name)}" for column in key)


class ChangeStatements:
    """Rows are paired by the target's primary key, or else by their whole content."""

    def __init__(
        self, table: PartitionTree, loaded: Sequence[Column], action: Action, staging: StagingNames
    ) -> None:
        """An action that does not update adds all the staged rows."""
        self.table, self._action, self._root, self.staging = table, action, table.root, staging
        self.deletes, self.updates = action.deletes, action.updates
        names, key = [column.name for column in loaded], table.root.primary_key if action.updates else []
        self._staged = f"{self.staging.incoming} s"
        self.key = key if all(column.name in names for column in key) else []
        self._loaded, self._joined = loaded, join_by(self.key, "t", "s")
        others = [
            column for column in table.root.columns if column.name not in names and not column.generated
        ]
        # As after TRUNCATE, the target's own columns go back to their defaults. Serial and identity values that it generated are kept.
        self._reset = [
            c for c in others if self.deletes and not (c.identity or "nextval(" in (c.default or ""))
        ]
        self._kept = [column for column in others if column not in self._reset]
        self._identities = [c for c in loaded if c.identity == "a" and c not in self.key]
        self._in_scope = "".join(f" AND t.tableoid <> {partition.oid}" for partition in table.left_out)
        self._in_scope += f" AND ({table.slice}\n)" if table.slice else ""
        self._fixed = [
            column
            for column in self._reset
            if (_CONSTANT.fullmatch(column.default) if column.default else column.type_oid < FIRST_USER_OID)
        ]
        self.varying = [column.name for column in others if column not in self._fixed]
        """The target's own columns whose values a row that has not changed keeps."""

    def reading(self, staging: StagingNames) -> "ChangeStatements":
        return ChangeStatements(self.table, self._loaded, self._action, staging)

    def select_differing_share(self, percent: float) -> str:
        """In a sample of the staged rows, the share that has no equal in the target. It needs a key."""
        equal = f"SELECT FROM {self._root.only} t WHERE {self._joined} AND NOT {self._differs} OFFSET 0"
        return f"SELECT to_json(avg((NOT EXISTS ({equal}))::int)) FROM {self._staged} TABLESAMPLE BERNOULLI ({percent:f})"

    def find_off_default(self, alias: str = "") -> str:
        """A condition for the rows in which a column that is not loaded has left a default that never changes."""
        fixed = self._fixed
        defaults = ", ".join(f"({column.default or 'NULL'})::{column.type}" for column in fixed)
        return f"(ROW({_list(fixed, alias)})::text <> ROW({defaults})::text)" if fixed else "false"

    def select_repeated_key(self, staged: str, stale_condition: str | None) -> str:
        """With `stale_condition`, a staged key also counts as repeated if the target's row for it has a match of its own."""
        key = _list(self.key, "s.")
        repeats = f"SELECT {key} FROM {staged} s GROUP BY {key} HAVING count(*) > 1"
        if stale_condition:
            changed = f"SELECT {_list(self.key, 't.')} FROM {self._root.only} t WHERE {stale_condition}{self._in_scope}"
            matched = f"EXISTS (SELECT FROM {self._root.only} t WHERE {self._joined}{self._in_scope})"
            repeats += f" UNION ALL (SELECT {key} FROM {self._staged} WHERE {matched} EXCEPT {changed})"
        return f"SELECT to_json(min(s::text)) FROM ({repeats}) s"

    def select_collision(self, everywhere: Sequence[str], outside_slice: Sequence[str]) -> str:
        """A staged key that the target has with other values in these columns."""
        tests = (
            f"{where} AND {_differ([column for column in self._loaded if column.name in names])}"
            for where, names in (("true", everywhere), (f"({self.table.slice}\n) IS NOT TRUE", outside_slice))
            if names
        )
        other = f"SELECT FROM {self._root.only} t WHERE {self._joined} AND ({' OR '.join(tests)})"
        return f"SELECT to_json(ROW({_list(self.key, 's.')})::text) FROM {self._staged} WHERE EXISTS ({other}) LIMIT 1"

    @property
    def merged_into_slice(self) -> str:
        return f"{self.merged_rows}{self._in_scope}"

    def select_changed_identity(self) -> str | None:
        """UPDATE cannot write such a column."""
        if not (self._identities and self.key):
            return None
        rows = f"{self._root.only} t, {self._staged} WHERE {self._joined} AND {_differ(self._identities)}"
        return f"SELECT to_json(count(*) > 0) FROM {rows}"

    @property
    def merged_rows(self) -> str:
        return f"{self._root.only} t WHERE EXISTS (SELECT FROM {self._staged} WHERE {self._joined})"

    def select_unpaired(self, stale_condition: str) -> str | None:
        """Without a key, the nth copy of a stale row is paired with the nth copy of a staged one."""
        if self.key or not self.updates:
            return None

        def number(alias: str, extra: str, rows: str) -> str:
            content = f"sha256(convert_to(ROW({extra}, ROW({_list_exactly(self._loaded, alias)}))::text, getdatabaseencoding()))"
            hashed = (
                f"SELECT {alias}.tableoid AS relation, {alias}.ctid AS tid, {content} AS content FROM {rows}"
            )
            return f"(SELECT *, row_number() OVER (PARTITION BY content) AS copy FROM ({hashed}) r) {alias}"

        stale = number(
            "t", self.find_off_default("t."), f"{self._root.only} t WHERE {stale_condition}{self._in_scope}"
        )
        return (
            f"SELECT t.relation, t.tid, s.tid AS staged FROM {stale} FULL JOIN {number('s', 'false', self._staged)} "
            "USING (content, copy) WHERE t.tid IS NULL OR s.tid IS NULL"
        )

    def select_deleted(self, stale_condition: str) -> str:
        """What follows FROM."""
        if not self.deletes:
            return f"{self._root.only} t WHERE false"
        if not self.key:
            return f"{self._root.only} t WHERE (t.tableoid, t.ctid) IN (SELECT relation, tid FROM {self.staging.unpaired})"
        return f"{self._root.only} t WHERE {stale_condition}{self._in_scope} AND NOT EXISTS (SELECT FROM {self._staged} WHERE {self._joined})"

    def select_updated(self, only_in: Sequence[str] = ()) -> str:
        """The rows that are updated; with `only_in`, those in which these columns may change."""
        columns = [column for column in self._loaded if column.name in only_in]
        differs = _differ(columns) if only_in and len(columns) == len(only_in) else self._differs
        pairs = f"{self._joined} AND {differs}" if self.key else "false"
        return f"{self._root.only} t, {self._staged} WHERE {pairs}"

    def list_parts(self, stale_condition: str, deletes: bool, reinserts: bool = False) -> list[str]:
        """This table's part of `build_change`.

        Each query counts the one before, which makes that run first and free its unique values. With `reinserts`, rows
        are deleted and inserted in place of an update, so that they can swap such values.
        """
        table, columns = self._root, _list(self._loaded)
        (deleted, updated, inserted), old = self.counted_parts, f"old_{table.oid}"
        deleting = f"DELETE FROM {self.select_deleted(stale_condition)} RETURNING 1"
        parts = [f"{deleted} AS ({deleting if deletes else 'SELECT WHERE false'})"]
        changed = f"{self._staged} WHERE {self._joined} AND {self._differs} AND {_after(deleted)}"
        # The key is among them, since equal keys can be written differently: 1.0 and 1.00, or in a case-blind collation.
        values = [f"{quote(c.name)} = s.{quote(c.name)}" for c in self._loaded if c.identity != "a"]
        values += (f"{quote(column.name)} = DEFAULT" for column in self._reset)
        if self.key and reinserts:
            returned = ", ".join(filter(None, (_list(self._loaded, "s."), _list(self._kept, "t."))))
            parts += (
                f"{old} AS (DELETE FROM {table.only} t USING {changed} RETURNING {returned})",
                f"{updated} AS (INSERT INTO {table.sql} ({_list([*self._loaded, *self._kept])}) OVERRIDING SYSTEM VALUE "
                f"SELECT * FROM {old} WHERE {_after(old)} RETURNING 1)",
            )
        elif self.key and values:
            parts.append(
                f"{updated} AS (UPDATE {table.only} t SET {', '.join(values)} FROM {changed} RETURNING 1)"
            )
        else:
            parts.append(f"{updated} AS (SELECT WHERE false)")
        is_new = f"s.ctid IN (SELECT staged FROM {self.staging.unpaired})" if self.updates else "true"
        if self.key:
            is_new = f"NOT EXISTS (SELECT FROM {table.only} t WHERE {self._joined})"
        parts.append(
            f"{inserted} AS (INSERT INTO {table.sql} {columns and f'({columns})'} OVERRIDING SYSTEM VALUE SELECT {columns} "
            f"FROM {self._staged} WHERE {is_new} AND {_after(deleted)} AND {_after(updated)} RETURNING 1)"
        )
        return parts

    @property
    def counted_parts(self) -> list[str]:
        return [f"{part}_{self._root.oid}" for part in ("deleted", "updated", "inserted")]

    @property
    def _differs(self) -> str:
        return f"({_differ(self._loaded)} OR {self.find_off_default('t.')})"


def build_change(tables: Sequence[ChangeStatements], parts: Sequence[str]) -> str:
    """It selects each table's numbers of deleted, updated and inserted rows.

    Foreign keys are checked, and act, at the end of a statement. So in one statement, parents and children can gain and
    lose rows under keys that stay in force, in cycles too.
    """
    counts = (", ".join(f"(SELECT count(*) FROM {part})" for part in sql.counted_parts) for sql in tables)
    return f"WITH {', '.join(parts)} SELECT to_json(ARRAY[{', '.join(f'[{each}]' for each in counts)}])"


def plan_changes(
    request: LoadRequest, source: PartitionTree, target: PartitionTree, loaded: Sequence[Column]
) -> ChangeStatements:
    """Raises for a table that SYNC or MERGE cannot keep right."""
    names, deletes = [column.name for column in loaded], request.action.deletes
    own = [column.name for column in target.root.primary_key]
    if request.rules.primary_key and not (own and set(own) <= set(names)):
        pairs = checks.pair_columns(source.root.primary_key, target.root.columns)[0]
        target = replace(
            target, root=with_primary_key(target.root, tuple(column.name for _, column in pairs if column))
        )
    root = target.root
    if deletes and root.children and not source.root.children:
        raise DatatransError(
            f"The target keeps rows in {name_some(root.children)}, which inherit from it. Use TRUNCATE."
        )
    computed = [column.name for column in root.columns if column.generated]
    checks.check_key(request, [column.name for column in root.primary_key], names, computed)
    if any(member.has_rules for member in target.members):
        raise DatatransError("Writing single rows would fire the target's rules. Use TRUNCATE.")
    return ChangeStatements(target, loaded, request.action, StagingNames.temporary(target))


def _list(columns: Sequence[Column], alias: str = "") -> str:
    return ", ".join(alias + quote(column.name) for column in columns)


def _list_exactly(columns: Sequence[Column], alias: str) -> str:
    """The output function of xml drops a declaration."""
    return ", ".join(f"{alias}.{quote(c.name)}{'::text' if c.type == 'xml' else ''}" for c in columns)


def _differ(columns: Sequence[Column]) -> str:
    """By their stored bytes: `=` takes 1.0 for 1.00, and json has none."""
    return f"ROW({_list(columns, 't.')})::record *<> ROW({_list(columns, 's.')})::record"


def _after(part: str) -> str:
    return f"(SELECT count(*) FROM {part}) >= 0"
