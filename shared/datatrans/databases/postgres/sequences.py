"""Sequences end where the source's stand, and never behind a value that the table holds."""

from dataclasses import dataclass
from typing import NamedTuple

from datatrans.databases.postgres.catalog.relation import Relation
from datatrans.databases.postgres.session import Session, literal
from datatrans.model.names import quote

_SEQUENCES = """
SELECT json_agg(json_build_array(
    a.attname, s.seqrelid::regclass::text, s.seqincrement > 0, s.seqmin, s.seqmax,
    has_sequence_privilege(s.seqrelid, 'SELECT'), has_sequence_privilege(s.seqrelid, 'UPDATE'),
    pg_has_role((SELECT relowner FROM pg_class WHERE oid = s.seqrelid), 'USAGE') AND NOT EXISTS (
        SELECT FROM pg_depend u JOIN pg_attrdef other ON other.oid = u.objid
        WHERE u.refclassid = 'pg_class'::regclass AND u.refobjid = s.seqrelid
          AND u.classid = 'pg_attrdef'::regclass AND other.adrelid <> $1::oid
          AND other.adrelid NOT IN (SELECT relid FROM pg_partition_tree($1::oid))),
    a.atttypid IN (20, 21, 23, 1700) AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')))
FROM (SELECT d.refobjsubid, d.objid FROM pg_depend d
      WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = $1::oid
        AND d.classid = 'pg_class'::regclass AND d.deptype IN ('a', 'i')
      UNION
      SELECT f.adnum, d.refobjid FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass
        AND d.objid = f.oid AND d.refclassid = 'pg_class'::regclass WHERE f.adrelid = $1::oid) used(number, oid)
JOIN pg_sequence s ON s.seqrelid = used.oid
JOIN pg_attribute a ON a.attrelid = $1::oid AND a.attnum = used.number
"""


class SequenceState(NamedTuple):
    value: int
    is_called: bool


@dataclass(frozen=True)
class _Sequence:
    column: str
    sql: str
    ascends: bool
    minimum: int
    maximum: int
    is_readable: bool
    is_writable: bool
    is_private: bool
    """This role may restart the sequence, and no other table draws from it."""
    has_readable_numbers: bool


def has_sequences(table: Relation) -> bool:
    return table.owns_sequences or any("nextval(" in (column.default or "") for column in table.columns)


def _list(session: Session, table: Relation) -> list[_Sequence]:
    found = session.fetch_prepared(_SEQUENCES, table.oid) if has_sequences(table) else None
    return [_Sequence(*sequence) for sequence in found or ()]


def _read(session: Session, sequence: _Sequence) -> SequenceState:
    return SequenceState(
        *session.fetch_value(f"SELECT json_build_array(last_value, is_called) FROM {sequence.sql}")
    )


def read_states(session: Session, table: Relation) -> dict[str, SequenceState]:
    return {found.column: _read(session, found) for found in _list(session, table) if found.is_readable}


def move_sequences(
    session: Session, table: Relation, loaded: set[str], states: dict[str, SequenceState], replaced: bool
) -> list[str]:
    """Returns a note for each that could not be moved."""
    notes = []
    for sequence in _list(session, table):
        if sequence.column not in loaded:
            continue
        wanted = states.get(sequence.column) or _follow_rows(session, table, sequence)
        if not (sequence.is_writable and sequence.is_readable):
            notes.append(f"the position of sequence {sequence.sql} (it needs SELECT and UPDATE)")
        elif wanted is None and not sequence.has_readable_numbers:
            notes.append(
                f"the position of sequence {sequence.sql} (the source has none that this role can read)"
            )
        elif wanted and not sequence.minimum <= wanted.value <= sequence.maximum:
            notes.append(f"the position of sequence {sequence.sql} ({wanted.value} is outside its range)")
        elif wanted:
            move = f"SELECT setval({literal(sequence.sql)}, {wanted.value}, {wanted.is_called})"
            if replaced and sequence.is_private:
                # Alone, setval would survive a rollback; after a restart it is part of the transaction.
                session.run(f"ALTER SEQUENCE {sequence.sql} RESTART", move)
            elif _position(sequence, wanted) > _position(sequence, _read(session, sequence)):
                session.run(move)
    return notes


def _position(sequence: _Sequence, state: SequenceState) -> tuple[int, bool]:
    return (state.value if sequence.ascends else -state.value), state.is_called


def _follow_rows(session: Session, table: Relation, sequence: _Sequence) -> SequenceState | None:
    """Where the source has no sequence to read, go past the values that arrived."""
    if not sequence.has_readable_numbers:
        return None
    furthest = f"{'max' if sequence.ascends else 'min'}({quote(sequence.column)})"
    value = session.fetch_value(f"SELECT to_json(ceil({furthest}::numeric)) FROM {table.only}")
    return SequenceState(value, True) if isinstance(value, int) else None
