"""The job's `check` conditions: what their failures say, for every database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from datatrans.errors import CheckError, DatatransError
from datatrans.redaction import redact_sql

MAX_KEYS = 5
BOOLEAN_HOOK = (
    "Its post_sql only selects a boolean, and the load commits whatever that is. "
    "To stop a load, give the condition as check=OWNER.TABLE:condition."
)


def refuse(condition: str, key: Sequence[str] = (), values: Sequence[str] = ()) -> CheckError:
    """`values` are the keys of the first rows that fail. There is one more than `MAX_KEYS` if more do."""
    more = " and more" if len(values) > MAX_KEYS else ""
    shown = ", ".join(value[:100] for value in values[:MAX_KEYS])
    where = f" for ({', '.join(key)}) = {shown}{more}" if key and values else ""
    return CheckError(f"The check {_show(condition)} is not true{where}. The load is rolled back.")


@contextmanager
def evaluating(condition: str) -> Iterator[None]:
    try:
        yield
    except CheckError:
        raise
    except DatatransError as error:
        raise error.reword(f"The check {_show(condition)} cannot be evaluated. {error}") from error.__cause__


def _show(condition: str) -> str:
    text = " ".join(redact_sql(condition).split())
    return f"`{text[:300]}…`" if len(text) > 300 else f"`{text}`"
