"""Reading files that people write."""

from pathlib import Path

from datatrans.errors import UsageError


def read_text(path: Path, largest: int) -> str:
    """A file that a user wrote, in UTF-8."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(largest + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > largest:
        raise UsageError(f"{path} has more than {largest:,} characters.")
    return text
