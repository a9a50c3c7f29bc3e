"""What a column's type is underneath, which decides how its values can travel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from datatrans.databases.postgres.catalog.relation import Column
from datatrans.databases.postgres.session import Query, Session

FIRST_USER_OID = 10000
# Down through domains and arrays.
_BOTTOM = """
WITH RECURSIVE down(oid, typmod, depth, is_array) AS (
    SELECT $1::oid, -1, 0, false
    UNION ALL
    SELECT CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END,
           CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE down.typmod END,
           depth + 1, is_array OR t.typtype <> 'd'
    FROM down JOIN pg_type t ON t.oid = down.oid WHERE t.typtype = 'd' OR t.typcategory = 'A' AND t.typelem <> 0)
SELECT json_build_array(format_type(d.oid, d.typmod), t.typtype, d.oid < 10000, is_array, CASE t.typtype
    WHEN 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
    WHEN 'c' THEN ARRAY(SELECT format('%I %s', attname, format_type(atttypid, atttypmod)) FROM pg_attribute
                        WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) ELSE '{}' END)
FROM down d JOIN pg_type t ON t.oid = d.oid ORDER BY depth DESC LIMIT 1
"""


@dataclass(frozen=True)
class BaseType:
    element: str
    """A built-in type with its size, or a user's type that is not a domain."""
    is_array: bool
    is_builtin: bool = True
    kind: str = "b"
    """The type's pg_type.typtype."""
    members: Sequence[str] = field(default=(), compare=False)
    """An enum's labels, or the definitions of a composite type's attributes."""

    @property
    def has_parts(self) -> bool:
        return self.kind in "crm" and not self.is_builtin

    @property
    def sql(self) -> str:
        return f"{self.element}[]" if self.is_array else self.element

    @property
    def family(self) -> str:
        """The name without its size: numeric, timestamp with time zone."""
        head, _, rest = self.element.partition("(")
        return head + rest.partition(")")[2]

    @property
    def travels_in_binary(self) -> bool:
        """OIDs differ between databases, and the binary forms of the other types hold some."""
        if self.is_builtin:
            return not self.element.startswith("reg") and self.element not in ("aclitem", "gtsvector")
        return self.kind == "e" and not self.is_array


def ask_bases(columns: Iterable[Column]) -> list[Query]:
    return [(_BOTTOM, column.type_oid) for column in columns if column.type_oid >= FIRST_USER_OID]


def find_base(session: Session, column: Column) -> BaseType:
    if column.type_oid < FIRST_USER_OID:
        return BaseType(column.type.removesuffix("[]"), column.type.endswith("[]"))
    element, kind, is_builtin, is_array, members = session.fetch_prepared(_BOTTOM, column.type_oid)
    return BaseType(element, is_array, is_builtin, "b" if is_builtin else kind, members)
