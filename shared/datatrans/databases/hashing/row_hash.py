"""A hash of a row that every engine computes alike, so that no load has to keep any.

Each value is written in a form that no other value of its column has. NULL is no text at all. Two values with the same
form are the same value, but a value may have two forms. Its row is then fetched and compared, which is only slower.
"""

import hashlib
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from datatrans.databases.portable.column_mapping import ColumnMapping
from datatrans.databases.portable.table import LOCAL_TIMES, TIMES, Column, Kind, Type
from datatrans.errors import DatatransError
from datatrans.job import Conversion

SEPARATOR, EMPTY = "|", "0"
INEXACT = "cannot be hashed exactly"
# A form has at most 64 characters, and so many of them fit Oracle's 4,000 bytes beside the hash of those before.
_FIELDS_AT_ONCE = 60
_TEXTS = (Kind.TEXT, Kind.UUID)


class NoHashesError(DatatransError):
    """Hashes cannot serve, so all rows are read. The message says why, unless that needs no saying."""


class Form(Enum):
    NUMBER = auto()
    """-12.5 or .5, without needless zeros. A boolean is 1 or 0."""
    FLOAT = auto()
    """Its IEEE 754 bytes, in hexadecimal."""
    TIME = auto()
    """2024-02-29 23:59:59.500000000 AD. An instant is in UTC, and ends with its zone if that is kept and is not +00:00."""
    MONTHS = auto()
    NANOSECONDS = auto()
    TEXT = auto()
    """The SHA-256 of its UTF-8, in hexadecimal, or `EMPTY`."""
    BYTES = auto()


@dataclass(frozen=True)
class Field:
    """One column of one side."""

    column: Column
    form: Form
    role: str
    """It is "source" or "target", and stands in for a value that has no exact form. The other side never has that."""
    is_trimmed: bool = False
    """Both sides pad it, so blanks at its end do not count."""
    digits: int = 0
    """The digits after the second that count."""

    @property
    def time_format(self) -> str:
        """It has a {} for the engine's own pattern of those digits."""
        zeros = f'"{"0" * (9 - self.digits)}"' if self.digits < 9 else ""
        return f"YYYY-MM-DD HH24:MI:SS.{{}}{zeros} BC"

    def refuse(self) -> NoHashesError:
        return _refuse(self.column, self.role)


@dataclass(frozen=True)
class RowHash:
    fields: Sequence[Field]
    salt: str
    """Each comparison has its own, so that two rows which collide once do not again."""

    def write(self, forms: Sequence[str], digest: Callable[[Sequence[str]], str]) -> str:
        """SQL for the hash, in hexadecimal. `digest` writes that of some texts, with `SEPARATOR` between them."""
        sql = f"'{self.salt}'"
        for start in range(0, len(forms), _FIELDS_AT_ONCE):
            sql = digest([sql, *forms[start : start + _FIELDS_AT_ONCE]])
        return sql


def digest_bytes(value: bytes) -> str:
    """What a server must answer."""
    return hashlib.sha256(value).hexdigest().upper()


def pair_hashes(mapping: ColumnMapping, convert: Collection[Conversion]) -> tuple[RowHash, RowHash]:
    """The source's and the target's. Raises NoHashesError."""
    sources, targets = [], []
    for pair in mapping.pairs:
        if not (form := _choose_form(pair.source.type, pair.target.type, convert)):
            raise _refuse(pair.source, "source", f" as the target's {pair.target.type.sql} holds it")
        is_cut = Conversion.CUT_NANOSECONDS in convert and pair.target.type.scale == 6
        is_padded = pair.target.type.is_padded
        digits = min(pair.source.type.scale or 0, 6 if is_cut else 9)
        sources.append(Field(pair.source, form, "source", is_padded and pair.source.type.is_padded, digits))
        targets.append(Field(pair.target, form, "target", is_padded, pair.target.type.scale or 0))
    salt = secrets.token_hex(8)
    return RowHash(sources, salt), RowHash(targets, salt)


def _choose_form(source: Type, target: Type, convert: Collection[Conversion]) -> Form | None:
    kinds = {source.kind, target.kind}
    has_one_clock = (source.kind in LOCAL_TIMES) == (target.kind in LOCAL_TIMES) or Conversion.UTC in convert
    fitting = {
        Form.NUMBER: kinds <= {Kind.NUMBER, Kind.BOOLEAN},
        Form.FLOAT: kinds == {Kind.FLOAT} and source.precision == target.precision,
        Form.TIME: kinds <= set(TIMES) and has_one_clock,
        Form.MONTHS: kinds == {Kind.MONTHS},
        Form.NANOSECONDS: kinds <= {Kind.INTERVAL, Kind.DURATION},
        Form.TEXT: source.kind in (*_TEXTS, Kind.OTHER, Kind.JSON, Kind.XML) and target.kind in _TEXTS,
        Form.BYTES: kinds == {Kind.BINARY},
    }
    return next((form for form, fits in fitting.items() if fits and not target.needs_checksum), None)


def _refuse(column: Column, role: str, condition: str = "") -> NoHashesError:
    return NoHashesError(f'the {role}\'s column "{column.name}" ({column.type.sql}) {INEXACT}{condition}')
