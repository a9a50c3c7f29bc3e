"""Words on the command line over a parfile's or a stored job's parameters."""

from collections.abc import Mapping
from typing import Any

from datatrans.job.job import PER_TABLE, WITH_SQL
from datatrans.job.table_rules import split_rule
from datatrans.job.values import Mask, list_texts


def override(base: Mapping[str, Any], words: Mapping[str, Any]) -> dict[str, Any]:
    """A rule replaces only the rule for the same table or column. Otherwise one more mask would unmask the others."""
    merged = {**base, **words}
    for key in (*PER_TABLE, "exclude_columns", "remap_data"):
        if base.get(key) is not None and key in words:
            old, new = (list_texts(given[key], commas=key not in WITH_SQL) for given in (base, words))
            if new:
                named = {_name_subject(key, text) for text in new}
                merged[key] = [*(text for text in old if _name_subject(key, text) not in named), *new]
    return merged


def _name_subject(key: str, text: str) -> object:
    if key == "exclude_columns":
        return text
    if key == "remap_data":
        column = Mask.parse(text).column
        return column.table.key, column.column.key
    table = split_rule(text)[0]
    return table and table.key
