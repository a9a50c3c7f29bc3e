"""Compares the record, the source and the target. What the target has beyond the record is its owner's.

A migration that the target already shows is none. So it does not matter who applied it, or whether that load was killed.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from datatrans.databases.follow.migration import Migration, refuse_taken_name
from datatrans.databases.follow.records import infer_record, leave_out_unwanted
from datatrans.databases.follow.renames import trace_columns
from datatrans.databases.follow.sql_text import is_same, is_similar, rename_columns, split_foreign_key
from datatrans.databases.requests import LoadRequest
from datatrans.databases.rules import checks
from datatrans.model.definition import Definition, Part, PartKind, Record
from datatrans.model.link import label_key
from datatrans.scope.naming import follow_rename

_COLUMN, _NAMED = PartKind.COLUMN, (PartKind.CONSTRAINT, PartKind.INDEX)
_ORDER = {kind: rank for rank, kind in enumerate(PartKind)}


class ThreeWay:
    def __init__(
        self,
        request: LoadRequest,
        source: Definition,
        target_columns: Sequence[str],
        read_target: Callable[[], Definition],
        applied: Collection[Migration] = (),
    ) -> None:
        """This load has already followed the `applied` migrations, at least with their renames and drops."""
        self._request, self._source, self._record = (
            request,
            leave_out_unwanted(request, source),
            request.history.record,
        )
        self.migrations: list[Migration] = []
        self.renames: dict[str, str] = {}
        """The new name for each of the target's columns that still has its old one."""
        self._settled: list[Part] = []
        columns = [column.name for column in source.list_parts(_COLUMN)]
        is_unchanged = (
            self._record is not None and self._record.digest == self._source.digest and not request.former
        )
        self._is_quiet = is_unchanged and None not in checks.find_columns(columns, target_columns)
        if self._is_quiet:
            return
        target = read_target()
        record = self._record.definition if self._record else infer_record(request, source, target, applied)
        renamed = {each.part.name for each in applied if each.is_rename and each.part.kind is _COLUMN}
        is_hidden = request.job.column_rules.excludes
        lineage = trace_columns(
            record, source, lambda name: is_hidden(request.run_table.placement.names, name)
        )
        renames = self._sort_renames(record, target, lineage.renames, renamed)
        self._is_same_table = record.identity is not None and record.identity == source.identity
        self._old, self._target = _rename(record, renames), _rename(target, self.renames)
        names = [column.name for column in self._target.list_parts(_COLUMN)]
        spellings = {
            names[at]: name
            for name, at in zip(columns, checks.find_columns(columns, names), strict=True)
            if at is not None
        }
        # The target may spell a column's name in another letter case.
        self._spelt = _rename(self._target, {own: name for own, name in spellings.items() if own != name})
        found = (
            *self._compare_columns(lineage.doubtful),
            *self._compare_named(PartKind.CONSTRAINT),
            *self._compare_named(PartKind.INDEX),
            *self._compare_labels(),
        )
        # A column's type can only be changed while no generated column depends on it.
        self.migrations += sorted(found, key=lambda each: (_ORDER[each.part.kind], each.current is None))

    def make_record(self, unfollowed: Collection[Migration], pending: Mapping[str, str]) -> Record | None:
        """The record once the other migrations are applied. None if it stays as it is."""
        if self._record and self._is_quiet:
            return None if pending == self._record.pending else replace(self._record, pending=pending)
        parts = list(self._settled)
        for each in self.migrations:
            is_column_rename = each.is_rename and each.part.kind is _COLUMN
            if not is_column_rename and (part := each.old if each in unfollowed else each.new):
                is_pending_type = each in unfollowed and part.kind is _COLUMN
                parts.append(part._replace(number=each.part.number) if is_pending_type else part)
        places = {(part.kind, part.name): at for at, part in enumerate(self._source.parts)}
        parts.sort(key=lambda part: places.get((part.kind, part.name), len(places)))
        # After a migration the next load compares once more, and notes where the target has its new columns.
        record = Record.of(
            parts, self._source.identity, None if self.migrations else self._source.digest, pending
        )
        return None if record == self._record else record

    def _sort_renames(
        self, record: Definition, target: Definition, proven: Mapping[str, str], renamed: Collection[str]
    ) -> dict[str, str]:
        """Returns the renames that the target has made or can make, and notes the latter."""
        columns = {column.name: column for column in target.list_parts(_COLUMN)}
        recorded = {column.name: column for column in record.list_parts(_COLUMN)}
        wanted = {column.name: column for column in self._source.list_parts(_COLUMN)}
        current = dict(zip(recorded, _pair(list(recorded), list(columns.values())), strict=True))
        renames, waiting = {}, {}
        for old, new in proven.items():
            # Where two columns have swapped names, only their positions show whether the target has followed.
            has_arrived = new in renamed or (new in columns and columns[new].number == recorded[old].position)
            if (column := current[old]) and not has_arrived and column.name != new:
                waiting[old] = column
            else:
                renames[old] = new
        # A column is never dropped. So if the new name is that of one which the source has dropped, the values go there from now on.
        inherited = {name for name in columns if _COLUMN.named(name) in self._request.history.names}
        while taken := [
            old for old in waiting if proven[old] in inherited - {c.name for c in waiting.values()}
        ]:
            del waiting[taken[0]]
        owners = columns.keys() - {column.name for column in waiting.values()}
        for old, column in waiting.items():
            self.migrations.append(rename := Migration(recorded[old], wanted[proven[old]], column))
            if proven[old] in owners:
                raise refuse_taken_name(self._request.target, rename)
            renames[old] = self.renames[column.name] = proven[old]
        return renames

    def _compare_columns(self, doubtful: Sequence[str]) -> Iterator[Migration]:
        new, target = self._source.list_parts(_COLUMN), self._target.list_parts(_COLUMN)
        recorded = {column.name: column for column in self._old.list_parts(_COLUMN)}
        paired = _pair([column.name for column in new], target)
        unpaired = [column for column in target if column not in paired]
        in_target, missing = {"": ""}, set()
        for column, current in zip(new, paired, strict=True):
            old = recorded.get(column.name)
            if current is None:
                missing.add(column.name)
                # A target that was restored from a backup may have the column under its former name.
                suspects = (
                    c.name for c in unpaired if c.name in doubtful or (old and c.number == old.position)
                )
                yield Migration(None, column, suspects=tuple(suspects))
                continue
            in_target[column.name], column = current.name, column._replace(position=current.number)
            if old and _is_behind(old, column, current):
                yield Migration(old._replace(position=current.number), column, current)
            else:
                self._settled.append(column)
        yield from self._compare_attributes(in_target, missing, {column.name for column in unpaired})

    def _compare_attributes(
        self, in_target: Mapping[str, str], missing: Collection[str], unpaired: Collection[str]
    ) -> Iterator[Migration]:
        olds, news, currents = (
            {(part.kind, part.name): part for part in definition.parts if part.kind.is_attribute}
            for definition in (self._old, self._source, self._target)
        )
        for kind, name in {**olds, **news}:
            old, new = olds.get((kind, name)), news.get((kind, name))
            current = currents.get((kind, in_target.get(name, name)))
            if name in missing:
                # The others come with the column.
                old, is_pending = None, kind is PartKind.NOT_NULL and new is not None
            elif name in in_target:
                is_pending = _is_behind(old, new, current)
            else:
                # A column that the source has lost keeps its default, and must take NULL if it has none.
                is_filled = any((other, name) in currents for other in (PartKind.DEFAULT, PartKind.IDENTITY))
                is_pending = (
                    kind is PartKind.NOT_NULL and name in unpaired and bool(current) and not is_filled
                )
            if is_pending:
                yield Migration(old, new, current)
            elif new:
                self._settled.append(new)

    def _compare_named(self, kind: PartKind) -> Iterator[Migration]:
        pairs, free = (
            _match(self._old.list_parts(kind), self._source.list_parts(kind)),
            self._spelt.list_parts(kind),
        )
        kept = {new: old for old, new in pairs if old and new and is_same(old.text, new.text)}
        changed = {new: old for old, new in pairs if new and new not in kept}

        def has_arrived(new: Part, other: Part) -> bool:
            is_as_before = (old := changed[new]) and is_similar(old.text, other.text)
            return is_same(new.text, other.text) or (is_similar(new.text, other.text) and not is_as_before)

        # Each of the target's parts stands for one of the source's at most.
        copies = self._claim(free, kept.values(), lambda old, other: is_similar(old.text, other.text))
        arrived = self._claim(free, changed, has_arrived)
        stale = (old for old, new in pairs if old and not (old.is_covered or new in kept or new in arrived))
        copies |= self._claim(free, stale, self._is_copy)
        for old, new in pairs:
            copy = copies.get(old) if old else None
            if old and new and new in kept:
                is_behind = (
                    copy and old.name != new.name and not old.is_covered and self._is_namesake(old, copy)
                )
                if is_behind or (not copy and new.is_foreign_key and self._may_have_dropped(new.name)):
                    yield Migration(old, new, copy)
                else:
                    self._settled.append(new._replace(is_covered=old.is_covered))
            elif new and new in arrived:
                is_ours = any(self._is_namesake(part, arrived[new]) for part in (old, new) if part)
                self._settled.append(new._replace(is_covered=not is_ours))
            elif new or copy:
                yield Migration(old, new, copy)

    def _may_have_dropped(self, key: str) -> bool:
        """Whether it was the parent's load that dropped this foreign key, since it was in the way of a migration."""
        request = self._request
        return bool(request.former) or request.rest_of_run.has_open_link(label_key(request.target, key))

    def _claim(
        self, free: list[Part], parts: Iterable[Part], fits: Callable[[Part, Part], bool]
    ) -> dict[Part, Part]:
        """Takes for each part one of the target's that fits it, by preference one of the same name."""
        claimed, parts = dict[Part, Part](), list(parts)
        for is_by_name in (True, False):
            for part in (part for part in parts if part not in claimed):
                candidates = (other for other in free if not is_by_name or self._is_namesake(part, other))
                if found := next((other for other in candidates if fits(part, other)), None):
                    claimed[part] = free.pop(free.index(found))
        return claimed

    def _is_namesake(self, part: Part, other: Part) -> bool:
        table = self._request.scope.naming.translate(self._request.source.name)
        return other.name in (part.name, follow_rename(part.name, table, self._request.target.name))

    def _is_copy(self, old: Part, other: Part) -> bool:
        """The table and the columns that a foreign key refers to may have been renamed since."""
        if self._is_namesake(old, other):
            return is_similar(split_foreign_key(old.text)[0], split_foreign_key(other.text)[0])
        return is_similar(old.text, other.text)

    def _compare_labels(self) -> Iterator[Migration]:
        """A label that the target lacks is found with its type."""
        olds = {label.number: label for label in self._old.list_parts(PartKind.LABEL) if self._is_same_table}
        labels = self._target.list_parts(PartKind.LABEL)
        for new in self._source.list_parts(PartKind.LABEL):
            has = {label.name: label for label in labels if is_similar(label.text, new.text)}
            if (
                (old := olds.get(new.number))
                and old.text == new.text
                and old.name in has
                and new.name not in has
            ):
                yield Migration(old, new, has[old.name])
            else:
                self._settled.append(new)


