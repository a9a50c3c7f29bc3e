"""Where a table's first record comes from."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from datatrans.databases.follow.migration import Migration
from datatrans.databases.follow.sql_text import is_similar
from datatrans.databases.requests import LoadRequest
from datatrans.job import ForeignKeys
from datatrans.model.definition import Definition, Part, PartKind, Record

_COLUMN, _NAMED = PartKind.COLUMN, (PartKind.CONSTRAINT, PartKind.INDEX)


def record_new_table(
    request: LoadRequest, source: Definition, unfollowed: Collection[Migration], pending: Mapping[str, str]
) -> Record:
    """Only the types that it shares with other tables can be behind."""
    source = leave_out_unwanted(request, source)
    positions = {part: at for at, part in enumerate(source.list_parts(_COLUMN), 1)}
    behind = {each.new: each.old for each in unfollowed}
    parts = [behind.get(part) or part._replace(position=positions.get(part, 0)) for part in source.parts]
    return Record.of(parts, source.identity, None if behind else source.digest, pending)


def leave_out_unwanted(request: LoadRequest, source: Definition) -> Definition:
    if request.job.foreign_keys is ForeignKeys.COPY:
        return source
    return replace(source, parts=tuple(part for part in source.parts if not part.is_foreign_key))


def infer_record(
    request: LoadRequest, source: Definition, target: Definition, applied: Collection[Migration]
) -> Definition:
    """A table has no record before its first load, or if an earlier release loaded it.

    Its parts whose names the source has once had are then taken to be as the source had them. The rest is its owner's.
    """
    names, own = request.history.names, {(part.kind, part.name): part for part in source.parts}
    noted = {(kind, name) for kind, name in own if kind.named(name) in names}

    def is_outdated(part: Part) -> bool:
        if (new := own.get((part.kind, part.name))) is None:
            return (part.name if part.kind is _COLUMN else part.kind.named(part.name)) in names
        # The owner's key may well have the name of the source's. An index's name is only noted if a load has built it.
        is_ours = (part.kind if part.text.startswith("CHECK") else PartKind.INDEX).named(part.name) in names
        return part.kind in _NAMED and is_ours and not is_similar(part.text, new.text)

    dropped = (each.old for each in applied if each.old)
    outdated = {(part.kind, part.name): part for part in (*filter(is_outdated, target.parts), *dropped)}
    # Where the names of a kind were noted, a part of that kind which is not among them is new.
    kinds = {
        kind
        for kind in (*_NAMED, PartKind.NOT_NULL)
        for part in target.parts
        if kind.named(part.name) in names
    }
    earlier = {key: part for key, part in own.items() if key in noted or part.kind not in kinds}
    return Definition(tuple((earlier | outdated).values()))
