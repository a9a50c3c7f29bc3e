"""Checksums, computed by the server. Only sums and a few sample keys cross the network."""

from dataclasses import dataclass

from datatrans.databases.comparison import MAX_LISTED_ROWS, HashedRow
from datatrans.databases.postgres.session import Session, literal

_DIGITS_PER_ROUND = 3


@dataclass(frozen=True)
class HashedTable:
    session: Session
    rows: str
    """The SQL that follows FROM."""
    values: list[str]
    key: list[str]
    raw_encoding: str | None = None
    """What the bytes in a SQL_ASCII database mean."""

    def sum_rows(self) -> int:
        return int(
            self.session.fetch_value(f"SELECT to_json(coalesce(sum({self._row_hash}), 0)) FROM {self.rows}")
        )

    def sum_buckets(self, prefixes: list[str]) -> dict[str, list[int]]:
        buckets = (
            f"SELECT left(key_hash, {len(prefixes[0]) + _DIGITS_PER_ROUND}) AS bucket, count(*), sum(hash) "
            f"FROM {self._select_buckets(prefixes)} GROUP BY 1"
        )
        sql = f"SELECT json_object_agg(bucket, json_build_array(count, sum)) FROM ({buckets}) b"
        return self.session.fetch_value(sql) or {}

    def list_rows(self, prefixes: list[str]) -> list[HashedRow]:
        shown = "left(shown, 200)"
        if self.session.encoding == "SQL_ASCII":
            shown = f"encode(convert_to({shown}, 'SQL_ASCII'), 'escape')"
        rows = (
            f"SELECT key_hash, hash, min({shown}) AS shown, count(*) FROM {self._select_buckets(prefixes)} "
            f"GROUP BY 1, 2 LIMIT {MAX_LISTED_ROWS}"
        )
        sql = f"SELECT json_agg(json_build_array(key_hash, hash, shown, count)) FROM ({rows}) l"
        return [HashedRow(*row) for row in self.session.fetch_value(sql) or ()]

    @property
    def _row_hash(self) -> str:
        return f"('x' || left(md5({self._to_bytes(self.values)}), 16))::bit(64)::bigint"

    def _to_bytes(self, values: list[str]) -> str:
        text = f"ROW({', '.join(values)})::text"
        if self.session.encoding == "SQL_ASCII":
            raw = f"convert_to({text}, 'SQL_ASCII')"
            return f"convert({raw}, {literal(self.raw_encoding)}, 'UTF8')" if self.raw_encoding else raw
        return text if self.session.encoding == "UTF8" else f"convert_to({text}, 'UTF8')"

    def _select_buckets(self, prefixes: list[str]) -> str:
        key = self.key or self.values
        rows = (
            f"(SELECT md5({self._to_bytes(key)}) AS key_hash, {self._row_hash} AS hash, "
            f"ROW({', '.join(key)})::text AS shown FROM {self.rows}) r"
        )
        if not prefixes[0]:
            return rows
        return f"{rows} WHERE left(key_hash, {len(prefixes[0])}) IN ({', '.join(map(literal, prefixes))})"