def _pair(names: Sequence[str], columns: Sequence[Part]) -> list[Part | None]:
    return [
        None if at is None else columns[at] for at in checks.find_columns(names, [c.name for c in columns])
    ]


def _is_behind(old: Part | None, new: Part | None, current: Part | None) -> bool:
    """Whether the source has changed the part, and the target still has it as it was. Otherwise its owner has changed it."""
    was, wanted, has = (part.text if part else "" for part in (old, new, current))
    if any(part.kind is PartKind.COMMENT for part in (old, new) if part):
        return was != wanted and has == was
    return (
        not (is_same(was, wanted) or is_same(has, wanted)) and bool(was) == bool(has) and is_similar(was, has)
    )


def _match(olds: list[Part], news: list[Part]) -> list[tuple[Part | None, Part | None]]:
    """Pairs those that are equal, then those that have another name, then those that have another definition."""
    tests: list[Callable[[Part, Part], bool]] = [
        lambda old, new: old.name == new.name and is_same(old.text, new.text),
        lambda old, new: is_same(old.text, new.text),
        lambda old, new: old.name == new.name or (old.is_primary_key and new.is_primary_key),
    ]
    pairs: list[tuple[Part | None, Part | None]] = []
    for is_pair in tests:
        for new in list(news):
            if old := next((old for old in olds if is_pair(old, new)), None):
                pairs.append((olds.pop(olds.index(old)), news.pop(news.index(new))))
    return [*pairs, *((old, None) for old in olds), *((None, new) for new in news)]


def _rename(definition: Definition, renames: Mapping[str, str]) -> Definition:
    def rename(part: Part) -> Part:
        name = (
            renames.get(part.name, part.name) if part.kind is _COLUMN or part.kind.is_attribute else part.name
        )
        has_columns = part.kind in (*_NAMED, PartKind.EXPRESSION)
        return part._replace(name=name, text=rename_columns(part.text, renames) if has_columns else part.text)

    return replace(definition, parts=tuple(map(rename, definition.parts))) if renames else definition
