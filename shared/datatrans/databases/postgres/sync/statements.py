"""The SQL that writes what differs between the staged rows `s` and the target's rows `t`."""

import re
from collections.abc import Sequence

from datatrans.databases import checks
from datatrans.databases.postgres.catalog.relation import Column, PartitionTree
from datatrans.databases.postgres.catalog.types import FIRST_USER_OID
from datatrans.databases.requests import LoadRequest
from datatrans.errors import DatatransError, name_some
from datatrans.model.names import quote

_CONSTANT = re.compile(r"""(-?[0-9.]+|true|false|NULL|'([^']|'')*')(::[\w ."]+(\([0-9,]+\))?(\[\])?)*""")


class StagingNames:
    """Each table of a transaction has its own."""

    def __init__(self, table: PartitionTree) -> None:
        self.incoming = f"pg_temp.datatrans_incoming_{table.root.oid}"
        """The source's rows that may differ."""
        self.stale = f"pg_temp.datatrans_stale_{table.root.oid}"
        """The `ctid` or key of each of the target's rows that the source may lack."""
        self.keys = f"pg_temp.datatrans_keys_{table.root.oid}"
        """All of the source's keys, for an incremental load."""
        self.unpaired = f"pg_temp.datatrans_unpaired_{table.root.oid}"
        """Without a key, the staged and the stale rows that have no equal on the other side."""


def define_like(name: str, table: PartitionTree, columns: Sequence[Column]) -> str:
    names = ", ".join(quote(column.name) for column in columns)
    return f"CREATE TEMP TABLE {name} ON COMMIT DROP AS SELECT {names} FROM {table.root.only} WITH NO DATA"


def join_by(key: Sequence[Column], one: str, other: str) -> str:
    return " AND ".join(f"{one}.{quote(column.name)} = {other}.{quote(column.name)}" for column in key)


