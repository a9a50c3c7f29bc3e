"""The statements that take staged rows into a table, and the questions that come before them."""

from collections.abc import Iterable, Sequence

from datatrans.databases import checks
from datatrans.databases.oracle.session import Session, qualify, quote_name, quote_names
from datatrans.databases.portable.table import ForeignKey, Table
from datatrans.model.names import TableName


class StagedApply:
    def __init__(
        self, table: Table, staging: TableName, loaded: Sequence[str], *,
        empties: bool = False, merges: bool = False, replaces: bool = False,
    ) -> None:  # fmt: skip
        self._table, self._loaded, self._replaces = table, loaded, replaces
        self._target, self._staging = qualify(table.name), qualify(staging)
        self.empties, self.merges = empties, merges
        if merges:
            checks.check_merge_key(table.primary_key, loaded)

    @property
    def merged_rows(self) -> str:
        return f"{self._target} t WHERE {self._is_staged(self._table.primary_key)}"

    def breaks(self, session: Session, key: ForeignKey, keys: Sequence[ForeignKey]) -> bool:
        """Whether the load would leave a row without its parent, or set off the key's ON DELETE."""
        is_emptied = self.empties or self._replaces
        if key.child == self._table.name:
            if not self._has_all(key.columns) or (
                key.parent == key.child and not self._has_all(key.parent_columns)
            ):
                return False
            parent = self._staging if key.parent == key.child else qualify(key.parent)
            return session.has_rows(_select_orphans(self._staging, parent, key))
        if not is_emptied:
            return False
        children = f"{qualify(key.child)} c JOIN {self._target} t ON {_equal('c', key.columns, 't', key.parent_columns)}"
        # A parent row survives if the source has it under the same key. REPLACE deletes no row.
        identity = () if self._replaces else self._choose_identity(keys)
        if identity is None or not self._has_all(key.parent_columns):
            return session.has_rows(children)
        return session.has_rows(f"{children} WHERE NOT {self._is_staged({*identity, *key.parent_columns})}")

    def check_unique(self, session: Session, keys: Sequence[ForeignKey]) -> None:
        if key := self._choose_identity(keys):
            columns, known = quote_names(key), " AND ".join(f"{quote_name(name)} IS NOT NULL" for name in key)
            twice = session.fetch_rows(
                f"SELECT {columns} FROM {self._staging} WHERE {known} GROUP BY {columns} HAVING COUNT(*) > 1 "
                "FETCH FIRST 1 ROWS ONLY"
            )
            checks.check_unique(columns, f"({', '.join(map(str, twice[0]))})" if twice else None)

    def list_statements(self, keys: Sequence[ForeignKey]) -> list[str]:
        """`keys` are the table's foreign keys that stay in force."""
        identity, columns = self._choose_identity(keys), quote_names(self._loaded)
        if identity is None:
            emptying = [f"DELETE FROM {self._target}"] if self.empties else []
            return [
                *emptying,
                f"INSERT INTO {self._target} ({columns}) SELECT {columns} FROM {self._staging}",
            ]
        if self.merges:
            return [self._merge(identity, ())]
        # Other tables refer to these rows. So those that stay are updated, and only the rest are deleted.
        gone = f"DELETE FROM {self._target} t WHERE NOT {self._is_staged(identity)}"
        unloaded = (
            c for c in self._table.columns if not (c.name in self._loaded or c.is_generated or c.is_identity)
        )
        merge = self._merge(identity, [column.name for column in unloaded])
        own = [key for key in keys if key.child == key.parent]
        if not own:
            return [gone, merge]
        # A row that others of its own table refer to can only go once those have changed.
        leaves = (
            f" AND NOT EXISTS (SELECT 1 FROM {self._target} c WHERE {_equal('c', key.columns, 't', key.parent_columns)})"
            for key in own
        )
        known = (f" AND t.{quote_name(name)} IS NOT NULL" for name in identity)
        return [gone + "".join(leaves), merge, gone + "".join(known)]

    def _choose_identity(self, keys: Sequence[ForeignKey]) -> tuple[str, ...] | None:
        """The columns by which staged rows are matched with the table's. None if they need not be, or cannot."""
        if self.merges:
            return self._table.primary_key
        referred = [key.parent_columns for key in keys if key.child != self._table.name]
        if not self.empties or not referred:
            return None
        return next((key for key in (self._table.primary_key, *referred) if key and self._has_all(key)), None)

    def _has_all(self, names: Iterable[str]) -> bool:
        return all(name in self._loaded for name in names)

    def _is_staged(self, key: Iterable[str]) -> str:
        names = sorted(key)
        return f"EXISTS (SELECT 1 FROM {self._staging} s WHERE {_equal('s', names, 't', names)})"

    def _merge(self, key: Sequence[str], reset: Iterable[str]) -> str:
        changes = [f"{quote_name(name)} = s.{quote_name(name)}" for name in self._loaded if name not in key]
        changes += (f"{quote_name(name)} = DEFAULT" for name in reset)
        return (
            f"MERGE INTO {self._target} t USING {self._staging} s ON ({_equal('t', key, 's', key)}) "
            + (f"WHEN MATCHED THEN UPDATE SET {', '.join(changes)} " if changes else "")
            + f"WHEN NOT MATCHED THEN INSERT ({quote_names(self._loaded)}) VALUES ({quote_names(self._loaded, 's.')})"
        )


def _select_orphans(child: str, parent: str, key: ForeignKey) -> str:
    known = "".join(f"c.{quote_name(name)} IS NOT NULL AND " for name in key.columns)
    joined = _equal("c", key.columns, "p", key.parent_columns)
    return f"{child} c WHERE {known}NOT EXISTS (SELECT 1 FROM {parent} p WHERE {joined})"


def _equal(left: str, left_names: Sequence[str], right: str, right_names: Sequence[str]) -> str:
    pairs = zip(left_names, right_names, strict=True)
    return " AND ".join(f"{left}.{quote_name(one)} = {right}.{quote_name(other)}" for one, other in pairs)
