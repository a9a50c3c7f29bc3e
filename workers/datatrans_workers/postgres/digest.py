"""Checksums and comparison, computed by the servers. Only sums and a few sample keys cross the network."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from datatrans_workers.database import Comparison, Difference
from datatrans_workers.postgres.session import Session, literal

_DIGITS_A_ROUND = 3
_MOST_SAMPLES = 10
_MOST_FETCHED = 20_000


@dataclass(frozen=True)
class Side:
    session: Session
    rows: str
    values: list[str]
    key: list[str]
    raw_encoding: str | None = None
    """What the bytes in a SQL_ASCII database mean."""

    def to_bytes(self, values: list[str]) -> str:
        text = f"ROW({', '.join(values)})::text"
        if self.session.encoding == "SQL_ASCII":
            raw = f"convert_to({text}, 'SQL_ASCII')"
            return f"convert({raw}, {literal(self.raw_encoding)}, 'UTF8')" if self.raw_encoding else raw
        return text if self.session.encoding == "UTF8" else f"convert_to({text}, 'UTF8')"

    @property
    def row_hash(self) -> str:
        return f"('x' || left(md5({self.to_bytes(self.values)}), 16))::bit(64)::bigint"

    @property
    def key_hash(self) -> str:
        return f"md5({self.to_bytes(self.key or self.values)})"

    def within(self, prefixes: list[str]) -> str:
        """The rows whose key's hash starts with one of these, which are all of one length."""
        shown = f"ROW({', '.join(self.key or self.values)})::text"
        rows = (
            f"(SELECT {self.key_hash} AS place, {self.row_hash} AS hash, {shown} AS shown FROM {self.rows}) r"
        )
        return (
            f"{rows} WHERE left(place, {len(prefixes[0])}) IN ({', '.join(map(literal, prefixes))})"
            if prefixes[0]
            else rows
        )


def sum_rows(side: Side) -> int:
    return int(side.session.ask(f"SELECT to_json(coalesce(sum({side.row_hash}), 0)) FROM {side.rows}"))


def compare(source: Side, target: Side) -> Comparison:
    """Sum by buckets of the key's hash, and split a few unequal buckets until their rows can be listed."""
    prefixes, totals = [""], None
    with ThreadPoolExecutor(2) as both:
        while True:
            ours, theirs = both.map(_sum_buckets, (source, target), (prefixes, prefixes))
            totals = totals or [sum(count for count, _ in buckets.values()) for buckets in (ours, theirs)]
            unequal = sorted(
                place for place in ours.keys() | theirs.keys() if ours.get(place) != theirs.get(place)
            )
            if not unequal:
                return Comparison(totals[0], totals[1], equal=prefixes == [""])
            prefixes = unequal[:_MOST_SAMPLES]
            size = sum(buckets.get(place, (0,))[0] for buckets in (ours, theirs) for place in prefixes)
            if size <= _MOST_FETCHED or len(prefixes[0]) >= 12:
                break
        our_rows, their_rows = both.map(_list_rows, (source, target), (prefixes, prefixes))
    return Comparison(totals[0], totals[1], False, _tell_apart(our_rows, their_rows))


def _sum_buckets(side: Side, prefixes: list[str]) -> dict[str, Any]:
    buckets = (
        f"SELECT left(place, {len(prefixes[0]) + _DIGITS_A_ROUND}) AS bucket, count(*), sum(hash) "
        f"FROM {side.within(prefixes)} GROUP BY 1"
    )
    return (
        side.session.ask(f"SELECT json_object_agg(bucket, json_build_array(count, sum)) FROM ({buckets}) b")
        or {}
    )


def _list_rows(side: Side, prefixes: list[str]) -> list[list[Any]]:
    shown = "left(shown, 200)"
    if side.session.encoding == "SQL_ASCII":
        shown = f"encode(convert_to({shown}, 'SQL_ASCII'), 'escape')"
    rows = f"SELECT place, hash, min({shown}) AS shown, count(*) FROM {side.within(prefixes)} GROUP BY 1, 2 LIMIT {_MOST_FETCHED}"
    return (
        side.session.ask(f"SELECT json_agg(json_build_array(place, hash, shown, count)) FROM ({rows}) l")
        or []
    )


def _tell_apart(ours: list[list[Any]], theirs: list[list[Any]]) -> list[Difference]:
    shown = {place: key for place, _, key, _ in (*theirs, *ours)}
    source, target = (Counter({(place, hash_): n for place, hash_, _, n in rows}) for rows in (ours, theirs))
    missing, extra = ({place for place, _ in surplus} for surplus in (source - target, target - source))
    differences = [
        Difference(
            shown[place], "extra" if place not in missing else "changed" if place in extra else "missing"
        )
        for place in missing | extra
    ]
    return sorted(differences, key=lambda difference: difference.key)[:_MOST_SAMPLES]