class ChangeStatements:
    """Rows are paired by the target's primary key, or else by their whole content."""

    def __init__(self, table: PartitionTree, loaded: Sequence[Column], deletes: bool) -> None:
        self.table, self.deletes, self._root = table, deletes, table.root
        names, key = [column.name for column in loaded], table.root.primary_key
        self.staging = StagingNames(table)
        self._staged = f"{self.staging.incoming} s"
        self.key = key if all(column.name in names for column in key) else []
        self._loaded, self._joined = loaded, join_by(self.key, "t", "s")
        others = [
            column for column in table.root.columns if column.name not in names and not column.generated
        ]
        # As after TRUNCATE, the target's own columns go back to their defaults. Serial and identity values that it generated are kept.
        self._reset = [c for c in others if deletes and not (c.identity or "nextval(" in (c.default or ""))]
        self._kept = [column for column in others if column not in self._reset]
        self._identities = [c for c in loaded if c.identity == "a" and c not in self.key]
        self._in_scope = "".join(f" AND t.tableoid <> {partition.oid}" for partition in table.left_out)

    def find_off_default(self, alias: str = "") -> str:
        """A condition for the rows in which a column that is not loaded has left a default that never changes."""
        fixed = [
            column
            for column in self._reset
            if (_CONSTANT.fullmatch(column.default) if column.default else column.type_oid < FIRST_USER_OID)
        ]
        defaults = ", ".join(f"({column.default or 'NULL'})::{column.type}" for column in fixed)
        return f"(ROW({_list(fixed, alias)})::text <> ROW({defaults})::text)" if fixed else "false"

    def select_repeated_key(self, staged: str, stale_condition: str | None) -> str:
        """With `stale_condition`, a staged key also counts as repeated if the target's row for it has a match of its own."""
        key = _list(self.key, "s.")
        repeats = f"SELECT {key} FROM {staged} s GROUP BY {key} HAVING count(*) > 1"
        if stale_condition:
            changed = f"SELECT {_list(self.key, 't.')} FROM {self._root.only} t WHERE {stale_condition}"
            repeats += f" UNION ALL (SELECT {key} FROM {self._staged}, {self._root.only} t WHERE {self._joined} EXCEPT {changed})"
        return f"SELECT to_json(min(s::text)) FROM ({repeats}) s"

    def select_changed_identity(self) -> str | None:
        """UPDATE cannot write such a column."""
        if not (self._identities and self.key):
            return None
        rows = f"{self._root.only} t, {self._staged} WHERE {self._joined} AND {_differ(self._identities)}"
        return f"SELECT to_json(count(*) > 0) FROM {rows}"

    @property
    def merged_rows(self) -> str:
        return f"{self._root.only} t WHERE EXISTS (SELECT FROM {self._staged} WHERE {self._joined})"

    def define_pairing(self, stale_condition: str) -> list[str]:
        """Without a key, the nth copy of a stale row is paired with the nth copy of a staged one."""
        if self.key:
            return []

        def number(alias: str, extra: str, rows: str) -> str:
            content = f"sha256(convert_to(ROW({extra}, ROW({_list_exactly(self._loaded, alias)}))::text, getdatabaseencoding()))"
            hashed = (
                f"SELECT {alias}.tableoid AS relation, {alias}.ctid AS tid, {content} AS content FROM {rows}"
            )
            return f"(SELECT *, row_number() OVER (PARTITION BY content) AS copy FROM ({hashed}) r) {alias}"

        stale = number(
            "t", self.find_off_default("t."), f"{self._root.only} t WHERE {stale_condition}{self._in_scope}"
        )
        return [
            f"CREATE TEMP TABLE {self.staging.unpaired} ON COMMIT DROP AS SELECT t.relation, t.tid, s.tid AS staged "
            f"FROM {stale} FULL JOIN {number('s', 'false', self._staged)} USING (content, copy) "
            "WHERE t.tid IS NULL OR s.tid IS NULL",
            f"ANALYZE {self.staging.unpaired}",
        ]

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

    def build_change(self, stale_condition: str, deletes: bool, reinserts: bool = False) -> str:
        """It selects the numbers of deleted, updated and inserted rows.

        One statement, so that foreign keys are checked after all of it. Each part counts the one before, which makes
        that run first and free its unique values. With `reinserts`, rows are deleted and inserted in place of an
        update, so that they can swap such values.
        """
        table, columns = self._root, _list(self._loaded)
        deleting = f"DELETE FROM {self.select_deleted(stale_condition)} RETURNING 1"
        parts = [f"deleted AS ({deleting if deletes else 'SELECT WHERE false'})"]
        changed = f"{self._staged} WHERE {self._joined} AND {self._differs} AND {_after('deleted')}"
        # The key is among them, since equal keys can be written differently: 1.0 and 1.00, or in a case-blind collation.
        values = [f"{quote(c.name)} = s.{quote(c.name)}" for c in self._loaded if c.identity != "a"]
        values += (f"{quote(column.name)} = DEFAULT" for column in self._reset)
        if self.key and reinserts:
            returned = ", ".join(filter(None, (_list(self._loaded, "s."), _list(self._kept, "t."))))
            parts += (
                f"old AS (DELETE FROM {table.only} t USING {changed} RETURNING {returned})",
                f"updated AS (INSERT INTO {table.sql} ({_list([*self._loaded, *self._kept])}) OVERRIDING SYSTEM VALUE "
                f"SELECT * FROM old WHERE {_after('old')} RETURNING 1)",
            )
        elif self.key and values:
            parts.append(
                f"updated AS (UPDATE {table.only} t SET {', '.join(values)} FROM {changed} RETURNING 1)"
            )
        else:
            parts.append("updated AS (SELECT WHERE false)")
        is_new = f"s.ctid IN (SELECT staged FROM {self.staging.unpaired})"
        if self.key:
            is_new = f"NOT EXISTS (SELECT FROM {table.only} t WHERE {self._joined})"
        parts.append(
            f"inserted AS (INSERT INTO {table.sql} {columns and f'({columns})'} OVERRIDING SYSTEM VALUE SELECT {columns} "
            f"FROM {self._staged} WHERE {is_new} AND {_after('deleted')} AND {_after('updated')} RETURNING 1)"
        )
        counts = ", ".join(f"(SELECT count(*) FROM {part})" for part in ("deleted", "updated", "inserted"))
        return f"WITH {', '.join(parts)} SELECT json_build_array({counts})"

    @property
    def _differs(self) -> str:
        return f"({_differ(self._loaded)} OR {self.find_off_default('t.')})"


def plan_changes(
    request: LoadRequest, source: PartitionTree, target: PartitionTree, loaded: Sequence[Column]
) -> ChangeStatements:
    """Raises for a table that SYNC or MERGE cannot keep right."""
    root, names, deletes = target.root, [column.name for column in loaded], request.action.deletes
    if deletes and root.children and not source.root.children:
        raise DatatransError(
            f"The target keeps rows in {name_some(root.children)}, which inherit from it. Use TRUNCATE."
        )
    computed = [column.name for column in root.columns if column.generated]
    checks.check_key(request, [column.name for column in root.primary_key], names, computed)
    if any(member.has_rules for member in target.members):
        raise DatatransError("Writing single rows would fire the target's rules. Use TRUNCATE.")
    return ChangeStatements(target, loaded, deletes)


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
