"""What a column's type is underneath, which decides how its values can travel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from datatrans.databases.postgres.catalog.relation import Column

FIRST_USER_OID = 10000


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
    label_oids: Sequence[int] = field(default=(), compare=False)
    checks: Sequence[str] = field(default=(), compare=False)
    """The names of the checks of the domains above it."""

    @property
    def has_parts(self) -> bool:
        return self.kind in "crm" and not self.is_builtin

    @property
    def sql(self) -> str:
        return f"{self.element}[]" if self.is_array else self.element

    @cached_property
    def family(self) -> str:
        """The name without its size: numeric, timestamp with time zone."""
        head, _, rest = self.element.partition("(")
        return head + rest.partition(")")[2]

    @cached_property
    def travels_in_binary(self) -> bool:
        """OIDs differ between databases, and the binary forms of the other types hold some."""
        if self.is_builtin:
            return not self.element.startswith("reg") and self.element not in ("aclitem", "gtsvector")
        return self.kind == "e" and not self.is_array


def find_base(column: Column) -> BaseType:
    if column.type_oid < FIRST_USER_OID or column.base is None:
        return _to_builtin(column.type)
    element, kind, is_builtin, is_array, *details = column.base
    return BaseType(element, is_array, is_builtin, "b" if is_builtin else kind, *details)


@cache
def _to_builtin(sql: str) -> BaseType:
    return BaseType(sql.removesuffix("[]"), sql.endswith("[]"))
