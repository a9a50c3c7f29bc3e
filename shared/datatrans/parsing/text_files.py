"""Reading files that people write."""

from pathlib import Path

from datatrans.errors import UsageError


def read_text(path: Path, max_characters: int) -> str:
    """A file that a user wrote, in UTF-8."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_characters + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > max_characters:
        raise UsageError(f"{path} has more than {max_characters:,} characters.")
    return text
