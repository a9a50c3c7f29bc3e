"""What is declared of a parameter, beside its type and its default."""

from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo


class Trait(Flag):
    NONE = 0
    TUNING = auto()
    """It changes how the work is done, and not what it is."""
    SQL = auto()
    NAMES = auto()
    """It holds names, so a parfile keeps the quotes around its value."""
    REPEATS = auto()


@dataclass(frozen=True)
class Declaration:
    example: str
    otherwise: str
    """What holds if the parameter is not given, where its default value does not say that."""
    traits: Trait
    subject: str
    """The form of the name that must stand before its SQL, if one must."""


def declare(
    default: Any,
    meaning: str,
    *,
    example: str,
    otherwise: str = "",
    traits: Trait = Trait.NONE,
    subject: str = "",
    **limits: Any,
) -> Any:
    """`meaning` is Markdown, with links from docs/parameters.md. Its first sentence is the line of help."""
    field = Field(default, description=meaning, **limits)
    field.metadata.append(Declaration(example, otherwise, traits, subject))
    return field


def get_declaration(field: FieldInfo) -> Declaration:
    return next(each for each in field.metadata if isinstance(each, Declaration))


def list_having(model: type[BaseModel], trait: Trait) -> tuple[str, ...]:
    return tuple(name for name, field in model.model_fields.items() if trait in get_declaration(field).traits)
