"""Names for the parts of a table's definition, by which loads remember which of them came from the source."""

from enum import StrEnum


class Part(StrEnum):
    COLUMN = "column"
    INDEX = "index"
    CONSTRAINT = "constraint"
    NOT_NULL = "not null"

    def named(self, name: str) -> str:
        """It stands in one list with the names of columns, none of which starts like this."""
        return f"\n{self} {name}"


def is_part(name: str) -> bool:
    return name.startswith("\n")
